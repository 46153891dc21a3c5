//! Running a fleet, on either store.

use super::*;
use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;

pub(super) fn with_keys(mut job: Value, keys: Value) -> Value {
    job.as_object_mut()
        .unwrap()
        .extend(keys.as_object().unwrap().clone());
    job
}

fn status(hub: &Hub, token: &str, request: &str) -> u16 {
    hub.call(token, request, &Value::Null).0
}

/// The whole answer to a GET by the owner, as it came.
fn raw(hub: &Hub, path: &str, version: &str) -> String {
    let mut stream = TcpStream::connect(hub.address()).unwrap();
    let token = &hub.owner;
    let head = format!("Authorization: Bearer {token}\r\nConnection: close");
    write!(stream, "GET {path} HTTP/{version}\r\n{head}\r\n\r\n").unwrap();
    let mut answer = String::new();
    stream.read_to_string(&mut answer).unwrap();
    answer
}

pub fn labels_choose_devices_and_a_group_is_listed_and_canceled_together(hub: Hub) {
    let user = hub.user();
    let add = |name, labels| hub.admin(&["device", "add", name, "--labels", labels]);
    let [half, whole] = [add("half", "berlin"), add("whole", " Berlin, gpu")];
    let file = user.job_file(&empty_batch());
    let picky = user
        .ok(&["submit", &file, "--label", "gpu", "--label", "BERLIN"])
        .stdout;
    assert_eq!(hub.poll(&half, "k", 0), None);
    assert_eq!(hub.poll(&whole, "k", 0).unwrap(), picky.trim());

    user.exits(1, &["submit", &file, "--all-devices", "--label", "paris"]);
    let queued = user.ok(&["submit", &file, "--all-devices", "--label", "berlin"]);
    let ids: Vec<_> = queued.stdout.lines().collect();
    let group = user.job(ids[0])["group"].as_str().unwrap().to_owned();
    assert!(queued.stderr.contains(&group));
    user.ok(&["cancel", "--group", &group]);
    let listed = user.ok(&["jobs", "--group", &group, "--json"]).json();
    assert_eq!(column(&listed, "id"), ids);
    assert_eq!(column(&listed, "device"), ["half", "whole"]);
    assert_eq!(column(&listed, "state"), ["canceled"; 2]);
}

pub fn a_key_that_comes_again_with_anything_else_is_a_conflict(hub: Hub) {
    for name in ["a", "b"] {
        hub.admin(&["device", "add", name]);
    }
    let submit = |query: &str, job: &Value| {
        hub.call_with(
            &hub.owner,
            &format!("POST /v1/jobs?{query}"),
            &[("Idempotency-Key", "k")],
            job,
        )
    };
    let first = submit("all=true", &command());
    assert_eq!(
        (first.0, first.1["ids"].as_array().unwrap().len()),
        (201, 2)
    );
    assert_eq!(submit("all=true", &command()), first);
    assert_eq!(submit("all=true", &empty_batch()).0, 409);
    assert_eq!(submit("device=a", &command()).0, 409);
    assert_eq!(hub.get("jobs")["jobs"].as_array().unwrap().len(), 2);
}

pub fn a_device_gets_only_the_jobs_that_it_understands(hub: Hub) {
    let token = hub.admin(&["device", "add", "old", "--capabilities", "http,exec"]);
    let new = json!({"type": "crawl", "input": {"start": "http://a.invalid/"}, "device": "old"});
    let waiting =
        [new, with_keys(empty_batch(), json!({"expect": {}}))].map(|job| hub.submit(&job));
    let plain = hub.submit(&with_keys(command(), json!({"name": "inventory"})));
    assert_eq!(hub.poll(&token, "k", 0).as_ref(), Some(&plain));
    assert_eq!(hub.poll(&token, "l", 0), None);
    for id in waiting {
        assert!(
            hub.get(&format!("jobs/{id}"))["waitingFor"]
                .as_str()
                .unwrap()
                .contains("upgrade")
        );
    }
}

pub fn the_audit_log_tells_who_did_what_and_holds_no_token(mut hub: Hub) {
    let user = hub.user();
    let token = hub.admin(&["device", "add", "laptop", "--capabilities", "exec"]);
    let id = user.submit(&command());
    hub.poll(&token, "k", 0);
    let upload = format!("PUT /v1/device/jobs/{id}/result?claim=k&state=failed");
    assert_eq!(
        [status(&hub, &token, &upload), status(&hub, &token, &upload)],
        [200; 2]
    );
    assert_eq!(user.job(&id)["submittedBy"], "owner");
    user.ok(&["remove", &id]);
    hub.admin(&["device", "revoke", "laptop"]);
    assert_eq!(
        [(); 3].map(|()| status(&hub, &token, "GET /v1/jobs")),
        [401; 3]
    );
    hub.restart();

    let printed = user.ok(&["audit", "--json"]);
    let is_whole_entry = |line: &&str| line.contains("job.submit") && line.contains("owner");
    assert_eq!(printed.stdout.lines().filter(is_whole_entry).count(), 1);
    let log = printed.json();
    assert_eq!(log, hub.home.ok(&["audit", "--json"]).json());
    let actions = "token.create device.add job.submit job.claim job.finish job.remove device.revoke auth.refused";
    assert_eq!(column(&log, "action").join(" "), actions);
    assert_eq!(
        column(&log, "who")[2..6],
        ["owner", "laptop", "laptop", "owner"]
    );
    assert!(column(&log, "who")[0].starts_with("local:"));
    assert_eq!(log[2]["detail"], "echo hi");
    assert!(!log.to_string().contains(&token[20..]));
    let reader = hub.admin(&[
        "token",
        "create",
        "reader",
        "--scopes",
        "jobs:read,jobs:write",
    ]);
    assert_eq!(status(&hub, &reader, "GET /v1/audit"), 403);
}

pub fn a_running_agent_outlives_a_rotation_and_keeps_its_policy(hub: Hub) {
    let (latch, stranger) = (Latch::default(), Site::echo());
    let site = latch.site();
    let old = hub.admin(&["device", "add", "laptop", "--allowlist", &site.host]);
    let device = Device::new(json!({"concurrency": 1}));
    let enroll = |token: &str| {
        let mut command = device.command(&["enroll", &hub.url]);
        command.env("SI_AGENT_TOKEN", token);
        Process::start(command).exits(0);
    };
    enroll(&old);
    let id = hub.submit(&batch([post(site.url("/held")), stranger.url("/").into()]));
    let _agent = device.spawn(&["start"]);
    site.await_visit("/held");
    let new = hub.admin(&["device", "rotate", "laptop", "--overlap", "1h"]);
    assert_eq!(status(&hub, &old, "GET /v1/whoami"), 200);
    enroll(&new);
    hub.admin(&["device", "set", "laptop", "--labels", "x"]);
    enroll(&hub.admin(&["device", "rotate", "laptop", "--overlap", "1h"]));
    latch.open();
    hub.await_state(&id, "done");
    assert_eq!(outcomes(&hub.user().result(&id)), ["200", "network_denied"]);
    hub.admin(&["device", "rotate", "laptop", "--overlap", "0s"]);
    assert_eq!(
        [&old, &new].map(|token| status(&hub, token, "GET /v1/whoami")),
        [401; 2]
    );
}

pub fn a_join_token_makes_so_many_devices_and_can_do_nothing_else(hub: Hub) {
    let invite = hub.admin(&["device", "invite", "--uses", "2", "--labels", "shop"]);
    let join = |token: &str, name, code| {
        let machine = Device::new(json!({})).with_env("SI_AGENT_TOKEN", token);
        machine.exits(code, &["enroll", &hub.url, "--name", name]);
    };
    assert_eq!(status(&hub, &invite, "GET /v1/jobs"), 401);
    for (name, code) in [("a", 0), ("a", 1), ("b", 0), ("c", 1)] {
        join(&invite, name, code);
    }
    let devices = hub.get("devices")["devices"].take();
    assert_eq!(column(&devices, "name"), ["a", "b"]);
    assert_eq!(devices[1]["labels"], json!(["shop"]));

    let withdrawn = hub.admin(&["device", "invite"]);
    let listed = hub.admin(&["device", "list"]);
    let id = listed.lines().last().unwrap().split(' ').next().unwrap();
    hub.admin(&["device", "revoke", id]);
    join(&withdrawn, "d", 1);
}

pub fn pausing_denying_and_revoking_take_effect(hub: Hub) {
    let (site, user) = (Site::echo(), hub.user());
    let token = hub.admin(&["device", "add", "a/b", "--allowlist", "*.wide.invalid:1"]);
    let device = hub.client(&token, json!({}));
    let attempt = || {
        let id = hub.submit(&batch([site.url("/"), "http://x.wide.invalid/".into()]));
        device.ok(&["once"]);
        outcomes(&user.result(&id)).remove(0)
    };
    assert_eq!(attempt(), "network_denied");
    user.ok(&["approve", &site.host]);
    assert_eq!(attempt(), "200");
    user.ok(&["deny", &site.host]);
    assert_eq!(attempt(), "network_denied");
    hub.admin(&["device", "set", "a/b", "--allowlist", "*.wide.invalid"]);
    assert!(
        user.exits(1, &["deny", "x.wide.invalid"])
            .stderr
            .contains("*.wide.invalid")
    );

    assert_eq!(
        status(&hub, &hub.owner, "POST /v1/devices/a%2Fb/pause"),
        200
    );
    let id = hub.submit(&with_keys(empty_batch(), json!({"device": "a/b"})));
    assert_eq!(device.ok(&["once"]).stderr, "");
    assert!(
        user.job(&id)["waitingFor"]
            .as_str()
            .unwrap()
            .contains("paused")
    );
    hub.admin(&["device", "revoke", "a/b"]);
    hub.await_state(&id, "canceled");
    assert_eq!(hub.get("network-requests")["requests"], json!([]));
    let namesake = hub.admin(&["device", "add", "a/b"]);
    assert_eq!(
        hub.call(&namesake, "GET /v1/jobs", &Value::Null).1["jobs"],
        json!([])
    );
}

pub fn a_job_shows_its_progress_and_trouble_and_can_expire_or_be_retried(hub: Hub) {
    let (latch, user) = (Latch::default(), hub.user());
    let (slow, busy) = (latch.site(), Site::new(|_| Reply::status(503)));
    let expired = hub.submit(&with_keys(empty_batch(), json!({"expiresInMs": 1})));
    hub.await_state(&expired, "canceled");
    let file = user.job_file(&batch([busy.url("/"), slow.url("/held")]));
    let id = user
        .ok(&["submit", &file, "--name", "prices"])
        .stdout
        .trim()
        .to_owned();
    let device = hub.device("laptop");
    let agent = device.spawn(&["once"]);
    wait_until("progress arrives", || user.job(&id)["itemsDone"] == 1);
    assert_eq!(hub.get("devices")["devices"][0]["running"], json!([id]));
    assert_eq!(
        column(&hub.get("jobs?trouble=true")["jobs"], "id"),
        [&expired, &id]
    );
    latch.open();
    agent.exits(0);
    assert_eq!(
        outcomes(&user.ok(&["result", "--name", "prices"]).json()),
        ["503", "200"]
    );

    let again = user.ok(&["retry", &id]).stdout;
    let input = user.ok(&["job", again.trim(), "--input"]).json();
    assert_eq!(
        (column(&input["input"]["requests"], "id"), &input["name"]),
        (vec!["0"], &json!("prices"))
    );
    let reader = hub.admin(&["token", "create", "reader", "--scopes", "jobs:read"]);
    let reader = hub.client(&reader, json!({}));
    reader.exits(1, &["job", &id, "--input"]);
    let table = reader.ok(&["result", &id, "--format", "csv"]).stdout;
    assert_eq!(
        table,
        "id,status,error,errorDetail\r\n0,503,,\r\n1,200,,\r\n"
    );
    let path = format!("/v1/jobs/{id}/result?format=csv");
    assert!(raw(&hub, &path, "1.1").ends_with(&format!("{table}\r\n0\r\n\r\n")));
    assert!(raw(&hub, &path, "1.0").contains(&format!("Content-Length: {}\r\n", table.len())));

    let metrics = raw(&hub, "/metrics", "1.1");
    for line in [
        "si_agent_jobs{state=\"queued\"} 1",
        "si_agent_jobs_finished_total{type=\"http.batch\",state=\"done\"} 1",
        "si_agent_device_online{device=\"laptop\"} 1",
    ] {
        assert!(metrics.lines().any(|it| it == line), "{line} in {metrics}");
    }
}

pub fn of_two_machines_from_one_home_only_the_first_goes_on_with_a_job(hub: Hub) {
    let latch = Latch::default();
    let site = latch.site();
    let token = hub.admin(&["device", "add", "image"]);
    let [original, copy] = [(); 2].map(|()| hub.client(&token, json!({})));
    let id = hub.submit(&batch([site.url("/held").into(), post(site.url("/pay"))]));
    let agent = original.spawn(&["once"]);
    site.await_visit("/held");
    agent.kill();
    let claim = |machine: &Device| machine.home().join("claims").join(&id);
    fs::create_dir_all(claim(&copy)).unwrap();
    for file in fs::read_dir(claim(&original)).unwrap().map(Result::unwrap) {
        fs::copy(file.path(), claim(&copy).join(file.file_name())).unwrap();
    }
    let first = copy.spawn(&["once"]);
    wait_until("the copy resumes", || site.paths().len() == 2);
    original.ok(&["once"]);
    latch.open();
    first.exits(0);
    assert_eq!(site.paths(), ["/held", "/held", "/pay"]);
    assert_eq!(outcomes(&hub.user().result(&id)), ["200", "200"]);
}

/// Moves `from`, while it serves, into the empty store of `home`.
pub fn check_backup(from: Hub, home: Device) {
    let (site, user) = (Site::echo(), from.user());
    let token = from.admin(&["device", "add", "laptop", "--allowlist", &site.host]);
    let mut device = from.client(&token, json!({}));
    let large = format!("/{}", "a".repeat(30_000));
    let urls = (0..20).map(|_| format!("http://refused.invalid{large}"));
    let done = from.submit(&batch(urls.chain([site.url("/")])));
    device.ok(&["once"]);
    let keyed = |hub: &Hub| {
        let key = [("Idempotency-Key", "k")];
        hub.call_with(
            &hub.owner,
            "POST /v1/jobs",
            &key,
            &batch([post(site.url("/pay"))]),
        )
        .1
    };
    let paid = keyed(&from);
    from.submit(&empty_batch());
    let file = home.path("backup.gz");
    let file = file.to_str().unwrap();
    from.admin(&["export", file]);
    let contents = |hub: &Hub| {
        let input = hub.get(&format!("jobs/{done}/input"));
        [
            hub.get("jobs"),
            hub.get("network-requests"),
            hub.get("audit"),
            input,
            hub.user().result(&done),
        ]
    };
    let before = contents(&from);
    device.ok(&["once"]);
    assert_eq!(column(&user.jobs(), "state"), ["done"; 3]);

    let whole = fs::read(file).unwrap();
    fs::write(home.path("cut.gz"), &whole[..whole.len() - 1]).unwrap();
    home.exits(1, &["import", "cut.gz"]);
    assert!(
        home.ok(&["import", file, "--keep-open"])
            .stderr
            .contains("revoked")
    );
    home.exits(1, &["import", file]);
    let restored = Hub::start_with(home, &from.owner, &[]);
    assert!(contents(&restored) == before);
    assert_eq!(keyed(&restored), paid);
    device = device.with_env("SI_AGENT_HUB", &restored.url);
    assert!(device.ok(&["once"]).stderr.contains("has run it already"));
    assert_eq!(
        column(&restored.user().jobs(), "state"),
        ["done", "failed", "done"]
    );
    assert_eq!(site.paths(), ["/", "/pay"]);
}

#[test]
fn a_backup_of_a_folder_brings_everything_back_and_no_post_is_sent_again() {
    check_backup(Hub::start(&[]), Device::new(json!({})));
}

#[test]
fn an_import_fails_the_open_jobs_that_are_not_safe_to_repeat() {
    let (hub, home) = (Hub::start(&[]), Device::new(json!({})));
    for job in [command(), empty_batch()] {
        hub.submit(&job);
    }
    hub.admin(&["export", home.path("backup").to_str().unwrap()]);
    assert!(
        home.ok(&["import", "backup"])
            .stderr
            .contains("were failed: 1;")
    );
    let restored = Hub::start_with(home, &hub.owner, &[]);
    assert_eq!(
        column(&restored.user().jobs(), "state"),
        ["failed", "queued"]
    );
}

#[test]
fn token_and_device_refuse_a_machine_that_only_belongs_to_a_hub() {
    let hub = Hub::start(&[]);
    let refusal = hub.user().exits(1, &["device", "add", "ghost"]);
    assert!(refusal.stdout.is_empty() && refusal.stderr.contains("hub's home"));
}
