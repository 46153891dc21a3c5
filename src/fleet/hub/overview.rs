//! The queue at a glance: what is open now, and how jobs ended over the last day.

use super::error::Result;
use super::store::{Endings, HOUR_MS, Store};
use crate::base::clock;
use crate::fleet::queue::State;
use serde::Serialize;

const HOURS: u64 = 24;

#[derive(Serialize)]
pub struct Overview {
    queued: u64,
    running: u64,
    /// Oldest first, up to the hour that has begun.
    hours: Vec<Hour>,
}

/// Each job counts once.
#[derive(Default, Serialize)]
struct Hour {
    from: String,
    done: u64,
    /// With trouble, but not failed.
    trouble: u64,
    failed: u64,
    canceled: u64,
}

pub fn of(store: &dyn Store, now: u64) -> Result<Overview> {
    let count_jobs = store.count_jobs()?;
    let count = |state| {
        let alike = count_jobs.iter().filter(|count| count.state == state);
        alike.map(|count| count.jobs).sum()
    };
    let first_hour = (now / HOUR_MS).saturating_sub(HOURS - 1);
    let endings = store.endings(first_hour)?;
    let hours = (first_hour..first_hour + HOURS).map(|hour| Hour::of(hour, &endings));
    Ok(Overview {
        queued: count(State::Queued),
        running: count(State::Running),
        hours: hours.collect(),
    })
}

impl Hour {
    fn of(hour: u64, endings: &[Endings]) -> Hour {
        let mut counts = Hour {
            from: clock::iso(hour * HOUR_MS),
            ..Hour::default()
        };
        for alike in endings.iter().filter(|alike| alike.hour == hour) {
            let count = match (alike.state, alike.has_trouble) {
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
