//! Why something cannot be done with a job, or with a device's own queue.

use super::outcome::State;
use crate::base::json_input::Invalid;
use crate::base::text::excerpt;
use crate::home::files;
use crate::results::journal;
use std::{fmt, io};

/// Why a job cannot be found, or its state does not allow what was asked. It is the same on a
/// device and on a hub.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum JobError {
    Unknown {
        typed: String,
    },
    /// Several ids start with what was typed.
    Ambiguous {
        typed: String,
    },
    /// The claim is not the job's latest.
    NotHeld {
        id: String,
    },
    Already {
        id: String,
        state: State,
    },
    /// The job is still queued or running, and must end first.
    Open {
        id: String,
        state: State,
    },
    NoResults {
        id: String,
        state: State,
        error: Option<String>,
    },
    /// Only the whole job can be queued again.
    NoItemsToRetry {
        id: String,
    },
    /// Its stored file or results cannot be read.
    Damaged {
        id: String,
        why: String,
    },
}

/// An error of a device's own queue.
#[derive(Debug)]
pub enum Error {
    Disk(io::Error),
    Job(JobError),
    Results(journal::Error),
    Settings(Invalid),
    /// Devices, labels and groups exist only on a hub.
    NeedsHub,
}

impl JobError {
    pub fn unknown(typed: &str) -> JobError {
        JobError::Unknown {
            typed: excerpt(typed),
        }
    }

    /// The only one of the jobs that `typed` was `found` to stand for.
    pub fn only<T>(typed: &str, found: impl IntoIterator<Item = T>) -> Result<T, JobError> {
        let mut found = found.into_iter();
        match (found.next(), found.next()) {
            _ if typed.is_empty() => Err(JobError::unknown(typed)),
            (None, _) => Err(JobError::unknown(typed)),
            (Some(job), None) => Ok(job),
            (Some(_), Some(_)) => Err(JobError::Ambiguous {
                typed: typed.into(),
            }),
        }
    }
}

impl fmt::Display for JobError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unknown { typed } => {
                write!(f, "there is no job {typed:?}; `si-agent jobs` lists them")
            }
            Self::Ambiguous { typed } => write!(
                f,
                "several jobs have an id that starts with {typed}; give more of it"
            ),
            Self::NotHeld { id } => write!(f, "job {id} is not held by this claim"),
            Self::Already { id, state } => write!(f, "job {id} is already {state}"),
            Self::Open { id, state } => write!(f, "job {id} is {state}; cancel it first"),
            Self::NoResults { id, state, error } => {
                write!(f, "no results: job {id} ")?;
                match (state, error) {
                    (State::Failed, Some(error)) => write!(f, "failed: {error}"),
                    (State::Canceled, Some(error)) => write!(f, "was canceled: {error}"),
                    (State::Canceled, None) => f.write_str("was canceled before it had any"),
                    _ => write!(f, "is still {state}"),
                }
            }
            Self::NoItemsToRetry { id } => write!(
                f,
                "job {id} has no items to choose from; `si-agent retry {id} --all` queues the whole \
                 job again"
            ),
            Self::Damaged { id, why } => {
                write!(f, "the stored files of job {id} are damaged: {why}")
            }
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Disk(error) => write!(f, "{error}{}", files::cure(error)),
            Self::Job(error) => error.fmt(f),
            Self::Results(error) => write!(f, "the results cannot be read: {error}"),
            Self::Settings(error) => error.fmt(f),
            Self::NeedsHub => f.write_str(
                "devices, labels and groups belong to a hub; set SI_AGENT_HUB and SI_AGENT_TOKEN, \
                 or run `si-agent enroll`",
            ),
        }
    }
}

impl std::error::Error for Error {}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Error {
        Error::Disk(error)
    }
}

impl From<JobError> for Error {
    fn from(error: JobError) -> Error {
        Error::Job(error)
    }
}
