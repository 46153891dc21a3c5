//! Ordinary clicks do what was meant, and nothing else.

use super::*;

fn states(hub: &Hub) -> Vec<String> {
    let state = |job: &Value| job["state"].as_str().unwrap().to_owned();
    jobs(hub).iter().map(state).collect()
}

#[test]
fn a_double_click_denies_and_approving_a_port_opens_only_that_port() {
    let (hub, sites) = (Hub::start(&[]), [Site::echo(), Site::echo()]);
    let token = hub.admin(&["device", "add", "office", "--allowlist", "a.invalid"]);
    hub.submit(&batch(sites.each_ref().map(|site| site.url("/"))));
    hub.client(&token, json!({})).ok(&["once"]);
    let mut tab = Tab::signed_in(&format!("{}/#requests", hub.url), &hub.owner);
    let decisions = || {
        let requests = hub.get("network-requests");
        let mut states = column(&requests["requests"], "state");
        states.sort_unstable();
        states.join(" ")
    };

    let place = tab.point_at("Deny");
    tab.click(&place, 1);
    tab.shows("by owner");
    tab.click(&place, 2);
    // The focus is still on Deny, as is the pointer.
    tab.press("Enter", 13);
    tab.shows("It is denied.");
    assert_eq!(decisions(), "denied pending");

    let [site, _] = &sites;
    tab.activate(&format!("Approve port {} {}", site.port, site.host));
    tab.shows(&format!("approved\nport {}", site.port));
    let allowlist = || hub.get("devices")["devices"][0]["allowlist"].take();
    assert_eq!(
        allowlist(),
        json!(["a.invalid", format!("{}:{}", site.host, site.port)])
    );
    tab.activate(&format!("Deny {} ", site.host));
    wait_until("the approval is taken back", || {
        allowlist() == json!(["a.invalid"])
    });
}

#[test]
fn cancel_hits_the_job_under_the_pointer_whatever_the_list_does() {
    let hub = Hub::start(&[]);
    let ids = [(); 3].map(|()| hub.submit(&command()));
    let mut tab = Tab::signed_in(&format!("{}/#jobs?state=queued", hub.url), &hub.owner);
    let place = tab.point_at(&format!("Cancel {}", ids[1]));
    let late = hub.submit(&command());
    tab.shows("It holds still");
    tab.click(&place, 1);
    tab.awaits("document.querySelector('.gone')");
    tab.click(&place, 2);
    tab.click(&place, 1);
    tab.press("Enter", 13);

    tab.mouse("mouseMoved", &json!({"x": 5, "y": 5}), 0);
    tab.shows(&late);
    tab.hides(&ids[1]);
    assert_eq!(states(&hub), ["queued", "canceled", "queued", "queued"]);

    // A key that is pressed again does not go on to the next job.
    tab.activate(&format!("Cancel {late}"));
    tab.hides(&late);
    tab.press("Enter", 13);
    tab.reload();
    tab.shows(&ids[2]);
    assert_eq!(states(&hub), ["queued", "canceled", "queued", "canceled"]);
}

#[test]
fn the_form_keeps_its_text_and_device_until_sign_out_and_warns_before_it_queues() {
    let hub = Hub::start(&[]);
    hub.admin(&["device", "add", "office"]);
    let mut tab = Tab::signed_in(&format!("{}/#new?as=json", hub.url), &hub.owner);
    let typed = with(empty_batch(), json!({"delaysMs": 900})).to_string();
    let text = "document.querySelector('textarea[rows=\"16\"]')?.value";
    tab.fill("Job file", &typed);
    tab.choose("Run on", "office");
    tab.activate("exec example");
    tab.activate("crawl example");
    assert_ne!(tab.value(text), typed);
    tab.activate("Bring my text back");
    tab.activate("Devices");
    tab.shows("0 of 1 device online");
    tab.value("history.back()");
    tab.shows("Start from");
    tab.reload();
    tab.awaits(&format!("{text} === {}", json!(typed)));

    tab.activate("Submit");
    tab.shows("delaysMs");
    assert_eq!(jobs(&hub).len(), 0);
    tab.activate("Queue it anyway");
    tab.shows("Submitted by");
    assert_eq!(jobs(&hub)[0]["device"], "office");

    tab.go("new?as=json");
    tab.shows("Start from");
    tab.activate("Sign out");
    tab.sign_in(&hub.owner);
    tab.awaits(&format!("{text} === ''"));
    tab.hides("Bring my text back");
    assert!(tab.is("document.querySelector('.fields select').value === ''"));
}

#[cfg(unix)]
#[test]
fn a_command_runs_on_a_label_and_its_outputs_stand_side_by_side() {
    let hub = Hub::start(&[]);
    let tills = [("north", "0"), ("south", "3")].map(|(name, code)| {
        command_device(&hub, name, &["--labels", "till"]).with_env("CODE", code)
    });
    let _office = command_device(&hub, "office", &[]);
    let mut tab = Tab::signed_in(&format!("{}/#new?as=json", hub.url), &hub.owner);
    let job = json!({"type": "exec", "input": {"command": "echo said $CODE; exit $CODE"}});
    tab.fill("Job file", &job.to_string());
    tab.choose("Run on", "every device labelled till");
    tab.activate("Submit");
    tab.shows("2 devices: 2 still open");
    for till in &tills {
        till.ok(&["once"]);
    }
    for text in [
        "1 went well, 1 had trouble",
        "said 0",
        "said 3",
        "exit 3",
        "done, trouble",
    ] {
        tab.shows(text);
    }

    let failed = hub.get("jobs?trouble=true")["jobs"][0]["id"].take();
    tab.activate(failed.as_str().unwrap());
    let place = tab.point_at("Run again");
    tab.click(&place, 1);
    tab.shows("Attempts\n0");
    tab.click(&place, 2);
    tab.reload();
    tab.shows("Attempts\n0");
    assert_eq!(states(&hub), ["done", "done", "queued"]);
    assert_eq!(jobs(&hub)[2]["device"], "south");
}
