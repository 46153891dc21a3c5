//! The one way into a sandbox, for jobs and the self-check alike: the agent's end of a [`warden`].

use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fmt, io, thread};

use super::step::{StepError, step};
use super::surroundings::Surroundings;
use super::warden::{self, Ready, WardenPlan};
use super::{Bounds, Mode, Unavailable, self_check, writable};
use crate::base::crypto;
use crate::base::warnings::Warnings;
use crate::confine::egress::{self, Connections, FilteringProxy, Gateway, Manner};
use crate::confine::process::{Piped, Tree, link};
use crate::rules::policy::Access;
use crate::sys::{self, passing};

/// What a job asks of its sandbox.
pub struct Terms<'a> {
    pub home: &'a Path,
    pub access: &'a Access,
    /// The entries of the setting, if it is there.
    pub writable: Option<&'a [PathBuf]>,
    /// The caller has files of its own to give the command.
    pub needs_scratch: bool,
    pub warnings: &'a Warnings,
}

/// A confinement that waits for its one command.
pub struct Sandbox {
    /// Where the command finds the proxy, on 127.0.0.1.
    pub(super) port: u16,
    mode: Mode,
    home: PathBuf,
    /// The real folders to which writes are confined, if they are.
    writable: Option<Vec<PathBuf>>,
    tree: Tree,
    connections: Box<dyn Connections>,
    surroundings: Surroundings,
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
    pub fn new(terms: &Terms) -> Result<Self, Error> {
        // The proxy's connections must not use up the descriptors of other jobs.
        sys::raise_file_limit();
        let likeliest = Mode::ALL[0];
        let mut early = None;
        // While the first self-check runs, the likeliest mode is made ready beside it. Nothing is
        // started in it yet.
        let verdict = thread::scope(|scope| {
            if self_check::is_due() {
                let set_up = || early = Some(Self::under(terms, likeliest));
                let _ = thread::Builder::new().spawn_scoped(scope, set_up);
            }
            self_check::check(terms.home, Bounds::of(&terms.writable))
        });
        let Some(mode) = verdict.mode else {
            return Err(match verdict.shortage() {
                Some(step) => Error::Shortage(step.clone()),
                None => Error::Unavailable(Unavailable(verdict)),
            });
        };
        let sandbox = match early.filter(|_| mode == likeliest) {
            Some(sandbox) => sandbox,
            None => Self::under(terms, mode),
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

    fn under(terms: &Terms, mode: Mode) -> Result<Self, StepError> {
        let home = step("finding the state folder", terms.home.canonicalize())?;
        let surroundings = Surroundings::prepare(mode, &home, terms)?;
        let mut folders = None;
        if let Some(entries) = terms.writable {
            let mut entries = entries.to_vec();
            entries.extend(surroundings.scratch().map(Path::to_owned));
            let opened = writable::open(&entries);
            for skipped in opened.skipped {
                terms.warnings.add(skipped.to_string());
            }
            folders = Some(opened.folders);
        }
        Self::set_up(mode, home, folders, surroundings)
    }

    /// All paths are canonical.
    pub(super) fn set_up(
        mode: Mode,
        home: PathBuf,
        writable: Option<Vec<PathBuf>>,
        surroundings: Surroundings,
    ) -> Result<Self, StepError> {
        let tree = Tree::with_keeper(warden::ROLE, Piped::Both);
        let tree = step("starting the sandbox's first process", tree)?;
        let binary = std::env::current_exe().and_then(|path| path.canonicalize());
        let to_send = |folders: &Vec<PathBuf>| folders.iter().map(Into::into).collect();
        let plan = WardenPlan {
            mode,
            home: home.clone().into(),
            binary: binary.ok().map(Into::into),
            writable: writable.as_ref().map(to_send),
            scratch: surroundings.scratch().map(Into::into),
        };
        let briefed = brief(&tree, &plan);
        let (handover, ready) = step("waiting for the sandbox's first process", briefed)?;
        let port = ready?;
        let connections = step("taking the listener", connections(mode, handover))?;
        Ok(Self {
            port,
            mode,
            home,
            writable,
            tree,
            connections,
            surroundings,
        })
    }

    /// A folder that the command can read, if [`Terms::needs_scratch`].
    pub fn scratch(&self) -> Option<&Path> {
        self.surroundings.scratch()
    }

    /// Refuses a working folder that the command could not use at all, and warns of one that it
    /// should be able to add to and cannot.
    pub fn vet_working_folder(&self, folder: &Path, warnings: &Warnings) -> Result<(), Error> {
        let folder = folder.canonicalize().unwrap_or(folder.into());
        if folder.starts_with(&self.home) {
            return Err(Error::WorksInStateFolder(folder));
        }
        let holds_it = |tops: &Vec<PathBuf>| tops.iter().any(|top| folder.starts_with(top));
        if self.writable.as_ref().is_none_or(holds_it) && self.mode.freezes(&folder, &self.home) {
            warnings.add(format!(
                "under Landlock the command cannot create entries directly in its working folder, \
                 {}, which is above the state folder; give the job a cwd elsewhere, or set \
                 SI_AGENT_HOME to a folder outside your home",
                folder.display()
            ));
        }
        Ok(())
    }

    /// Starts the command and serves its connections through `gateway` while `watch` has the tree.
    pub fn run<T>(
        mut self,
        mut command: Command,
        gateway: &Gateway,
        watch: impl FnOnce(Tree) -> T,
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
        self.surroundings.apply(&mut command, &proxy_url)?;
        self.tree.start(&command)?;
        let proxy = FilteringProxy::new(gateway, password.as_deref(), Manner::Explain);
        proxy.serve_during(&*self.connections, || watch(self.tree))
    }
}

/// Gives the warden its plan. Returns the socket on which it hands over connections, and its
/// answer.
fn brief(tree: &Tree, plan: &WardenPlan) -> io::Result<(UnixStream, Ready)> {
    let (handover, wardens_end) = UnixStream::pair()?;
    link::send(tree.link(), plan)?;
    passing::send(tree.link(), wardens_end.as_fd())?;
    Ok((handover, link::receive(tree.link())?))
}

/// Call once the warden is ready.
fn connections(mode: Mode, handover: UnixStream) -> io::Result<Box<dyn Connections>> {
    match mode {
        #[cfg(target_os = "linux")]
        Mode::Namespaces => Ok(Box::new(egress::ForeignListener::receive(&handover)?)),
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
