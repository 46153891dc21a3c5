//! `http.batch`: requests, redirects and bodies.

mod credentials;
mod faults;
mod options;
mod politeness;
mod proxies;
mod sloppy;
mod unattended;

use crate::support::*;
use serde_json::{Value, json};
use std::io::Write;

fn fetch<T: Into<Value>>(requests: impl IntoIterator<Item = T>) -> Value {
    Device::new(json!({})).run(&batch(requests))
}

/// The shortest time between two arrivals, in milliseconds. Only lower bounds are asserted: a busy machine is slow.
fn least_gap(mut visits: Vec<Visit>) -> u128 {
    visits.sort_by_key(|visit| visit.at);
    visits
        .windows(2)
        .map(|pair| (pair[1].at - pair[0].at).as_millis())
        .min()
        .unwrap()
}

fn sends(bytes: &'static [u8]) -> Reply {
    Reply::raw(move |stream| stream.write_all(bytes))
}

#[test]
fn a_request_is_sent_as_written_and_any_status_is_a_response() {
    let site = Site::new(|visit| {
        Reply::new(
            visit.path[1..4].parse().unwrap(),
            "text/plain",
            visit.body.clone(),
        )
    });
    let own = json!({"method": "post", "url": site.url("/500?a=|{b}"), "body": "é", "headers": {"user-agent": "mine", "X-Key": "k"}});
    let results = fetch([own, json!(site.url("/404#part"))]);
    assert_eq!(
        results,
        json!([{"id": "0", "status": 500, "body": "é"}, {"id": "1", "status": 404, "body": ""}])
    );
    let seen: Vec<_> = site
        .all_visits()
        .iter()
        .map(|v| json!([v.method, v.path, v.header("user-agent"), v.header("x-key")]))
        .collect();
    let agent = concat!("si-agent/", env!("CARGO_PKG_VERSION"));
    assert_eq!(
        json!(seen),
        json!([
            ["GET", "/robots.txt", agent, null],
            ["POST", "/500?a=|{b}", "mine", "k"],
            ["GET", "/404", agent, null]
        ])
    );
}

#[test]
fn redirects_are_followed_as_fetch_follows_them() {
    let far = Site::echo();
    let elsewhere = far.url("/é");
    let near = Site::new(move |visit| match &*visit.path {
        "/keep" => Reply::redirect(307, "change"),
        "/change" => Reply::redirect(302, &elsewhere),
        "/nowhere" => Reply::status(302),
        "/mail" => Reply::redirect(302, "mailto:a@a.invalid"),
        _ => Reply::redirect(301, "/loop"),
    });
    let secret = json!({"method": "POST", "url": near.url("/keep"), "body": "data", "headers": {"Cookie": "a=1"}});
    let results = fetch([
        secret,
        near.url("/nowhere").into(),
        near.url("/mail").into(),
        near.url("/loop").into(),
    ]);
    assert_eq!(outcomes(&results), ["200", "302", "TypeError", "TypeError"]);
    let describe = |v: &Visit| json!([v.method, v.path, v.body.len(), v.header("cookie")]);
    assert_eq!(
        describe(&near.visits()[1]),
        json!(["POST", "/change", 4, "a=1"])
    );
    assert_eq!(
        describe(&far.visits()[0]),
        json!(["GET", "/%C3%A9", 0, null])
    );
    assert_eq!(
        near.paths().iter().filter(|path| *path == "/loop").count(),
        21
    );
}

#[test]
fn the_body_of_a_redirect_is_not_waited_for() {
    let stalled = |stream: &mut dyn Stream| {
        stream.write_all(b"HTTP/1.1 302 Found\r\nLocation: /end\r\nContent-Length: 9\r\n\r\n")?;
        stream.read(&mut [0]).map(drop)
    };
    let site = Site::new(move |visit| {
        if visit.path == "/" {
            Reply::raw(stalled)
        } else {
            Reply::html("end")
        }
    });
    assert_eq!(column(&fetch([site.url("/")]), "body"), ["end"]);
}

#[test]
fn a_failing_url_costs_only_its_item() {
    let site = Site::new(|visit| match &*visit.path {
        "/cut" => sends(b"HTTP/1.1 200 OK\r\nContent-Length: 100\r\n\r\nhalf"),
        "/chunks" => sends(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n4\r\nhalf\r\nzz"),
        "/babble" => sends(b"SSH-2.0\r\n\r\n"),
        "/head" => Reply::status(200).header("X-Long", &"a".repeat(400_000)),
        "/close" => sends(b"HTTP/1.0 200 OK\r\n\r\nwhole"),
        _ => Reply::hang_up(),
    });
    let mut requests = ["/cut", "/chunks", "/babble", "/head", "/drop"]
        .map(|path| json!(site.url(path)))
        .to_vec();
    requests.extend([
        json!("not a URL"),
        json!({"url": site.url("/h"), "headers": {"A": "1\r\nB: 2"}}),
        json!(site.url("/close")),
    ]);
    let results = fetch(requests);
    assert_eq!(
        outcomes(&results),
        [["TypeError"; 7].as_slice(), &["200"]].concat()
    );
    assert_eq!(
        json!([results[0]["status"], results[0]["body"], results[7]["body"]]),
        json!([200, "half", "whole"])
    );
    assert!(!site.paths().contains(&"/h".into()));
}

#[test]
fn a_get_outlives_a_kept_connection_that_closes_and_a_post_never_rides_one() {
    let site = Site::new(|visit| {
        if visit.reuse > 0 || visit.path == "/drop" {
            Reply::hang_up()
        } else {
            Reply::html("ok")
        }
    });
    let results = fetch([
        site.url("/a").into(),
        post(site.url("/b")),
        post(site.url("/drop")),
    ]);
    assert_eq!(outcomes(&results), ["200", "200", "TypeError"]);
    assert_eq!(site.paths(), ["/a", "/a", "/b", "/drop"]);
}

#[test]
fn a_body_is_unpacked_decoded_and_cut_even_if_it_never_ends() {
    let endless = |stream: &mut dyn Stream| {
        stream.write_all(
            b"HTTP/1.1 200 OK\r\nContent-Type: text/html\r\nContent-Encoding: GZIP\r\n\r\n",
        )?;
        let mut packed = flate2::write::GzEncoder::new(stream, flate2::Compression::fast());
        packed.write_all(b"<meta charset=latin1>")?;
        (0..100_000).try_for_each(|_| {
            packed
                .write_all(&[0xe9; 65536])
                .and_then(|()| packed.flush())
        })
    };
    let results = fetch(
        [Site::new(move |_| Reply::raw(endless))]
            .each_ref()
            .map(|site| site.url("/")),
    );
    let body = results[0]["body"].as_str().unwrap();
    assert_eq!(
        (
            body.chars().count(),
            body.chars().last(),
            &results[0]["truncated"]
        ),
        (5 << 20, Some('é'), &json!(true))
    );
}

#[test]
fn a_request_has_30_seconds_however_its_body_drips() {
    let drip = |stream: &mut dyn Stream| {
        stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
        (0..600).try_for_each(|_| {
            stream
                .write_all(b"x")
                .map(|()| std::thread::sleep(std::time::Duration::from_millis(200)))
        })
    };
    let site = Site::new(move |visit| {
        if visit.path == "/drip" {
            Reply::raw(drip)
        } else {
            Reply::html("")
        }
    });
    assert_eq!(
        outcomes(&fetch([site.url("/drip"), site.url("/next")])),
        ["TimeoutError", "200"]
    );
    assert!(least_gap(site.visits()) >= 29_000);
}

#[test]
fn tls_checks_the_certificate_against_the_trusted_authorities() {
    let (device, host) = (Device::new(json!({})), new_host());
    let certificate = Certificate::new(device.folder.path(), &host);
    let [site, misnamed] =
        [host, new_host()].map(|host| Site::at(&host, Some(&certificate), |_| Reply::html("")));
    let job = batch([
        site.url("/robots.txt"),
        site.url("/"),
        misnamed.url("/robots.txt"),
    ]);
    let untrusting = device.run(&job);
    assert_eq!(
        outcomes(&untrusting),
        ["TypeError", "robots_unavailable", "TypeError"]
    );
    assert!(
        column(&untrusting, "errorDetail")[0].contains("caFile") && site.all_visits().is_empty()
    );
    let by_setting = Device::new(json!({"caFile": certificate.authority}));
    for device in [
        by_setting,
        Device::new(json!({})).with_env("SSL_CERT_FILE", &certificate.authority),
    ] {
        assert_eq!(outcomes(&device.run(&job)), ["200", "200", "TypeError"]);
    }
}

#[cfg(target_os = "linux")]
#[test]
fn memory_does_not_grow_with_the_results_even_behind_a_slow_site() {
    let latch = Latch::default();
    let (slow, sites): (_, Vec<_>) = (
        latch.site(),
        (0..24)
            .map(|_| Site::new(|_| Reply::html(vec![b'a'; 4 << 20])))
            .collect(),
    );
    let urls = [slow.url("/held")]
        .into_iter()
        .chain(sites.iter().map(|site| site.url("/")));
    let device = Device::new(json!({}));
    let process = device.spawn(&[
        "run",
        &device.job_file(&with(batch(urls), json!({"parallelSites": 2}))),
    ]);
    sites[1].await_visit("/");
    let early = process.peak_megabytes();
    sites[23].await_visit("/");
    assert!(
        process.peak_megabytes() < early + 24,
        "from {early} MB to {} MB",
        process.peak_megabytes()
    );
    latch.open();
    assert_eq!(
        column(&process.exits(0).json(), "body")
            .iter()
            .map(|body| body.len())
            .sum::<usize>(),
        5 + (24 << 22)
    );
}

// Other systems discard what had arrived when a connection is reset.
#[cfg(target_os = "linux")]
#[test]
fn an_answer_that_comes_before_the_body_is_sent_is_kept() {
    let (folder, host) = (tempfile::tempdir().unwrap(), new_host());
    let certificate = Certificate::new(folder.path(), &host);
    let sites = [None, Some(&certificate)].map(|tls| Site::at(&host, tls, |_| Reply::status(404)));
    let upload = |site: &Site| json!({"method": "POST", "url": site.url("/unread"), "body": "a".repeat(8 << 20)});
    let results =
        Device::new(json!({"caFile": certificate.authority})).run(&batch(sites.iter().map(upload)));
    assert_eq!(outcomes(&results), ["413", "413"]);
}
