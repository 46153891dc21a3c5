//! `crawl`: finding pages, and staying within bounds.

mod cache;
mod changes;
mod content;
mod gaps;
mod inspect;
mod login;
mod outages;
mod queries;
mod queued;
mod reading;
mod secrets;
mod tables;

use crate::support::*;
use serde_json::{Value, json};

pub fn job(start: impl Into<Value>, options: Value) -> Value {
    with(
        json!({"type": "crawl", "input": {"start": start.into(), "delayMs": 250}}),
        options,
    )
}

fn crawl(start: impl Into<Value>, options: Value) -> Ended {
    let device = Device::new(json!({}));
    device.ok(&["run", &device.job_file(&job(start, options))])
}

/// Runs a crawl that must end with this gap, which is given as `KIND (COUNT)`, and with no other.
#[track_caller]
fn with_gap(gap: &str, start: impl Into<Value>, options: Value) -> Ended {
    let device = Device::new(json!({}));
    let ended = device.exits(3, &["run", &device.job_file(&job(start, options))]);
    let named = regex::Regex::new(r"\b[a-z]+(_[a-z]+)? \(\d+\):").unwrap();
    let named: Vec<_> = named
        .find_iter(&ended.stderr)
        .map(|it| it.as_str())
        .collect();
    assert_eq!(named, [format!("{gap}:")], "{}", ended.stderr);
    ended
}

/// The options that take the rows of [`product`] pages.
fn products() -> Value {
    json!({"rows": {"each": ".product", "fields": {"name": "h2"}}})
}

/// The options that page through an API's orders.
fn orders() -> Value {
    json!({"followJson": "next", "rows": {"from": "json", "each": "orders", "fields": {"name": "id"}}})
}

/// A page with one product, and a link unless `next` is empty.
fn product(name: &str, next: &str) -> Reply {
    let link = if next.is_empty() {
        String::new()
    } else {
        format!("<a href='{next}'>next</a>")
    };
    Reply::html(format!("<div class=product><h2>{name}</h2></div>{link}"))
}

fn json_reply(value: Value) -> Reply {
    Reply::new(200, "application/json", value.to_string())
}

/// The field `name` of each row.
fn names(results: &Value) -> Vec<String> {
    let items = results.as_array().unwrap().iter();
    let rows = items.filter_map(|item| item["rows"].as_array()).flatten();
    rows.map(|row| row["name"].to_string().replace('"', ""))
        .collect()
}

fn linking(hrefs: &[&str]) -> Reply {
    let links: Vec<_> = hrefs
        .iter()
        .map(|href| format!("<a href='{href}'>link</a>"))
        .collect();
    Reply::html(links.join(" "))
}

/// Each item as `PATH DEPTH STATUS-OR-ERROR`.
fn summary(results: &Value, site: &Site) -> Vec<String> {
    let line = |(item, outcome): (&Value, String)| {
        let path = item["url"].as_str().unwrap().replace(&site.origin, "");
        format!("{path} {} {outcome}", item["depth"])
    };
    results
        .as_array()
        .unwrap()
        .iter()
        .zip(outcomes(results))
        .map(line)
        .collect()
}

#[test]
fn links_are_followed_breadth_first_once_each_and_within_the_rules() {
    let outside = Site::echo();
    let away = outside.url("/");
    let site = Site::at(&new_host(), None, move |visit| match &*visit.path {
        "/robots.txt" => Reply::html("User-agent: *\nDisallow: /private"),
        "/" => linking(&[
            "/a",
            "/private",
            "/a#part",
            &away,
            "/old",
            "/moved",
            "/out",
            "/gone",
            "/skip.pdf",
            "/new",
        ]),
        "/a" => linking(&["/deep", "/"]),
        "/deep" => linking(&["/deeper"]),
        "/old" => Reply::redirect(301, "/a"),
        "/moved" => Reply::redirect(302, "/new"),
        "/new" => linking(&["/unwanted"]).header("X-Robots-Tag", "nofollow"),
        "/out" => Reply::redirect(302, &away),
        _ => Reply::new(404, "text/html", "<title>Gone</title><a href=/never>"),
    });
    let ended = with_gap(
        "page_failed (1)",
        [site.url("/"), site.url("/private/start")],
        json!({"except": "*.pdf$", "maxDepth": 2}),
    );
    let results = ended.json();
    assert_eq!(
        summary(&results, &site),
        [
            "/ 0 200",
            "/private/start 0 robots_disallowed",
            "/a 1 200",
            "/old 1 301",
            "/moved 1 200",
            "/out 1 302",
            "/gone 1 404",
            "/deep 2 200"
        ]
    );
    assert_eq!(
        site.paths(),
        [
            "/", "/a", "/old", "/moved", "/new", "/out", "/gone", "/deep"
        ]
    );
    assert_eq!(
        column(&results, "finalUrl")[3..6],
        [site.url("/a"), site.url("/new"), outside.url("/")]
    );
    assert_eq!(
        json!([results[6]["title"], results[6]["markdown"]]),
        json!(["Gone", null])
    );
    assert!(
        outside.all_visits().is_empty() && ended.stderr.lines().count() == 2,
        "{}",
        ended.stderr
    );
}

#[test]
fn a_warning_says_when_pages_are_left_over_and_only_then() {
    let site = Site::at(&new_host(), None, |visit| match &*visit.path {
        "/robots.txt" => Reply::html("User-agent: *\nDisallow: /private"),
        _ => linking(&["/a", "/private"]),
    });
    for (most, warns) in [(1, true), (2, false)] {
        let ended = crawl(site.url("/"), json!({"maxPages": most}));
        assert_eq!(outcomes(&ended.json()).len(), most);
        assert_eq!(ended.stderr.contains("left over"), warns);
    }
}

#[test]
fn a_start_url_s_redirect_widens_the_scope_but_leaves_the_headers_behind() {
    let moved = Site::new(|_| linking(&["/more"]));
    let target = moved.url("/");
    let site = Site::new(move |_| Reply::redirect(301, &target));
    let ended = crawl(site.url("/"), json!({"headers": {"X-Key": "k"}}));
    assert_eq!(moved.paths(), ["/", "/more"]);
    assert_eq!(site.visits()[0].header("x-key"), Some("k"));
    assert!(
        moved
            .all_visits()
            .iter()
            .all(|visit| visit.header("x-key").is_none())
    );
    assert!(
        ended.stderr.contains("headers do not go"),
        "{}",
        ended.stderr
    );
}

#[test]
fn a_login_in_a_start_url_serves_its_whole_site_and_is_in_no_result() {
    let site = Site::at(&new_host(), None, |visit| {
        match visit.header("authorization") {
            Some("Basic YW5uOnB3") => linking(&["/next"]),
            _ => Reply::status(401),
        }
    });
    let ended = crawl(site.url("/").replace("//", "//ann:pw@"), json!({}));
    assert_eq!(summary(&ended.json(), &site), ["/ 0 200", "/next 1 200"]);
    assert!(!ended.stdout.contains("ann:pw"));
}

#[test]
fn sitemaps_of_each_kind_give_pages_at_depth_0() {
    let site = Site::at(&new_host(), None, |visit| {
        let at = |path: &str| format!("http://{}{path}", visit.header("host").unwrap());
        let listing = |outer: &str, inner: &str, paths: &[&str]| {
            let entries: Vec<_> = paths
                .iter()
                .map(|path| format!("<{inner}><loc>{}</loc></{inner}>", at(path)))
                .collect();
            format!("<{outer}>{}</{outer}>", entries.concat())
        };
        match &*visit.path {
            "/robots.txt" => Reply::html(format!("Sitemap: {}", at("/index.xml"))),
            "/index.xml" => Reply::new(
                200,
                "text/xml",
                listing(
                    "sitemapindex",
                    "sitemap",
                    &["/index.xml", "/a.gz", "/b.txt", "/lost"],
                ),
            ),
            "/a.gz" => {
                let xml = listing("urlset", "url", &["/1", "/skipped", "/"]);
                let mut zipped = Vec::new();
                std::io::copy(
                    &mut flate2::read::GzEncoder::new(xml.as_bytes(), Default::default()),
                    &mut zipped,
                )
                .unwrap();
                Reply::new(200, "application/gzip", zipped)
            }
            "/b.txt" => Reply::new(200, "text/plain", format!("\u{feff}{}\r\n", at("/2"))),
            "/lost" => Reply::status(404),
            _ => linking(&["/linked", "/2"]),
        }
    });
    let ended = with_gap(
        "sitemap_failed (1)",
        site.url("/"),
        json!({"sitemaps": true, "follow": true, "except": "/skipped"}),
    );
    assert_eq!(
        summary(&ended.json(), &site),
        ["/ 0 200", "/2 0 200", "/1 0 200", "/linked 1 200"]
    );
    assert!(
        ended
            .stderr
            .contains("/lost cannot be read: it answered 404")
    );
}

#[test]
fn an_api_is_paged_by_its_json_and_its_link_header_into_rows() {
    let site = Site::new(|visit| match &*visit.path {
        "/api" => Reply::new(
            200,
            "application/json",
            r#"{"items": [{"n": 1.10}], "next": "?page=2", "self": "/never"}"#,
        ),
        "/api?page=2" => Reply::new(200, "application/vnd.api+json", r#"{"items": [{"n": 2}]}"#)
            .header("Link", "<?page=3>; rel=next"),
        _ => Reply::new(200, "application/json", "{broken"),
    });
    let rows = json!({"from": "json", "each": "items", "fields": {"n": "n"}});
    let ended = with_gap(
        "not_understood (1)",
        site.url("/api"),
        json!({"followJson": "next", "rows": rows}),
    );
    assert_eq!(site.paths(), ["/api", "/api?page=2", "/api?page=3"]);
    assert!(
        ended.stdout.contains(r#""rows":[{"n":1.10}]"#)
            && ended.stdout.contains(r#""rows":[{"n":2}]"#)
    );
    assert!(
        ended.stderr.contains("page=3: json is left empty"),
        "{}",
        ended.stderr
    );
}

#[test]
fn a_bad_field_is_refused_by_its_path_before_any_request() {
    let (site, device) = (Site::echo(), Device::new(json!({})));
    for (options, path) in [
        (
            json!({"start": ["shop.example"]}),
            "input.start[0]: must be a whole",
        ),
        (
            json!({"follow": ["a", "a["]}),
            "input.follow[1]: must be a CSS selector",
        ),
        (json!({"only": "docs/"}), "input.only: a pattern"),
        (
            json!({"headers": {"A": "1\r\nB: 2"}}),
            "input.headers: the value",
        ),
        (
            json!({"rows": {"fields": {"a": ":is(".repeat(500)}}}),
            "input.rows.fields.a: a selector has at most",
        ),
    ] {
        let ended = device.exits(2, &["run", &device.job_file(&job(site.url("/"), options))]);
        assert!(ended.stderr.contains(path), "{}", ended.stderr);
    }
    assert!(site.all_visits().is_empty());
}
