//! What stands between a device and its hub: proxies and certificates.

use super::fleet::with_keys;
use super::*;
use std::fs;

/// Passes calls on to the hub, but for those that `refuse` has a status for.
pub fn proxy(hub: &Hub, refuse: impl Fn(&Visit) -> Option<u16> + Send + Sync + 'static) -> Site {
    let url = hub.url.clone();
    Site::new(move |visit| {
        if let Some(status) = refuse(visit) {
            return Reply::new(status, "text/html", "<h1>No</h1>");
        }
        let request = format!("{} {}", visit.method, visit.path);
        let token = visit
            .header("authorization")
            .unwrap()
            .trim_start_matches("Bearer ");
        let body = serde_json::from_slice(&visit.body).unwrap_or_default();
        let (status, answer) = call(&url, token, &request, &[], &body);
        Reply::new(status, "application/json", answer.to_string())
    })
}

#[test]
fn results_that_a_proxy_refuses_wait_under_their_lease_while_other_jobs_go_on() {
    let hub = Hub::start(&["--lease-seconds", "3"]);
    let site = Site::new(|_| Reply::html("a".repeat(20_000)));
    let front = proxy(&hub, |visit| (visit.body.len() > 10_000).then_some(413));
    let device = hub.device("laptop").with_env("SI_AGENT_HUB", &front.origin);
    let large = hub.submit(&batch([post(site.url("/"))]));
    assert!(
        device
            .exits(1, &["once"])
            .stderr
            .contains("a proxy in front of the hub")
    );

    let agent = device.spawn(&["start"]);
    hub.await_state(&hub.submit(&empty_batch()), "done");
    // A claim that nobody renews tells us when a whole lease has passed.
    let silent = hub.admin(&["device", "add", "silent"]);
    let clock = hub.submit(&with_keys(empty_batch(), json!({"device": "silent"})));
    hub.poll(&silent, "k", 0).unwrap();
    hub.await_state(&clock, "queued");
    assert_eq!(hub.user().job(&large)["state"], "running");
    agent.kill();
    device.with_env("SI_AGENT_HUB", &hub.url).ok(&["once"]);
    assert_eq!(
        (outcomes(&hub.user().result(&large)), site.paths().len()),
        (vec!["200".into()], 1)
    );
}

#[test]
fn no_answer_about_one_job_stops_the_others() {
    for route in ["input", "heartbeat", "refusals", "result"] {
        let hub = Hub::start(&[]);
        let cursed = hub.submit(&batch(["http://refused.invalid/"]));
        let sound = hub.submit(&empty_batch());
        let path = format!("{cursed}/{route}");
        let front = proxy(&hub, move |visit| visit.path.contains(&path).then_some(500));
        let token = hub.admin(&["device", "add", "laptop", "--allowlist", ""]);
        let device = hub.client(&token, json!({"concurrency": 1}));
        let ended = device
            .with_env("SI_AGENT_HUB", &front.origin)
            .spawn(&["once"])
            .wait();
        assert!(ended.stderr.contains(&cursed), "{route}: {}", ended.stderr);
        assert_eq!(hub.user().job(&sound)["state"], "done", "{route}");
    }
}

#[test]
fn a_renewed_certificate_and_authority_are_taken_up_without_a_restart() {
    let (home, host) = (Device::new(json!({})), new_host());
    let other = tempfile::tempdir().unwrap();
    let [old, new] =
        [home.folder.path(), other.path()].map(|folder| Certificate::new(folder, &host));
    let [chain, key] = [&old.certificate, &old.key].map(|path| path.to_str().unwrap());
    let listen = format!("{host}:0");
    let server = home.spawn(&[
        "serve",
        "--listen",
        &listen,
        "--tls-cert",
        chain,
        "--tls-key",
        key,
    ]);
    let url = await_url(&server);
    let client = |authority: &std::path::Path, token: String| {
        let device = Device::new(json!({"caFile": authority}));
        device
            .with_env("SI_AGENT_HUB", &url)
            .with_env("SI_AGENT_TOKEN", token)
    };
    let token = home
        .ok(&["token", "create", "ann", "--scopes", "jobs:read,jobs:write"])
        .stdout;
    fs::copy(&new.certificate, &old.certificate).unwrap();
    wait_until("the hub meets half of the pair", || {
        server.stderr().contains("old certificate stays")
    });
    client(&old.authority, token.clone()).ok(&["jobs"]);
    fs::copy(&new.key, &old.key).unwrap();
    let user = client(&new.authority, token);
    wait_until("the new certificate is served", || {
        user.spawn(&["jobs"]).wait().code == Some(0)
    });

    let device = client(&old.authority, home.ok(&["device", "add", "laptop"]).stdout);
    let agent = device.spawn(&["start"]);
    wait_until("the device distrusts it", || {
        agent.stderr().contains("cannot use the hub")
    });
    fs::copy(&new.authority, &old.authority).unwrap();
    user.ok(&["submit", "--wait", &user.job_file(&empty_batch())]);
}

#[test]
fn an_older_hub_is_named_once_and_asked_to_do_nothing() {
    let older = Site::new(|_| {
        let identity = json!({"name": "laptop", "role": "device", "scopes": []});
        Reply::new(200, "application/json", identity.to_string())
    });
    let device = Device::new(json!({}))
        .with_env("SI_AGENT_HUB", &older.origin)
        .with_env("SI_AGENT_TOKEN", "sia_0");
    let file = device.job_file(&empty_batch());
    let commands = [
        &["once"][..],
        &["start"],
        &["jobs"],
        &["submit", &file],
        &["cancel", "3f"],
    ];
    for command in commands {
        let said = device.exits(1, command).stderr;
        assert_eq!(said.matches("upgrade the hub").count(), 1, "{said}");
    }
    assert_eq!(older.paths(), ["/v1/whoami"; 5]);
}
