//! The routes of network requests.

use crate::fleet::hub::claims;
use crate::fleet::hub::requests::{self, RequestAction};
use crate::fleet::hub::server::call::Call;
use crate::fleet::hub::server::reply::{Answer, Reply};
use crate::fleet::protocol::RefusedHosts;
use serde_json::json;
use std::num::NonZeroU16;

pub fn file(call: &mut Call) -> Answer {
    let RefusedHosts { claim, hosts } = call.json()?;
    let job =
        claims::note_denied_hosts(call.store(), &call.account, &call.subject, &claim, &hosts)?;
    // In pieces, because other changes to documents wait for each.
    for hosts in hosts.chunks(50) {
        requests::file(call.hub.registry(), &call.account.name, &job, hosts)?;
    }
    Ok(Reply::json(200, &json!({"id": job.id})))
}

pub fn list(call: &mut Call) -> Answer {
    let device = call.device().map(|device| device.name.as_str());
    let requests = requests::list(call.hub.registry(), device)?;
    Ok(Reply::json(200, &json!({"requests": requests})))
}

pub fn approve(call: &mut Call) -> Answer {
    let port = call.number("port")?.map(NonZeroU16::get);
    decide(call, RequestAction::Approve { port })
}

pub fn deny(call: &mut Call) -> Answer {
    decide(call, RequestAction::Deny)
}

fn decide(call: &Call, decision: RequestAction) -> Answer {
    let decided = requests::decide(call.hub.registry(), &call.actor(), &call.subject, decision)?;
    call.hub.device_cache.invalidate();
    Ok(Reply::json(200, &decided))
}
