//! Starts programs under supervision. A [`ProcessTree`] is a program with everything that it
//! starts. It is killed when it is dropped and when the agent dies, even by SIGKILL, and it leaves
//! no zombies. Limiting what the program can reach is left to the sandbox.
//!
//! Windows has job objects for this. On Unix the agent starts a copy of itself, the [`supervisor`],
//! as the program's parent, so a tree works only in the real binary, not in a unit test. Which
//! thread starts it does not matter.

#[cfg(unix)]
pub mod control;
#[cfg(unix)]
pub mod supervisor;
#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

use std::ffi::OsStr;
use std::io::{PipeReader, PipeWriter};
use std::process::Command;
use std::time::Duration;

#[cfg(unix)]
pub use unix::{Pipe, ProcessTree, own_binary};
#[cfg(windows)]
pub use windows::{Pipe, ProcessTree};

/// Variables that hold the agent's own credentials, and are removed for every program of a job.
pub const WITHHELD: [&str; 2] = ["SI_AGENT_TOKEN", "SI_AGENT_DATABASE_URL"];

/// How long dropping a tree waits for its killed processes to be gone.
const KILL_WAIT: Duration = Duration::from_millis(1500);

/// Which outputs of a program become pipes. The other is discarded, and its input is always empty.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum PipedOutputs {
    Stderr,
    Both,
}

/// Our ends of a two-way channel that a program has inherited.
pub struct Duplex {
    pub reader: PipeReader,
    pub writer: PipeWriter,
}

/// How a tree's first process ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ProgramExit {
    /// `None` when a signal ended it.
    pub code: Option<i32>,
}

/// The value that `command` has been given for a variable, in any letter case.
pub fn changed_variable<'a>(command: &'a Command, name: &str) -> Option<&'a OsStr> {
    let mut changes = command.get_envs();
    changes.find_map(|(changed, value)| value.filter(|_| changed.eq_ignore_ascii_case(name)))
}
