//! Where gaps are told: exit statuses, `--out`, `result --name`, `expect` and `retry`. Finding them
//! is tested with the crawls. The cases that take a `user` and an `agent` run on a hub too.

use crate::support::*;
use serde_json::{Value, json};
use std::fs;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

/// A list of three pages, whose second answers 500 until it is mended.
pub struct Shop {
    pub site: Site,
    is_mended: Arc<AtomicBool>,
}

impl Shop {
    pub fn new() -> Shop {
        let is_mended = Arc::new(AtomicBool::new(false));
        let works = is_mended.clone();
        let site = Site::new(move |visit| match visit.path.as_str() {
            "/1" => Reply::html("<h2>a</h2><a href=/2>next</a>"),
            "/2" if works.load(SeqCst) => Reply::html("<h2>b</h2><a href=/3>next</a>"),
            "/2" => Reply::status(500),
            _ => Reply::html("<h2>c</h2>"),
        });
        Shop { site, is_mended }
    }

    pub fn set_mended(&self, is_mended: bool) {
        self.is_mended.store(is_mended, SeqCst);
    }

    pub fn job(&self) -> Value {
        crawl(&self.site, &["/1"])
    }
}

fn crawl(site: &Site, paths: &[&str]) -> Value {
    let start: Vec<_> = paths.iter().map(|path| site.url(path)).collect();
    let rows = json!({"fields": {"name": "h2"}});
    let input = json!({"start": start, "rows": rows, "delayMs": 250, "retries": 0});
    json!({"type": "crawl", "name": "prices", "input": input})
}

/// A crawl whose second page is held, of a site from `Latch::site`.
pub fn held_crawl(site: &Site) -> Value {
    with(crawl(site, &["/a", "/held", "/c"]), json!({"rows": null}))
}

fn names(items: &Value) -> String {
    let items = items.as_array().unwrap().iter();
    let with_rows = items.filter(|item| item["rows"].is_array());
    with_rows
        .flat_map(|item| column(&item["rows"], "name"))
        .collect()
}

#[track_caller]
pub fn kinds(summary: &Value) -> Vec<&str> {
    if summary["gaps"].is_null() {
        return Vec::new();
    }
    assert_eq!(summary["trouble"], true, "{summary}");
    column(&summary["gaps"], "kind")
}

fn files_in(device: &Device, folder: &str) -> Vec<String> {
    let entries = fs::read_dir(device.path(folder)).unwrap();
    let names = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let mut names: Vec<_> = names.collect();
    names.sort();
    names
}

#[track_caller]
fn saved(device: &Device, name: &str) -> Value {
    serde_json::from_slice(&fs::read(device.path(name)).unwrap()).unwrap()
}

pub fn check_a_name_and_its_retries(user: &Device, agent: &Device) {
    let shop = Shop::new();
    let first = user.submit(&shop.job());
    let said = agent.ok(&["once"]).stderr;
    assert!(said.contains("gap page_failed (1)"), "{said}");
    let summary = user.job(&first);
    assert_eq!(summary["state"], "done");
    assert_eq!(kinds(&summary), ["page_failed"]);
    for args in [&["result", &first][..], &["result", "--name", "prices"]] {
        let printed = user.exits(3, args);
        assert_eq!(names(&printed.json()), "a");
        assert!(printed.stderr.contains("/2"), "{}", printed.stderr);
    }

    shop.set_mended(true);
    let second = user.ok(&["retry", &first]).stdout.trim().to_owned();
    assert_eq!(agent.ok(&["once"]).stderr, "");
    assert_eq!(user.job(&second)["retryOf"], first);
    let [before, after] = [&first, &second].map(|id| user.ok(&["job", id, "--input"]).stdout);
    assert_eq!(before, after);
    assert_eq!(user.ok(&["retry", &second]).stdout, "");
    let printed = user.ok(&["result", "--name", "prices"]);
    assert_eq!((&*names(&printed.json()), &*printed.stderr), ("abc", ""));

    // More than a page of the hub's list comes between.
    for _ in 0..21 {
        let canceled = user.submit(&shop.job());
        user.ok(&["cancel", &canceled]);
    }
    shop.set_mended(false);
    let newest = user.submit(&shop.job());
    agent.ok(&["once"]);
    let printed = user.ok(&["result", "--name", "prices"]);
    assert_eq!(names(&printed.json()), "abc");
    assert!(printed.stderr.contains(&newest), "{}", printed.stderr);
    let in_trouble = user.ok(&["jobs", "--trouble", "--json"]).json();
    assert_eq!(column(&in_trouble, "id").len(), 23);
    assert_eq!(kinds(&in_trouble[1]), ["stopped"]);
}

pub fn check_a_retry_of_posts(user: &Device, agent: &Device) {
    let down = Site::at(&new_host(), None, |_| Reply::status(503));
    let elsewhere = down.url("/thanks");
    let up = Site::new(move |visit| match visit.path.as_str() {
        "/paid" => Reply::redirect(303, &elsewhere),
        _ => Reply::html("fine"),
    });
    let mut job = batch([up.url("/"), up.url("/paid"), down.url("/unsent")].map(post));
    job["name"] = "orders".into();
    let first = user.submit(&job);
    agent.ok(&["once"]);
    // The two errors look alike, but the first of those POSTs has arrived.
    let ends = ["200", "robots_unavailable", "robots_unavailable"];
    assert_eq!(outcomes(&user.result(&first)), ends);
    let retried = user.ok(&["retry", &first]);
    assert!(retried.stderr.contains("1 of the failed requests left out"));
    agent.ok(&["once"]);
    assert_eq!(column(&user.result(retried.stdout.trim()), "id"), ["2"]);
    let of_name = user.ok(&["result", "--name", "orders"]);
    assert_eq!(outcomes(&of_name.json()), ends);
}

pub fn check_late_warnings(user: &Device, agent: &Device) {
    let site = Site::new(|visit| {
        let next = visit.path[1..].parse::<u32>().unwrap() + 1;
        let broken = r#"<script type="application/ld+json">{broken</script>"#;
        Reply::html(format!("{broken}<h2>a</h2><a href=/{next}>next</a>"))
    });
    let more = json!({"maxPages": 21, "extract": "jsonLd", "delayMs": 1});
    let id = user.submit(&with(crawl(&site, &["/0"]), more));
    agent.ok(&["once"]);
    let warnings = user.job(&id)["warnings"].to_string();
    for option in ["delayMs", "maxPages"] {
        assert!(warnings.contains(option), "{warnings}");
    }
}

#[test]
fn a_name_gives_the_newest_whole_results_and_a_retry_is_the_whole_crawl() {
    let device = Device::new(json!({}));
    check_a_name_and_its_retries(&device, &device);
}

#[test]
fn a_retry_takes_only_the_posts_that_never_left() {
    let device = Device::new(json!({}));
    check_a_retry_of_posts(&device, &device);
}

#[test]
fn a_summary_has_every_kind_of_warning() {
    let device = Device::new(json!({}));
    check_late_warnings(&device, &device);
}

#[test]
fn gaps_exit_3_and_fail_a_job_with_expect_unless_that_allows_them() {
    let (shop, device) = (Shop::new(), Device::new(json!({})));
    let _agent = device.spawn(&["start"]);
    for (expect, code) in [
        (Value::Null, 3),
        (json!({}), 1),
        (json!({"maxErrors": 1}), 0),
    ] {
        let mut job = shop.job();
        job["expect"] = expect;
        let file = device.job_file(&job);
        for args in [&["run", &file][..], &["submit", &file, "--wait"]] {
            let printed = device.exits(code, args);
            assert_eq!(names(&printed.json()), "a");
            let is_named = printed.stderr.contains("gap page_failed");
            assert_eq!(is_named, code != 0, "{}", printed.stderr);
        }
    }
}

#[test]
fn a_crawl_that_only_missed_its_expect_exits_3_and_is_not_retried() {
    let (shop, device) = (Shop::new(), Device::new(json!({})));
    let mut job = crawl(&shop.site, &["/3"]);
    job["expect"] = json!({"minRows": 2});
    let id = device.submit(&job);
    device.ok(&["once"]);
    assert!(kinds(&device.job(&id)).is_empty());
    assert!(device.exits(3, &["result", &id]).stderr.contains("1 rows"));
    let retried = device.ok(&["retry", &id]);
    assert!(retried.stdout.is_empty() && retried.stderr.contains("--all"));
}

#[test]
fn only_whole_results_replace_the_out_file() {
    let (shop, device) = (Shop::new(), Device::new(json!({})));
    fs::create_dir(device.path("out")).unwrap();
    let run = |code, job: &Value| {
        fs::write(device.path("out/a"), "0").unwrap();
        device.exits(code, &["run", &device.job_file(job), "--out", "out/a"])
    };
    assert!(run(3, &shop.job()).stderr.contains("a.failed"));
    assert_eq!(saved(&device, "out/a"), 0);
    assert_eq!(names(&saved(&device, "out/a.failed")), "a");

    let mut all_bad = batch([shop.site.url("/2")]);
    device.run(&all_bad);
    run(3, &all_bad);
    assert_eq!(saved(&device, "out/a"), 0);
    assert_eq!(outcomes(&saved(&device, "out/a.failed")), ["500"]);

    all_bad["expect"] = json!({"statuses": [500]});
    run(0, &all_bad);
    assert_eq!(outcomes(&saved(&device, "out/a")), ["500"]);
    assert_eq!(files_in(&device, "out"), ["a"]);
}

#[cfg(unix)]
#[test]
fn results_with_gaps_go_beside_a_link_and_stay_as_private_as_its_target() {
    use std::os::unix::fs::{PermissionsExt, symlink};
    let (shop, device) = (Shop::new(), Device::new(json!({})));
    fs::create_dir(device.path("out")).unwrap();
    fs::write(device.path("out/a"), "0").unwrap();
    fs::set_permissions(device.path("out/a"), fs::Permissions::from_mode(0o600)).unwrap();
    symlink("out/a", device.path("link")).unwrap();
    device.exits(3, &["run", &device.job_file(&shop.job()), "--out", "link"]);
    assert_eq!(names(&saved(&device, "link.failed")), "a");
    let mode = device
        .path("link.failed")
        .metadata()
        .unwrap()
        .permissions()
        .mode();
    assert_eq!(mode & 0o777, 0o600);
    assert_eq!(files_in(&device, "out"), ["a"]);
}

#[cfg(unix)]
#[test]
fn an_interrupted_run_keeps_its_status_and_leaves_the_out_file_alone() {
    let (latch, device) = (Latch::default(), Device::new(json!({})));
    let site = latch.site();
    fs::write(device.path("a"), "0").unwrap();
    let run = device.spawn(&["run", &device.job_file(&held_crawl(&site)), "--out", "a"]);
    site.await_visit("/held");
    run.signal("TERM");
    let said = run.exits(143).stderr;
    assert!(said.contains("gap stopped") && said.contains("a.failed"));
    assert_eq!(saved(&device, "a"), 0);
    assert_eq!(saved(&device, "a.failed")[0]["status"], 200);
}

#[cfg(unix)]
#[test]
fn a_run_that_fails_midway_sets_its_items_aside() {
    let device = Device::new(json!({}));
    let site = Site::new(|_| Reply::html("<p>fine"));
    let latch = Latch::default();
    let held = latch.site();
    let urls = [site.url("/"), held.url("/held"), site.url("/last")];
    let requests = urls.map(|url| json!({"url": url, "response": "base64"}));
    let file = device.job_file(&batch(requests));
    fs::write(device.path("a"), "0").unwrap();
    let run = device.spawn(&["run", &file, "--out", "a", "--files", "files"]);
    held.await_visit("/held");
    // From now on no body can be saved.
    fs::remove_dir_all(device.path("files")).unwrap();
    fs::write(device.path("files"), "").unwrap();
    latch.open();
    assert!(run.exits(1).stderr.contains("a.failed"));
    assert_eq!(saved(&device, "a"), 0);
    let ends = outcomes(&saved(&device, "a.failed"));
    assert_eq!(ends, ["200", "interrupted", "interrupted"]);
}

#[test]
fn a_run_removes_the_draft_of_a_killed_run_and_not_that_of_a_living_one() {
    let (latch, device) = (Latch::default(), Device::new(json!({})));
    fs::create_dir(device.path("out")).unwrap();
    let sites = [latch.site(), latch.site()];
    let [killed, living] = sites.each_ref().map(|site| {
        let file = device.job_file(&batch([site.url("/held")]));
        let run = device.spawn(&["run", &file, "--out", "out/a"]);
        site.await_visit("/held");
        run
    });
    killed.kill();
    assert_eq!(files_in(&device, "out").len(), 2);
    device.ok(&["run", &device.job_file(&empty_batch()), "--out", "out/a"]);
    latch.open();
    living.exits(0);
    assert_eq!(files_in(&device, "out"), ["a"]);
    assert_eq!(outcomes(&saved(&device, "out/a")), ["200"]);
}

#[test]
fn a_crawl_that_is_canceled_after_a_crash_is_stopped() {
    let (latch, device) = (Latch::default(), Device::new(json!({})));
    let site = latch.site();
    let id = device.submit(&held_crawl(&site));
    let agent = device.spawn(&["once"]);
    wait_until("a page is stored", || device.job(&id)["itemsDone"] == 1);
    agent.kill();
    device.ok(&["cancel", &id]);
    assert!(device.ok(&["once"]).stderr.contains("gap stopped"));
    assert_eq!(kinds(&device.job(&id)), ["stopped"]);
    assert_eq!(outcomes(&device.exits(3, &["result", &id]).json()), ["200"]);
}

#[test]
fn a_gap_of_the_crawls_end_outlives_a_crash_before_the_outcome_is_stored() {
    let site = Site::at(&new_host(), None, |visit| match visit.path.as_str() {
        "/robots.txt" => Reply::new(200, "text/plain", "User-agent: *\nDisallow: /2"),
        _ => Reply::new(200, "application/json", r#"{"next": "/2"}"#),
    });
    let more = json!({"followJson": "next", "rows": null});
    let device = Device::new(json!({}));
    let id = device.submit(&with(crawl(&site, &["/1"]), more.clone()));
    device.ok(&["once"]);
    let gaps = device.job(&id)["gaps"].clone();
    assert!(gaps.is_array());

    // The same job, as a crash leaves it that came between its last page and its outcome.
    let crashed = device.submit(&with(crawl(&site, &["/1"]), more));
    let file = |id: &str, name: &str| format!("home/queue/jobs/{id}/{name}");
    let journals = [&id, &crashed].map(|id| device.path(&file(id, "journal")));
    fs::copy(&journals[0], &journals[1]).unwrap();
    let mut record = saved(&device, &file(&crashed, "record.json"));
    record["state"] = "running".into();
    record["attempts"] = 1.into();
    fs::write(
        device.path(&file(&crashed, "record.json")),
        record.to_string(),
    )
    .unwrap();
    device.ok(&["once"]);
    assert_eq!(device.job(&crashed)["gaps"], gaps);
    assert_eq!(site.paths(), ["/1"]);
}
