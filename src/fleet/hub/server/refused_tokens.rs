//! Counts refused tokens by address and minute, so that a flood of them cannot fill the audit log.
//! Writing the entries is left to the callers.

use crate::base::cancel::lock;
use crate::fleet::hub::audit::{Actor, AuditEntry};
use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::Mutex;

const MINUTE_MS: u64 = 60_000;
/// Further addresses of one minute are counted together.
const MAX_ADDRESSES: usize = 1000;

#[derive(Default)]
pub struct RefusedTokens(Mutex<HashMap<Option<IpAddr>, Minute>>);

struct Minute {
    began: u64,
    further_refusals: u64,
}

impl RefusedTokens {
    /// Gives an entry for the first refusal of a minute from an address.
    pub fn refuse(&self, address: IpAddr, now: u64) -> Option<AuditEntry> {
        let mut minutes = lock(&self.0);
        let has_room = minutes.len() < MAX_ADDRESSES || minutes.contains_key(&Some(address));
        let address = has_room.then_some(address);
        if let Some(minute) = minutes.get_mut(&address) {
            minute.further_refusals += 1;
            return None;
        }
        let minute = Minute {
            began: now,
            further_refusals: 0,
        };
        minutes.insert(address, minute);
        Some(entry(address, now))
    }

    /// Gives the counts of the minutes that are over, or of all when the hub `is_leaving`.
    pub fn take_counts(&self, now: u64, is_leaving: bool) -> Vec<AuditEntry> {
        let mut minutes = lock(&self.0);
        let over = minutes.extract_if(|_, it| is_leaving || now.abs_diff(it.began) >= MINUTE_MS);
        let mut entries = Vec::new();
        for (address, minute) in over.filter(|(_, minute)| minute.further_refusals > 0) {
            let count = minute.further_refusals;
            entries.push(entry(address, now).with(format!("{count} more within a minute")));
        }
        entries
    }
}

fn entry(address: Option<IpAddr>, now: u64) -> AuditEntry {
    let name = "(unknown)".into();
    Actor { name, address, now }.did("auth.refused", "")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_minute_of_refusals_has_its_first_and_its_count() {
        let refused_tokens = RefusedTokens::default();
        let [a, b] = [[127, 0, 0, 1], [127, 0, 0, 2]].map(IpAddr::from);
        let firsts = [a, a, b, a].map(|address| refused_tokens.refuse(address, 0).is_some());
        assert_eq!(firsts, [true, false, true, false]);
        assert_eq!(refused_tokens.take_counts(MINUTE_MS - 1, false), []);
        let [sum] = refused_tokens
            .take_counts(MINUTE_MS, false)
            .try_into()
            .unwrap();
        assert_eq!(sum.address, Some(a));
        assert!(sum.detail.unwrap().starts_with("2 more"));
        assert!(refused_tokens.refuse(a, MINUTE_MS).is_some());
    }
}
