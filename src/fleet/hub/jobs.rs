//! Submits, finds, retries, cancels and removes a hub's jobs for its users. Checking their scopes
//! is left to the server.

use super::account::{Account, AccountKind};
use super::audit::Actor;
use super::error::{Error, Result, retry_on_conflict};
use super::store::{Blob, Change, Count, JobWrite, Query, Registry, Store, Table};
use super::{admin, matching};
use crate::base::crypto;
use crate::fleet::protocol::Queued;
use crate::fleet::queue::folder::ID_BYTES;
use crate::fleet::queue::retry::{self, Plan};
use crate::fleet::queue::{DeviceRef, Event, Filter, JobError, Record, RetryOf};
use crate::job::{Job, JobFile};
use crate::results::export::Columns;
use serde_json::{Map, Value};
use std::io::{BufReader, Read};

/// The key of the one document that counts the jobs which were removed.
const REMOVED_KEY: &str = "0";

/// A job's record names so many of its retries.
const MAX_RETRIES_NAMED: usize = 20;

/// Who may run a job.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Recipients {
    AnyDevice,
    Device(String),
    /// One job for each device that has the labels.
    EveryDevice,
}

pub struct Submission<'a> {
    pub file: &'a JobFile,
    pub recipients: Recipients,
    /// The id that an idempotency key gives the job, or the first job of a group.
    pub id: Option<String>,
    pub retry_of: Option<RetryOf>,
}

/// Derives a job's id from an idempotency key. A repeated submission then finds the first one in
/// the store, on whichever hub it arrives.
pub fn id_for_key(user: &Account, key: &str) -> String {
    crypto::sha256(format!("{} {key}", user.key()).as_bytes())[..ID_BYTES * 2].to_owned()
}

pub fn submit(store: &dyn Store, actor: &Actor, submission: &Submission) -> Result<Queued> {
    let file = submission.file;
    retry_on_conflict(|| {
        if let Some(id) = &submission.id
            && let Some(earlier) = store.jobs(&Query::id(id))?.pop()
        {
            return repeated(store, submission, earlier);
        }
        let records = new_records(store.registry(), actor, submission)?;
        let mut change = Change::default();
        for record in &records {
            let entry = actor.did("job.submit", &record.id);
            change.log(match &file.job {
                Job::Exec(exec) => entry.with(&exec.command),
                job => entry.with(job.kind().name()),
            });
        }
        let input = file.text.as_bytes();
        let writes = records
            .iter()
            .map(|record| JobWrite::Create { record, input });
        store.commit(writes.collect(), &change)?;
        Ok(queued(&records, file))
    })
}

/// The devices that a submission is for; `None` stands for any.
pub fn targets(registry: &dyn Registry, submission: &Submission) -> Result<Vec<Option<DeviceRef>>> {
    let devices = match &submission.recipients {
        Recipients::AnyDevice => return Ok(vec![None]),
        Recipients::Device(name) => vec![admin::find(registry, AccountKind::Device, name)?.0],
        Recipients::EveryDevice => {
            let labels = &submission.file.options.labels;
            let mut devices = admin::list(registry, AccountKind::Device)?;
            devices.retain(|device| {
                device
                    .grant()
                    .is_some_and(|it| labels.is_subset(&it.labels))
            });
            devices
        }
    };
    if devices.is_empty() {
        return Err(Error::NoDevices);
    }
    Ok(devices.iter().map(|it| Some(it.device_ref())).collect())
}

fn new_records(
    registry: &dyn Registry,
    actor: &Actor,
    submission: &Submission,
) -> Result<Vec<Record>> {
    let group = match submission.recipients {
        Recipients::EveryDevice => Some(crypto::random(ID_BYTES)?),
        _ => None,
    };
    let mut records = Vec::new();
    for target in targets(registry, submission)? {
        let id = match &submission.id {
            Some(id) if records.is_empty() => id.clone(),
            _ => crypto::random(ID_BYTES)?,
        };
        let mut record = Record::new(id, submission.file, target, actor.now);
        if record.target.is_none() {
            record.starts = matching::starts_of(&submission.file.job);
        }
        record.group = group.clone();
        record.retry_of = submission.retry_of.clone();
        record.submitted_by = Some(actor.name.clone());
        records.push(record);
    }
    Ok(records)
}

/// The answer that the first submission with this key got.
fn repeated(store: &dyn Store, submission: &Submission, earlier: Record) -> Result<Queued> {
    let recipients = match (&earlier.group, &earlier.target) {
        (Some(_), _) => Recipients::EveryDevice,
        (None, Some(name)) => Recipients::Device(name.clone()),
        (None, None) => Recipients::AnyDevice,
    };
    let stored = input(store, &earlier.id)?;
    if recipients != submission.recipients
        || !is_same_json(&stored, submission.file.text.as_bytes())
    {
        return Err(Error::KeyReused { id: earlier.id });
    }
    let records = match &earlier.group {
        None => vec![earlier],
        Some(_) => store.jobs(&Query::all(Filter {
            group: earlier.group,
            ..Filter::default()
        }))?,
    };
    Ok(queued(&records, submission.file))
}

/// Compares two job files as JSON, since a program may repeat a job with other spaces, or its keys
/// in another order.
fn is_same_json(a: &[u8], b: &[u8]) -> bool {
    let parse = |json| serde_json::from_slice::<Value>(json).ok();
    a.trim_ascii() == b.trim_ascii() || parse(a).is_some_and(|a| Some(a) == parse(b))
}

fn queued(records: &[Record], file: &JobFile) -> Queued {
    let in_group = records.iter().filter(|record| record.group.is_some());
    Queued {
        id: records.first().map(|record| record.id.clone()),
        ids: in_group.map(|record| record.id.clone()).collect(),
        group: records.first().and_then(|record| record.group.clone()),
        warnings: file.warnings.clone(),
    }
}

/// The job whose id starts with `typed`, which is hexadecimal.
pub fn find(store: &dyn Store, typed: &str) -> Result<Record> {
    Ok(JobError::only(typed, store.jobs(&Query::id(typed))?)?)
}

pub fn blob(store: &dyn Store, id: &str, blob: Blob) -> Result<(Box<dyn Read>, u64)> {
    let found = store.blob(id, blob)?;
    Ok(found.ok_or_else(|| JobError::unknown(id))?)
}

fn input(store: &dyn Store, id: &str) -> Result<Vec<u8>> {
    let (mut reader, _length) = blob(store, id, Blob::Input)?;
    let mut input = Vec::new();
    reader.read_to_end(&mut input)?;
    Ok(input)
}

/// What its results look like as a table.
pub fn columns(store: &dyn Store, record: &Record) -> Result<Columns> {
    let job = record.parse(&input(store, &record.id)?)?.job;
    Columns::of_ended(&job, || {
        let found = store.blob(&record.id, Blob::Results)?;
        Ok(found.map(|(results, _length)| results))
    })
}

pub fn plan_retry(store: &dyn Store, record: &Record, is_whole: bool) -> Result<Plan> {
    let input = input(store, &record.id)?;
    let open_results = || blob(store, &record.id, Blob::Results).map(|(results, _length)| results);
    retry::plan(record, &input, is_whole, open_results)
}

/// Links a job to one that tries it again.
pub fn note_retry(store: &dyn Store, id: &str, retry: &str) -> Result<()> {
    retry_on_conflict(|| {
        let mut record = find(store, id)?;
        if record.retried_by.iter().any(|known| known == retry) {
            return Ok(());
        }
        record.retried_by.push(retry.into());
        if record.retried_by.len() > MAX_RETRIES_NAMED {
            record.retried_by.remove(0);
        }
        Ok(store.commit(vec![JobWrite::update(&mut record)], &Change::default())?)
    })
}

/// A command's result with so many characters of each output, and `excerpt: true` if it had more.
pub fn excerpt_of_command(store: &dyn Store, record: &Record, characters: usize) -> Result<Value> {
    // Far more than a command's two outputs come to, so that no upload can fill the hub's memory.
    const MAX_BYTES: u64 = 128 << 20;
    let (stored, _length) = blob(store, &record.id, Blob::Results)?;
    let parsed = serde_json::from_reader(BufReader::new(stored.take(MAX_BYTES)));
    let mut result: Map<String, Value> = parsed.map_err(|why| record.damaged(why))?;
    for name in ["stdout", "stderr"] {
        if let Some(Value::String(output)) = result.get_mut(name)
            && let Some((cut, _)) = output.char_indices().nth(characters)
        {
            output.truncate(cut);
            result.insert("excerpt".into(), true.into());
        }
    }
    Ok(result.into())
}

pub fn cancel(store: &dyn Store, actor: &Actor, typed: &str) -> Result<Record> {
    retry_on_conflict(|| {
        let record = find(store, typed)?;
        let change = Change::logged(actor.did("job.cancel", &record.id));
        apply(store, record, Event::Cancel, actor.now, &change)
    })
}

/// Commits what an event makes of a job, along with `change`. An event that changes nothing
/// commits nothing.
pub fn apply(
    store: &dyn Store,
    before: Record,
    event: Event,
    now: u64,
    change: &Change,
) -> Result<Record> {
    let mut record = before.clone();
    record.apply(event, now)?;
    if record != before {
        store.commit(vec![JobWrite::update(&mut record)], change)?;
    }
    Ok(record)
}

/// Deletes ended jobs, and keeps them counted.
pub fn remove(store: &dyn Store, actor: &Actor, records: &[Record]) -> Result<()> {
    let found = store
        .registry()
        .get::<Vec<Count>>(Table::Totals, REMOVED_KEY)?;
    let mut removed = found.value.clone().unwrap_or_default();
    let mut change = Change::default();
    for record in records {
        record.check_ended()?;
        Count::add(&mut removed, record);
        change.log(actor.did("job.remove", &record.id));
    }
    change.put(&found, &removed);
    Ok(store.commit(records.iter().map(JobWrite::Remove).collect(), &change)?)
}

/// The jobs that ended and were removed since.
pub fn removed(registry: &dyn Registry) -> Result<Vec<Count>> {
    let found = registry.get(Table::Totals, REMOVED_KEY)?;
    Ok(found.value.unwrap_or_default())
}
