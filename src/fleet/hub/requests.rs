//! Stores a hub's network requests, one for each device and host, and changes the device's
//! allowlist when one is decided.

use super::account::{Account, Holder};
use super::audit::Actor;
use super::error::{Error, Result, until_settled};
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
struct Filed {
    id: String,
    device: String,
    request: NetworkRequest,
    by_machine: bool,
    /// The claim that last reported it, so that a repeated upload is not counted twice.
    last_claim: Option<String>,
    decided_by: Option<String>,
    decided_at: Option<String>,
}

impl From<Filed> for ListedRequest {
    fn from(filed: Filed) -> ListedRequest {
        let note = format!(
            "Only the machine's owner can grant this: {} must be on the allowlist in config.json on {}.",
            filed.request.host, filed.device
        );
        let is_decided = filed.request.state != Decision::Pending;
        ListedRequest {
            id: Some(filed.id),
            device: Some(filed.device),
            request: filed.request,
            decided_by: filed.decided_by.filter(|_| is_decided),
            decided_at: filed.decided_at.filter(|_| is_decided),
            note: filed.by_machine.then_some(note),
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
    until_settled(|| {
        let mut change = Change::default();
        for (id, refused) in &by_id {
            let found = registry.get::<Filed>(Table::Requests, id)?;
            let mut filed = found.value.clone().unwrap_or_else(|| Filed {
                id: id.clone(),
                device: device.into(),
                request: NetworkRequest::new(refused.host.clone()),
                by_machine: false,
                last_claim: None,
                decided_by: None,
                decided_at: None,
            });
            if filed.last_claim != job.claim {
                filed
                    .request
                    .refused(&refused.ports, refused.count, Some(&job.id));
                filed.by_machine = refused.by_machine;
                filed.last_claim = job.claim.clone();
                change.put(&found, &filed);
            }
        }
        Ok(registry.commit(&change)?)
    })
}

/// Lists the requests, sorted by device and host.
pub fn list(registry: &dyn Registry, device: Option<&str>) -> Result<Vec<ListedRequest>> {
    let mut filed: Vec<Filed> = registry.list(Table::Requests)?;
    filed.retain(|filed| device.is_none_or(|device| filed.device == device));
    filed.sort_by(|a, b| (&a.device, &a.request.host).cmp(&(&b.device, &b.request.host)));
    Ok(filed.into_iter().map(ListedRequest::from).collect())
}

pub fn drop_all_of(registry: &dyn Registry, device: &str, change: &mut Change) -> Result<()> {
    for found in registry.find_all::<Filed>(Table::Requests)? {
        if found.value.as_ref().is_some_and(|it| it.device == device) {
            change.delete(&found);
        }
    }
    Ok(())
}

#[derive(Clone, Copy)]
pub enum Ruling {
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
    ruling: Ruling,
) -> Result<ListedRequest> {
    until_settled(|| {
        let found = registry.get::<Filed>(Table::Requests, id)?;
        let mut filed = found.value.clone().ok_or(Error::NoRequest)?;
        let host = &filed.request.host;
        let (action, state, detail) = match ruling {
            Ruling::Approve { port: None } => ("request.approve", Decision::Approved, "".into()),
            Ruling::Approve { port: Some(port) } => (
                "request.approve",
                Decision::Approved,
                format!(", port {port}"),
            ),
            Ruling::Deny => ("request.deny", Decision::Denied, "".into()),
        };
        let detail = format!("for {}{detail}", filed.device);
        let mut change = Change::logged(actor.did(action, host).with(detail));
        let place = registry.get::<Account>(Table::Accounts, &Holder::Device.key(&filed.device))?;
        // A store from 0.1.0 may still have the requests of a device that was revoked.
        if let Some(mut device) = place.value.clone() {
            if let Some(allowlist) = device.grant_mut().and_then(|it| it.allowlist.as_mut()) {
                *allowlist = ruled(allowlist, &filed, ruling)?;
            }
            change.put(&place, &device);
        }
        filed.request.state = state;
        filed.decided_by = Some(actor.name.clone());
        filed.decided_at = Some(clock::iso(actor.now));
        change.put(&found, &filed);
        registry.commit(&change)?;
        Ok(filed.into())
    })
}

fn ruled(allowlist: &Allowlist, filed: &Filed, ruling: Ruling) -> Result<Allowlist> {
    let host = &filed.request.host;
    let mut entries: Vec<AllowlistEntry> = allowlist.iter().cloned().collect();
    match ruling {
        Ruling::Approve { port } => {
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
        Ruling::Deny => {
            // An entry for a port that was never refused is not what this request is about.
            let was_asked = |port: u16| filed.request.ports.contains(&port);
            let was_approved = filed.request.state == Decision::Approved;
            entries.retain(|entry| {
                let is_its_own = !entry.subdomains && entry.host == *host;
                !(is_its_own && (was_approved || entry.port.is_none_or(was_asked)))
            });
            let still_allows =
                |entry: &&AllowlistEntry| entry.covers(host) && entry.port.is_none_or(was_asked);
            if let Some(entry) = entries.iter().find(still_allows) {
                return Err(Error::AllowedByWiderEntry {
                    entry: entry.clone(),
                    device: filed.device.clone(),
                });
            }
        }
    }
    Ok(entries.into_iter().collect())
}
