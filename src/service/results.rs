//! Gets the results of a queued job: at once, or after waiting for the job to end.

use super::{Backend, Destination, Error, Result, Verdict};
use crate::fleet::queue::{Filter, State, Summary};
use crate::results::export::Columns;
use crate::results::journal::Shape;
use std::io::Read;
use std::thread;
use std::time::Duration;

const FIRST_PAUSE: Duration = Duration::from_millis(10);
const MAX_PAUSE: Duration = Duration::from_millis(400);

impl Backend {
    /// The newest done job of this name.
    pub fn newest_done(&self, name: &str) -> Result<Summary> {
        let filter = Filter {
            name: Some(name.into()),
            ..Filter::in_state(State::Done)
        };
        let found = match self {
            Self::Local(queue) => queue.jobs(&filter)?.pop(),
            Self::Hub(api) => api.newest_job(&filter)?,
        };
        found.ok_or_else(|| {
            Error::Failed(format!(
                "no job named {name:?} is done; `si-agent jobs` lists them"
            ))
        })
    }

    /// Writes whatever results the job has, however it ended.
    pub fn write_results(&self, job: &Summary, destination: Destination) -> Result<Verdict> {
        self.deliver(job, destination, None)
    }

    /// Waits for the job to end, and writes its results. A job that did not end as done is a
    /// failure. `on_wait` is given each new reason why the job cannot go on.
    pub fn await_results(
        &self,
        id: &str,
        destination: Destination,
        on_wait: &dyn Fn(&str),
    ) -> Result<Verdict> {
        let job = self.await_end(id, on_wait)?;
        let failure = match (job.state, &job.error) {
            (State::Done, _) => None,
            (state, Some(why)) => Some(format!("job {id} is {state}: {why}")),
            (state, None) => Some(format!("job {id} is {state}")),
        };
        self.deliver(&job, destination, failure)
    }

    /// A hub that is away for a while is only one more reason to wait.
    fn await_end(&self, id: &str, on_wait: &dyn Fn(&str)) -> Result<Summary> {
        let mut pause = FIRST_PAUSE;
        let mut last_reason = None;
        loop {
            let reason = match self.job(id) {
                Ok(job) if job.state.has_ended() => return Ok(job),
                Ok(job) => job.waiting_for,
                Err(Error::Hub(error)) if error.is_temporary() => Some(error.to_string()),
                Err(error) => return Err(error),
            };
            if let Some(why) = &reason
                && reason != last_reason
            {
                on_wait(why);
                last_reason = reason;
            }
            thread::sleep(pause);
            pause = (pause * 2).min(MAX_PAUSE);
        }
    }

    fn deliver(
        &self,
        job: &Summary,
        mut destination: Destination,
        failure: Option<String>,
    ) -> Result<Verdict> {
        let document = self.results(&job.id)?;
        destination.copy(document, Shape::of(job.kind), || self.columns(job))?;
        destination.close(failure, false)
    }

    fn results(&self, id: &str) -> Result<Box<dyn Read>> {
        match self {
            Self::Local(queue) => Ok(queue.results(id)?),
            Self::Hub(api) => Ok(api.results(id)?),
        }
    }

    fn columns(&self, job: &Summary) -> Result<Columns> {
        match self {
            Self::Local(queue) => Ok(queue.columns(&job.id)?),
            Self::Hub(api) => Ok(api.columns(job)?),
        }
    }
}
