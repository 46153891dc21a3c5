//! The inside of the `si-agent` binary. It is not an interface: see `docs/code.md` for a map.

pub mod agent;
pub mod browser;
pub mod cancel;
pub mod cli;
pub mod clock;
pub mod crawl;
pub mod document;
pub mod extract;
#[cfg(fuzzing)]
pub mod fuzzing;
pub mod home;
pub mod hub;
pub mod job;
pub mod net;
pub mod pattern;
pub mod policy;
pub mod process;
pub mod queue;
pub mod robots;
pub mod runner;
pub mod sandbox;
pub mod sys;
pub mod token;
pub mod words;

/// Runs first in `main`. When the agent has started this process as a helper, plays that role and returns its exit code.
pub fn prepare() -> Option<std::process::ExitCode> {
    sys::prepare_process();
    #[cfg(unix)]
    match std::env::args_os().nth(1).unwrap_or_default().to_str() {
        Some(process::keeper::ROLE) => return Some(u8::from(process::keeper::main().is_err()).into()),
        Some(sandbox::warden::ROLE) => return Some(u8::from(sandbox::warden::main().is_err()).into()),
        Some(sandbox::probe::ROLE) => return Some(sandbox::probe::main().into()),
        _ => {}
    }
    #[cfg(target_os = "linux")]
    sys::init::serve_if_process_1();
    None
}
