//! Lists are in the order, at the place and in the shape that a reader expects.

use super::*;

#[test]
fn the_audit_log_holds_still_under_the_pointer_and_older_starts_at_the_top() {
    let hub = Hub::start(&[]);
    let ids: Vec<_> = (0..100).map(|_| hub.submit(&empty_batch())).collect();
    let mut tab = Tab::signed_in(&format!("{}/#audit", hub.url), &hub.owner);
    let place = tab.point_at_first("tbody a");
    hub.submit(&empty_batch());
    tab.shows("It holds still");
    tab.click(&place, 1);
    tab.shows(&format!("Job {}", ids[99]));

    for list in ["audit", "jobs"] {
        tab.go(list);
        let place = tab.point_at_first(&format!("a[href^='#{list}?after=']"));
        assert!(tab.is("scrollY > 0"));
        tab.click(&place, 1);
        tab.shows(&ids[1]);
        tab.has_in_sight("tbody tr");
    }
}

#[test]
fn devices_are_in_natural_order_with_whole_words_and_lists_that_open() {
    let hub = Hub::start(&[]);
    let hosts: Vec<_> = (1..10)
        .map(|n| format!("a-rather-long-host-name-{n}.invalid"))
        .collect();
    for name in ["shop-10", "shop-2", "Till"] {
        hub.admin(&[
            "device",
            "add",
            name,
            "--labels",
            "warehouse",
            "--allowlist",
            &hosts.join(","),
        ]);
    }
    let mut tab = Tab::signed_in(&format!("{}/#devices", hub.url), &hub.owner);
    let place = tab.point_at_first("summary");
    let names = tab.value("[...document.querySelectorAll('tbody b')].map((it) => it.innerText)");
    assert_eq!(names, json!(["shop-2", "shop-10", "Till"]));
    tab.hides(&hosts[8]);
    tab.click(&place, 1);
    hub.admin(&["device", "pause", "shop-2"]);
    tab.shows("Resume");
    tab.shows(&hosts[8]);
    let lines = "((range) => (range.selectNodeContents(document.querySelector('[data-title=Labels]')), \
                 range.getClientRects().length))(new Range())";
    assert_eq!(tab.value(lines), 1);
}
