//! Finds out which jobs this machine can run, for its own queue and for its report to a hub.

use crate::fleet::queue::{DeviceReport, Requirements};
use crate::home::{Home, Settings, secrets};
use crate::job::{MAX_FILE_BYTES, needs};
use crate::rules::policy::Access;
use crate::run;
use crate::sys;
use std::collections::BTreeSet;
use std::sync::Once;

/// Kept free beside a job's file, for its lease and the start of its journal.
const SPARE_BYTES: u64 = 256 * 1024;
/// Even with the longest names, so many fit in what a hub takes of a report.
const MAX_REPORTED_HOSTS: usize = 200;

/// Why this device cannot run such a job now, and how to mend that.
pub fn why_not_runnable(demand: &Requirements, home: &Home, settings: &Settings) -> Option<String> {
    let mut features = demand.needs.features.iter();
    if let Some(unknown) = features.find(|name| needs::supported().all(|known| known != *name)) {
        return Some(format!("it uses {unknown}, which this build lacks"));
    }
    let why_not = |kind| run::why_unavailable(kind, home, settings, &settings.access());
    if let Some(why) = demand.kinds().find_map(why_not) {
        return Some(why);
    }
    if demand.needs.secrets.is_empty() {
        return None;
    }
    let held = match secrets::list(home) {
        Ok(stored) => stored.into_keys().collect(),
        Err(error) => return Some(error.to_string()),
    };
    let missing = demand.needs.secrets.difference(&held).next()?;
    Some(format!(
        "this device has no secret {missing:?}; `si-agent secret set` stores it"
    ))
}

pub fn report(home: &Home, settings: &Settings) -> DeviceReport {
    let confined = Access::default().within(Some(Default::default()));
    let allowlist = settings.allowlist.as_ref();
    let short_allowlist = allowlist.filter(|list| list.len() <= MAX_REPORTED_HOSTS);
    DeviceReport {
        version: env!("CARGO_PKG_VERSION").into(),
        platform: format!("{}-{}", std::env::consts::OS, std::env::consts::ARCH),
        capabilities: settings.capabilities.clone(),
        browser: run::browser::why_unavailable(settings).is_none(),
        sandbox: run::exec::why_unavailable(home, settings, &confined).is_none(),
        restricted: run::exec::SandboxNeed::of(home, settings, &settings.access()).is_some(),
        allowlist: short_allowlist.map(|list| list.to_vec()),
        features: needs::supported().map(String::from).collect(),
        secrets: secret_names(home),
        room: room(home),
    }
}

/// The names for the report. If the file cannot be read, the hub is told of no secrets, so jobs
/// that need one wait.
fn secret_names(home: &Home) -> BTreeSet<String> {
    static WARNING: Once = Once::new();
    match secrets::list(home) {
        Ok(stored) => stored.into_keys().collect(),
        Err(error) => {
            // A report is made for every poll.
            WARNING.call_once(|| log::warn!("jobs that need a secret must wait: {error}"));
            BTreeSet::new()
        }
    }
}

/// The size of the largest job file that fits on the disk, or `None` if any does. It is rounded, so
/// that the report does not change with every byte written.
fn room(home: &Home) -> Option<u64> {
    let free = sys::free_space(home.path()).ok()?;
    let room = free.saturating_sub(SPARE_BYTES) / SPARE_BYTES * SPARE_BYTES;
    // As UTF-8, a file that came as UTF-16 may have grown.
    (room < 2 * MAX_FILE_BYTES as u64).then_some(room)
}
