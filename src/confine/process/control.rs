//! The messages between the agent and a supervisor. Each is JSON after its length, on a socket that
//! is the supervisor's standard input. When the agent's end closes, for whatever reason, the
//! supervisor kills the tree.

use std::ffi::OsString;
use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;
use std::process::Command;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// The agent's first message: what to run. It is not passed on the supervisor's command line, where
/// a user's `pkill -f` for the program would match the supervisor too.
#[derive(Serialize, Deserialize)]
pub struct Program {
    path: OsString,
    args: Vec<OsString>,
    env: Vec<(OsString, Option<OsString>)>,
    cwd: Option<OsString>,
    /// The limit on open files that the agent had before it raised its own.
    pub file_limit: libc::rlim_t,
    /// A socket follows this message, which the program gets as its descriptors 3 and 4.
    pub has_duplex: bool,
}

/// The agent's later messages.
#[derive(Serialize, Deserialize)]
pub enum Instruction {
    /// Send SIGTERM to the whole tree, and exit once all of it has.
    Terminate,
    /// Exit, and let what is left of the tree live.
    Release,
}

/// The supervisor's answer to a [`Program`]: the process id, or `errno`. Its last message is the
/// exit code.
pub type Started = Result<i32, i32>;

impl From<&Command> for Program {
    fn from(command: &Command) -> Self {
        Self {
            path: command.get_program().into(),
            args: command.get_args().map(Into::into).collect(),
            env: command
                .get_envs()
                .map(|(name, value)| (name.into(), value.map(Into::into)))
                .collect(),
            cwd: command.get_current_dir().map(Into::into),
            file_limit: crate::sys::first_file_limit(),
            has_duplex: false,
        }
    }
}

impl From<Program> for Command {
    fn from(program: Program) -> Self {
        let mut command = Command::new(program.path);
        command.args(program.args);
        for (name, value) in program.env {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        if let Some(cwd) = program.cwd {
            command.current_dir(cwd);
        }
        command
    }
}

pub fn send(mut control: &UnixStream, message: &impl Serialize) -> io::Result<()> {
    let json = serde_json::to_vec(message)?;
    control.write_all(&[&(json.len() as u64).to_ne_bytes(), &json[..]].concat())
}

/// Reads one message and no further, so that waiting on the socket still tells whether there is
/// another.
pub fn receive<T: DeserializeOwned>(mut control: &UnixStream) -> io::Result<T> {
    let (mut length, mut json) = ([0; 8], Vec::new());
    control.read_exact(&mut length)?;
    control
        .take(u64::from_ne_bytes(length))
        .read_to_end(&mut json)?;
    Ok(serde_json::from_slice(&json)?)
}
