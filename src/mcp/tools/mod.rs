//! The four tools. Each turns its arguments into a job, and the job's results into text. The JSON
//! files beside this one are what a model is told about them.

mod command;
mod crawl;
mod page;

use super::answer::{Answer, Tag, Window, note, notes_on};
use super::kept::KeptAnswers;
use crate::base::crypto;
use crate::base::gaps::GapKind;
use crate::base::json::OrderedObject;
use crate::base::json_input::{Invalid, Node, Object};
use crate::job::{Job, JobFile};
use crate::results::export::Format;
use crate::rules::policy::Capability;
use crate::service::{self, Device, ModelRun, Outcome};
use serde_json::{Value, json};
use std::sync::Arc;
use std::time::Duration;

pub const DEFAULT_MAX_CHARS: usize = 20_000;
/// A job may take 2 s to stop, and clients commonly give up after a minute.
const TIME_LIMIT: Duration = Duration::from_secs(47);
const WINDOW_KEYS: [&str; 2] = ["offset", "maxChars"];

/// The text of a call's result. That of an `Err` is marked as an error.
pub type Reply = Result<String, String>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tool {
    Read,
    Inspect,
    Crawl,
    Run,
}

/// A call whose arguments have been checked.
pub struct Call {
    tool: Tool,
    file: JobFile,
    window: Window,
    /// The same for all calls that differ only in their window.
    key: String,
}

impl Tool {
    pub const ALL: [Tool; 4] = [Self::Read, Self::Inspect, Self::Crawl, Self::Run];

    pub fn name(self) -> &'static str {
        match self {
            Self::Read => "read",
            Self::Inspect => "inspect",
            Self::Crawl => "crawl",
            Self::Run => "run",
        }
    }

    fn definition(self) -> &'static str {
        match self {
            Self::Read => include_str!("read.json"),
            Self::Inspect => include_str!("inspect.json"),
            Self::Crawl => include_str!("crawl.json"),
            Self::Run => include_str!("run.json"),
        }
    }
}

/// The result of `tools/list`. If the settings cannot be read, each call will say why.
pub fn list() -> Value {
    let has_exec =
        Device::open().is_ok_and(|it| it.settings.capabilities.contains(&Capability::Exec));
    let listed = Tool::ALL
        .into_iter()
        .filter(|&tool| tool != Tool::Run || has_exec);
    let definitions = listed.flat_map(|tool| serde_json::from_str::<Value>(tool.definition()));
    json!({"tools": definitions.collect::<Vec<_>>()})
}

impl Call {
    pub fn parse(tool: Tool, arguments: &str) -> Result<Call, String> {
        Call::check(tool, arguments).map_err(|why| {
            let why = why.to_string();
            note(&format!(
                "Bad arguments: {}",
                why.trim_start_matches("input.")
            ))
        })
    }

    fn check(tool: Tool, arguments: &str) -> service::Result<Call> {
        let node = Node::root(arguments)?;
        let window = window(&node.object(&WINDOW_KEYS)?)?;
        let file = match tool {
            Tool::Read => page::reading_job(&node)?,
            Tool::Inspect => page::inspection_job(&node)?,
            Tool::Crawl => crawl::job(without_window(arguments)?)?,
            Tool::Run => command::job(&node, arguments)?,
        };
        // As a `Value`, the job has its keys in one order, however the model wrote them this time.
        let job: Value = serde_json::from_str(&file.text).map_err(invalid)?;
        let key = crypto::sha256(format!("{} {job}", tool.name()).as_bytes());
        Ok(Call {
            tool,
            file,
            window,
            key,
        })
    }

    /// After so long the job is stopped, and gives what it has.
    pub fn time_limit(&self) -> Duration {
        match &self.file.job {
            Job::Exec(exec) => TIME_LIMIT.max(exec.timeout + command::TIME_TO_START),
            _ => TIME_LIMIT,
        }
    }

    pub fn answer(self, run: &ModelRun, kept: &KeptAnswers) -> Reply {
        let goes_on = self.window.offset > 0;
        if goes_on && let Some(answer) = kept.get(&self.key) {
            return answer.part(self.window);
        }
        let tag = Tag::new().map_err(|why| error_note(&why))?;
        let format = match self.tool {
            Tool::Crawl => crawl::format_of(&self.file),
            _ => Format::Ndjson,
        };
        let mut outcome = run
            .execute(self.file, format)
            .map_err(|why| error_note(&why))?;
        if self.tool != Tool::Crawl {
            // The one page's failure is the call's error, which this gap would only repeat.
            let gaps = &mut outcome.verdict.gaps;
            gaps.retain(|gap| gap.kind != GapKind::PageFailed);
        }
        let mut notes = notes_on(&outcome);
        let content = match self.tool {
            Tool::Read => page::markdown(outcome),
            Tool::Inspect => page::inspection(outcome),
            Tool::Crawl => crawl::content(outcome, format, &tag),
            Tool::Run => return command::reply(&outcome, &notes, &tag),
        };
        let content = content.map_err(|why| note(&why) + &notes.concat())?;
        if goes_on {
            notes.push(note(
                "No earlier answer to these arguments was at hand, so this was fetched anew and may not fit the parts before it.",
            ));
        }
        let answer = Arc::new(Answer {
            tag,
            content,
            notes,
        });
        kept.keep(self.key, answer.clone());
        answer.part(self.window)
    }
}

fn window(arguments: &Object) -> Result<Window, Invalid> {
    let offset = arguments.get("offset", |node| node.whole_number_in(0..=u32::MAX))?;
    let max_chars = arguments.get("maxChars", |node| node.whole_number_in(1..=u32::MAX))?;
    Ok(Window {
        offset: offset.unwrap_or(0),
        max_chars: max_chars.unwrap_or(DEFAULT_MAX_CHARS),
    })
}

fn without_window(arguments: &str) -> Result<OrderedObject<'_>, Invalid> {
    let mut input = OrderedObject::parse(arguments).map_err(invalid)?;
    for key in WINDOW_KEYS {
        input.remove(key);
    }
    Ok(input)
}

/// The arguments of a tool that has only these.
fn known_arguments<'a>(
    node: &Node<'a>,
    known: &'static [&'static str],
) -> Result<Object<'a>, Invalid> {
    let arguments = node.object(known)?;
    let unknown = arguments.unknown("this tool has no such argument").next();
    unknown.map_or(Ok(arguments), Err)
}

fn job_file(kind: &str, input: &OrderedObject) -> Result<JobFile, Invalid> {
    let input = serde_json::to_string(input).map_err(invalid)?;
    JobFile::parse(format!(r#"{{"type": "{kind}", "input": {input}}}"#).as_bytes())
}

/// The last item of a job, which for one page or one command is the one that counts.
fn last_item(outcome: &Outcome) -> Option<&str> {
    outcome.results.lines().last()
}

fn invalid(error: serde_json::Error) -> Invalid {
    Invalid(error.to_string())
}

fn error_note(why: &impl ToString) -> String {
    let why = why.to_string();
    note(&format!("Error: {}", why.trim_start_matches("input.")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_window_and_the_order_of_keys_may_differ_between_the_parts_of_an_answer() {
        let key = |tool, arguments| Call::parse(tool, arguments).unwrap().key;
        let first = key(
            Tool::Crawl,
            r#"{"start": "http://a.example", "maxDepth": 1}"#,
        );
        let second = r#"{"offset": 9, "maxDepth": 1, "maxChars": 5, "start": "http://a.example"}"#;
        assert_eq!(first, key(Tool::Crawl, second));
        assert_ne!(first, key(Tool::Crawl, r#"{"start": "http://a.example"}"#));
    }

    #[test]
    fn only_a_long_timeout_of_a_command_extends_the_time_limit() {
        let limit = |arguments| Call::parse(Tool::Run, arguments).unwrap().time_limit();
        assert_eq!(limit(r#"{"command": "true"}"#), TIME_LIMIT);
        assert!(limit(r#"{"command": "true", "timeoutMs": 90000}"#).as_secs() > 90);
    }
}
