//! `si-agent mcp`, as a client and its model meet it.

mod client;
mod confinement;
mod protocol;
mod results;

use crate::support::*;
use client::{Client, assert_has, content_and_notes};
use serde_json::json;

/// A device with commands, whose allowlist has only this site.
fn device_for(site: &Site) -> Device {
    Device::new(json!({"capabilities": ["http", "browser", "exec"], "allowlist": [site.host]}))
}

fn article(html: &str) -> Reply {
    Reply::html(format!(
        "<!doctype html><title>Pans</title><main>{html}</main>"
    ))
}
