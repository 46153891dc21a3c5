//! Where a job's credentials go, and that none comes back in exact bytes.

use crate::support::*;
use serde_json::json;

#[test]
fn at_a_redirect_to_another_port_only_harmless_headers_and_its_own_secrets_go_on() {
    let host = new_host();
    let far = Site::at(&host, None, |_| Reply::html(""));
    let target = far.url("/end");
    let near = Site::at(&host, None, move |visit| match &*visit.path {
        "/robots.txt" => Reply::status(404),
        _ => Reply::redirect(302, &target),
    });
    let device = Device::new(json!({}));
    device.set_secret("any-port", "first-token", &["--host", &host]);
    device.set_secret("one-port", "second-token", &["--host", &near.origin]);
    let headers = json!({"Accept": "text/csv", "X-Api-Key": "k", "X-A": {"secret": "any-port"}, "X-B": {"secret": "one-port"}});
    device.run(&batch([json!({"url": near.url("/"), "headers": headers})]));
    let arrived = &far.visits()[0];
    assert_eq!(
        ["accept", "x-api-key", "x-a", "x-b"].map(|name| arrived.header(name)),
        [Some("text/csv"), None, Some("first-token"), None]
    );
}

/// `/echo` sends the key back among bytes that are no text.
fn echoing_device() -> (Device, Site) {
    let site = Site::new(|visit| {
        let key = visit.header("x-key").filter(|_| visit.path == "/echo");
        let body = [b"\xff", key.unwrap_or("none").as_bytes()].concat();
        Reply::new(200, "application/octet-stream", body)
    });
    let device = Device::new(json!({}));
    device.set_secret("key", "made-up-token", &["--host", &site.host]);
    (device, site)
}

#[test]
fn base64_that_holds_a_secret_is_withheld() {
    let (device, site) = echoing_device();
    let requests = ["/echo", "/clean"].map(|path| {
        json!({"url": site.url(path), "headers": {"X-Key": {"secret": "key"}}, "response": "base64"})
    });
    let results = device.run(&batch(requests));
    assert_eq!(outcomes(&results), ["secret_denied", "200"]);
    assert_eq!(column(&results, "body"), ["", "/25vbmU="]);
}

#[cfg(feature = "crawl")]
#[test]
fn a_crawled_file_that_holds_a_secret_is_withheld() {
    let (device, site) = echoing_device();
    let input =
        json!({"start": site.url("/echo"), "headers": {"X-Key": {"secret": "key"}}, "files": true});
    let job = device.job_file(&json!({"type": "crawl", "input": input}));
    let items = device.exits(3, &["run", &job]).json();
    assert_eq!(outcomes(&items), ["secret_denied"]);
    assert!(items[0].get("file").is_none());
}

#[cfg(feature = "crawl")]
#[test]
fn a_crawl_with_a_cookie_follows_only_if_told_to_and_keeps_it_from_other_ports() {
    let host = new_host();
    let other = Site::at(&host, None, |_| Reply::html(""));
    let link = format!("<a href='{}'>on</a>", other.url("/delete"));
    let site = Site::at(&host, None, move |_| Reply::html(link.as_str()));
    let input = json!({"start": site.url("/"), "headers": {"Cookie": "s=1"}, "delayMs": 250});
    let job = json!({"type": "crawl", "input": input});
    let device = Device::new(json!({}));
    let ended = device.ok(&["run", &device.job_file(&job)]);
    assert!(ended.stderr.contains("set follow"), "{}", ended.stderr);
    assert!(other.all_visits().is_empty());
    device.run(&with(job, json!({"follow": true})));
    assert_eq!(other.visits()[0].header("cookie"), None);
}
