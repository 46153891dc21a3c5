//! Waits until a started command exits, times out or is stopped, and collects its output with
//! secrets masked. Starting it is left to the parent module.

use crate::results::tally::{CommandEnd, Facts};
use std::io::{self, Read};
use std::sync::mpsc::{self, Sender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use serde::Serialize;

use super::tail::{OutputEnd, Tail};
use crate::base::MB;
use crate::base::cancel::{Cancel, POLL, Stop};
use crate::confine::process::{Pipe, ProcessTree, ProgramExit};
use crate::job::exec::Exec;
use crate::net::text::Text;
use crate::rules::policy::Host;
use crate::rules::secret::Mask;
use crate::run::Context;

const MAX_OUTPUT_CHARS: usize = MB;
/// The time between SIGTERM and SIGKILL. It is enough to remove a lock file, and well within the 2
/// s that a cancel may take.
const GRACE: Duration = Duration::from_secs(1);
/// How long the pipes may stay open after the shell has exited. Output can still be on its way through
/// another process, as after `exec > >(tee log)`.
const DRAIN_TIME: Duration = Duration::from_secs(1);

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct CommandResult {
    /// `None` if a signal ended the command.
    code: Option<i32>,
    stdout: String,
    stderr: String,
    timed_out: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    canceled: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub denied_hosts: Vec<Host>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    truncated: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    stdout_end: Option<OutputEnd>,
    #[serde(skip_serializing_if = "Option::is_none")]
    stderr_end: Option<OutputEnd>,
    #[serde(skip)]
    pub stop: Option<Stop>,
}

/// The start of an output, and its last bytes.
type Gathered = (Text, Tail);

enum WatchEnd {
    Exited(ProgramExit),
    TimedOut,
}

impl CommandResult {
    pub fn facts(&self) -> Facts {
        Facts::of_command(CommandEnd {
            code: self.code,
            timed_out: self.timed_out,
        })
    }

    pub fn stopped(stop: Stop) -> CommandResult {
        CommandResult {
            canceled: stop == Stop::Canceled,
            stop: Some(stop),
            ..CommandResult::default()
        }
    }
}

/// Watches the command to its end. If the shell exits by itself, `leave` decides what becomes of
/// any processes that it left running. An error means that this machine had no thread to spare.
pub fn watch(
    mut tree: ProcessTree,
    job: &Exec,
    context: &Context,
    leave: fn(ProcessTree),
) -> io::Result<CommandResult> {
    let mask = context.secrets.mask();
    // Nothing is sent on this channel. It closes when both outputs have ended.
    let (reading, all_read) = mpsc::channel();
    let stdout = gather(tree.stdout.take(), mask, reading.clone())?;
    let stderr = gather(tree.stderr.take(), mask, reading)?;
    let ending = wait(&mut tree, Instant::now() + job.timeout, &context.cancel);
    if let Ok(WatchEnd::Exited(_)) = ending {
        let _ = all_read.recv_timeout(DRAIN_TIME);
        leave(tree);
    } else {
        tree.terminate(GRACE);
        drop(tree);
    }
    let mut result = CommandResult::default();
    match ending {
        Ok(WatchEnd::Exited(exit)) => result.code = exit.code,
        Ok(WatchEnd::TimedOut) => result.timed_out = true,
        Err(stop) => result = CommandResult::stopped(stop),
    }
    let was_killed = result.code.is_none();
    let (stdout, stdout_tail) = finish(stdout, was_killed);
    let (stderr, stderr_tail) = finish(stderr, was_killed);
    let truncated = stdout_tail.is_some() || stderr_tail.is_some();
    let end_of = |tail: Option<Tail>| tail.filter(|_| job.keeps_ends).map(|it| it.finish(mask));
    Ok(CommandResult {
        stdout,
        stderr,
        truncated,
        stdout_end: end_of(stdout_tail),
        stderr_end: end_of(stderr_tail),
        ..result
    })
}

fn wait(tree: &mut ProcessTree, deadline: Instant, cancel: &Cancel) -> Result<WatchEnd, Stop> {
    loop {
        let left = deadline.saturating_duration_since(Instant::now());
        let exit = tree.wait(left.min(POLL));
        match (exit, cancel.check()) {
            (Some(exit), _) if exit.code.is_some() => return Ok(WatchEnd::Exited(exit)),
            // A service manager signals the command along with the agent; that is a shutdown, not a
            // result.
            (_, Err(stop)) => return Err(stop),
            (Some(exit), Ok(())) => return Ok(WatchEnd::Exited(exit)),
            (None, Ok(())) if Instant::now() >= deadline => return Ok(WatchEnd::TimedOut),
            (None, Ok(())) => {}
        }
    }
}

/// Starts a thread that reads the text up to the limit. It reads the rest too, so that the command
/// never blocks on a full pipe, and drops `reading` at the end.
fn gather(
    pipe: Option<Pipe>,
    mask: &Mask,
    reading: Sender<()>,
) -> io::Result<JoinHandle<Gathered>> {
    let mut text = Text::utf8(MAX_OUTPUT_CHARS).masked(mask);
    thread::Builder::new().spawn(move || {
        let mut tail = Tail::default();
        if let Some(mut pipe) = pipe {
            let mut buffer = [0; 64 * 1024];
            while let Ok(amount @ 1..) = pipe.read(&mut buffer) {
                if !text.is_full() {
                    text.push(&buffer[..amount]);
                }
                tail.push(&buffer[..amount]);
            }
        }
        drop(reading);
        (text, tail)
    })
}

/// The text, and its tail if it was cut. A command that `was_killed` may have been in the middle of a
/// secret.
fn finish(reader: JoinHandle<Gathered>, was_killed: bool) -> (String, Option<Tail>) {
    let Ok((text, tail)) = reader.join() else {
        // Output that a bug has lost must not look like no output.
        return (String::new(), Some(Tail::default()));
    };
    let (text, is_cut) = match was_killed {
        true => text.finish_unfinished(),
        false => text.finish(),
    };
    (text, is_cut.then_some(tail))
}
