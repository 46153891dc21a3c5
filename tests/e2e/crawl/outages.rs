//! A crawl waits for a site that is out, and never takes part of the rows for all of them.

use super::login::{as_ann, club};
use super::*;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

/// A site with a product on each page. From the first request for `/2` on, so many requests that
/// `is_affected` picks get the `failure`.
fn failing(requests: usize, is_affected: fn(&str) -> bool, failure: fn() -> Reply) -> Site {
    let (has_begun, left) = (AtomicUsize::new(0), AtomicUsize::new(requests));
    Site::at(&new_host(), None, move |visit| {
        has_begun.fetch_add(usize::from(visit.path == "/2"), SeqCst);
        let is_out = has_begun.load(SeqCst) > 0 && is_affected(&visit.path);
        match &*visit.path {
            _ if is_out && count_down(&left) => failure(),
            "/robots.txt" => Reply::status(404),
            path => product(&path[1..], ""),
        }
    })
}

/// Whether the counter was above zero.
fn count_down(counter: &AtomicUsize) -> bool {
    counter
        .fetch_update(SeqCst, SeqCst, |n| n.checked_sub(1))
        .is_ok()
}

fn five_pages(site: &Site) -> Vec<String> {
    (1..=5).map(|n| site.url(&format!("/{n}"))).collect()
}

fn with_one_retry() -> Value {
    json!({"retries": 1, "rows": products()["rows"]})
}

#[test]
fn a_site_whose_robots_txt_fails_too_is_waited_for_while_another_goes_on() {
    let (out, other) = (
        failing(4, |_| true, || Reply::status(503)),
        failing(0, |_| true, Reply::hang_up),
    );
    let mut options = with_one_retry();
    options["parallelSites"] = 1.into();
    let ended = crawl([five_pages(&out), five_pages(&other)].concat(), options);
    assert_eq!(names(&ended.json()).len(), 10);
    assert!(
        ended.stderr.contains("is out; the crawl waits"),
        "{}",
        ended.stderr
    );
    assert_eq!(out.paths(), ["/1", "/2", "/2", "/2", "/3", "/4", "/5"]);
    assert!(other.visits()[4].at < out.visits()[3].at);
}

#[test]
fn behind_a_server_that_still_has_robots_txt_three_failed_pages_show_the_outage() {
    let site = failing(4, |path| path != "/robots.txt", || Reply::status(500));
    let results = crawl(five_pages(&site), with_one_retry()).json();
    assert_eq!(names(&results), ["1", "2", "3", "4", "5"]);
    assert_eq!(
        site.paths(),
        ["/1", "/2", "/3", "/4", "/1", "/1", "/2", "/3", "/4", "/5"]
    );
}

#[test]
fn pages_that_fail_by_themselves_are_not_waited_for_and_keep_their_order() {
    let site = failing(
        99,
        |path| ["/2", "/3", "/4"].contains(&path),
        || Reply::status(500),
    );
    let ended = with_gap("page_failed (3)", five_pages(&site), with_one_retry());
    assert_eq!(outcomes(&ended.json()), ["200", "500", "500", "500", "200"]);
    assert!(!ended.stderr.contains("waits"), "{}", ended.stderr);
}

#[test]
fn no_site_is_waited_for_without_retries_or_for_longer_than_the_limit() {
    let site = failing(99, |_| true, || Reply::status(503));
    with_gap("page_failed (4)", five_pages(&site), json!({"retries": 0}));
    let site = failing(
        99,
        |_| true,
        || Reply::status(429).header("Retry-After", "601"),
    );
    with_gap("page_failed (4)", five_pages(&site), json!({}));
    assert_eq!(
        site.all_visits().len(),
        3,
        "robots.txt, a good page and the refused one"
    );
}

#[test]
fn a_crawl_that_resumes_while_its_site_is_starting_waits_for_its_login() {
    let (latch, device, starting) = (
        Latch::default(),
        Device::new(json!({})),
        Arc::new(AtomicUsize::new(0)),
    );
    let site = Site::at(&new_host(), None, {
        let (latch, starting) = (latch.clone(), starting.clone());
        move |visit| match &*visit.path {
            _ if count_down(&starting) => Reply::status(503),
            "/robots.txt" => Reply::status(404),
            "/login" => {
                Reply::html("<form action=/1><input name=user><input type=password name=password>")
            }
            "/3" => {
                latch.wait();
                product("3", "")
            }
            path => product(&path[1..], ""),
        }
    });
    let options = json!({"login": as_ann(&site)});
    let id = device.submit(&with(job(five_pages(&site), with_one_retry()), options));
    let agent = device.spawn(&["once"]);
    site.await_visit("/3");
    agent.kill();
    latch.open();
    starting.store(3, SeqCst);
    device.ok(&["once"]);
    assert_eq!(names(&device.result(&id)), ["1", "2", "3", "4", "5"]);
    assert_eq!(starting.load(SeqCst), 0);
}

#[test]
fn a_session_that_ends_is_renewed_however_the_site_says_so() {
    let refusals: [fn() -> Reply; 6] = [
        || Reply::html("<p>Please <a href=/login?back=3>log in</a>."),
        || Reply::redirect(302, "/1"),
        || Reply::redirect(302, "/5?denied"),
        || Reply::status(401),
        || Reply::redirect(302, "/login?next=3"),
        || Reply::html("<form><input name=user><input type=password name=password></form>"),
    ];
    for refusal in refusals {
        let refusals_left = AtomicUsize::new(1);
        let site = club(move |visit| match &*visit.path {
            "/3" if count_down(&refusals_left) => refusal(),
            "/login?next=3" | "/5?denied" => Reply::html(super::login::FORM),
            "/4" => Reply::html(
                "<div class=product><h2>4</h2></div><form><input type=password name=password><input type=password name=again>",
            ),
            path => product(&path[1..], ""),
        });
        let options = json!({"login": as_ann(&site), "rows": products()["rows"]});
        let results = crawl(five_pages(&site), options).json();
        assert_eq!(names(&results), ["1", "2", "3", "4", "5"]);
        assert_eq!(
            site.paths().iter().filter(|path| *path == "/enter").count(),
            2
        );
    }
}

#[test]
fn a_page_that_showed_the_form_in_place_of_another_still_gets_its_own_item() {
    let refusals_left = AtomicUsize::new(2);
    let site = club(move |visit| match &*visit.path {
        "/3" if count_down(&refusals_left) => Reply::redirect(302, "/5"),
        "/5" if count_down(&refusals_left) => Reply::html(super::login::FORM),
        path => product(&path[1..], ""),
    });
    let options = json!({"login": as_ann(&site), "rows": products()["rows"]});
    assert_eq!(
        names(&crawl(five_pages(&site), options).json()),
        ["1", "2", "3", "4", "5"]
    );
}

#[test]
fn pages_that_are_only_empty_cost_one_more_login_and_are_no_gap() {
    let site = club(|visit| match &*visit.path {
        "/1" => product("1", ""),
        _ => Reply::html("<p>No orders."),
    });
    let options = json!({"login": as_ann(&site), "rows": products()["rows"]});
    assert_eq!(
        outcomes(&crawl(five_pages(&site), options).json()),
        ["200"; 5]
    );
    assert_eq!(
        site.paths().iter().filter(|path| *path == "/enter").count(),
        2
    );
}

#[test]
fn after_a_renewal_that_does_not_help_the_crawl_logs_in_no_more() {
    let site = club(|visit| match &*visit.path {
        "/1" => product("1", ""),
        _ => Reply::status(401),
    });
    let options = json!({"login": as_ann(&site), "rows": products()["rows"]});
    let ended = with_gap("logged_out (4)", five_pages(&site), options);
    assert_eq!(names(&ended.json()), ["1"]);
    assert_eq!(
        site.paths().iter().filter(|path| *path == "/enter").count(),
        2
    );
}

#[test]
fn a_session_in_a_cookie_header_that_ends_is_a_gap_and_a_login_box_beside_the_content_is_none() {
    let options = json!({"headers": {"Cookie": "a=b"}, "follow": "a", "rows": products()["rows"]});
    let sign_on = Site::echo().url("/");
    let site = Site::new(move |visit| match visit.path.split_once('?') {
        Some(("/first", next)) => product("1", next),
        _ => match &*visit.path {
            "/to-form" => Reply::redirect(302, "/form"),
            "/to-other-host" => Reply::redirect(302, &sign_on),
            "/docs" => Reply::redirect(301, "/docs/"),
            _ => Reply::html(super::login::FORM),
        },
    });
    for next in ["/form", "/to-form", "/to-other-host"] {
        with_gap(
            "logged_out (1)",
            site.url(&format!("/first?{next}")),
            options.clone(),
        );
    }
    crawl(site.url("/docs"), json!({"headers": {"Cookie": "a=b"}}));
}

#[test]
fn a_login_has_worked_if_robots_txt_forbids_where_it_leads_unless_that_is_its_form() {
    for (target, status) in [("/account", 0), ("/login?wrong", 1)] {
        let site = Site::at(&new_host(), None, move |visit| match &*visit.path {
            "/robots.txt" => Reply::html("User-agent: *\nDisallow: /account\nDisallow: /*?"),
            "/login" => Reply::html(super::login::FORM),
            "/enter" => Reply::redirect(303, target),
            _ => Reply::html("in"),
        });
        let device = Device::new(json!({}));
        let file = device.job_file(&job(site.url("/"), json!({"login": as_ann(&site)})));
        device.exits(status, &["run", &file]);
        assert!(!site.paths().contains(&target.to_owned()));
    }
}

/// The ways in which a request can go wrong that a client can tell from a proper answer.
fn fault(kind: usize, is_api: bool) -> Reply {
    match kind {
        0 => Reply::hang_up(),
        1 => {
            Reply::raw(|stream| stream.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\n{"))
        }
        2 => Reply::status(429).header("Retry-After", "0"),
        3 => Reply::redirect(302, ""),
        4..=8 => Reply::status([401, 403, 408, 500, 503][kind - 4]),
        9 if is_api => Reply::html("<h1>One moment</h1>"),
        10 if is_api => json_reply(json!({"error": "try again"})),
        11 if is_api => Reply::new(200, "application/json", r#"{"orders": [{"id""#),
        12 if is_api => Reply::status(404),
        13 if is_api => Reply::redirect(302, "/0"),
        _ => Reply::html("<p>").header("Content-Encoding", "gzip"),
    }
}

#[test]
fn under_random_faults_the_rows_are_all_there_or_the_exit_status_is_not_0() {
    const PAGES: usize = 4;
    let crawl_with = |seed: u64| {
        let is_api = seed.is_multiple_of(2);
        let random = std::sync::Mutex::new(fastrand::Rng::with_seed(seed));
        let site = Site::at(&new_host(), None, move |visit| {
            let mut random = random.lock().unwrap();
            let (Ok(page), 1..) = (visit.path[1..].parse::<usize>(), random.usize(..5)) else {
                let is_spared = visit.path == "/robots.txt" && random.usize(..8) > 0;
                return if is_spared {
                    Reply::status(404)
                } else {
                    fault(random.usize(..15), is_api)
                };
            };
            let next = if page + 1 < PAGES {
                format!("/{}", page + 1)
            } else {
                String::new()
            };
            match is_api {
                true => json_reply(json!({"orders": [{"id": page}], "next": next})),
                false => product(&page.to_string(), &next),
            }
        });
        let options = if is_api { orders() } else { products() };
        let job = with(
            job(site.url("/0"), options),
            json!({"retries": seed / 2 % 2}),
        );
        let device = Device::new(json!({}));
        let ended = device.spawn(&["run", &device.job_file(&job)]).wait();
        let is_whole = names(&ended.json()) == ["0", "1", "2", "3"];
        assert!(
            is_whole || ended.code != Some(0),
            "seed {seed}: {}",
            ended.stdout
        );
        is_whole
    };
    let whole: Vec<bool> = std::thread::scope(|scope| {
        let start = |seed| {
            std::thread::sleep(Duration::from_millis(50));
            scope.spawn(move || crawl_with(seed))
        };
        let runs: Vec<_> = (0..48).map(start).collect();
        runs.into_iter().map(|run| run.join().unwrap()).collect()
    });
    assert!(whole.contains(&true) && whole.contains(&false));
}
