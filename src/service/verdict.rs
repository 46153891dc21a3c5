//! What the user must be told about results that have been written. Turning that into messages and
//! an exit status is left to the caller.

use crate::base::gaps::Gap;
use std::path::PathBuf;

#[must_use]
pub struct Verdict {
    pub ending: Ending,
    pub gaps: Vec<Gap>,
    /// Where the results went, if they were not fit to replace the file that was asked for.
    pub set_aside: Option<PathBuf>,
}

/// Each text is a sentence that says why the results are not whole.
#[derive(Debug, PartialEq, Eq)]
pub enum Ending {
    Whole,
    /// The results lack something that was asked for.
    Incomplete(String),
    Failed(String),
    /// The caller stopped the run.
    Interrupted,
}

impl Ending {
    /// For results that have no other fault than these gaps, if any.
    pub(super) fn of_gaps(gaps: &[Gap]) -> Ending {
        if gaps.is_empty() {
            return Ending::Whole;
        }
        Ending::Incomplete(format!("the job has gaps ({})", kinds(gaps)))
    }
}

/// The kinds of these gaps, as a list in a message.
pub(super) fn kinds(gaps: &[Gap]) -> String {
    let kinds: Vec<_> = gaps.iter().map(|gap| gap.kind.to_string()).collect();
    kinds.join(", ")
}
