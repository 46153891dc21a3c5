//! A hub as an agent's queue.
//!
//! ```text
//! poll --> fetch the job --> store it and its lease --> take it over --> run --> store the outcome
//!                                      ^                     |                        |
//!                         a later run finds it here          '-- lost --> forget <-- upload
//! ```
//!
//! To take a job over is to have the hub replace the claim's key by a new one. Two machines that
//! start from one copied home have the same old key, and only the first to ask gets a new one.

mod claim_store;
mod connection;
mod upload;

use super::api::Api;
use super::enrollment::Enrollment;
use super::error::{Error, Result};
use crate::base::cancel::{Cancel, Stop, lock};
use crate::base::{clock, crypto};
use crate::fleet::protocol::{
    Heartbeat, HeartbeatAnswer, Lease, LeaseStatus, MAX_WAIT_MS, Poll, PollAnswer,
};
use crate::fleet::queue::folder::is_id;
use crate::fleet::queue::waiting::{self, BlockedJob};
use crate::fleet::queue::{Claim, ClaimRequest, History, Outcome, Queue, Requirements, Snapshot};
use crate::home::{Home, Settings};
use crate::job::{JobFile, Kind};
use crate::net::http::Method;
use crate::rules::policy::Host;
use claim_store::{ClaimStore, StoredLease};
use connection::HubConnection;
use std::collections::HashMap;
use std::io;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use upload::ResultUpload;

const IDLE_INTERVAL: Duration = Duration::from_millis(250);
const MAX_INTERVAL: Duration = Duration::from_secs(2);
const FIRST_DELAY: Duration = Duration::from_secs(1);
const MAX_DELAY: Duration = Duration::from_secs(120);
/// For each call that tells the hub of a command which a shutdown ended.
const SHUTDOWN_CALL_TIME: Duration = Duration::from_secs(5);
const INPUT_TRIES: u32 = 3;
const RAN_BEFORE: &str = "this device has run it already, so the hub was probably restored from a \
    backup; a command or a POST is never repeated";

pub struct HubQueue {
    connection: HubConnection,
    store: ClaimStore,
    /// A random id, by which the hub tells this run of the agent from others.
    run: String,
    /// The claims that this process knows, by the id of their job.
    jobs: Mutex<HashMap<String, Held>>,
}

struct Held {
    /// The lease, with the key that the claim has now.
    lease: Lease,
    /// When to try a postponed job again; `None` while the agent is working on it.
    postponed_until: Option<Instant>,
    /// For how long it was last postponed. The delay doubles each time.
    delay: Duration,
    /// Whether heartbeats are still sent for it.
    is_renewed: bool,
}

impl HubQueue {
    pub fn new(
        home: &Home,
        enrollment: Enrollment,
        settings: Settings,
        shutdown: &Cancel,
    ) -> io::Result<HubQueue> {
        Ok(HubQueue {
            connection: HubConnection::new(home, enrollment, Arc::new(settings), shutdown),
            store: ClaimStore::open(home)?,
            run: crypto::random(8)?,
            jobs: Mutex::default(),
        })
    }

    /// Takes up a stored claim: one that an earlier run left behind, or a postponed one that is
    /// due.
    fn claim_stored(&self, api: &Api, request: &ClaimRequest) -> Result<Option<Claim>> {
        let ids = self.store.ids()?;
        lock(&self.jobs).retain(|id, held| held.postponed_until.is_none() || ids.contains(id));
        for id in ids {
            let is_due = |held: &Held| held.postponed_until.is_some_and(|at| at <= Instant::now());
            if !lock(&self.jobs).get(&id).is_none_or(is_due) {
                continue;
            }
            let Some(mut stored) = self.store.lease(&id)? else {
                self.forget(&id)?;
                continue;
            };
            self.store.retire_poll_key(&stored.lease.claim)?;
            if let Some(ended) = self.store.outcome(&id)? {
                stored.lease.claim = ended.claim.unwrap_or(stored.lease.claim);
                return Ok(Some(
                    self.activate(stored.lease, History::Ended(ended.outcome)),
                ));
            }
            if request.is_draining
                || (stored.lease.kind == Kind::Browser && request.browser_is_busy)
            {
                continue;
            }
            // Each try stores a new key, so the hub is probed first, or an outage would pile keys
            // up.
            api.whoami()?;
            if let Some(claim) = self.take_over(api, stored)? {
                return Ok(Some(claim));
            }
        }
        Ok(None)
    }

    fn poll(&self, api: &Api, request: &ClaimRequest) -> Result<Option<Lease>> {
        let report = (request.report)();
        // The hub would only hold its jobs back. The machine's owner must hear of a full disk.
        if report.room == Some(0) {
            let full = io::Error::new(io::ErrorKind::StorageFull, "the disk has no room for a job");
            return Err(full.into());
        }
        let poll = Poll {
            claim: self.store.poll_key()?,
            report,
            browser_is_busy: request.browser_is_busy,
            wait_ms: if request.can_wait { MAX_WAIT_MS } else { 0 },
            run: self.run.clone(),
            stays: request.stays,
            holding: self.store.ids()?,
        };
        let answer: PollAnswer = api.call(Method::POST, "device/poll").send_json(&poll)?;
        let Some(lease) = answer.job else {
            // Where the machine itself is the reason, its own message is more exact than the hub's.
            let in_own_words = |job: BlockedJob| BlockedJob {
                why: (request.why_not_runnable)(&Requirements::plain(job.kind)).unwrap_or(job.why),
                ..job
            };
            let blocked = answer.blocked.into_iter().map(in_own_words);
            waiting::explain(&self.store.waiting_path(), blocked)?;
            return Ok(None);
        };
        // Accepting a job that is held here already would delete what it has gathered.
        let is_new = !poll.holding.contains(&lease.id);
        let is_usable = is_id(&lease.id) && lease.claim == poll.claim && is_new;
        Ok(is_usable.then_some(lease))
    }

    /// Stores the job, then its lease: nothing runs before both would survive a power cut. `None` if
    /// the job cannot be had after all.
    fn accept_lease(&self, api: &Api, lease: Lease) -> Result<Option<Claim>> {
        let id = lease.id.clone();
        let input = match self.fetch_input(api, &lease) {
            Ok(input) => input,
            Err(error) if error.affects_every_job() => return Err(error),
            Err(error) => {
                // Under the same key, the hub would hand out this job again and again.
                self.store.retire_poll_key(&lease.claim)?;
                if !error.is_status(409) {
                    log::warn!("job {id} is left to lapse: {error}");
                }
                return Ok(None);
            }
        };
        let is_repeatable = JobFile::parse(&input).is_ok_and(|file| file.job.is_repeatable());
        let memo = match is_repeatable {
            true => None,
            false => Some(memo_of(&lease)?),
        };
        lock(&self.jobs).remove(&id);
        self.store.put_input(&id, &input)?;
        if let Some(memo) = &memo
            && self.store.remembers(memo)?
        {
            return self.refuse_to_repeat(lease).map(Some);
        }
        let new_keys = Vec::new();
        self.take_over(
            api,
            StoredLease {
                lease,
                new_keys,
                memo,
            },
        )
    }

    fn fetch_input(&self, api: &Api, lease: &Lease) -> Result<Vec<u8>> {
        let path = format!("device/jobs/{}/input", lease.id);
        let mut tries = 1;
        loop {
            match api
                .call(Method::GET, &path)
                .with("claim", &lease.claim)
                .download()
            {
                Err(error)
                    if error.is_temporary()
                        && !error.affects_every_job()
                        && tries < INPUT_TRIES =>
                {
                    std::thread::sleep(FIRST_DELAY);
                    tries += 1;
                }
                response => return api.read_all(response?),
            }
        }
    }

    fn refuse_to_repeat(&self, lease: Lease) -> Result<Claim> {
        let outcome = Outcome::failed(RAN_BEFORE);
        log::error!(
            "job {} ({}) failed: {RAN_BEFORE}",
            lease.id,
            lease.kind.name()
        );
        self.store.put_outcome(&lease, &outcome)?;
        self.store.put_lease(&StoredLease {
            lease: lease.clone(),
            new_keys: Vec::new(),
            memo: None,
        })?;
        self.store.retire_poll_key(&lease.claim)?;
        Ok(self.activate(lease, History::Ended(outcome)))
    }

    /// Has the hub give the claim a new key, and learns whether it still holds. Gives `None` if the
    /// claim is lost, or the job has to be postponed.
    fn take_over(&self, api: &Api, mut stored: StoredLease) -> Result<Option<Claim>> {
        let new_key = crypto::random(16)?;
        stored.new_keys.push(new_key.clone());
        self.store.put_lease(&stored)?;
        self.store.retire_poll_key(&stored.lease.claim)?;
        let mut lease = stored.lease;
        let heartbeat = Heartbeat {
            claim: lease.claim.clone(),
            new_keys: stored.new_keys,
            progress: None,
        };
        let answer = match send_heartbeat(api, &lease.id, &heartbeat) {
            Ok(answer) => answer,
            Err(error) if error.affects_every_job() => return Err(error),
            Err(error) => {
                log::warn!("job {}: {error}", lease.id);
                self.postpone(lease, &error);
                return Ok(None);
            }
        };
        lease.claim = new_key;
        lease.allowlist = answer.allowlist;
        lease.browser = answer.browser;
        // The journal is made, durably, before anything runs.
        let has_begun = self.store.file(&lease.id, "journal").exists();
        let history = match answer.standing {
            LeaseStatus::Held if has_begun => History::Resumed,
            LeaseStatus::Held => History::Fresh,
            LeaseStatus::Canceled => History::Canceled,
            LeaseStatus::Lapsed => History::Lapsed,
            LeaseStatus::Lost => {
                self.forget(&lease.id)?;
                return Ok(None);
            }
        };
        if let (History::Fresh, Some(memo)) = (&history, &stored.memo) {
            self.store.remember(memo, clock::now())?;
        }
        Ok(Some(self.activate(lease, history)))
    }

    fn activate(&self, lease: Lease, history: History) -> Claim {
        let claim = Claim {
            id: lease.id.clone(),
            kind: lease.kind,
            input: self.store.file(&lease.id, "job.json"),
            journal: self.store.file(&lease.id, "journal"),
            history,
            allowlist: lease.allowlist.clone(),
            is_browser_granted: lease.browser,
            retry_of: lease.retry_of.clone(),
        };
        self.hold(lease, |held| held.postponed_until = None);
        claim
    }

    fn postpone(&self, lease: Lease, error: &Error) {
        // Sending large results again and again is costly, so those retries are slow. While the hub
        // cannot be reached at all, nothing is sent and a quick retry is cheap.
        let longest = match error {
            Error::NotFromHub { status: 413, .. } => MAX_DELAY,
            error if error.affects_every_job() => FIRST_DELAY,
            _ => MAX_DELAY / 8,
        };
        self.hold(lease, |held| {
            held.delay = (held.delay * 2).clamp(FIRST_DELAY, longest);
            held.postponed_until = Some(Instant::now() + held.delay);
        });
    }

    fn hold(&self, lease: Lease, change: impl FnOnce(&mut Held)) {
        let mut jobs = lock(&self.jobs);
        let held = jobs.entry(lease.id.clone()).or_insert_with(|| Held {
            lease: lease.clone(),
            postponed_until: None,
            delay: Duration::ZERO,
            is_renewed: true,
        });
        held.lease = lease;
        change(held);
    }

    fn forget(&self, id: &str) -> io::Result<()> {
        let forgotten = self.store.forget(id);
        lock(&self.jobs).remove(id);
        forgotten
    }

    fn hand_back(&self, lease: &Lease, outcome: &Outcome) -> Result<()> {
        let delivered = self.deliver(&self.connection.api(), lease, outcome, None);
        // A batch's results wait for the next run, but a command would be left running on the hub.
        if delivered.is_err() && self.connection.is_shut_down() && lease.kind == Kind::Exec {
            return self.deliver(
                &self.connection.api_after_shutdown(),
                lease,
                outcome,
                Some(SHUTDOWN_CALL_TIME),
            );
        }
        delivered
    }

    fn deliver(
        &self,
        api: &Api,
        lease: &Lease,
        outcome: &Outcome,
        time: Option<Duration>,
    ) -> Result<()> {
        let store = &self.store;
        ResultUpload {
            api,
            store,
            lease,
            time,
        }
        .send(outcome)
    }

    fn claim_with(&self, api: &Api, request: &ClaimRequest) -> Result<Option<Claim>> {
        if let Some(claim) = self.claim_stored(api, request)? {
            return Ok(Some(claim));
        }
        while !request.is_draining
            && let Some(lease) = self.poll(api, request)?
        {
            if let Some(claim) = self.accept_lease(api, lease)? {
                return Ok(Some(claim));
            }
        }
        Ok(None)
    }
}

/// The name under which the device remembers having run a job. It differs from that of a later job
/// with the same id.
fn memo_of(lease: &Lease) -> io::Result<String> {
    let Some(submitted) = lease.submitted else {
        return Err(io::Error::other(
            "the hub did not say when the job was submitted",
        ));
    };
    let digest = crypto::sha256(submitted.to_string().as_bytes());
    Ok(format!("{}{digest:.16}", lease.id))
}

fn send_heartbeat(api: &Api, id: &str, heartbeat: &Heartbeat) -> Result<HeartbeatAnswer> {
    let call = api.call(Method::POST, format!("device/jobs/{id}/heartbeat"));
    call.send_json(heartbeat)
}

impl Queue for HubQueue {
    type Error = Error;

    fn refresh(&self, settings: &Arc<Settings>) {
        self.connection.refresh(Some(settings));
    }

    fn claim(&self, request: &ClaimRequest) -> Result<Option<Claim>> {
        let api = self.connection.api();
        match self.claim_with(&api, request) {
            Err(error) if error.is_status(401) && self.connection.has_changed_since(&api) => {
                self.claim_with(&self.connection.api(), request)
            }
            claimed => claimed,
        }
    }

    fn heartbeat(&self, running: &[(String, Snapshot)]) -> Vec<(String, Stop)> {
        let jobs = lock(&self.jobs);
        let renewed = jobs.values().filter(|held| held.is_renewed);
        let leases: Vec<_> = renewed.map(|held| held.lease.clone()).collect();
        drop(jobs);
        let api = self.connection.api();
        let mut stops = Vec::new();
        for Lease { id, claim, .. } in leases {
            let snapshot = running.iter().find(|(other, _)| *other == id);
            let heartbeat = Heartbeat {
                claim,
                progress: snapshot.map(|(_, snapshot)| snapshot.clone()),
                ..Heartbeat::default()
            };
            let stop = match send_heartbeat(&api, &id, &heartbeat).map(|answer| answer.standing) {
                Ok(LeaseStatus::Held | LeaseStatus::Lapsed) => continue,
                Ok(LeaseStatus::Canceled) => Stop::Canceled,
                Ok(LeaseStatus::Lost) => Stop::Shutdown,
                // A revoked device must not go on.
                Err(error) if error.is_status(401) && !self.connection.has_changed_since(&api) => {
                    Stop::Shutdown
                }
                Err(error) => {
                    log::debug!("no heartbeat for job {id}: {error}");
                    if error.affects_every_job() {
                        break;
                    }
                    continue;
                }
            };
            // A job that is canceled while its results wait ends when its lease does.
            if let Some(held) = lock(&self.jobs)
                .get_mut(&id)
                .filter(|it| it.postponed_until.is_some())
            {
                held.is_renewed = stop != Stop::Canceled;
            }
            stops.push((id, stop));
        }
        stops
    }

    fn refused(&self, job: &str, host: &Host, port: u16, by_machine: bool) {
        if let Err(error) = self.store.note_refusal(job, host, port, by_machine) {
            log::warn!("cannot note that {host} was refused: {error}");
        }
    }

    fn finish(&self, claim: &Claim, outcome: Option<Outcome>) -> Result<()> {
        let lease = lock(&self.jobs)
            .get(&claim.id)
            .map(|held| held.lease.clone());
        let (Some(lease), Some(outcome)) = (lease, outcome) else {
            lock(&self.jobs).remove(&claim.id);
            return Ok(());
        };
        // On a full disk the hub should still get the results, which frees their space.
        let stored = match claim.history {
            History::Ended(_) => Ok(()),
            _ => self.store.put_outcome(&lease, &outcome),
        };
        match self.hand_back(&lease, &outcome) {
            Ok(()) => {}
            Err(error) if error.is_about_the_jobs_state() => {
                log::warn!(
                    "the hub no longer wants the results of job {}: {error}",
                    claim.id
                );
            }
            Err(error) => {
                let is_first_failure = lock(&self.jobs)
                    .get(&claim.id)
                    .is_some_and(|it| it.delay.is_zero());
                self.postpone(lease, &error);
                stored?;
                // The next poll meets an older hub too, and says so.
                if matches!(error, Error::OlderHub { .. }) {
                    return Ok(());
                }
                // Only the first failure is reported. After that, the count of postponed jobs makes
                // `once` exit 1.
                return if is_first_failure || matches!(error, Error::Disk(_)) {
                    Err(error)
                } else {
                    Ok(())
                };
            }
        }
        Ok(self.forget(&claim.id)?)
    }

    fn postponed_jobs(&self) -> usize {
        let jobs = lock(&self.jobs);
        jobs.values()
            .filter(|held| held.postponed_until.is_some())
            .count()
    }

    /// Heartbeats come often enough for a lease to outlast two lost ones.
    fn interval(&self) -> Duration {
        let jobs = lock(&self.jobs);
        let shortest = jobs
            .values()
            .map(|held| held.lease.lease_seconds.max(1))
            .min();
        shortest.map_or(IDLE_INTERVAL, |seconds| {
            (Duration::from_secs(seconds) / 4).min(MAX_INTERVAL)
        })
    }
}
