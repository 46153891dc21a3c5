//! The inside of the `si-agent` binary. It is not an interface: see `docs/code.md` for a map.

mod agent;
mod browser;
mod budget;
mod cancel;
pub mod cli;
mod clock;
#[cfg(feature = "crawl")]
mod cores;
#[cfg(feature = "crawl")]
mod crawl;
mod document;
mod egress;
mod export;
mod extract;
mod fetch;
#[cfg(fuzzing)]
pub mod fuzzing;
mod home;
#[cfg(feature = "crawl")]
mod html;
mod hub;
mod job;
mod net;
mod panics;
mod pattern;
mod policy;
mod polite;
mod process;
mod queue;
mod robots;
mod runner;
mod sandbox;
mod secret;
mod sys;
mod token;
mod warnings;
mod words;

/// Runs first in `main`. When the agent has started this process as a helper, plays that role and returns its exit code.
pub fn prepare() -> Option<std::process::ExitCode> {
    sys::prepare_process();
    #[cfg(unix)]
    match std::env::args_os().nth(1).unwrap_or_default().to_str() {
        Some(process::keeper::ROLE) => {
            return Some(u8::from(process::keeper::main().is_err()).into());
        }
        Some(sandbox::warden::ROLE) => {
            return Some(u8::from(sandbox::warden::main().is_err()).into());
        }
        Some(sandbox::probe::ROLE) => return Some(sandbox::probe::main().into()),
        _ => {}
    }
    #[cfg(target_os = "linux")]
    sys::init::serve_if_process_1();
    None
}
