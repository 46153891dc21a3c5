//! Reads the browser's standard error during start-up, to learn where it listens or why it failed.

use std::io::{self, BufRead, BufReader, Read};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use super::error::StartError;
use super::policies;
use crate::confine::process::Pipe;

const MAX_LINE_BYTES: u64 = 1024;
/// How many lines of the browser's complaints an error quotes.
const QUOTED_LINES: usize = 3;

pub struct Stderr {
    /// `None` once it has ended, or no longer matters.
    lines: Option<Receiver<String>>,
    /// The last lines, or those up to the one that names a cause.
    output: Vec<String>,
}

impl Stderr {
    /// Starts a thread that reads the pipe to its end.
    pub fn follow(pipe: Pipe) -> io::Result<Stderr> {
        let (sender, lines) = mpsc::sync_channel(16);
        thread::Builder::new().spawn(move || {
            let mut pipe = BufReader::new(pipe);
            while let Some(line) = read_line(&mut pipe) {
                // Reads on when nobody listens any more, or a full pipe would stop the browser.
                let _ = sender.send(line);
            }
        })?;
        Ok(Stderr {
            lines: Some(lines),
            output: Vec::new(),
        })
    }

    /// The next line, if one comes within `time`.
    pub fn next(&mut self, time: Duration) -> Option<String> {
        match self.lines.as_ref()?.recv_timeout(time) {
            Ok(line) => {
                self.note(&line);
                Some(line)
            }
            Err(RecvTimeoutError::Timeout) => None,
            Err(RecvTimeoutError::Disconnected) => {
                self.lines = None;
                None
            }
        }
    }

    /// Reads the lines that are waiting, for about `time` at most.
    pub fn catch_up(&mut self, time: Duration) {
        let deadline = Instant::now() + time;
        while self.next(time).is_some() && Instant::now() < deadline {}
    }

    pub fn has_ended(&self) -> bool {
        self.lines.is_none()
    }

    pub fn ignore(&mut self) {
        self.lines = None;
    }

    pub fn output(&self) -> Vec<String> {
        self.output.clone()
    }

    /// Whether the browser has said that a policy forbids what we need. It may keep running all the
    /// same.
    pub fn names_a_policy(&self) -> bool {
        let last = self.output.last();
        last.is_some_and(|line| policies::with_symptom(line).is_some())
    }

    pub fn known_cause(&self) -> Option<StartError> {
        known_cause(self.output.last()?)
    }

    /// Keeps the last few lines, but stops at one that explains the failure.
    fn note(&mut self, line: &str) {
        // A stack trace follows the fatal line.
        let is_fatal = self
            .output
            .last()
            .is_some_and(|last| last.contains("FATAL"));
        let has_cause = is_fatal || self.names_a_policy() || self.known_cause().is_some();
        if line.is_empty() || has_cause {
            return;
        }
        if self.output.len() == QUOTED_LINES {
            self.output.remove(0);
        }
        self.output.push(line.to_owned());
    }
}

fn read_line(pipe: &mut impl BufRead) -> Option<String> {
    let mut line = Vec::new();
    pipe.take(MAX_LINE_BYTES)
        .read_until(b'\n', &mut line)
        .ok()?;
    (!line.is_empty()).then(|| String::from_utf8_lossy(&line).trim().to_owned())
}

/// Recognizes the messages of the failures for which we can name a fix.
fn known_cause(line: &str) -> Option<StartError> {
    let has = |signs: &[&str]| signs.iter().any(|sign| line.contains(sign));
    if has(&["Too many open files", "pthread_create", "Cannot fork"]) {
        Some(StartError::Shortage(line.to_owned()))
    } else if has(&["No usable sandbox", "SUID sandbox", "new namespace"])
        || (has(&["FATAL"]) && has(&["zygote_host", "sandbox/linux"]))
    {
        Some(StartError::NoSandbox)
    } else if has(&["pipe file descriptors are not open"]) {
        Some(StartError::NoPipe)
    } else if has(&["is not a snap cgroup"]) {
        Some(StartError::NoSnapSession)
    } else {
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after(lines: &[&str]) -> Stderr {
        let mut stderr = Stderr {
            lines: None,
            output: Vec::new(),
        };
        for line in lines {
            stderr.note(line);
        }
        stderr
    }

    #[test]
    fn a_complaint_quotes_the_cause_and_not_the_stack_trace() {
        let output = after(&["a", "b", "c", "[FATAL] no \x1b[2Jdisplay", "#0", "#1"]).output();
        let text = StartError::Exited { output }.to_string();
        assert!(
            text.contains("saying: b | c | [FATAL] no \\u{1b}[2Jdisplay. Mend"),
            "{text}"
        );
        let cause = after(&["No usable sandbox!", "1", "2", "3"]).known_cause();
        assert!(matches!(cause, Some(StartError::NoSandbox)));
    }
}
