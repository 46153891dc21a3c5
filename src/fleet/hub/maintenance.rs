//! What a serving hub does by itself: it ends lapsed leases, expires jobs, cancels the jobs of
//! revoked devices and deletes old jobs. When each is done is left to `server::background`.

use super::account::{Account, AccountKind};
use super::audit::Actor;
use super::error::{Error, Result};
use super::store::{self, Change, Document, JobWrite, Query, Registry, Store, Table};
use super::{claims, jobs};
use crate::base::crypto;
use crate::fleet::queue::{DeviceRef, Event, Filter, State};
use serde::{Deserialize, Serialize};
use std::time::Duration;

/// The most jobs that one task changes in one round, so that it never holds up the others.
const BATCH: usize = 200;
/// Long enough for any submission that had found the device to be stored.
const REVOCATION_LASTS_MS: u64 = 120_000;

/// Tells the serving hub to cancel the jobs of a device. The command that revokes one cannot: a
/// folder's jobs belong to the process that serves it.
#[derive(Serialize, Deserialize)]
struct Revocation {
    device: DeviceRef,
    by: String,
    at: u64,
}

pub fn note_revocation(
    registry: &dyn Registry,
    actor: &Actor,
    device: &Account,
    change: &mut Change,
) -> Result<()> {
    let revocation = Revocation {
        device: device.device_ref(),
        by: actor.name.clone(),
        at: actor.now,
    };
    change.put(
        &registry.get(Table::Revocations, &crypto::random(8)?)?,
        &revocation,
    );
    Ok(())
}

/// Ends the claims whose devices have been silent for so long.
pub fn lapse(store: &dyn Store, now: u64, silence: Duration) -> Result<()> {
    let query = Query {
        silent_for: Some(silence),
        limit: BATCH,
        ..Query::all(Filter::in_state(State::Running))
    };
    each(store.jobs(&query)?, |mut job| {
        job.apply(Event::Lapse, now)?;
        let device = job.device.clone().unwrap_or_default();
        let what = format!("{}: {device} stopped answering", job.state);
        let mut change = Change::default();
        if job.state.has_ended() {
            change.log(Actor::hub(now).did("job.finish", &job.id).with(&what));
        }
        store.commit(vec![JobWrite::update(&mut job)], &change)?;
        log::warn!("job {} is {what}", job.id);
        Ok(())
    })
}

pub fn expire(store: &dyn Store, now: u64) -> Result<()> {
    let query = Query {
        overdue_at: Some(now),
        limit: BATCH,
        ..Query::all(Filter::in_state(State::Queued))
    };
    each(store.jobs(&query)?, |job| {
        claims::cancel_unclaimable(store, &Actor::hub(now), job, Event::Expire)
    })
}

/// Cancels the jobs that wait for a revoked device alone, and those that come to as their leases lapse.
pub fn withdraw(store: &dyn Store, now: u64) -> Result<()> {
    let revocations = store.registry().find_all(Table::Revocations)?;
    each(revocations, |found| withdraw_for(store, found, now))
}

/// Acts on one revocation, and deletes it once it has nothing left to cancel.
fn withdraw_for(store: &dyn Store, found: Document<Revocation>, now: u64) -> Result<()> {
    let registry = store.registry();
    let Some(Revocation { device, by, at }) = &found.value else {
        return Ok(());
    };
    let account = AccountKind::Device.key(&device.name);
    let account = registry.get::<Account>(Table::Accounts, &account)?.value;
    // A folder stores the account's removal last, and a crash may have come first.
    let is_gone = account.is_none_or(|account| account.serial != device.serial);
    let actor = Actor {
        name: by.clone(),
        ..Actor::hub(now)
    };
    let mut open = Vec::new();
    // In this order, so that a job which lapses in between is seen.
    for state in [State::Running, State::Queued] {
        let device = Some(device.name.clone());
        open.extend(store.jobs(&Query::all(Filter {
            device,
            ..Filter::in_state(state)
        }))?);
    }
    open.retain(|job| is_gone && job.is_meant_for(device));
    if open.is_empty() && now.abs_diff(*at) > REVOCATION_LASTS_MS {
        let mut change = Change::default();
        change.delete(&found);
        registry.commit(&change)?;
    }
    open.retain(|job| job.state == State::Queued);
    open.truncate(BATCH);
    each(open, |job| {
        claims::cancel_unclaimable(store, &actor, job, Event::Withdraw)
    })
}

/// Deletes some of the jobs that ended more than `keep` ago, and says whether there may be more.
pub fn remove_old(store: &dyn Store, now: u64, keep: Duration) -> Result<bool> {
    let query = Query {
        ended_by: Some(now.saturating_sub(keep.as_millis() as u64)),
        limit: BATCH,
        ..Query::all(Filter::default())
    };
    let old = store.jobs(&query)?;
    if !old.is_empty() {
        each([&old], |old| jobs::remove(store, &Actor::hub(now), old))?;
    }
    Ok(old.len() == BATCH)
}

/// Does `task` for each item, and goes on after a failure unless the store is away. An item that
/// someone else changed first is left for the next round.
fn each<T>(all: impl IntoIterator<Item = T>, mut task: impl FnMut(T) -> Result<()>) -> Result<()> {
    let mut outcome = Ok(());
    for one in all {
        match task(one) {
            Ok(()) | Err(Error::Store(store::Error::Conflict)) => {}
            Err(error @ Error::Store(store::Error::Unreachable { .. })) => return Err(error),
            Err(error) => outcome = Err(error),
        }
    }
    outcome
}
