//! Stores a hub's network requests, one for each device and host, and changes the device's
//! allowlist when one is decided.

use super::account::{Account, AccountKind};
use super::audit::Actor;
use super::error::{Error, Result, retry_on_conflict};
use super::store::{Change, Registry, Table};
use crate::base::{clock, crypto};
use crate::fleet::protocol::{ListedRequest, RefusedHost};
use crate::fleet::queue::Record;
use crate::home::requests::{Decision, NetworkRequest};
use crate::rules::policy::{Allowlist, AllowlistEntry, Host};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct StoredRequest {
    id: String,
    device: String,
    request: NetworkRequest,
    by_machine: bool,
    /// The claim that last reported it, so that a repeated upload is not counted twice.
    last_claim: Option<String>,
    decided_by: Option<String>,
    decided_at: Option<String>,
}

impl From<StoredRequest> for ListedRequest {
    fn from(stored: StoredRequest) -> ListedRequest {
        let note = format!(
            "Only the machine's owner can grant this: {} must be on the allowlist in config.json on {}.",
            stored.request.host, stored.device
        );
        let is_decided = stored.request.state != Decision::Pending;
        ListedRequest {
            id: Some(stored.id),
            device: Some(stored.device),
            request: stored.request,
            decided_by: stored.decided_by.filter(|_| is_decided),
            decided_at: stored.decided_at.filter(|_| is_decided),
            note: stored.by_machine.then_some(note),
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
    Ok(stored.into_iter().map(ListedRequest::from).collect())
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
        // A store from 0.1.0 may still have the requests of a device that was revoked.
        if let Some(mut device) = place.value.clone() {
            if let Some(allowlist) = device.grant_mut().and_then(|it| it.allowlist.as_mut()) {
                *allowlist = allowlist_after(allowlist, &stored, decision)?;
            }
            change.put(&place, &device);
        }
        stored.request.state = state;
        stored.decided_by = Some(actor.name.clone());
        stored.decided_at = Some(clock::iso(actor.now));
        change.put(&found, &stored);
        registry.commit(&change)?;
        Ok(stored.into())
    })
}

fn allowlist_after(
    allowlist: &Allowlist,
    stored: &StoredRequest,
    decision: RequestAction,
) -> Result<Allowlist> {
    let host = &stored.request.host;
    let mut entries: Vec<AllowlistEntry> = allowlist.iter().cloned().collect();
    match decision {
        RequestAction::Approve { port } => {
            // A job chose this text. Read as an entry, a host named `*.example` would open a whole domain.
            let parsed = AllowlistEntry::parse(&host.to_string()).ok();
            let entry = parsed.filter(|entry| !entry.subdomains);
            let entry = AllowlistEntry {
                port,
                ..entry.ok_or(Error::UnlistableHost)?
            };
            if !entries.contains(&entry) {
                entries.push(entry);
            }
        }
        RequestAction::Deny => {
            // An entry for a port that was never refused is not what this request is about.
            let was_asked = |port: u16| stored.request.ports.contains(&port);
            let was_approved = stored.request.state == Decision::Approved;
            entries.retain(|entry| {
                let is_its_own = !entry.subdomains && entry.host == *host;
                !(is_its_own && (was_approved || entry.port.is_none_or(was_asked)))
            });
            let still_allows =
                |entry: &&AllowlistEntry| entry.covers(host) && entry.port.is_none_or(was_asked);
            if let Some(entry) = entries.iter().find(still_allows) {
                return Err(Error::AllowedByWiderEntry {
                    entry: entry.clone(),
                    device: stored.device.clone(),
                });
            }
        }
    }
    Ok(entries.into_iter().collect())
}
