//! Remembers why jobs cannot be claimed, so that each job and reason is logged only once. Cron
//! mails every line that is printed.

use crate::home::files;
use crate::job::Kind;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::io;
use std::path::Path;

/// For each line of jobs that cannot be claimed, by its name, the reason.
pub type Waiting = BTreeMap<String, WaitReason>;

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct WaitReason {
    pub why: String,
    /// The sequence number of the newest job of which that was said.
    up_to: u64,
}

/// The newest job of a line that a device cannot claim from.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct BlockedJob {
    pub id: String,
    #[serde(rename = "type")]
    pub kind: Kind,
    pub line: String,
    pub sequence: u64,
    pub has_others: bool,
    pub why: String,
}

/// A file that is missing or damaged counts as empty. The worst that follows is a repeated warning.
pub fn read(path: &Path) -> Waiting {
    files::read_json(path).ok().flatten().unwrap_or_default()
}

/// Warns of what the file at `path` does not hold yet, and brings it up to date.
pub fn explain(path: &Path, blocked: impl IntoIterator<Item = BlockedJob>) -> io::Result<()> {
    let before = read(path);
    let mut waiting = Waiting::new();
    for job in blocked {
        let line = job.line;
        let was_said = |said: &WaitReason| said.why == job.why && said.up_to >= job.sequence;
        if !before.get(&line).is_some_and(was_said) {
            let others = if job.has_others {
                " and those before it"
            } else {
                ""
            };
            let kind = job.kind.name();
            log::warn!("{kind} job {}{others} must wait: {}", job.id, job.why);
        }
        let explained = WaitReason {
            why: job.why,
            up_to: job.sequence,
        };
        waiting.insert(line, explained);
    }
    if waiting != before {
        files::write_json(path, &waiting)?;
    }
    Ok(())
}

/// Notes that a line moves again.
pub fn clear(path: &Path, line: &str) -> io::Result<()> {
    let mut waiting = read(path);
    if waiting.remove(line).is_some() {
        files::write_json(path, &waiting)?;
    }
    Ok(())
}
