//! The threads of one job, which take requests from its lanes. A request that must wait is parked,
//! and takes up no thread. Threads are added as lanes are ready for them, within the budget.

use super::schedule::{Next, Schedule};
use super::visit::{Step, Wait};
use crate::base::Halt;
use crate::base::cancel::{POLL, lock};
use crate::base::panics::{self, Panic};
use crate::net::budget::{self, Permit};
use crate::rules::policy::Host;
use crate::run::Context;
use std::collections::HashMap;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::{self, Scope};
use std::time::{Duration, Instant};

/// After the machine ran short, no thread is added for so long.
const NO_GROWTH: Duration = Duration::from_secs(2);
/// Waking costs about as much as a request does. Requests that fall due together share one wake-up.
const SHORTEST_SLEEP: Duration = Duration::from_millis(1);

/// What a type of job does with the request of some number.
pub trait LaneWork: Sync {
    /// A request that has begun.
    type Task: Send;

    /// Goes on as far as it can without waiting. `task` is `None` the first time.
    fn advance(&self, number: usize, task: &mut Option<Self::Task>) -> Result<Step, Halt>;

    /// Ends a request that a bug has cut short.
    fn crashed(&self, number: usize, task: Option<Self::Task>, panic: Panic) -> Result<(), Halt>;
}

pub struct Lanes<'a, T> {
    context: &'a Context,
    max_threads: usize,
    began: Instant,
    state: Mutex<State<T>>,
    changed: Condvar,
}

/// A site has a lane for each, since each has a pace of its own.
#[derive(Default, PartialEq, Eq, Hash)]
enum Loader {
    #[default]
    Http,
    Browser,
}

struct State<T> {
    schedule: Schedule<(Option<Host>, Loader)>,
    /// By lane.
    parked: HashMap<usize, T>,
    /// The site that a request was last parked for, unless that was for a shortage.
    awaited: Option<Host>,
    threads: usize,
    /// The threads that are advancing a request.
    busy: usize,
    may_grow_at: Duration,
    halt: Option<Halt>,
}

impl<'a, T: Send> Lanes<'a, T> {
    pub fn new(context: &'a Context, max_threads: usize) -> Self {
        let state = State {
            schedule: Schedule::default(),
            parked: HashMap::new(),
            awaited: None,
            threads: 0,
            busy: 0,
            may_grow_at: Duration::ZERO,
            halt: None,
        };
        Lanes {
            context,
            max_threads,
            began: Instant::now(),
            state: Mutex::new(state),
            changed: Condvar::new(),
        }
    }

    /// Requests for the same site keep their order. It may be called from `LaneWork::advance`.
    pub fn add(&self, requests: impl Iterator<Item = (Option<Host>, usize)>) {
        let requests = requests.map(|(site, number)| ((site, Loader::Http), number));
        lock(&self.state).schedule.add(requests);
    }

    /// As [`Lanes::add`], for requests that go before those that wait.
    pub fn add_first(&self, requests: impl DoubleEndedIterator<Item = (Option<Host>, usize)>) {
        let requests = requests.map(|(site, number)| ((site, Loader::Http), number));
        lock(&self.state).schedule.add_first(requests);
    }

    /// For a request whose next task is to load it in the browser.
    pub fn add_for_browser(&self, site: Option<Host>, number: usize) {
        let request = ((site, Loader::Browser), number);
        lock(&self.state).schedule.add([request].into_iter());
    }

    /// Returns once every lane is empty.
    pub fn run(&self, work: &impl LaneWork<Task = T>) -> Result<(), Halt> {
        lock(&self.state).threads = 1;
        thread::scope(|scope| self.work_lanes(work, scope, None));
        self.context.idleness.end();
        lock(&self.state).halt.take().map_or(Ok(()), Err)
    }

    /// The job's own thread has no `permit`, and stays to the end.
    fn work_lanes<'s>(
        &'s self,
        work: &'s impl LaneWork<Task = T>,
        scope: &'s Scope<'s, '_>,
        permit: Option<Permit>,
    ) {
        let mut state = lock(&self.state);
        while state.halt.is_none() && !state.schedule.is_finished() {
            if let Err(stop) = self.context.cancel.check() {
                state.halt = Some(stop.into());
                break;
            }
            let (lane, number) = match state.schedule.next(self.began.elapsed()) {
                Next::Take { lane, number } => (lane, number),
                // More threads than lanes are of no use here, and other jobs may want them.
                Next::Wait(_)
                    if permit.is_some() && state.threads > state.schedule.lanes_in_use() =>
                {
                    break;
                }
                Next::Wait(time) => {
                    state = self.idle(state, time);
                    continue;
                }
            };
            let mut task = state.parked.remove(&lane);
            state.busy += 1;
            let helper = self.wake_or_permit_thread(&mut state);
            drop(state);
            if let Some(permit) = helper {
                self.add_thread(work, scope, permit);
            }

            let step = panics::catch(|| work.advance(number, &mut task));
            let step = step.unwrap_or_else(|panic| {
                work.crashed(number, task.take(), panic)
                    .map(|()| Step::Done(()))
            });

            state = lock(&self.state);
            state.busy -= 1;
            let is_short = matches!(step, Ok(Step::Wait(Wait::Shortage)));
            match step {
                Ok(Step::Done(())) => state.schedule.finish(lane),
                Ok(Step::Wait(wait)) => {
                    state.parked.extend(task.map(|task| (lane, task)));
                    state.park(lane, wait, self.began.elapsed());
                }
                Err(halt) => _ = state.halt.get_or_insert(halt),
            }
            if is_short && permit.is_some() {
                break;
            }
        }
        state.threads -= 1;
        self.changed.notify_all();
    }

    fn idle<'g>(
        &self,
        state: MutexGuard<'g, State<T>>,
        time: Duration,
    ) -> MutexGuard<'g, State<T>> {
        if let Some(site) = state.awaited.as_ref().filter(|_| state.busy == 0) {
            self.context.idleness.begin(site);
        }
        let waited = self
            .changed
            .wait_timeout(state, time.clamp(SHORTEST_SLEEP, POLL));
        waited.unwrap_or_else(PoisonError::into_inner).0
    }

    /// This thread is about to be busy, so another must see to the other lanes. It wakes an idle one,
    /// or else returns a permit to start one.
    fn wake_or_permit_thread(&self, state: &mut State<T>) -> Option<Permit> {
        if state.threads > state.busy {
            self.changed.notify_one();
            return None;
        }
        let is_wanted = state.threads < self.max_threads.min(state.schedule.lanes_in_use());
        if !is_wanted || self.began.elapsed() < state.may_grow_at {
            return None;
        }
        let permit = budget::WORKERS.take()?;
        state.threads += 1;
        Some(permit)
    }

    fn add_thread<'s>(
        &'s self,
        work: &'s impl LaneWork<Task = T>,
        scope: &'s Scope<'s, '_>,
        permit: Permit,
    ) {
        let work_lanes = move || self.work_lanes(work, scope, Some(permit));
        if thread::Builder::new()
            .spawn_scoped(scope, work_lanes)
            .is_err()
        {
            let mut state = lock(&self.state);
            state.threads -= 1;
            state.may_grow_at = self.began.elapsed() + NO_GROWTH;
        }
    }
}

impl<T> State<T> {
    fn park(&mut self, lane: usize, wait: Wait, now: Duration) {
        self.schedule.park(lane, now + wait.time());
        match wait {
            Wait::Pace(site, _) => self.awaited = Some(site),
            Wait::Shortage => {
                self.awaited = None;
                self.may_grow_at = now + NO_GROWTH;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::home::{Home, Settings};

    /// Panics on every third request.
    #[derive(Default)]
    struct Buggy(Mutex<Vec<(usize, bool)>>);

    impl LaneWork for Buggy {
        type Task = ();

        fn advance(&self, number: usize, _: &mut Option<()>) -> Result<Step, Halt> {
            let mut ended = lock(&self.0);
            assert!(!number.is_multiple_of(3), "a bug");
            ended.push((number, true));
            Ok(Step::Done(()))
        }

        fn crashed(&self, number: usize, _: Option<()>, _: Panic) -> Result<(), Halt> {
            lock(&self.0).push((number, false));
            Ok(())
        }
    }

    #[test]
    fn a_panic_costs_one_request() {
        let folder = tempfile::tempdir().unwrap();
        let home = Home::open(folder.path().into()).unwrap();
        let settings = Settings::load(&home).unwrap();
        let context = Context::new(home, settings, Default::default(), None);
        let (lanes, work) = (Lanes::new(&context, 4), Buggy::default());
        lanes.add((0..20).map(|number| (Some(Host::Name(format!("site{}", number % 5))), number)));
        lanes.run(&work).unwrap();
        let mut ended = lock(&work.0).clone();
        ended.sort_unstable();
        assert_eq!(
            ended,
            (0..20)
                .map(|number| (number, number % 3 != 0))
                .collect::<Vec<_>>()
        );
    }
}
