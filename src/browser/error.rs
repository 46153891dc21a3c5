//! Why the browser cannot load any page. A failure of one page is not such an error: it is a
//! `Failure` in that page's result.

use std::path::PathBuf;
use std::{fmt, io};

use super::devtools::CallError;
use super::find::NotFound;
use super::policies::BlockingPolicy;
use crate::base::Halt;
use crate::base::text::{excerpt, printable};

#[derive(Debug)]
pub enum Error {
    /// The job was stopped, or this machine is short of descriptors, threads or space.
    Halt(Halt),
    NotFound(NotFound),
    /// The temporary folder cannot be used.
    NoProfile {
        folder: PathBuf,
        error: io::Error,
    },
    NotStarted {
        executable: PathBuf,
        cause: StartError,
    },
    /// `browserNetwork` cannot be enforced, because of this policy or of one that we cannot read.
    AllowlistNotEnforced(Option<BlockingPolicy>),
    /// A selector is not valid CSS. `place` is its path in the job.
    NotCss {
        place: String,
        selector: String,
    },
}

/// Why the browser did not start. `output` is the end of what it wrote to standard error.
#[derive(Debug)]
pub enum StartError {
    /// The executable could not be run.
    NotRun(io::Error),
    /// It exited before it was ready.
    Exited {
        output: Vec<String>,
    },
    /// It runs, but its DevTools did not answer in time.
    Silent {
        output: Vec<String>,
    },
    /// It says in this line that the machine has no descriptors or threads for it.
    Shortage(String),
    /// The browser's own sandbox cannot start.
    NoSandbox,
    /// It was started by way of something that closes descriptors.
    NoPipe,
    /// A snap needs a session of its user's systemd.
    NoSnapSession,
    /// It ignores the profile folder that it was given.
    OtherProfile,
    Policy(BlockingPolicy),
    Call(CallError),
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Error::Halt(Halt::Machine(error)) => {
                write!(f, "this machine cannot run a browser now: {error}")
            }
            Error::Halt(halt) => halt.fmt(f),
            Error::NotFound(missing) => missing.fmt(f),
            Error::NoProfile { folder, error } => write!(
                f,
                "cannot create the browser's profile in {}: {error}; set TMPDIR to another folder",
                folder.display()
            ),
            Error::NotStarted { executable, cause } => {
                let executable = executable.display();
                write!(f, "the browser {executable} did not start: {cause}")
            }
            Error::AllowlistNotEnforced(policy) => {
                f.write_str(
                    "\"browserNetwork\": \"allowlist\" cannot be enforced, so no page is loaded: ",
                )?;
                match policy {
                    Some(policy) => policy.fmt(f),
                    None => f.write_str(
                        "the browser does not use the proxy that it was given, as under a \
                         ProxySettings policy or behind a launcher that sets its own",
                    ),
                }
            }
            Error::NotCss { place, selector } => write!(
                f,
                "{}: {:?} is not a CSS selector",
                printable(place),
                excerpt(selector)
            ),
        }
    }
}

impl std::error::Error for Error {}

impl From<Halt> for Error {
    fn from(halt: Halt) -> Error {
        Error::Halt(halt)
    }
}

impl fmt::Display for StartError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            StartError::NotRun(error) => error.fmt(f),
            StartError::Exited { output } => write_with_output(f, "it exited at once", output),
            StartError::Silent { output } => write_with_output(f, "its DevTools did not answer in 30 s", output),
            StartError::Shortage(line) => write!(f, "the browser says: {}", printable(line)),
            StartError::NoSandbox => f.write_str(
                "its sandbox cannot start here, and the agent does not turn that off. Install the \
                 setuid sandbox (the chromium-sandbox package on Debian), or allow the browser user \
                 namespaces: on Ubuntu 23.10 and later, with an AppArmor profile that grants it \
                 `userns`",
            ),
            StartError::NoPipe => f.write_str(
                "it did not get its DevTools pipe, as happens behind a launcher that closes \
                 descriptors 3 and 4. Name the browser itself in SI_AGENT_CHROME, or set \
                 \"devtools\": \"websocket\" in config.json, which opens a port that every user of \
                 this machine can reach",
            ),
            StartError::NoSnapSession => f.write_str(
                "it is a snap, which does not start from cron or a system service. Run the agent as a user \
                 service (`loginctl enable-linger`, then `systemctl --user`), or install a browser \
                 that is not a snap and name it as \"chrome\" in config.json",
            ),
            StartError::OtherProfile => f.write_str(
                "it does not use the profile that it was given, as in a Flatpak or under a \
                 UserDataDir policy; choose another browser with SI_AGENT_CHROME",
            ),
            StartError::Policy(blocking_policy) => blocking_policy.fmt(f),
            StartError::Call(error) => error.fmt(f),
        }
    }
}

fn write_with_output(f: &mut fmt::Formatter, what: &str, output: &[String]) -> fmt::Result {
    f.write_str(what)?;
    if !output.is_empty() {
        write!(f, ", saying: {}", printable(&output.join(" | ")))?;
    }
    f.write_str(". Mend it, or choose another with SI_AGENT_CHROME")
}
