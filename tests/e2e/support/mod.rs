//! What every test uses: a device with a home of its own, and web sites that record their visits.

mod device;
mod schema;
mod site;

pub use device::*;
pub use schema::*;
pub use site::*;

use serde_json::{Value, json};
use std::time::{Duration, Instant};

/// How long a loaded machine may take for what should happen at once.
pub const PATIENCE: Duration = Duration::from_secs(60);

#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let began = Instant::now();
    while !condition() {
        assert!(began.elapsed() < PATIENCE, "it never happened that {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// An `http.batch` job at the shortest delay. A request is a URL or an object; its id is its position.
pub fn batch<T: Into<Value>>(requests: impl IntoIterator<Item = T>) -> Value {
    let numbered = requests.into_iter().enumerate().map(|(n, request)| {
        let mut request = match request.into() {
            Value::String(url) => json!({"url": url}),
            object => object,
        };
        request["id"] = n.to_string().into();
        request
    });
    json!({"type": "http.batch", "input": {"requests": numbered.collect::<Vec<_>>(), "delayMs": 250}})
}

pub fn post(url: String) -> Value {
    json!({"method": "POST", "url": url, "body": "data"})
}

/// The job with more fields in its input.
pub fn with(mut job: Value, more: Value) -> Value {
    job["input"]
        .as_object_mut()
        .unwrap()
        .extend(more.as_object().unwrap().clone());
    job
}

/// Each item's error, or else its status.
#[track_caller]
pub fn outcomes(results: &Value) -> Vec<String> {
    let outcome = |item: &Value| {
        assert_eq!(
            item["error"].is_string(),
            item["errorDetail"].is_string(),
            "{item}"
        );
        item["error"]
            .as_str()
            .map_or_else(|| item["status"].to_string(), str::to_owned)
    };
    results.as_array().unwrap().iter().map(outcome).collect()
}

/// One text field of every item.
pub fn column<'a>(items: &'a Value, field: &str) -> Vec<&'a str> {
    items
        .as_array()
        .unwrap()
        .iter()
        .map(|item| item[field].as_str().unwrap_or_default())
        .collect()
}

pub fn empty_batch() -> Value {
    batch::<Value>([])
}
