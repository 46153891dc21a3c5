//! Keeps the last bytes of a command's output, however long that is.

use crate::rules::secret::Mask;
use serde::{Deserialize, Serialize};
use std::collections::VecDeque;

const KEPT_BYTES: usize = 64 * 1024;

#[derive(Default)]
pub struct Tail {
    last: VecDeque<u8>,
    total_bytes: u64,
}

/// The end of an output that was cut.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct OutputEnd {
    pub text: String,
    /// The size of the whole output.
    pub total_bytes: u64,
}

impl Tail {
    pub fn push(&mut self, bytes: &[u8]) {
        self.total_bytes += bytes.len() as u64;
        self.last.extend(bytes);
        let excess = self.last.len().saturating_sub(KEPT_BYTES);
        self.last.drain(..excess);
    }

    pub fn finish(mut self, mask: &Mask) -> OutputEnd {
        let text = String::from_utf8_lossy(self.last.make_contiguous());
        OutputEnd {
            text: mask.text(text.into_owned()),
            total_bytes: self.total_bytes,
        }
    }
}
