//! The inside of the `si-agent` binary. It is not an interface: see `docs/code.md` for a map.

pub mod agent;
pub mod cancel;
pub mod cli;
pub mod clock;
pub mod crawl;
pub mod document;
pub mod home;
pub mod job;
pub mod net;
pub mod policy;
pub mod process;
pub mod queue;
pub mod robots;
pub mod runner;
pub mod sys;
pub mod token;
pub mod words;

/// Runs first in `main`. When the agent has started this process as a helper, plays that role and returns its exit code.
pub fn prepare() -> Option<std::process::ExitCode> {
    sys::prepare_process();
    #[cfg(unix)]
    if let Some(role) = std::env::args_os().nth(1) {
        let played = match role.to_str() {
            Some(process::keeper::ROLE) => Some(process::keeper::main()),
            _ => None,
        };
        if let Some(outcome) = played {
            return Some(u8::from(outcome.is_err()).into());
        }
    }
    #[cfg(target_os = "linux")]
    sys::init::serve_if_process_1();
    None
}
pub mod extract;
pub mod pattern;
