//! A pool with a thread for each core, shared by all jobs, on which pages are read. A crawl may fetch
//! from 256 sites at once, and parsing that many pages at once would take far more memory and no less
//! time.

use crate::base::cancel::{Cancel, POLL, Stop, lock};
use crate::net::budget;
use std::collections::VecDeque;
use std::panic::{self, AssertUnwindSafe};
use std::sync::mpsc::sync_channel;
use std::sync::{Condvar, LazyLock, Mutex, PoisonError};
use std::thread;
use std::time::Duration;

/// A thread that has had no work for so long ends.
const IDLE_TIME: Duration = Duration::from_secs(1);

static POOL: LazyLock<Pool> = LazyLock::new(|| Pool::new(budget::core_count()));

type Task = Box<dyn FnOnce() + Send>;

struct Pool {
    max_threads: usize,
    state: Mutex<State>,
    task_added: Condvar,
}

#[derive(Default)]
struct State {
    waiting: VecDeque<Task>,
    threads: usize,
    idle_threads: usize,
}

/// Waits for the result, or for a stop. A panic of `work` goes on in the caller.
pub fn run<T: Send + 'static>(
    cancel: &Cancel,
    work: impl FnOnce(&Cancel) -> T + Send + 'static,
) -> Result<T, Stop> {
    POOL.run(cancel, work)
}

impl Pool {
    fn new(max_threads: usize) -> Pool {
        Pool {
            max_threads,
            state: Mutex::default(),
            task_added: Condvar::new(),
        }
    }

    fn run<T: Send + 'static>(
        &'static self,
        cancel: &Cancel,
        work: impl FnOnce(&Cancel) -> T + Send + 'static,
    ) -> Result<T, Stop> {
        let (answer, answers) = sync_channel(1);
        let tasks_cancel = cancel.clone();
        self.add(Box::new(move || {
            if tasks_cancel.check().is_ok() {
                let outcome = panic::catch_unwind(AssertUnwindSafe(|| work(&tasks_cancel)));
                let _ = answer.send(outcome);
            }
        }));
        loop {
            match answers.recv_timeout(POLL) {
                Ok(Ok(result)) => return Ok(result),
                Ok(Err(bug)) => panic::resume_unwind(bug),
                // A task is dropped unanswered only after a stop.
                Err(_) => cancel.check()?,
            }
        }
    }

    fn add(&'static self, task: Task) {
        let mut state = lock(&self.state);
        let all_are_taken = state.idle_threads <= state.waiting.len();
        if all_are_taken && state.threads < self.max_threads {
            let started = thread::Builder::new().spawn(|| self.serve());
            state.threads += usize::from(started.is_ok());
        }
        // The machine has no thread to give.
        if state.threads == 0 {
            drop(state);
            return task();
        }
        state.waiting.push_back(task);
        self.task_added.notify_one();
    }

    fn serve(&self) {
        while let Some(task) = self.next_task() {
            task();
        }
    }

    /// After `None` the thread no longer counts.
    fn next_task(&self) -> Option<Task> {
        let mut state = lock(&self.state);
        state.idle_threads += 1;
        let has_none = |state: &mut State| state.waiting.is_empty();
        let waited = self
            .task_added
            .wait_timeout_while(state, IDLE_TIME, has_none);
        let (mut state, _) = waited.unwrap_or_else(PoisonError::into_inner);
        state.idle_threads -= 1;
        let task = state.waiting.pop_front();
        if task.is_none() {
            state.threads -= 1;
        }
        task
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
    use std::sync::mpsc::channel;
    use std::sync::{Arc, Barrier};

    fn pool(max_threads: usize) -> &'static Pool {
        Box::leak(Box::new(Pool::new(max_threads)))
    }

    #[test]
    fn each_caller_gets_its_own_result_and_as_many_work_at_once_as_there_are_threads() {
        let pool = pool(2);
        let working = Arc::new(AtomicUsize::new(0));
        let pair = Arc::new(Barrier::new(2));
        thread::scope(|scope| {
            for number in 0..16 {
                let (working, pair) = (working.clone(), pair.clone());
                let work = move |_: &Cancel| {
                    let others = working.fetch_add(1, SeqCst);
                    pair.wait();
                    working.fetch_sub(1, SeqCst);
                    (number, others < 2)
                };
                let check = move || {
                    assert_eq!(pool.run(&Cancel::default(), work), Ok((number, true)));
                };
                scope.spawn(check);
            }
        });
    }

    #[test]
    fn a_panic_reaches_the_caller_and_costs_no_thread() {
        let pool = pool(1);
        let cancel = Cancel::default();
        assert!(crate::base::panics::catch(|| pool.run(&cancel, |_| panic!("a bug"))).is_err());
        assert_eq!(pool.run(&cancel, |_| 7), Ok(7));
    }

    #[test]
    fn a_stop_does_not_wait_for_another_jobs_work_and_its_own_is_dropped() {
        let pool = pool(1);
        let (release, released) = channel::<()>();
        pool.add(Box::new(move || _ = released.recv()));
        let cancel = Cancel::default();
        cancel.stop(Stop::Canceled);
        let (report, reports) = channel();
        let stopped = pool.run(&cancel, move |_| report.send("it ran"));
        assert_eq!(stopped, Err(Stop::Canceled));
        drop(release);
        assert_eq!(reports.recv().ok(), None);
    }

    #[test]
    fn without_a_thread_the_caller_does_the_work() {
        let worker = pool(0).run(&Cancel::default(), |_| thread::current().id());
        assert_eq!(worker, Ok(thread::current().id()));
    }
}
