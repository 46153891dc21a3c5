//! Queues jobs, in the device's own queue or on its hub. The caller reads and checks their files.

use super::{Backend, Error, Result};
use crate::base::json::OrderedObject;
use crate::fleet::protocol::Queued;
use crate::fleet::queue;
use crate::job::JobFile;
use crate::job::options::Labels;
use std::io;
use std::time::Duration;

/// Options that are given beside a job file. They are written into it, so that the job is the same
/// wherever it is run, shown or retried.
pub struct Overrides {
    pub name: Option<String>,
    pub expires_in: Option<Duration>,
    /// They are added to the file's own labels.
    pub labels: Labels,
    /// Gives the default `expect` to a file that has none.
    pub must_succeed: bool,
}

/// Which device is to run a job.
#[derive(PartialEq, Eq)]
pub enum Target {
    /// The device that the file names, or else any.
    AsInFile,
    Device(String),
    /// A group, with a job for each device that has the file's labels.
    EveryDevice,
}

/// The jobs that one submission has queued.
pub struct Submitted {
    pub ids: Vec<String>,
    pub group: Option<String>,
}

impl Overrides {
    pub fn apply(&self, file: JobFile) -> Result<JobFile> {
        let adds_expect = self.must_succeed && file.expect.is_none();
        if self.name.is_none()
            && self.expires_in.is_none()
            && self.labels.is_empty()
            && !adds_expect
        {
            return Ok(file);
        }
        let text = self.edit(&file, adds_expect).map_err(io::Error::from)?;
        Ok(JobFile::parse(text.as_bytes())?)
    }

    fn edit(&self, file: &JobFile, adds_expect: bool) -> serde_json::Result<String> {
        let mut members = OrderedObject::parse(&file.text)?;
        if let Some(name) = &self.name {
            members.set("name", name)?;
        }
        if let Some(time) = self.expires_in {
            members.set("expiresInMs", &time.as_millis())?;
        }
        if !self.labels.is_empty() {
            members.set("labels", &(&self.labels | &file.options.labels))?;
        }
        if adds_expect {
            members.set("expect", &OrderedObject::default())?;
        }
        members.to_pretty()
    }
}

impl Backend {
    /// Comes before several submissions, so that a mistake in the last one does not leave the
    /// others queued.
    pub fn check_submissions(&self, files: &[JobFile], targets: &[Target]) -> Result<()> {
        let api = match self {
            Self::Hub(api) => api,
            Self::Local(_) => {
                for file in files {
                    targets
                        .iter()
                        .try_for_each(|target| check_local(file, target))?;
                }
                return Ok(());
            }
        };
        // The hub checks a single name itself. A token that may not list devices goes unchecked.
        if targets.len() > 1
            && let Ok(devices) = api.devices()
        {
            for target in targets {
                if let Target::Device(name) = target
                    && devices.iter().all(|device| device.name != *name)
                {
                    return Err(Error::Failed(format!(
                        "the hub has no device {name:?}; nothing was queued"
                    )));
                }
            }
        }
        Ok(())
    }

    /// The jobs are safe on disk when this returns.
    pub fn submit(&self, file: &JobFile, target: &Target) -> Result<Submitted> {
        let queued = match (self, target) {
            (Self::Local(queue), _) => {
                check_local(file, target)?;
                Queued {
                    id: Some(queue.submit(file, None)?),
                    ..Queued::default()
                }
            }
            (Self::Hub(api), Target::AsInFile) => {
                api.submit(file, file.options.device.as_deref())?
            }
            (Self::Hub(api), Target::Device(name)) => api.submit(file, Some(name))?,
            (Self::Hub(api), Target::EveryDevice) => api.submit_group(file)?,
        };
        let ids = match queued.group {
            Some(_) => queued.ids,
            None => Vec::from_iter(queued.id),
        };
        if ids.is_empty() {
            let why = "the hub's answer names no job; `si-agent jobs` shows whether it was queued";
            return Err(Error::Failed(why.into()));
        }
        Ok(Submitted {
            ids,
            group: queued.group,
        })
    }
}

/// A device's own queue cannot choose a device, and must not ignore the wish.
fn check_local(file: &JobFile, target: &Target) -> Result<()> {
    let options = &file.options;
    if *target != Target::AsInFile || options.device.is_some() || !options.labels.is_empty() {
        return Err(queue::Error::NeedsHub.into());
    }
    Ok(())
}
