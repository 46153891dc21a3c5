//! What a hub does on either store.

use super::*;

pub fn a_job_goes_to_a_device_and_its_results_come_back(hub: Hub) {
    // Both the job and its results span several of a database's parts.
    let (site, user) = (
        Site::new(|visit| Reply::html(visit.body.clone())),
        hub.user(),
    );
    let text = "é\0".repeat(100_000);
    let id = user.submit(&batch([
        json!({"method": "POST", "url": site.url("/"), "body": text}),
    ]));
    assert!(
        user.job(&id)["waitingFor"]
            .as_str()
            .unwrap()
            .contains("no device")
    );
    assert_eq!(
        hub.call(
            &hub.owner,
            &format!("GET /v1/jobs/{id}/result"),
            &Value::Null
        )
        .0,
        409
    );
    let device = hub.device("laptop");
    assert_eq!(device.ok(&["once"]).stderr, "");
    assert_eq!(
        json!([user.job(&id)["state"], user.job(&id)["device"]]),
        json!(["done", "laptop"])
    );
    assert!(column(&user.result(&id[..6]), "body") == [text]);
    assert_eq!(
        hub.get("devices")["devices"][0]["version"],
        env!("CARGO_PKG_VERSION")
    );
    assert!(!device.home().join("claims").join(&id).exists());
    user.ok(&["remove", &id]);
    assert_eq!(user.jobs(), json!([]));
}

pub fn routes_need_their_scope_and_a_device_reaches_only_its_own(hub: Hub) {
    let [reader, writer] = ["jobs:read", "jobs:write"]
        .map(|scope| hub.admin(&["token", "create", scope, "--scopes", scope]));
    let [mine, other] = ["mine", "other"].map(|name| hub.admin(&["device", "add", name]));
    let id = hub
        .call(&writer, "POST /v1/jobs?device=mine", &empty_batch())
        .1["id"]
        .as_str()
        .unwrap()
        .to_owned();
    assert_eq!(
        (hub.poll(&other, "k", 0), hub.poll(&mine, "k", 0)),
        (None, Some(id.clone()))
    );
    let forged = format!("{}{}", &hub.owner[..20], &reader[20..]);
    for (token, request, body, status) in [
        (&forged, "GET /v1/jobs".into(), json!(null), 401),
        (&writer, "GET /v1/jobs".into(), json!(null), 403),
        (&writer, "POST /v1/jobs".into(), command(), 403),
        (
            &writer,
            "POST /v1/jobs?device=nobody".into(),
            empty_batch(),
            400,
        ),
        (
            &writer,
            "POST /v1/network-requests/0/approve".into(),
            json!(null),
            403,
        ),
        (
            &reader,
            format!("POST /v1/jobs/{id}/cancel"),
            json!(null),
            403,
        ),
        (&hub.owner, "POST /v1/device/poll".into(), poll("k", 0), 403),
        (&mine, "POST /v1/jobs".into(), empty_batch(), 403),
        (&mine, format!("GET /v1/jobs/{id}"), json!(null), 200),
        (&other, format!("GET /v1/jobs/{id}"), json!(null), 404),
        (
            &other,
            format!("GET /v1/device/jobs/{id}/input?claim=k"),
            json!(null),
            409,
        ),
        (
            &other,
            format!("PUT /v1/device/jobs/{id}/result?claim=k&state=done"),
            json!([]),
            409,
        ),
    ] {
        assert_eq!(hub.call(token, &request, &body).0, status, "{request}");
    }
    assert_eq!(
        hub.call(&other, "GET /v1/jobs?device=mine", &Value::Null).1["jobs"],
        json!([])
    );
    hub.home.exits(1, &["device", "add", "mine"]);
    hub.admin(&["device", "revoke", "other"]);
    assert!(
        !hub.client(&other, json!({}))
            .exits(1, &["once"])
            .stderr
            .contains(&other)
    );
    assert!(
        !hub.admin(&["device", "list"]).contains("other")
            && hub.admin(&["token", "list"]).contains("owner")
    );
}

pub fn a_repeated_submission_claim_or_upload_changes_nothing(hub: Hub) {
    let submit = |key| {
        hub.call_with(
            &hub.owner,
            "POST /v1/jobs",
            &[("Idempotency-Key", key)],
            &empty_batch(),
        )
        .1["id"]
            .take()
    };
    let [first, second, again] = ["a", "b", "a"].map(submit);
    assert_eq!(
        json!(column(&hub.get("jobs")["jobs"], "id")),
        json!([again, second])
    );
    let token = hub.admin(&["device", "add", "laptop"]);
    assert_eq!(
        json!(["k", "k", "l", "m"].map(|key| hub.poll(&token, key, 0))),
        json!([first, first, second, null])
    );
    let job = format!("/v1/device/jobs/{}", first.as_str().unwrap());
    for results in [json!([1]), json!([2])] {
        let refusals = json!({"claim": "k", "hosts": [{"host": "a.invalid", "ports": [80], "count": 2, "byMachine": false}]});
        assert_eq!(
            hub.call(&token, &format!("POST {job}/refusals"), &refusals)
                .0,
            200
        );
        assert_eq!(
            hub.call(
                &token,
                &format!("PUT {job}/result?claim=k&state=done"),
                &results
            )
            .0,
            200
        );
    }
    assert_eq!(
        hub.get(&format!("jobs/{}/result", first.as_str().unwrap())),
        json!([1])
    );
    assert_eq!(hub.get("network-requests")["requests"][0]["count"], 2);
}

pub fn jobs_are_listed_in_pages_and_queued_for_each_device(hub: Hub) {
    let (user, _devices) = (hub.user(), ["a", "b", "c"].map(|name| hub.device(name)));
    let file = user.job_file(&empty_batch());
    user.exits(1, &["submit", &file, "--device", "a", "--device", "typo"]);
    for _ in 0..4 {
        user.ok(&["submit", &file, "--all-devices"]);
    }
    let ids: Vec<_> = column(&user.jobs(), "id")
        .into_iter()
        .map(str::to_owned)
        .collect();
    user.ok(&["cancel", &ids[1]]);
    let first = hub.get("jobs?limit=10");
    let rest = hub.get(&format!(
        "jobs?limit=10&after={}",
        first["next"].as_str().unwrap()
    ));
    assert_eq!(
        (
            [column(&first["jobs"], "id"), column(&rest["jobs"], "id")].concat(),
            rest.get("next")
        ),
        (ids.iter().map(String::as_str).collect(), None)
    );
    assert_eq!(
        column(
            &hub.get("jobs?device=b&state=queued&order=newest")["jobs"],
            "id"
        ),
        [&ids[10], &ids[7], &ids[4]]
    );
}

pub fn both_the_hub_and_the_machine_must_allow_a_capability_or_a_host(hub: Hub) {
    let ([both, hub_only, machine_only], user) =
        ([Site::echo(), Site::echo(), Site::echo()], hub.user());
    let token = hub.admin(&[
        "device",
        "add",
        "laptop",
        "--capabilities",
        "exec",
        "--allowlist",
        &format!("{},{}", both.host, hub_only.host),
    ]);
    let device = hub.client(&token, json!({"allowlist": [both.host, machine_only.host]}));
    let job = batch([&both, &hub_only, &machine_only].map(|site| site.url("/")));
    let [fetch, _] = [&job, &command()].map(|job| hub.submit(job));
    device.ok(&["once"]);
    assert_eq!(column(&user.jobs(), "state"), ["queued"; 2]);
    hub.admin(&["device", "set", "laptop", "--capabilities", "http,exec"]);
    device.ok(&["once"]);
    assert_eq!(
        outcomes(&user.result(&fetch)),
        ["200", "network_denied", "network_denied"]
    );
    assert!(
        user.jobs()[1]["waitingFor"]
            .as_str()
            .unwrap()
            .contains("config.json")
    );

    device.exits(1, &["approve", &machine_only.host]);
    assert_eq!(user.ok(&["approve", &machine_only.host]).stderr, "");
    assert!(
        user.exits(1, &["approve", &hub_only.host])
            .stderr
            .contains("Only the machine's owner")
    );
    let again = hub.submit(&job);
    device.ok(&["once"]);
    assert_eq!(
        (outcomes(&user.result(&again)), hub_only.all_visits().len()),
        (["200", "network_denied", "200"].map(String::from).into(), 0)
    );
}

pub fn a_device_says_once_why_it_cannot_claim_a_job_that_is_meant_for_it(hub: Hub) {
    let [device, _] = ["laptop", "other"].map(|name| hub.device(name));
    let submit = |name: Value| {
        hub.submit(&json!({"type": "exec", "input": {"command": "echo"}, "device": name}))
    };
    let says = |words: &[&str]| {
        let said = device.ok(&["once"]).stderr;
        assert!(
            words.iter().all(|word| said.contains(word)) && said.lines().count() == 1,
            "{said}"
        );
        assert_eq!(device.ok(&["once"]).stderr, "");
    };
    submit(Value::Null);
    submit("other".into());
    assert_eq!(device.ok(&["once"]).stderr, "");
    let first = submit("laptop".into());
    says(&[&first, "add \"exec\" to \"capabilities\""]);
    device.configure(json!({"capabilities": ["exec"]}));
    says(&[&first, "the hub has not given it the exec capability"]);
    says(&[&submit("laptop".into()), "and those before it"]);
}

pub fn a_waiting_device_is_woken_and_a_cancel_reaches_it(hub: Hub) {
    let (site, user, device) = (Latch::default().site(), hub.user(), hub.device("laptop"));
    let _agent = device.spawn(&["start"]);
    wait_until("the device polls", || {
        hub.get("devices")["devices"][0]["online"] == true
    });
    assert_eq!(
        user.ok(&["submit", "--wait", &user.job_file(&empty_batch())])
            .json(),
        json!([])
    );
    let id = hub.submit(&batch(["/a", "/held", "/c"].map(|path| site.url(path))));
    site.await_visit("/held");
    user.ok(&["cancel", &id]);
    hub.await_state(&id, "canceled");
    assert_eq!(outcomes(&user.result(&id)), ["200", "canceled", "canceled"]);
}

pub fn jobs_tokens_and_waiting_results_survive_a_restart(mut hub: Hub) {
    let (latch, device) = (Latch::default(), hub.device("laptop"));
    let [posts, gets] = [latch.site(), latch.site()];
    let resumed = hub.submit(&batch([post(gets.url("/a")), gets.url("/held").into()]));
    let agent = device.spawn(&["once"]);
    gets.await_visit("/held");
    agent.kill();
    let waiting = hub.submit(&batch([post(posts.url("/held"))]));
    let agent = device.spawn(&["once"]);
    posts.await_visit("/held");
    hub.server = None;
    latch.open();
    assert!(agent.exits(1).stderr.contains("cannot use the hub"));
    hub.restart();
    device.ok(&["once"]);
    assert_eq!(
        [&resumed, &waiting].map(|id| outcomes(&hub.user().result(id)).join(" ")),
        ["200 200", "200"]
    );
    assert_eq!(
        [gets.paths().join(" "), posts.paths().join(" ")],
        ["/a /held /held", "/held"]
    );
}
