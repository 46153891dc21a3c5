//! The routes with which people and their programs work the queue.

use crate::base::json::OrderedObject;
use crate::base::json_input::choose;
use crate::base::{clock, crypto};
use crate::fleet::hub::account::Scope;
use crate::fleet::hub::error::{Error, retry_on_conflict};
use crate::fleet::hub::jobs::{self, Recipients, Submission};
use crate::fleet::hub::server::call::{Call, require};
use crate::fleet::hub::server::reply::{Answer, Rejection, Reply};
use crate::fleet::hub::store::{Blob, Query};
use crate::fleet::protocol::{JobPage, Queued, account_name};
use crate::fleet::queue::{Filter, JobError, Record, State, Summary};
use crate::job::{self, JobFile, Kind, options};
use crate::results::export::{Export, Format};
use crate::results::journal::Shape;
use serde_json::json;
use std::io::{Read, Write};

pub fn submit(call: &mut Call) -> Answer {
    let body = call.body(job::MAX_FILE_BYTES)?;
    let mut file = JobFile::parse(&body).map_err(|why| Rejection::new(400, why))?;
    drop(body);
    if let Some(label) = call.query("label", options::label)? {
        file = with_label(&file, label)?;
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

/// The label goes into the file, so that a retry has it too.
fn with_label(file: &JobFile, label: String) -> Answer<JobFile> {
    let mut labels = file.options.labels.clone();
    labels.insert(label);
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
    let mut queued = Queued::default();
    if let Some((file, retry_of)) = plan.job {
        let recipients = record
            .target
            .map_or(Recipients::AnyDevice, Recipients::Device);
        let submission = Submission {
            retry_of: Some(retry_of),
            ..submission(call, &file, recipients)
        };
        queued = jobs::submit(call.store(), &call.actor(), &submission).map_err(as_bad_device)?;
    }
    queued.warnings = plan.warnings;
    Ok(Reply::json(
        if queued.id.is_some() { 201 } else { 200 },
        &queued,
    ))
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
    let query = Query {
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
    Ok(Reply::json(200, &summary(call, &find(call)?)?))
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
    let record = find(call)?;
    record.results()?;
    let open = || jobs::blob(call.store(), &record.id, Blob::Results);
    let (content_type, columns) = match format.unwrap_or(Format::Json) {
        Format::Json => return Ok(Reply::stored(open()?)),
        Format::Ndjson => ("application/x-ndjson", None),
        Format::Csv => (
            "text/csv; charset=utf-8",
            Some(jobs::columns(call.store(), &record)?),
        ),
    };
    let shape = Shape::of(record.demand.kind);
    let convert = move |results: Box<dyn Read>, out: &mut dyn Write| {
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
    let mut summary = Summary::of(record);
    if record.state == State::Queued {
        let cache = &call.hub.device_cache;
        summary.waiting_for = cache.waiting_for(call.hub.registry(), record, clock::now())?;
    }
    Ok(summary)
}
