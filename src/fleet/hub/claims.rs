//! Hands a hub's jobs to devices, renews their leases, and takes their results. Each call is safe
//! to repeat. `lease` has the diagram, and `matching` decides which device may have which job.

use super::account::{Account, Grant};
use super::audit::Actor;
use super::devices::DeviceCache;
use super::error::{Result, retry_on_conflict};
use super::store::{Change, JobWrite, Query, Store};
use super::{jobs, lease, matching};
use crate::base::cancel::lock;
use crate::fleet::protocol::{Heartbeat, LeaseStatus, Poll, RefusedHost};
use crate::fleet::queue::add_warnings;
use crate::fleet::queue::waiting::BlockedJob;
use crate::fleet::queue::{
    DeviceRef, DeviceReport, Event, Filter, Missing, Outcome, Record, Requirements, State,
};
use crate::job::Kind;
use crate::rules::policy::AllowlistEntry;
use std::collections::HashSet;
use std::io::Read;
use std::sync::Mutex;

/// How far a poll looks down a line, past jobs that it leaves to other devices.
const MAX_JOBS_PASSED: usize = 1000;
const JOBS_PER_LOOK: usize = 50;
/// A job's record names so many of the hosts that it was refused.
const MAX_DENIED_HOSTS: usize = 20;

/// A device that asks for work.
pub struct PollingDevice {
    pub device: DeviceRef,
    grant: Grant,
    report: DeviceReport,
    browser_is_busy: bool,
    /// The key of the claim, in its stored form.
    claim: String,
    /// The jobs that it must not be handed, because it goes on with them under its old claims.
    holding: Vec<String>,
}

impl PollingDevice {
    pub fn new(device: &Account, poll: &Poll) -> PollingDevice {
        PollingDevice {
            device: device.device_ref(),
            grant: device.device_grant(),
            report: poll.report.clone(),
            browser_is_busy: poll.browser_is_busy,
            claim: device.stored_claim(&poll.claim),
            holding: poll.holding.clone(),
        }
    }

    pub fn can_run(&self, demand: &Requirements) -> bool {
        let must_take_turns = demand.kind == Kind::Browser && self.browser_is_busy;
        !must_take_turns && self.mismatch(demand).is_none()
    }

    pub fn may_start_at(&self, starts: &[AllowlistEntry]) -> bool {
        matching::may_start_at(&self.grant, starts)
    }

    fn mismatch(&self, demand: &Requirements) -> Option<matching::Mismatch> {
        matching::mismatch(demand, &self.grant, Some(&self.report))
    }

    /// Decides what to do with the first job of each line that is open to this device.
    fn choose(&self, heads: Vec<Record>, now: u64) -> Choice {
        let (held, mut queued): (Vec<_>, Vec<_>) = heads
            .into_iter()
            .partition(|job| job.state == State::Running);
        if let Some(job) = held.into_iter().next() {
            return Choice::Held(job);
        }
        queued.sort_by_key(|job| job.sequence);
        let mut passed_over = Vec::new();
        for job in queued {
            if job.is_overdue(now) {
                return Choice::Clear(job, Event::Expire);
            }
            if job.target.is_some() && !job.is_meant_for(&self.device) {
                return Choice::Clear(job, Event::Withdraw);
            }
            if self.can_run(&job.demand) {
                return Choice::Take(job);
            }
            passed_over.push(job);
        }
        Choice::Nothing { passed_over }
    }
}

enum Choice {
    /// It was handed out under this claim already, and the answer was lost.
    Held(Record),
    Take(Record),
    /// It can never be claimed and blocks its line, so the event must end it.
    Clear(Record, Event<'static>),
    Nothing {
        passed_over: Vec<Record>,
    },
}

pub enum Claimed {
    Job(Box<Record>),
    /// `passed_over` has the first job of each line that the device cannot claim from.
    Nothing {
        passed_over: Vec<Record>,
    },
}

/// The jobs that this hub's polls are claiming right now. Other polls skip them, or all would go
/// for the same job, and all but one would fail.
#[derive(Default)]
pub struct Reservations {
    /// Held from reading the heads until one is reserved.
    turn: Mutex<()>,
    ids: Mutex<HashSet<String>>,
}

struct Reservation<'a> {
    reservations: &'a Reservations,
    id: String,
}

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        lock(&self.reservations.ids).remove(&self.id);
    }
}

/// What a hub needs to hand out jobs.
pub struct Dispatcher<'a> {
    pub store: &'a dyn Store,
    pub reservations: &'a Reservations,
    pub devices: &'a DeviceCache,
}

impl Dispatcher<'_> {
    /// Hands out the job that has this claim already, or else the oldest that the device may have.
    pub fn claim(&self, actor: &Actor, poller: &PollingDevice) -> Result<Claimed> {
        retry_on_conflict(|| {
            loop {
                let (choice, _reservation) = self.reserve(poller, actor.now)?;
                let job = match choice {
                    Choice::Nothing { passed_over } => return Ok(Claimed::Nothing { passed_over }),
                    Choice::Clear(job, event) => {
                        cancel_unclaimable(self.store, &Actor::hub(actor.now), job, event)?;
                        continue;
                    }
                    Choice::Held(job) => {
                        self.store.renew(&job.id, &poller.claim, None)?;
                        job
                    }
                    Choice::Take(job) => {
                        let event = Event::Claim {
                            device: Some(&poller.device),
                            claim: Some(&poller.claim),
                        };
                        let change = Change::logged(actor.did("job.claim", &job.id));
                        jobs::apply(self.store, job, event, actor.now, &change)?
                    }
                };
                return Ok(Claimed::Job(Box::new(job)));
            }
        })
    }

    fn reserve(
        &self,
        poller: &PollingDevice,
        now: u64,
    ) -> Result<(Choice, Option<Reservation<'_>>)> {
        let reservations = self.reservations;
        // Most polls find nothing, and must not wait for each other to learn that.
        // Nor must any wait for a device with a list, which may look far down a line in vain.
        let mut turn = match poller.grant.allowlist {
            None => reservations.turn.try_lock().ok(),
            Some(_) => None,
        };
        let mut choice = self.look(poller, now)?;
        if turn.is_none() && matches!(choice, Choice::Take(_)) {
            turn = Some(lock(&reservations.turn));
            choice = self.look(poller, now)?;
        }
        let Choice::Take(job) = &choice else {
            return Ok((choice, None));
        };
        lock(&reservations.ids).insert(job.id.clone());
        drop(turn);
        let reservation = Reservation {
            reservations,
            id: job.id.clone(),
        };
        Ok((choice, Some(reservation)))
    }

    fn look(&self, poller: &PollingDevice, now: u64) -> Result<Choice> {
        let mut skipped = poller.holding.clone();
        skipped.extend(lock(&self.reservations.ids).iter().cloned());
        let mut heads = Vec::new();
        for head in self
            .store
            .heads(&poller.device.name, &poller.claim, &skipped)?
        {
            if self.is_left_to_others(poller, &head, now)? {
                heads.extend(self.next_in_line(poller, &head, &skipped, now)?);
            } else {
                heads.push(head);
            }
        }
        Ok(poller.choose(heads, now))
    }

    /// Whether the device could take the job only to be refused each of its hosts, while another
    /// would not be.
    fn is_left_to_others(&self, poller: &PollingDevice, job: &Record, now: u64) -> Result<bool> {
        let is_open_to_it = job.state == State::Queued && poller.can_run(&job.demand);
        if !is_open_to_it || poller.may_start_at(&job.starts) {
            return Ok(false);
        }
        self.devices.can_any_start(self.store.registry(), job, now)
    }

    /// The first job behind `head` that is not left to others. Hosts are no part of a line's name,
    /// or there would be a line for each site, and every poll would read them all.
    fn next_in_line(
        &self,
        poller: &PollingDevice,
        head: &Record,
        skipped: &[String],
        now: u64,
    ) -> Result<Option<Record>> {
        let mut query = Query {
            line: Some((String::new(), head.demand.line())),
            after: Some(head.sequence),
            limit: JOBS_PER_LOOK,
            ..Query::all(Filter::in_state(State::Queued))
        };
        for _ in 0..MAX_JOBS_PASSED / JOBS_PER_LOOK {
            let jobs = self.store.jobs(&query)?;
            let is_last_look = jobs.len() < JOBS_PER_LOOK;
            for job in jobs {
                query.after = Some(job.sequence);
                if !skipped.contains(&job.id) && !self.is_left_to_others(poller, &job, now)? {
                    return Ok(Some(job));
                }
            }
            if is_last_look {
                break;
            }
        }
        Ok(None)
    }
}

/// Ends a queued job that has expired, or whose device is gone.
pub fn cancel_unclaimable(
    store: &dyn Store,
    actor: &Actor,
    mut job: Record,
    event: Event,
) -> Result<()> {
    job.apply(event, actor.now)?;
    let why = job.error().unwrap_or_default().to_owned();
    let change = Change::logged(actor.did("job.cancel", &job.id).with(&why));
    store.commit(vec![JobWrite::update(&mut job)], &change)?;
    log::warn!("job {} is canceled: {why}", job.id);
    Ok(())
}

/// What a device should hear of the jobs that wait for it alone.
pub fn blocked(
    store: &dyn Store,
    poller: &PollingDevice,
    passed_over: &[Record],
) -> Result<Vec<BlockedJob>> {
    let mut blocked = Vec::new();
    for head in passed_over.iter().filter(|head| head.target.is_some()) {
        let mismatch = poller.mismatch(&head.demand);
        // A pause is deliberate, so the device need not warn of it.
        let Some(mismatch) = mismatch.filter(|it| *it != matching::Mismatch::Paused) else {
            continue;
        };
        let line = head.demand.line();
        let query = Query {
            line: Some((poller.device.name.clone(), line.clone())),
            newest_first: true,
            limit: 1,
            ..Query::all(Filter::in_state(State::Queued))
        };
        let newest = store.jobs(&query)?.pop().unwrap_or_else(|| head.clone());
        blocked.push(BlockedJob {
            has_others: newest.id != head.id,
            id: newest.id,
            kind: head.demand.kind,
            line,
            sequence: newest.sequence,
            why: format!("this device cannot run it: {mismatch}"),
        });
    }
    Ok(blocked)
}

/// Renews the lease, and gives the claim its new key if one is asked for.
pub fn heartbeat(
    store: &dyn Store,
    device: &Account,
    id: &str,
    heartbeat: &Heartbeat,
    now: u64,
) -> Result<LeaseStatus> {
    let keys = [&heartbeat.claim].into_iter().chain(&heartbeat.new_keys);
    let keys: Vec<_> = keys.map(|key| device.stored_claim(key)).collect();
    let latest = &keys[keys.len() - 1];
    retry_on_conflict(|| {
        let Some(mut job) = store.renew(id, latest, heartbeat.progress.as_ref())? else {
            return Ok(LeaseStatus::Lost);
        };
        let Some(key) = keys.iter().find(|key| job.is_claimed_by(Some(key))) else {
            return Ok(LeaseStatus::Lost);
        };
        let before = job.clone();
        // The device is back, and nobody has taken the job, so it may go on.
        if job.state == State::Queued {
            job.apply(Event::Reclaim { claim: key }, now)?;
        }
        let standing = lease::standing(&job, key);
        if standing != LeaseStatus::Lost {
            job.apply(
                Event::Rekey {
                    from: key,
                    to: latest,
                },
                now,
            )?;
        }
        if job != before {
            store.commit(vec![JobWrite::update(&mut job)], &Change::default())?;
        }
        Ok(standing)
    })
}

/// The job, if the device's claim is its latest.
pub fn held(store: &dyn Store, device: &Account, id: &str, claim: &str) -> Result<Record> {
    let job = jobs::find(store, id)?;
    if !job.is_claimed_by(Some(&device.stored_claim(claim))) {
        return Err(job.not_held().into());
    }
    Ok(job)
}

pub fn add_job_warnings(
    store: &dyn Store,
    device: &Account,
    id: &str,
    claim: &str,
    warnings: &[String],
) -> Result<()> {
    retry_on_conflict(|| {
        let mut job = held(store, device, id, claim)?;
        let before = job.warnings.len();
        add_warnings(&mut job.warnings, warnings);
        if job.warnings.len() > before {
            store.commit(vec![JobWrite::update(&mut job)], &Change::default())?;
        }
        Ok(())
    })
}

/// Notes in a held job's record which hosts it was refused, and gives that record.
pub fn note_denied_hosts(
    store: &dyn Store,
    device: &Account,
    id: &str,
    claim: &str,
    hosts: &[RefusedHost],
) -> Result<Record> {
    retry_on_conflict(|| {
        let mut job = held(store, device, id, claim)?;
        let before = job.denied_hosts.len();
        for RefusedHost { host, .. } in hosts {
            // A job can make up a name of any length, and only a real one is worth its room.
            let is_real = matching::entry_for(host).is_some();
            let has_room = job.denied_hosts.len() < MAX_DENIED_HOSTS;
            if is_real && has_room && !job.denied_hosts.contains(host) {
                job.denied_hosts.push(host.clone());
            }
        }
        if job.denied_hosts.len() > before {
            store.commit(vec![JobWrite::update(&mut job)], &Change::default())?;
        }
        Ok(job)
    })
}

/// Keeps what a held job's results will lack, until they come.
pub fn announce_missing(
    store: &dyn Store,
    device: &Account,
    id: &str,
    claim: &str,
    missing: &Missing,
) -> Result<()> {
    retry_on_conflict(|| {
        let mut job = held(store, device, id, claim)?;
        let mut missing = missing.clone();
        missing.unsent_posts.retain(|&index| index < job.items);
        if job.outcome.is_none() && job.announced.as_deref() != Some(&missing) {
            job.announced = Some(Box::new(missing));
            store.commit(vec![JobWrite::update(&mut job)], &Change::default())?;
        }
        Ok(())
    })
}

/// Stores a held job's outcome together with its results. Only the first to be accepted are kept.
pub fn finish(
    store: &dyn Store,
    actor: &Actor,
    job: Record,
    outcome: Outcome,
    results: &mut dyn Read,
) -> Result<()> {
    let Record { id, claim, .. } = job.clone();
    let upload = store.upload(&id, results)?;
    let event = Event::Finish {
        claim: claim.as_deref(),
        outcome: &outcome,
    };
    let mut known = Some(job);
    retry_on_conflict(|| {
        let mut job = known.take().map_or_else(|| jobs::find(store, &id), Ok)?;
        let is_first = job.outcome.is_none();
        job.apply(event, actor.now)?;
        if is_first {
            let change = Change::logged(actor.did("job.finish", &id).with(job.state));
            store.commit(vec![JobWrite::finish(&mut job, upload.name())], &change)?;
        }
        Ok(())
    })
}
