//! Runs the hub's background tasks twice a second, and logs their failures. The tasks themselves
//! are in `maintenance`.

use super::state::Hub;
use crate::base::cancel::Cancel;
use crate::base::{clock, panics};
use crate::fleet::hub::error::Result;
use crate::fleet::hub::lease::Uptime;
use crate::fleet::hub::maintenance;
use crate::fleet::hub::store::{Change, Query};
use std::time::{Duration, Instant};
use std::{io, thread};

const ROUND: Duration = Duration::from_millis(500);
const REMOVE_OLD_EVERY: Duration = Duration::from_secs(60);
const RELOAD_EVERY: Duration = Duration::from_secs(5);

/// Runs until `stop`. Leases have a thread to themselves, so that no other task holds them up.
pub fn run_background_tasks(hub: &Hub, keep: Option<Duration>, stop: &Cancel) -> io::Result<()> {
    thread::scope(|scope| {
        thread::Builder::new().spawn_scoped(scope, || run_other_tasks(hub, keep, stop))?;
        watch_leases(hub, stop);
        Ok(())
    })
}

fn watch_leases(hub: &Hub, stop: &Cancel) {
    let mut uptime = Uptime::new(hub.lease, Instant::now());
    let mut checking = PeriodicTask::new("use the store");
    let mut lapsing = PeriodicTask::new("end lapsed leases");
    while stop.sleep(ROUND).is_ok() {
        let was_away = checking.is_failing;
        checking.run(|| Ok(hub.store.jobs(&Query::id("0")).map(drop)?));
        if was_away && !checking.is_failing {
            log::warn!("the store answers again");
        }
        uptime.add_check(Instant::now(), !was_away && !checking.is_failing);
        if !checking.is_failing
            && let Some(silence) = uptime.silence_to_lapse(Instant::now())
        {
            lapsing.run(|| maintenance::lapse(&*hub.store, clock::now(), silence));
        }
    }
}

fn run_other_tasks(hub: &Hub, keep: Option<Duration>, stop: &Cancel) {
    let store = &*hub.store;
    let mut expiring = PeriodicTask::new("end expired jobs");
    let mut withdrawing = PeriodicTask::new("cancel the jobs of revoked devices");
    let mut removing = PeriodicTask::new("delete old jobs");
    let mut summing = PeriodicTask::new("log refused tokens");
    let mut next_removal = Instant::now();
    let mut next_reload = Instant::now();
    loop {
        expiring.run(|| maintenance::expire(store, clock::now()));
        withdrawing.run(|| maintenance::withdraw(store, clock::now()));
        if let Some(keep) = keep.filter(|_| Instant::now() >= next_removal) {
            let has_more = removing.run(|| maintenance::remove_old(store, clock::now(), keep));
            if has_more != Some(true) {
                next_removal = Instant::now() + REMOVE_OLD_EVERY;
            }
        }
        if let Some(certificate) = hub
            .certificate
            .as_ref()
            .filter(|_| Instant::now() >= next_reload)
        {
            certificate.reload();
            next_reload = Instant::now() + RELOAD_EVERY;
        }
        let is_leaving = stop.sleep(ROUND).is_err();
        summing.run(|| log_refusals(hub, is_leaving));
        if is_leaving {
            return;
        }
    }
}

fn log_refusals(hub: &Hub, is_leaving: bool) -> Result<()> {
    let entries = hub.refused_tokens.take_counts(clock::now(), is_leaving);
    if entries.is_empty() {
        return Ok(());
    }
    let mut change = Change::default();
    entries.into_iter().for_each(|entry| change.log(entry));
    Ok(hub.registry().commit(&change)?)
}

/// Work that is tried again each round, and whose failure is logged once until it works again.
struct PeriodicTask {
    what: &'static str,
    is_failing: bool,
}

impl PeriodicTask {
    fn new(what: &'static str) -> PeriodicTask {
        PeriodicTask {
            what,
            is_failing: false,
        }
    }

    fn run<T>(&mut self, work: impl FnOnce() -> Result<T>) -> Option<T> {
        // A panic is in the log already.
        let done = panics::catch(|| self.attempt(work)).ok().flatten();
        self.is_failing = done.is_none();
        done
    }

    fn attempt<T>(&self, work: impl FnOnce() -> Result<T>) -> Option<T> {
        let outcome = work();
        if let Err(error) = &outcome
            && !self.is_failing
        {
            log::warn!("cannot {}: {error}; trying again", self.what);
        }
        outcome.ok()
    }
}
