//! Keeps track of the jobs that an agent is running, and decides whether it has room for another.
//! The threads are started by the dispatcher.

use crate::base::cancel::{Cancel, Stop, lock};
use crate::base::warnings::Warnings;
use crate::fleet::queue::Snapshot;
use crate::job::Kind;
use crate::polite::Idleness;
use crate::run::Progress;
use std::collections::HashMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

/// Jobs that only wait do not count toward `concurrency`, but each has a thread and its input.
const MAX_WAITING: usize = 128;
/// A job that waits less than this for a site's pace still counts toward `concurrency`, which keeps
/// jobs in their order.
const SHORT_WAIT: Duration = Duration::from_millis(400);
/// A wait longer than this is shown in the job's summary.
const LONG_WAIT: Duration = Duration::from_secs(10);

/// How often to check the pool for changes that send no signal, such as a job that begins to wait.
pub const CHECK_INTERVAL: Duration = Duration::from_millis(20);

#[derive(Default)]
pub struct Pool {
    jobs: Mutex<HashMap<String, RunningJob>>,
    /// Whether the last claim found no job, and none has left the pool since.
    is_queue_empty: AtomicBool,
}

pub struct RunningJob {
    pub kind: Kind,
    pub cancel: Cancel,
    pub warnings: Warnings,
    pub idleness: Idleness,
    /// `None` until its journal has been read.
    pub progress: Option<Progress>,
    pub isolation: Isolation,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Isolation {
    /// It runs beside others.
    Shared,
    /// It waits to run alone, for the reason that `crashes` explains.
    Awaited {
        deaths: u32,
    },
    Alone,
}

impl RunningJob {
    fn awaits_turn(&self) -> bool {
        matches!(self.isolation, Isolation::Awaited { .. })
    }

    fn only_waits(&self) -> bool {
        let pace = self.idleness.waiting_for();
        self.awaits_turn() || pace.is_some_and(|(_, waited)| waited > SHORT_WAIT)
    }

    fn snapshot(&self) -> Snapshot {
        let progress = self.progress.unwrap_or_default();
        Snapshot {
            items: progress.total,
            items_done: progress.finished,
            item_errors: progress.errors,
            http_errors: progress.http_errors,
            warnings: self.warnings.kept(),
            waiting_for: self.waiting_for(),
        }
    }

    fn waiting_for(&self) -> Option<String> {
        if self.awaits_turn() {
            return Some(
                "the other jobs to end, since the agent keeps dying during this one".into(),
            );
        }
        let (site, waited) = self.idleness.waiting_for()?;
        (waited > LONG_WAIT).then(|| format!("its turn at {site}"))
    }
}

impl Pool {
    pub fn add(&self, id: &str, entry: RunningJob) {
        lock(&self.jobs).insert(id.into(), entry);
    }

    pub fn note_claim(&self, found_job: bool) {
        self.is_queue_empty.store(!found_job, SeqCst);
    }

    pub fn remove(&self, id: &str) {
        self.is_queue_empty.store(false, SeqCst);
        lock(&self.jobs).remove(id);
    }

    pub fn is_empty(&self) -> bool {
        lock(&self.jobs).is_empty()
    }

    pub fn has_room(&self, concurrency: usize) -> bool {
        let jobs = lock(&self.jobs);
        let waiting = jobs.values().filter(|job| job.only_waits()).count();
        let has_isolated_job = jobs
            .values()
            .any(|job| job.isolation == Isolation::Alone && !job.only_waits());
        !has_isolated_job && jobs.len() - waiting.min(MAX_WAITING) < concurrency
    }

    pub fn has_browser_job(&self) -> bool {
        lock(&self.jobs)
            .values()
            .any(|job| job.kind == Kind::Browser)
    }

    pub fn stop(&self, id: &str, stop: Stop) {
        if let Some(job) = lock(&self.jobs).get(id) {
            job.cancel.stop(stop);
        }
    }

    pub fn stop_all(&self) {
        for job in lock(&self.jobs).values() {
            job.cancel.stop(Stop::Shutdown);
        }
    }

    pub fn set_progress(&self, id: &str, progress: Progress) {
        if let Some(job) = lock(&self.jobs).get_mut(id) {
            // The job has finished another item, so it is past the point at which the agent kept
            // dying.
            if job
                .progress
                .is_some_and(|before| progress.finished > before.finished)
            {
                job.isolation = Isolation::Shared;
            }
            job.progress = Some(progress);
        }
    }

    pub fn set_isolation(&self, id: &str, isolation: Isolation) {
        if let Some(job) = lock(&self.jobs).get_mut(id) {
            job.isolation = isolation;
        }
    }

    /// Lets a waiting job run alone, and says so, if no other job is active and none with fewer
    /// crashes is waiting.
    pub fn take_turn_alone(&self, id: &str) -> bool {
        let mut jobs = lock(&self.jobs);
        let Some(Isolation::Awaited { deaths: own }) = jobs.get(id).map(|job| job.isolation) else {
            return false;
        };
        let comes_later = |job: &RunningJob| match job.isolation {
            Isolation::Awaited { deaths } => deaths >= own,
            _ => job.only_waits(),
        };
        let is_next = self.is_queue_empty.load(SeqCst) && jobs.values().all(comes_later);
        if is_next && let Some(job) = jobs.get_mut(id) {
            job.isolation = Isolation::Alone;
        }
        is_next
    }

    pub fn snapshots(&self) -> Vec<(String, Snapshot)> {
        let jobs = lock(&self.jobs);
        let snapshots = jobs.iter().map(|(id, job)| (id.clone(), job.snapshot()));
        snapshots.collect()
    }
}
