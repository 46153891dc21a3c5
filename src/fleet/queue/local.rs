//! The user's side of a device's own queue: submitting, listing, results, cancel and removal.
//! Picking jobs to run is left to `scheduler`.

use super::error::{Error, JobError};
use super::filter::Filter;
use super::folder::{Folder, ID_BYTES};
use super::outcome::State;
use super::record::{Event, Record, RetryOf};
use super::retry::{self, Plan};
use super::summary::Summary;
use super::waiting::{self, Waiting};
use crate::base::{clock, crypto};
use crate::home::requests::{self, Decision};
use crate::home::{Home, Settings, files};
use crate::job::JobFile;
use crate::results::export::Columns;
use crate::results::journal::{Journal, Shape};
use crate::rules::policy::AllowlistEntry;
use std::fs;
use std::io::Read;
use std::path::PathBuf;

pub(super) const JOURNAL: &str = "journal";
pub(super) const SNAPSHOT: &str = "snapshot.json";

pub struct LocalQueue {
    pub home: Home,
    pub(super) folder: Folder,
}

impl LocalQueue {
    pub fn new(home: &Home) -> LocalQueue {
        LocalQueue {
            home: home.clone(),
            folder: Folder::new(home.path().join("queue")),
        }
    }

    /// Queues a job, durably, and gives its id.
    pub fn submit(&self, file: &JobFile, retry_of: Option<RetryOf>) -> Result<String, Error> {
        self.home.migrate()?;
        let mut record = Record::new(crypto::random(ID_BYTES)?, file, None, clock::now());
        record.retry_of = retry_of;
        self.folder.create(&mut record, &mut file.text.as_bytes())?;
        Ok(record.id)
    }

    /// Lists jobs, oldest first.
    pub fn jobs(&self, filter: &Filter) -> Result<Vec<Summary>, Error> {
        let waiting = waiting::read(&self.waiting_path());
        let records = self.folder.all()?.into_iter();
        let wanted = records
            .map(|record| self.as_of_now(record))
            .filter(|record| filter.admits(record));
        Ok(wanted.map(|record| summary(&record, &waiting)).collect())
    }

    /// Here and below, `id` may be any unique start of an id.
    pub fn job(&self, id: &str) -> Result<Summary, Error> {
        let waiting = waiting::read(&self.waiting_path());
        Ok(summary(&self.record(id)?, &waiting))
    }

    pub fn input(&self, id: &str) -> Result<Vec<u8>, Error> {
        let path = self.folder.input(&self.record(id)?.id);
        Ok(fs::read(&path).map_err(files::about(&path))?)
    }

    pub fn results(&self, id: &str) -> Result<Box<dyn Read>, Error> {
        let record = self.record(id)?;
        let items = record.results()?;
        let path = self.folder.file(&record.id, JOURNAL);
        let journal = Journal::open(&path).map_err(Error::Results)?;
        let results = journal.into_results(Shape::of(record.demand.kind), items);
        let (document, _length) = results.map_err(Error::Results)?;
        Ok(Box::new(document))
    }

    pub fn columns(&self, id: &str) -> Result<Columns, Error> {
        let record = self.record(id)?;
        let job = record.parse(&self.input(&record.id)?)?.job;
        Columns::of_ended(&job, || self.results(&record.id).map(Some))
    }

    pub fn plan_retry(&self, id: &str, is_whole: bool) -> Result<Plan, Error> {
        let record = self.record(id)?;
        let input = self.input(&record.id)?;
        retry::plan(&record, &input, is_whole, || self.results(&record.id))
    }

    pub fn cancel(&self, id: &str) -> Result<Summary, Error> {
        self.home.migrate()?;
        let record = self.folder.update(&self.folder.find(id)?, |record| {
            expire_if_overdue(record);
            record.apply(Event::Cancel, clock::now())
        })?;
        Ok(Summary::of(&record))
    }

    pub fn remove(&self, id: &str) -> Result<(), Error> {
        self.home.migrate()?;
        let record = self.folder.update(&self.folder.find(id)?, |record| {
            expire_if_overdue(record);
            record.check_ended()
        })?;
        Ok(self.folder.remove(&record)?)
    }

    pub fn decide(&self, entry: &AllowlistEntry, decision: Decision) -> Result<(), Error> {
        let settings = Settings::load(&self.home).map_err(Error::Settings)?;
        let Some(allowlist) = &settings.allowlist else {
            log::warn!(
                "nothing was changed: this device has no allowlist, so it reaches every host"
            );
            return Ok(());
        };
        let covering = allowlist.iter().find(|listed| listed.covers(&entry.host));
        if let (Decision::Denied, Some(listed)) = (decision, covering) {
            let path = Settings::path(&self.home);
            log::warn!(
                "{listed} is still on the allowlist; take it out of {}",
                path.display()
            );
        }
        self.home.migrate()?;
        Ok(requests::decide(&self.home, &settings, entry, decision)?)
    }

    pub(super) fn waiting_path(&self) -> PathBuf {
        self.folder.root().join("waiting.json")
    }

    fn record(&self, typed: &str) -> Result<Record, Error> {
        let found = self.folder.read(&self.folder.find(typed)?)?;
        let record = found.ok_or_else(|| JobError::unknown(typed))?;
        Ok(self.as_of_now(record))
    }

    /// Adds what the stored record lacks: an expiry that is due, and the progress. The expiry is
    /// stored only by the agent, so that it also reports it.
    fn as_of_now(&self, mut record: Record) -> Record {
        expire_if_overdue(&mut record);
        if record.state == State::Running {
            let path = self.folder.file(&record.id, SNAPSHOT);
            record.snapshot = files::read_json(&path).ok().flatten();
        }
        record
    }
}

fn expire_if_overdue(record: &mut Record) {
    // A job that is not overdue refuses the event, and stays as it is.
    let _ = record.apply(Event::Expire, clock::now());
}

fn summary(record: &Record, waiting: &Waiting) -> Summary {
    let mut summary = Summary::of(record);
    let is_open = !record.state.has_ended();
    if is_open && let Some(explained) = waiting.get(&record.demand.local_line()) {
        summary.waiting_for = Some(explained.why.clone());
    }
    summary
}
