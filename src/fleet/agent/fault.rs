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
pub enum Fault {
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
    PutOff {
        jobs: usize,
    },
    /// An error that arose while this job ran or was handed back.
    OfJob {
        id: String,
        fault: Box<Fault>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Remedy {
    /// The job ends as failed, and the others go on.
    FailJob,
    /// The job stays as it is, to be tried again later, and the others go on.
    PutOffJob,
    /// Nothing is claimed for a moment.
    Retry,
    /// Nothing more is claimed, and unfinished jobs stay resumable.
    Stop,
}

impl Fault {
    pub fn of_job(self, id: String) -> Fault {
        let fault = Box::new(self);
        Fault::OfJob { id, fault }
    }

    pub fn remedy(&self, until: Until) -> Remedy {
        match self {
            Fault::Damaged(_) | Fault::Halt(Halt::Failed(_)) | Fault::Bug(_) => Remedy::FailJob,
            // If the hub is away, or refuses the token, the next poll finds that out too.
            Fault::OfJob { fault, .. } => match **fault {
                Fault::Hub(client::Error::Disk(_)) => Remedy::Stop,
                Fault::Hub(_) | Fault::Bug(_) => Remedy::PutOffJob,
                _ => Remedy::Stop,
            },
            // `once` does not retry, because cron runs it again.
            Fault::Hub(error) if error.may_pass() && until == Until::Stopped => Remedy::Retry,
            _ => Remedy::Stop,
        }
    }
}

/// What the claiming thread remembers of errors: whether one was fatal, and whether the hub is
/// away.
pub struct Faults {
    until: Until,
    fatal: Option<Fault>,
    interruption: Option<Interruption>,
}

struct Interruption {
    last_try: Instant,
    backoff: Duration,
}

impl Faults {
    pub fn new(until: Until) -> Faults {
        Faults {
            until,
            fatal: None,
            interruption: None,
        }
    }

    pub fn note(&mut self, fault: Fault, now: Instant) {
        match fault.remedy(self.until) {
            Remedy::FailJob | Remedy::PutOffJob => log::warn!("{fault}"),
            Remedy::Retry => {
                let backoff = match &self.interruption {
                    Some(interruption) => (interruption.backoff * 2).min(MAX_BACKOFF),
                    None => {
                        log::warn!("{fault}; trying again every few seconds");
                        FIRST_BACKOFF
                    }
                };
                self.interruption = Some(Interruption {
                    last_try: now,
                    backoff,
                });
            }
            Remedy::Stop if self.fatal.is_none() => self.fatal = Some(fault),
            Remedy::Stop => log::debug!("{fault}"),
        }
    }

    pub fn clear_outage(&mut self) {
        if self.interruption.take().is_some() {
            log::info!("the hub answers again");
        }
    }

    pub fn may_ask(&self, now: Instant) -> bool {
        let is_due =
            |interruption: &Interruption| now >= interruption.last_try + interruption.backoff;
        self.fatal.is_none() && self.interruption.as_ref().is_none_or(is_due)
    }

    pub fn must_stop(&self) -> bool {
        self.fatal.is_some()
    }

    pub fn take_fatal(&mut self) -> Option<Fault> {
        self.fatal.take()
    }
}

impl fmt::Display for Fault {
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
            Self::PutOff { jobs: 1 } => f.write_str(
                "a job could not be settled with the hub; it waits here for the next run",
            ),
            Self::PutOff { jobs } => write!(
                f,
                "{jobs} jobs could not be settled with the hub; they wait here for the next run"
            ),
            Self::OfJob { id, fault } => write!(f, "job {id}: {fault}"),
        }
    }
}

impl From<queue::Error> for Fault {
    fn from(error: queue::Error) -> Fault {
        Fault::Queue(error)
    }
}

impl From<client::Error> for Fault {
    fn from(error: client::Error) -> Fault {
        Fault::Hub(error)
    }
}

impl From<journal::Error> for Fault {
    fn from(error: journal::Error) -> Fault {
        match error {
            journal::Error::Io(error) if !files::is_damage(&error) => {
                Fault::Halt(Halt::Machine(error))
            }
            damage => Fault::Damaged(damage.into()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn answer(status: u16) -> Fault {
        Fault::Hub(client::Error::Refused {
            hub: "https://hub.test/".into(),
            status,
            message: "no".into(),
        })
    }

    #[test]
    fn no_answer_about_one_job_stops_the_others() {
        for status in [400, 401, 413, 500, 503] {
            for until in [Until::Idle, Until::Stopped] {
                let remedy = answer(status).of_job("a".into()).remedy(until);
                assert_eq!(remedy, Remedy::PutOffJob);
            }
        }
        let full = Fault::Halt(Halt::Machine(io::ErrorKind::StorageFull.into())).of_job("a".into());
        assert_eq!(full.remedy(Until::Stopped), Remedy::Stop);
    }

    #[test]
    fn only_start_waits_out_an_outage_and_ever_more_slowly() {
        assert_eq!(answer(503).remedy(Until::Idle), Remedy::Stop);
        assert_eq!(answer(401).remedy(Until::Stopped), Remedy::Stop);
        let now = Instant::now();
        let mut faults = Faults::new(Until::Stopped);
        for backoff in [500, 1000, 2000, 4000, 4000] {
            faults.note(answer(503), now);
            let may_ask_after = |ms| faults.may_ask(now + Duration::from_millis(ms));
            assert!(!may_ask_after(backoff - 1) && may_ask_after(backoff));
        }
        faults.clear_outage();
        assert!(faults.may_ask(now) && !faults.must_stop());
    }
}
