//! The calls with which users submit, list and manage a hub's jobs, and decide its network
//! requests.

use super::api::{Api, OutgoingCall};
use super::error::{Error, Result};
use crate::fleet::protocol::{JobPage, ListedRequest, Queued};
use crate::fleet::queue::{Filter, JobError, Summary};
use crate::home::requests::Decision;
use crate::job::{JobFile, Kind};
use crate::net::Payload;
use crate::net::http::Method;
use crate::results::export::Columns;
use crate::rules::policy::AllowlistEntry;
use serde::Deserialize;
use serde::de::IgnoredAny;
use std::io::Read;

/// The job that is sought is nearly always among the very newest.
const NEWEST_PER_PAGE: usize = 20;
/// Well within a call's time limit, and short enough to tell soon why a job must wait.
const WAIT_SECONDS: u64 = 10;

#[derive(Deserialize)]
pub struct ListedDevice {
    pub name: String,
    pub online: bool,
}

/// What was typed becomes part of a URL only if it could be an id.
fn job_path(id: &str, rest: &str) -> Result<String> {
    let id = id.trim().to_ascii_lowercase();
    if !crate::base::crypto::is_hex(&id) {
        return Err(Error::Job(JobError::unknown(&id)));
    }
    Ok(format!("jobs/{id}{rest}"))
}

impl Api {
    pub fn submit(&self, file: &JobFile, device: Option<&str>) -> Result<Queued> {
        let call = self.call(Method::POST, "jobs").with_any("device", device);
        call.within(None).send(Payload::Bytes(file.text.as_bytes()))
    }

    /// Queues one job for each device that has the file's labels.
    pub fn submit_group(&self, file: &JobFile) -> Result<Queued> {
        let call = self.call(Method::POST, "jobs").with("all", true);
        call.within(None).send(Payload::Bytes(file.text.as_bytes()))
    }

    /// Lists jobs, oldest first, fetching every page.
    pub fn jobs(&self, filter: &Filter) -> Result<Vec<Summary>> {
        let mut jobs = Vec::new();
        let mut after = None;
        loop {
            let page: JobPage = self.list(filter).with_any("after", after).fetch()?;
            jobs.extend(page.jobs);
            after = page.next;
            if after.is_none() {
                return Ok(jobs);
            }
        }
    }

    /// Lists jobs, newest first, and fetches no page after one with a job that `is_enough`.
    pub fn newest_jobs(
        &self,
        filter: &Filter,
        is_enough: impl Fn(&Summary) -> bool,
    ) -> Result<Vec<Summary>> {
        let mut jobs = Vec::new();
        let mut after = None;
        loop {
            let call = self.list(filter).with("order", "newest");
            let call = call.with("limit", NEWEST_PER_PAGE).with_any("after", after);
            let page: JobPage = call.fetch()?;
            let has_enough = page.jobs.iter().any(&is_enough);
            jobs.extend(page.jobs);
            after = page.next;
            if has_enough || after.is_none() {
                return Ok(jobs);
            }
        }
    }

    fn list(&self, filter: &Filter) -> OutgoingCall<'_> {
        self.call(Method::GET, "jobs")
            .with_any("state", filter.state)
            .with_any("type", filter.kind.map(Kind::name))
            .with_any("name", filter.name.as_ref())
            .with_any("group", filter.group.as_ref())
            .with_any("device", filter.device.as_ref())
            .with_any("trouble", filter.only_trouble.then_some(true))
    }

    /// Here and below, `id` may be any unique start of an id.
    pub fn job(&self, id: &str) -> Result<Summary> {
        self.call(Method::GET, job_path(id, "")?).fetch()
    }

    /// The job as soon as it has ended, or else as it is after a while.
    pub fn job_after_wait(&self, id: &str) -> Result<Summary> {
        let call = self.call(Method::GET, job_path(id, "")?);
        call.with("wait", WAIT_SECONDS).fetch()
    }

    pub fn input(&self, id: &str) -> Result<Vec<u8>> {
        self.read_all(self.call(Method::GET, job_path(id, "/input")?).download()?)
    }

    pub fn results(&self, id: &str) -> Result<Box<dyn Read>> {
        let response = self
            .call(Method::GET, job_path(id, "/result")?)
            .download()?;
        Ok(Box::new(response.body))
    }

    pub fn columns(&self, id: &str) -> Result<Columns> {
        self.call(Method::GET, job_path(id, "/columns")?).fetch()
    }

    pub fn retry(&self, id: &str, is_whole: bool) -> Result<Queued> {
        let call = self.call(Method::POST, job_path(id, "/retry")?);
        call.with("all", is_whole).within(None).fetch()
    }

    pub fn cancel(&self, id: &str) -> Result<Summary> {
        self.call(Method::POST, job_path(id, "/cancel")?).fetch()
    }

    pub fn remove(&self, id: &str) -> Result<()> {
        self.call(Method::DELETE, job_path(id, "")?)
            .fetch::<IgnoredAny>()?;
        Ok(())
    }

    pub fn devices(&self) -> Result<Vec<ListedDevice>> {
        #[derive(Deserialize)]
        struct Listed {
            devices: Vec<ListedDevice>,
        }
        Ok(self.call(Method::GET, "devices").fetch::<Listed>()?.devices)
    }

    pub fn requests(&self) -> Result<Vec<ListedRequest>> {
        #[derive(Deserialize)]
        struct Listed {
            requests: Vec<ListedRequest>,
        }
        Ok(self
            .call(Method::GET, "network-requests")
            .fetch::<Listed>()?
            .requests)
    }

    /// Decides the requests that the entry covers, of one device or of all. A refusal for one device
    /// does not keep the others from being decided.
    pub fn decide(
        &self,
        entry: &AllowlistEntry,
        decision: Decision,
        device: Option<&str>,
    ) -> Result<()> {
        let mut asked = self.requests()?;
        asked.retain(|asked| entry.covers(&asked.request.host));
        asked.retain(|asked| device.is_none() || asked.device.as_deref() == device);
        if asked.is_empty() {
            return Err(Error::NotAsked(entry.clone()));
        }
        let (action, port) = match decision {
            Decision::Approved => ("approve", entry.port),
            _ => ("deny", None),
        };
        let mut outcome = Ok(());
        for id in asked.into_iter().filter_map(|asked| asked.id) {
            let call = self.call(Method::POST, format!("network-requests/{id}/{action}"));
            match call.with_any("port", port).fetch() {
                Ok(decided) => log_decision(decided),
                Err(error) if !error.is_status(409) => return Err(error),
                Err(error) if outcome.is_err() => log::error!("{error}"),
                Err(error) => outcome = Err(error),
            }
        }
        outcome
    }
}

fn log_decision(decided: ListedRequest) {
    let state = decided.request.state;
    let device = decided.device.unwrap_or_default();
    log::info!("{} is {} for {device}", decided.request.host, state.name());
    if let (Decision::Approved, Some(note)) = (state, decided.note) {
        log::warn!("{note}");
    }
}
