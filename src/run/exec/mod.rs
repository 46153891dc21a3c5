//! Runs an `exec` job: one shell command, in the sandbox if the device needs one, until it ends
//! or must be stopped. Supervising and confining the process are left to `confine`.

#[cfg(unix)]
mod confined;
mod environment;
mod need;
mod tail;
mod watch;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fmt, io};

use super::{Context, Halt, Results};
use crate::base::cancel::Stop;
use crate::confine::process::{PipedOutputs, ProcessTree};
use crate::confine::sandbox::{self, SandboxScope, SelfCheck};
use crate::home::{Home, Settings};
use crate::job::exec::Exec;
use crate::rules::policy::Access;
use crate::rules::secret::Denied;
use crate::sys;
pub use need::SandboxNeed;
pub use tail::OutputEnd;
use watch::{CommandResult, watch};

/// PowerShell writes to a pipe in the console's code page. The console is the command's own, so it
/// may be changed; a policy that forbids that must not fail the command.
const POWERSHELL_UTF8: &str = "try { $OutputEncoding = [Console]::OutputEncoding = [Text.UTF8Encoding]::new($false) } catch {}; ";

/// Why a command could not be started, through no fault of this machine's.
#[derive(Debug)]
enum Error {
    WorkingFolder(PathBuf, io::Error),
    Secret { variable: String, denied: Denied },
    Spawn(io::Error),
}

/// Why this machine cannot run commands with this access, or `None` if it can.
pub fn why_unavailable(home: &Home, settings: &Settings, access: &Access) -> Option<String> {
    let need = SandboxNeed::of(home, settings, access)?;
    let outcome = sandbox::check(home.path(), SandboxScope::of(settings));
    outcome.mode.is_none().then(|| unavailable(&need, &outcome))
}

fn unavailable(need: &SandboxNeed, outcome: &SelfCheck) -> String {
    format!("{need}, and {outcome}; `si-agent doctor` says what to do")
}

/// Runs the command, and writes its result as item 0. If it is stopped, its output so far is
/// written, and then `Halt::Stopped` is returned.
pub fn run(job: &Exec, context: &Context, results: &Results) -> Result<(), Halt> {
    let result = match context.cancel.check() {
        Ok(()) => execute(job, context)?,
        Err(stop @ Stop::Canceled) => CommandResult::stopped(stop),
        Err(stop @ Stop::Shutdown) => return Err(stop.into()),
    };
    results.put(0, &result.facts(), &result)?;
    match result.stop {
        Some(stop) => Err(stop.into()),
        None => Ok(()),
    }
}

fn execute(job: &Exec, context: &Context) -> Result<CommandResult, Halt> {
    let mut command = shell(&job.command);
    if let Some(cwd) = &job.cwd {
        let folder = working_folder(cwd).map_err(|why| Error::WorkingFolder(cwd.clone(), why))?;
        command.current_dir(folder);
    }
    environment::add_job(&mut command, job, &context.secrets)?;
    if let Some(need) = SandboxNeed::of(&context.home, &context.settings, &context.access) {
        return confined::execute(command, job, &need, context);
    }
    environment::add_proxy(&mut command, &context.settings.proxies);
    if context.settings.ca_file.is_some() {
        // Not a temporary folder: what the command leaves running may still need the files.
        let folder = context.home.folder("trust")?;
        environment::add_trust(&mut command, &context.settings.trust, &folder)?;
    }
    let tree = ProcessTree::spawn(command, PipedOutputs::Both).map_err(not_started)?;
    Ok(watch(tree, job, context, ProcessTree::release)?)
}

fn shell(script: &str) -> Command {
    if cfg!(windows) {
        let mut command = Command::new("powershell.exe");
        command.args(["-NoProfile", "-NonInteractive", "-Command"]);
        // As one argument, in the usual quoting, PowerShell gets the script back exactly.
        command.arg(format!("{POWERSHELL_UTF8}{script}"));
        command
    } else {
        let mut command = Command::new("/bin/sh");
        command.args(["-c", script]);
        command
    }
}

fn working_folder(cwd: &Path) -> io::Result<PathBuf> {
    let folder = std::path::absolute(cwd)?;
    if !folder.metadata()?.is_dir() {
        return Err(io::ErrorKind::NotADirectory.into());
    }
    Ok(folder)
}

/// A shortage is the machine's fault, so the job can run later. Any other error fails the job.
fn not_started(error: io::Error) -> Halt {
    if sys::is_shortage(&error) {
        Halt::Machine(error)
    } else {
        Error::Spawn(error).into()
    }
}

#[cfg(windows)]
mod confined {
    use super::*;

    pub fn execute(
        _: Command,
        _: &Exec,
        need: &SandboxNeed,
        context: &Context,
    ) -> Result<CommandResult, Halt> {
        let scope = SandboxScope::of(&context.settings);
        let outcome = sandbox::check(context.home.path(), scope);
        Err(Halt::Failed(unavailable(need, &outcome).into()))
    }
}

impl From<Error> for Halt {
    fn from(error: Error) -> Halt {
        Halt::Failed(error.into())
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        use io::ErrorKind::{ArgumentListTooLong, InvalidFilename};
        match self {
            Error::WorkingFolder(cwd, error) => {
                write!(f, "input.cwd: cannot use {}: {error}", cwd.display())
            }
            Error::Secret { variable, denied } => write!(f, "input.env.{variable}: {denied}"),
            Error::Spawn(error)
                if matches!(error.kind(), ArgumentListTooLong | InvalidFilename) =>
            {
                write!(
                    f,
                    "cannot start the command: {error}; the command or a variable is longer than \
                     this system allows, so put it in a script"
                )?;
                if cfg!(windows) {
                    f.write_str(" and run that with `powershell -ExecutionPolicy Bypass -File`")?;
                }
                Ok(())
            }
            Error::Spawn(error) => write!(f, "cannot start the command: {error}"),
        }
    }
}

impl std::error::Error for Error {}
