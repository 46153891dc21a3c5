//! Claims that run out, on either store.

use super::*;

pub fn heartbeats_keep_a_lease_and_a_lapse_repeats_only_what_is_safe(hub: Hub) {
    let (latch, device, user) = (Latch::default(), hub.device("laptop"), hub.user());
    let [gets, posts] = [latch.site(), latch.site()];
    let repeatable = hub.submit(&batch([gets.url("/a"), gets.url("/held")]));
    let risky = hub.submit(&batch([
        post(posts.url("/a")),
        posts.url("/held").into(),
        post(posts.url("/c")),
    ]));
    let agent = device.spawn(&["start"]);
    [&gets, &posts]
        .iter()
        .for_each(|site| site.await_visit("/held"));

    // A later claim that nobody renews tells us when a whole lease has passed.
    let silent = hub.admin(&["device", "add", "silent"]);
    let mut unattended = empty_batch();
    unattended["device"] = "silent".into();
    let clock = hub.submit(&unattended);
    assert_eq!(hub.poll(&silent, "k", 0), Some(clock.clone()));
    hub.await_state(&clock, "queued");
    assert_eq!(
        column(&user.jobs(), "state"),
        ["running", "running", "queued"]
    );

    agent.kill();
    latch.open();
    hub.await_state(&repeatable, "queued");
    hub.await_state(&risky, "failed");
    device.ok(&["once"]);
    assert_eq!(
        outcomes(&user.result(&risky)),
        ["200", "interrupted", "interrupted"]
    );
    assert_eq!(
        [gets.paths().join(" "), posts.paths().join(" ")],
        ["/a /held /held", "/a /held"]
    );
    assert_eq!(user.job(&repeatable)["attempts"], 1);
    // Only the POST that never left is tried again.
    let retry = user.ok(&["retry", &risky]).stdout;
    let file = user.ok(&["job", retry.trim(), "--input"]).json();
    assert_eq!(column(&file["input"]["requests"], "id"), ["1", "2"]);
}

pub fn a_device_that_was_only_out_of_touch_may_finish(hub: Hub) {
    let [first, second] = ["first", "second"].map(|name| hub.admin(&["device", "add", name]));
    let [kept, taken] = ["k", "l"].map(|claim| {
        hub.submit(&empty_batch());
        hub.poll(&first, claim, 0).unwrap()
    });
    [&kept, &taken]
        .iter()
        .for_each(|id| hub.await_state(id, "queued"));
    let standing = |id, body| {
        hub.call(
            &first,
            &format!("POST /v1/device/jobs/{id}/heartbeat"),
            &body,
        )
        .1["standing"]
            .take()
    };
    let upload = |id, claim| {
        hub.call(
            &first,
            &format!("PUT /v1/device/jobs/{id}/result?claim={claim}&state=done"),
            &json!([]),
        )
        .0
    };
    // It is not handed the jobs that it holds, which would spend an attempt.
    let mut holding = poll("m", 0);
    holding["holding"] = json!([kept, taken]);
    let answer = hub.call(&first, "POST /v1/device/poll", &holding);
    assert_eq!(answer, (200, json!({"job": null})));
    assert_eq!(
        (standing(&kept, json!({"claim": "k"})), upload(&kept, "k")),
        (json!("held"), 200)
    );
    assert_eq!(hub.poll(&second, "l", 0), Some(taken.clone()));
    assert_eq!(
        (standing(&taken, json!({"claim": "l"})), upload(&taken, "l")),
        (json!("lost"), 409)
    );
}
