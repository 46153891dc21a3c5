//! The routes for monitoring: health, metrics, the overview, the caller's identity, the audit log
//! and the description of the routes.

use crate::base::clock;
use crate::fleet::hub::account::Scope;
use crate::fleet::hub::audit::{AuditEntry, AuditPage};
use crate::fleet::hub::server::call::Call;
use crate::fleet::hub::server::incoming::Incoming;
use crate::fleet::hub::server::reply::{Answer, Rejection, Reply};
use crate::fleet::hub::server::state::Hub;
use crate::fleet::hub::store::AuditQuery;
use crate::fleet::hub::{metrics, overview};
use crate::fleet::protocol::Identity;
use crate::job::{needs, options};
use serde_json::json;

pub const DESCRIPTION: &str = include_str!("../../../../../docs/openapi.json");

/// What `whoami` lists as `features`, beside those of job files.
#[rustfmt::skip]
const FEATURES: [&str; 9] = [
    "name", "expiresInMs", "labels", "groups", "filters", "input", "retry", "tables", "audit",
];

pub fn health(_: &Hub, _: &mut Incoming) -> Answer {
    Ok(Reply::json(200, &json!({"ok": true})))
}

pub fn readiness(hub: &Hub, _: &mut Incoming) -> Answer {
    let unready = |error| Rejection {
        status: 503,
        ..Rejection::from(error)
    };
    hub.store.check().map_err(unready)?;
    Ok(Reply::json(200, &json!({"ok": true})))
}

pub fn description(_: &Hub, _: &mut Incoming) -> Answer {
    Ok(Reply::bytes("application/json", DESCRIPTION))
}

pub fn metrics(call: &mut Call) -> Answer {
    let text = metrics::text(call.store(), clock::now())?;
    Ok(Reply::bytes(
        "text/plain; version=0.0.4; charset=utf-8",
        text,
    ))
}

pub fn overview(call: &mut Call) -> Answer {
    let overview = overview::of(call.store(), &call.hub.device_cache, clock::now())?;
    Ok(Reply::json(200, &overview))
}

pub fn whoami(call: &mut Call) -> Answer {
    let scopes = call.account.scopes().iter();
    let features = FEATURES.into_iter().chain(needs::supported());
    let identity = Identity {
        name: call.account.name.clone(),
        role: if call.device().is_some() {
            "device"
        } else {
            "user"
        }
        .into(),
        scopes: scopes.map(|scope| scope.name().into()).collect(),
        version: Some(env!("CARGO_PKG_VERSION").into()),
        features: features.map(String::from).collect(),
    };
    Ok(Reply::json(200, &identity))
}

pub fn audit(call: &mut Call) -> Answer {
    let limit = call.limit()?;
    let mut found = call.hub.registry().audit(&AuditQuery {
        who: call.request.parameter("who"),
        action: call.request.parameter("action"),
        subject: call.request.parameter("subject"),
        find: call.query("find", options::name)?,
        after: call.number("after")?,
        newest_first: call.wants_newest_first()?,
        limit: limit + 1,
    })?;
    let next = (found.len() > limit).then(|| found[limit - 1].0.to_string());
    found.truncate(limit);
    let mut entries: Vec<_> = found.into_iter().map(|(_, entry)| entry).collect();
    // A command may hold credentials, so it needs the scopes that its job's file needs.
    if !call.account.scopes().contains(&Scope::WriteJobs) {
        entries.iter_mut().for_each(AuditEntry::hide_command);
    }
    Ok(Reply::json(200, &AuditPage { entries, next }))
}
