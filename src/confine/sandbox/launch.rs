//! Starts a sandbox and runs one command in it, for jobs and for the self-check alike. This is the
//! agent's side. The confinement itself is set up by the [`init`] process.

use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fmt, io, thread};

use super::init::{self, SetupPlan, SetupResult};
use super::step::{StepError, step};
use super::tool_settings::ToolSettings;
use super::{Mode, SandboxScope, Unavailable, self_check, writable};
use crate::base::crypto;
use crate::base::warnings::Warnings;
use crate::confine::egress::{self, ConnectionSource, FilteringProxy, Gateway, RefusalMode};
use crate::confine::process::{PipedOutputs, ProcessTree, control};
use crate::rules::policy::Access;
use crate::sys::{self, fd_passing};

/// What a job asks of its sandbox.
pub struct SandboxOptions<'a> {
    /// The state folder, which the command must not reach.
    pub home: &'a Path,
    pub access: &'a Access,
    /// The `writable` setting, if there is one.
    pub writable: Option<&'a [PathBuf]>,
    /// The caller has files of its own to give the command.
    pub needs_temp_folder: bool,
    pub warnings: &'a Warnings,
}

/// A sandbox that is set up and waits for its one command.
pub struct Sandbox {
    /// Where the command finds the proxy, on 127.0.0.1.
    pub(super) port: u16,
    mode: Mode,
    home: PathBuf,
    /// The real folders to which writes are confined, if they are.
    writable: Option<Vec<PathBuf>>,
    tree: ProcessTree,
    connections: Box<dyn ConnectionSource>,
    tool_settings: ToolSettings,
}

/// Why a command was not run.
#[derive(Debug)]
pub enum Error {
    Unavailable(Unavailable),
    /// A mode that had passed the self-check failed this time.
    SetUp(StepError),
    /// This machine is short of descriptors or processes.
    Shortage(StepError),
    WorksInStateFolder(PathBuf),
}

impl Sandbox {
    /// Sets up the confinement of a job, in the mode that passes the self-check.
    pub fn new(options: &SandboxOptions) -> Result<Self, Error> {
        // The proxy's connections must not use up the descriptors of other jobs.
        sys::raise_file_limit();
        let likeliest = Mode::ALL[0];
        let mut early = None;
        // To save time, the most likely mode is set up while the first self-check runs. No command
        // starts in it unless that mode passes.
        let outcome = thread::scope(|threads| {
            if self_check::is_due() {
                let set_up = || early = Some(Self::for_mode(options, likeliest));
                let _ = thread::Builder::new().spawn_scoped(threads, set_up);
            }
            self_check::check(options.home, SandboxScope::of(&options.writable))
        });
        let Some(mode) = outcome.mode else {
            return Err(match outcome.shortage() {
                Some(step) => Error::Shortage(step.clone()),
                None => Error::Unavailable(Unavailable(outcome)),
            });
        };
        let sandbox = match early.filter(|_| mode == likeliest) {
            Some(sandbox) => sandbox,
            None => Self::for_mode(options, mode),
        };
        match sandbox {
            Ok(sandbox) => Ok(sandbox),
            Err(step) if step.is_shortage => Err(Error::Shortage(step)),
            Err(step) => {
                // Whatever has changed since the self-check may have left another mode working.
                self_check::forget();
                Err(Error::SetUp(step))
            }
        }
    }

    /// Prepares the folders that the command needs, and then sets up the sandbox.
    fn for_mode(options: &SandboxOptions, mode: Mode) -> Result<Self, StepError> {
        let home = step("finding the state folder", options.home.canonicalize())?;
        let tool_settings = ToolSettings::prepare(mode, &home, options)?;
        let mut folders = None;
        if let Some(entries) = options.writable {
            let mut entries = entries.to_vec();
            entries.extend(tool_settings.temp_folder().map(Path::to_owned));
            let opened = writable::open(&entries);
            for skipped in opened.skipped {
                options.warnings.add("writable", skipped.to_string());
            }
            folders = Some(opened.folders);
        }
        Self::set_up(mode, home, folders, tool_settings)
    }

    /// Starts the init process and waits until it is ready. All paths are canonical.
    pub(super) fn set_up(
        mode: Mode,
        home: PathBuf,
        writable: Option<Vec<PathBuf>>,
        tool_settings: ToolSettings,
    ) -> Result<Self, StepError> {
        let tree = ProcessTree::with_supervisor(init::ROLE, PipedOutputs::Both);
        let tree = step("starting the sandbox's first process", tree)?;
        let binary = std::env::current_exe().and_then(|path| path.canonicalize());

        let plan = SetupPlan {
            mode,
            home: home.clone().into(),
            binary: binary.ok().map(Into::into),
            writable: writable
                .as_ref()
                .map(|folders| folders.iter().map(Into::into).collect()),
            temp_folder: tool_settings.temp_folder().map(Into::into),
        };
        let sent = send_plan(&tree, &plan);
        let (handover, ready) = step("waiting for the sandbox's first process", sent)?;
        let port = ready?;
        let connections = step("taking the listener", connections(mode, handover))?;
        Ok(Self {
            port,
            mode,
            home,
            writable,
            tree,
            connections,
            tool_settings,
        })
    }

    /// A folder that the command can read, if [`SandboxOptions::needs_temp_folder`].
    pub fn temp_folder(&self) -> Option<&Path> {
        self.tool_settings.temp_folder()
    }

    /// Refuses a working folder inside the state folder. Warns if the command should be able to
    /// create files in it, but cannot under Landlock.
    pub fn check_working_folder(&self, folder: &Path, warnings: &Warnings) -> Result<(), Error> {
        let folder = folder.canonicalize().unwrap_or(folder.into());
        if folder.starts_with(&self.home) {
            return Err(Error::WorksInStateFolder(folder));
        }
        let should_be_writable = match &self.writable {
            Some(listed) => listed.iter().any(|top| folder.starts_with(top)),
            None => true,
        };
        if should_be_writable && self.mode.blocks_new_entries(&folder, &self.home) {
            warnings.add("working folder", format!(
                "under Landlock the command cannot create entries directly in its working folder, \
                 {}, which is above the state folder; give the job a cwd elsewhere, or set \
                 SI_AGENT_HOME to a folder outside your home",
                folder.display()
            ));
        }
        Ok(())
    }

    /// Starts the command and passes its process tree to `watch`. Until that returns, the command's
    /// connections are served through `gateway`.
    pub fn run<T>(
        mut self,
        mut command: Command,
        gateway: &Gateway,
        watch: impl FnOnce(ProcessTree) -> T,
    ) -> io::Result<T> {
        // On macOS any local user can reach the port, and nothing else tells their connections from
        // the command's.
        let password = match self.mode {
            Mode::Seatbelt => Some(crypto::random(16)?),
            Mode::Namespaces | Mode::Landlock => None,
        };
        let login = match &password {
            Some(password) => format!("{}:{password}@", egress::USER),
            None => String::new(),
        };
        let proxy_url = format!("http://{login}127.0.0.1:{}", self.port);
        self.tool_settings.apply(&mut command, &proxy_url)?;
        self.tree.start(&command)?;
        let proxy = FilteringProxy::new(gateway, password.as_deref(), RefusalMode::Explain);
        proxy.serve_during(&*self.connections, || watch(self.tree))
    }
}

/// Sends the plan to the init process. Returns the socket on which that hands over connections, and
/// its reply.
fn send_plan(tree: &ProcessTree, plan: &SetupPlan) -> io::Result<(UnixStream, SetupResult)> {
    let (handover, inits_end) = UnixStream::pair()?;
    control::send(tree.control(), plan)?;
    fd_passing::send(tree.control(), inits_end.as_fd())?;
    Ok((handover, control::receive(tree.control())?))
}

/// Call once the init process is ready.
fn connections(mode: Mode, handover: UnixStream) -> io::Result<Box<dyn ConnectionSource>> {
    match mode {
        #[cfg(target_os = "linux")]
        Mode::Namespaces => Ok(Box::new(egress::NamespaceListener::receive(&handover)?)),
        _ => Ok(Box::new(handover)),
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Error::Unavailable(why) => why.fmt(f),
            Error::SetUp(step) | Error::Shortage(step) => write!(
                f,
                "the command was not run, because its sandbox failed at {step}"
            ),
            Error::WorksInStateFolder(folder) => write!(
                f,
                "a sandboxed command cannot work in {}, in the state folder; give the job another cwd",
                folder.display()
            ),
        }
    }
}

impl std::error::Error for Error {}
