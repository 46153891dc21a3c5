//! The hub's state in Prometheus's text format. It is read from the store, so every hub on one
//! database gives the same figures.

use super::error::Result;
use super::store::{Count, Query, Store};
use super::{devices, jobs, requests};
use crate::fleet::queue::{Filter, State};
use crate::home::requests::Decision;
use crate::job::Kind;

#[derive(Default)]
struct Exposition {
    text: String,
    /// The metric that samples are being added to.
    name: &'static str,
}

impl Exposition {
    fn begin(&mut self, name: &'static str, kind: &str, help: &str) {
        self.name = name;
        self.text += &format!("# HELP si_agent_{name} {help}\n# TYPE si_agent_{name} {kind}\n");
    }

    fn sample(&mut self, labels: &[(&str, &str)], value: u64) {
        let label = |(name, value): &(&str, &str)| format!("{name}=\"{}\"", escape(value));
        let labels: Vec<_> = labels.iter().map(label).collect();
        self.text += &match labels.is_empty() {
            true => format!("si_agent_{} {value}\n", self.name),
            false => format!("si_agent_{}{{{}}} {value}\n", self.name, labels.join(",")),
        };
    }
}

pub fn text(store: &dyn Store, now: u64) -> Result<String> {
    let mut page = Exposition::default();
    add_jobs(&mut page, store, now)?;

    let devices = devices::view_all(store.registry(), now)?;
    page.begin(
        "device_online",
        "gauge",
        "Whether a device calls as often as usual.",
    );
    for device in &devices {
        page.sample(&[("device", &device.name)], device.online.into());
    }
    page.begin(
        "device_last_seen_timestamp_seconds",
        "gauge",
        "When a device last called.",
    );
    for device in &devices {
        if let Some(at) = device.last_seen_ms {
            page.sample(&[("device", &device.name)], at / 1000);
        }
    }

    let mut pending = requests::list(store.registry(), None)?;
    pending.retain(|listed| listed.request.state == Decision::Pending);
    page.begin(
        "network_requests_pending",
        "gauge",
        "Network requests that await a decision.",
    );
    page.sample(&[], pending.len() as u64);

    if let Some(free) = store.free_bytes()? {
        page.begin(
            "store_free_bytes",
            "gauge",
            "The room that is left on the store's disk.",
        );
        page.sample(&[], free);
    }
    Ok(page.text)
}

fn add_jobs(page: &mut Exposition, store: &dyn Store, now: u64) -> Result<()> {
    let (stored, removed) = counts(store)?;
    page.begin("jobs", "gauge", "The jobs that are stored.");
    for state in State::ALL {
        let alike = stored.iter().filter(|count| count.state == state);
        page.sample(
            &[("state", state.name())],
            alike.map(|count| count.jobs).sum(),
        );
    }

    let oldest = store.jobs(&Query {
        limit: 1,
        ..Query::all(Filter::in_state(State::Queued))
    })?;
    let age = oldest
        .first()
        .map_or(0, |job| now.saturating_sub(job.created_at));
    page.begin(
        "oldest_queued_seconds",
        "gauge",
        "The age of the oldest queued job.",
    );
    page.sample(&[], age / 1000);

    page.begin(
        "jobs_finished_total",
        "counter",
        "The jobs that have ever ended, as they first did.",
    );
    for kind in Kind::ALL {
        for state in State::ENDED {
            let all = stored.iter().chain(&removed);
            let alike = all.filter(|count| count.kind == kind && count.first_end == state);
            let labels = [("type", kind.name()), ("state", state.name())];
            page.sample(&labels, alike.map(|count| count.jobs).sum());
        }
    }

    page.begin(
        "jobs_trouble_total",
        "counter",
        "The jobs that have ever ended with trouble, but for those that were canceled on purpose.",
    );
    for kind in Kind::ALL {
        let alike = stored
            .iter()
            .chain(&removed)
            .filter(|count| count.kind == kind);
        page.sample(
            &[("type", kind.name())],
            alike.map(|count| count.troubled).sum(),
        );
    }
    Ok(())
}

/// Counts the stored jobs and the removed ones. It reads again if a job was removed in between, as
/// that would be counted twice or not at all, which Prometheus would take for a reset.
fn counts(store: &dyn Store) -> Result<(Vec<Count>, Vec<Count>)> {
    let mut removed = jobs::removed(store.registry())?;
    let mut stored = store.count_jobs()?;
    for _ in 0..5 {
        let removed_by_now = jobs::removed(store.registry())?;
        if removed_by_now == removed {
            break;
        }
        removed = removed_by_now;
        stored = store.count_jobs()?;
    }
    Ok((stored, removed))
}

/// Escapes a label's value as the text format demands.
fn escape(text: &str) -> String {
    text.replace('\\', "\\\\")
        .replace('"', "\\\"")
        .replace('\n', "\\n")
}
