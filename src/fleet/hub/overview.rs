//! The queue at a glance: what is open now, what no device takes, and how jobs ended over the last day.

use super::devices::DeviceCache;
use super::error::Result;
use super::store::{Endings, HOUR_MS, Store};
use crate::base::clock;
use crate::fleet::queue::{State, Summary};
use serde::Serialize;

/// The lines that are looked at. A group has one for each of its devices.
const MAX_LINES: usize = 2000;
const MAX_STUCK: usize = 20;

#[derive(Serialize)]
pub struct Overview {
    queued: u64,
    running: u64,
    /// Of each line that no device takes from, the first job. Oldest first.
    stuck: Vec<Summary>,
    /// The last 24 hours by the clock's hours, oldest first, so the first and the last are partial.
    hours: Vec<Hour>,
}

/// Each job counts once.
#[derive(Default, Serialize)]
struct Hour {
    from: String,
    done: u64,
    /// With trouble, but neither failed nor canceled on purpose.
    trouble: u64,
    failed: u64,
    canceled: u64,
}

pub fn of(store: &dyn Store, devices: &DeviceCache, now: u64) -> Result<Overview> {
    let count_jobs = store.count_jobs()?;
    let count = |state| {
        let alike = count_jobs.iter().filter(|count| count.state == state);
        alike.map(|count| count.jobs).sum()
    };
    let since = now.saturating_sub(clock::DAY_MS);
    let endings = store.endings(since)?;
    let hours = (since / HOUR_MS..=now / HOUR_MS).map(|hour| Hour::of(hour, &endings));
    Ok(Overview {
        queued: count(State::Queued),
        running: count(State::Running),
        stuck: stuck(store, devices, now)?,
        hours: hours.collect(),
    })
}

fn stuck(store: &dyn Store, devices: &DeviceCache, now: u64) -> Result<Vec<Summary>> {
    let mut heads = store.all_heads(MAX_LINES)?;
    heads.sort_by_key(|head| head.sequence);
    let mut stuck = Vec::new();
    for head in heads {
        let summary = devices.summary(store.registry(), &head, now)?;
        if summary.waiting_for.is_some() && stuck.len() < MAX_STUCK {
            stuck.push(summary);
        }
    }
    Ok(stuck)
}

impl Hour {
    fn of(hour: u64, endings: &[Endings]) -> Hour {
        let mut counts = Hour {
            from: clock::iso(hour * HOUR_MS),
            ..Hour::default()
        };
        for alike in endings.iter().filter(|alike| alike.hour == hour) {
            let count = match (alike.state, alike.needs_attention) {
                (State::Failed, _) => &mut counts.failed,
                (State::Done | State::Canceled, true) => &mut counts.trouble,
                (State::Done, false) => &mut counts.done,
                (State::Canceled, false) => &mut counts.canceled,
                (State::Queued | State::Running, _) => continue,
            };
            *count += alike.jobs;
        }
        counts
    }
}
