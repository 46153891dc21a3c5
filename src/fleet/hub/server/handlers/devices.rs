//! The routes that list, pause and add devices.

use crate::base::clock;
use crate::fleet::hub::audit::Actor;
use crate::fleet::hub::server::call::{self, Call, SMALL_BODY};
use crate::fleet::hub::server::incoming::Incoming;
use crate::fleet::hub::server::reply::{Answer, Rejection, Reply};
use crate::fleet::hub::server::state::Hub;
use crate::fleet::hub::store::Query;
use crate::fleet::hub::{admin, devices};
use crate::fleet::protocol::{Joined, Joining, account_name};
use crate::fleet::queue::{Filter, State};
use serde_json::json;
use std::collections::HashMap;

pub fn list(call: &mut Call) -> Answer {
    let mut devices = devices::view_all(call.hub.registry(), clock::now())?;
    for job in call
        .store()
        .jobs(&Query::all(Filter::in_state(State::Running)))?
    {
        let name = job.device.as_deref().unwrap_or_default();
        if let Ok(at) = devices.binary_search_by(|device| device.name.as_str().cmp(name))
            && job.belongs_to(&devices[at].device)
        {
            devices[at].running.push(job.id);
        }
    }
    Ok(Reply::json(200, &HashMap::from([("devices", devices)])))
}

pub fn pause(call: &mut Call) -> Answer {
    set_paused(call, true)
}

pub fn resume(call: &mut Call) -> Answer {
    set_paused(call, false)
}

fn set_paused(call: &Call, paused: bool) -> Answer {
    admin::set_paused(call.hub.registry(), &call.actor(), &call.subject, paused)?;
    call.hub.device_cache.invalidate();
    Ok(Reply::json(
        200,
        &json!({"name": call.subject, "paused": paused}),
    ))
}

pub fn join(hub: &Hub, request: &mut Incoming) -> Answer {
    let secret = request.token().unwrap_or_default().to_owned();
    admin::usable_invite(hub.registry(), &secret, clock::now())?;
    let mut body = Vec::new();
    call::read_up_to(request, SMALL_BODY, &mut body)?;
    let Joining { name } = call::parse_json(&body)?;
    let name = account_name(&name).map_err(|why| Rejection::new(400, format!("name: {why}")))?;
    let actor = Actor {
        name: name.clone(),
        address: Some(request.address),
        now: clock::now(),
    };
    let token = admin::join(hub.registry(), &actor, &secret)?;
    Ok(Reply::json(201, &Joined { name, token }))
}
