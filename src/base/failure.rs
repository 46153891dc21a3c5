//! An error that costs one item of a job, such as one URL, and is written into that item's result.
//! An error that ends the whole job is a `Halt`.

use crate::base::Halt;
use crate::base::cancel::Stop;
use crate::base::panics::Panic;
use serde::Serialize;

/// The value of a result's `error`. These names are part of the public interface.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ErrorName {
    NetworkDenied,
    RobotsDisallowed,
    RobotsUnavailable,
    CrawlDelayTooLong,
    Canceled,
    Interrupted,
    /// A request ran out of time; the name is the one that `fetch` uses.
    #[serde(rename = "TimeoutError")]
    RequestTimeout,
    /// Any other failure of a request, again as `fetch` names it.
    #[serde(rename = "TypeError")]
    RequestFailed,
    /// A page ran out of time.
    Timeout,
    OutputLimit,
    NavigationFailed,
    StepFailed,
    /// A tab or the browser died, or a bug of ours cut the item short.
    Crashed,
    SecretDenied,
    /// A file or a page is past a stated limit.
    TooLarge,
}

/// Flattened into a result, this gives its `error` and `errorDetail`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Failure {
    #[serde(rename = "error")]
    pub name: ErrorName,
    #[serde(rename = "errorDetail")]
    pub detail: String,
}

/// Why one item's work ended early.
#[derive(Debug)]
pub enum ItemError {
    /// It costs that item, and the job goes on.
    Failed(Failure),
    Halt(Halt),
}

impl Failure {
    pub fn new(name: ErrorName, detail: impl Into<String>) -> Failure {
        Failure {
            name,
            detail: detail.into(),
        }
    }
}

impl From<Stop> for Failure {
    fn from(_: Stop) -> Failure {
        Failure::new(
            ErrorName::Canceled,
            "The job was canceled before this item was finished.",
        )
    }
}

impl From<Panic> for Failure {
    fn from(panic: Panic) -> Failure {
        Failure::new(ErrorName::Crashed, format!("{panic}."))
    }
}

/// Writes the name as it appears in results.
impl std::fmt::Display for ErrorName {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

impl From<Stop> for ItemError {
    fn from(stop: Stop) -> ItemError {
        ItemError::Halt(stop.into())
    }
}

impl From<std::io::Error> for ItemError {
    fn from(error: std::io::Error) -> ItemError {
        ItemError::Halt(error.into())
    }
}
