//! The browser's `User-Agent`: its own, with ours appended, so that sites can tell who is visiting.

use std::env::consts::{ARCH, OS};

use super::devtools::commands::{
    ClientHints, ContinueRequest, Intercept, RequestPattern, RequestStage, SetUserAgent,
};
use super::devtools::events::{Header, Paused, ResourceType};

pub fn of(own_user_agent: &str) -> SetUserAgent {
    let platform = match OS {
        "macos" => "macOS",
        "windows" => "Windows",
        _ => "Linux",
    };
    SetUserAgent {
        user_agent: format!("{own_user_agent} {}", crate::net::USER_AGENT),
        // Without this, the client hints would be erased. The browser adds its brands and versions.
        user_agent_metadata: ClientHints {
            platform,
            platform_version: "",
            architecture: if ARCH.starts_with("x86") {
                "x86"
            } else {
                "arm"
            },
            model: "",
            mobile: false,
        },
    }
}

/// The request for a service worker's script escapes every override, so the browser's own session
/// pauses it.
pub fn interception() -> Intercept {
    Intercept {
        handle_auth_requests: false,
        patterns: vec![RequestPattern {
            resource_type: Some(ResourceType::Other),
            request_stage: RequestStage::Request,
        }],
    }
}

/// Continues a request that [`interception`] paused, with our user agent if it is for a service
/// worker.
pub fn resume<'a>(user_agent: &SetUserAgent, paused: &'a Paused) -> ContinueRequest<'a> {
    if !paused.request.headers.contains_key("Service-Worker") {
        return ContinueRequest::unchanged(&paused.id);
    }
    let mut headers = paused.request.headers.clone();
    headers.insert("User-Agent".into(), user_agent.user_agent.clone());
    let headers = headers
        .into_iter()
        .map(|(name, value)| Header { name, value });
    ContinueRequest {
        request_id: &paused.id,
        headers: Some(headers.collect()),
    }
}
