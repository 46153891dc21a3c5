//! What went wrong with a page that could be opened, and the words for that in its result.

use super::devtools::CallError;
use super::steps::StepError;
use crate::base::{ErrorName, Failure};

pub enum PageError {
    TimedOut(WaitTarget),
    Died,
    NotExtracted(CallError),
    /// The step, by its name.
    Step(String, StepError),
}

/// What a page was waiting for when its time ran out.
pub enum WaitTarget {
    Document,
    Selector(String),
    Step(String),
    WaitMs,
    Robots,
    Answer,
}

impl From<PageError> for Failure {
    fn from(error: PageError) -> Failure {
        let wait = match error {
            PageError::TimedOut(wait) => wait,
            PageError::Died => {
                return Failure::new(ErrorName::Crashed, "The page's tab or the browser died.");
            }
            PageError::Step(name, why) => {
                let error = match why {
                    StepError::Secret(_) => ErrorName::SecretDenied,
                    _ => ErrorName::StepFailed,
                };
                return Failure::new(error, format!("{name} failed: {why}."));
            }
            PageError::NotExtracted(why) => {
                return Failure::new(ErrorName::Crashed, format!("Extraction failed: {why}."));
            }
        };
        let when = match wait {
            WaitTarget::Document => "before its document had come and been parsed",
            WaitTarget::Selector(selector) => &format!("while waiting for {selector}"),
            WaitTarget::Step(name) => &format!("during {name}"),
            WaitTarget::WaitMs => "during waitMs",
            WaitTarget::Robots => "while reading the robots.txt of a site that it went on to",
            WaitTarget::Answer => "because it stopped answering",
        };
        Failure::new(
            ErrorName::Timeout,
            format!("The page's time ran out {when}."),
        )
    }
}
