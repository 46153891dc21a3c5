//! Decides whether a device may have a job, from the job's requirements, the hub's grant and the
//! device's own report. It does no I/O.

use super::account::Grant;
use crate::fleet::queue::{DeviceReport, Requirements};
use crate::job::{Job, Kind};
use crate::rules::policy::{AllowlistEntry, Capability, Host};
use std::collections::BTreeSet;
use std::fmt;
use url::Url;

/// As many as a batch can have. A crawl that starts at more hosts goes to any device.
const MAX_STARTS: usize = 2000;

/// Why a device cannot run a job. The later in this list, the closer the device is to being able to.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Mismatch {
    LacksLabel(String),
    NotGranted(Capability),
    TurnedOff(Capability),
    NoBrowser,
    NoSandbox,
    /// It would ignore this part of the job.
    LacksFeature(String),
    LacksSecret(String),
    NoRoom,
    Paused,
}

/// Why the device may not have the job, if it may not. One that has never polled has no report, and
/// is judged by its grant alone.
pub fn mismatch(
    demand: &Requirements,
    grant: &Grant,
    report: Option<&DeviceReport>,
) -> Option<Mismatch> {
    if let Some(label) = demand.labels.difference(&grant.labels).next() {
        return Some(Mismatch::LacksLabel(label.clone()));
    }
    let mut capabilities = demand.kinds().map(Kind::capability);
    if let Some(capability) = capabilities.find(|it| !grant.capabilities.contains(it)) {
        return Some(Mismatch::NotGranted(capability));
    }
    let on_the_machine = report.and_then(|report| machine_mismatch(demand, grant, report));
    on_the_machine.or(grant.paused.then_some(Mismatch::Paused))
}

fn machine_mismatch(
    demand: &Requirements,
    grant: &Grant,
    report: &DeviceReport,
) -> Option<Mismatch> {
    let needs_sandbox = report.restricted || grant.allowlist.is_some();
    for capability in demand.kinds().map(Kind::capability) {
        match capability {
            _ if !report.capabilities.contains(&capability) => {
                return Some(Mismatch::TurnedOff(capability));
            }
            Capability::Browser if !report.browser => return Some(Mismatch::NoBrowser),
            Capability::Exec if needs_sandbox && !report.sandbox => {
                return Some(Mismatch::NoSandbox);
            }
            _ => {}
        }
    }
    if let Some(feature) = demand.needs.features.difference(&report.features).next() {
        return Some(Mismatch::LacksFeature(feature.clone()));
    }
    if let Some(secret) = demand.needs.secrets.difference(&report.secrets).next() {
        return Some(Mismatch::LacksSecret(secret.clone()));
    }
    let is_too_large = report.room.is_some_and(|room| demand.bytes >= room);
    is_too_large.then_some(Mismatch::NoRoom)
}

/// The hosts and ports of a job's first requests, each once. There are none if they are not known.
pub fn starts_of(job: &Job) -> Vec<AllowlistEntry> {
    let starts: BTreeSet<(Host, u16)> = match job {
        Job::Http(batch) => {
            let urls = batch.requests.iter().flat_map(|it| Url::parse(&it.url));
            urls.filter_map(|url| Host::of(&url)).collect()
        }
        Job::Browser(batch) => batch
            .pages
            .iter()
            .filter_map(|it| Host::of(&it.url))
            .collect(),
        Job::Crawl(crawl) => crawl.start.iter().filter_map(Host::of).collect(),
        Job::Exec(_) => BTreeSet::new(),
    };
    if starts.len() > MAX_STARTS {
        return Vec::new();
    }
    let mut entries = Vec::new();
    // No entry can have the port 0, so a record with one could not be read again.
    for (host, port) in starts.into_iter().filter(|(_, port)| *port > 0) {
        let port = Some(port);
        entries.extend(entry_for(&host).map(|entry| AllowlistEntry { port, ..entry }));
    }
    entries
}

/// The entry that stands for this host alone. A job chooses the text, and a host named `*.example`
/// would read as a whole domain.
pub fn entry_for(host: &Host) -> Option<AllowlistEntry> {
    let text = Some(host.to_string()).filter(|text| text.len() <= Host::MAX_BYTES)?;
    let entry = AllowlistEntry::parse(&text).ok();
    entry.filter(|entry| !entry.subdomains)
}

/// Whether the hub's list for a device allows one of a job's `starts`, or there are none.
pub fn may_start_at(grant: &Grant, starts: &[AllowlistEntry]) -> bool {
    let Some(allowlist) = grant.allowlist.as_ref().filter(|_| !starts.is_empty()) else {
        return true;
    };
    let is_allowed = |start: &AllowlistEntry| {
        start
            .port
            .is_some_and(|port| allowlist.allows(&start.host, port))
    };
    starts.iter().any(is_allowed)
}

impl fmt::Display for Mismatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::LacksLabel(label) => {
                write!(f, "it lacks the label {label:?}; see `si-agent device set`")
            }
            Self::NotGranted(capability) => write!(
                f,
                "the hub has not given it the {} capability; see `si-agent device set`",
                capability.name()
            ),
            Self::TurnedOff(capability) => {
                write!(f, "{} is off in its own config.json", capability.name())
            }
            Self::NoBrowser => f.write_str("it has found no browser; run `si-agent doctor` there"),
            Self::NoSandbox => f.write_str(
                "its commands need a sandbox, and it has none that works; run `si-agent doctor` there",
            ),
            Self::LacksFeature(feature) => {
                write!(f, "its si-agent does not understand {feature}; upgrade it")
            }
            Self::LacksSecret(secret) => {
                write!(f, "it has no secret {secret:?}; run `si-agent secret set` there")
            }
            Self::NoRoom => f.write_str("its disk has no room for the job"),
            Self::Paused => f.write_str("it is paused; see `si-agent device resume`"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::job::Kind;

    #[test]
    fn a_device_gets_no_job_of_which_it_lacks_any_part() {
        let mut demand = Requirements::plain(Kind::Exec);
        demand.labels.insert("gpu".into());
        demand.needs.features.insert("env".into());
        demand.needs.secrets.insert("shop".into());
        demand.bytes = 10;
        let mut grant = Grant {
            paused: true,
            ..Grant::default()
        };
        let mut report = DeviceReport {
            restricted: true,
            room: Some(10),
            ..DeviceReport::default()
        };
        let mut met = Vec::new();
        while let Some(found) = mismatch(&demand, &grant, Some(&report)) {
            match found.clone() {
                Mismatch::LacksLabel(label) => _ = grant.labels.insert(label),
                Mismatch::NotGranted(capability) => grant.capabilities.push(capability),
                Mismatch::TurnedOff(capability) => report.capabilities.push(capability),
                Mismatch::NoBrowser => report.browser = true,
                Mismatch::NoSandbox => report.sandbox = true,
                Mismatch::LacksFeature(feature) => _ = report.features.insert(feature),
                Mismatch::LacksSecret(secret) => _ = report.secrets.insert(secret),
                Mismatch::NoRoom => report.room = None,
                Mismatch::Paused => grant.paused = false,
            }
            met.push(found);
        }
        assert_eq!(met.len(), 8, "all but the browser: {met:?}");
        assert!(met.is_sorted());
    }
}
