//! Why a job did not run to its end, and whose fault that is. The error types of the other rooms
//! wrap a `Halt` in one variant, and pass it up untouched. An error that costs only one item is not
//! a halt: it is a `Failure` in the results.

use crate::base::cancel::Stop;
use crate::base::panics::Panic;
use std::error::Error;
use std::{fmt, io};

#[derive(Debug)]
pub enum Halt {
    /// The job was canceled, or the agent is shutting down.
    Stopped(Stop),
    /// The job as a whole cannot be done, and would fail again.
    Failed(Box<dyn Error + Send + Sync>),
    /// This machine's trouble, such as a full disk or no descriptors. The job stays unfinished.
    Machine(io::Error),
}

impl fmt::Display for Halt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Halt::Stopped(_) => f.write_str("the job was stopped"),
            Halt::Failed(error) => error.fmt(f),
            Halt::Machine(error) => error.fmt(f),
        }
    }
}

impl From<Stop> for Halt {
    fn from(stop: Stop) -> Halt {
        Halt::Stopped(stop)
    }
}

impl From<io::Error> for Halt {
    fn from(error: io::Error) -> Halt {
        Halt::Machine(error)
    }
}

/// Serializing our own values fails only where the output does.
impl From<serde_json::Error> for Halt {
    fn from(error: serde_json::Error) -> Halt {
        Halt::Machine(error.into())
    }
}

impl From<Panic> for Halt {
    fn from(panic: Panic) -> Halt {
        Halt::Failed(panic.into())
    }
}
