//! Catches panics, so that a bug costs only one item, one job or one connection. The caller decides
//! how to report the loss.

use std::fmt;
use std::panic::{self, AssertUnwindSafe};

/// Some work was cut short by a bug of ours.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Panic;

/// Runs `work` and catches its panic. After one, the caller must drop whatever `work` was changing.
pub fn catch<T>(work: impl FnOnce() -> T) -> Result<T, Panic> {
    panic::catch_unwind(AssertUnwindSafe(work)).map_err(|_| Panic)
}

/// Sends every panic to the log. Only its place is named: its message may quote a token or a
/// secret.
pub fn report_to_log() {
    panic::set_hook(Box::new(|panic| match panic.location() {
        Some(place) => log::error!("si-agent met a bug at {place}; please report it"),
        None => log::error!("si-agent met a bug; please report it"),
    }));
}

impl fmt::Display for Panic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("si-agent met a bug of its own, and its log names the place")
    }
}

impl std::error::Error for Panic {}
