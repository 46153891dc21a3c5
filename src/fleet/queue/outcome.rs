//! Where a job stands, how far a running one is, and how a run ended.

use crate::base::gaps::Gap;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Queued,
    Running,
    Done,
    Failed,
    Canceled,
}

impl State {
    pub const ALL: [State; 5] = [
        Self::Queued,
        Self::Running,
        Self::Done,
        Self::Failed,
        Self::Canceled,
    ];
    pub const ENDED: [State; 3] = [Self::Done, Self::Failed, Self::Canceled];

    pub fn name(self) -> &'static str {
        match self {
            Self::Queued => "queued",
            Self::Running => "running",
            Self::Done => "done",
            Self::Failed => "failed",
            Self::Canceled => "canceled",
        }
    }

    pub fn has_ended(self) -> bool {
        Self::ENDED.contains(&self)
    }
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// How far a running job is. It is never synced, since the next one replaces it within seconds.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Snapshot {
    /// The items that are known so far.
    pub items: usize,
    pub items_done: usize,
    pub item_errors: usize,
    pub http_errors: usize,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    /// What has kept it from going on for a while.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub waiting_for: Option<String>,
}

/// How a run ended. An outcome that 0.1.0 stored has only the first four fields.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Outcome {
    /// Done, failed or canceled.
    pub state: State,
    pub error: Option<String>,
    /// How many items its results have, if it has any. For a job that grows, this is the final count.
    pub results: Option<usize>,
    pub item_errors: usize,
    #[serde(default)]
    pub http_errors: usize,
    /// How many rows its results have, if it asked for rows. Releases before 0.3.0 do not say.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rows: Option<usize>,
    /// `None` for a command that a signal ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exit_code: Option<i32>,
    /// `None` for anything but a command that ran.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timed_out: Option<bool>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    /// `None` if the run did not say. Releases before 0.3.0 never do, and later ones have nothing
    /// to say of most batches.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub missing: Option<Box<Missing>>,
}

/// What a run was asked to get or to send, and did not.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Missing {
    pub gaps: Vec<Gap>,
    /// The indexes of the POSTs that never left the device, so that `retry` may take them.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub unsent_posts: BTreeSet<usize>,
}

impl Outcome {
    /// An outcome without results.
    pub fn new(state: State) -> Outcome {
        Outcome {
            state,
            error: None,
            results: None,
            item_errors: 0,
            http_errors: 0,
            rows: None,
            exit_code: None,
            timed_out: None,
            warnings: Vec::new(),
            missing: None,
        }
    }

    pub fn failed(why: impl fmt::Display) -> Outcome {
        Outcome {
            error: Some(why.to_string()),
            ..Outcome::new(State::Failed)
        }
    }

    /// The gaps that the run itself reported. `Record::gaps` has all of a job's.
    pub fn gaps(&self) -> &[Gap] {
        self.missing.as_ref().map_or(&[], |missing| &missing.gaps)
    }

    pub fn has_trouble(&self) -> bool {
        let is_bad_command = self.timed_out.is_some() && self.exit_code != Some(0);
        is_bad_command || self.item_errors > 0 || self.http_errors > 0
    }
}
