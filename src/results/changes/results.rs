//! Reads a job's items into an index, and notes what the pages that are no pages say about the old ones.

use super::index::{self, Digest, Index, Lines, Span};
use super::page::{Page, key_of};
use super::subject::Subject;
use crate::base::json::OrderedObject;
use crate::base::text::excerpt;
use crate::results::export::AllColumns;
use crate::results::gaps::is_failure_status;
use serde_json::value::RawValue;
use std::collections::{HashMap, HashSet};
use std::io::{self, ErrorKind};

pub struct NewResults {
    pub index: Index,
    /// The keys of the pages that the site says are gone.
    pub gone: HashSet<Digest>,
    /// A page that may hide others. The job can have one and no gap, where it tolerates that.
    pub first_failed: Option<String>,
    /// The columns of its rows, if it has rows.
    pub fields: Option<Vec<String>>,
}

enum Answer {
    Page,
    /// A dead link, or only another name of a page.
    Gone,
    /// A temporary redirect that was not followed. So a site also turns a crawl away.
    Elsewhere,
    /// It is not for the public. Most sites have always had such a link, and nothing is behind it for us.
    Closed,
    Failed,
}

impl NewResults {
    pub fn read(lines: Lines, subject: &Subject, old: &mut Index) -> io::Result<NewResults> {
        let known: HashMap<_, _> = old.pages.iter().map(|it| (it.key, it)).collect();
        let mut redirected = Vec::new();
        let mut columns = AllColumns::default();
        let mut new = NewResults {
            index: Index::empty(lines),
            gone: HashSet::new(),
            first_failed: None,
            fields: None,
        };
        while let Some((span, line)) = new.index.lines.next_within(u64::MAX)? {
            let item = OrderedObject::parse(&line)?;
            let url = item.text("url").unwrap_or_default();
            let earlier = known.get(&key_of(&url)).copied();
            match answer_of(&item) {
                Answer::Page => {
                    let page = Page::of(&item, subject);
                    let record = page.record(span);
                    let is_stand_in = match earlier.filter(|it| it.value != record.value) {
                        Some(it) => page.may_stand_in_for(&Page::at(it.span, &mut old.lines)?),
                        None => false,
                    };
                    // It lacks the page's links too, so those behind it were not reached.
                    match is_stand_in {
                        true => _ = new.first_failed.get_or_insert_with(|| excerpt(&url)),
                        false => index::add(&mut new.index.pages, record)?,
                    }
                }
                Answer::Elsewhere => redirected.extend(earlier.map(|it| (url, it.value))),
                Answer::Gone => _ = new.gone.insert(key_of(&url)),
                Answer::Closed if earlier.is_none() => {}
                Answer::Closed | Answer::Failed => {
                    _ = new.first_failed.get_or_insert_with(|| excerpt(&url))
                }
            }
            let rows: Option<Vec<&RawValue>> = serde_json::from_str(item.json("rows"))?;
            for json in rows.into_iter().flatten().map(RawValue::get) {
                let row = OrderedObject::parse(json)?;
                columns.add_row(&row);
                index::add(
                    &mut new.index.rows,
                    subject.record_of_row(&row, span_of(json, &line, span)),
                )?;
            }
        }
        // The value of a page with rows says only that it has some, so all pages of a list have the
        // same. Only a name that is new can then be another name of an old page.
        let has_rows = subject.fields.is_some();
        new.judge_redirects(redirected, |key| !has_rows || !known.contains_key(key));
        new.fields = subject
            .fields
            .as_ref()
            .map(|named| columns.finish(named))
            .transpose()?;
        if let Some(fields) = new.fields.as_ref().filter(|_| !new.index.rows.is_empty()) {
            subject
                .check_keys(fields)
                .map_err(|why| io::Error::new(ErrorKind::InvalidInput, why.0))?;
        }
        Ok(new)
    }

    /// Each has the URL of an old page and its value. It is gone only if that now stands under another name.
    fn judge_redirects(
        &mut self,
        redirected: Vec<(String, Digest)>,
        may_be_other_name: impl Fn(&Digest) -> bool,
    ) {
        if redirected.is_empty() {
            return;
        }
        let pages = self.index.pages.iter();
        let others = pages.filter(|page| may_be_other_name(&page.key));
        let values: HashSet<_> = others.map(|page| page.value).collect();
        for (url, value) in redirected {
            match values.contains(&value) {
                true => _ = self.gone.insert(key_of(&url)),
                false => _ = self.first_failed.get_or_insert_with(|| excerpt(&url)),
            }
        }
    }
}

fn answer_of(item: &OrderedObject) -> Answer {
    let status = item.json("status").parse::<u16>().unwrap_or(0);
    match (item.text("error").as_deref(), status) {
        _ if item.get("pastEnd").is_some() => Answer::Gone,
        (Some("robots_disallowed"), _) => Answer::Closed,
        (Some(_), _) => Answer::Failed,
        (None, 200..300) => Answer::Page,
        (None, 301 | 308 | 404 | 410) => Answer::Gone,
        (None, 300..=399) => Answer::Elsewhere,
        (None, 401 | 403) => Answer::Closed,
        (None, _) if status == 0 || is_failure_status(status) => Answer::Failed,
        (None, _) => Answer::Closed,
    }
}

/// The place of a `part` of the `line` that stands at `span`.
fn span_of(part: &str, line: &str, span: Span) -> Span {
    let offset = part.as_ptr().addr() - line.as_ptr().addr();
    Span {
        start: span.start + offset as u64,
        length: part.len() as u64,
    }
}
