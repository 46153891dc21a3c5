//! Runs a command so that it reaches the network only through the agent's filtering proxy, and the
//! state folder not at all. If asked, it also keeps the command from writing outside some folders.
//!
//! [`check`] says which mode works here, and a `Sandbox` runs one command in it. Which hosts are
//! allowed is the caller's decision. `docs/security.md` says what each mode promises.

#[cfg(unix)]
mod decoys;
#[cfg(unix)]
pub mod init;
#[cfg(unix)]
mod launch;
#[cfg(target_os = "linux")]
mod linux;
#[cfg(unix)]
mod mode;
#[cfg(unix)]
pub mod probe;
#[cfg(any(target_os = "macos", all(unix, test)))]
mod seatbelt;
#[cfg(unix)]
mod self_check;
mod step;
#[cfg(unix)]
mod temp_folder;
#[cfg(unix)]
mod tool_settings;
#[cfg(windows)]
mod unsupported;
#[cfg(unix)]
mod writable;

use std::fmt;

#[cfg(windows)]
pub use unsupported::{Mode, check};
#[cfg(unix)]
pub use {
    launch::{Error, Sandbox, SandboxOptions},
    mode::Mode,
    self_check::check,
};

use step::StepError;

/// What a sandbox must confine.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SandboxScope {
    Network,
    NetworkAndWrites,
}

/// What the self-check found.
#[derive(Clone, Debug)]
pub struct SelfCheck {
    pub scope: SandboxScope,
    /// The first mode that passed. Without one, no command that needs a sandbox may run.
    pub mode: Option<Mode>,
    /// The modes tried before it, each with the step at which it failed.
    pub failures: Vec<(Mode, StepError)>,
}

/// The error for a command that needs a sandbox when no mode has passed the self-check.
#[derive(Debug)]
pub struct Unavailable(pub SelfCheck);

impl SandboxScope {
    /// The scope that the `writable` setting calls for.
    pub fn of<T>(writable: &Option<T>) -> SandboxScope {
        match writable {
            Some(_) => SandboxScope::NetworkAndWrites,
            None => SandboxScope::Network,
        }
    }
}

impl fmt::Display for SelfCheck {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.mode {
            Some(mode) => write!(f, "the sandbox works, with {}", mode.name())?,
            None if self.failures.is_empty() => write!(f, "this system has no sandbox")?,
            None => write!(f, "no sandbox works on this machine")?,
        }
        if self.mode.is_some() && self.scope == SandboxScope::NetworkAndWrites {
            f.write_str(", and confines writes")?;
        }
        for (mode, step) in &self.failures {
            write!(f, "; {} failed at {step}", mode.name())?;
        }
        Ok(())
    }
}

impl fmt::Display for Unavailable {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Unavailable(outcome) = self;
        let when = match outcome.scope {
            SandboxScope::Network => "on an allowlist",
            SandboxScope::NetworkAndWrites => "with \"writable\" in the settings",
        };
        write!(
            f,
            "{when} a command runs only in a sandbox, and {outcome}; `si-agent doctor` says what to do"
        )
    }
}

impl std::error::Error for Unavailable {}
