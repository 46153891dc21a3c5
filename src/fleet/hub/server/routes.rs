//! The table of routes, and the check of who may use each. The answers are left to `handlers`.

use super::call::{self, Call, require};
use super::files;
use super::handlers::{claims, devices, jobs, monitoring, requests};
use super::incoming::Incoming;
use super::reply::{Answer, Rejection, Reply};
use super::state::Hub;
use crate::base::text::excerpt;
use crate::base::{clock, crypto};
use crate::fleet::hub::account::Scope::{self, ReadJobs, WriteAgents, WriteJobs};
use crate::fleet::hub::store::Change;
use Handler::{ForAnyToken, ForDevice, ForReader, ForUser, Open};
use percent_encoding::percent_decode_str;
use std::collections::HashSet;

#[derive(Clone, Copy)]
enum Handler {
    /// Needs no account.
    Open(fn(&Hub, &mut Incoming) -> Answer),
    ForAnyToken(fn(&mut Call) -> Answer),
    ForUser(Scope, fn(&mut Call) -> Answer),
    /// `jobs:read`, or a device, which then sees only what is its own.
    ForReader(fn(&mut Call) -> Answer),
    ForDevice(fn(&mut Call) -> Answer),
}

const POLL_PATH: &str = "/v1/device/poll";

/// Each route's method, path and handler, and the names of its query parameters.
#[rustfmt::skip]
const ROUTES: &[(&str, &str, Handler, &str)] = &[
    ("GET",    "/healthz",                          Open(monitoring::health),                    ""),
    ("GET",    "/readyz",                           Open(monitoring::readiness),                 ""),
    ("GET",    "/openapi.json",                     Open(monitoring::description),               ""),
    ("GET",    "/metrics",                          ForUser(ReadJobs, monitoring::metrics),      ""),
    ("GET",    "/v1/whoami",                        ForAnyToken(monitoring::whoami),             ""),
    ("GET",    "/v1/overview",                      ForUser(ReadJobs, monitoring::overview),     ""),
    ("GET",    "/v1/audit",                         ForUser(WriteAgents, monitoring::audit),     "who action subject find after order limit"),
    ("GET",    "/v1/jobs",                          ForReader(jobs::list),                       "state type name group device find trouble withoutCanceled endedWithin after order limit"),
    ("POST",   "/v1/jobs",                          ForUser(WriteJobs, jobs::submit),            "device label all check"),
    ("GET",    "/v1/jobs/{id}",                     ForReader(jobs::show),                       "wait"),
    ("DELETE", "/v1/jobs/{id}",                     ForUser(WriteJobs, jobs::remove),            ""),
    ("GET",    "/v1/jobs/{id}/input",               ForUser(WriteJobs, jobs::input),             ""),
    ("GET",    "/v1/jobs/{id}/result",              ForReader(jobs::result),                     "format bom excerpt"),
    ("GET",    "/v1/jobs/{id}/columns",             ForReader(jobs::columns),                    ""),
    ("POST",   "/v1/jobs/{id}/cancel",              ForUser(WriteJobs, jobs::cancel),            ""),
    ("POST",   "/v1/jobs/{id}/retry",               ForUser(WriteJobs, jobs::retry),             "all check"),
    ("GET",    "/v1/devices",                       ForUser(ReadJobs, devices::list),            ""),
    ("POST",   "/v1/devices/{name}/pause",          ForUser(WriteAgents, devices::pause),        ""),
    ("POST",   "/v1/devices/{name}/resume",         ForUser(WriteAgents, devices::resume),       ""),
    ("POST",   "/v1/join",                          Open(devices::join),                         ""),
    ("GET",    "/v1/network-requests",              ForReader(requests::list),                   ""),
    ("POST",   "/v1/network-requests/{id}/approve", ForUser(WriteAgents, requests::approve),     "port"),
    ("POST",   "/v1/network-requests/{id}/deny",    ForUser(WriteAgents, requests::deny),        ""),
    ("POST",   POLL_PATH,                           ForDevice(claims::poll),                     ""),
    ("GET",    "/v1/device/jobs/{id}/input",        ForDevice(claims::input),                    "claim"),
    ("POST",   "/v1/device/jobs/{id}/heartbeat",    ForDevice(claims::heartbeat),                ""),
    ("POST",   "/v1/device/jobs/{id}/refusals",     ForDevice(requests::file),                   ""),
    ("POST",   "/v1/device/jobs/{id}/warnings",     ForDevice(claims::warnings),                 ""),
    ("POST",   "/v1/device/jobs/{id}/missing",      ForDevice(claims::missing),                  ""),
    ("PUT",    "/v1/device/jobs/{id}/result",       ForDevice(claims::upload),                   "claim state items itemErrors httpErrors rows exitCode timedOut error"),
];

/// What stands in a path where its route has a placeholder.
enum Subject {
    None,
    Id(String),
    Name(String),
}

pub fn answer(hub: &Hub, request: &mut Incoming) -> Answer {
    let answer = route(hub, request);
    let is_refused = answer
        .as_ref()
        .is_err_and(|rejection| rejection.status == 401);
    if is_refused
        && let Some(entry) = hub.refused_tokens.refuse(request.address, clock::now())
        && let Err(error) = hub.registry().commit(&Change::logged(entry))
    {
        log::error!("cannot log a refused token: {error}");
    }
    answer
}

fn route(hub: &Hub, request: &mut Incoming) -> Answer {
    let method = match &*request.head.method {
        "HEAD" => "GET",
        method => method,
    };
    let mut other_methods = Vec::new();
    for &(its_method, pattern, handler, parameters) in ROUTES {
        match match_path(pattern, request.path()) {
            Some(subject) if its_method == method => {
                return handle(hub, request, handler, subject, parameters);
            }
            Some(_) => other_methods.push(its_method),
            None => {}
        }
    }
    match files::find(request.path()) {
        Some(file) if method == "GET" => Ok(file),
        Some(_) => Ok(Reply::wrong_method(vec!["GET"])),
        None if other_methods.is_empty() => Err(Rejection::new(404, "there is no such route")),
        None => Ok(Reply::wrong_method(other_methods)),
    }
}

fn match_path(pattern: &str, path: &str) -> Option<Subject> {
    let Some((before, rest)) = pattern.split_once('{') else {
        return (pattern == path).then_some(Subject::None);
    };
    let (placeholder, after) = rest.split_once('}')?;
    let text = path.strip_prefix(before)?.strip_suffix(after)?;
    match placeholder {
        _ if text.contains('/') => None,
        "id" => Some(Subject::Id(text.to_ascii_lowercase())),
        _ => Some(Subject::Name(
            percent_decode_str(text).decode_utf8_lossy().into(),
        )),
    }
}

fn handle(
    hub: &Hub,
    request: &mut Incoming,
    handler: Handler,
    subject: Subject,
    parameters: &str,
) -> Answer {
    let run = match handler {
        Open(run) => return check_query(request, parameters).and_then(|()| run(hub, request)),
        ForAnyToken(run) | ForUser(_, run) | ForReader(run) | ForDevice(run) => run,
    };
    let is_poll = request.path() == POLL_PATH;
    let permit = is_poll.then(|| hub.poll_permits.take()).transpose()?;
    let account = call::authenticate(hub, request)?;
    drop(permit);
    let is_device = account.grant().is_some();
    match handler {
        ForUser(scope, _) => require(&account, scope)?,
        ForReader(_) if !is_device => require(&account, ReadJobs)?,
        ForDevice(_) if !is_device => {
            return Err(Rejection::new(
                403,
                "this needs a device's token, from `si-agent device add`",
            ));
        }
        _ => {}
    }
    check_query(request, parameters)?;
    let subject = match subject {
        Subject::Id(id) if !crypto::is_hex(&id) => {
            return Err(Rejection::new(404, "nothing has this id"));
        }
        Subject::Id(text) | Subject::Name(text) => text,
        Subject::None => String::new(),
    };
    run(&mut Call {
        hub,
        account,
        subject,
        request,
        share: None,
    })
}

/// Refuses what would otherwise be dropped in silence, as `?dryRun=true` would run the job. Outside
/// `/v1` anything goes, since balancers and scrapers add parameters of their own.
fn check_query(request: &Incoming, known: &str) -> Answer<()> {
    if !request.path().starts_with("/v1/") {
        return Ok(());
    }
    let mut seen = HashSet::new();
    for (name, _) in request.parameters() {
        let why = if !known.split_whitespace().any(|known| known == name) {
            match known {
                "" => "this route takes no query parameters".into(),
                _ => format!("this route takes only {}", known.replace(' ', ", ")),
            }
        } else if !seen.insert(name.clone()) && name != "label" {
            "may be given only once".into()
        } else {
            continue;
        };
        return Err(Rejection::new(400, format!("{}: {why}", excerpt(&name))));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::collections::{BTreeMap, BTreeSet};

    #[test]
    fn the_openapi_file_has_exactly_our_routes_and_their_parameters() {
        let document: serde_json::Value = serde_json::from_str(monitoring::DESCRIPTION).unwrap();
        let mut described = BTreeMap::new();
        for (path, item) in document["paths"].as_object().unwrap() {
            for (method, operation) in item.as_object().unwrap() {
                let parameters = operation["parameters"].as_array().into_iter().flatten();
                let in_query = parameters.filter(|parameter| parameter["in"] == "query");
                let names: BTreeSet<_> = in_query.filter_map(|it| it["name"].as_str()).collect();
                described.insert(format!("{} {path}", method.to_uppercase()), names);
            }
        }
        let mut served = BTreeMap::from([("GET /".to_owned(), BTreeSet::new())]);
        for (method, path, _, parameters) in ROUTES {
            served.insert(
                format!("{method} {path}"),
                parameters.split_whitespace().collect(),
            );
        }
        assert_eq!(described, served);
    }
}
