//! A crawl in the queue: crashes and cancel.

use super::login::{as_ann, club};
use super::*;

fn held_at(latch: &Latch) -> impl Fn(&Visit) -> Reply + Send + Sync + use<> {
    let latch = latch.clone();
    move |visit| match &*visit.path {
        "/" => linking(&["/a", "/moved", "/held", "/b", "/new"]),
        "/a" => linking(&["/deep"]),
        "/moved" => Reply::redirect(302, "/new"),
        path => {
            if path == "/held" {
                latch.wait();
            }
            linking(&["/", "/a", "/new"])
        }
    }
}

#[test]
fn a_killed_crawl_logs_in_again_and_fetches_no_finished_page_twice() {
    let (latch, device) = (Latch::default(), Device::new(json!({})));
    let site = club(held_at(&latch));
    let id = device.submit(&job(
        site.url("/"),
        json!({"login": as_ann(&site), "follow": true}),
    ));
    let agent = device.spawn(&["once"]);
    site.await_visit("/held");
    agent.kill();
    latch.open();
    device.ok(&["once"]);
    assert_eq!(
        summary(&device.result(&id), &site),
        [
            "/ 0 200",
            "/a 1 200",
            "/moved 1 200",
            "/held 1 200",
            "/b 1 200",
            "/deep 2 200"
        ]
    );
    let login = ["/login", "/enter", "/welcome"];
    assert_eq!(
        site.paths(),
        [
            &login[..],
            &["/", "/a", "/moved", "/new", "/held"],
            &login,
            &["/held", "/b", "/deep"]
        ]
        .concat()
    );
    assert_eq!(device.job(&id)["items"], 6);
}

#[test]
fn cancel_keeps_the_finished_items_and_adds_none() {
    let (latch, device) = (Latch::default(), Device::new(json!({})));
    let site = Site::new(held_at(&latch));
    let id = device.submit(&job(site.url("/"), json!({})));
    let agent = device.spawn(&["once"]);
    site.await_visit("/held");
    device.ok(&["cancel", &id]);
    agent.exits(0);
    latch.open();
    assert_eq!(device.job(&id)["state"], "canceled");
    assert_eq!(
        summary(&device.exits(3, &["result", &id]).json(), &site),
        ["/ 0 200", "/a 1 200", "/moved 1 200"]
    );
}
