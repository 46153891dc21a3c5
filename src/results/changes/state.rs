//! The file of `--changes`. It is text, in which every line but the last is JSON or empty:
//!
//! ```text
//! {"siAgentChanges": 1, "subject": {…}, "warnings": […], "missingSitemaps": […]}
//! a line for each page, and an empty line
//! a line for each row, and an empty line
//! the CRC-32 of all those lines
//! ```

use super::index::{self, Index, Lines, Span, digest};
use super::page::Page;
use super::subject::Subject;
use crate::base::MB;
use crate::base::crypto::hex;
use crate::base::json::OrderedObject;
use crate::base::warnings::NO_SITEMAP;
use flate2::Crc;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::fmt;
use std::fs::File;
use std::io::{self, ErrorKind, Write};

const FORMAT: u32 = 1;
const MAX_HEADER_BYTES: u64 = 64 * MB as u64;
/// No item is larger, so a longer line is damage.
const MAX_LINE_BYTES: u64 = 256 * MB as u64;

pub struct State {
    pub index: Index,
    warnings: BTreeSet<String>,
    missing_sitemaps: BTreeSet<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Header<S> {
    si_agent_changes: u32,
    subject: S,
    /// Their digests.
    warnings: BTreeSet<String>,
    /// The digests of the warnings about sites that have never had a sitemap.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    missing_sitemaps: BTreeSet<String>,
}

/// Why a file cannot serve as a job's state.
#[derive(Debug)]
pub enum Refusal {
    OtherKind,
    Newer,
    /// What differs.
    OtherJob(&'static str),
    Damaged,
    Unreadable(io::Error),
}

pub struct StateWriter<'a> {
    out: &'a mut dyn Write,
    checksum: Crc,
    /// The lines of this section.
    count: usize,
}

impl State {
    /// Reads and checks all of it. An empty file is the state before the first run.
    pub fn load(file: File, subject: &Subject) -> Result<State, Refusal> {
        let mut index = Index::empty(Lines::new(file)?);
        let first =
            index
                .lines
                .next_within(MAX_HEADER_BYTES)
                .map_err(|why| match Refusal::from(why) {
                    Refusal::Damaged => Refusal::OtherKind,
                    unreadable => unreadable,
                })?;
        let Some((_, first)) = first else {
            return Ok(State {
                index,
                warnings: BTreeSet::new(),
                missing_sitemaps: BTreeSet::new(),
            });
        };
        let header = read_header(&first)?;
        let mut checksum = Crc::new();
        checksum.update(first.as_bytes());
        while let Some((span, line)) = next_of_section(&mut index.lines, &mut checksum)? {
            let page: Page = serde_json::from_str(&line).map_err(|_| Refusal::Damaged)?;
            index::add(&mut index.pages, page.record(span))?;
        }
        while let Some((span, line)) = next_of_section(&mut index.lines, &mut checksum)? {
            let row = OrderedObject::parse(&line).map_err(|_| Refusal::Damaged)?;
            index::add(&mut index.rows, subject.record_of_row(&row, span))?;
        }
        let last = index
            .lines
            .next_within(MAX_LINE_BYTES)?
            .map(|(_, line)| line);
        if last != Some(checksum.sum().to_string()) {
            return Err(Refusal::Damaged);
        }
        match header.subject.difference_to(subject) {
            Some(what) => Err(Refusal::OtherJob(what)),
            None => Ok(State {
                index,
                warnings: header.warnings,
                missing_sitemaps: header.missing_sitemaps,
            }),
        }
    }

    /// Gives the sitemaps that have never been there, for the next state, and whether a job's `warnings` miss
    /// another. That is no gap, but its pages were not reached. Only a run that `is_whole` has asked for all.
    pub fn missing_sitemaps(
        &self,
        warnings: &[String],
        is_whole: bool,
    ) -> (BTreeSet<String>, bool) {
        let missing = warnings.iter().filter(|it| it.starts_with(NO_SITEMAP));
        let missing: BTreeSet<_> = missing.map(|it| digest_of_warning(it)).collect();
        if self.index.pages.is_empty() {
            return (missing, false);
        }
        let mut known = self.missing_sitemaps.clone();
        let has_lost_one = !missing.is_subset(&known);
        known.retain(|it| !is_whole || missing.contains(it));
        (known, has_lost_one)
    }

    /// Tells whether the run that wrote this state gave a warning too.
    pub fn known_warnings(&self) -> impl Fn(&str) -> bool + use<> {
        let known = self.warnings.clone();
        move |warning| known.contains(&digest_of_warning(warning))
    }
}

fn read_header(line: &str) -> Result<Header<Subject>, Refusal> {
    let members = OrderedObject::parse(line).map_err(|_| Refusal::OtherKind)?;
    match members.json("siAgentChanges").parse::<u64>() {
        Ok(format) if format > FORMAT.into() => Err(Refusal::Newer),
        Ok(_) => serde_json::from_str(line).map_err(|_| Refusal::Damaged),
        Err(_) => Err(Refusal::OtherKind),
    }
}

fn next_of_section(
    lines: &mut Lines,
    checksum: &mut Crc,
) -> Result<Option<(Span, String)>, Refusal> {
    let (span, line) = lines.next_within(MAX_LINE_BYTES)?.ok_or(Refusal::Damaged)?;
    checksum.update(line.as_bytes());
    Ok((!line.is_empty()).then_some((span, line)))
}

/// A warning whose count has changed is no news.
fn digest_of_warning(warning: &str) -> String {
    let is_count = |word: &str| {
        word.trim_end_matches(['.', ',', ';'])
            .parse::<u64>()
            .is_ok()
    };
    hex(&digest(warning.split(' ').filter(|word| !is_count(word))))
}

impl<'a> StateWriter<'a> {
    pub fn begin(
        out: &'a mut dyn Write,
        subject: &Subject,
        warnings: &[String],
        missing_sitemaps: BTreeSet<String>,
    ) -> io::Result<Self> {
        let header = Header {
            si_agent_changes: FORMAT,
            subject,
            warnings: warnings.iter().map(|it| digest_of_warning(it)).collect(),
            missing_sitemaps,
        };
        let mut writer = StateWriter {
            out,
            checksum: Crc::new(),
            count: 0,
        };
        writer.write_line(&serde_json::to_string(&header)?)?;
        Ok(writer)
    }

    pub fn add(&mut self, json: &str) -> io::Result<()> {
        self.count += 1;
        index::check_count(self.count)?;
        self.write_line(json)
    }

    pub fn end_section(&mut self) -> io::Result<()> {
        self.count = 0;
        self.write_line("")
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.end_section()?;
        writeln!(self.out, "{}", self.checksum.sum())?;
        self.out.flush()
    }

    fn write_line(&mut self, line: &str) -> io::Result<()> {
        self.checksum.update(line.as_bytes());
        writeln!(self.out, "{line}")
    }
}

impl From<io::Error> for Refusal {
    fn from(error: io::Error) -> Refusal {
        match error.kind() {
            ErrorKind::InvalidData => Refusal::Damaged,
            _ => Refusal::Unreadable(error),
        }
    }
}

/// It follows the file's name.
impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const ANEW: &str = "delete it to begin anew, with everything as added";
        match self {
            Refusal::OtherKind => {
                f.write_str("is not a file that --changes wrote; name one that does not exist yet")
            }
            Refusal::Newer => f.write_str("was written by a newer si-agent; upgrade this one"),
            Refusal::OtherJob(what) => write!(
                f,
                "was made with other {what}; name another file, or {ANEW}"
            ),
            Refusal::Damaged => write!(f, "is damaged; restore a copy, or {ANEW}"),
            Refusal::Unreadable(why) => write!(f, "cannot be read: {why}"),
        }
    }
}
