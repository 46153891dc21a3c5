//! The routes with which devices claim jobs and hand them back.

use crate::base::clock;
use crate::base::gaps::GapKind;
use crate::base::json_input::choose;
use crate::fleet::hub::claims::{self, Claimed, Dispatcher, PollingDevice};
use crate::fleet::hub::jobs;
use crate::fleet::hub::server::call::{self, Call};
use crate::fleet::hub::server::reply::{Answer, Rejection, Reply};
use crate::fleet::hub::server::waiters::Wakeup;
use crate::fleet::hub::store::Blob;
use crate::fleet::protocol::{Heartbeat, HeartbeatAnswer, JobWarnings, Lease, MAX_WAIT_MS};
use crate::fleet::protocol::{JobMissing, LeaseStatus, Poll, PollAnswer};
use crate::fleet::queue::folder::is_id;
use crate::fleet::queue::{DeviceReport, MAX_WARNINGS, Outcome, Record, State};
use crate::net::server::Framing;
use crate::rules::policy::Capability;
use serde_json::json;
use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// This is more than a batch of 2,000 bodies of 5 MB can come to.
const MAX_RESULT_BYTES: u64 = 64 << 30;
const MAX_REPORT_BYTES: usize = 128 * 1024;
/// For a warning, or the detail of a gap.
const MAX_MESSAGE_CHARS: usize = 1000;

pub fn poll(call: &mut Call) -> Answer {
    let poll: Poll = call.json()?;
    if size_of_report(&poll.report) + poll.run.len() > MAX_REPORT_BYTES {
        return Err(Rejection::new(400, "the report is too long"));
    }
    if !poll.holding.iter().all(|id| is_id(id)) {
        return Err(Rejection::new(400, "holding: give the ids of jobs"));
    }
    let hub = call.hub;
    // The permit is for the first try only. A poll that is woken for a job does not queue behind
    // idle ones.
    let mut permit = Some(hub.poll_permits.take()?);
    hub.device_cache
        .note_call(call.store(), &call.account, Some(&poll), clock::now());
    let deadline = Instant::now() + Duration::from_millis(poll.wait_ms.min(MAX_WAIT_MS));
    let mut woken_for: Option<Wakeup> = None;
    loop {
        let poller = Arc::new(PollingDevice::new(&call.account, &poll));
        // The poll joins the waiters before it tries to claim, so that a job which arrives in
        // between is not missed.
        let waiter = hub.waiters.join(poller.clone());
        let dispatcher = Dispatcher {
            store: call.store(),
            reservations: &hub.reservations,
            devices: &hub.device_cache,
        };
        let passed_over = match dispatcher.claim(&call.actor(), &poller)? {
            Claimed::Nothing { passed_over } => passed_over,
            Claimed::Job(job) => {
                if let Some(wakeup) = woken_for {
                    wakeup.settle(&poller, Some(&job));
                }
                return Ok(hand_out(call, *job, poll.claim));
            }
        };
        drop(permit.take());
        if let Some(wakeup) = woken_for.take() {
            wakeup.settle(&poller, None);
        }
        let slot = hub.held_polls.take(1);
        // Any device backs off from this answer, and still gets its jobs at its next poll.
        if poll.wait_ms > 0 && slot.total > hub.limits.held_polls {
            return Err(Rejection::new(
                503,
                "the hub holds as many polls as it has room for",
            ));
        }
        woken_for = waiter.wait(deadline);
        // A job given to a device that has gone would sit out its lease, and a command would then fail.
        if woken_for.is_none() || !call.request.is_connected() {
            let blocked = claims::blocked(call.store(), &poller, &passed_over)?;
            return Ok(Reply::json(200, &PollAnswer { job: None, blocked }));
        }
        call.account = call::authenticate(hub, call.request)?;
    }
}

fn size_of_report(report: &DeviceReport) -> usize {
    let names = report.features.iter().chain(&report.secrets);
    let texts = names.chain([&report.version, &report.platform]);
    let hosts = report.allowlist.iter().flatten();
    let of_hosts: usize = hosts.map(|entry| entry.to_string().len() + 1).sum();
    texts.map(|text| text.len() + 1).sum::<usize>() + of_hosts + report.capabilities.len()
}

fn hand_out(call: &Call, job: Record, claim: String) -> Reply {
    let lease = Lease {
        id: job.id,
        kind: job.demand.kind,
        claim,
        lease_seconds: call.hub.lease.as_secs(),
        allowlist: call
            .account
            .grant()
            .and_then(|grant| grant.allowlist.clone()),
        browser: is_browser_granted(call),
        submitted: Some(job.created_at),
        retry_of: job.retry_of.map(|earlier| earlier.id),
    };
    let answer = PollAnswer {
        job: Some(lease),
        blocked: Vec::new(),
    };
    Reply::json(200, &answer)
}

fn is_browser_granted(call: &Call) -> bool {
    let grant = call.account.grant();
    grant.is_some_and(|grant| grant.capabilities.contains(&Capability::Browser))
}

/// The job in the path, if the caller's claim is its latest.
fn held(call: &Call, claim: &str) -> Answer<Record> {
    Ok(claims::held(
        call.store(),
        &call.account,
        &call.subject,
        claim,
    )?)
}

pub fn input(call: &mut Call) -> Answer {
    let job = held(call, &call.request.parameter("claim").unwrap_or_default())?;
    Ok(Reply::stored(jobs::blob(
        call.store(),
        &job.id,
        Blob::Input,
    )?))
}

pub fn heartbeat(call: &mut Call) -> Answer {
    let mut heartbeat: Heartbeat = call.json()?;
    if let Some(progress) = &mut heartbeat.progress {
        progress.warnings.truncate(MAX_WARNINGS);
        progress
            .warnings
            .iter_mut()
            .chain(&mut progress.waiting_for)
            .for_each(shorten);
    }
    let (device, now) = (&call.account, clock::now());
    call.hub
        .device_cache
        .note_call(call.store(), device, None, now);
    let standing = claims::heartbeat(call.store(), device, &call.subject, &heartbeat, now)?;
    let answer = HeartbeatAnswer {
        standing,
        allowlist: device.grant().and_then(|grant| grant.allowlist.clone()),
        browser: is_browser_granted(call),
        rekeyed: standing != LeaseStatus::Lost && !heartbeat.new_keys.is_empty(),
    };
    Ok(Reply::json(200, &answer))
}

pub fn warnings(call: &mut Call) -> Answer {
    let JobWarnings {
        claim,
        mut warnings,
    } = call.json()?;
    warnings.iter_mut().for_each(shorten);
    claims::add_job_warnings(
        call.store(),
        &call.account,
        &call.subject,
        &claim,
        &warnings,
    )?;
    Ok(Reply::json(200, &json!({"id": call.subject})))
}

pub fn missing(call: &mut Call) -> Answer {
    let JobMissing { claim, mut missing } = call.json()?;
    let mut kinds = BTreeSet::new();
    for gap in &mut missing.gaps {
        shorten(&mut gap.detail);
        let is_new_kind = gap.kind != GapKind::Other && kinds.insert(gap.kind);
        if !is_new_kind || gap.count == 0 || gap.detail.trim().is_empty() {
            let why = "gaps: give one for each known kind, with a count and a detail";
            return Err(Rejection::new(400, why));
        }
    }
    let (device, id) = (&call.account, &call.subject);
    claims::announce_missing(call.store(), device, id, &claim, &missing)?;
    Ok(Reply::json(200, &json!({"id": id})))
}

fn shorten(text: &mut String) {
    if let Some((cut, _)) = text.char_indices().nth(MAX_MESSAGE_CHARS) {
        text.truncate(cut);
    }
}

pub fn upload(call: &mut Call) -> Answer {
    let Framing::Length(length @ ..=MAX_RESULT_BYTES) = call.request.framing else {
        return Err(Rejection::new(
            413,
            "results need a Content-Length of at most 64 GB",
        ));
    };
    let state = call.query("state", |text| choose(text, &State::ENDED, State::name))?;
    let Some(state) = state.filter(|&state| state != State::Done || length > 0) else {
        return Err(Rejection::new(400, "give a state; a done job has results"));
    };
    let job = held(call, &call.request.parameter("claim").unwrap_or_default())?;
    // A crawl has more items at its end than it had when it was submitted.
    let items = call.number("items")?;
    let outcome = Outcome {
        error: call.request.parameter("error"),
        results: (length > 0).then_some(items.unwrap_or(job.items)),
        item_errors: call.number("itemErrors")?.unwrap_or(0),
        http_errors: call.number("httpErrors")?.unwrap_or(0),
        rows: call.number("rows")?,
        exit_code: call.number("exitCode")?,
        timed_out: call.query("timedOut", str::parse)?,
        ..Outcome::new(state)
    };
    let (id, actor, store) = (job.id.clone(), call.actor(), call.store());
    match claims::finish(store, &actor, job, outcome, call.request) {
        // The client's upload broke off. The connection sends the fitting answer, and the log need
        // not hear of it.
        Err(error) if call.request.failure.is_some() => Err(Rejection::new(400, error)),
        finished => {
            finished?;
            Ok(Reply::json(200, &json!({"id": id})))
        }
    }
}
