//! Reads how each item of a results document ended, without keeping any body in memory.

use serde::Deserialize;
use std::io::{BufReader, Read};

#[derive(Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct ItemEnd {
    pub status: u16,
    pub error: Option<String>,
}

/// Reads the results of a batch.
pub fn read(results: impl Read) -> serde_json::Result<Vec<ItemEnd>> {
    serde_json::from_reader(BufReader::with_capacity(64 * 1024, results))
}
