//! `run`, which gives a command's exit code, and the start and the end of each output.

use super::{DEFAULT_MAX_CHARS, Reply, invalid, job_file, known_arguments, last_item};
use crate::base::json::OrderedObject;
use crate::base::json_input::{Invalid, Node};
use crate::job::{Job, JobFile};
use crate::mcp::answer::{Tag, byte_of};
use crate::run::exec::OutputEnd;
use crate::service::Outcome;
use serde::Deserialize;
use std::time::Duration;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(45);
/// What a call may take beyond its command's timeout, which begins only once the sandbox is ready.
pub const TIME_TO_START: Duration = Duration::from_secs(2);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct CommandResult {
    code: Option<i32>,
    timed_out: bool,
    stdout: String,
    stderr: String,
    stdout_end: Option<OutputEnd>,
    stderr_end: Option<OutputEnd>,
}

pub fn job(node: &Node, text: &str) -> Result<JobFile, Invalid> {
    let arguments = known_arguments(node, &["command", "cwd", "timeoutMs"])?;
    let mut file = job_file("exec", &OrderedObject::parse(text).map_err(invalid)?)?;
    if let Job::Exec(exec) = &mut file.job {
        exec.keeps_ends = true;
        if arguments.given("timeoutMs").is_none() {
            exec.timeout = DEFAULT_TIMEOUT;
        }
    }
    Ok(file)
}

pub fn reply(outcome: &Outcome, notes: &[String], tag: &Tag) -> Reply {
    let item = last_item(outcome).ok_or_else(|| notes.concat())?;
    let result: CommandResult = serde_json::from_str(item).map_err(|why| why.to_string())?;
    let mut text = match result.code {
        Some(code) => format!("Exit code: {code}\n"),
        None if result.timed_out => {
            "No exit code: the command timed out. Raise timeoutMs if it needs longer.\n".into()
        }
        None => "No exit code: a signal ended the command.\n".into(),
    };
    // Each output has half of the room, and whatever the other does not need.
    let room_beside =
        |other: &str| DEFAULT_MAX_CHARS - other.chars().count().min(DEFAULT_MAX_CHARS / 2);
    let outputs = [
        ("stdout", &result.stdout, &result.stdout_end, &result.stderr),
        ("stderr", &result.stderr, &result.stderr_end, &result.stdout),
    ];
    for (name, start, end, other) in outputs {
        if !start.is_empty() {
            let shown = shortened(start, end.as_ref(), room_beside(other), tag);
            text += &format!("{name}:\n{}", tag.around("data", &shown));
        }
    }
    Ok(text + &notes.concat())
}

/// An output without its middle, if it has more than `room` characters. `end` is there if `start` is
/// not all of it.
fn shortened(start: &str, end: Option<&OutputEnd>, room: usize, tag: &Tag) -> String {
    let (ending, total_bytes) = match end {
        Some(end) => (end.text.as_str(), end.total_bytes),
        None if start.chars().count() <= room => return start.to_owned(),
        None => (start, start.len() as u64),
    };
    let first = &start[..byte_of(start, room / 2)];
    let last = &ending[byte_of(ending, ending.chars().count().saturating_sub(room / 2))..];
    let left_out = total_bytes.saturating_sub((first.len() + last.len()) as u64);
    let why =
        format!("{left_out} bytes are left out here; filter the output, or write it to a file");
    format!("{first}\n{}{last}", tag.line("cut", &why))
}
