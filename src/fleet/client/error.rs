//! Why a call to a hub did not work.

use crate::fleet::queue::JobError;
use crate::home::files;
use crate::rules::policy::AllowlistEntry;
use std::{fmt, io};

/// In each variant, `hub` is the hub's URL.
#[derive(Debug)]
pub enum Error {
    /// No whole answer came.
    Unreachable {
        hub: String,
        cause: crate::net::Error,
    },
    /// The hub itself refused the call.
    Refused {
        hub: String,
        status: u16,
        message: String,
    },
    /// An answer that is not a hub's. Most likely it is a proxy's or a balancer's.
    NotFromHub {
        hub: String,
        status: u16,
    },
    /// The hub has a lower major or minor version than this program.
    OlderHub {
        hub: String,
    },
    /// What was typed cannot be an id.
    Job(JobError),
    NotAsked(AllowlistEntry),
    /// An error on this machine, such as a full disk.
    Disk(io::Error),
}

pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    /// Whether the same call may work later. Only a refusal by the hub itself is final.
    pub fn is_temporary(&self) -> bool {
        match self {
            Self::Unreachable { .. } | Self::NotFromHub { .. } => true,
            Self::Refused { status, .. } => *status == 408 || *status >= 429,
            _ => false,
        }
    }

    pub fn is_status(&self, wanted: u16) -> bool {
        matches!(self, Self::Refused { status, .. } if *status == wanted)
    }

    /// Whether the hub says that a job is gone, or no longer as the call assumed.
    pub fn is_about_the_jobs_state(&self) -> bool {
        self.is_status(404) || self.is_status(409)
    }

    /// Whether a call about any other job would end the same way.
    pub fn affects_every_job(&self) -> bool {
        matches!(
            self,
            Self::Unreachable { .. } | Self::OlderHub { .. } | Self::Disk(_)
        ) || self.is_status(401)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unreachable { hub, cause } => write!(f, "cannot use the hub at {hub}: {cause}"),
            Self::Refused {
                status: 404 | 409,
                message,
                ..
            } => f.write_str(message),
            Self::Refused {
                hub,
                status,
                message,
            } if self.is_temporary() => {
                write!(
                    f,
                    "cannot use the hub at {hub}: it answered {status} {message}"
                )
            }
            Self::Refused { hub, message, .. } => write!(f, "the hub at {hub} refuses: {message}"),
            Self::NotFromHub { hub, status: 413 } => write!(
                f,
                "a proxy in front of the hub at {hub} refused the size of the upload; raise its \
                 limit (client_max_body_size in nginx)"
            ),
            Self::NotFromHub { hub, status } => write!(
                f,
                "cannot use the hub at {hub}: it answered {status}, and not as a hub does"
            ),
            Self::OlderHub { hub } => write!(
                f,
                "the hub at {hub} is older than this si-agent ({}), so upgrade the hub first",
                env!("CARGO_PKG_VERSION")
            ),
            Self::Job(error) => error.fmt(f),
            Self::NotAsked(entry) => write!(
                f,
                "no device has asked for {entry}; `si-agent device set` changes an allowlist"
            ),
            Self::Disk(error) => write!(f, "{error}{}", files::cure(error)),
        }
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Error {
        Error::Disk(error)
    }
}
