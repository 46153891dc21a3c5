//! Tests of the real binary, on loopback servers that they start themselves.
//!
//! A module named `chromium`, `postgres`, `tools` or `as_root` needs just that; `make test` skips it aloud where it is lacking.
#![allow(dead_code)]

mod chromium;
mod doctor;
mod exec;
#[cfg(unix)]
mod sandbox;
mod support;
