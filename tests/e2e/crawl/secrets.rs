//! A secret changes what a crawl shows, and nothing else.

use super::*;
use std::fs;
use std::path::Path;

const KEY: &str = "k9_X*w+27/Lq=";
const KEY_IN_A_URL: &str = "k9_X%2Aw%2B27%2FLq%3D";

fn device_with(secret: &str, site: &Site) -> Device {
    let device = Device::new(json!({}));
    device.set_secret("api", secret, &["--host", &site.host]);
    device
}

fn with_secret(start: String, options: Value) -> Value {
    with(
        job(start, options),
        json!({"headers": {"X-Key": {"secret": "api"}}}),
    )
}

/// The files below `folder` that hold this text.
fn holders(folder: &Path, text: &str) -> Vec<String> {
    let mut names = Vec::new();
    for entry in fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        if path.is_dir() {
            names.extend(holders(&path, text));
        } else if String::from_utf8_lossy(&fs::read(&path).unwrap()).contains(text) {
            names.push(path.file_name().unwrap().to_string_lossy().into_owned());
        }
    }
    names
}

#[test]
fn a_link_that_holds_the_secret_is_followed_after_a_crash_too_and_stored_nowhere() {
    let (latch, held) = (Latch::default(), format!("/3?key={KEY_IN_A_URL}"));
    let site = Site::new({
        let (latch, held) = (latch.clone(), held.clone());
        move |visit| match &*visit.path {
            "/" => linking(&[&format!("/2?key={KEY}")]),
            path if path == held => {
                latch.wait();
                Reply::html(format!(
                    "<title>{KEY}</title><p>{KEY} <a href='{held}'>me</a>"
                ))
            }
            _ => linking(&[&held]),
        }
    });
    let device = device_with(KEY, &site);
    let id = device.submit(&with_secret(
        site.url("/"),
        json!({"extract": ["markdown", "links"]}),
    ));
    let agent = device.spawn(&["once"]);
    site.await_visit(&held);
    agent.kill();
    latch.open();
    device.ok(&["once"]);

    assert_eq!(site.paths(), ["/", &format!("/2?key={KEY}"), &held, &held]);
    let results = device.result(&id);
    assert_eq!(
        summary(&results, &site),
        ["/ 0 200", "/2?key=[secret] 1 200", "/3?key=[secret] 2 200"]
    );
    let own_link = site.url("/3?key=[secret]");
    assert_eq!(results[2]["markdown"], format!("[secret] [me]({own_link})"));
    assert_eq!(holders(&device.home(), "k9"), ["secrets.json"]);
}

#[test]
fn a_secret_that_is_a_json_number_or_part_of_the_host_costs_no_rows() {
    let site = Site::new(|visit| match &*visit.path {
        "/" => Reply::new(
            200,
            "application/json",
            r#"{"orders": [{"id": 127}], "next": "/2"}"#,
        ),
        _ => Reply::new(200, "application/json", r#"{"orders": [{"id": 2}]}"#),
    });
    let rows = json!({"from": "json", "each": "orders", "fields": {"id": "id"}});
    let job = with_secret(site.url("/"), json!({"followJson": "next", "rows": rows}));
    let results = device_with("127", &site).run(&job);
    assert_eq!(results[0]["rows"], json!([{"id": "[secret]"}]));
    assert_eq!(results[1]["rows"], json!([{"id": 2}]));
    assert!(!results.to_string().contains("127.0"), "{results}");
}
