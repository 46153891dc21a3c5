//! What a running job has to say besides its results.

use crate::base::cancel::lock;
use std::sync::{Arc, Mutex};

/// A crawl can have the same trouble on a million pages.
const MAX_KEPT: usize = 20;
const MAX_CHARS: usize = 500;

/// The warnings of one job, shared by its threads.
#[derive(Clone, Debug, Default)]
pub struct Warnings(Arc<Mutex<Vec<String>>>);

impl Warnings {
    /// The first few are logged and kept for the job's summary; the rest show only at the debug
    /// level.
    pub fn add(&self, warning: impl AsRef<str>) {
        let warning: String = warning.as_ref().chars().take(MAX_CHARS).collect();
        let mut kept = lock(&self.0);
        if kept.len() == MAX_KEPT || kept.contains(&warning) {
            log::debug!("{warning}");
            return;
        }
        log::warn!("{warning}");
        kept.push(warning);
    }

    /// Takes up a warning that an earlier run of the job has logged already.
    pub fn restore(&self, warning: String) {
        let mut kept = lock(&self.0);
        if kept.len() < MAX_KEPT {
            kept.push(warning);
        }
    }

    pub fn kept(&self) -> Vec<String> {
        self.kept_after(0)
    }

    pub fn kept_after(&self, known: usize) -> Vec<String> {
        lock(&self.0).iter().skip(known).cloned().collect()
    }
}
