//! The routes for monitoring: health, metrics, the overview, the caller's identity and the audit
//! log.

use crate::base::clock;
use crate::fleet::hub::audit::AuditPage;
use crate::fleet::hub::server::call::Call;
use crate::fleet::hub::server::incoming::Incoming;
use crate::fleet::hub::server::reply::{Answer, Rejection, Reply};
use crate::fleet::hub::server::state::Hub;
use crate::fleet::hub::{metrics, overview};
use crate::fleet::protocol::Identity;
use crate::job::needs;
use serde_json::json;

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

pub fn metrics(call: &mut Call) -> Answer {
    let text = metrics::text(call.store(), clock::now())?;
    Ok(Reply::bytes(
        "text/plain; version=0.0.4; charset=utf-8",
        text,
    ))
}

pub fn overview(call: &mut Call) -> Answer {
    Ok(Reply::json(200, &overview::of(call.store(), clock::now())?))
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
    let (after, limit) = (call.number("after")?, call.limit()?);
    let registry = call.hub.registry();
    let mut found = match call.wants_newest_first()? {
        true => registry.audit_before(after.unwrap_or(u64::MAX), limit + 1)?,
        false => registry.audit(after.unwrap_or(0), limit + 1)?,
    };
    let next = (found.len() > limit).then(|| found[limit - 1].0.to_string());
    found.truncate(limit);
    let entries = found.into_iter().map(|(_, entry)| entry).collect();
    Ok(Reply::json(200, &AuditPage { entries, next }))
}
