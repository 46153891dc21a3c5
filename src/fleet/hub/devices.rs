//! What the hub knows of its devices: when each last called, what it can run, and so why a queued
//! job waits. Whether one counts as online is left to `presence`.

use super::account::{Account, AccountKind, Grant};
use super::admin;
use super::error::Result;
use super::matching::{self, Mismatch};
use super::presence::Sighting;
use super::store::{Registry, Store, Table};
use crate::base::cancel::lock;
use crate::base::clock;
use crate::fleet::protocol::Poll;
use crate::fleet::queue::{DeviceRef, DeviceReport, Record, Requirements, State, Summary};
use crate::job::Kind;
use serde::Serialize;
use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Arc, Mutex};

/// A call that says nothing new is written down only so often, and more rarely in a large fleet.
const MIN_UNWRITTEN_MS: u64 = 10_000;
const UNWRITTEN_MS_PER_DEVICE: u64 = 3;
/// One reading of all devices is used for a while, and for longer the longer it takes.
const VIEW_LASTS_MS_PER_DEVICE: u64 = 10;
const SMALL_VIEW_LASTS_MS: u64 = 2000;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct DeviceView {
    pub name: String,
    #[serde(flatten)]
    pub grant: Grant,
    pub last_seen: Option<String>,
    pub online: bool,
    pub version: Option<String>,
    pub browser: Option<bool>,
    pub sandbox: Option<bool>,
    /// The types of job that both the hub and the machine allow.
    pub runs: Vec<Kind>,
    /// The ids of its jobs. Only a serving hub fills this in.
    pub running: Vec<String>,
    pub report: Option<DeviceReport>,
    #[serde(skip)]
    pub last_seen_ms: Option<u64>,
    #[serde(skip)]
    pub device: DeviceRef,
}

/// Lists the devices, in the order of their names.
pub fn view_all(registry: &dyn Registry, now: u64) -> Result<Vec<DeviceView>> {
    let mut sightings = HashMap::new();
    for sighting in registry.list::<Sighting>(Table::Sightings)? {
        sightings.insert(sighting.name.clone(), sighting);
    }
    let mut views = Vec::new();
    for device in admin::list(registry, AccountKind::Device)? {
        let sighting = sightings.remove(&device.name);
        let sighting = sighting.filter(|sighting| sighting.is_of(&device));
        views.push(DeviceView::new(&device, sighting, now));
    }
    Ok(views)
}

pub fn view(registry: &dyn Registry, device: &Account, now: u64) -> Result<DeviceView> {
    let sighting = registry.get::<Sighting>(Table::Sightings, &device.key())?;
    let sighting = sighting.value.filter(|sighting| sighting.is_of(device));
    Ok(DeviceView::new(device, sighting, now))
}

impl DeviceView {
    fn mismatch(&self, demand: &Requirements) -> Option<Mismatch> {
        matching::mismatch(demand, &self.grant, self.report.as_ref())
    }

    fn new(device: &Account, sighting: Option<Sighting>, now: u64) -> DeviceView {
        let grant = device.device_grant();
        let online = sighting.as_ref().is_some_and(|it| it.is_online(now));
        let last_seen_ms = sighting.as_ref().map(|sighting| sighting.at);
        let report = sighting.map(|sighting| sighting.report);
        let can_run = |&kind: &Kind| {
            let mismatch =
                matching::mismatch(&Requirements::of_type(kind), &grant, report.as_ref());
            matches!(mismatch, None | Some(Mismatch::Paused | Mismatch::NoRoom))
        };
        DeviceView {
            name: device.name.clone(),
            last_seen: last_seen_ms.map(clock::iso),
            online,
            version: report.as_ref().map(|report| report.version.clone()),
            browser: report.as_ref().map(|report| report.browser),
            sandbox: report.as_ref().map(|report| report.sandbox),
            runs: Kind::ALL.into_iter().filter(can_run).collect(),
            running: Vec::new(),
            report,
            grant,
            last_seen_ms,
            device: device.device_ref(),
        }
    }
}

/// What a serving hub keeps in memory about its devices, to spare its store.
#[derive(Default)]
pub struct DeviceCache {
    /// By the name of the device.
    written: Mutex<HashMap<String, Written>>,
    view: Mutex<Option<Arc<View>>>,
}

#[derive(Clone, Copy)]
struct Written {
    until: u64,
    /// A hash of all that a poll may change in a sighting.
    fingerprint: Option<u64>,
}

struct View {
    at: u64,
    devices: Vec<DeviceView>,
    /// For each line of jobs that any device may claim, why they wait.
    reasons: Mutex<HashMap<String, Option<String>>>,
    /// By a job's id, whether an online device can run it and is allowed one of its hosts.
    startable: Mutex<HashMap<String, bool>>,
}

impl DeviceCache {
    /// Notes that a device was heard from. A heartbeat has no `poll`.
    pub fn note_call(&self, store: &dyn Store, device: &Account, poll: Option<&Poll>, now: u64) {
        let written = lock(&self.written).get(&device.name).copied();
        let known = written.and_then(|written| written.fingerprint);
        let fingerprint = poll.map(|poll| fingerprint(device, poll)).or(known);
        if fingerprint == known && written.is_some_and(|written| now < written.until) {
            return;
        }
        let devices = lock(&self.written).len() as u64;
        let unwritten_ms = MIN_UNWRITTEN_MS.max(devices * UNWRITTEN_MS_PER_DEVICE);
        // If this cannot be stored, the device should still get its jobs.
        if let Err(error) = self.write(store, device, poll, now, unwritten_ms) {
            log::warn!("cannot note that {} called: {error}", device.name);
        }
        let until = now + unwritten_ms;
        lock(&self.written).insert(device.name.clone(), Written { until, fingerprint });
    }

    fn write(
        &self,
        store: &dyn Store,
        device: &Account,
        poll: Option<&Poll>,
        now: u64,
        unwritten_ms: u64,
    ) -> Result<()> {
        let found = store.registry().get(Table::Sightings, &device.key())?;
        let earlier = found.value.filter(|it: &Sighting| it.is_of(device));
        if let Some(poll) = poll
            && earlier.as_ref().is_none_or(|it| it.report != poll.report)
        {
            self.invalidate();
        } else if earlier.is_none() {
            return Ok(());
        }
        let mut sighting = earlier.unwrap_or_default();
        sighting.name = device.name.clone();
        sighting.serial = device.serial.clone();
        sighting.add(poll, now, unwritten_ms);
        let text = serde_json::to_string(&sighting).map_err(std::io::Error::from)?;
        Ok(store.put_sighting(&device.key(), &text)?)
    }

    /// Drops the cached list of devices, because one is known to have changed.
    pub fn invalidate(&self) {
        let mut view = lock(&self.view);
        // The list of a large fleet is kept, as that changes all the time and is slow to read.
        view.take_if(|view| view.devices.len() < 1000);
    }

    /// A job's summary, which for a queued one says why no device takes it, if none does.
    pub fn summary(&self, registry: &dyn Registry, record: &Record, now: u64) -> Result<Summary> {
        let mut summary = Summary::of(record);
        if record.state == State::Queued {
            summary.waiting_for = self.waiting_for(registry, record, now)?;
        }
        Ok(summary)
    }

    fn waiting_for(
        &self,
        registry: &dyn Registry,
        record: &Record,
        now: u64,
    ) -> Result<Option<String>> {
        let view = self.view(registry, now)?;
        let Some(name) = &record.target else {
            let mut reasons = lock(&view.reasons);
            let reason = reasons.entry(record.demand.line());
            let reason = reason.or_insert_with(|| why_none_can(&view.devices, &record.demand));
            return Ok(reason.clone());
        };
        let at = view
            .devices
            .binary_search_by(|device| device.name.cmp(name));
        let target = at.map_or(&[][..], |at| &view.devices[at..=at]);
        Ok(why_none_can(target, &record.demand))
    }

    /// Whether an online device can run the job, and the hub's list allows it one of the job's hosts.
    pub fn can_any_start(&self, registry: &dyn Registry, job: &Record, now: u64) -> Result<bool> {
        let view = self.view(registry, now)?;
        let can_start = |device: &DeviceView| {
            device.online
                && device.mismatch(&job.demand).is_none()
                && matching::may_start_at(&device.grant, &job.starts)
        };
        let mut startable = lock(&view.startable);
        let known = startable.entry(job.id.clone());
        Ok(*known.or_insert_with(|| view.devices.iter().any(can_start)))
    }

    fn view(&self, registry: &dyn Registry, now: u64) -> Result<Arc<View>> {
        let is_fresh = |view: &Arc<View>| {
            let devices = view.devices.len() as u64;
            let lasts = (devices * VIEW_LASTS_MS_PER_DEVICE).min(SMALL_VIEW_LASTS_MS);
            now.abs_diff(view.at) < lasts.max(devices)
        };
        if let Some(view) = lock(&self.view).clone().filter(is_fresh) {
            return Ok(view);
        }
        let view = Arc::new(View {
            at: now,
            devices: view_all(registry, now)?,
            reasons: Mutex::default(),
            startable: Mutex::default(),
        });
        *lock(&self.view) = Some(view.clone());
        Ok(view)
    }
}

fn fingerprint(device: &Account, poll: &Poll) -> u64 {
    let mut hasher = DefaultHasher::new();
    let report = serde_json::json!(poll.report).to_string();
    (&device.serial, report, &poll.run, poll.stays).hash(&mut hasher);
    hasher.finish()
}

/// Why no device takes a job: those that could are offline, or else what the closest one lacks.
/// `None` if one that is online can run it.
fn why_none_can(devices: &[DeviceView], demand: &Requirements) -> Option<String> {
    let mut closest: Option<(Mismatch, &str)> = None;
    let mut offline = Vec::new();
    for device in devices {
        match device.mismatch(demand) {
            None if device.online => return None,
            None => offline.push(device),
            Some(mismatch) if closest.as_ref().is_none_or(|(known, _)| mismatch > *known) => {
                closest = Some((mismatch, &device.name));
            }
            Some(_) => {}
        }
    }
    const CURE: &str = "`si-agent once` or `si-agent start` must run there";
    Some(match (&offline[..], closest) {
        ([only], _) => format!("{}, which could run it, is offline; {CURE}", only.name),
        ([first, others @ ..], _) => format!(
            "the devices that could run it are offline ({} and {} more); {CURE}",
            first.name,
            others.len()
        ),
        ([], Some((mismatch, name))) => format!("no device can run it; for {name}, {mismatch}"),
        ([], None) => "there is no device for it; `si-agent device add` adds one".into(),
    })
}
