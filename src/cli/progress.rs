//! One line on the terminal that shows how far the running jobs are.

use super::terminal;
use crate::base::cancel::lock;
use crate::run::Progress;
use crate::sys;
use std::collections::BTreeMap;
use std::io::{self, IsTerminal, Write};
use std::sync::{LazyLock, Mutex};
use std::time::{Duration, Instant};

const REDRAW_EVERY: Duration = Duration::from_millis(100);

static HAS_TERMINAL: LazyLock<bool> = LazyLock::new(|| io::stderr().is_terminal());
static LINE: Mutex<StatusLine> = Mutex::new(StatusLine {
    jobs: BTreeMap::new(),
    drawn: None,
});

struct StatusLine {
    jobs: BTreeMap<String, Progress>,
    /// When it was last drawn, and how wide.
    drawn: Option<(Instant, usize)>,
}

/// `None` takes a job off the line.
pub fn show(job: &str, progress: Option<Progress>) {
    if !*HAS_TERMINAL {
        return;
    }
    let mut line = lock(&LINE);
    let same_jobs = match progress {
        Some(progress) => line.jobs.insert(job.to_owned(), progress).is_some(),
        None => line.jobs.remove(job).is_none(),
    };
    if same_jobs
        && line
            .drawn
            .is_some_and(|(at, _)| at.elapsed() < REDRAW_EVERY)
    {
        return;
    }
    let parts = line
        .jobs
        .iter()
        .map(|(job, progress)| describe(job, progress));
    let text = parts.collect::<Vec<_>>().join(" | ");
    let text: String = text
        .chars()
        .take(sys::terminal_width().unwrap_or(80).saturating_sub(1))
        .collect();
    let eraser = line.erase();
    line.drawn = Some((Instant::now(), text.len()));
    let _ = write!(io::stderr(), "{eraser}{text}");
}

fn describe(job: &str, progress: &Progress) -> String {
    let mut text = format!("{job:.8}: {} of {} done", progress.finished, progress.total);
    if progress.errors > 0 {
        text += &format!(", {} with errors", progress.errors);
    }
    text
}

/// What to print before a message, so that it starts on a clean line.
pub fn erase() -> String {
    lock(&LINE).erase()
}

impl StatusLine {
    fn erase(&mut self) -> String {
        match self.drawn.take() {
            Some(_) if terminal::is_screen(&io::stderr()) => "\r\x1b[K".into(),
            Some((_, width)) => format!("\r{:width$}\r", ""),
            None => String::new(),
        }
    }
}
