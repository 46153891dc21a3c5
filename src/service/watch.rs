//! `--changes` as a stage of a destination. The job's items wait in a scratch file, since what may be
//! told of them depends on how the job ends. The comparison itself is in `results::changes`.

use super::destination::News;
use super::out_file::OutFile;
use super::{Error, Result};
use crate::base::gaps::Gap;
use crate::base::json_input::Invalid;
use crate::base::warnings;
use crate::home::{Home, files};
use crate::job::Job;
use crate::results::changes::{Comparison, Coverage, State, Subject};
use std::fs::File;
use std::io::{BufWriter, ErrorKind, Seek};
use std::path::Path;

pub struct Watch {
    subject: Subject,
    state: State,
    next_state: OutFile,
    /// A line for each.
    items: File,
    news: File,
}

impl Watch {
    /// Checks the file at `path` before the job runs, and that it can be replaced.
    pub fn open(path: &Path, keys: Vec<String>, job: &Job, home: &Home) -> Result<Watch> {
        let refused =
            |why: &dyn std::fmt::Display| Invalid(format!("--changes: {} {why}", path.display()));
        let subject = Subject::of(job, keys)?;
        if path.exists() && !path.is_file() {
            return Err(refused(&"is not a plain file").into());
        }
        let file = match files::if_present(File::open(path)).map_err(files::about(path))? {
            Some(file) => file,
            None => home.scratch_file()?,
        };
        Ok(Watch {
            state: State::load(file, &subject).map_err(|why| refused(&why))?,
            subject,
            next_state: OutFile::create(path, files::private())?,
            items: home.scratch_file()?,
            news: home.scratch_file()?,
        })
    }

    pub(super) fn items(&mut self) -> &mut File {
        &mut self.items
    }

    /// Also tells those of the held warnings that are new. `is_part` says that pages were left out on purpose.
    pub(super) fn compare(
        mut self,
        gaps: &[Gap],
        is_part: bool,
        warnings_of_job: &[String],
        folder: Option<&Path>,
    ) -> Result<News> {
        let (missing_sitemaps, has_lost_sitemap) = self
            .state
            .missing_sitemaps(warnings_of_job, gaps.is_empty() && !is_part);
        if has_lost_sitemap {
            log::warn!(
                "a sitemap has vanished, so nothing is reported as removed; if it stays so, crawl without sitemaps"
            );
        }
        let coverage = match (gaps.is_empty(), is_part || has_lost_sitemap) {
            (false, _) => Coverage::WithGaps,
            (true, true) => Coverage::Part,
            (true, false) => Coverage::Whole,
        };
        let is_known = self.state.known_warnings();
        let comparison = Comparison::new(&self.subject, self.state.index, self.items, coverage);
        let comparison = comparison.map_err(|why| match why.kind() {
            ErrorKind::InvalidInput => Error::Invalid(Invalid(why.to_string())),
            _ => why.into(),
        })?;
        let warnings = warnings::release(|warning| !is_known(warning));
        let columns = comparison.columns();
        let count = comparison.write(
            &mut BufWriter::new(&mut self.news),
            &mut BufWriter::new(&mut self.next_state.draft.file),
            folder,
            &warnings,
            missing_sitemaps,
        )?;
        self.news.rewind()?;
        Ok(News {
            lines: self.news,
            count,
            columns,
            next_state: self.next_state,
        })
    }
}
