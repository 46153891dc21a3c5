//! Runs a command so that it reaches the network only through the agent's filtering proxy, and the
//! state folder and other hidden paths not at all, and so that it writes only in some folders.
//!
//! [`check`] says which mode works here, and a `Sandbox` runs one command in it. Which hosts are
//! allowed is the caller's decision. `docs/security.md` says what each mode promises.

#[cfg(unix)]
mod caveats;
#[cfg(unix)]
mod decoy_files;
#[cfg(unix)]
mod decoys;
#[cfg(unix)]
mod file_rules;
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
use std::path::Path;

#[cfg(windows)]
pub use unsupported::{Mode, check, describe};
#[cfg(unix)]
pub use {
    caveats::describe,
    launch::{Error, Sandbox, SandboxOptions},
    mode::Mode,
    self_check::check,
};

use crate::home::Settings;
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
    /// The first mode that passed. Without one, no command that needs a sandbox may run.
    pub mode: Option<Mode>,
    /// The modes tried before it, each with the step at which it failed.
    pub failures: Vec<(Mode, StepError)>,
    /// No mode passed, but one would if writes were not confined.
    pub works_with_free_writes: bool,
}

impl SandboxScope {
    /// The scope that the `writable` setting calls for.
    pub fn of(settings: &Settings) -> SandboxScope {
        let mut folders = settings.writable.iter().flatten();
        match folders.any(|folder| folder == Path::new("/")) {
            true => SandboxScope::Network,
            false => SandboxScope::NetworkAndWrites,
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
        if self.works_with_free_writes {
            f.write_str(
                " unless \"writable\" is [\"/\"], which lets commands write in every folder",
            )?;
        }
        for (mode, step) in &self.failures {
            write!(f, "; {} failed at {step}", mode.name())?;
        }
        Ok(())
    }
}
