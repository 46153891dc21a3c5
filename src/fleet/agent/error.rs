//! The errors that an agent can meet, and the one place that decides how it recovers from each. It
//! does no I/O.

use crate::base::Halt;
use crate::base::json_input::Invalid;
use crate::base::panics::Panic;
use crate::fleet::client;
use crate::fleet::queue;
use crate::home::files;
use crate::results::journal;
use std::time::{Duration, Instant};
use std::{fmt, io};

const FIRST_BACKOFF: Duration = Duration::from_millis(500);
const MAX_BACKOFF: Duration = Duration::from_secs(4);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Until {
    /// Nothing is left that this device may claim.
    Idle,
    Stopped,
}

#[derive(Debug)]
pub enum AgentError {
    Queue(queue::Error),
    Hub(client::Error),
    /// A job failed as a whole, or met trouble of this machine, such as a full disk.
    Halt(Halt),
    NoThread(io::Error),
    /// A job's stored file or journal is missing or damaged.
    Damaged(Box<dyn std::error::Error + Send + Sync>),

    Bug(Panic),
    /// The settings were unusable from the start.
    Settings(Invalid),
    /// The settings became unusable while the agent ran.
    SettingsChanged(Invalid),
    /// This many jobs could be neither resumed nor handed back.
    Postponed {
        jobs: usize,
    },
    /// An error that arose while this job ran or was handed back.
    OfJob {
        id: String,
        error: Box<AgentError>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Recovery {
    /// The job ends as failed, and the others go on.
    FailJob,
    /// The job stays as it is, to be tried again later, and the others go on.
    PostponeJob,
    /// Nothing is claimed for a moment.
    Retry,
    /// Nothing more is claimed, and unfinished jobs stay resumable.
    Stop,
}

impl AgentError {
    pub fn of_job(self, id: String) -> AgentError {
        let error = Box::new(self);
        AgentError::OfJob { id, error }
    }

    pub fn recovery(&self, until: Until) -> Recovery {
        match self {
            AgentError::Damaged(_) | AgentError::Halt(Halt::Failed(_)) | AgentError::Bug(_) => {
                Recovery::FailJob
            }
            // If the hub is away, or refuses the token, the next poll finds that out too.
            AgentError::OfJob { error, .. } => match **error {
                AgentError::Hub(client::Error::Disk(_)) => Recovery::Stop,
                AgentError::Hub(_) | AgentError::Bug(_) => Recovery::PostponeJob,
                _ => Recovery::Stop,
            },
            // `once` does not retry, because cron runs it again.
            AgentError::Hub(error) if error.is_temporary() && until == Until::Stopped => {
                Recovery::Retry
            }
            _ => Recovery::Stop,
        }
    }
}

/// What the claiming thread remembers of errors: whether one was fatal, and whether the hub is
/// away.
pub struct ErrorState {
    until: Until,
    fatal: Option<AgentError>,
    outage: Option<Outage>,
}

struct Outage {
    last_try: Instant,
    backoff: Duration,
}

impl ErrorState {
    pub fn new(until: Until) -> ErrorState {
        ErrorState {
            until,
            fatal: None,
            outage: None,
        }
    }

    pub fn note(&mut self, error: AgentError, now: Instant) {
        match error.recovery(self.until) {
            Recovery::FailJob | Recovery::PostponeJob => log::warn!("{error}"),
            Recovery::Retry => {
                let backoff = match &self.outage {
                    Some(outage) => (outage.backoff * 2).min(MAX_BACKOFF),
                    None => {
                        log::warn!("{error}; trying again every few seconds");
                        FIRST_BACKOFF
                    }
                };
                self.outage = Some(Outage {
                    last_try: now,
                    backoff,
                });
            }
            Recovery::Stop if self.fatal.is_none() => self.fatal = Some(error),
            Recovery::Stop => log::debug!("{error}"),
        }
    }

    pub fn clear_outage(&mut self) {
        if self.outage.take().is_some() {
            log::info!("the hub answers again");
        }
    }

    pub fn may_claim(&self, now: Instant) -> bool {
        let is_due = |outage: &Outage| now >= outage.last_try + outage.backoff;
        self.fatal.is_none() && self.outage.as_ref().is_none_or(is_due)
    }

    pub fn must_stop(&self) -> bool {
        self.fatal.is_some()
    }

    pub fn take_fatal(&mut self) -> Option<AgentError> {
        self.fatal.take()
    }
}

impl fmt::Display for AgentError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Queue(error) => error.fmt(f),
            Self::Hub(error) => error.fmt(f),
            Self::Halt(Halt::Machine(error)) => write!(f, "{error}{}", files::cure(error)),
            Self::NoThread(error) => write!(
                f,
                "cannot start a thread ({error}); raise the limit on processes, or lower concurrency"
            ),
            Self::Damaged(why) => {
                write!(f, "its stored files are damaged ({why}); submit it again")
            }
            Self::Halt(halt) => halt.fmt(f),
            Self::Bug(panic) => panic.fmt(f),
            Self::Settings(why) | Self::SettingsChanged(why) => why.fmt(f),
            Self::Postponed { jobs: 1 } => f.write_str(
                "a job could not be settled with the hub; it waits here for the next run",
            ),
            Self::Postponed { jobs } => write!(
                f,
                "{jobs} jobs could not be settled with the hub; they wait here for the next run"
            ),
            Self::OfJob { id, error } => write!(f, "job {id}: {error}"),
        }
    }
}

impl From<queue::Error> for AgentError {
    fn from(error: queue::Error) -> AgentError {
        AgentError::Queue(error)
    }
}

impl From<client::Error> for AgentError {
    fn from(error: client::Error) -> AgentError {
        AgentError::Hub(error)
    }
}

impl From<journal::Error> for AgentError {
    fn from(error: journal::Error) -> AgentError {
        match error {
            journal::Error::Io(error) if !files::is_damage(&error) => {
                AgentError::Halt(Halt::Machine(error))
            }
            damage => AgentError::Damaged(damage.into()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn answer(status: u16) -> AgentError {
        AgentError::Hub(client::Error::Refused {
            hub: "https://hub.test/".into(),
            status,
            message: "no".into(),
        })
    }

    #[test]
    fn no_answer_about_one_job_stops_the_others() {
        for status in [400, 401, 413, 500, 503] {
            for until in [Until::Idle, Until::Stopped] {
                let recovery = answer(status).of_job("a".into()).recovery(until);
                assert_eq!(recovery, Recovery::PostponeJob);
            }
        }
        let full =
            AgentError::Halt(Halt::Machine(io::ErrorKind::StorageFull.into())).of_job("a".into());
        assert_eq!(full.recovery(Until::Stopped), Recovery::Stop);
    }

    #[test]
    fn only_start_waits_out_an_outage_and_ever_more_slowly() {
        assert_eq!(answer(503).recovery(Until::Idle), Recovery::Stop);
        assert_eq!(answer(401).recovery(Until::Stopped), Recovery::Stop);
        let now = Instant::now();
        let mut errors = ErrorState::new(Until::Stopped);
        for backoff in [500, 1000, 2000, 4000, 4000] {
            errors.note(answer(503), now);
            let may_ask_after = |ms| errors.may_claim(now + Duration::from_millis(ms));
            assert!(!may_ask_after(backoff - 1) && may_ask_after(backoff));
        }
        errors.clear_outage();
        assert!(errors.may_claim(now) && !errors.must_stop());
    }
}
