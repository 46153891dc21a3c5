//! What a crawl counts as a gap, and what only gives a warning.

use super::*;

#[test]
fn a_page_that_failed_is_a_gap_and_a_dead_link_or_a_few_strays_are_none() {
    let site = Site::new(|visit| match visit.path.strip_prefix("/s") {
        Some(status) => Reply::status(status.parse().unwrap()),
        None if visit.path == "/few" => {
            linking(&["/s403", "/s404", "/1", "/2", "/3", "/4", "/5", "/6", "/7"])
        }
        None if visit.path == "/many" => linking(&["/s403", "/s410", "/s500"]),
        None => Reply::html("fine"),
    });
    let tolerated = crawl(site.url("/few"), json!({"retries": 0}));
    assert!(tolerated.stderr.contains("/s403"), "{}", tolerated.stderr);
    let told = with_gap("page_failed (2)", site.url("/many"), json!({"retries": 0}));
    assert!(told.stderr.contains("/s403 (found on"), "{}", told.stderr);
    with_gap("page_failed (1)", site.url("/s404"), json!({}));
}

#[test]
fn an_api_that_stops_being_one_is_a_gap_and_its_proper_ends_are_none() {
    let site = Site::at(&new_host(), None, |visit| {
        match visit.path.split_once('?') {
            Some(("/first", next)) => json_reply(json!({"orders": [{"id": 1}], "next": next})),
            _ => match &*visit.path {
                "/robots.txt" => Reply::html("User-agent: *\nDisallow: /private"),
                "/null" => json_reply(json!({"orders": [], "next": null})),
                "/empty" => Reply::status(204),
                "/number" => json_reply(json!({"orders": [], "next": 3})),
                "/error" => json_reply(json!({"error": "slow down"})),
                "/errors" => json_reply(json!({"orders": null, "errors": ["slow down"]})),
                "/none" => json_reply(json!({"orders": null, "errors": []})),
                "/blocked" => Reply::html("<h1>One moment</h1>"),
                _ => Reply::status(404),
            },
        }
    });
    let first = |next: &str| site.url(&format!("/first?{next}"));
    for end in ["/null", "/none", "/empty"] {
        assert_eq!(crawl(first(end), orders()).stderr, "");
    }
    for (next, gap) in [
        ("/number", "not_understood (1)"),
        ("/error", "not_understood (1)"),
        ("/errors", "not_understood (1)"),
        ("/blocked", "not_understood (1)"),
        ("/gone", "page_failed (1)"),
        ("/private", "page_failed (1)"),
    ] {
        assert_eq!(names(&with_gap(gap, first(next), orders()).json()), ["1"]);
    }
}

#[test]
fn a_selector_that_matches_on_no_page_is_a_gap_unless_its_field_is_optional() {
    let site = Site::new(|visit| match &*visit.path {
        "/" => product("a", "/2"),
        _ => Reply::html("<div class=product><h2>b</h2><i>new</i><b></b></div>"),
    });
    let with_badge = |badge: Value| json!({"rows": {"each": ".product", "fields": {"name": "h2", "badge": badge}}});
    crawl(site.url("/"), with_badge(json!("i")));
    crawl(
        site.url("/"),
        with_badge(json!({"selector": "em", "optional": true})),
    );
    for (options, cause) in [
        (with_badge(json!("em")), "badge"),
        (with_badge(json!("b")), "badge"),
        (
            json!({"rows": {"each": ".item", "fields": {"name": "h2"}}}),
            ".item",
        ),
        (
            json!({"rows": {"on": "/none", "fields": {"name": "h2"}}}),
            "rows.on",
        ),
        (json!({"main": "#story"}), "#story"),
    ] {
        let told = with_gap("no_match (1)", site.url("/"), options);
        assert!(told.stderr.contains(cause), "{}", told.stderr);
    }
}

#[test]
fn a_page_that_is_cut_and_data_that_is_broken_are_gaps() {
    let site = Site::new(|visit| match &*visit.path {
        "/long" => Reply::html(format!(
            "<div class=product><h2>a</h2></div><!--{}",
            "x".repeat(6 << 20)
        )),
        "/good" => {
            Reply::html(r#"<script id=__NEXT_DATA__>{"name": "a"}</script><a href=/broken></a>"#)
        }
        _ => Reply::html(r#"<script id=__NEXT_DATA__>{"name": </script>"#),
    });
    assert_eq!(
        names(&with_gap("page_cut (1)", site.url("/long"), products()).json()),
        ["a"]
    );
    let rows = json!({"from": "nextData", "fields": {"name": {"path": "name"}}});
    let options = json!({"rows": rows, "render": false});
    assert_eq!(
        names(&with_gap("not_understood (1)", site.url("/good"), options).json()),
        ["a"]
    );
}

#[test]
fn rows_from_data_that_no_page_has_are_a_gap() {
    let site = Site::new(|_| Reply::html("<p>Only words."));
    for data in ["jsonLd", "nextData", "nextFlight", "nuxtData"] {
        with_gap(
            "no_match (1)",
            site.url("/"),
            json!({"rows": {"from": data}}),
        );
    }
}

#[test]
fn what_may_be_meant_gives_a_warning() {
    let elsewhere = Site::echo().url("/");
    let site = Site::at(&new_host(), None, move |visit| match &*visit.path {
        "/robots.txt" => Reply::html("User-agent: *\nDisallow: /private"),
        "/" => linking(&["/a"]),
        "/away" => linking(&[&elsewhere]),
        "/closed" => linking(&["/private"]),
        "/list" => product("a", "/a"),
        "/checked" => linking(&["/a", "/turned1", "/turned2", "/turned3"]),
        path if path.starts_with("/turned") => Reply::redirect(302, "/a"),
        "/a" => Reply::html("fine"),
        _ => Reply::status(404),
    });
    assert_eq!(crawl(site.url("/"), json!({})).stderr, "");
    for (path, options, warning) in [
        (
            "/",
            json!({"follow": "a.next"}),
            "follow (a.next) matched on no page",
        ),
        ("/away", json!({}), "its links lead to other hosts"),
        ("/", json!({"sitemaps": true}), "follow is off by default"),
        (
            "/",
            json!({"sitemaps": true, "follow": true}),
            "robots.txt names no sitemap",
        ),
        (
            "/closed",
            json!({"follow": "a"}),
            "which robots.txt forbids",
        ),
        (
            "/list",
            json!({"follow": "a", "rows": products()["rows"]}),
            "/a has no row",
        ),
        ("/checked", json!({}), "only redirect to"),
        ("/", json!({"delayMs": 1}), "so 250 is used"),
        ("/", json!({"maxPages": 1}), "pages are left over"),
    ] {
        let stderr = crawl(site.url(path), options).stderr;
        assert!(stderr.contains(warning), "{warning}: {stderr}");
    }
}

#[test]
fn what_was_found_before_a_crash_counts_once_after_it() {
    let (latch, device) = (Latch::default(), Device::new(json!({})));
    let site = Site::new({
        let latch = latch.clone();
        move |visit| match &*visit.path {
            "/" => Reply::html(
                "<div class=product><h2>a</h2></div><a href=/broken></a><a href=/held></a>",
            ),
            "/held" => {
                latch.wait();
                Reply::html("no products")
            }
            _ => Reply::status(500),
        }
    });
    let options = json!({"follow": true, "retries": 0, "sitemaps": site.url("/map.xml")});
    let id = device.submit(&with(job(site.url("/"), products()), options));
    let agent = device.spawn(&["once"]);
    site.await_visit("/held");
    agent.kill();
    latch.open();
    device.ok(&["once"]);
    let gaps = device.job(&id)["gaps"].take();
    assert_eq!(column(&gaps, "kind"), ["page_failed", "sitemap_failed"]);
    assert_eq!([&gaps[0]["count"], &gaps[1]["count"]], [1, 1]);
}

#[test]
fn max_depth_gives_the_same_pages_however_slow_a_site_is() {
    let quick = Site::new(|visit| match &*visit.path {
        "/" => linking(&["/far"]),
        "/far" => linking(&["/near"]),
        "/near" => linking(&["/leaf"]),
        _ => linking(&["/beyond"]),
    });
    let near = quick.url("/near");
    let slow = Site::new(move |_| {
        std::thread::sleep(std::time::Duration::from_millis(1500));
        linking(&[&near])
    });
    crawl([quick.url("/"), slow.url("/")], json!({"maxDepth": 2}));
    assert_eq!(quick.paths(), ["/", "/far", "/near", "/leaf"]);
}

#[test]
fn code_inside_nested_lists_costs_only_its_own_item() {
    let site = Site::new(|visit| match &*visit.path {
        "/nested" => Reply::html("<ol><li>".repeat(300) + "<pre>" + &"a\n".repeat(1_000_000)),
        _ => Reply::html("fine"),
    });
    let results = with_gap(
        "page_failed (1)",
        [site.url("/nested"), site.url("/")],
        json!({}),
    )
    .json();
    assert_eq!(outcomes(&results), ["too_large", "200"]);
}

#[test]
fn a_wide_row_gives_each_field_its_own_cell_from_elements_and_from_json() {
    let numbers = 1..=40;
    let cells: String = numbers
        .clone()
        .map(|n| format!("<td class=c{n}>{n}"))
        .collect();
    let members: serde_json::Map<_, _> = numbers
        .clone()
        .map(|n| (format!("c{n}"), json!([n.to_string()])))
        .collect();
    let site = Site::new(move |visit| match &*visit.path {
        "/json" => json_reply(json!([members])),
        _ => Reply::html(format!("<table><tr>{cells}")),
    });
    let expected: serde_json::Map<_, _> = numbers
        .clone()
        .map(|n| (n.to_string(), n.to_string().into()))
        .collect();
    for (path, each, from, field) in [
        ("/", "tr", None, ".cN"),
        ("/", "tr", None, "td:nth-child(N)"),
        ("/json", "", Some("json"), "cN.0"),
    ] {
        let field_of = |n: &String| (n.clone(), field.replace('N', n).into());
        let fields: serde_json::Map<_, _> = expected.keys().map(field_of).collect();
        let rows = json!({"rows": {"each": each, "from": from, "fields": fields}});
        assert_eq!(
            crawl(site.url(path), rows).json()[0]["rows"],
            json!([expected])
        );
    }
}
