//! Cancellation: the one way to end a job early. Every wait in the agent either sleeps on a
//! [`Cancel`] or checks one every [`POLL`]. Who cancels, and what becomes of a stopped job, is left
//! to the callers.

use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

/// How long a blocking call may last before its caller checks for a cancel again.
pub const POLL: Duration = Duration::from_millis(100);

/// Why a job must stop.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    /// Someone canceled the job: it ends with what it has.
    Canceled,
    /// The agent is leaving, or lost its claim: the job stays unfinished.
    Shutdown,
}

/// A flag shared by all the threads of one job. The first reason given stays.
#[derive(Clone, Debug, Default)]
pub struct Cancel(Arc<Flag>);

#[derive(Debug, Default)]
struct Flag {
    reason: Mutex<Option<Stop>>,
    raised: Condvar,
    parent: Option<Cancel>,
}

impl Cancel {
    /// A flag that is stopped whenever this one is, and can also be stopped alone. Stopping the
    /// parent does not wake a sleep on the child; it shows when that sleep ends.
    pub fn child(&self) -> Cancel {
        Cancel(Arc::new(Flag {
            parent: Some(self.clone()),
            ..Flag::default()
        }))
    }

    /// Raises the flag and wakes every thread that sleeps on it.
    pub fn stop(&self, reason: Stop) {
        lock(&self.0.reason).get_or_insert(reason);
        self.0.raised.notify_all();
    }

    /// Fails with the reason if the flag, or its parent's, has been raised.
    pub fn check(&self) -> Result<(), Stop> {
        if let Some(Err(reason)) = self.0.parent.as_ref().map(Cancel::check) {
            self.stop(reason);
        }
        lock(&self.0.reason).map_or(Ok(()), Err)
    }

    /// Sleeps for `time`, or until the flag is raised.
    pub fn sleep(&self, time: Duration) -> Result<(), Stop> {
        drop(
            self.0
                .raised
                .wait_timeout_while(lock(&self.0.reason), time, |reason| reason.is_none()),
        );
        self.check()
    }
}

/// Locks a mutex even if it is poisoned. A panic should cost only the work that it cut short, not
/// everyone who shares a lock with that work.
pub fn lock<T: ?Sized>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_reason_stays_and_ends_any_sleep() {
        let cancel = Cancel::default();
        assert_eq!(cancel.sleep(Duration::ZERO), Ok(()));
        cancel.stop(Stop::Canceled);
        cancel.clone().stop(Stop::Shutdown);
        assert_eq!(cancel.sleep(Duration::from_secs(3600)), Err(Stop::Canceled));
    }

    #[test]
    fn a_stop_passes_down_at_once_and_never_up() {
        let parent = Cancel::default();
        let [canceled, running] = [parent.child(), parent.child()];
        canceled.stop(Stop::Canceled);
        assert_eq!([parent.check(), running.check()], [Ok(()); 2]);
        parent.stop(Stop::Shutdown);
        assert_eq!(
            [canceled.check(), running.check()],
            [Err(Stop::Canceled), Err(Stop::Shutdown)]
        );
    }
}
