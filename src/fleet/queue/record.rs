//! A job's state and what may change it. Pure, and the same in a device's folder and in a hub's store.
//!
//! ```text
//! queued --Claim--> running --Finish--> done | failed | canceled
//!   |  ^---Lapse------'  '----Lapse---> failed --Finish (a late result)--> done
//!   '--Cancel, Expire, Withdraw--> canceled
//! ```

use super::error::JobError;
use super::outcome::{Missing, Outcome, Snapshot, State};
use super::requirements::Requirements;
use crate::base::clock;
use crate::job::JobFile;
use crate::rules::policy::{AllowlistEntry, Host};
use serde::{Deserialize, Serialize};

const MAX_ATTEMPTS: u32 = 3;

/// One device of a hub. Its name may later be given to another, which then has another `serial`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DeviceRef {
    pub name: String,
    /// Empty for a device that was added under 0.1.0.
    pub serial: String,
}

/// The job that another one tries again.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RetryOf {
    pub id: String,
    /// The retry has only the items that went wrong, so its results stand for no whole run.
    pub is_partial: bool,
}

/// Something that happens to a job. A `claim` is the key of one attempt, and a device's own queue
/// uses none.
#[derive(Clone, Copy, Debug)]
pub enum Event<'a> {
    Claim {
        device: Option<&'a DeviceRef>,
        claim: Option<&'a str>,
    },
    /// The holder of a lapsed claim is back, and goes on. That spends no attempt.
    Reclaim {
        claim: &'a str,
    },
    /// The holder replaces its key, so that a copy of its home cannot use the claim too.
    Rekey {
        from: &'a str,
        to: &'a str,
    },
    Cancel,
    /// Its time to be claimed is over.
    Expire,
    /// The one device that it waits for was revoked.
    Withdraw,
    /// It was open in a backup, and is not safe to repeat.
    Restore,
    Lapse,
    Finish {
        claim: Option<&'a str>,
        outcome: &'a Outcome,
    },
}

/// All that is stored about a job, besides its file and its results. A field with a default may be
/// missing in what an earlier release stored.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    pub id: String,
    /// Orders jobs, whatever the clock does. The store sets it.
    pub sequence: u64,
    /// On a hub, counts the changes, so that no two of them build on the same record.
    #[serde(default)]
    pub revision: u64,
    #[serde(flatten)]
    pub demand: Requirements,
    /// How many it was known to have when it was submitted.
    pub items: usize,
    pub repeatable: bool,
    /// Earlier releases did not store this, not even for a crawl.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub can_have_gaps: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retry_of: Option<RetryOf>,
    /// On a hub, the ids of the latest jobs that try it again.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub retried_by: Vec<String>,
    /// On a hub, the hosts and ports of its first requests, for as long as it is open and any
    /// device may have it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub starts: Vec<AllowlistEntry>,
    /// On a hub, the first hosts that its last claim was refused.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub denied_hosts: Vec<Host>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub group: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub submitted_by: Option<String>,
    /// The one device that may claim it.
    pub target: Option<String>,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub target_serial: String,
    pub state: State,
    pub created_at: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expires_at: Option<u64>,
    pub started_at: Option<u64>,
    pub ended_at: Option<u64>,
    pub attempts: u32,
    /// Who claimed it last, and under which key.
    pub device: Option<String>,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub device_serial: String,
    pub claim: Option<String>,
    pub cancel_requested: bool,
    /// Why it ended, if no device reported that.
    #[serde(rename = "lapse")]
    pub reason: Option<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_expired: bool,
    /// Whether it had failed before its outcome came.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub was_late: bool,
    /// Those of its file, and on a hub those that its device sent.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    /// On a hub, what the last claim sent ahead of its results. It becomes part of their outcome.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub announced: Option<Box<Missing>>,
    /// What the last claim reported.
    pub outcome: Option<Outcome>,
    /// Its progress while it runs, which is stored apart from the record.
    #[serde(skip)]
    pub snapshot: Option<Box<Snapshot>>,
}

impl Record {
    pub fn new(id: String, file: &JobFile, target: Option<DeviceRef>, now: u64) -> Record {
        let (target, target_serial) = target.map(|device| (device.name, device.serial)).unzip();
        let expires_in = file.options.expires_in;
        Record {
            id,
            sequence: 0,
            revision: 0,
            demand: Requirements::of(file),
            items: file.job.items(),
            repeatable: file.job.is_repeatable(),
            can_have_gaps: file.job.can_have_gaps(),
            retry_of: None,
            retried_by: Vec::new(),
            starts: Vec::new(),
            denied_hosts: Vec::new(),
            name: file.options.name.clone(),
            group: None,
            submitted_by: None,
            target,
            target_serial: target_serial.unwrap_or_default(),
            state: State::Queued,
            created_at: now,
            expires_at: expires_in.map(|time| now + time.as_millis() as u64),
            started_at: None,
            ended_at: None,
            attempts: 0,
            device: None,
            device_serial: String::new(),
            claim: None,
            cancel_requested: false,
            reason: None,
            has_expired: false,
            was_late: false,
            warnings: file.warnings.clone(),
            announced: None,
            outcome: None,
            snapshot: None,
        }
    }

    /// Changes the state as the event demands. If the event is refused, the record stays as it was.
    pub fn apply(&mut self, event: Event, now: u64) -> Result<(), JobError> {
        match (event, self.state) {
            (Event::Claim { device, claim }, State::Queued) if !self.is_overdue(now) => {
                self.device = device.map(|device| device.name.clone());
                self.device_serial = device.map_or_else(String::new, |it| it.serial.clone());
                self.claim = claim.map(str::to_owned);
                self.state = State::Running;
                self.started_at = Some(now);
                self.attempts += 1;
                self.announced = None;
                self.denied_hosts.clear();
            }
            (Event::Reclaim { claim }, State::Queued) if self.is_claimed_by(Some(claim)) => {
                self.state = State::Running;
            }
            (Event::Rekey { from, to }, _)
                if self.is_claimed_by(Some(from)) && self.outcome.is_none() =>
            {
                self.claim = Some(to.into());
            }
            (Event::Cancel, State::Queued) => self.end(State::Canceled, now),
            (Event::Cancel, State::Running) => self.cancel_requested = true,
            (Event::Cancel, State::Canceled) => {}
            (Event::Expire, State::Queued) if self.is_overdue(now) => {
                let deadline = self.expires_at.unwrap_or(now);
                let time = clock::iso(deadline);
                self.reason = Some(format!("it expired: nobody had claimed it by {time}"));
                self.has_expired = true;
                self.end(State::Canceled, deadline);
            }
            (Event::Withdraw, State::Queued) => {
                self.reason = Some("the device that it waited for was revoked".into());
                self.end(State::Canceled, now);
            }
            (Event::Restore, State::Queued | State::Running) => {
                let why =
                    "it was open in a backup and may have run since; it is not safe to repeat";
                self.reason = Some(why.into());
                self.end(State::Failed, now);
            }
            (Event::Lapse, State::Running) => self.lapse(now),
            (Event::Finish { claim, outcome }, _)
                if self.is_claimed_by(claim) && outcome.state.has_ended() =>
            {
                self.finish(outcome, now);
            }
            (Event::Finish { .. } | Event::Rekey { .. }, _) => return Err(self.not_held()),
            (_, state) => {
                let id = self.id.clone();
                return Err(JobError::Already { id, state });
            }
        }
        Ok(())
    }

    fn lapse(&mut self, now: u64) {
        if self.cancel_requested {
            return self.end(State::Canceled, now);
        }
        if self.repeatable && self.attempts < MAX_ATTEMPTS {
            self.state = State::Queued;
            return;
        }
        self.reason = Some(match self.repeatable {
            true => format!("its device stopped answering, in each of {MAX_ATTEMPTS} attempts"),
            false => {
                "its device stopped answering, and a command or a POST is never repeated".into()
            }
        });
        self.end(State::Failed, now);
    }

    /// Only the first outcome counts, and none undoes a cancel.
    fn finish(&mut self, outcome: &Outcome, now: u64) {
        if self.outcome.is_some() {
            return;
        }
        self.outcome = Some(Outcome {
            missing: outcome.missing.clone().or(self.announced.take()),
            ..outcome.clone()
        });
        self.reason = None;
        self.was_late = self.state == State::Failed;
        if self.state != State::Canceled {
            self.end(outcome.state, now);
        }
    }

    fn end(&mut self, state: State, now: u64) {
        self.state = state;
        self.ended_at.get_or_insert(now);
        self.starts = Vec::new();
    }

    /// When it expires, for as long as it can.
    pub fn deadline(&self) -> Option<u64> {
        let is_unclaimed = self.state == State::Queued && self.attempts == 0;
        self.expires_at.filter(|_| is_unclaimed)
    }

    pub fn is_overdue(&self, now: u64) -> bool {
        self.deadline().is_some_and(|deadline| deadline <= now)
    }

    pub fn is_claimed_by(&self, claim: Option<&str>) -> bool {
        self.attempts > 0 && self.claim.as_deref() == claim
    }

    pub fn not_held(&self) -> JobError {
        JobError::NotHeld {
            id: self.id.clone(),
        }
    }

    /// The device that has or had the job, or else the one that it is meant for.
    pub fn shown_device(&self) -> Option<&str> {
        self.holder().or(self.target.as_deref())
    }

    /// The device that has or had the job. A job that is queued again has none.
    pub fn holder(&self) -> Option<&str> {
        let device = self.device.as_deref();
        device.filter(|_| self.state != State::Queued)
    }

    pub fn error(&self) -> Option<&str> {
        let reported = self.outcome.as_ref().and_then(|it| it.error.as_deref());
        reported.or(self.reason.as_deref())
    }

    /// How many items its results have.
    pub fn results(&self) -> Result<usize, JobError> {
        let count = self.outcome.as_ref().and_then(|outcome| outcome.results);
        count.ok_or_else(|| JobError::NoResults {
            id: self.id.clone(),
            state: self.state,
            error: self.error().map(str::to_owned),
        })
    }

    /// Reads its stored file.
    pub fn parse(&self, input: &[u8]) -> Result<JobFile, JobError> {
        JobFile::parse(input).map_err(|why| self.damaged(why))
    }

    pub fn damaged(&self, why: impl ToString) -> JobError {
        JobError::Damaged {
            id: self.id.clone(),
            why: why.to_string(),
        }
    }

    pub fn check_ended(&self) -> Result<(), JobError> {
        if self.state.has_ended() {
            return Ok(());
        }
        Err(JobError::Open {
            id: self.id.clone(),
            state: self.state,
        })
    }

    pub fn has_trouble(&self) -> bool {
        let snapshot = self.running_snapshot();
        self.state == State::Failed
            || self.has_expired
            || !self.gaps().is_empty()
            || self.outcome.as_ref().is_some_and(Outcome::has_trouble)
            || snapshot.is_some_and(|so_far| so_far.item_errors > 0 || so_far.http_errors > 0)
    }

    pub fn running_snapshot(&self) -> Option<&Snapshot> {
        let snapshot = self.snapshot.as_deref();
        snapshot.filter(|_| self.state == State::Running)
    }

    /// A queued job of this file.
    #[cfg(test)]
    pub fn sample(id: &str, file: &str) -> Record {
        let file = JobFile::parse(file.as_bytes()).unwrap();
        Record::new(format!("{id:0<16}"), &file, None, 0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const COMMAND: &str = r#"{"type": "exec", "input": {"command": "true"}}"#;

    fn done() -> Outcome {
        Outcome {
            results: Some(1),
            ..Outcome::new(State::Done)
        }
    }

    fn claim(key: &str) -> Event<'_> {
        Event::Claim {
            device: None,
            claim: Some(key),
        }
    }

    /// The state after the events, and whether the last was accepted.
    fn after(repeatable: bool, events: &[Event]) -> (State, bool) {
        let mut record = Record::sample("a", COMMAND);
        record.repeatable = repeatable;
        let mut is_accepted = true;
        for &event in events {
            is_accepted = record.apply(event, 1).is_ok();
        }
        (record.state, is_accepted)
    }

    #[test]
    fn a_late_result_counts_unless_the_job_was_claimed_again() {
        use Event::{Cancel, Lapse};
        let outcome = done();
        let finish = Event::Finish {
            claim: Some("a"),
            outcome: &outcome,
        };
        let rekey = Event::Rekey { from: "a", to: "b" };
        let a = claim("a");
        assert_eq!(after(false, &[a, Lapse]), (State::Failed, true));
        assert_eq!(
            after(false, &[a, Lapse, finish, finish]),
            (State::Done, true)
        );
        assert_eq!(after(true, &[a, Lapse, finish]), (State::Done, true));
        assert_eq!(
            after(true, &[a, Lapse, claim("b"), finish]),
            (State::Running, false)
        );
        assert_eq!(after(true, &[a, rekey, finish]), (State::Running, false));
        assert_eq!(
            after(true, &[a, Cancel, Lapse, finish]),
            (State::Canceled, true)
        );
        assert_eq!(after(true, &[a, Lapse].repeat(3)), (State::Failed, true));
    }

    #[test]
    fn only_a_job_that_nobody_has_claimed_expires() {
        let file = r#"{"type": "http.batch", "input": {"requests": []}, "expiresInMs": 10}"#;
        let mut late = Record::sample("a", file);
        assert!(late.apply(Event::Expire, 9).is_err());
        assert!(late.apply(claim("a"), 10).is_err());
        late.apply(Event::Expire, 10).unwrap();
        assert!(late.has_trouble() && late.error().unwrap().contains("expired"));

        let mut requeued = Record::sample("b", file);
        requeued.apply(claim("a"), 9).unwrap();
        requeued.apply(Event::Lapse, 20).unwrap();
        assert!(requeued.apply(Event::Expire, 20).is_err());
    }

    #[test]
    fn no_order_of_events_breaks_a_promise() {
        let mut random = fastrand::Rng::with_seed(7);
        let outcomes = [done(), Outcome::failed("why")];
        for _ in 0..3000 {
            let mut record = Record::sample("a", COMMAND);
            record.repeatable = random.bool();
            record.expires_at = random.bool().then_some(3);
            for now in 0..12 {
                let key = ["a", "b"][random.usize(..2)];
                let events = [
                    claim(key),
                    claim(key),
                    Event::Reclaim { claim: key },
                    Event::Rekey { from: key, to: "b" },
                    Event::Cancel,
                    Event::Expire,
                    Event::Withdraw,
                    Event::Restore,
                    Event::Lapse,
                    Event::Lapse,
                    Event::Finish {
                        claim: Some(key),
                        outcome: &outcomes[random.usize(..2)],
                    },
                ];
                let before = record.clone();
                let is_refused = record
                    .apply(events[random.usize(..events.len())], now)
                    .is_err();
                if is_refused || before.outcome.is_some() {
                    assert_eq!(record, before, "a refusal or an outcome is final");
                }
                if before.state.has_ended() {
                    #[cfg(feature = "hub")]
                    assert_eq!(record.first_end(), before.first_end());
                    assert!(record.state.has_ended(), "an ended job never runs again");
                }
                assert!(record.attempts <= if record.repeatable { MAX_ATTEMPTS } else { 1 });
                assert!(before.state != State::Canceled || record.state == State::Canceled);
                assert!(!(record.cancel_requested && record.state == State::Queued));
                assert_eq!(record.state.has_ended(), record.ended_at.is_some());
                assert!(record.state != State::Done || record.results().is_ok());
                assert!(record.state != State::Failed || record.error().is_some());
            }
        }
    }
}
