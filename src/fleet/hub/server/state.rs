//! The state that all threads of a hub share, and its limits on connections.

use super::certificate::Certificate;
use super::refused_tokens::RefusedTokens;
use super::semaphore::Semaphore;
use super::waiters::Waiters;
use super::watchers::Watchers;
use crate::base::cancel::{Cancel, Stop, lock};
use crate::fleet::hub::claims::Reservations;
use crate::fleet::hub::devices::DeviceCache;
use crate::fleet::hub::store::{self, Notice, OnNotice, Registry, Store};
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

/// Each has a thread, and each thread four of the 65,530 memory maps that Linux allows by default.
const MAX_CONNECTIONS: u64 = 12_288;
/// The files that a large hub keeps free for its store. Most of its connections only wait.
const FILES_FOR_THE_STORE: u64 = 4096;

pub struct Hub {
    pub(super) store: Box<dyn Store>,
    pub(super) lease: Duration,
    pub(super) certificate: Option<Certificate>,
    pub(super) limits: ConnectionLimits,
    pub(super) waiters: Arc<Waiters>,
    pub(super) watchers: Arc<Watchers>,
    pub(super) poll_permits: Semaphore,
    pub(super) reservations: Reservations,
    pub(super) device_cache: DeviceCache,
    pub(super) refused_tokens: RefusedTokens,
    pub(super) connections: Gauge,
    /// Connections that are kept just long enough to be told 503.
    pub(super) rejected_connections: Gauge,
    /// The polls that wait for a job, and the calls that wait for one to end.
    pub(super) held_polls: Gauge,
    /// Bytes of large request bodies that are in memory now.
    pub(super) buffered: Gauge,
    /// The connections that are waiting for a request, oldest first. They are closed when room runs
    /// out.
    pub(super) idle: Mutex<BTreeMap<u64, Cancel>>,
}

#[derive(Clone, Copy)]
pub struct ConnectionLimits {
    pub(super) connections: u64,
    /// Extra room for connections that are being closed, and as much again for those being told
    /// 503.
    pub(super) spare: u64,
    /// Polls may wait on so many connections, which leaves the others to people and uploads.
    pub(super) held_polls: u64,
}

impl ConnectionLimits {
    /// The limits for a process that may open `file_limit` files.
    pub fn within(file_limit: u64) -> ConnectionLimits {
        // In a small hub every connection may have a file open too, and the store needs a share.
        let small = file_limit / 3;
        // A quarter more than the limit may be open, counting both kinds of spare connections.
        let large = file_limit.saturating_sub(FILES_FOR_THE_STORE) / 5 * 4;
        let connections = small.max(large).min(MAX_CONNECTIONS);
        if connections < MAX_CONNECTIONS {
            let needed = MAX_CONNECTIONS * 5 / 4 + FILES_FOR_THE_STORE;
            log::warn!(
                "a limit of {file_limit} open files leaves room for {connections} connections; \
                 for {MAX_CONNECTIONS}, raise the hard limit to {needed}"
            );
        }
        let spare = connections / 8;
        ConnectionLimits {
            connections,
            spare,
            held_polls: connections - spare,
        }
    }
}

impl Hub {
    pub fn new(
        open_store: impl FnOnce(OnNotice) -> store::Result<Box<dyn Store>>,
        lease: Duration,
        certificate: Option<Certificate>,
        limits: ConnectionLimits,
    ) -> store::Result<Arc<Hub>> {
        let waiters = Arc::<Waiters>::default();
        let watchers = Arc::<Watchers>::default();
        let (polls, calls) = (waiters.clone(), watchers.clone());
        let on_notice = move |notice| match notice {
            Notice::Claimable(job) => polls.announce(job),
            Notice::Ended(id) => calls.announce_end(id),
        };
        Ok(Arc::new(Hub {
            store: open_store(Arc::new(on_notice))?,
            lease,
            certificate,
            limits,
            waiters,
            watchers,
            poll_permits: Semaphore::default(),
            reservations: Reservations::default(),
            device_cache: DeviceCache::default(),
            refused_tokens: RefusedTokens::default(),
            connections: Gauge::default(),
            rejected_connections: Gauge::default(),
            held_polls: Gauge::default(),
            buffered: Gauge::default(),
            idle: Mutex::default(),
        }))
    }

    pub(super) fn registry(&self) -> &dyn Registry {
        self.store.registry()
    }

    /// Closes the oldest idle connection, if there is one.
    pub(super) fn make_room(&self) -> bool {
        let Some((_, oldest)) = lock(&self.idle).pop_first() else {
            return false;
        };
        oldest.stop(Stop::Shutdown);
        true
    }
}

/// Counts how much of a limited resource is in use.
#[derive(Default)]
pub struct Gauge(Arc<AtomicU64>);

/// A part of the resource, which is given back on drop.
pub struct Share {
    gauge: Arc<AtomicU64>,
    amount: u64,
    /// How much was in use once this was taken.
    pub total: u64,
}

impl Gauge {
    pub fn in_use(&self) -> u64 {
        self.0.load(Relaxed)
    }

    pub fn take(&self, amount: u64) -> Share {
        Share {
            gauge: self.0.clone(),
            amount,
            total: self.0.fetch_add(amount, Relaxed) + amount,
        }
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.gauge.fetch_sub(self.amount, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn seats_follow_the_limit_on_files_up_to_a_system_that_has_none() {
        let limits =
            [900, 19_456, u64::MAX].map(|limit| ConnectionLimits::within(limit).connections);
        assert_eq!(limits, [300, MAX_CONNECTIONS, MAX_CONNECTIONS]);
    }
}
