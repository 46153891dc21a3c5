//! The queue that the queue commands work on: the hub's if the machine has one, or else its own.

use super::presentation::Presentation;
use super::{Device, Result, print};
use crate::base::cancel::Cancel;
use crate::fleet::client::{Api, Enrollment};
use crate::fleet::protocol::ListedRequest;
use crate::fleet::queue::{self, Filter, Local, Summary};
use crate::home::agent_lock;
use crate::home::requests::{self, Decision};
use crate::results::export::{Columns, Format};
use crate::results::journal::Shape;
use crate::rules::policy::AllowlistEntry;
use std::io::{self, BufWriter, IsTerminal, Read};

pub enum Backend {
    Local(Local),
    Hub(Api),
}

/// Wherever an `id` is taken, any unique start of one will do.
impl Backend {
    pub fn open() -> Result<Backend> {
        let Device { home, settings } = Device::open()?;
        Ok(match Enrollment::find(&home)? {
            Some(enrollment) => Backend::Hub(Api::new(&enrollment, &settings, Cancel::default())),
            None => Backend::Local(Local::new(&home)),
        })
    }

    /// Oldest first.
    pub fn jobs(&self, filter: &Filter) -> Result<Vec<Summary>> {
        match self {
            Self::Local(_) if filter.group.is_some() => Err(queue::Error::NeedsHub.into()),
            Self::Local(queue) => Ok(queue.jobs(filter)?),
            Self::Hub(api) => Ok(api.jobs(filter)?),
        }
    }

    pub fn newest_job(&self, filter: &Filter) -> Result<Option<Summary>> {
        match self {
            Self::Local(queue) => Ok(queue.jobs(filter)?.pop()),
            Self::Hub(api) => Ok(api.newest_job(filter)?),
        }
    }

    pub fn job(&self, id: &str) -> Result<Summary> {
        match self {
            Self::Local(queue) => Ok(queue.job(id)?),
            Self::Hub(api) => Ok(api.job(id)?),
        }
    }

    pub fn input(&self, id: &str) -> Result<Vec<u8>> {
        match self {
            Self::Local(queue) => Ok(queue.input(id)?),
            Self::Hub(api) => Ok(api.input(id)?),
        }
    }

    /// Prints a job's results as the flags ask.
    pub fn print_results(&self, id: &str, presentation: &Presentation) -> Result {
        if presentation.format == Format::Json && presentation.files.is_none() {
            return print::document(self.results(id)?);
        }
        let job = self.job(id)?;
        let results = self.results(&job.id)?;
        let out = BufWriter::with_capacity(64 * 1024, print::stdout_for_documents()?);
        let columns = || self.columns(&job);
        let is_terminal = io::stdout().is_terminal();
        let mut export = presentation.export(out, Shape::of(job.kind), columns, is_terminal)?;
        export.add_all(results)?;
        if let Some(warning) = export.finish()? {
            log::warn!("{warning}");
        }
        Ok(())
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

    /// Gives the new job's id, unless there is nothing to try again.
    pub fn retry(&self, id: &str, is_whole: bool) -> Result<Option<String>> {
        let (id, warnings) = match self {
            Self::Local(queue) => {
                let plan = queue.plan_retry(id, is_whole)?;
                let id = plan.file.map(|file| queue.submit(&file)).transpose()?;
                (id, plan.warnings)
            }
            Self::Hub(api) => {
                let queued = api.retry(id, is_whole)?;
                (queued.id, queued.warnings)
            }
        };
        for warning in warnings {
            log::warn!("{warning}");
        }
        Ok(id)
    }

    pub fn cancel(&self, id: &str) -> Result<Summary> {
        match self {
            Self::Local(queue) => Ok(queue.cancel(id)?),
            Self::Hub(api) => Ok(api.cancel(id)?),
        }
    }

    pub fn remove(&self, id: &str) -> Result {
        match self {
            Self::Local(queue) => Ok(queue.remove(id)?),
            Self::Hub(api) => Ok(api.remove(id)?),
        }
    }

    /// Whether some agent is at work on this queue now. A token that may not list devices cannot
    /// tell, and assumes the best.
    pub fn is_attended(&self) -> Result<bool> {
        match self {
            Self::Local(queue) => Ok(agent_lock::has_agent(&queue.home)?),
            Self::Hub(api) => match api.devices() {
                Ok(devices) => Ok(devices.iter().any(|device| device.online)),
                Err(_) => Ok(true),
            },
        }
    }

    pub fn requests(&self) -> Result<Vec<ListedRequest>> {
        match self {
            Self::Local(queue) => {
                let listed = requests::list(&queue.home)?.into_iter();
                Ok(listed.map(ListedRequest::from).collect())
            }
            Self::Hub(api) => Ok(api.requests()?),
        }
    }

    pub fn decide(
        &self,
        entry: &AllowlistEntry,
        decision: Decision,
        device: Option<&str>,
    ) -> Result {
        match self {
            Self::Local(_) if device.is_some() => Err(queue::Error::NeedsHub.into()),
            Self::Local(queue) => Ok(queue.decide(entry, decision)?),
            Self::Hub(api) => Ok(api.decide(entry, decision, device)?),
        }
    }
}
