//! Waits until a started command exits, times out or is stopped, and collects its output with
//! secrets masked. Starting it is left to the parent module.

use crate::results::tally::{CommandEnd, Facts};
use std::io;
use std::sync::mpsc::{self, Sender};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use serde::Serialize;

use crate::base::MB;
use crate::base::cancel::{Cancel, POLL, Stop};
use crate::confine::process::{Pipe, ProcessTree, ProgramExit};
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
    #[serde(skip)]
    pub stop: Option<Stop>,
}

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
    timeout: Duration,
    context: &Context,
    leave: fn(ProcessTree),
) -> io::Result<CommandResult> {
    let mask = context.secrets.mask();
    // Nothing is sent on this channel. It closes when both outputs have ended.
    let (reading, all_read) = mpsc::channel();
    let stdout = gather(tree.stdout.take(), mask, reading.clone())?;
    let stderr = gather(tree.stderr.take(), mask, reading)?;
    let ending = wait(&mut tree, Instant::now() + timeout, &context.cancel);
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
    let (stdout, is_stdout_cut) = finish(stdout, was_killed);
    let (stderr, is_stderr_cut) = finish(stderr, was_killed);
    Ok(CommandResult {
        stdout,
        stderr,
        truncated: is_stdout_cut || is_stderr_cut,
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

/// Starts a thread that reads the text up to the limit. It discards the rest, so that the command
/// never blocks on a full pipe, and drops `reading` at the end.
fn gather(pipe: Option<Pipe>, mask: &Mask, reading: Sender<()>) -> io::Result<JoinHandle<Text>> {
    let mut text = Text::utf8(MAX_OUTPUT_CHARS).masked(mask);
    thread::Builder::new().spawn(move || {
        if let Some(mut pipe) = pipe {
            let _ = text.read_from(&mut pipe);
            let mut rest = io::BufReader::with_capacity(64 * 1024, pipe);
            let _ = io::copy(&mut rest, &mut io::sink());
        }
        drop(reading);
        text
    })
}

/// The text, and whether it was cut. A command that `was_killed` may have been in the middle of a
/// secret.
fn finish(reader: JoinHandle<Text>, was_killed: bool) -> (String, bool) {
    match reader.join() {
        Ok(text) if was_killed => text.finish_unfinished(),
        Ok(text) => text.finish(),
        // Output that a bug has lost must not look like no output.
        Err(_) => (String::new(), true),
    }
}
