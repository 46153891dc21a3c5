//! What the state remembers of a page.

use super::index::{Digest, Lines, Record, Span, digest};
use super::is_empty;
use super::subject::Subject;
use crate::base::crypto::hex;
use crate::base::json::OrderedObject;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::io;

const TITLE: &str = "title";
const ROWS: &str = "rows";
/// An error page, or a check for robots, has less Markdown than this.
const MAX_NOTICE_BYTES: usize = 1000;

#[derive(Serialize, Deserialize)]
pub struct Page {
    pub url: String,
    /// A digest of its title, of each extract and of its file, unless that is empty. Of its rows it
    /// says only that there are some, since they are compared one by one.
    values: BTreeMap<String, String>,
    /// For the diff, which a job with rows does not print.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub markdown: Option<String>,
    /// The names under which `--files` has saved it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub files: Vec<String>,
    /// Whether those files have its present content. A run without `--files` may have come between.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub saved: bool,
}

impl Page {
    pub fn of(item: &OrderedObject, subject: &Subject) -> Page {
        let mut values = BTreeMap::new();
        for name in subject
            .extracts
            .iter()
            .map(String::as_str)
            .chain([TITLE, "file"])
        {
            let json = item.json(name);
            if !is_empty(json) {
                values.insert(name.to_owned(), hex(&digest([json])));
            }
        }
        if !is_empty(item.json(ROWS)) {
            values.insert(ROWS.to_owned(), String::new());
        }
        Page {
            url: item.text("url").unwrap_or_default(),
            values,
            markdown: subject
                .fields
                .is_none()
                .then(|| item.text("markdown"))
                .flatten(),
            files: Vec::new(),
            saved: false,
        }
    }

    /// The page that a state has at `span`.
    pub fn at(span: Span, state: &mut Lines) -> io::Result<Page> {
        Ok(serde_json::from_str(&state.read(span)?)?)
    }

    pub fn record(&self, span: Span) -> Record {
        let values = self
            .values
            .iter()
            .flat_map(|(name, value)| [name.as_str(), value]);
        Record {
            key: key_of(&self.url),
            value: digest(values),
            span,
        }
    }

    /// Whether a broken server or a check for robots may have answered in place of the `earlier` page.
    /// Such an answer is blank, or has a title of its own and next to nothing of the page's content.
    pub fn may_stand_in_for(&self, earlier: &Page) -> bool {
        let has_turned_blank =
            self.values.is_empty() && earlier.values.keys().any(|name| name != ROWS);
        let has_other_title = self.values.get(TITLE) != earlier.values.get(TITLE);
        let has_lost_rows = earlier.values.contains_key(ROWS) && !self.values.contains_key(ROWS);
        let [before, now] = [earlier, self].map(|it| it.markdown.as_ref().map_or(0, String::len));
        let has_lost_text = now < MAX_NOTICE_BYTES.min(before / 4);
        has_turned_blank || (has_other_title && (has_lost_rows || has_lost_text))
    }

    /// Whether something is empty that was not.
    pub fn has_less_than(&self, earlier: &Page) -> bool {
        earlier
            .values
            .keys()
            .any(|name| !self.values.contains_key(name))
    }
}

pub fn key_of(url: &str) -> Digest {
    digest([url])
}
