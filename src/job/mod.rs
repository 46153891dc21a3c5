//! Job files, checked once into types that cannot be wrong. Pure.

pub mod browser;
pub mod crawl;
pub mod exec;
pub mod expect;
mod field;
pub mod http;
pub mod needs;
mod notes;
pub mod options;
pub mod queries;
mod recipe;
pub mod render;
mod rows;
pub mod steps;
pub mod template;
pub mod value;

pub use expect::Expect;
pub use needs::Needs;
pub use options::Options;

use crate::base::MB;
use crate::base::json_input::{self, Invalid, Node, Object};
use crate::read::recipe::{Recipe, Rows};
use crate::rules::policy::Capability;
use notes::Notes;
use serde::{Deserialize, Serialize};
use std::ops::RangeInclusive;
use std::time::Duration;

pub const MAX_FILE_BYTES: usize = 64 * MB;
/// Of any job; only a crawl can have so many.
pub const MAX_ITEMS: usize = 1_000_000;
/// What the core build says of a job that needs the feature `crawl`.
pub const NOT_IN_CORE_BUILD: &str = "this is the core build, which reads no HTML; the job needs the full build, which `make dist` makes without CORE=1";
/// Characters kept of a response or a capture.
pub const MAX_BODY_CHARS: usize = 5 * MB;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Kind {
    #[serde(rename = "http.batch")]
    Http,
    #[serde(rename = "browser.batch")]
    Browser,
    #[serde(rename = "exec")]
    Exec,
    /// Every build knows the name, since a queue or a hub may list such a job.
    #[serde(rename = "crawl")]
    Crawl,
}

impl Kind {
    pub const ALL: [Kind; 4] = [Self::Http, Self::Browser, Self::Exec, Self::Crawl];

    pub fn name(self) -> &'static str {
        match self {
            Self::Http => "http.batch",
            Self::Browser => "browser.batch",
            Self::Exec => "exec",
            Self::Crawl => "crawl",
        }
    }

    pub fn capability(self) -> Capability {
        match self {
            Self::Http | Self::Crawl => Capability::Http,
            Self::Browser => Capability::Browser,
            Self::Exec => Capability::Exec,
        }
    }
}

#[derive(Clone, Debug)]
pub enum Job {
    Http(http::Batch),
    Browser(browser::Batch),
    Exec(exec::Exec),
    Crawl(Box<crawl::Crawl>),
}

impl Job {
    pub fn kind(&self) -> Kind {
        match self {
            Job::Http(_) => Kind::Http,
            Job::Browser(_) => Kind::Browser,
            Job::Exec(_) => Kind::Exec,
            Job::Crawl(_) => Kind::Crawl,
        }
    }

    /// Whether it learns its items as it runs.
    pub fn grows(&self) -> bool {
        self.kind() == Kind::Crawl
    }

    /// How many items it is known to have before it runs; a command has one.
    pub fn items(&self) -> usize {
        match self {
            Job::Http(batch) => batch.requests.len(),
            Job::Browser(batch) => batch.pages.len(),
            Job::Exec(_) => 1,
            Job::Crawl(crawl) => crawl.start.len().min(crawl.max_pages),
        }
    }

    /// What it wants of its pages: one recipe for a crawl, and one for each page of a browser batch.
    pub fn recipes(&self) -> Vec<&Recipe> {
        match self {
            Job::Crawl(crawl) => vec![&crawl.recipe],
            Job::Browser(batch) => batch.pages.iter().map(|page| &page.recipe).collect(),
            Job::Http(_) | Job::Exec(_) => Vec::new(),
        }
    }

    pub fn has_rows(&self) -> bool {
        self.recipes().iter().any(|recipe| recipe.rows.is_some())
    }

    /// The names that it gives to the columns of its rows, or `None` if it asks for no rows.
    pub fn row_fields(&self) -> Option<Vec<String>> {
        let asked: Vec<_> = self
            .recipes()
            .into_iter()
            .flat_map(|recipe| &recipe.rows)
            .collect();
        let mut names = Vec::new();
        if let Job::Crawl(crawl) = self {
            names.extend(
                crawl
                    .queries
                    .input_names
                    .iter()
                    .map(|name| name.to_string()),
            );
        }
        names.extend(asked.iter().copied().flat_map(Rows::names));
        (!asked.is_empty()).then_some(names)
    }

    /// Whether its rows have columns that only the pages name.
    pub fn takes_all_columns(&self) -> bool {
        let mut asked = self.recipes().into_iter().flat_map(|recipe| &recipe.rows);
        asked.any(|rows| rows.takes_all)
    }

    /// Whether its results are read as one whole, in which something can be missing unseen. Any other
    /// batch lists each item with its own error.
    pub fn can_have_gaps(&self) -> bool {
        self.kind() == Kind::Crawl || self.has_rows()
    }

    /// Whether running it again from the start does no harm.
    pub fn is_repeatable(&self) -> bool {
        match self {
            Job::Http(batch) => batch
                .requests
                .iter()
                .all(|request| request.method == http::Method::Get),
            Job::Browser(batch) => batch.pages.iter().all(|page| page.steps.is_empty()),
            Job::Exec(_) => false,
            Job::Crawl(_) => true,
        }
    }
}

/// A job file that passed every check.
#[derive(Debug)]
pub struct JobFile {
    pub job: Job,
    /// The file as UTF-8, which is what a queue stores.
    pub text: String,
    pub options: Options,
    pub expect: Option<Expect>,
    pub needs: Needs,
    pub warnings: Vec<String>,
}

impl JobFile {
    pub fn parse(bytes: &[u8]) -> Result<JobFile, Invalid> {
        if bytes.len() > MAX_FILE_BYTES {
            return Err(Invalid(
                "a job file may be at most 64 MB; split it into several jobs".into(),
            ));
        }
        let text = json_input::text(bytes)?;
        let root = Node::root(&text)?;
        let mut notes = Notes::default();
        let file = notes.object(&root, options::KEYS)?;
        let kind = file.require("type")?.choice(&Kind::ALL, Kind::name)?;
        let input = file.require("input")?;
        let job = match kind {
            Kind::Http => Job::Http(http::Batch::parse(input, &mut notes)?),
            Kind::Browser => Job::Browser(browser::Batch::parse(input, &mut notes)?),
            Kind::Exec => Job::Exec(exec::Exec::parse(input, &mut notes)?),
            Kind::Crawl => {
                notes.needs_html_parser(file.require("type")?)?;
                Job::Crawl(crawl::Crawl::parse(input, &mut notes)?.into())
            }
        };
        let options = Options::parse(&file)?;
        let expect = file.get("expect", |node| Expect::parse(node, &mut notes))?;
        let (needs, warnings) = notes.finish();
        Ok(JobFile {
            job,
            options,
            expect,
            needs,
            text: text.to_string(),
            warnings,
        })
    }
}

/// A number of milliseconds that is brought within its limits, with a warning, instead of being refused.
fn clamped_ms(
    object: &Object,
    name: &str,
    default: u32,
    range: RangeInclusive<u32>,
    notes: &mut Notes,
) -> Result<Duration, Invalid> {
    let Some(node) = object.given(name) else {
        return Ok(Duration::from_millis(default.into()));
    };
    let written = node.number()?.ceil();
    let (least, most) = range.into_inner();
    let ms = written.clamp(least.into(), most.into());
    if ms != written {
        notes.warn_always(node.invalid(format!("must be from {least} to {most}, so {ms} is used")));
    }
    Ok(Duration::from_millis(ms as u64))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(kind: &str, input: &str) -> Result<JobFile, Invalid> {
        JobFile::parse(format!(r#"{{"type": "{kind}", "input": {input}}}"#).as_bytes())
    }

    #[test]
    fn a_refusal_names_the_path_and_the_rule() {
        let page = |more: &str| {
            format!(r#"{{"pages": [{{"id": "a", "url": "http://a.example"{more}}}]}}"#)
        };
        for (kind, input, message) in [
            ("http.batch", "{}".into(), "input.requests: is required"),
            (
                "http.batch",
                r#"{"requests": [{"id": 1}]}"#.into(),
                "input.requests[0].id: must be a string, not a number",
            ),
            (
                "http.batch",
                r#"{"requests": [{"id": "", "URL": ""}]}"#.into(),
                "did you mean url?",
            ),
            (
                "http.batch",
                r#"{"requests": [], "retries": 1.5}"#.into(),
                "input.retries: must be a whole number",
            ),
            (
                "http.batch",
                r#"{"requests": [], "requests": []}"#.into(),
                "input.requests: is given twice",
            ),
            (
                "browser.batch",
                page(r#", "waitMs": 20001"#),
                "input.pages[0].waitMs: at most 20000",
            ),
            (
                "browser.batch",
                page(r#", "extract": ["htm"]"#),
                "did you mean html?",
            ),
            (
                "browser.batch",
                r#"{"pages": []}"#.into(),
                "input.pages: at least 1",
            ),
            (
                "exec",
                r#"{"command": "a\u0000"}"#.into(),
                "input.command: cannot hold a NUL",
            ),
            ("exce", "{}".into(), "type: must be one of"),
        ] {
            let refusal = parse(kind, &input).unwrap_err().0;
            assert!(refusal.contains(message), "{input}: {refusal}");
        }
    }

    #[test]
    fn times_are_brought_within_their_limits() {
        for (written, ms) in [
            ("null", 1000),
            ("-5", 250),
            ("300.5", 301),
            ("1e3", 1000),
            ("1e999", 30_000),
        ] {
            let file = parse(
                " HTTP.Batch",
                &format!(r#"{{"requests": [], "delayMs": {written}}}"#),
            )
            .unwrap();
            assert!(
                matches!(file.job, Job::Http(batch) if batch.politeness.delay.as_millis() == ms),
                "{written}"
            );
        }
        let file = parse("exec", r#"{"command": "true", "timeoutMs": 1e12}"#).unwrap();
        assert!(matches!(file.job, Job::Exec(exec) if exec.timeout.as_secs() == 1800));
    }

    #[test]
    fn requests_past_the_limit_are_not_even_checked_and_warnings_do_not_repeat() {
        let requests = r#"{"id": "a", "url": "", "header": {}},"#.repeat(2000);
        let file = parse("http.batch", &format!(r#"{{"requests": [{requests} 7]}}"#)).unwrap();
        assert_eq!(file.job.items(), 2000);
        assert_eq!(
            file.warnings[1],
            "input.requests[0].header: unknown field, ignored; did you mean headers?"
        );
        assert_eq!(file.warnings.len(), 3, "{:?}", file.warnings);
    }
}
