//! The cache: what costs a request, and what is never stored.

use super::*;
use std::sync::{Arc, Mutex};

/// Answers 304 to whoever has the body's version.
fn versioned(visit: &Visit, body: &str) -> Reply {
    let version = format!("\"{}\"", body.len());
    match visit.header("if-none-match") == Some(&version) {
        true => Reply::status(304),
        false => Reply::html(body).header("ETag", &version),
    }
}

fn cached(results: &Value) -> Vec<bool> {
    let items = results.as_array().unwrap().iter();
    items.map(|item| item["cached"] == true).collect()
}

fn for_an_hour() -> Value {
    json!({"cache": {"freshMs": 3_600_000}})
}

#[test]
fn a_page_is_confirmed_by_a_304_read_afresh_and_never_stands_in_for_a_failed_one() {
    let second = Arc::new(Mutex::new(Some("<h1>Pot</h1>")));
    let served = second.clone();
    let site = Site::new(move |visit| match (&*visit.path, *served.lock().unwrap()) {
        ("/", _) => versioned(visit, "<h1>Wok</h1><a href=/2>next</a>")
            .header("Set-Cookie", "visitor=a1b2c3"),
        (_, Some(body)) => versioned(visit, body),
        (_, None) => Reply::status(500),
    });
    let device = Device::new(json!({}));
    let first = device.run(&job(site.url("/"), json!({"cache": true})));
    *second.lock().unwrap() = Some("<h1>Copper pot</h1>");
    let with_rows = job(
        site.url("/"),
        json!({"cache": true, "retries": 0, "rows": {"fields": {"name": "h1"}}}),
    );
    let again = device.run(&with_rows);
    assert_eq!(
        [cached(&first), cached(&again)],
        [[false, false], [true, false]]
    );
    assert_eq!(
        (names(&again), outcomes(&again)),
        (vec!["Wok".into(), "Copper pot".into()], outcomes(&first))
    );
    *second.lock().unwrap() = None;
    assert_eq!(
        names(
            &device
                .exits(3, &["run", &device.job_file(&with_rows)])
                .json()
        ),
        ["Wok"]
    );
    for file in std::fs::read_dir(device.home().join("cache-1")).unwrap() {
        let file = std::fs::read(file.unwrap().path()).unwrap();
        assert!(!String::from_utf8_lossy(&file).contains("a1b2c3"));
    }
}

#[test]
fn only_the_pages_whose_lastmod_has_moved_are_asked_for() {
    let second = Arc::new(Mutex::new(1));
    let served = second.clone();
    let site = Site::new(move |visit| {
        let entry = |path, second| {
            let host = visit.header("host").unwrap();
            format!(
                "<url><loc>http://{host}/{path}</loc><lastmod>2024-05-06T07:08:0{second}Z</lastmod></url>"
            )
        };
        match &*visit.path {
            "/sitemap.xml" => Reply::html(format!(
                "<urlset>{}{}</urlset>",
                entry("a", 1),
                entry("b", *served.lock().unwrap())
            )),
            _ => Reply::html("<p>Pans"),
        }
    });
    let (device, job) = (
        Device::new(json!({})),
        job(site.url("/"), json!({"cache": true, "sitemaps": true})),
    );
    device.run(&job);
    *second.lock().unwrap() = 2;
    assert_eq!(cached(&device.run(&job)), [false, true, false]);
    assert_eq!(site.paths()[4..], ["/", "/sitemap.xml", "/b"]);
}

#[test]
fn a_fresh_page_costs_no_request_unless_it_could_not_be_stored() {
    let site = Site::new(|visit| match &*visit.path {
        "/" => linking(&["/private", "/copy", "/gone"]),
        "/private" => Reply::html("<p>Mine").header("Cache-Control", "private, No-Store"),
        "/copy" => Reply::new(203, "text/html", "<p>Copy"),
        _ => Reply::status(404),
    });
    let (device, job) = (Device::new(json!({})), job(site.url("/"), for_an_hour()));
    let (first, again) = (device.run(&job), device.run(&job));
    assert_eq!(site.paths()[4..], ["/private", "/copy", "/gone"]);
    assert_eq!(again[0]["markdown"], first[0]["markdown"]);

    device.configure(json!({"allowlist": []}));
    let denied = device.exits(3, &["run", &device.job_file(&job)]).json();
    assert_eq!(outcomes(&denied), ["network_denied"]);
}

#[test]
fn a_job_with_headers_neither_writes_nor_reads_the_cache() {
    let (site, device) = (
        Site::new(|_| Reply::html("<p>Orders")),
        Device::new(json!({})),
    );
    let plain = job(site.url("/"), for_an_hour());
    let keyed = device.job_file(&with(plain.clone(), json!({"headers": {"X-Key": "k"}})));
    assert!(
        device
            .ok(&["run", &keyed])
            .stderr
            .contains("the cache is not used")
    );
    assert_eq!(cached(&device.run(&plain)), [false]);
    let keyed = device.job_file(&with(plain, json!({"headers": {"X-Key": "k"}})));
    assert_eq!(cached(&device.ok(&["run", &keyed]).json()), [false]);
}

#[test]
fn a_copy_that_is_lost_while_the_site_confirms_it_is_fetched_again() {
    let device = Device::new(json!({}));
    let folder = device.home().join("cache-1");
    let site = Site::new(move |visit| {
        if visit.header("if-none-match").is_some() {
            std::fs::remove_dir_all(&folder).unwrap();
        }
        versioned(visit, "<p>Wok")
    });
    let job = job(site.url("/"), json!({"cache": true}));
    device.run(&job);
    assert_eq!(
        (&device.run(&job)[0]["markdown"], site.paths().len()),
        (&json!("Wok"), 3)
    );
}

#[test]
fn a_retry_asks_only_for_what_the_first_run_missed() {
    let site = Site::new(|visit| match &*visit.path {
        "/" => linking(&["/broken", "/good"]),
        "/broken" => Reply::status(500),
        _ => Reply::html("<p>Pans"),
    });
    let device = Device::new(json!({}));
    let mut id = device.submit(&job(site.url("/"), json!({"cache": true, "retries": 0})));
    for _ in 0..2 {
        device.ok(&["once"]);
        id = device.ok(&["retry", &id]).stdout.trim().to_owned();
    }
    device.ok(&["once"]);
    assert_eq!(
        site.paths(),
        ["/", "/broken", "/good", "/broken", "/broken"]
    );
}

#[test]
fn what_the_cookie_of_a_post_gets_is_not_stored() {
    let site = Site::new(|visit| match &*visit.path {
        "/" => linking(&["/orders"]).header("Set-Cookie", "session=ann"),
        _ => Reply::html(format!("<p>{}", visit.header("cookie").unwrap_or("nobody"))),
    });
    let device = Device::new(json!({}));
    let posting = with(
        job(site.url("/"), for_an_hour()),
        json!({"post": "user=ann", "follow": true}),
    );
    assert_eq!(device.run(&posting)[1]["markdown"], "session=ann");
    let plain = device.run(&job(site.url("/orders"), for_an_hour()));
    assert_eq!(plain[0]["markdown"], "nobody");
}

#[test]
fn a_search_that_redirects_to_its_session_s_results_gets_no_other_s() {
    let site = Site::new(|visit| match visit.path.strip_prefix("/?") {
        Some(search) => Reply::redirect(302, "/results").header("Set-Cookie", search),
        None => Reply::html(format!("<h1>{}", visit.header("cookie").unwrap())),
    });
    let searches = with(
        job(site.url("/?q={q}"), for_an_hour()),
        json!({"inputs": [{"q": "wok"}, {"q": "pot"}], "rows": {"fields": {"name": "h1"}}}),
    );
    let results = Device::new(json!({})).run(&searches);
    assert_eq!(names(&results), ["q=wok", "q=pot"]);
}
