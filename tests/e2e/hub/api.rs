//! What programs rely on: waiting, strict queries, the choice of a device, and true counts and states.

use super::fleet::with_keys;
use super::*;
use std::time::{Duration, Instant};

fn post_to(hub: &Hub, path: &str) -> (u16, Value) {
    hub.call(&hub.owner, &format!("POST /v1/{path}"), &Value::Null)
}

fn ids(hub: &Hub, query: &str) -> Vec<String> {
    let page = hub.get(&format!("jobs?{query}"));
    let ids = column(&page["jobs"], "id");
    ids.into_iter().map(String::from).collect()
}

pub fn a_call_waits_for_a_jobs_end_or_for_its_time(hub: Hub) {
    let id = hub.submit(&empty_batch());
    let began = Instant::now();
    assert_eq!(hub.get(&format!("jobs/{id}?wait=0.3"))["state"], "queued");
    assert!(began.elapsed() >= Duration::from_millis(300));

    let front = link::proxy(&hub, |_| None);
    let user = hub.user().with_env("SI_AGENT_HUB", &front.origin);
    let submit = user.spawn(&["submit", "--wait", &user.job_file(&empty_batch())]);
    let waits = || {
        front
            .paths()
            .iter()
            .filter(|it| it.contains("?wait="))
            .count()
    };
    wait_until("the command waits on the hub", || waits() == 1);
    let (url, owner) = (hub.url.clone(), hub.owner.clone());
    let request = format!("GET /v1/jobs/{}?wait=1e99", &id[..8]);
    let waiting = std::thread::spawn(move || call(&url, &owner, &request, &[], &Value::Null));
    hub.device("laptop").ok(&["once"]);
    assert_eq!(waiting.join().unwrap().1["state"], "done");
    assert_eq!(submit.exits(0).json(), json!([]));
}

pub fn no_query_parameter_is_dropped_in_silence(hub: Hub) {
    for (request, name) in [
        ("POST /v1/jobs?dryRun=true", "dryRun"),
        ("POST /v1/jobs?all=true&all=false", "all"),
        ("POST /v1/jobs?label=", "label"),
        ("GET /v1/devices?x=", "x"),
        ("GET /v1/jobs/1?wait=NaN", "wait"),
        ("GET /v1/jobs/1?wait=-1", "wait"),
        ("GET /v1/jobs/1/result?bom=true", "bom"),
    ] {
        let (status, answer) = hub.call(&hub.owner, request, &empty_batch());
        let is_named = answer["error"].as_str().unwrap().starts_with(name);
        assert!(status == 400 && is_named, "{request}: {answer}");
    }
    assert_eq!(hub.call("", "GET /healthz?probe=1", &Value::Null).0, 200);
    let labelled = with_keys(empty_batch(), json!({"labels": ["c"]}));
    hub.call(&hub.owner, "POST /v1/jobs?label=a&label=b", &labelled);
    let jobs = hub.get("jobs")["jobs"].take();
    assert_eq!(jobs.as_array().unwrap().len(), 1);
    assert_eq!(jobs[0]["labels"], json!(["a", "b", "c"]));
}

pub fn a_job_is_left_to_a_device_that_may_reach_its_hosts_and_hides_none_behind_it(hub: Hub) {
    let narrow = hub.admin(&["device", "add", "narrow", "--allowlist", "near.invalid"]);
    let wide = hub.admin(&["device", "add", "wide", "--allowlist", "far.invalid:80"]);
    let far = || hub.submit(&batch(["http://far.invalid/"]));
    let first = far();
    let why = hub.get(&format!("jobs/{first}"))["waitingFor"].take();
    assert!(why.as_str().unwrap().contains("offline"), "{why}");
    assert_eq!(hub.poll(&narrow, "while wide is offline", 0), Some(first));

    assert_eq!(hub.poll(&wide, "online", 0), None);
    let left: Vec<_> = (0..60).map(|_| far()).collect();
    let behind = [
        hub.submit(&batch(["http://far.invalid/", "http://near.invalid/"])),
        hub.submit(&batch(["http://far.invalid:81/", "http://far.invalid:0/"])),
        hub.submit(&with_keys(
            batch(["http://far.invalid/"]),
            json!({"device": "narrow"}),
        )),
    ];
    let taken = ["a", "b", "c", "d"].map(|key| hub.poll(&narrow, key, 0));
    assert_eq!(Vec::from_iter(taken.into_iter().flatten()), behind);
    assert_eq!(hub.poll(&wide, "e", 0).as_ref(), Some(&left[0]));
    post_to(&hub, "devices/wide/pause");
    assert_eq!(hub.poll(&narrow, "f", 0).as_ref(), Some(&left[1]));
}

/// A device with this list on the hub, which has been refused `a.invalid:80`, and that request's path.
fn refused(hub: &Hub, allowlist: &str, settings: Value) -> (Device, String) {
    let token = hub.admin(&["device", "add", "laptop", "--allowlist", allowlist]);
    let device = hub.client(&token, settings);
    hub.submit(&batch(["http://a.invalid/"]));
    device.ok(&["once"]);
    let id = hub.get("network-requests")["requests"][0]["id"].take();
    (device, format!("network-requests/{}", id.as_str().unwrap()))
}

pub fn denying_takes_back_approvals_and_leaves_what_an_administrator_wrote(hub: Hub) {
    let (_, request) = refused(&hub, "a.invalid:8443", json!({}));
    let decide = |action: &str| post_to(&hub, &format!("{request}/{action}"));
    let allowlist = || hub.get("devices")["devices"][0]["allowlist"].take();
    for action in ["approve?port=8443", "approve?port=80", "approve", "deny"] {
        assert_eq!(decide(action).0, 200, "{action}");
    }
    assert_eq!(allowlist(), json!(["a.invalid:8443"]));

    decide("approve");
    hub.admin(&["device", "set", "laptop", "--labels", "x"]);
    assert_eq!(decide("deny").1["state"], "denied");
    decide("approve");
    hub.admin(&["device", "set", "laptop", "--allowlist", "a.invalid"]);
    let (status, answer) = decide("deny");
    assert!(
        status == 409 && answer.to_string().contains("entry, a.invalid,"),
        "{answer}"
    );
    assert_eq!(allowlist(), json!(["a.invalid"]));
    hub.admin(&["device", "set", "laptop", "--full-access"]);
    assert_eq!(decide("deny").0, 409);
}

pub fn a_requests_state_follows_the_hubs_list_and_the_machines(hub: Hub) {
    let (device, request) = refused(&hub, "", json!({"allowlist": []}));
    let listed = || hub.get("network-requests")["requests"][0].take();
    let set = |allowlist| hub.admin(&["device", "set", "laptop", "--allowlist", allowlist]);
    assert_eq!(post_to(&hub, &format!("{request}/approve")).0, 409);
    set("a.invalid");
    assert!(listed()["state"] == "pending" && listed()["note"].is_string());

    device.configure(json!({"allowlist": ["a.invalid:80"]}));
    device.ok(&["once"]);
    let granted = listed();
    assert!(granted["state"] == "approved" && granted["note"].is_null());
    assert!(granted["allowedPorts"] == json!([80]) && granted["allowsEveryPort"].is_null());
    set("");
    assert_eq!(listed()["state"], "pending");
    assert_eq!(
        post_to(&hub, &format!("{request}/deny")).1["decidedBy"],
        "owner"
    );
    set("a.invalid:80");
    assert!(listed()["state"] == "approved" && listed()["decidedBy"].is_null());
}

pub fn the_audit_log_is_filtered_and_shows_a_command_only_to_who_may_read_it(hub: Hub) {
    let name = r#"Über "all" (1)"#;
    let auditor = hub.admin(&["token", "create", name, "--scopes", "agents:write"]);
    let tricky = json!({"command": r#"echo hunter2 ","who":"nobody""#});
    let jobs = [(); 3].map(|()| hub.submit(&with(command(), tricky.clone())));
    post_to(&hub, &format!("jobs/{}/cancel", jobs[0]));
    let subjects =
        |query: &str| column(&hub.get(&format!("audit?{query}"))["entries"], "subject").join(" ");
    assert_eq!(subjects("who=owner&action=job.submit"), jobs.join(" "));
    assert_eq!(
        subjects(&format!("subject={}&action=job.cancel", jobs[0])),
        jobs[0]
    );
    assert_eq!(subjects("find=%C3%BCBER+%22all%22+("), name);
    for query in ["who=nobody", "who=own", "find=hunter2", "who=%00"] {
        assert_eq!(subjects(query), "", "{query}");
    }
    let query = "action=job.submit&order=newest&limit=2";
    let next = hub.get(&format!("audit?{query}"))["next"].take();
    assert_eq!(
        subjects(&format!("{query}&after={}", next.as_str().unwrap())),
        jobs[0]
    );

    assert!(hub.get("audit").to_string().contains("hunter2"));
    let (_, seen) = hub.call(&auditor, "GET /v1/audit?action=job.submit", &Value::Null);
    assert_eq!(column(&seen["entries"], "detail"), ["exec"; 3]);
}

pub fn trouble_is_counted_alike_and_a_cancel_is_none(hub: Hub) {
    let token = hub.admin(&["device", "add", "Überlager"]);
    let run = |ending: &str| {
        let id = hub.submit(&empty_batch());
        hub.poll(&token, &id, 0).unwrap();
        let upload = format!("PUT /v1/device/jobs/{id}/result?claim={id}&{ending}");
        assert_eq!(hub.call(&token, &upload, &json!([])).0, 200);
        id
    };
    let bad = run("state=done&itemErrors=1");
    let good = run("state=done");
    let canceled = run("state=canceled&itemErrors=26");
    let expired = hub.submit(&with_keys(empty_batch(), json!({"expiresInMs": 1})));
    hub.await_state(&expired, "canceled");

    let query = "trouble=true&withoutCanceled=true&endedWithin=24h";
    assert_eq!(ids(&hub, query), [bad.clone(), expired]);
    assert_eq!(ids(&hub, "find=%C3%BCBERl"), [bad.clone(), good, canceled]);
    let hours = hub.get("overview")["hours"].take();
    let total = |outcome: &str| -> u64 {
        let hours = hours.as_array().unwrap().iter();
        hours.map(|hour| hour[outcome].as_u64().unwrap()).sum()
    };
    assert_eq!(["done", "trouble", "canceled"].map(total), [1, 2, 1]);
    wait_until("they are older", || ids(&hub, "endedWithin=1s").is_empty());

    hub.call(&hub.owner, &format!("DELETE /v1/jobs/{bad}"), &Value::Null);
    let metrics = hub.metrics();
    assert!(
        metrics.contains("jobs_trouble_total{type=\"http.batch\"} 2\n"),
        "{metrics}"
    );
}
