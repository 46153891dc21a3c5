//! The inside of the `si-agent` binary. It is not an interface: see `docs/code.md` for a map.

// A build without all features leaves some shared helpers unused. The full build finds dead code.
#![cfg_attr(
    not(all(feature = "crawl", feature = "hub")),
    allow(dead_code, unused_imports)
)]

mod base;
mod browser;
pub mod cli;
mod confine;
mod fleet;
#[cfg(fuzzing)]
pub mod fuzzing;
mod home;
mod job;
#[cfg(feature = "crawl")]
mod mcp;
mod net;
mod polite;
mod read;
mod results;
mod rules;
mod run;
mod service;
mod sys;

/// Runs first in `main`. When the agent has started this process as a helper, plays that role and returns its exit code.
pub fn prepare() -> Option<std::process::ExitCode> {
    sys::prepare_process();
    #[cfg(unix)]
    match std::env::args_os().nth(1).unwrap_or_default().to_str() {
        Some(confine::process::supervisor::ROLE) => {
            return Some(u8::from(confine::process::supervisor::main().is_err()).into());
        }
        Some(confine::sandbox::init::ROLE) => {
            return Some(u8::from(confine::sandbox::init::main().is_err()).into());
        }
        Some(confine::sandbox::probe::ROLE) => return Some(confine::sandbox::probe::main().into()),
        _ => {}
    }
    #[cfg(target_os = "linux")]
    sys::init::serve_if_process_1();
    None
}
