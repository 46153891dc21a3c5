//! The hub's decisions on a real folder, at times that the tests choose.

use super::account::{Account, AccountKind, Grant, Role};
use super::audit::Actor;
use super::claims::{self, Claimed, Dispatcher, PollingDevice, Reservations};
use super::jobs::{self, Recipients, Submission};
use super::requests::{self, RequestAction};
use super::store::{self, AuditQuery, Change, JobWrite, Location, Query, Store, Table};
use super::{admin, backup, maintenance, metrics};
use crate::fleet::protocol::{Heartbeat, LeaseStatus, Poll};
use crate::fleet::queue::{Event, Filter, Outcome, Record, State};
use crate::home::Home;
use crate::job::JobFile;
use crate::rules::policy::Capability;
use serde_json::{Value, json};
use std::sync::Arc;
use std::time::Duration;

struct Bench {
    store: Box<dyn Store>,
    folder: tempfile::TempDir,
}

fn open(folder: &tempfile::TempDir) -> Box<dyn Store> {
    let home = Home::open(folder.path().into()).unwrap();
    Location::Folder(home).serve(Arc::new(drop)).unwrap()
}

impl Bench {
    fn new() -> Bench {
        let folder = tempfile::tempdir().unwrap();
        let store = open(&folder);
        Bench { store, folder }
    }

    fn restart(self) -> Bench {
        let Bench { store, folder } = self;
        drop(store);
        let store = open(&folder);
        Bench { store, folder }
    }

    fn add_device(&self, name: &str) -> Account {
        let registry = self.store.registry();
        admin::create(
            registry,
            &Actor::hub(0),
            name,
            Role::Device(Grant::default()),
        )
        .unwrap();
        admin::find(registry, AccountKind::Device, name).unwrap().0
    }

    /// An empty batch with more keys at its top; gives the first id.
    fn submit(&self, recipients: Recipients, mut file: Value) -> String {
        file["type"] = "http.batch".into();
        file["input"] = json!({"requests": []});
        let file = JobFile::parse(file.to_string().as_bytes()).unwrap();
        let submission = Submission {
            retry_of: None,
            file: &file,
            recipients,
            id: None,
        };
        let queued = jobs::submit(&*self.store, &Actor::hub(0), &submission);
        queued.unwrap().id.unwrap()
    }

    fn claim(&self, device: &Account, key: &str, now: u64) -> Option<String> {
        let mut poll = Poll::default();
        poll.claim.push_str(key);
        poll.report.capabilities.push(Capability::Http);
        let poller = PollingDevice::new(device, &poll);
        let dispatcher = Dispatcher {
            store: &*self.store,
            reservations: &Reservations::default(),
            devices: &Default::default(),
        };
        match dispatcher.claim(&Actor::hub(now), &poller).unwrap() {
            Claimed::Job(job) => Some(job.id),
            Claimed::Nothing { .. } => None,
        }
    }

    fn finish(&self, id: &str) {
        let outcome = Outcome {
            results: Some(0),
            ..Outcome::new(State::Done)
        };
        claims::finish(
            &*self.store,
            &Actor::hub(1),
            self.job(id),
            outcome,
            &mut &b"[]"[..],
        )
        .unwrap();
    }

    fn job(&self, id: &str) -> Record {
        jobs::find(&*self.store, id).unwrap()
    }
}

#[test]
fn a_line_that_a_device_cannot_claim_from_hides_no_other_job() {
    let bench = Bench::new();
    let device = bench.add_device("a");
    let labelled = bench.submit(Recipients::AnyDevice, json!({"labels": ["gpu"]}));
    let overdue = bench.submit(Recipients::AnyDevice, json!({"expiresInMs": 5}));
    let plain = bench.submit(Recipients::AnyDevice, json!({}));
    assert_eq!(bench.claim(&device, "k", 5), Some(plain));
    assert_eq!(bench.claim(&device, "l", 5), None);
    assert_eq!(bench.job(&labelled).state, State::Queued);
    assert!(bench.job(&overdue).has_expired);
}

#[test]
fn in_an_older_store_the_entry_of_an_approved_request_is_the_approvals() {
    let bench = Bench::new();
    let (registry, actor) = (bench.store.registry(), Actor::hub(0));
    let key = bench.add_device("a").key();
    let found = registry.get::<Value>(Table::Accounts, &key).unwrap();
    let mut account = found.value.clone().unwrap();
    account
        .as_object_mut()
        .unwrap()
        .remove("approvedEntries")
        .unwrap();
    account["allowlist"] = json!(["x.test", "x.test:22", "y.test"]);
    let mut change = Change::default();
    change.put(&found, &account);
    for (id, host, state) in [("1", "x.test", "approved"), ("2", "y.test", "pending")] {
        let request = json!({"host": host, "ports": [80], "state": state, "count": 1});
        let stored = json!({"id": id, "device": "a", "request": request, "byMachine": false});
        change.put(&registry.get(Table::Requests, id).unwrap(), &stored);
    }
    registry.commit(&change).unwrap();
    requests::decide(registry, &actor, "1", RequestAction::Deny).unwrap();
    requests::decide(registry, &actor, "2", RequestAction::Deny).unwrap_err();
    let (device, _) = admin::find(registry, AccountKind::Device, "a").unwrap();
    assert_eq!(device.device_grant().allowlist_text(), "x.test:22,y.test");
}

#[test]
fn polls_at_the_same_moment_get_each_job_once_and_one_job_for_a_key() {
    let bench = Bench::new();
    let device = bench.add_device("a");
    for _ in 0..12 {
        bench.submit(Recipients::AnyDevice, json!({}));
    }
    let claim_all = || Vec::from_iter((0..8).map(|key| bench.claim(&device, &key.to_string(), 0)));
    let claimed = std::thread::scope(|scope| {
        let polls = [(); 4].map(|()| scope.spawn(claim_all));
        polls.map(|poll| poll.join().unwrap())
    });
    assert!(claimed.iter().all(|jobs| *jobs == claimed[0]));
    let running = bench
        .store
        .jobs(&Query::all(Filter::in_state(State::Running)));
    assert_eq!(running.unwrap().len(), 8);
}

#[test]
fn a_commit_on_a_stale_record_changes_and_logs_nothing() {
    let bench = Bench::new();
    let id = bench.submit(Recipients::AnyDevice, json!({}));
    let mut stale = bench.job(&id);
    bench.claim(&bench.add_device("a"), "k", 0).unwrap();
    let logged = || {
        bench
            .store
            .registry()
            .audit(&AuditQuery::first(99))
            .unwrap()
            .len()
    };
    let before = logged();
    stale.apply(Event::Cancel, 0).unwrap();
    let change = Change::logged(Actor::hub(0).did("job.cancel", &id));
    let refusal = bench
        .store
        .commit(vec![JobWrite::update(&mut stale)], &change);
    assert!(matches!(refusal, Err(store::Error::Conflict)));
    assert_eq!((bench.job(&id).state, logged()), (State::Running, before));
}

#[test]
fn of_two_copies_of_a_claim_the_first_to_take_it_over_keeps_it() {
    let bench = Bench::new();
    let device = bench.add_device("a");
    let id = bench.submit(Recipients::AnyDevice, json!({}));
    bench.claim(&device, "copied", 0).unwrap();
    let take_over = |new_keys: &[&str]| {
        let heartbeat = Heartbeat {
            claim: "copied".into(),
            new_keys: new_keys.iter().map(|&key| key.into()).collect(),
            progress: None,
        };
        claims::heartbeat(&*bench.store, &device, &id, &heartbeat, 0).unwrap()
    };
    assert_eq!(take_over(&["first"]), LeaseStatus::Held);
    assert_eq!(
        take_over(&["first"]),
        LeaseStatus::Held,
        "the answer was lost"
    );
    assert_eq!(take_over(&["second"]), LeaseStatus::Lost);
    assert_eq!(take_over(&["first", "after a restart"]), LeaseStatus::Held);
}

#[test]
fn a_revoked_devices_jobs_are_canceled_as_they_come_to_wait_and_reach_no_namesake() {
    let bench = Bench::new();
    let old = bench.add_device("a");
    let [running, queued] =
        [(); 2].map(|()| bench.submit(Recipients::Device("a".into()), json!({})));
    bench.claim(&old, "k", 0).unwrap();
    admin::revoke_device(bench.store.registry(), &Actor::hub(0), "a").unwrap();
    let namesake = bench.add_device("a");
    assert_eq!(bench.claim(&namesake, "k", 0), None);
    assert_eq!(bench.job(&queued).state, State::Canceled);

    let much_later = 1_000_000;
    maintenance::withdraw(&*bench.store, much_later).unwrap();
    maintenance::lapse(&*bench.store, much_later, Duration::ZERO).unwrap();
    maintenance::withdraw(&*bench.store, much_later).unwrap();
    assert_eq!(bench.job(&running).state, State::Canceled);
}

#[test]
fn a_group_that_a_crash_cut_short_is_gone_after_a_restart() {
    let bench = Bench::new();
    let [kept, cut] = [(); 2].map(|()| bench.submit(Recipients::AnyDevice, json!({})));
    let notes = bench.folder.path().join("hub/unfinished");
    std::fs::create_dir(&notes).unwrap();
    let never_stored = "0".repeat(16);
    std::fs::write(notes.join(&cut), json!([cut, never_stored]).to_string()).unwrap();
    let jobs = bench
        .restart()
        .store
        .jobs(&Query::all(Filter::default()))
        .unwrap();
    assert_eq!(Vec::from_iter(jobs.into_iter().map(|job| job.id)), [kept]);
}

#[test]
fn finished_jobs_stay_counted_and_logged_after_keep_days() {
    let bench = Bench::new();
    let id = bench.submit(Recipients::AnyDevice, json!({}));
    bench.claim(&bench.add_device("a\"b"), "k", 0).unwrap();
    bench.finish(&id);
    maintenance::remove_old(&*bench.store, 1000, Duration::from_secs(1)).unwrap();
    assert_eq!(bench.job(&id).state, State::Done);
    maintenance::remove_old(&*bench.store, 1001, Duration::from_secs(1)).unwrap();
    let bench = bench.restart();
    let text = metrics::text(&*bench.store, 0).unwrap();
    for line in [
        "si_agent_jobs{state=\"done\"} 0",
        "si_agent_jobs_finished_total{type=\"http.batch\",state=\"done\"} 1",
        "si_agent_device_online{device=\"a\\\"b\"} 0",
    ] {
        assert!(text.lines().any(|it| it == line), "{line} in {text}");
    }
    let log = bench
        .store
        .registry()
        .audit(&AuditQuery::first(99))
        .unwrap();
    let actions = Vec::from_iter(log.iter().map(|(_, entry)| &entry.action));
    assert_eq!(
        actions,
        [
            "job.submit",
            "device.add",
            "job.claim",
            "job.finish",
            "job.remove"
        ]
    );
}

#[test]
fn an_export_that_is_cut_or_changed_anywhere_leaves_the_store_empty() {
    let bench = Bench::new();
    let id = bench.submit(Recipients::AnyDevice, json!({}));
    bench.claim(&bench.add_device("a"), "k", 0).unwrap();
    bench.finish(&id);
    let mut whole = Vec::new();
    backup::export(bench.store.registry(), &mut whole).unwrap();

    let folder = tempfile::tempdir().unwrap();
    let home = Home::open(folder.path().into()).unwrap();
    let empty = Location::Folder(home)
        .registry(store::Purpose::Write)
        .unwrap();
    let import = |file: &[u8]| backup::import(&*empty, &Actor::hub(0), file, false);
    // The first ten bytes are gzip's header, of which not all matter.
    for at in (10..whole.len())
        .step_by(23)
        .chain(whole.len() - 8..whole.len())
    {
        let mut changed = whole.clone();
        changed[at] ^= 0x55;
        for file in [&whole[..at], &changed] {
            assert!(
                matches!(import(file), Err(store::Error::BadBackup { .. })),
                "{at}"
            );
        }
    }
    assert!(import(&[&whole[..], b"x"].concat()).is_err());
    assert_eq!(import(&whole).unwrap().jobs, 1);
    assert!(matches!(import(&whole), Err(store::Error::NotEmpty)));
}
