//! Gets the results of a queued job: at once, or after waiting for the job to end.

use super::verdict::kinds;
use super::{Backend, Destination, Ending, Error, Result, Verdict};
use crate::base::warnings::has_left_over;
use crate::fleet::queue::{Filter, MAX_WARNINGS, State, Summary};
use crate::job::Kind;
use crate::results::export::Columns;
use crate::results::journal::Shape;
use std::io::Read;
use std::thread;
use std::time::Duration;

const FIRST_PAUSE: Duration = Duration::from_millis(10);
const MAX_PAUSE: Duration = Duration::from_millis(400);

impl Backend {
    /// The newest done job of this name that has no gaps, or else the newest done one. A retry of
    /// only some items stands for no run, and is passed over.
    pub fn newest_of_name(&self, name: &str) -> Result<Summary> {
        let filter = Filter {
            name: Some(name.into()),
            ..Filter::default()
        };
        let mut jobs = match self {
            Self::Local(queue) => queue.jobs(&filter)?.into_iter().rev().collect(),
            Self::Hub(api) => api.newest_jobs(&filter, is_whole)?,
        };
        jobs.retain(|job| !job.partial);
        let newest_done = jobs.iter().position(|job| job.state == State::Done);
        let Some(at) = jobs.iter().position(is_whole).or(newest_done) else {
            return Err(Error::Failed(format!(
                "no job named {name:?} is done; `si-agent jobs` lists them"
            )));
        };
        if let Some(newer) = jobs[..at].iter().find(|job| !job.gaps.is_empty()) {
            log::warn!(
                "the newer job {} has gaps ({}), so these are the results of job {}, submitted at {}",
                newer.id,
                kinds(&newer.gaps),
                jobs[at].id,
                jobs[at].created_at
            );
        }
        Ok(jobs.swap_remove(at))
    }

    /// Writes whatever results the job has, however it ended.
    pub fn write_results(&self, job: &Summary, destination: Destination) -> Result<Verdict> {
        // Unlike a batch's, a crawl's items do not show that it fell short.
        let ending = match why_not_done(job) {
            Some(why) if job.kind == Kind::Crawl => Ending::Incomplete(why),
            _ => Ending::of_gaps(&job.gaps),
        };
        self.deliver(job, destination, ending)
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
        let ending = match why_not_done(&job) {
            Some(why) => Ending::Failed(why),
            None => Ending::of_gaps(&job.gaps),
        };
        self.deliver(&job, destination, ending)
    }

    /// A hub that is away for a while is only one more reason to wait.
    fn await_end(&self, id: &str, on_wait: &dyn Fn(&str)) -> Result<Summary> {
        let mut pause = FIRST_PAUSE;
        let mut last_reason = None;
        // The first look is at once, to tell without delay why the job must wait.
        let mut found = self.job(id);
        loop {
            let reason = match found {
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
            found = match self {
                Self::Local(_) => self.job(id),
                Self::Hub(api) => api.job_after_wait(id).map_err(Error::Hub),
            };
        }
    }

    fn deliver(
        &self,
        job: &Summary,
        mut destination: Destination,
        ending: Ending,
    ) -> Result<Verdict> {
        let document = self.results(&job.id)?;
        destination.copy(document, Shape::of(job.kind), || self.columns(&job.id))?;
        // A full list may have had no room for the warning that says so.
        let is_part =
            job.partial || has_left_over(&job.warnings) || job.warnings.len() >= MAX_WARNINGS;
        destination.close(ending, job.gaps.clone(), is_part, &job.warnings)
    }

    fn results(&self, id: &str) -> Result<Box<dyn Read>> {
        match self {
            Self::Local(queue) => Ok(queue.results(id)?),
            Self::Hub(api) => Ok(api.results(id)?),
        }
    }

    fn columns(&self, id: &str) -> Result<Columns> {
        match self {
            Self::Local(queue) => Ok(queue.columns(id)?),
            Self::Hub(api) => Ok(api.columns(id)?),
        }
    }
}

fn is_whole(job: &Summary) -> bool {
    job.state == State::Done && job.gaps.is_empty() && !job.partial
}

fn why_not_done(job: &Summary) -> Option<String> {
    let id = &job.id;
    match (job.state, &job.error) {
        (State::Done, _) => None,
        (state, Some(why)) => Some(format!("job {id} is {state}: {why}")),
        (state, None) => Some(format!("job {id} is {state}")),
    }
}
