//! What a state file is about. Results of another job would show everything as removed, so a state
//! serves only the job that it was made for. Selectors may change, since they get mended. Pure.

use super::index::{Digest, Record, Span, digest};
use crate::base::crypto::hex;
use crate::base::json::OrderedObject;
use crate::base::json_input::Invalid;
use crate::base::text::excerpt;
use crate::job::Job;
use crate::read::normalized;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::io;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Subject {
    /// A digest, since a URL may hold a token.
    start: String,
    pub extracts: BTreeSet<String>,
    /// The names that the job gives to the columns of its rows, if it has rows.
    pub fields: Option<Vec<String>>,
    has_all_columns: bool,
    pub keys: BTreeSet<String>,
    /// The fields that come from the pages that rows open.
    #[serde(skip)]
    pub opened_fields: Vec<String>,
    #[serde(skip)]
    pub input_names: Vec<String>,
}

impl Subject {
    pub fn of(job: &Job, keys: Vec<String>) -> Result<Subject, Invalid> {
        let fields = job.row_fields();
        let start: BTreeSet<_> = match job {
            Job::Crawl(crawl) => crawl
                .queries
                .templates
                .iter()
                .map(|it| without_login(it))
                .collect(),
            Job::Browser(batch) if fields.is_some() => {
                batch.pages.iter().map(|it| normalized(&it.url)).collect()
            }
            _ => {
                return Err(Invalid(
                    "--changes takes a crawl, or a job that has rows".into(),
                ));
            }
        };
        let extracts = job.recipes().into_iter().flat_map(|recipe| &recipe.extract);
        let rows = job.recipes().into_iter().flat_map(|recipe| &recipe.rows);
        let opened = rows.flat_map(|rows| &rows.open);
        let input_names = match job {
            Job::Crawl(crawl) => crawl.queries.input_names.as_slice(),
            _ => &[],
        };
        let subject = Subject {
            opened_fields: opened.flat_map(|rows| rows.names()).collect(),
            input_names: input_names.iter().map(|name| name.to_string()).collect(),
            start: hex(&digest(start.iter().map(String::as_str))),
            extracts: extracts.map(|extract| extract.name().to_owned()).collect(),
            has_all_columns: job.takes_all_columns(),
            keys: keys.into_iter().collect(),
            fields,
        };
        match &subject.fields {
            None if !subject.keys.is_empty() => Err(Invalid(
                "--key is for a job with rows; a page is known by its URL".into(),
            )),
            Some(fields) if !subject.has_all_columns => {
                subject.check_keys(fields).map(|()| subject)
            }
            _ => Ok(subject),
        }
    }

    pub fn check_keys(&self, fields: &[String]) -> Result<(), Invalid> {
        match self.keys.iter().find(|key| !fields.contains(key)) {
            Some(key) => Err(Invalid(format!(
                "--key: the rows have no field {key:?}; they have {}",
                excerpt(&fields.join(", "))
            ))),
            None => Ok(()),
        }
    }

    /// The first thing in which the two differ.
    pub fn difference_to(&self, other: &Subject) -> Option<&'static str> {
        let columns = |it: &Subject| {
            (
                it.fields.clone().map(BTreeSet::from_iter),
                it.has_all_columns,
            )
        };
        let aspects = [
            (self.start == other.start, "start URLs"),
            (columns(self) == columns(other), "fields"),
            (self.extracts == other.extracts, "extracts"),
            (self.keys == other.keys, "keys"),
        ];
        aspects
            .into_iter()
            .find(|(is_same, _)| !is_same)
            .map(|(_, name)| name)
    }

    pub fn record_of_row(&self, row: &OrderedObject, span: Span) -> Record {
        let value = digest_of_fields(row, |_| true);
        let key = match self.keys.is_empty() {
            true => value,
            false => digest(self.keys.iter().map(|key| row.json(key))),
        };
        Record { key, value, span }
    }

    pub fn key_in_words(&self, row: &str) -> io::Result<String> {
        let row = OrderedObject::parse(row)?;
        let values: Vec<_> = self.keys.iter().map(|key| row.json(key)).collect();
        Ok(excerpt(&values.join(", ")))
    }
}

/// Their order does not count, and a field that is `null` is like one that is absent.
pub fn digest_of_fields(row: &OrderedObject, is_wanted: impl Fn(&str) -> bool) -> Digest {
    let mut fields: Vec<_> = row
        .iter()
        .map(|(name, value)| [name, value.get()])
        .collect();
    fields.retain(|[name, json]| *json != "null" && is_wanted(name));
    fields.sort_unstable();
    digest(fields.into_iter().flatten())
}

/// A password may change, and is to be in no digest. A URL that is only a placeholder stays as it is.
fn without_login(template: &str) -> String {
    template
        .parse()
        .map_or_else(|_| template.to_owned(), |url| normalized(&url))
}
