//! The page says what it does not know.

use super::relay::{Fault, Relay};
use super::*;

#[test]
fn an_outage_is_in_sight_clears_by_itself_and_signs_nobody_out() {
    let hub = Hub::start(&[]);
    for number in 0..30 {
        hub.admin(&["device", "add", &format!("till-{number}")]);
    }
    let relay = Relay::new(&hub);
    let mut tab = Tab::signed_in(&relay.site.url("/#devices"), &hub.owner);
    tab.shows("0 of 30 devices online");
    tab.value("scrollTo(0, 600)");
    relay.set(Fault::Hang);
    tab.shows("The hub does not answer. What you see is");
    let notice = "document.querySelector('#outage').getBoundingClientRect()";
    assert!(tab.is(&format!(
        "scrollY > 0 && {notice}.top > 0 && {notice}.bottom < innerHeight"
    )));

    relay.set(Fault::Unavailable);
    tab.go("requests");
    tab.shows("Cannot load this: The hub answered 503.");
    tab.hides("No job has been refused");
    tab.reload();
    tab.shows("Cannot load this");
    relay.set(Fault::None);
    tab.shows("No job has been refused");
    tab.hides("503");
}

#[test]
fn a_job_whose_answer_was_lost_is_queued_once() {
    let hub = Hub::start(&[]);
    let relay = Relay::new(&hub);
    let mut tab = Tab::signed_in(&relay.site.url("/#new?as=json"), &hub.owner);
    tab.fill("Job file", &empty_batch().to_string());
    relay.set(Fault::LoseAnswer);
    tab.activate("Submit");
    tab.shows("The job may be queued");
    assert_eq!(jobs(&hub).len(), 1);
    relay.set(Fault::None);
    tab.reload();
    tab.shows("Start from");
    tab.activate("Submit");
    tab.shows("Submitted by");
    assert_eq!(jobs(&hub).len(), 1);

    // Once it is confirmed, the same text is a new job.
    tab.go("new?as=json");
    tab.activate("Submit");
    tab.shows("Submitted by");
    assert_eq!(jobs(&hub).len(), 2);
}

#[test]
fn ages_are_true_when_the_viewers_clock_is_not() {
    let hub = Hub::start(&[]);
    hub.submit(&command());
    let mut tab = Tab::signed_in(&format!("{}/#jobs", hub.url), &hub.owner);
    let ahead = "{ const now = Date.now; Date.now = () => now() + 5 * 3600e3; }";
    tab.call("Page.enable", json!({}));
    tab.call(
        "Page.addScriptToEvaluateOnNewDocument",
        json!({"source": ahead}),
    );
    tab.reload();
    assert!(tab.is("Date.now() - new Date() > 3600e3"));
    tab.shows("there is no device for it");
    assert!(!tab.text().contains(" h ago"));
}

#[test]
fn submit_shows_that_it_is_busy_and_no_notice_outlasts_the_outage() {
    let hub = Hub::start(&[]);
    hub.admin(&["device", "add", "office"]);
    let relay = Relay::new(&hub);
    let mut tab = Tab::signed_in(&relay.site.url("/#devices"), &hub.owner);
    tab.shows("0 of 1 device online");
    relay.set(Fault::Unavailable);
    tab.activate("Pause office");
    tab.shows("was not confirmed");
    tab.shows("The page keeps trying");
    relay.set(Fault::None);
    tab.hides("503");

    tab.go("new");
    tab.fill("Start at", "a.invalid");
    relay.set(Fault::Unavailable);
    tab.press("Enter", 13);
    tab.shows("The page keeps trying");
    relay.set(Fault::None);
    tab.shows("The hub is back");
    tab.hides("503");
    relay.set(Fault::Hang);
    tab.activate("Submit");
    tab.awaits("document.querySelector('[aria-label=Submit]').ariaBusy");
}
