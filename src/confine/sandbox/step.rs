//! An error that names the step at which setting up or checking a sandbox failed, for `doctor` to
//! show.

use std::fmt;
#[cfg(unix)]
use std::io;

use serde::{Deserialize, Serialize};

/// It can be serialized, because most steps are taken in the init process.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StepError {
    doing: String,
    reason: String,
    /// The machine was short of descriptors or processes, so the mode itself may be fine.
    pub is_shortage: bool,
}

/// Labels an I/O error with what was being done.
#[cfg(unix)]
pub fn step<T>(doing: &str, done: io::Result<T>) -> Result<T, StepError> {
    done.map_err(|error| StepError {
        doing: doing.to_owned(),
        reason: error.to_string(),
        // "No space left" is also how the kernel says that namespaces are turned off.
        is_shortage: crate::sys::is_shortage(&error) && error.kind() != io::ErrorKind::StorageFull,
    })
}

/// Fails the step `doing` for the reason `otherwise`, unless the condition `holds`.
#[cfg(unix)]
pub fn require(doing: &str, holds: bool, otherwise: &str) -> Result<(), StepError> {
    if holds {
        return Ok(());
    }
    step(doing, Err(io::Error::other(otherwise)))
}

impl fmt::Display for StepError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}: {}", self.doing, self.reason)
    }
}

impl std::error::Error for StepError {}
