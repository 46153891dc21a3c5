//! A process tree on Windows. It is a job object, so the system does the killing and no supervisor
//! is needed.

use std::io::{self, PipeReader, Read};
use std::os::windows::io::OwnedHandle;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use super::{Duplex, KILL_WAIT, PipedOutputs, ProgramExit};
use crate::base::cancel::lock;
use crate::sys;
use crate::sys::job_object::{self, JobObject};

/// Windows cannot wait on an anonymous pipe or for a job to become empty, so both are polled.
const POLL_INTERVAL: Duration = Duration::from_millis(5);

/// Only one program is started at a time, because a new process inherits every inheritable handle,
/// including those meant for another.
static SPAWNING: Mutex<()> = Mutex::new(());

/// A running program and all that it starts. Dropping it kills them, and returns when they are
/// gone.
pub struct ProcessTree {
    pub stdout: Option<Pipe>,
    pub stderr: Option<Pipe>,
    child: Child,
    job: Option<JobObject>,
    /// Dropping it ends the pipes.
    _alive: Arc<()>,
}

impl ProcessTree {
    /// Starts the program with the arguments, environment changes and folder of `command`.
    pub fn spawn(command: Command, capture: PipedOutputs) -> io::Result<Self> {
        let _alone = lock(&SPAWNING);
        Self::spawn_alone(command, capture)
    }

    /// Like [`ProcessTree::spawn`] with [`PipedOutputs::Stderr`], for a program that inherits two
    /// pipes. It finds their handles after `flag`, the one to read first.
    pub fn spawn_with_duplex(mut command: Command, flag: &str) -> io::Result<(Self, Duplex)> {
        let _alone = lock(&SPAWNING);
        let (its_input, writer) = io::pipe()?;
        let (reader, its_output) = io::pipe()?;
        let input_number = sys::make_inheritable(&its_input)?;
        let output_number = sys::make_inheritable(&its_output)?;
        command.arg(format!("{flag}{input_number},{output_number}"));
        let tree = Self::spawn_alone(command, PipedOutputs::Stderr)?;
        Ok((tree, Duplex { reader, writer }))
    }

    fn spawn_alone(mut command: Command, capture: PipedOutputs) -> io::Result<Self> {
        let stdout = if capture == PipedOutputs::Both {
            Stdio::piped()
        } else {
            Stdio::null()
        };
        let (job, mut child) = JobObject::spawn(
            command
                .stdin(Stdio::null())
                .stdout(stdout)
                .stderr(Stdio::piped()),
        )?;
        let alive = Arc::new(());
        let pipe = |source: OwnedHandle| Pipe {
            source: PipeReader::from(source).take(u64::MAX),
            tree: Some(Arc::downgrade(&alive)),
        };
        Ok(Self {
            stdout: child.stdout.take().map(|source| pipe(source.into())),
            stderr: child.stderr.take().map(|source| pipe(source.into())),
            child,
            job: Some(job),
            _alive: alive,
        })
    }

    /// Waits up to `limit`, which may be zero, for the program itself to end. Its descendants may
    /// still run.
    pub fn wait(&mut self, limit: Duration) -> Option<ProgramExit> {
        job_object::wait_for(&self.child, limit);
        self.child.try_wait().ok()?.map(|status| ProgramExit {
            code: status.code(),
        })
    }

    /// Windows has no SIGTERM, so this kills at once.
    pub fn terminate(&mut self, grace: Duration) {
        if let Some(job) = &self.job {
            job.kill();
        }
        self.wait(grace);
    }

    /// Lets whatever the program left running live on.
    pub fn release(mut self) {
        let _ = self.job.take().map(JobObject::release);
    }
}

impl Drop for ProcessTree {
    fn drop(&mut self) {
        let Some(job) = &self.job else { return };
        job.kill();
        // Files that the processes hold open cannot be deleted until they are gone.
        let began = Instant::now();
        while job.has_processes() && began.elapsed() < KILL_WAIT {
            std::thread::sleep(POLL_INTERVAL);
        }
    }
}

/// A program's output. Once its tree is dropped it gives what was written until then and ends, so
/// that a process that lives on cannot hold up the reader.
pub struct Pipe {
    source: io::Take<PipeReader>,
    /// `None` once the tree's end was seen.
    tree: Option<Weak<()>>,
}

impl Read for Pipe {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(tree) = &self.tree {
            let ended = tree.strong_count() == 0;
            let Ok(unread) = sys::unread_bytes(self.source.get_ref()) else {
                return Ok(0);
            };
            if ended {
                self.source.set_limit(unread as u64);
                self.tree = None;
            } else if unread > 0 {
                break;
            } else {
                std::thread::sleep(POLL_INTERVAL);
            }
        }
        self.source.read(buffer)
    }
}
