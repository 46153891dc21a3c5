//! Gaps on their way to a hub, on either store.

use super::link::proxy;
use super::*;
use crate::gaps::{self, Shop, held_crawl, kinds};

pub fn a_name_gives_the_newest_whole_results_and_a_retry_is_the_whole_crawl(hub: Hub) {
    gaps::check_a_name_and_its_retries(&hub.user(), &hub.device("laptop"));
}

pub fn a_crawl_uses_no_browser_that_the_hub_has_not_granted(hub: Hub) {
    let site = Site::new(|_| Reply::html("<script>fetch('/ran')</script>"));
    let crawl = |render: Value| json!({"type": "crawl", "input": {"start": site.url("/"), "render": render}});
    let (must, may) = (
        hub.submit(&crawl(json!(true))),
        hub.submit(&crawl(json!("auto"))),
    );
    let token = hub.admin(&["device", "add", "plain", "--capabilities", "http"]);
    hub.client(&token, json!({})).ok(&["once"]);
    assert_eq!(hub.get(&format!("jobs/{must}"))["state"], "queued");
    assert_eq!(
        hub.get(&format!("jobs/{may}"))["gaps"][0]["kind"],
        "needs_browser"
    );
    assert_eq!(site.paths(), ["/"]);
}

pub fn unsent_posts_and_every_kind_of_warning_reach_the_hub(hub: Hub) {
    let (user, agent) = (hub.user(), hub.device("laptop"));
    gaps::check_a_retry_of_posts(&user, &agent);
    gaps::check_late_warnings(&user, &agent);
}

pub fn gaps_are_checked_and_count_only_for_the_claim_that_sent_them(hub: Hub) {
    let token = hub.admin(&["device", "add", "laptop"]);
    let id = hub.submit(&Shop::new().job());
    let send = |claim: &str, gaps: Value| {
        let body = json!({"claim": claim, "gaps": gaps});
        hub.call(&token, &format!("POST /v1/device/jobs/{id}/missing"), &body)
            .0
    };
    let gap = |kind, count| json!({"kind": kind, "count": count, "detail": "x".repeat(5000)});
    claim_crawl(&hub, &token, "first");
    assert_eq!(send("other", json!([])), 409);
    assert_eq!(send("first", json!([gap("page_cut", 0)])), 400);
    assert_eq!(send("first", json!([gap("no such kind", 1)])), 400);
    assert_eq!(
        send("first", json!([gap("page_cut", 1), gap("page_cut", 1)])),
        400
    );
    assert_eq!(send("first", json!([gap("page_cut", 1)])), 200);
    hub.await_state(&id, "queued");

    // The next claim reports no gaps, as a device of 0.2.0 does.
    claim_crawl(&hub, &token, "second");
    let upload = format!("PUT /v1/device/jobs/{id}/result?claim=second&state=canceled");
    assert_eq!(hub.call(&token, &upload, &json!([])).0, 200);
    assert_eq!(send("second", json!([])), 200);
    assert_eq!(kinds(&hub.user().job(&id)), ["stopped"]);
}

pub fn a_crawl_whose_last_lease_lapsed_stays_failed_with_what_it_had(hub: Hub) {
    let (latch, user) = (Latch::default(), hub.user());
    let site = latch.site();
    let id = hub.submit(&held_crawl(&site));
    let silent = hub.admin(&["device", "add", "silent"]);
    for claim in ["first", "second"] {
        claim_crawl(&hub, &silent, claim);
        hub.await_state(&id, "queued");
    }
    let device = hub.device("laptop");
    let agent = device.spawn(&["once"]);
    wait_until("a page is stored", || user.job(&id)["itemsDone"] == 1);
    agent.kill();
    hub.await_state(&id, "failed");
    assert_eq!(kinds(&user.job(&id)), ["stopped"]);
    device.ok(&["once"]);
    let summary = user.job(&id);
    assert_eq!(summary["state"], "failed");
    assert_eq!(kinds(&summary), ["stopped"]);
    assert_eq!(outcomes(&user.exits(3, &["result", &id]).json()), ["200"]);
}

pub fn results_wait_for_their_gaps_and_outlive_their_lease(hub: Hub) {
    let (shop, user) = (Shop::new(), hub.user());
    let id = hub.submit(&shop.job());
    let front = proxy(&hub, |visit| {
        visit.path.ends_with("/missing").then_some(413)
    });
    let device = hub.device("laptop").with_env("SI_AGENT_HUB", &front.origin);
    device.exits(1, &["once"]);
    hub.await_state(&id, "queued");
    device.exits(1, &["once"]);
    device.with_env("SI_AGENT_HUB", &hub.url).ok(&["once"]);
    let summary = user.job(&id);
    assert_eq!(kinds(&summary), ["page_failed"]);
    assert_eq!(summary["attempts"], 1);
    assert_eq!(shop.site.paths(), ["/1", "/2"]);
}

#[track_caller]
fn claim_crawl(hub: &Hub, token: &str, claim: &str) {
    let mut body = poll(claim, 0);
    body["report"]["features"] = json!(["crawl"]);
    let (_, answer) = hub.call(token, "POST /v1/device/poll", &body);
    assert!(answer["job"].is_object(), "{answer}");
}
