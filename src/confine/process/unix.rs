//! The agent's end of a tree on Unix: it starts a keeper and talks to it.

use std::io::{self, PipeReader, PipeWriter, Read};
use std::net::Shutdown;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use super::link::{self, Order, Program, Started};
use super::{Duplex, KILL_WAIT, Piped, ProgramExit, keeper};
use crate::sys::{self, children, passing};

/// How long a keeper may take over an answer.
const ANSWER_WAIT: Duration = Duration::from_secs(20);

/// A running program and all that it starts. Dropping it kills them, and returns when they are
/// gone.
pub struct Tree {
    pub stdout: Option<Pipe>,
    pub stderr: Option<Pipe>,
    keeper: Child,
    link: UnixStream,
    /// The program's process group, for when the keeper itself is killed; 0 if unknown.
    group: i32,
    exit: Option<ProgramExit>,
    /// Closing it ends the pipes.
    _alive: PipeWriter,
}

impl Tree {
    /// Starts the program with the arguments, environment changes and folder of `command`; nothing
    /// else of it counts.
    pub fn spawn(command: Command, capture: Piped) -> io::Result<Self> {
        let mut tree = Self::with_keeper(keeper::ROLE, capture)?;
        tree.start(&command)?;
        Ok(tree)
    }

    /// Like [`Tree::spawn`] with [`Piped::Stderr`], for a program that reads from its descriptor
    /// 3 and writes to 4. Only Windows needs a flag to tell it so.
    pub fn spawn_with_duplex(command: Command, _flag: &str) -> io::Result<(Self, Duplex)> {
        let mut tree = Self::with_keeper(keeper::ROLE, Piped::Stderr)?;
        let (ours, programs) = UnixStream::pair()?;
        let mut program = Program::from(&command);
        program.has_duplex = true;
        link::send(&tree.link, &program)?;
        passing::send(&tree.link, programs.as_fd())?;
        // Our copy stays open until the keeper has answered: see `passing::send`.
        tree.await_start()?;
        let duplex = Duplex {
            reader: OwnedFd::from(ours.try_clone()?).into(),
            writer: OwnedFd::from(ours).into(),
        };
        Ok((tree, duplex))
    }

    /// The first half of [`Tree::spawn`], for a keeper that has more to hear over [`Tree::link`]
    /// before it starts.
    pub fn with_keeper(role: &str, capture: Piped) -> io::Result<Self> {
        let (link, keepers_end) = UnixStream::pair()?;
        link.set_read_timeout(Some(ANSWER_WAIT))?;
        let (ended, alive) = io::pipe()?;
        let stdout_ended = ended.try_clone()?;
        let stdout = match capture {
            Piped::Both => Stdio::piped(),
            Piped::Stderr => Stdio::null(),
        };
        let binary = own_binary()?;
        let mut command = Command::new(&binary);
        command.arg0("si-agent").arg(role);
        command.stdin(OwnedFd::from(keepers_end));
        command.stdout(stdout).stderr(Stdio::piped());
        let mut keeper = command.spawn().map_err(|error| {
            // A shortage keeps its number, by which callers know it.
            if sys::is_shortage(&error) {
                return error;
            }
            let binary = binary.display();
            io::Error::other(format!("cannot start the supervisor {binary}: {error}"))
        })?;
        Ok(Self {
            stdout: keeper
                .stdout
                .take()
                .map(|pipe| Pipe::new(pipe.into(), stdout_ended)),
            stderr: keeper
                .stderr
                .take()
                .map(|pipe| Pipe::new(pipe.into(), ended)),
            keeper,
            link,
            group: 0,
            exit: None,
            _alive: alive,
        })
    }

    pub fn link(&self) -> &UnixStream {
        &self.link
    }

    /// The second half of [`Tree::spawn`].
    pub fn start(&mut self, command: &Command) -> io::Result<()> {
        link::send(&self.link, &Program::from(command))?;
        self.await_start()
    }

    fn await_start(&mut self) -> io::Result<()> {
        let started: Started = link::receive(&self.link)?;
        self.group = started.map_err(io::Error::from_raw_os_error)?;
        Ok(())
    }

    /// Waits up to `limit`, which may be zero, for the program itself to end. Its descendants may
    /// still run.
    pub fn wait(&mut self, limit: Duration) -> Option<ProgramExit> {
        if self.exit.is_none()
            && sys::readable([self.link.as_fd()], Some(limit)).is_ok_and(|[ready]| ready)
        {
            let code = link::receive(&self.link).unwrap_or_else(|_| {
                self.kill_without_keeper();
                None
            });
            self.exit = Some(ProgramExit { code });
        }
        self.exit
    }

    /// Asks the program to end, and gives it up to `grace` to tidy up.
    pub fn terminate(&mut self, grace: Duration) {
        if link::send(&self.link, &Order::Terminate).is_ok() {
            self.wait(grace);
        }
    }

    /// Lets whatever the program left running live on.
    pub fn release(self) {
        let _ = link::send(&self.link, &Order::Release);
    }

    fn kill_without_keeper(&mut self) {
        let _ = children::signal_group(std::mem::take(&mut self.group), libc::SIGKILL);
        let _ = self.keeper.kill();
    }
}

impl Drop for Tree {
    fn drop(&mut self) {
        let _ = self.link.shutdown(Shutdown::Write);
        // The program may have stopped its parent.
        let _ = children::signal(self.keeper.id() as i32, libc::SIGCONT);
        let _ = self.link.set_read_timeout(Some(KILL_WAIT));
        let hung_up = io::copy(&mut &self.link, &mut io::sink());
        if hung_up.is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock) {
            self.kill_without_keeper();
        }
        if self.keeper.wait().is_ok_and(|status| !status.success()) {
            self.kill_without_keeper();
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
