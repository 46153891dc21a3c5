//! The queue that a user works on: the hub's if the machine is enrolled, or else the device's own.
//! This file lists, cancels, retries and removes jobs, and decides network requests. Submitting and
//! results have files of their own.

use super::{Device, Error, Result};
use crate::base::cancel::Cancel;
use crate::fleet::client::{Api, Enrollment};
use crate::fleet::protocol::{ListedRequest, Queued};
use crate::fleet::queue::{self, Filter, LocalQueue, Summary};
use crate::home::agent_lock;
use crate::home::requests::{self, Decision};
use crate::rules::policy::AllowlistEntry;

pub enum Backend {
    Local(LocalQueue),
    Hub(Api),
}

/// Wherever a method takes an `id`, any unique start of one will do.
impl Backend {
    pub fn open() -> Result<Backend> {
        let Device { home, settings } = Device::open()?;
        Ok(match Enrollment::find(&home)? {
            Some(enrollment) => Backend::Hub(Api::new(&enrollment, &settings, Cancel::default())),
            None => Backend::Local(LocalQueue::new(&home)),
        })
    }

    /// Lists jobs, oldest first.
    pub fn jobs(&self, filter: &Filter) -> Result<Vec<Summary>> {
        match self {
            Self::Local(_) if filter.group.is_some() => Err(queue::Error::NeedsHub.into()),
            Self::Local(queue) => Ok(queue.jobs(filter)?),
            Self::Hub(api) => Ok(api.jobs(filter)?),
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

    /// Queues the job again, whole or only what went wrong in it. The answer has no id if there is
    /// nothing to try again.
    pub fn retry(&self, id: &str, is_whole: bool) -> Result<Queued> {
        match self {
            Self::Local(queue) => {
                let plan = queue.plan_retry(id, is_whole)?;
                let id = match plan.job {
                    Some((file, retry_of)) => Some(queue.submit(&file, Some(retry_of))?),
                    None => None,
                };
                Ok(Queued {
                    id,
                    warnings: plan.warnings,
                    ..Queued::default()
                })
            }
            Self::Hub(api) => Ok(api.retry(id, is_whole)?),
        }
    }

    pub fn cancel(&self, id: &str) -> Result<Summary> {
        match self {
            Self::Local(queue) => Ok(queue.cancel(id)?),
            Self::Hub(api) => Ok(api.cancel(id)?),
        }
    }

    /// Cancels every open job of a group.
    pub fn cancel_group(&self, group: String) -> Result<()> {
        let unknown = Error::Failed(format!("there is no group {group}"));
        let mut jobs = self.jobs(&Filter {
            group: Some(group),
            ..Filter::default()
        })?;
        if jobs.is_empty() {
            return Err(unknown);
        }
        jobs.retain(|job| !job.state.has_ended());
        // Queued jobs go first, so that no device claims them meanwhile.
        jobs.sort_by_key(|job| job.state);
        for job in jobs {
            // It may have ended in the meantime.
            if let Err(error) = self.cancel(&job.id)
                && !self.job(&job.id)?.state.has_ended()
            {
                return Err(error);
            }
        }
        Ok(())
    }

    pub fn remove(&self, id: &str) -> Result<()> {
        match self {
            Self::Local(queue) => Ok(queue.remove(id)?),
            Self::Hub(api) => Ok(api.remove(id)?),
        }
    }

    /// Whether some agent is working on this queue now. With a token that may not list devices, the
    /// answer is yes.
    pub fn has_agent(&self) -> Result<bool> {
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
    ) -> Result<()> {
        match self {
            Self::Local(_) if device.is_some() => Err(queue::Error::NeedsHub.into()),
            Self::Local(queue) => Ok(queue.decide(entry, decision)?),
            Self::Hub(api) => Ok(api.decide(entry, decision, device)?),
        }
    }
}
