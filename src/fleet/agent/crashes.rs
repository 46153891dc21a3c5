//! Counts how often the agent has died during a job. Without that, a job that kills the whole
//! process, by running it out of memory or stack, would stop the queue for good, because every run
//! resumes that job first.
//!
//! Such a death cannot be told from a kill or a power cut, and it counts against all the jobs under
//! way. So after a few deaths a job only waits for the others and then runs alone, which `pool`
//! arranges. It takes far more deaths to fail it.

use crate::home::files;
use serde::{Deserialize, Serialize};
use std::path::{Path, PathBuf};

const DEATHS_TO_RUN_ALONE: u32 = 3;
const DEATHS_TO_WARN: u32 = 10;
pub const DEATHS_TO_FAIL: u32 = 100;

/// How often the agent has died during a job since the job last finished an item.
#[derive(Default, Serialize, Deserialize)]
struct Count {
    finished: usize,
    deaths: u32,
}

pub struct CrashCounter {
    path: PathBuf,
    count: Count,
}

impl CrashCounter {
    /// Reads the count of a resumed job whose journal holds `finished` items. It starts again at 0
    /// if the job has made progress.
    pub fn read(journal: &Path, finished: usize) -> CrashCounter {
        let path = journal.with_file_name("deaths.json");
        // The file is not synced, so a power cut can damage it. The count then starts again.
        let stored: Option<Count> = files::read_json(&path).ok().flatten();
        let deaths = stored.filter(|count| count.finished == finished);
        let deaths = deaths.map_or(0, |count| count.deaths);
        CrashCounter {
            path,
            count: Count { finished, deaths },
        }
    }

    pub fn must_fail(&self) -> bool {
        self.count.deaths >= DEATHS_TO_FAIL
    }

    pub fn deaths(&self) -> u32 {
        self.count.deaths
    }

    pub fn must_run_alone(&self) -> bool {
        self.count.deaths >= DEATHS_TO_RUN_ALONE
    }

    pub fn is_worth_a_warning(&self) -> bool {
        self.count.deaths >= DEATHS_TO_WARN
    }

    /// Counts the run that is about to begin as a crash. If the process survives it,
    /// [`CrashCounter::clear`] takes that back.
    pub fn count_run(&mut self) {
        self.count.deaths += 1;

        if let Err(error) = files::write_json_unsynced(&self.path, &self.count) {
            log::debug!("{error}");
        }
    }

    pub fn clear(&self) {
        if let Err(error) = files::remove(&self.path) {
            log::debug!("{error}");
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn deaths_add_up_until_an_item_is_finished_or_a_run_ends_in_order() {
        let folder = tempfile::tempdir().unwrap();
        let journal = folder.path().join("journal");
        let resume = |finished| CrashCounter::read(&journal, finished);
        for deaths in 0..DEATHS_TO_FAIL {
            let mut crashes = resume(1);
            assert!(!crashes.must_fail());
            assert_eq!(crashes.must_run_alone(), deaths >= DEATHS_TO_RUN_ALONE);
            crashes.count_run();
        }
        assert!(resume(1).must_fail());
        assert_eq!(resume(2).deaths(), 0);
        resume(1).clear();
        assert_eq!(resume(1).deaths(), 0);
    }
}
