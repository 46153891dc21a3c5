//! The page never says that all is well when it is not, nor the reverse.

use super::*;

fn open_job(tab: &mut Tab, id: &str) {
    tab.go(&format!("jobs/{id}"));
    tab.shows(&format!("Job {id}"));
    tab.shows("Submitted by");
}

pub fn check_jobs_that_cannot_start(hub: Hub) {
    let token = hub.admin(&["device", "add", "office"]);
    hub.poll(&token, "k", 0);
    hub.submit(&empty_batch());
    let mut tab = Tab::signed_in(&hub.url, &hub.owner);
    tab.shows("All is well");
    let stuck = hub.submit(&named("inventory", command()));
    tab.shows("Job inventory waits: no device can run it");
    hub.user().ok(&["cancel", &stuck]);
    hub.user()
        .ok(&["cancel", jobs(&hub)[0]["id"].as_str().unwrap()]);
    tab.shows("All is well");
    hub.admin(&["device", "pause", "office"]);
    tab.shows("Every device is paused, so no job can start");

    hub.admin(&["device", "add", "attic"]);
    let (_, queued) = hub.call(&hub.owner, "POST /v1/jobs?all=true", &empty_batch());
    tab.go(&format!("groups/{}", queued["group"].as_str().unwrap()));
    tab.shows("attic, which could run it, is offline");
    tab.shows("it is paused");
    open_job(&mut tab, queued["id"].as_str().unwrap());
    tab.shows("It waits: attic, which could run it, is offline");
    assert_eq!(tab.complaints, [""; 0]);
}

#[test]
fn the_overview_tells_of_each_job_that_cannot_start() {
    check_jobs_that_cannot_start(Hub::start(&[]));
}

pub fn check_retry_and_cancel(hub: Hub) {
    let site = Site::new(|visit| Reply::status(visit.path[1..].parse().unwrap()));
    let (latch, device) = (Latch::default(), hub.device("office"));
    let slow = latch.site();
    let canceled = hub.submit(&batch([slow.url("/held"), slow.url("/next")]));
    let agent = device.spawn(&["once"]);
    slow.await_visit("/held");
    hub.user().ok(&["cancel", &canceled]);
    agent.exits(0);
    let mut tab = Tab::signed_in(&hub.url, &hub.owner);
    tab.shows("1 canceled");
    tab.shows("All is well");
    open_job(&mut tab, &canceled);
    tab.shows("2 items not finished");
    assert!(!tab.text().contains("trouble") && !tab.text().contains("error"));
    tab.go("jobs?trouble=true");
    tab.shows("No job matches");

    let [busy, gone] = ["/503", "/404"].map(|path| hub.submit(&batch([site.url(path)])));
    device.ok(&["once"]);
    open_job(&mut tab, &gone);
    tab.shows("done, trouble");
    tab.hides("Retry what");
    open_job(&mut tab, &busy);
    tab.activate("Retry what failed");
    tab.shows("Retry of");
    tab.activate(&busy);
    let retry = jobs(&hub)[3]["id"].take();
    tab.shows(&format!("Tried again as\n{}", retry.as_str().unwrap()));
    assert_eq!(tab.complaints, [""; 0]);
}

#[test]
fn a_retry_and_its_job_link_to_each_other_and_a_cancel_is_no_trouble() {
    check_retry_and_cancel(Hub::start(&[]));
}

#[test]
fn the_trouble_of_the_last_24_hours_is_counted_and_listed_to_the_minute() {
    let mut hub = Hub::start(&[]);
    let ids = [(); 2].map(|()| hub.submit(&batch(["nonsense"])));
    hub.device("office").ok(&["once"]);
    hub.server = None;
    for (id, minutes_ago) in ids.iter().zip([24 * 60 + 1, 24 * 60 - 10]) {
        let path = hub
            .home
            .home()
            .join(format!("hub/queue/jobs/{id}/record.json"));
        let mut record: Value = serde_json::from_slice(&std::fs::read(&path).unwrap()).unwrap();
        record["endedAt"] = (record["endedAt"].as_u64().unwrap() - minutes_ago * 60_000).into();
        std::fs::write(path, record.to_string()).unwrap();
    }
    hub.restart();
    let mut tab = Tab::signed_in(&hub.url, &hub.owner);
    tab.activate("1 job had trouble in the last 24 hours");
    tab.shows(&ids[1]);
    tab.hides(&ids[0]);
    tab.activate("Remove the filter Ended within");
    tab.shows(&ids[0]);
}

#[test]
fn a_request_shows_what_jobs_really_reach() {
    let hub = Hub::start(&[]);
    let token = hub.admin(&["device", "add", "office", "--allowlist", ""]);
    hub.submit(&batch(["http://a.invalid/", "http://capped.invalid/"]));
    hub.client(&token, json!({"allowlist": ["a.invalid"]}))
        .ok(&["once"]);
    let mut tab = Tab::signed_in(&format!("{}/#requests?find=capped", hub.url), &hub.owner);
    tab.activate("Approve every port capped.invalid");
    tab.awaits("document.querySelector('#notice').textContent.includes('owner')");
    assert_eq!(
        column(&hub.get("network-requests")["requests"], "state"),
        ["pending"; 2]
    );

    tab.go("requests?find=a.invalid");
    tab.activate("Deny a.invalid");
    tab.shows("by owner");
    hub.admin(&["device", "set", "office", "--allowlist", "*.invalid"]);
    tab.shows("approved\nevery port");
    tab.hides("by owner");
    tab.activate("Deny a.invalid");
    tab.shows("an administrator's entry, *.invalid, allows this host");
}

#[test]
fn a_group_shows_its_command_who_ran_it_and_the_refused_hosts_without_all_the_output() {
    let hub = Hub::start(&[]);
    let token = hub.admin(&["device", "add", "till", "--capabilities", "exec"]);
    let (_, queued) = hub.call(&hub.owner, "POST /v1/jobs?all=true", &command());
    let id = hub.poll(&token, "k", 0).unwrap();
    let hosts =
        json!([{"host": "updates.invalid", "ports": [443], "count": 1, "byMachine": false}]);
    let refusals = json!({"claim": "k", "hosts": hosts});
    hub.call(
        &token,
        &format!("POST /v1/device/jobs/{id}/refusals"),
        &refusals,
    );
    let result = json!({"code": 0, "stdout": "é".repeat(1 << 20), "stderr": "", "timedOut": false});
    let ending = "claim=k&state=done&exitCode=0&timedOut=false";
    hub.call(
        &token,
        &format!("PUT /v1/device/jobs/{id}/result?{ending}"),
        &result,
    );

    let address = format!("{}/#groups/{}", hub.url, queued["group"].as_str().unwrap());
    let mut tab = Tab::signed_in(&address, &hub.owner);
    for text in [
        "echo hi",
        "submitted by owner",
        "1 device: 1 had a host refused",
        "refused updates.invalid",
        "own page has the rest",
    ] {
        tab.shows(text);
    }
    tab.hides("went well");
    assert!(
        tab.is(
            "performance.getEntriesByType('resource').every((it) => it.encodedBodySize < 50_000)"
        )
    );

    tab.activate("Sign out");
    tab.sign_in(&hub.admin(&["token", "create", "guest", "--scopes", "jobs:read"]));
    tab.shows("The command is not shown");
    assert_eq!(tab.complaints, [""; 0]);
}
