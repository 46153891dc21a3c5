//! Why a hub does not do what it was asked to.

use super::account::AccountKind;
use super::store;
use crate::fleet::queue::JobError;
use crate::rules::policy::{AllowlistEntry, Host};
use std::{fmt, io};

#[derive(Debug)]
pub enum Error {
    Store(store::Error),
    Job(JobError),
    NoAccount {
        kind: AccountKind,
        name: String,
    },
    NameTaken {
        kind: AccountKind,
        name: String,
    },
    /// A join token that is unknown, withdrawn, used up or expired.
    InviteUnusable,
    /// An `Idempotency-Key` came before with another job or device.
    KeyReused {
        id: String,
    },
    /// No device has all the labels of a group.
    NoDevices,
    NoRequest,
    /// A job asked for a host that would read as something else on an allowlist.
    UnlistableHost,
    /// An approval would have no effect.
    RefusedByMachine {
        host: Host,
        device: String,
    },
    /// A denial would have no effect, as the hub has no list for the device.
    HasFullAccess {
        device: String,
    },
    /// A denial would have no effect, as it leaves an administrator's entries alone.
    AllowedByAdministrator {
        entry: AllowlistEntry,
        device: String,
    },
}

pub type Result<T> = std::result::Result<T, Error>;

/// After this many conflicts in a row, something other than bad luck is wrong.
const MAX_TRIES: usize = 200;

/// Runs `attempt`, which reads, decides and commits, and runs it again if someone else changed what
/// it had read.
pub fn retry_on_conflict<T>(mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
    for _ in 1..MAX_TRIES {
        match attempt() {
            Err(Error::Store(store::Error::Conflict)) => {}
            settled => return settled,
        }
    }
    attempt()
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Store(error) => error.fmt(f),
            Self::Job(error) => error.fmt(f),
            Self::NoAccount { kind, name } => write!(
                f,
                "there is no {0} {name:?}; `si-agent {0} list` shows them",
                kind.noun()
            ),
            Self::NameTaken { kind, name } => write!(
                f,
                "a {0} {name:?} exists; take another name, or give it a new token with `si-agent \
                 {0} rotate`",
                kind.noun()
            ),
            Self::InviteUnusable => f.write_str(
                "the join token is unknown, used up or expired; `si-agent device invite` makes another",
            ),
            Self::KeyReused { id } => write!(
                f,
                "this Idempotency-Key came before with another job or device, which is job {id}"
            ),
            Self::NoDevices => f.write_str(
                "there is no device, or none with all of the job's labels; `si-agent device list` \
                 shows them",
            ),
            Self::NoRequest => f.write_str("there is no such network request"),
            Self::UnlistableHost => f.write_str("this is not a host name that an allowlist can hold"),
            Self::RefusedByMachine { host, device } => write!(
                f,
                "Only the machine's owner can grant this: {host} must be on the allowlist in \
                 config.json on {device}."
            ),
            Self::HasFullAccess { device } => write!(
                f,
                "{device} may reach any host; give it a list with `si-agent device set --allowlist` first"
            ),
            Self::AllowedByAdministrator { entry, device } => write!(
                f,
                "an administrator's entry, {entry}, allows this host for {device}; take that off with \
                 `si-agent device set --allowlist` first"
            ),
        }
    }
}

impl From<store::Error> for Error {
    fn from(error: store::Error) -> Error {
        Error::Store(error)
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Error {
        Error::Store(error.into())
    }
}

impl From<JobError> for Error {
    fn from(error: JobError) -> Error {
        Error::Job(error)
    }
}
