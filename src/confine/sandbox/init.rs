//! The sandbox's first process. It sets up the confinement, listens on the one port that the
//! command can reach, and hands those connections to the agent, which runs the proxy. It then acts
//! as the command's supervisor.

use std::ffi::OsString;
use std::io;
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::sync::{Arc, Mutex};

use serde::{Deserialize, Serialize};

use super::file_rules::FileRules;
use super::step::{StepError, step};
use super::{Mode, temp_folder};
use crate::base::cancel::{POLL, lock};
use crate::confine::egress;
use crate::confine::process::{control, supervisor};
use crate::sys::fd_passing;

/// The argument that makes the binary a sandbox's init process.
pub const ROLE: &str = "--internal-sandbox-init";

/// The agent's first message. A socket for the connections follows it. All paths are
/// canonical, and are not `PathBuf`s because those can be serialized only if they are UTF-8.
#[derive(Serialize, Deserialize)]
pub struct SetupPlan {
    pub mode: Mode,
    pub home: OsString,
    pub hidden: Vec<OsString>,
    /// The agent's own executable, which the command must not change.
    pub binary: Option<OsString>,
    /// The only folders in which the command may write, if it is held to some.
    pub writable: Option<Vec<OsString>>,
    /// The job's temporary folder, which a killed agent cannot remove.
    pub temp_folder: OsString,
}

/// The reply to a plan: the proxy's port, or the step that failed.
pub type SetupResult = Result<u16, StepError>;

/// Starts the command inside the confinement.
type Spawn = Box<dyn FnOnce(Command) -> io::Result<Child>>;
/// The socket on which connections, or their listener, go to the agent.
type Handover = Arc<Mutex<UnixStream>>;

/// A confinement that is ready for its command.
struct Confinement {
    port: u16,
    spawn: Spawn,
}

pub fn main() -> io::Result<()> {
    let agent = supervisor::detach()?;
    let plan: SetupPlan = control::receive(&agent)?;
    let handover = fd_passing::receive(&agent)?.ok_or(io::ErrorKind::UnexpectedEof)?;
    let handover = Arc::new(Mutex::new(handover.into()));
    let supervised = match confine(&plan, handover) {
        Ok(confinement) => supervise(&agent, confinement),
        Err(step) => control::send(&agent, &SetupResult::Err(step)),
    };
    plan.remove_temp_folder();
    supervised
}

fn supervise(agent: &UnixStream, confinement: Confinement) -> io::Result<()> {
    control::send(agent, &SetupResult::Ok(confinement.port))?;
    supervisor::supervise(agent, confinement.spawn)
}

impl SetupPlan {
    fn file_rules(&self) -> FileRules {
        let paths = |list: &Vec<OsString>| list.iter().map(PathBuf::from).collect();
        FileRules {
            home: PathBuf::from(&self.home),
            hidden: paths(&self.hidden),
            writable: self.writable.as_ref().map(paths),
        }
    }

    fn remove_temp_folder(&self) {
        temp_folder::remove(Path::new(&self.temp_folder));
    }
}

/// Sets up the namespace mode or the Landlock mode.
#[cfg(target_os = "linux")]
fn confine(plan: &SetupPlan, handover: Handover) -> Result<Confinement, StepError> {
    use std::os::fd::AsFd;

    use super::linux::{connect_broker::ConnectBroker, landlock, namespaces};

    let rules = plan.file_rules();
    if plan.mode == Mode::Namespaces {
        let binary = plan.binary.as_deref().map(Path::new);
        // Inside, the temporary folder may be a mount point, which cannot be removed.
        namespaces::enter(&rules, binary, || plan.remove_temp_folder())?;
        let (listener, port) = listen()?;
        // Only the command is in this network namespace, so the agent can accept every connection
        // itself.
        let handed = fd_passing::send(&lock(&handover), listener.as_fd());
        step("handing the listener to the agent", handed)?;
        let spawn = Box::new(|mut command: Command| command.spawn());
        return Ok(Confinement { port, spawn });
    }
    let files = landlock::rules(&rules)?;
    let (listener, port) = listen()?;
    step("refusing tracers", crate::sys::privileges::refuse_tracing())?;
    let broker = ConnectBroker::new(std::net::SocketAddrV4::new(Ipv4Addr::LOCALHOST, port));
    let accepting = broker.clone();
    let admits = move |peer| accepting.made_connection_from(peer);
    forward(listener, handover, admits)?;
    let spawn = Box::new(|command| broker.spawn(command, files));
    Ok(Confinement { port, spawn })
}

/// Sets up the Seatbelt mode.
#[cfg(target_os = "macos")]
fn confine(plan: &SetupPlan, handover: Handover) -> Result<Confinement, StepError> {
    // Seatbelt's "localhost" includes ::1, so we must hold the same port there too. If another
    // program has it, another port is tried.
    for _ in 0..16 {
        let (listener, port) = listen()?;
        match TcpListener::bind((std::net::Ipv6Addr::LOCALHOST, port)) {
            Err(error) if error.kind() == io::ErrorKind::AddrInUse => continue,
            Err(error) if error.kind() == io::ErrorKind::AddrNotAvailable => {}
            twin => forward(step("listening on ::1", twin)?, handover.clone(), |_| true)?,
        }
        forward(listener, handover, |_| true)?;
        let rules = plan.file_rules();
        let spawn = Box::new(move |command: Command| {
            let wrapped = super::seatbelt::wrap(&command, &rules, port);
            supervisor::bind_to_self(wrapped).spawn()
        });
        return Ok(Confinement { port, spawn });
    }
    step(
        "listening on loopback",
        Err(io::ErrorKind::AddrInUse.into()),
    )
}

fn listen() -> Result<(TcpListener, u16), StepError> {
    let doing = "listening on loopback";
    let listener = step(doing, TcpListener::bind((Ipv4Addr::LOCALHOST, 0)))?;
    let port = step(doing, listener.local_addr())?.port();
    Ok((listener, port))
}

/// Starts a thread that hands over each connection whose peer it `admits`, for as long as this
/// process lives.
fn forward(
    listener: TcpListener,
    handover: Handover,
    admits: impl Fn(SocketAddr) -> bool + Send + 'static,
) -> Result<(), StepError> {
    let accept = move || {
        loop {
            match listener.accept() {
                Ok((stream, peer)) if admits(peer) => {
                    let _ = egress::hand_over(&lock(&handover), stream);
                }
                Ok(_) => {}
                Err(_) => std::thread::sleep(POLL),
            }
        }
    };
    let spawned = std::thread::Builder::new().spawn(accept);
    step("starting a thread", spawned).map(drop)
}
