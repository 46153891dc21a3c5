//! Descriptors and threads, shared out among all the jobs of this process. A job that gets fewer
//! than it asks for is only slower.

use crate::sys;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// For the queue, journals, browsers, commands, and each job's first request.
const RESERVED_FILES: usize = 56;
/// A worker's connection, its site's pace, and one more while it dials.
const FILES_PER_WORKER: usize = 3;
/// A worker and the thread that dials for it. The other half is left to the user's other programs.
const THREADS_PER_WORKER: usize = 4;
const MOST_OF_EITHER: usize = 1024;

/// Threads that fetch for a job beside its own.
pub static WORKERS: LazyLock<Budget> = LazyLock::new(|| {
    let by_files = spare_files() / 2 / FILES_PER_WORKER;
    Budget::new(by_files.min(sys::thread_limit() / THREADS_PER_WORKER))
});

/// Connections that are kept open between requests. The hub's client needs a few in any case.
pub static IDLE_CONNECTIONS: LazyLock<Budget> =
    LazyLock::new(|| Budget::new((spare_files() / 2).max(4)));

/// Threads that help a worker with a large body. They pay only while each has a core of its own.
pub static SECOND_THREADS: LazyLock<Budget> = LazyLock::new(|| Budget::new(core_count() / 2));

pub struct Budget {
    left: AtomicUsize,
}

/// One part of a budget, given back on drop.
pub struct Allowance(&'static Budget);

impl Budget {
    fn new(size: usize) -> Budget {
        Budget {
            left: AtomicUsize::new(size.min(MOST_OF_EITHER)),
        }
    }

    pub fn take(&'static self) -> Option<Allowance> {
        let taken = self
            .left
            .fetch_update(Relaxed, Relaxed, |left| left.checked_sub(1));
        taken.ok().map(|_| Allowance(self))
    }
}

impl Drop for Allowance {
    fn drop(&mut self) {
        self.0.left.fetch_add(1, Relaxed);
    }
}

fn spare_files() -> usize {
    let limit = usize::try_from(sys::raise_file_limit()).unwrap_or(usize::MAX);
    limit.saturating_sub(RESERVED_FILES)
}

fn core_count() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// Runs work that needs only the processor, such as parsing a page. More of it at once than there
/// are cores would take more memory and no less time.
#[cfg(feature = "crawl")]
pub fn on_a_core<T>(
    cancel: &crate::cancel::Cancel,
    work: impl FnOnce() -> T,
) -> Result<T, crate::cancel::Stop> {
    cores::take(cancel).map(|_core| work())
}

#[cfg(feature = "crawl")]
mod cores {
    use crate::cancel::{Cancel, POLL, Stop, lock};
    use std::sync::{Condvar, LazyLock, Mutex, PoisonError};

    static FREE: LazyLock<Mutex<usize>> = LazyLock::new(|| Mutex::new(super::core_count()));
    static FREED: Condvar = Condvar::new();

    pub struct Core;

    pub fn take(cancel: &Cancel) -> Result<Core, Stop> {
        let mut free = lock(&FREE);
        while *free == 0 {
            cancel.check()?;
            free = FREED
                .wait_timeout(free, POLL)
                .unwrap_or_else(PoisonError::into_inner)
                .0;
        }
        *free -= 1;
        Ok(Core)
    }

    impl Drop for Core {
        fn drop(&mut self) {
            *lock(&FREE) += 1;
            FREED.notify_one();
        }
    }
}
