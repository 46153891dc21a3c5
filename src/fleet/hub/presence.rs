//! Whether a device is online, judged by how often it usually calls. Pure.
//!
//! The polls of one run of the agent are one visit. `start` pays one long visit; `once` under cron
//! pays many short ones, and must not count as away in between.

use super::account::Account;
use crate::fleet::protocol::Poll;
use crate::fleet::queue::DeviceReport;
use serde::{Deserialize, Serialize};

const MIN_ONLINE_MS: u64 = 30_000;
/// For how long a device is online while its usual interval is unknown: two visits a minute apart,
/// and their grace.
const NEWCOMER_ONLINE_MS: u64 = 150_000;
const MAX_GRACE_MS: u64 = 30_000;
const GAPS_KEPT: usize = 5;

/// What the hub has stored about a device's latest calls.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Sighting {
    pub name: String,
    pub serial: String,
    pub at: u64,
    pub report: DeviceReport,
    /// For how long after `at` further calls may not have been written down.
    unwritten_ms: u64,
    run: Option<String>,
    stays: bool,
    visit_began: Option<u64>,
    /// From the start of one visit to that of the next, the latest last.
    gaps: Vec<u64>,
}

impl Sighting {
    pub fn is_of(&self, device: &Account) -> bool {
        self.name == device.name && self.serial == device.serial
    }

    /// Adds a call; a heartbeat has no `poll`.
    pub fn add(&mut self, poll: Option<&Poll>, now: u64, unwritten_ms: u64) {
        if let Some(poll) = poll {
            let is_new_run = self.run.as_ref() != Some(&poll.run);
            if is_new_run || self.visit_began.is_none() {
                self.begin_visit(now);
            }
            self.stays |= poll.stays;
            self.run = Some(poll.run.clone());
            self.report = poll.report.clone();
        }
        self.at = now;
        self.unwritten_ms = unwritten_ms;
    }

    fn begin_visit(&mut self, now: u64) {
        match self.visit_began {
            Some(began) if !self.stays => self.gaps.push(now.saturating_sub(began)),
            _ => self.gaps.clear(),
        }
        if self.gaps.len() > GAPS_KEPT {
            self.gaps.remove(0);
        }
        self.visit_began = Some(now);
        self.stays = false;
    }

    pub fn is_online(&self, now: u64) -> bool {
        // The median, so that neither an outage nor a run by hand changes what is usual.
        let mut gaps = self.gaps.clone();
        gaps.sort_unstable();
        let by_rhythm = match gaps.get(gaps.len() / 2) {
            _ if self.stays => 0,
            Some(usual) => 2 * usual + (usual / 2).min(MAX_GRACE_MS),
            None => NEWCOMER_ONLINE_MS,
        };
        now.abs_diff(self.at) < by_rhythm.max(MIN_ONLINE_MS + self.unwritten_ms)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// For how many seconds a device is online after polls at these seconds, in these runs.
    fn online_for(polls: &[(u64, &str)], stays: bool) -> u64 {
        let mut sighting = Sighting::default();
        for &(second, run) in polls {
            let poll = Poll {
                run: run.into(),
                stays,
                ..Poll::default()
            };
            sighting.add(Some(&poll), second * 1000, 0);
        }
        let is_online = |after: &u64| sighting.is_online(sighting.at + after * 1000);
        (0..).take_while(is_online).count() as u64
    }

    #[test]
    fn a_device_is_online_until_it_has_missed_two_of_its_usual_visits() {
        let (a, b) = ("a", "b");
        assert_eq!(online_for(&[(0, a), (1, a), (40, a)], false), 150);
        assert_eq!(online_for(&[(0, a), (60, b)], false), 150);
        assert_eq!(online_for(&[(0, a), (5, b)], false), 30);
        assert_eq!(online_for(&[(0, a), (3600, b)], false), 7230);
        assert_eq!(online_for(&[(0, a), (3600, b)], true), 30);
    }

    #[test]
    fn one_outage_or_run_by_hand_does_not_change_the_rhythm() {
        let (a, b) = ("a", "b");
        assert_eq!(
            online_for(&[(0, a), (60, b), (120, a), (90_000, b)], false),
            150
        );
        assert_eq!(
            online_for(&[(0, a), (3600, b), (7200, a), (7210, b)], false),
            7230
        );
    }
}
