//! `--changes`, as cron runs it. What counts as a change is tested beside the code.

use super::*;
use std::collections::HashMap;
use std::fs;
use std::sync::{Arc, Mutex};

/// A site whose pages can be edited. One with an empty body fails.
struct Shop {
    site: Site,
    pages: Arc<Mutex<HashMap<String, String>>>,
    device: Device,
}

impl Shop {
    fn new() -> Shop {
        let pages = Arc::new(Mutex::new(HashMap::<String, String>::new()));
        let served = pages.clone();
        let site = Site::new(move |visit| match served.lock().unwrap().get(&visit.path) {
            Some(body) if body.is_empty() => Reply::status(500),
            Some(body) => Reply::html(body.clone()),
            None => Reply::status(404),
        });
        Shop {
            site,
            pages,
            device: Device::new(json!({})),
        }
    }

    fn show(&self, first: &str, second: &str) {
        let first = format!("{first}<a href=/2></a>");
        *self.pages.lock().unwrap() = [("/".into(), first), ("/2".into(), second.into())].into();
    }

    fn job(&self, options: Value) -> Value {
        let rows = json!({"each": "li", "fields": {"name": "b", "price": "u"}});
        with(
            job(self.site.url("/"), json!({"rows": rows, "retries": 0})),
            options,
        )
    }

    fn watch(&self, status: i32, options: Value, flags: &[&str]) -> Ended {
        let file = self.device.job_file(&self.job(options));
        self.device.exits(
            status,
            &[&["run", &file, "--changes", "state"], flags].concat(),
        )
    }
}

const WOK: &str = "<li><b>Wok</b><u>39</u>";
const POT: &str = "<li><b>Pot</b><u>19</u>";
const AS_TABLE: &[&str] = &["--key", "name", "--format", "csv"];
const HEADER: &str = "change,name,price,before\r\n";

#[test]
fn only_news_is_printed_and_a_gap_or_a_limit_removes_nothing() {
    let shop = Shop::new();
    shop.show(WOK, POT);
    shop.watch(0, json!({}), AS_TABLE);
    shop.show(&WOK.replace("39", "35"), "");
    let with_gap = shop.watch(3, json!({}), AS_TABLE);
    assert_eq!(
        with_gap.stdout,
        format!("{HEADER}changed,Wok,35,\"{{\"\"price\"\":\"\"39\"\"}}\"\r\n")
    );
    for warns in [true, false] {
        let limited = shop.watch(0, json!({"maxPages": 1}), AS_TABLE);
        assert_eq!(
            (&*limited.stdout, limited.stderr.contains("left over")),
            ("", warns)
        );
    }
    shop.show(&WOK.replace("39", "35"), "<p>Sold out");
    assert_eq!(
        shop.watch(0, json!({}), AS_TABLE).stdout,
        format!("{HEADER}removed,Pot,19,\r\n")
    );
    let quiet = shop.watch(0, json!({}), &[AS_TABLE, &["--bom"]].concat());
    assert_eq!([quiet.stdout, quiet.stderr], ["", ""]);
    shop.watch(0, json!({}), &[AS_TABLE, &["--out", "news"]].concat());
    assert_eq!(
        fs::read_to_string(shop.device.path("news")).unwrap(),
        HEADER
    );
}

#[test]
fn a_check_for_robots_with_status_200_removes_no_row() {
    let shop = Shop::new();
    shop.show(WOK, &format!("<title>Pots</title>{POT}"));
    shop.watch(0, json!({}), AS_TABLE);
    shop.show(WOK, "<title>One moment</title>Are you a robot?");
    for warns in [true, false] {
        let blocked = shop.watch(0, json!({}), AS_TABLE);
        let has_warned = blocked.stderr.contains("/2 failed, has lost its content");
        assert_eq!((&*blocked.stdout, has_warned), ("", warns));
    }
    shop.show(WOK, "<title>Pots</title>Sold out");
    assert_eq!(
        shop.watch(0, json!({}), AS_TABLE).stdout,
        format!("{HEADER}removed,Pot,19,\r\n")
    );
}

#[test]
fn the_file_stays_as_it_was_unless_the_news_has_reached_its_place() {
    let shop = Shop::new();
    shop.show(WOK, "<p>Soon");
    shop.watch(0, json!({}), AS_TABLE);
    let state = || fs::read(shop.device.path("state")).unwrap();
    let before = state();
    shop.show(POT, "");
    shop.watch(1, json!({}), &[AS_TABLE, &["--fail"]].concat());
    shop.watch(3, json!({}), &[AS_TABLE, &["--out", "news"]].concat());
    let requests = shop.site.paths().len();
    for (keys, cause) in [
        (["--key", "price"], "other keys"),
        (["--key", "Name"], "they have name, price"),
    ] {
        assert!(shop.watch(2, json!({}), &keys).stderr.contains(cause));
    }
    assert!(state() == before && shop.site.paths().len() == requests);
    #[cfg(unix)]
    {
        use std::os::unix::fs::PermissionsExt;
        let mode = fs::metadata(shop.device.path("state"))
            .unwrap()
            .permissions()
            .mode();
        assert_eq!(mode & 0o077, 0);
    }
}

#[test]
fn a_page_has_a_diff_and_the_file_of_a_removed_one_is_deleted() {
    let shop = Shop::new();
    let watch = || {
        shop.watch(0, json!({"rows": null}), &["--files", "saved"])
            .json()
    };
    shop.show("<p>Use oil.<p>Keep it dry.", "<p>Lids");
    let second = shop
        .device
        .path("saved")
        .join(watch()[1]["markdownPath"].as_str().unwrap());
    assert!(second.exists());
    shop.show("<p>Use wax.<p>Keep it dry.", "");
    shop.pages.lock().unwrap().remove("/2");
    let news = watch();
    assert_eq!(
        news[0]["diff"],
        "--- before\n+++ now\n@@ -1,3 +1,3 @@\n-Use oil.\n+Use wax.\n \n Keep it dry.\n"
    );
    assert_eq!(
        news[1],
        json!({"change": "removed", "url": shop.site.url("/2")})
    );
    assert!(!second.exists());
}

#[test]
fn a_queued_job_s_results_have_changes_and_its_limit_removes_nothing() {
    let shop = Shop::new();
    shop.show(WOK, POT);
    for (options, lines) in [(json!({}), 2), (json!({"maxPages": 1}), 0)] {
        let id = shop.device.submit(&shop.job(options));
        shop.device.ok(&["once"]);
        let news = shop
            .device
            .ok(&["result", &id, "--changes", "state", "--format", "ndjson"]);
        assert_eq!(news.stdout.lines().count(), lines);
    }
}

#[test]
fn a_sitemap_that_vanishes_removes_nothing_and_one_that_never_was_does_no_harm() {
    let options = || json!({"sitemaps": true, "follow": true});
    let shop = Shop::new();
    shop.show(WOK, POT);
    shop.watch(0, options(), AS_TABLE);
    shop.show(WOK, "<p>Sold out");
    assert!(
        shop.watch(0, options(), AS_TABLE)
            .stdout
            .contains("removed,Pot")
    );

    let sitemap = format!(
        "<urlset><url><loc>{}</loc></url></urlset>",
        shop.site.url("/3")
    );
    let listed = [("/sitemap.xml".into(), sitemap), ("/3".into(), POT.into())];
    shop.pages.lock().unwrap().extend(listed);
    assert!(
        shop.watch(0, options(), AS_TABLE)
            .stdout
            .contains("added,Pot")
    );
    shop.pages.lock().unwrap().remove("/sitemap.xml");
    for warns in [true, false] {
        let ended = shop.watch(0, options(), AS_TABLE);
        assert_eq!(
            (&*ended.stdout, ended.stderr.contains("vanished")),
            ("", warns)
        );
    }
}

#[test]
fn the_fields_of_a_page_that_was_not_opened_have_not_changed() {
    let shop = Shop::new();
    let open = json!({"link": "a", "fields": {"price": "u"}});
    let rows = json!({"rows": {"each": "li", "fields": {"name": "b"}, "open": open}});
    shop.show("<li><b>Pot</b>", POT);
    assert!(
        shop.watch(0, rows.clone(), AS_TABLE)
            .stdout
            .contains("added,Pot,19")
    );
    let mut limited = rows;
    limited["maxPages"] = json!(1);
    assert_eq!(shop.watch(0, limited, AS_TABLE).stdout, "");
}

#[test]
fn an_input_whose_page_fails_adds_no_row() {
    let shop = Shop::new();
    let inputs = || json!({"start": shop.site.url("/{n}"), "inputs": [{"n": ""}, {"n": "2"}]});
    shop.show(WOK, POT);
    shop.watch(0, inputs(), &[]);
    shop.show(WOK, "");
    assert_eq!(shop.watch(3, inputs(), &[]).stdout, "");
    shop.show(WOK, POT);
    assert_eq!(shop.watch(0, inputs(), &[]).stdout, "");
}

#[test]
fn a_run_that_leaves_the_state_alone_leaves_the_files_alone() {
    let shop = Shop::new();
    let flags = ["--files", "saved", "--out", "news"];
    shop.show("<p>Use oil.", "<p>Lids");
    let news = shop.watch(0, json!({"rows": null}), &flags[..2]).json();
    let first = shop
        .device
        .path("saved")
        .join(news[0]["markdownPath"].as_str().unwrap());
    shop.show("<p>Use wax.", "");
    shop.watch(3, json!({"rows": null}), &flags);
    assert!(fs::read_to_string(first).unwrap().contains("Use oil."));
}

#[test]
fn a_wait_for_an_agent_is_no_news() {
    let shop = Shop::new();
    shop.show("<li><b>Wok</b><u>9</u>", "<li><b>Pan</b><u>5</u>");
    shop.watch(0, json!({}), &[]);
    let device = &shop.device;
    let file = device.job_file(&shop.job(json!({})));
    let waiting = device.spawn(&["submit", "--wait", &file, "--changes", "state"]);
    wait_until("the job is queued", || device.jobs() != json!([]));
    device.ok(&["once"]);
    let ended = waiting.exits(0);
    assert_eq!((&*ended.stdout, &*ended.stderr), ("", ""));
}
