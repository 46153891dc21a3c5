//! Stores a hub's network requests, one for each device and host, and changes the device's
//! allowlist when one is decided. The state that a request shows is worked out from the lists as
//! they are now, since `device set` and the machine's owner change them too.

use super::account::{Account, AccountKind, Role};
use super::audit::Actor;
use super::devices::{self, DeviceView};
use super::error::{Error, Result, retry_on_conflict};
use super::matching;
use super::store::{Change, Registry, Table};
use crate::base::{clock, crypto};
use crate::fleet::protocol::{ListedRequest, RefusedHost};
use crate::fleet::queue::Record;
use crate::home::requests::{Decision, NetworkRequest};
use crate::rules::policy::{Allowlist, AllowlistEntry, Host};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, HashMap};

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct StoredRequest {
    id: String,
    device: String,
    /// Its state is the last decision.
    request: NetworkRequest,
    /// Whether the machine's own list refused it the last time.
    by_machine: bool,
    /// The claim that last reported it, so that a repeated upload is not counted twice.
    last_claim: Option<String>,
    decided_by: Option<String>,
    decided_at: Option<String>,
}

impl StoredRequest {
    /// Whether the machine's own list refuses this port, or with `None` any port but those that it names.
    fn is_refused_by_machine(&self, device: Option<&DeviceView>, port: Option<u16>) -> bool {
        let report = device.and_then(|device| device.report.as_ref());
        match report.and_then(|report| report.allowlist.as_ref()) {
            Some(own) => !own.iter().any(|entry| self.is_allowed_by(entry, port)),
            // Older devices, and those with a long list, do not send it.
            None => self.by_machine && report.is_none_or(|report| report.restricted),
        }
    }

    fn is_allowed_by(&self, entry: &AllowlistEntry, port: Option<u16>) -> bool {
        entry.covers(&self.request.host) && (entry.port.is_none() || entry.port == port)
    }

    /// Whether a job on the device would reach this port now, or with `None` every port.
    fn is_reached(&self, device: Option<&DeviceView>, port: Option<u16>) -> bool {
        // A store from 0.1.0 may still have the requests of a device that was revoked.
        let Some(grant) = device.map(|device| &device.grant) else {
            return false;
        };
        let is_granted = grant.allowlist.as_ref().is_none_or(|list| {
            let mut entries = list.covering(&self.request.host);
            entries.any(|entry| self.is_allowed_by(entry, port))
        });
        is_granted && !self.is_refused_by_machine(device, port)
    }

    /// The ports that were asked for. A request that names none asks for every port.
    fn asked(&self) -> Vec<Option<u16>> {
        match &self.request.ports[..] {
            [] => vec![None],
            ports => ports.iter().copied().map(Some).collect(),
        }
    }

    fn listed(mut self, device: Option<&DeviceView>) -> ListedRequest {
        let asked = self.asked();
        let mut reached = asked.clone();
        reached.retain(|&port| self.is_reached(device, port));
        let state = match self.request.state {
            _ if reached == asked => Decision::Approved,
            // Someone chose to approve only some of the ports.
            Decision::Approved if !reached.is_empty() => Decision::Approved,
            Decision::Denied if reached.is_empty() => Decision::Denied,
            _ => Decision::Pending,
        };
        let is_as_decided = state == self.request.state && state != Decision::Pending;
        let needs_owner = asked
            .iter()
            .any(|&port| self.is_refused_by_machine(device, port));
        let note = needs_owner.then(|| self.owner_must_grant().to_string());
        let allows_every_port = self.is_reached(device, None);
        self.request.state = state;
        ListedRequest {
            id: Some(self.id),
            device: Some(self.device),
            request: self.request,
            allowed_ports: reached.into_iter().flatten().collect(),
            allows_every_port,
            decided_by: self.decided_by.filter(|_| is_as_decided),
            decided_at: self.decided_at.filter(|_| is_as_decided),
            note,
        }
    }

    fn owner_must_grant(&self) -> Error {
        Error::RefusedByMachine {
            host: self.request.host.clone(),
            device: self.device.clone(),
        }
    }
}

/// Files the hosts that a job was refused on a device.
pub fn file(
    registry: &dyn Registry,
    device: &str,
    job: &Record,
    hosts: &[RefusedHost],
) -> Result<()> {
    let id_of =
        |host: &Host| crypto::sha256(format!("{host} {device}").as_bytes())[..16].to_owned();
    let by_id: BTreeMap<_, _> = hosts.iter().map(|it| (id_of(&it.host), it)).collect();
    retry_on_conflict(|| {
        let mut change = Change::default();
        for (id, refused) in &by_id {
            let found = registry.get::<StoredRequest>(Table::Requests, id)?;
            let mut stored = found.value.clone().unwrap_or_else(|| StoredRequest {
                id: id.clone(),
                device: device.into(),
                request: NetworkRequest::new(refused.host.clone()),
                by_machine: false,
                last_claim: None,
                decided_by: None,
                decided_at: None,
            });
            if stored.last_claim != job.claim {
                stored
                    .request
                    .refused(&refused.ports, refused.count, Some(&job.id));
                stored.by_machine = refused.by_machine;
                stored.last_claim = job.claim.clone();
                change.put(&found, &stored);
            }
        }
        Ok(registry.commit(&change)?)
    })
}

/// Lists the requests, sorted by device and host.
pub fn list(registry: &dyn Registry, device: Option<&str>) -> Result<Vec<ListedRequest>> {
    let mut stored: Vec<StoredRequest> = registry.list(Table::Requests)?;
    stored.retain(|stored| device.is_none_or(|device| stored.device == device));
    stored.sort_by(|a, b| (&a.device, &a.request.host).cmp(&(&b.device, &b.request.host)));
    let mut devices = HashMap::new();
    let mut listed = Vec::new();
    for stored in stored {
        if !devices.contains_key(&stored.device) {
            let key = AccountKind::Device.key(&stored.device);
            let account = registry.get::<Account>(Table::Accounts, &key)?.value;
            devices.insert(stored.device.clone(), view_of(registry, account.as_ref())?);
        }
        let device = devices[&stored.device].as_ref();
        listed.push(stored.listed(device));
    }
    Ok(listed)
}

fn view_of(registry: &dyn Registry, device: Option<&Account>) -> Result<Option<DeviceView>> {
    let view = device.map(|device| devices::view(registry, device, clock::now()));
    view.transpose()
}

pub fn drop_all_of(registry: &dyn Registry, device: &str, change: &mut Change) -> Result<()> {
    for found in registry.find_all::<StoredRequest>(Table::Requests)? {
        if found.value.as_ref().is_some_and(|it| it.device == device) {
            change.delete(&found);
        }
    }
    Ok(())
}

#[derive(Clone, Copy)]
pub enum RequestAction {
    /// Approves one port, or every port if none is given.
    Approve {
        port: Option<u16>,
    },
    Deny,
}

/// Decides a request, and brings the hub's list for its device into line.
pub fn decide(
    registry: &dyn Registry,
    actor: &Actor,
    id: &str,
    decision: RequestAction,
) -> Result<ListedRequest> {
    retry_on_conflict(|| {
        let found = registry.get::<StoredRequest>(Table::Requests, id)?;
        let mut stored = found.value.clone().ok_or(Error::NoRequest)?;
        let host = &stored.request.host;
        let (action, state, detail) = match decision {
            RequestAction::Approve { port: None } => {
                ("request.approve", Decision::Approved, "".into())
            }
            RequestAction::Approve { port: Some(port) } => (
                "request.approve",
                Decision::Approved,
                format!(", port {port}"),
            ),
            RequestAction::Deny => ("request.deny", Decision::Denied, "".into()),
        };
        let detail = format!("for {}{detail}", stored.device);
        let mut change = Change::logged(actor.did(action, host).with(detail));
        let place =
            registry.get::<Account>(Table::Accounts, &AccountKind::Device.key(&stored.device))?;
        let mut view = view_of(registry, place.value.as_ref())?;
        if let (Some(mut device), Some(view)) = (place.value.clone(), &mut view) {
            let mut approved = approved_entries(registry, &device)?;
            view.grant.allowlist = match decision {
                RequestAction::Approve { port } => approve(&stored, view, port, &mut approved)?,
                RequestAction::Deny => deny(&stored, view, &mut approved)?,
            };
            device.role = Role::Device(view.grant.clone());
            device.approved_entries = Some(approved);
            change.put(&place, &device);
        }
        stored.request.state = state;
        stored.decided_by = Some(actor.name.clone());
        stored.decided_at = Some(clock::iso(actor.now));
        change.put(&found, &stored);
        registry.commit(&change)?;
        Ok(stored.listed(view.as_ref()))
    })
}

/// The entries of a device's list that approvals added. Where an earlier release did not note
/// them, they are those that match an approved request.
fn approved_entries(registry: &dyn Registry, device: &Account) -> Result<Vec<AllowlistEntry>> {
    if let Some(entries) = &device.approved_entries {
        return Ok(entries.clone());
    }
    let allowlist = device.device_grant().allowlist.unwrap_or_default();
    let mut entries = Vec::new();
    for stored in registry.list::<StoredRequest>(Table::Requests)? {
        if stored.device == device.name && stored.request.state == Decision::Approved {
            let was_asked = |port: u16| stored.request.ports.contains(&port);
            let matches =
                |entry: &&AllowlistEntry| !entry.subdomains && entry.port.is_none_or(was_asked);
            entries.extend(
                allowlist
                    .covering(&stored.request.host)
                    .filter(matches)
                    .cloned(),
            );
        }
    }
    Ok(entries)
}

/// The hub's list for the device after an approval. A new entry is added to `approved` too.
fn approve(
    stored: &StoredRequest,
    device: &DeviceView,
    port: Option<u16>,
    approved: &mut Vec<AllowlistEntry>,
) -> Result<Option<Allowlist>> {
    let ports = port.map_or_else(|| stored.asked(), |port| vec![Some(port)]);
    if ports
        .iter()
        .all(|&port| stored.is_refused_by_machine(Some(device), port))
    {
        return Err(stored.owner_must_grant());
    }
    let Some(mut allowlist) = device.grant.allowlist.clone() else {
        return Ok(None);
    };
    let entry = matching::entry_for(&stored.request.host).ok_or(Error::UnlistableHost)?;
    let entry = AllowlistEntry { port, ..entry };
    if !allowlist.contains(&entry) {
        allowlist.push(entry.clone());
        approved.push(entry);
    }
    Ok(Some(allowlist))
}

/// The hub's list for the device after a denial, which takes the host's entries out of `approved` too.
fn deny(
    stored: &StoredRequest,
    device: &DeviceView,
    approved: &mut Vec<AllowlistEntry>,
) -> Result<Option<Allowlist>> {
    let asked = stored.asked();
    let name = stored.device.clone();
    let Some(allowlist) = &device.grant.allowlist else {
        return match asked
            .iter()
            .any(|&port| stored.is_reached(Some(device), port))
        {
            true => Err(Error::HasFullAccess { device: name }),
            false => Ok(None),
        };
    };
    let of_host = |entry: &mut AllowlistEntry| entry.host == stored.request.host;
    let taken_back: Vec<_> = approved.extract_if(.., of_host).collect();
    let mut entries = allowlist.to_vec();
    entries.retain(|entry| !taken_back.contains(entry));
    let still_allows =
        |entry: &&AllowlistEntry| asked.iter().any(|&port| stored.is_allowed_by(entry, port));
    if let Some(entry) = entries.iter().find(still_allows) {
        return Err(Error::AllowedByAdministrator {
            entry: entry.clone(),
            device: name,
        });
    }
    Ok(Some(entries.into()))
}
