//! Browser jobs in the real browser. A second page in a job costs 5 s, so most tests give each page a job.

mod browser_test;
mod captures;
#[cfg(target_os = "linux")]
mod channel;
#[cfg(feature = "crawl")]
mod crawls;
mod extracts;
mod fence;
#[cfg(target_os = "linux")]
mod lifetime;
mod loading;
mod network;
#[cfg(feature = "crawl")]
mod rendered;
mod steps;

use crate::support::*;
use serde_json::{Value, json};

/// A `browser.batch` job at the shortest delay. A page is a URL or an object.
fn pages<T: Into<Value>>(pages: impl IntoIterator<Item = T>) -> Value {
    json!({"type": "browser.batch", "input": {"pages": batch(pages)["input"]["requests"], "delayMs": 0}})
}

/// One page on a new device with these settings.
#[track_caller]
fn load_under(settings: Value, page: impl Into<Value>) -> Value {
    Device::new(settings).run(&pages([page]))[0].take()
}

#[track_caller]
fn load(page: impl Into<Value>) -> Value {
    load_under(json!({}), page)
}

/// The page's error, or else its status.
#[track_caller]
fn outcome(result: &Value) -> String {
    outcomes(&json!([result])).remove(0)
}

/// A document whose script may await, `get(url)` a text, and `say(value)`, which [`until_said`] waits for.
fn doc(body: &str, script: &str) -> Reply {
    Reply::html(format!(
        r#"<!doctype html><link rel="icon" href="data:,"><body>{body}<script>
        const get = (url, options) => fetch(url, options).then((response) => response.text(), () => null);
        const sleep = (ms) => new Promise((wake) => setTimeout(wake, ms));
        const say = (value) => document.body.appendChild(document.createElement("output")).append(JSON.stringify(value));
        (async () => {{ {script} }})();
        </script>"#
    ))
}

fn until_said(url: String, more: Value) -> Value {
    let mut page = json!({"url": url, "waitForSelector": "output", "fields": {"said": {"selector": "output"}}});
    page.as_object_mut()
        .unwrap()
        .extend(more.as_object().unwrap().clone());
    page
}

#[track_caller]
fn said(result: &Value) -> Value {
    serde_json::from_str(
        result["fields"]["said"]
            .as_str()
            .unwrap_or_else(|| panic!("{result}")),
    )
    .unwrap()
}

fn next_data(json: &str) -> String {
    format!(r#"<script id="__NEXT_DATA__" type="application/json">{json}</script>"#)
}

/// A site that answers every page with the same document.
fn site_of(body: impl Into<String>, script: impl Into<String>) -> Site {
    let (body, script) = (body.into(), script.into());
    Site::new(move |_| doc(&body, &script))
}

/// Sends the start of a response, and then nothing until the browser hangs up.
fn unfinished(start: &'static str) -> Reply {
    Reply::raw(move |stream| {
        stream
            .write_all(start.as_bytes())
            .and_then(|()| stream.read(&mut [0]).map(drop))
    })
}

fn open_json(body: &str) -> Reply {
    Reply::new(200, "application/json", body).header("Access-Control-Allow-Origin", "*")
}
