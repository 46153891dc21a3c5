//! The routes with which people and their programs work the queue.

use crate::base::json::OrderedObject;
use crate::base::json_input::choose;
use crate::base::{clock, crypto};
use crate::fleet::hub::account::Scope;
use crate::fleet::hub::error::{Error, retry_on_conflict};
use crate::fleet::hub::jobs::{self, Recipients, Submission};
use crate::fleet::hub::server::call::{self, Call, require};
use crate::fleet::hub::server::reply::{Answer, Rejection, Reply};
use crate::fleet::hub::store::{Blob, Query};
use crate::fleet::protocol::{JobPage, Queued, account_name};
use crate::fleet::queue::{Filter, JobError, Record, State, Summary};
use crate::job::{self, JobFile, Kind, options};
use crate::results::export::{Export, Format};
use crate::results::journal::Shape;
use serde_json::json;
use std::io::{Read, Write};
use std::time::{Duration, Instant};

/// This is within the minute after which a proxy usually gives a call up.
const MAX_WAIT_SECONDS: f64 = 50.0;
/// A notice can be lost while the database is away, and a caller can leave or be revoked.
const LOOK_AGAIN_AFTER: Duration = Duration::from_secs(2);

pub fn submit(call: &mut Call) -> Answer {
    let body = call.body(job::MAX_FILE_BYTES)?;
    let mut file = JobFile::parse(&body).map_err(|why| Rejection::new(400, why))?;
    drop(body);
    let labels = labels_in_query(call)?;
    if !labels.is_empty() {
        file = with_labels(&file, &labels)?;
    }
    require_right_to_submit(call, file.job.kind())?;
    let recipients = match (call.switch("all")?, call.query("device", account_name)?) {
        (true, Some(_)) => return Err(Rejection::new(400, "give either all=true or a device")),
        (true, None) => Recipients::EveryDevice,
        (false, named) => {
            let name = named.or(file.options.device.clone());
            name.map_or(Recipients::AnyDevice, Recipients::Device)
        }
    };
    let submission = submission(call, &file, recipients);
    if call.switch("check")? {
        jobs::targets(call.hub.registry(), &submission).map_err(as_bad_device)?;
        return Ok(Reply::json(200, &json!({"warnings": file.warnings})));
    }
    let queued = jobs::submit(call.store(), &call.actor(), &submission).map_err(as_bad_device)?;
    Ok(Reply::json(201, &queued))
}

/// An empty one is refused: an unset variable in a script must not send a job to any device.
fn labels_in_query(call: &Call) -> Answer<options::Labels> {
    let given = call
        .request
        .parameters()
        .filter(|(name, _)| name == "label");
    let labels: Result<_, _> = given.map(|(_, value)| options::label(&value)).collect();
    labels.map_err(|why| Rejection::new(400, format!("label: {why}")))
}

/// The labels go into the file, so that a retry has them too.
fn with_labels(file: &JobFile, labels: &options::Labels) -> Answer<JobFile> {
    let labels = labels | &file.options.labels;
    let text = set_labels(&file.text, &labels).map_err(|why| Rejection::new(400, why))?;
    JobFile::parse(text.as_bytes()).map_err(|why| Rejection::new(400, why))
}

fn set_labels(file: &str, labels: &options::Labels) -> serde_json::Result<String> {
    let mut members = OrderedObject::parse(file)?;
    members.set("labels", labels)?;
    members.to_pretty()
}

pub fn retry(call: &mut Call) -> Answer {
    let record = find(call)?;
    require_right_to_submit(call, record.demand.kind)?;
    let plan = jobs::plan_retry(call.store(), &record, call.switch("all")?)?;
    let is_check = call.switch("check")?;
    let warnings = plan.warnings;
    let Some((file, retry_of)) = plan.job else {
        return Ok(Reply::json(
            200,
            &json!({"canRetry": false, "warnings": warnings}),
        ));
    };
    let recipients = record
        .target
        .map_or(Recipients::AnyDevice, Recipients::Device);
    let submission = Submission {
        retry_of: Some(retry_of),
        ..submission(call, &file, recipients)
    };
    if is_check {
        jobs::targets(call.hub.registry(), &submission).map_err(as_bad_device)?;
        return Ok(Reply::json(
            200,
            &json!({"canRetry": true, "warnings": warnings}),
        ));
    }
    let queued = jobs::submit(call.store(), &call.actor(), &submission).map_err(as_bad_device)?;
    // The retry is queued whatever becomes of the link to it.
    if let Some(retry) = &queued.id
        && let Err(error) = jobs::note_retry(call.store(), &record.id, retry)
    {
        log::warn!(
            "cannot link job {} to its retry {retry}: {error}",
            record.id
        );
    }
    Ok(Reply::json(201, &Queued { warnings, ..queued }))
}

fn require_right_to_submit(call: &Call, kind: Kind) -> Answer<()> {
    match kind {
        Kind::Exec => require(&call.account, Scope::WriteAgents),
        _ => Ok(()),
    }
}

fn submission<'a>(call: &Call, file: &'a JobFile, recipients: Recipients) -> Submission<'a> {
    let key = call.request.head.header("idempotency-key");
    let key = key.filter(|key| !key.is_empty());
    let id = key.map(|key| jobs::id_for_key(&call.account, key));
    Submission {
        file,
        recipients,
        id,
        retry_of: None,
    }
}

/// An unknown device in a submission is a bad request, not a 404.
fn as_bad_device(error: Error) -> Rejection {
    match error {
        Error::NoAccount { .. } => Rejection::new(400, format!("device: {error}")),
        error => error.into(),
    }
}

pub fn list(call: &mut Call) -> Answer {
    let limit = call.limit()?;
    let ended_within = call.query("endedWithin", clock::duration)?;
    let query = Query {
        find: call.query("find", options::name)?,
        without_canceled: call.switch("withoutCanceled")?,
        ended_since: ended_within.map(|time| clock::now().saturating_sub(time.as_millis() as u64)),
        after: call.number("after")?,
        newest_first: call.wants_newest_first()?,
        limit: limit + 1,
        ..Query::all(filter(call)?)
    };
    let mut records = call.store().jobs(&query)?;
    let next = (records.len() > limit).then(|| records[limit - 1].sequence.to_string());
    records.truncate(limit);
    let visible = records.iter().filter(|record| may_see(call, record));
    let jobs = visible
        .map(|record| summary(call, record))
        .collect::<Answer<_>>()?;
    Ok(Reply::json(200, &JobPage { jobs, next }))
}

fn filter(call: &Call) -> Answer<Filter> {
    let own_name = call.device().map(|device| device.name.clone());
    Ok(Filter {
        state: call.query("state", |text| choose(text, &State::ALL, State::name))?,
        kind: call.query("type", |text| choose(text, &Kind::ALL, Kind::name))?,
        name: call.query("name", options::name)?,
        group: call.query("group", group_id)?,
        device: own_name.or(call.query("device", account_name)?),
        only_trouble: call.switch("trouble")?,
    })
}

fn group_id(text: &str) -> Result<String, &'static str> {
    let id = text.trim().to_ascii_lowercase();
    if !crypto::is_hex(&id) {
        return Err("not the id of a group");
    }
    Ok(id)
}

pub fn show(call: &mut Call) -> Answer {
    let wait = call.query("wait", time_to_wait)?;
    let mut record = find(call)?;
    if let Some(time) = wait.filter(|_| !record.state.has_ended()) {
        record = await_end(call, &record.id, Instant::now() + time)?;
    }
    Ok(Reply::json(200, &summary(call, &record)?))
}

fn time_to_wait(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok().filter(|seconds: &f64| *seconds >= 0.0);
    let seconds = seconds.ok_or("give a number of seconds")?;
    Ok(Duration::from_secs_f64(seconds.min(MAX_WAIT_SECONDS).abs()))
}

/// The job once it has ended, or else as it is at the deadline. It does not wait on a hub that needs
/// its connections for others.
fn await_end(call: &mut Call, id: &str, deadline: Instant) -> Answer<Record> {
    let hub = call.hub;
    let slot = hub.held_polls.take(1);
    let has_room = slot.total <= hub.limits.held_polls;
    // It watches before it reads, so that an end in between is not missed.
    let watcher = hub.watchers.watch(id);
    call.subject = id.into();
    loop {
        let record = find(call)?;
        let left = deadline.saturating_duration_since(Instant::now());
        if record.state.has_ended() || left.is_zero() || !has_room || !call.request.is_connected() {
            return Ok(record);
        }
        watcher.wait(left.min(LOOK_AGAIN_AFTER));
        call.account = call::authenticate(hub, call.request)?;
    }
}

/// A job's file may hold credentials, so reading it needs the scopes that submitting it needs.
pub fn input(call: &mut Call) -> Answer {
    let record = find(call)?;
    require_right_to_submit(call, record.demand.kind)?;
    Ok(Reply::stored(jobs::blob(
        call.store(),
        &record.id,
        Blob::Input,
    )?))
}

pub fn result(call: &mut Call) -> Answer {
    let format = call.query("format", |text| choose(text, &Format::ALL, Format::name))?;
    let format = format.unwrap_or(Format::Json);
    let has_bom = call.switch("bom")?;
    if has_bom && format != Format::Csv {
        return Err(Rejection::new(400, "bom: goes with format=csv"));
    }
    let record = find(call)?;
    record.results()?;
    if let Some(characters) = call.number("excerpt")? {
        if record.demand.kind != Kind::Exec || format != Format::Json {
            return Err(Rejection::new(
                400,
                "excerpt: is for a command's result, as JSON",
            ));
        }
        let excerpt = jobs::excerpt_of_command(call.store(), &record, characters)?;
        return Ok(Reply::json(200, &excerpt));
    }
    let open = || jobs::blob(call.store(), &record.id, Blob::Results);
    let (content_type, columns) = match format {
        Format::Json => return Ok(Reply::stored(open()?)),
        Format::Ndjson => ("application/x-ndjson", None),
        Format::Csv => (
            "text/csv; charset=utf-8",
            Some(jobs::columns(call.store(), &record)?),
        ),
    };
    let shape = Shape::of(record.demand.kind);
    let convert = move |results: Box<dyn Read>, out: &mut dyn Write| {
        if has_bom {
            out.write_all("\u{feff}".as_bytes())?;
        }
        let mut export = match columns.clone() {
            Some(columns) => Export::csv(out, shape, columns, false),
            None => Export::ndjson(out, shape),
        };
        export.add_all(results)?;
        // The warning of pages that failed says no more than the job's summary.
        export.finish().map(drop)
    };
    // HTTP/1.0, as a default nginx speaks it, has no other way to show that an answer was cut off.
    let mut length = None;
    if call.request.head.is_http_1_0 {
        let (results, _) = open()?;
        length = Some(Reply::measure(|out| convert(results, out))?);
    }
    let (results, _) = open()?;
    Ok(Reply::written(content_type, length, move |out| {
        convert(results, out)
    }))
}

/// Lets a client make the table itself, without the right to see the job's file.
pub fn columns(call: &mut Call) -> Answer {
    Ok(Reply::json(
        200,
        &jobs::columns(call.store(), &find(call)?)?,
    ))
}

pub fn cancel(call: &mut Call) -> Answer {
    let record = jobs::cancel(call.store(), &call.actor(), &call.subject)?;
    Ok(Reply::json(200, &summary(call, &record)?))
}

pub fn remove(call: &mut Call) -> Answer {
    let id = retry_on_conflict(|| {
        let record = jobs::find(call.store(), &call.subject)?;
        let id = record.id.clone();
        jobs::remove(call.store(), &call.actor(), &[record])?;
        Ok(id)
    })?;
    Ok(Reply::json(200, &json!({"id": id})))
}

fn find(call: &Call) -> Answer<Record> {
    let record = jobs::find(call.store(), &call.subject)?;
    if !may_see(call, &record) {
        return Err(JobError::unknown(&call.subject).into());
    }
    Ok(record)
}

/// A user sees every job, and a device only its own.
fn may_see(call: &Call, record: &Record) -> bool {
    call.device()
        .is_none_or(|device| record.belongs_to(&device.device_ref()))
}

fn summary(call: &Call, record: &Record) -> Answer<Summary> {
    let devices = &call.hub.device_cache;
    Ok(devices.summary(call.hub.registry(), record, clock::now())?)
}
