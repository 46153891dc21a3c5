//! Why a job did not run to its end, and whose fault that is. An item's own trouble is no halt: it
//! is a `Failure` in the results.

use crate::base::cancel::Stop;
use crate::base::panics::Panic;
use std::error::Error;
use std::io;

#[derive(Debug)]
pub enum Halt {
    Stopped(Stop),
    /// The job as a whole cannot be done, and would fail again.
    Failed(Box<dyn Error + Send + Sync>),
    /// This machine's trouble, such as a full disk or no descriptors. The job stays unfinished.
    Machine(io::Error),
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

impl From<Panic> for Halt {
    fn from(panic: Panic) -> Halt {
        Halt::Failed(panic.into())
    }
}
