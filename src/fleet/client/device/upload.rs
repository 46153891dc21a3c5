//! Sends an ended job to the hub: its refused hosts, its warnings, its gaps, and then its results.
//! Retrying is left to the caller.

use super::claim_store::ClaimStore;
use crate::fleet::client::api::Api;
use crate::fleet::client::error::Result;
use crate::fleet::protocol::{JobMissing, JobWarnings, Lease, RefusedHosts};
use crate::fleet::queue::{Missing, Outcome};
use crate::net::Payload;
use crate::net::http::Method;
use crate::results::journal::{self, Journal, Shape};
use serde::de::IgnoredAny;
use std::io::Read;
use std::time::Duration;

/// Keeps each call far below the body size that a proxy allows.
const HOSTS_PER_CALL: usize = 100;
/// The error travels in the URL, where a proxy allows about 8 KB.
const MAX_ERROR_BYTES: usize = 2000;
/// Results up to this size go from memory, and so on the connection that is open.
const SHORT_RESULTS_BYTES: u64 = 64 * 1024;

pub struct ResultUpload<'a> {
    pub api: &'a Api,
    pub store: &'a ClaimStore,
    pub lease: &'a Lease,
    /// The time limit of each call. With `None`, a call lasts for as long as data flows.
    pub time: Option<Duration>,
}

impl ResultUpload<'_> {
    pub fn send(&self, outcome: &Outcome) -> Result<()> {
        let Lease {
            id, claim, kind, ..
        } = self.lease;
        for hosts in self.store.refusals(id)?.chunks(HOSTS_PER_CALL) {
            let (claim, hosts) = (claim.clone(), hosts.to_vec());
            self.send_report("refusals", &RefusedHosts { claim, hosts })?;
        }
        if !outcome.warnings.is_empty() {
            let (claim, warnings) = (claim.clone(), outcome.warnings.clone());
            self.send_report("warnings", &JobWarnings { claim, warnings })?;
        }
        if let Some(missing) = &outcome.missing {
            self.send_missing(missing)?;
        }
        let Some(items) = outcome.results else {
            return self.upload(outcome, Payload::Bytes(&[]));
        };
        let journal = Journal::open(&self.store.file(id, "journal"));
        match journal.and_then(|journal| journal.into_results(Shape::of(*kind), items)) {
            Ok((mut results, ..=SHORT_RESULTS_BYTES)) => {
                let mut bytes = Vec::new();
                results.read_to_end(&mut bytes)?;
                self.upload(outcome, Payload::Bytes(&bytes))
            }
            Ok((mut results, length)) => {
                self.upload(outcome, Payload::Stream(&mut results, length))
            }
            Err(journal::Error::Io(error)) => Err(error.into()),
            Err(damage) => {
                let why = format!("its results were damaged on the device ({damage})");
                log::error!("job {id} ({}) failed: {why}", kind.name());
                self.upload(&Outcome::failed(why), Payload::Bytes(&[]))
            }
        }
    }

    /// Sends refused hosts or warnings. If the hub will never accept them, that does not hold up
    /// the results.
    fn send_report(&self, route: &str, body: &impl serde::Serialize) -> Result<()> {
        let id = &self.lease.id;
        let call = self
            .api
            .call(Method::POST, format!("device/jobs/{id}/{route}"));
        match call.within(self.time).send_json::<IgnoredAny>(body) {
            Ok(_) => {}
            Err(error) if error.is_temporary() || error.affects_every_job() => return Err(error),
            // The upload that follows meets the same refusal, and reports it.
            Err(error) if error.is_about_the_jobs_state() => {}
            Err(error) => log::warn!("job {id}: its {route} stay on this device: {error}"),
        }
        Ok(())
    }

    /// Any error holds the results back, since without their gaps they would look whole.
    fn send_missing(&self, missing: &Missing) -> Result<()> {
        let body = JobMissing {
            claim: self.lease.claim.clone(),
            missing: missing.clone(),
        };
        let path = format!("device/jobs/{}/missing", self.lease.id);
        let call = self.api.call(Method::POST, path).within(self.time);
        call.send_json::<IgnoredAny>(&body)?;
        Ok(())
    }

    fn upload(&self, outcome: &Outcome, results: Payload) -> Result<()> {
        let error = outcome.error.as_deref().map(|error| {
            let cut = (0..=MAX_ERROR_BYTES).rfind(|&at| error.is_char_boundary(at));
            &error[..cut.unwrap_or(0)]
        });
        self.api
            .call(Method::PUT, format!("device/jobs/{}/result", self.lease.id))
            .with("claim", &self.lease.claim)
            .with("state", outcome.state)
            .with("items", outcome.results.unwrap_or(0))
            .with("itemErrors", outcome.item_errors)
            .with("httpErrors", outcome.http_errors)
            .with_any("rows", outcome.rows)
            .with_any("exitCode", outcome.exit_code)
            .with_any("timedOut", outcome.timed_out)
            .with_any("error", error)
            .within(self.time)
            .send::<IgnoredAny>(results)?;
        Ok(())
    }
}
