//! Reads how each item of a results document ended, without keeping any body in memory.

use super::outcome::Outcome;
use crate::job::Kind;
use serde::Deserialize;
use std::io::{BufReader, Read};

#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct ItemEnd {
    pub url: Option<String>,
    pub status: u16,
    pub error: Option<String>,
    code: Option<i32>,
    timed_out: Option<bool>,
}

pub fn read(kind: Kind, results: impl Read) -> serde_json::Result<Vec<ItemEnd>> {
    let results = BufReader::with_capacity(64 * 1024, results);
    match kind {
        Kind::Exec => Ok(vec![serde_json::from_reader(results)?]),
        _ => serde_json::from_reader(results),
    }
}

/// Adds the counts that a device of the first release does not report.
pub fn complete(outcome: &mut Outcome, items: &[ItemEnd]) {
    outcome.http_errors = items.iter().filter(|item| item.status >= 400).count();
    if let [command] = items {
        outcome.exit_code = command.code;
        outcome.timed_out = command.timed_out;
    }
}
