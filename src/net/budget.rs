//! Shares out descriptors and threads among all the jobs of this process, so that together they
//! stay within its limits. A job that gets fewer than it asks for is only slower.

use crate::sys;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// Descriptors kept back for the queue, journals, browsers, commands and each job's first request.
const RESERVED_FILES: usize = 56;
/// A worker needs its connection, its site's pace file, and one more descriptor while it dials.
const FILES_PER_WORKER: usize = 3;
/// A worker needs two threads: its own, and one that dials for it. Counting four leaves half of the
/// user's limit to other programs.
const THREADS_PER_WORKER: usize = 4;
const MAX_BUDGET: usize = 1024;

/// The threads that jobs may start for fetching, in addition to each job's own thread.
pub static WORKERS: LazyLock<Budget> = LazyLock::new(|| {
    let by_files = spare_files() / 2 / FILES_PER_WORKER;
    Budget::new(by_files.min(sys::thread_limit() / THREADS_PER_WORKER))
});

/// Connections that are kept open between requests. The hub's client needs a few in any case.
pub static IDLE_CONNECTIONS: LazyLock<Budget> =
    LazyLock::new(|| Budget::new((spare_files() / 2).max(4)));

/// A counting semaphore that never blocks.
pub struct Budget {
    left: AtomicUsize,
}

/// One unit of a budget. Dropping it gives the unit back.
pub struct Permit(&'static Budget);

impl Budget {
    fn new(size: usize) -> Budget {
        Budget {
            left: AtomicUsize::new(size.min(MAX_BUDGET)),
        }
    }

    /// `None` if the budget is used up.
    pub fn take(&'static self) -> Option<Permit> {
        let taken = self
            .left
            .fetch_update(Relaxed, Relaxed, |left| left.checked_sub(1));
        taken.ok().map(|_| Permit(self))
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        self.0.left.fetch_add(1, Relaxed);
    }
}

fn spare_files() -> usize {
    let limit = usize::try_from(sys::raise_file_limit()).unwrap_or(usize::MAX);
    limit.saturating_sub(RESERVED_FILES)
}

pub fn core_count() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}
