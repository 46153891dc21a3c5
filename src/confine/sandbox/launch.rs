//! Starts a sandbox and runs one command in it, for jobs and for the self-check alike. This is the
//! agent's side. The confinement itself is set up by the [`init`] process.

use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fmt, io, thread};

use super::file_rules::FileRules;
use super::init::{self, SetupPlan, SetupResult};
use super::step::{StepError, step};
use super::temp_folder::TempFolder;
use super::tool_settings::ToolSettings;
use super::{Mode, SandboxScope, SelfCheck, caveats, self_check};
use crate::base::crypto;
use crate::base::warnings::Warnings;
use crate::confine::egress::{self, ConnectionSource, FilteringProxy, Gateway, RefusalMode};
use crate::confine::process::{PipedOutputs, ProcessTree, control};
use crate::home::Settings;
use crate::rules::policy::Access;
use crate::sys::{self, fd_passing};

/// What a job asks of its sandbox.
pub struct SandboxOptions<'a> {
    /// The state folder, which the command must not reach.
    pub home: &'a Path,
    pub access: &'a Access,
    pub settings: &'a Settings,
    pub warnings: &'a Warnings,
}

/// A sandbox that is set up and waits for its one command.
pub struct Sandbox {
    /// Where the command finds the proxy, on 127.0.0.1.
    pub(super) port: u16,
    mode: Mode,
    rules: FileRules,
    tree: ProcessTree,
    connections: Box<dyn ConnectionSource>,
    tool_settings: ToolSettings,
}

/// Why a command was not run.
#[derive(Debug)]
pub enum Error {
    /// No mode has passed the self-check.
    Unavailable(SelfCheck),
    /// A mode that had passed the self-check failed this time.
    SetUp(StepError),
    /// This machine is short of descriptors or processes.
    Shortage(StepError),
    WorksInHiddenFolder(PathBuf),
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
            self_check::check(options.home, SandboxScope::of(options.settings))
        });
        let Some(mode) = outcome.mode else {
            return Err(match outcome.shortage() {
                Some(step) => Error::Shortage(step.clone()),
                None => Error::Unavailable(outcome),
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
        let private = step("making a temporary folder", TempFolder::create())?;
        let resolved = FileRules::of(options.home, options.settings, Some(private.path()));
        let (rules, skipped) = step("finding the state folder", resolved)?;
        for entry in skipped {
            options.warnings.add("writable", entry.to_string());
        }
        Self::set_up(
            mode,
            rules,
            ToolSettings::new(mode, private, options.access),
        )
    }

    /// Starts the init process and waits until it is ready.
    pub(super) fn set_up(
        mode: Mode,
        rules: FileRules,
        tool_settings: ToolSettings,
    ) -> Result<Self, StepError> {
        let tree = ProcessTree::with_supervisor(init::ROLE, PipedOutputs::Both);
        let tree = step("starting the sandbox's first process", tree)?;
        let binary = std::env::current_exe().and_then(|path| path.canonicalize());

        let plan = SetupPlan {
            mode,
            home: rules.home.clone().into(),
            hidden: rules.hidden.iter().map(Into::into).collect(),
            binary: binary.ok().map(Into::into),
            writable: rules
                .writable
                .as_ref()
                .map(|folders| folders.iter().map(Into::into).collect()),
            temp_folder: tool_settings.temp_folder().into(),
        };
        let sent = send_plan(&tree, &plan);
        let (handover, ready) = step("waiting for the sandbox's first process", sent)?;
        let port = ready?;
        let connections = step("taking the listener", connections(mode, handover))?;
        Ok(Self {
            port,
            mode,
            rules,
            tree,
            connections,
            tool_settings,
        })
    }

    /// The command's private `TMPDIR`.
    pub fn temp_folder(&self) -> &Path {
        self.tool_settings.temp_folder()
    }

    /// Refuses a working folder that is hidden, and warns of one in which the command cannot create
    /// files.
    pub fn check_working_folder(
        &self,
        folder: &Path,
        options: &SandboxOptions,
    ) -> Result<(), Error> {
        let folder = folder.canonicalize().unwrap_or(folder.into());
        if self.rules.hides(&folder) {
            return Err(Error::WorksInHiddenFolder(folder));
        }
        let warning = caveats::of_working_folder(self.mode, &folder, &self.rules, options.settings);
        if let Some(warning) = warning {
            options.warnings.add("working folder", warning);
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
        self.tool_settings
            .apply(&mut command, &proxy_url, self.port)?;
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
            Error::Unavailable(outcome) => write!(f, "the command was not run: {outcome}"),
            Error::SetUp(step) | Error::Shortage(step) => write!(
                f,
                "the command was not run, because its sandbox failed at {step}"
            ),
            Error::WorksInHiddenFolder(folder) => write!(
                f,
                "a sandboxed command cannot work in {}, which is in the state folder or \"hidden\"; give the job another cwd",
                folder.display()
            ),
        }
    }
}

impl std::error::Error for Error {}
