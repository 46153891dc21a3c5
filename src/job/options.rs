//! Reads the top-level keys of a job file that tell a queue how to handle the job: its name,
//! expiry, device and labels. Acting on them is left to `fleet`.

use crate::base::clock::MAX_DURATION;
use crate::base::json_input::{Invalid, Node, Object};
use std::collections::BTreeSet;
use std::fmt;
use std::time::Duration;

/// Every key that a job file may have at its top.
pub(super) const KEYS: &[&str] = &[
    "type",
    "input",
    "name",
    "expiresInMs",
    "expect",
    "device",
    "labels",
    "$schema",
];
const MAX_NAME_CHARS: usize = 100;
const MAX_LABEL_CHARS: usize = 64;
const MAX_LABELS: usize = 32;

pub type Labels = BTreeSet<String>;

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub name: Option<String>,
    /// How long it may wait for its first claim.
    pub expires_in: Option<Duration>,
    /// On a hub, the one device that may run it.
    pub device: Option<String>,
    /// On a hub, what its device must be labelled with.
    pub labels: Labels,
}

/// The rule that a name or a label breaks.
#[derive(Debug, PartialEq, Eq)]
pub enum BadWord {
    Name,
    Label,
}

impl Options {
    pub(super) fn parse(file: &Object) -> Result<Options, Invalid> {
        let read_name = |node: &Node| name(&node.string()?).map_err(|why| node.invalid(why));
        let read_label = |node: &Node| label(&node.string()?).map_err(|why| node.invalid(why));
        let labels = file.get("labels", |node| node.list(MAX_LABELS, read_label))?;
        Ok(Options {
            name: file.get("name", read_name)?,
            expires_in: file.get("expiresInMs", expiry)?,
            device: file.get("device", Node::string)?,
            labels: labels.into_iter().flatten().collect(),
        })
    }
}

fn expiry(node: &Node) -> Result<Duration, Invalid> {
    let most = MAX_DURATION.as_millis();
    match node.number()? {
        ms if ms < 1.0 => Err(node.invalid("at least 1")),
        ms if ms > most as f64 => Err(node.invalid(format!("at most {most}, which is 3650 days"))),
        ms => Ok(Duration::from_millis(ms.ceil() as u64)),
    }
}

/// A job's name, without the spaces around it.
pub fn name(text: &str) -> Result<String, BadWord> {
    word(text, MAX_NAME_CHARS).ok_or(BadWord::Name)
}

/// A label in its one spelling, which is lower case.
pub fn label(text: &str) -> Result<String, BadWord> {
    let label = word(&text.to_lowercase(), MAX_LABEL_CHARS);
    label
        .filter(|label| !label.contains(','))
        .ok_or(BadWord::Label)
}

fn word(text: &str, most_chars: usize) -> Option<String> {
    let text = text.trim();
    let fits = (1..=most_chars).contains(&text.chars().count());
    (fits && !text.contains(char::is_control)).then(|| text.to_owned())
}

impl fmt::Display for BadWord {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Name => write!(f, "a name has 1 to {MAX_NAME_CHARS} printable characters"),
            Self::Label => write!(
                f,
                "a label has 1 to {MAX_LABEL_CHARS} printable characters, and no comma"
            ),
        }
    }
}
