//! A process tree on Unix, as the agent sees it. It starts a supervisor and talks to it over the
//! control socket. The supervisor does the killing.

use std::io::{self, PipeReader, PipeWriter, Read};
use std::net::Shutdown;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use super::control::{self, Instruction, Program, Started};
use super::{Duplex, KILL_WAIT, PipedOutputs, ProgramExit, supervisor};
use crate::sys::{self, children, fd_passing};

/// How long to wait for a message that the supervisor owes us.
const REPLY_TIMEOUT: Duration = Duration::from_secs(20);

/// A running program and all that it starts. Dropping it kills them, and returns when they are
/// gone.
pub struct ProcessTree {
    pub stdout: Option<Pipe>,
    pub stderr: Option<Pipe>,
    supervisor: Child,
    control: UnixStream,
    /// The program's process group, for when the supervisor itself is killed; 0 if unknown.
    group: i32,
    exit: Option<ProgramExit>,
    /// Closed when the tree is dropped, which tells each [`Pipe`] to end.
    _alive: PipeWriter,
}

impl ProcessTree {
    /// Starts the program with the arguments, environment changes and folder of `command`; nothing
    /// else of it counts.
    pub fn spawn(command: Command, capture: PipedOutputs) -> io::Result<Self> {
        let mut tree = Self::with_supervisor(supervisor::ROLE, capture)?;
        tree.start(&command)?;
        Ok(tree)
    }

    /// Like [`ProcessTree::spawn`] with [`PipedOutputs::Stderr`], for a program that reads from its
    /// descriptor 3 and writes to 4. Only Windows needs a flag to tell it so.
    pub fn spawn_with_duplex(command: Command, _flag: &str) -> io::Result<(Self, Duplex)> {
        let mut tree = Self::with_supervisor(supervisor::ROLE, PipedOutputs::Stderr)?;
        let (ours, programs) = UnixStream::pair()?;
        let mut program = Program::from(&command);
        program.has_duplex = true;
        control::send(&tree.control, &program)?;
        fd_passing::send(&tree.control, programs.as_fd())?;
        // Our copy stays open until the supervisor has answered: see `fd_passing::send`.
        tree.await_start()?;
        let duplex = Duplex {
            reader: OwnedFd::from(ours.try_clone()?).into(),
            writer: OwnedFd::from(ours).into(),
        };
        Ok((tree, duplex))
    }

    /// The first half of [`ProcessTree::spawn`]: starts this binary in the given `role`. The
    /// sandbox then sends its plan over [`ProcessTree::control`] before the program starts.
    pub fn with_supervisor(role: &str, capture: PipedOutputs) -> io::Result<Self> {
        let (control, supervisors_end) = UnixStream::pair()?;
        control.set_read_timeout(Some(REPLY_TIMEOUT))?;
        let (ended, alive) = io::pipe()?;
        let stdout_ended = ended.try_clone()?;
        let stdout = match capture {
            PipedOutputs::Both => Stdio::piped(),
            PipedOutputs::Stderr => Stdio::null(),
        };
        let binary = own_binary()?;
        let mut command = Command::new(&binary);
        command.arg0("si-agent").arg(role);
        command.stdin(OwnedFd::from(supervisors_end));
        command.stdout(stdout).stderr(Stdio::piped());
        let mut supervisor = command.spawn().map_err(|error| {
            // Callers recognize a shortage by its error number, so it is not wrapped.
            if sys::is_shortage(&error) {
                return error;
            }
            let binary = binary.display();
            io::Error::other(format!("cannot start the supervisor {binary}: {error}"))
        })?;
        Ok(Self {
            stdout: supervisor
                .stdout
                .take()
                .map(|pipe| Pipe::new(pipe.into(), stdout_ended)),
            stderr: supervisor
                .stderr
                .take()
                .map(|pipe| Pipe::new(pipe.into(), ended)),
            supervisor,
            control,
            group: 0,
            exit: None,
            _alive: alive,
        })
    }

    pub fn control(&self) -> &UnixStream {
        &self.control
    }

    /// The second half of [`ProcessTree::spawn`].
    pub fn start(&mut self, command: &Command) -> io::Result<()> {
        control::send(&self.control, &Program::from(command))?;
        self.await_start()
    }

    fn await_start(&mut self) -> io::Result<()> {
        let started: Started = control::receive(&self.control)?;
        self.group = started.map_err(io::Error::from_raw_os_error)?;
        Ok(())
    }

    /// Waits up to `limit`, which may be zero, for the program itself to end. Its descendants may
    /// still run.
    pub fn wait(&mut self, limit: Duration) -> Option<ProgramExit> {
        if self.exit.is_none()
            && sys::readable([self.control.as_fd()], Some(limit)).is_ok_and(|[ready]| ready)
        {
            let code = control::receive(&self.control).unwrap_or_else(|_| {
                self.kill_without_supervisor();
                None
            });
            self.exit = Some(ProgramExit { code });
        }
        self.exit
    }

    /// Sends SIGTERM, and waits up to `grace` for the whole tree to exit.
    pub fn terminate(&mut self, grace: Duration) {
        let deadline = Instant::now() + grace;
        if control::send(&self.control, &Instruction::Terminate).is_ok()
            && self.wait(grace).is_some()
        {
            // The supervisor hangs up when the last process has gone.
            let left = deadline.saturating_duration_since(Instant::now());
            let _ = sys::readable([self.control.as_fd()], Some(left));
        }
    }

    /// Lets whatever the program left running live on.
    pub fn release(self) {
        let _ = control::send(&self.control, &Instruction::Release);
    }

    /// The fallback for a supervisor that has died or hangs. It reaches only the program's own
    /// process group.
    fn kill_without_supervisor(&mut self) {
        let _ = children::signal_group(std::mem::take(&mut self.group), libc::SIGKILL);
        let _ = self.supervisor.kill();
    }
}

impl Drop for ProcessTree {
    fn drop(&mut self) {
        // This tells the supervisor to kill the tree.
        let _ = self.control.shutdown(Shutdown::Write);
        // The program may have suspended the supervisor with SIGSTOP.
        let _ = children::signal(self.supervisor.id() as i32, libc::SIGCONT);
        let _ = self.control.set_read_timeout(Some(KILL_WAIT));
        // The supervisor's end closes when it exits.
        let hung_up = io::copy(&mut &self.control, &mut io::sink());
        if hung_up.is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock) {
            self.kill_without_supervisor();
        }
        if self.supervisor.wait().is_ok_and(|status| !status.success()) {
            self.kill_without_supervisor();
        }
    }
}

/// A program's output. Once its tree is dropped it gives what was written until then and ends, so
/// that a process that lives on cannot hold up the reader.
pub struct Pipe {
    source: io::Take<PipeReader>,
    /// Becomes readable when the tree is dropped; `None` once that was seen.
    tree_ended: Option<PipeReader>,
}

impl Pipe {
    fn new(source: OwnedFd, tree_ended: PipeReader) -> Self {
        Self {
            source: PipeReader::from(source).take(u64::MAX),
            tree_ended: Some(tree_ended),
        }
    }

    /// Whether every process that could write to this pipe, which has been read to its end, is gone
    /// within `limit`.
    #[cfg(target_os = "linux")]
    pub fn is_abandoned(&self, limit: Duration) -> io::Result<bool> {
        let pipe = self.source.get_ref();
        Ok(sys::readable([pipe.as_fd()], Some(limit))? == [true] && sys::unread_bytes(pipe)? == 0)
    }
}

impl Read for Pipe {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if let Some(tree_ended) = &self.tree_ended
            && let [_, true] =
                sys::readable([self.source.get_ref().as_fd(), tree_ended.as_fd()], None)?
        {
            self.source
                .set_limit(sys::unread_bytes(self.source.get_ref())? as u64);
            self.tree_ended = None;
        }
        self.source.read(buffer)
    }
}

/// A path that starts this very program; on Linux, even after an upgrade has replaced its file.
pub fn own_binary() -> io::Result<PathBuf> {
    if cfg!(target_os = "linux") {
        Ok("/proc/self/exe".into())
    } else {
        std::env::current_exe()
    }
}
