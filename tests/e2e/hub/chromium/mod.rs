//! The page for people, in the real browser.

mod actions;
mod forms;
mod lists;
mod outages;
mod relay;
mod results;
mod tab;
pub mod truth;

use super::*;
use tab::Tab;

const HOSTILE: &str = "<img src=x onerror=\"document.title='taken'\">";

fn jobs(hub: &Hub) -> Vec<Value> {
    hub.get("jobs")["jobs"].as_array().unwrap().clone()
}

fn named(name: &str, mut job: Value) -> Value {
    job["name"] = name.into();
    job
}

#[cfg(unix)]
fn command_device(hub: &Hub, name: &str, more: &[&str]) -> Device {
    let add = ["device", "add", name, "--capabilities", "http,browser,exec"];
    let token = hub.admin(&[&add, more].concat());
    hub.client(&token, json!({"capabilities": ["http", "exec"]}))
}

#[test]
fn a_person_does_everything_by_keyboard_and_fetched_text_stays_text() {
    let (hub, outside) = (Hub::start(&[]), Site::echo());
    let site = Site::new(|_| Reply::html(HOSTILE));
    let token = hub.admin(&["device", "add", "<b>laptop</b>", "--allowlist", &site.host]);
    let device = hub.client(&token, json!({}));
    let waiting = hub.submit(&command());
    let mut tab = Tab::open(&format!("{}/#jobs", hub.url));
    tab.fill("Token", "wrong");
    tab.press("Enter", 13);
    tab.shows("unknown or revoked");
    tab.sign_in(&format!(" {} ", hub.owner));
    tab.shows("no device can run it");
    tab.activate(&format!("Cancel {waiting}"));
    hub.await_state(&waiting, "canceled");

    tab.activate("New job");
    tab.activate("Any job");
    tab.fill("Job file", "{\"type\": \"exec\"}");
    tab.activate("Submit");
    tab.shows("input: is required");
    tab.fill("Job file", &batch([site.url("/")]).to_string());
    tab.activate("Submit");
    tab.shows("Submitted by\nowner");
    let fetched = jobs(&hub)[1]["id"].as_str().unwrap().to_owned();
    let page = json!({"id": "p", "url": site.url("/"), "extract": ["screenshot"]});
    let pictured = hub.submit(&json!({"type": "browser.batch", "input": {"pages": [page]}}));
    hub.submit(&batch([outside.url("/")]));
    device.ok(&["once"]);

    tab.shows(HOSTILE);
    tab.activate("Download JSON");
    let saved = tab.folder.path().join(format!("{fetched}.json"));
    let results = Some(hub.get(&format!("jobs/{fetched}/result")));
    wait_until("the results are saved", || {
        serde_json::from_slice(&std::fs::read(&saved).unwrap_or_default()).ok() == results
    });
    tab.activate("Jobs");
    tab.fill("Open by id", &pictured[..6].to_uppercase());
    tab.press("Enter", 13);
    tab.awaits("document.querySelector('main img')?.naturalWidth === 1280");

    tab.activate("Devices");
    tab.shows("1 of 1 device online");
    tab.activate("Pause <b>laptop</b>");
    tab.shows("Resume");
    assert_eq!(hub.get("devices")["devices"][0]["paused"], true);
    tab.activate("Requests");
    tab.activate("Approve every port");
    tab.shows("by owner");
    assert_eq!(
        hub.get("devices")["devices"][0]["allowlist"],
        json!([site.host, outside.host])
    );
    assert!(tab.is("document.title.endsWith('si-agent hub')"));
    assert_eq!(tab.complaints, [""; 0]);

    let is_markup_taken = tab.is("document.body.innerHTML = '<p>'");
    assert!(!is_markup_taken, "the policy lets text become markup");
    tab.activate("Sign out");
    tab.awaits("sessionStorage.length === 0");
}

pub fn check_overview_filters_and_audit(hub: Hub) {
    let site = Site::new(|visit| Reply::status(visit.path[1..].parse().unwrap()));
    let device = hub.device("office");
    let good = hub.submit(&named("good", batch([site.url("/200")])));
    device.ok(&["once"]);
    let mut tab = Tab::signed_in(&hub.url, &hub.owner);
    tab.shows("All is well");

    let bad = hub.submit(&named("bad", batch([site.url("/404"), site.url("/500")])));
    device.ok(&["once"]);
    hub.admin(&["device", "add", "attic"]);
    for text in [
        "1 job had trouble",
        "attic never seen",
        "1 done",
        "1 with other trouble",
    ] {
        tab.shows(text);
    }
    tab.activate("1 job had trouble");
    tab.shows("done, trouble");
    tab.shows("2 items with a status of 400 or more");
    tab.hides(&good);
    tab.reload();
    tab.shows(&bad);
    assert!(tab.is("document.querySelector('[type=checkbox]').checked"));
    tab.fill("Name or device", "GOO");
    tab.press("Enter", 13);
    tab.shows("No job matches");
    tab.value("history.back()");
    tab.shows(&bad);
    assert!(tab.is("[...document.querySelectorAll('[type=search]')].every((it) => !it.value)"));
    tab.go("jobs?device=office&type=http.batch&state=done&name=good");
    tab.shows(&good);
    tab.hides(&bad);
    tab.activate("Remove the filter Name");
    tab.shows(&bad);
    tab.go("jobs?find=FFIC");
    tab.hides("Device: office");
    tab.shows(&bad);

    for _ in 0..49 {
        hub.submit(&command());
    }
    let newest = hub.submit(&command());
    tab.go("audit");
    tab.awaits(&format!(
        "document.querySelector('tbody tr')?.innerText.includes('{newest}')"
    ));
    tab.hides(&good);
    tab.activate("Older");
    tab.shows(&good);
    tab.shows("token.create");
    tab.fill("Who, action or subject", "Attic");
    tab.press("Enter", 13);
    tab.awaits("document.querySelectorAll('tbody tr').length === 1");
    tab.shows("device.add");
    assert_eq!(tab.complaints, [""; 0]);
}

#[test]
fn the_overview_the_filters_and_the_audit_log_are_true() {
    check_overview_filters_and_audit(Hub::start(&[]));
}

fn hub_over_tls() -> Hub {
    let home = Device::new(json!({}));
    let certificate = Certificate::new(home.folder.path(), "hub.invalid");
    let [chain, key] = [&certificate.certificate, &certificate.key].map(|it| it.to_str().unwrap());
    Hub::start_in(home, &["--tls-cert", chain, "--tls-key", key])
}

#[test]
fn a_reader_is_told_what_it_may_not_do_over_tls() {
    let hub = hub_over_tls();
    let reader = hub.admin(&["token", "create", "guest", "--scopes", "jobs:read"]);
    hub.admin(&["device", "add", "office"]);
    assert!(hub.url.starts_with("https://"));

    let mut tab = Tab::signed_in(&format!("{}/#jobs", hub.url), &reader);
    tab.shows("Your token lacks the scope jobs:write, so you cannot submit");
    tab.shows("There are no jobs yet.");
    tab.hides("Queue one");
    tab.go("devices");
    tab.activate("Pause office");
    tab.shows("This needs a token with the scope agents:write.");
    tab.go("audit");
    tab.shows("Cannot load this: this needs a user's token with the scope agents:write");
    hub.admin(&["token", "revoke", "guest"]);
    tab.shows("unknown or revoked");
    assert!(tab.is("sessionStorage.length === 0"));
}

#[test]
fn no_view_is_wider_than_a_phone_with_the_longest_names() {
    let (hub, outside, name) = (Hub::start(&[]), Site::echo(), "W".repeat(64));
    let token = hub.admin(&[
        "device",
        "add",
        &name,
        "--allowlist",
        "a.invalid",
        "--labels",
        &name,
    ]);
    let job = named(&name, batch([outside.url(&format!("/{name}"))]));
    let (_, queued) = hub.call(&hub.owner, "POST /v1/jobs?all=true", &job);
    hub.client(&token, json!({})).ok(&["once"]);
    let scopes = "jobs:read,jobs:write,agents:write";
    let user = hub.admin(&["token", "create", &name.to_lowercase(), "--scopes", scopes]);
    let mut tab = Tab::signed_in(&hub.url, &user);

    let job = format!("jobs/{}", queued["id"].as_str().unwrap());
    let group = format!("groups/{}", queued["group"].as_str().unwrap());
    for width in [360, 1000] {
        tab.resize(width, 740);
        for view in [
            "jobs", &job, &group, "devices", "requests", "audit", "new", "overview",
        ] {
            tab.go(view);
            tab.reload();
            tab.awaits("document.querySelector('#content').checkVisibility()");
            tab.hides("Reading");
            assert!(
                tab.is("document.documentElement.scrollWidth <= innerWidth"),
                "{view} at {width}"
            );
        }
    }
}
