//! `--changes`: compares a job's results with the state that an earlier run has left, and makes the next
//! state. Both stay on disk, and memory holds only an index of each. Where the news goes, and whether
//! the state is renewed, is left to `service`.
//!
//! ```text
//! state file --> index --.                      .--> the news, a line for each change
//!                         >-- pairing by key --<
//! results -----> index --'                      '--> the next state file
//! ```

mod folder;
mod index;
mod page;
mod page_changes;
mod pairing;
mod results;
mod row_changes;
mod state;
mod subject;
#[cfg(test)]
mod tests;

pub use state::State;
pub use subject::Subject;

use super::export::Columns;
use folder::Folder;
use index::{Index, Lines};
use page_changes::PageChanges;
use pairing::{Pairing, pair};
use results::NewResults;
use row_changes::{Holes, RowChanges};
use serde::Serialize;
use state::StateWriter;
use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

/// How much of what the job asks for its results are known to hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Coverage {
    Whole,
    /// A limit of the job's own left pages over, or it is a retry of only some.
    Part,
    /// Any page may be missing, and any field may be empty by mistake.
    WithGaps,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "lowercase")]
enum Change {
    Added,
    Changed,
    Removed,
}

pub struct Comparison<'a> {
    subject: &'a Subject,
    coverage: Coverage,
    old: Index,
    new: NewResults,
    rows: Pairing,
}

/// Takes each change as a line of JSON, and counts them.
pub struct News<'a> {
    out: &'a mut dyn Write,
    count: usize,
}

impl<'a> Comparison<'a> {
    /// `items` has a line for each. What is doubtful about them is logged as a warning.
    pub fn new(
        subject: &'a Subject,
        mut old: Index,
        items: File,
        coverage: Coverage,
    ) -> io::Result<Self> {
        let mut new = NewResults::read(Lines::new(items)?, subject, &mut old)?;
        let rows = pair(&old.rows, &new.index.rows);
        if let Some(number) = rows.first_with_shared_key {
            let row = new.index.lines.read(new.index.rows[number].span)?;
            log::warn!(
                "several rows have the key {}, and are told apart by their order; add a --key that differs",
                subject.key_in_words(&row)?
            );
        }
        if let Some(page) = new
            .first_failed
            .as_ref()
            .filter(|_| coverage == Coverage::Whole)
        {
            log::warn!(
                "{page} failed, has lost its content or redirects for now, so what was not reached is not reported as removed; if it stays so, leave it out with except"
            );
        }
        Ok(Comparison {
            subject,
            coverage,
            old,
            new,
            rows,
        })
    }

    /// Those of the news as a table.
    pub fn columns(&self) -> Columns {
        Columns::Changes(self.new.fields.clone())
    }

    /// Writes the news and the next state, brings the `files` up to date, and returns the number of
    /// changes. The state remembers the `warnings` and the `missing_sitemaps`.
    pub fn write(
        mut self,
        news: &mut dyn Write,
        state: &mut dyn Write,
        files: Option<&Path>,
        warnings: &[String],
        missing_sitemaps: BTreeSet<String>,
    ) -> io::Result<usize> {
        let mut news = News {
            out: news,
            count: 0,
        };
        let mut state = StateWriter::begin(state, self.subject, warnings, missing_sitemaps)?;
        let has_gaps = self.coverage == Coverage::WithGaps;
        let is_whole = self.coverage == Coverage::Whole;
        let has_reached_all = is_whole && self.new.first_failed.is_none();
        let pages = PageChanges {
            subject: self.subject,
            old: &mut self.old,
            new: &mut self.new.index,
            has_gaps,
            folder: files.map(Folder::new).transpose()?,
        };
        let gone = &self.new.gone;
        let is_removed = |key: &_| has_reached_all || (is_whole && gone.contains(key));
        pages.write(is_removed, &mut news, &mut state)?;
        state.end_section()?;
        let rows = RowChanges {
            old: &mut self.old,
            new: &mut self.new.index,
            pairing: self.rows,
            holes: match (has_gaps, has_reached_all) {
                (true, _) => Holes::Anywhere,
                (false, false) => Holes::In(&self.subject.opened_fields),
                (false, true) => Holes::In(&[]),
            },
            input_names: &self.subject.input_names,
            has_failed_pages: has_gaps || self.new.first_failed.is_some(),
        };
        rows.write(has_reached_all, &mut news, &mut state)?;
        state.finish()?;
        news.out.flush()?;
        Ok(news.count)
    }
}

impl News<'_> {
    fn add(&mut self, change: &impl Serialize) -> io::Result<()> {
        self.count += 1;
        serde_json::to_writer(&mut self.out, change)?;
        self.out.write_all(b"\n")
    }
}

/// Whether a value, as JSON, says nothing.
fn is_empty(json: &str) -> bool {
    matches!(json, "null" | "\"\"" | "[]")
}
