//! The agent behind `once` and `start`. One thread claims jobs from a queue, each job gets a thread
//! of its own, and one more sends heartbeats. Where the jobs are kept is left to the [`Queue`].

mod crashes;
mod error;
mod machine;
mod pool;
mod runner;
mod settings;
#[cfg(test)]
mod tests;

pub use error::{AgentError, Until};

use crate::base::cancel::{Cancel, POLL, Stop};
use crate::base::panics;
use crate::fleet::queue::{Claim, ClaimRequest, Queue, Requirements};
use crate::home::Home;
use crate::run::Progress;
use error::ErrorState;
use pool::{CHECK_INTERVAL, Pool};
use runner::JobRunner;
use settings::WatchedSettings;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::{self, Scope};
use std::time::{Duration, Instant};

/// How long to wait for the system to allow another thread.
const THREAD_TIMEOUT: Duration = Duration::from_secs(60);

pub struct Agent<'a, Q> {
    pub home: &'a Home,
    pub queue: Arc<Q>,
    pub until: Until,
    /// Stops the agent, and leaves its batches resumable.
    pub shutdown: &'a Cancel,
    /// Whether it should claim nothing more, and end once its jobs have.
    pub is_asked_to_drain: &'a (dyn Fn() -> bool + Sync),
    /// Is told of a job's progress, and is given `None` when the job has ended.
    pub on_progress: &'a (dyn Fn(&str, Option<Progress>) + Sync),
}

/// A job's thread has ended.
struct Exited {
    id: String,
    outcome: Result<(), AgentError>,
}

/// The state of the thread that claims jobs.
struct Dispatcher<'scope, 'env, Q> {
    agent: &'env Agent<'env, Q>,
    scope: &'scope Scope<'scope, 'env>,
    pool: &'env Pool,
    /// Ends the heartbeat thread.
    finished: &'env Cancel,
    settings: WatchedSettings,
    errors: ErrorState,
    exit_sender: Sender<Exited>,
    exits: Receiver<Exited>,
    has_heartbeat_thread: bool,
    is_draining: bool,
}

impl<Q: Queue> Agent<'_, Q>
where
    AgentError: From<Q::Error>,
{
    /// Claims and runs jobs. After an error that stops the agent, it claims no more, lets the
    /// running jobs end, and returns that error.
    pub fn run(&self) -> Result<(), AgentError> {
        let settings = WatchedSettings::load(self.home).map_err(AgentError::Settings)?;
        let pool = Pool::default();
        let finished = Cancel::default();
        let (exit_sender, exits) = mpsc::channel();
        thread::scope(|scope| {
            let mut dispatcher = Dispatcher {
                agent: self,
                scope,
                pool: &pool,
                finished: &finished,
                settings,
                errors: ErrorState::new(self.until),
                exit_sender,
                exits,
                has_heartbeat_thread: false,
                is_draining: false,
            };
            dispatcher.run()
        })
    }

    /// The heartbeat thread. It is apart from the thread that claims, so that a cancel or a
    /// heartbeat never waits behind a claim.
    fn heartbeat(&self, pool: &Pool, finished: &Cancel) {
        while finished.sleep(self.queue.interval()).is_ok() {
            let snapshots = pool.snapshots();
            // A panic is in the log already, and must not end the heartbeats.
            let Ok(stops) = panics::catch(|| self.queue.heartbeat(&snapshots)) else {
                continue;
            };
            for (id, stop) in stops {
                pool.stop(&id, stop);
            }
        }
    }
}

impl<'scope, 'env, Q: Queue> Dispatcher<'scope, 'env, Q>
where
    AgentError: From<Q::Error>,
{
    fn run(&mut self) -> Result<(), AgentError> {
        let agent = self.agent;
        loop {
            let began = Instant::now();
            self.settings.reload(agent.home);
            agent.queue.refresh(self.settings.current());
            self.is_draining |= (agent.is_asked_to_drain)();
            let is_full = !self.has_room();
            if agent.shutdown.check().is_err() {
                self.pool.stop_all();
            } else if !self.may_claim() {
                self.pool.note_claim(false);
            } else if !is_full {
                match self.claim_and_start() {
                    Ok(true) => continue,
                    Ok(false) => {}
                    Err(error) => self.note(error),
                }
            }
            if self.pool.is_empty() && self.is_over() {
                return self.final_result();
            }
            self.wait(
                agent.queue.interval().saturating_sub(began.elapsed()),
                is_full,
            );
        }
    }

    fn has_room(&self) -> bool {
        self.pool.has_room(self.settings.current().concurrency)
    }

    fn may_claim(&self) -> bool {
        self.errors.may_claim(Instant::now()) && self.settings.problem().is_none()
    }

    /// Claims a job and starts its thread, and says whether there was one.
    fn claim_and_start(&mut self) -> Result<bool, AgentError> {
        let agent = self.agent;
        let settings = self.settings.current();
        let stays = agent.until == Until::Stopped;
        let why_not_runnable =
            |demand: &Requirements| machine::why_not_runnable(demand, agent.home, settings);
        let claimed = agent.queue.claim(&ClaimRequest {
            settings,
            why_not_runnable: &why_not_runnable,
            report: &|| machine::report(agent.home, settings),
            browser_is_busy: self.pool.has_browser_job(),
            can_wait: stays && self.pool.is_empty(),
            stays,
            is_draining: self.is_draining,
        });
        // A postponed job needs heartbeats too, to keep its lease.
        if agent.queue.postponed_jobs() > 0 {
            self.start_heartbeats()?;
        }
        self.pool.note_claim(matches!(claimed, Ok(Some(_))));
        let claimed = claimed?;
        self.errors.clear_outage();
        let Some(claim) = claimed else {
            return Ok(false);
        };
        // The claim may have waited long enough for the settings to change.
        self.settings.reload(agent.home);
        self.start_heartbeats()?;
        self.start_job(claim)?;
        Ok(true)
    }

    /// Starts the heartbeat thread on first need, since most runs of `once` find nothing to do.
    fn start_heartbeats(&mut self) -> Result<(), AgentError> {
        if !self.has_heartbeat_thread {
            let (agent, pool, finished) = (self.agent, self.pool, self.finished);
            self.spawn(move || agent.heartbeat(pool, finished))?;
            self.has_heartbeat_thread = true;
        }
        Ok(())
    }

    fn start_job(&self, claim: Claim) -> Result<(), AgentError> {
        let (agent, pool) = (self.agent, self.pool);
        let id = claim.id.clone();
        let runner = Arc::new(JobRunner::new(
            agent,
            pool,
            claim,
            self.settings.current().clone(),
        ));
        pool.add(&id, runner.entry());
        let exit_sender = self.exit_sender.clone();
        let started = self.spawn(move || {
            let outcome = runner.run();
            let id = runner.claim.id.clone();
            // The dispatcher outlives every job.
            let _ = exit_sender.send(Exited { id, outcome });
        });
        if started.is_err() {
            pool.remove(&id);
        }
        started
    }

    /// Starts a thread. If the system has none to give, it tries again, since threads come free as
    /// other jobs end.
    fn spawn(&self, task: impl FnOnce() + Clone + Send + 'scope) -> Result<(), AgentError> {
        let began = Instant::now();
        loop {
            let Err(error) = thread::Builder::new().spawn_scoped(self.scope, task.clone()) else {
                return Ok(());
            };
            if began.elapsed() > THREAD_TIMEOUT || self.agent.shutdown.sleep(POLL).is_err() {
                return Err(AgentError::NoThread(error));
            }
        }
    }

    /// Waits until `time` has passed or a job has ended. If the pool was full, it also returns when
    /// there is room again.
    fn wait(&mut self, time: Duration, was_full: bool) {
        if self.pool.is_empty() {
            let _ = self.agent.shutdown.sleep(time);
            return;
        }
        let deadline = Instant::now() + time;
        let Exited { id, outcome } = loop {
            let left = deadline.saturating_duration_since(Instant::now());
            match self.exits.recv_timeout(if was_full {
                left.min(CHECK_INTERVAL)
            } else {
                left
            }) {
                Ok(exited) => break exited,
                Err(_) if !was_full || left.is_zero() || self.has_room() => return,
                Err(_) => {}
            }
        };
        self.pool.remove(&id);
        (self.agent.on_progress)(&id, None);
        if let Err(error) = outcome {
            self.note(error.of_job(id));
        }
    }

    fn note(&mut self, error: AgentError) {
        // A shutdown cuts calls and waits short, and the errors that follow are not worth
        // reporting.
        if self.agent.shutdown.check().is_ok() {
            self.errors.note(error, Instant::now());
        }
    }

    fn is_over(&self) -> bool {
        self.agent.until == Until::Idle
            || self.is_draining
            || self.errors.must_stop()
            || self.agent.shutdown.check().is_err()
    }

    fn final_result(&mut self) -> Result<(), AgentError> {
        if let Some(error) = self.errors.take_fatal() {
            return Err(error);
        }
        if self.agent.shutdown.check().is_err() {
            return Ok(());
        }
        if let Some(problem) = self.settings.problem() {
            return Err(AgentError::SettingsChanged(problem.clone()));
        }
        match self.agent.queue.postponed_jobs() {
            0 => Ok(()),
            jobs => Err(AgentError::Postponed { jobs }),
        }
    }
}

/// The thread scope ends only when all its threads have, so they are stopped here, after a panic
/// too.
impl<Q> Drop for Dispatcher<'_, '_, Q> {
    fn drop(&mut self) {
        self.pool.stop_all();
        self.finished.stop(Stop::Shutdown);
    }
}
