//! Decides whether a device may have a job, from the job's requirements, the hub's grant and the
//! device's own report. It does no I/O.

use super::account::Grant;
use crate::fleet::queue::{Demand, Report};
use crate::rules::policy::Capability;
use std::fmt;

/// Why a device cannot run a job. The later in this list, the closer the device is to being able to.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Obstacle {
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
pub fn obstacle(demand: &Demand, grant: &Grant, report: Option<&Report>) -> Option<Obstacle> {
    let capability = demand.kind.capability();
    if let Some(label) = demand.labels.difference(&grant.labels).next() {
        return Some(Obstacle::LacksLabel(label.clone()));
    }
    if !grant.capabilities.contains(&capability) {
        return Some(Obstacle::NotGranted(capability));
    }
    let on_the_machine = report.and_then(|report| machine_obstacle(demand, grant, report));
    on_the_machine.or(grant.paused.then_some(Obstacle::Paused))
}

fn machine_obstacle(demand: &Demand, grant: &Grant, report: &Report) -> Option<Obstacle> {
    let capability = demand.kind.capability();
    let needs_sandbox = report.restricted || grant.allowlist.is_some();
    match capability {
        _ if !report.capabilities.contains(&capability) => {
            return Some(Obstacle::TurnedOff(capability));
        }
        Capability::Browser if !report.browser => return Some(Obstacle::NoBrowser),
        Capability::Exec if needs_sandbox && !report.sandbox => return Some(Obstacle::NoSandbox),
        _ => {}
    }
    if let Some(feature) = demand.needs.features.difference(&report.features).next() {
        return Some(Obstacle::LacksFeature(feature.clone()));
    }
    if let Some(secret) = demand.needs.secrets.difference(&report.secrets).next() {
        return Some(Obstacle::LacksSecret(secret.clone()));
    }
    let is_too_large = report.room.is_some_and(|room| demand.bytes >= room);
    is_too_large.then_some(Obstacle::NoRoom)
}

impl fmt::Display for Obstacle {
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
        let mut demand = Demand::plain(Kind::Exec);
        demand.labels.insert("gpu".into());
        demand.needs.features.insert("env".into());
        demand.needs.secrets.insert("shop".into());
        demand.bytes = 10;
        let mut grant = Grant {
            paused: true,
            ..Grant::default()
        };
        let mut report = Report {
            restricted: true,
            room: Some(10),
            ..Report::default()
        };
        let mut met = Vec::new();
        while let Some(found) = obstacle(&demand, &grant, Some(&report)) {
            match found.clone() {
                Obstacle::LacksLabel(label) => _ = grant.labels.insert(label),
                Obstacle::NotGranted(capability) => grant.capabilities.push(capability),
                Obstacle::TurnedOff(capability) => report.capabilities.push(capability),
                Obstacle::NoBrowser => report.browser = true,
                Obstacle::NoSandbox => report.sandbox = true,
                Obstacle::LacksFeature(feature) => _ = report.features.insert(feature),
                Obstacle::LacksSecret(secret) => _ = report.secrets.insert(secret),
                Obstacle::NoRoom => report.room = None,
                Obstacle::Paused => grant.paused = false,
            }
            met.push(found);
        }
        assert_eq!(met.len(), 8, "all but the browser: {met:?}");
        assert!(met.is_sorted());
    }
}
