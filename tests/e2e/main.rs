//! Tests of the real binary, on loopback servers that they start themselves.
//!
//! A module named `chromium`, `postgres`, `tools` or `as_root` needs just that; `make test` skips it aloud where it is lacking.

mod chromium;
mod cli;
#[cfg(feature = "crawl")]
mod crawl;
mod doctor;
mod exec;
#[cfg(feature = "crawl")]
mod gaps;
mod http;
#[cfg(feature = "hub")]
mod hub;
#[cfg(all(unix, feature = "crawl"))]
mod manual;
#[cfg(all(unix, feature = "crawl"))]
mod mcp;
#[cfg(all(target_os = "linux", feature = "crawl"))]
mod private_addresses;
mod queue;
mod rooms;
#[cfg(unix)]
mod sandbox;
mod schemas;
mod support;
mod upgrade;
mod version;
