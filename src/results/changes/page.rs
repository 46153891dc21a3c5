//! What the state remembers of a page. Pure.

use super::index::{Digest, Record, Span, digest};
use super::is_empty;
use super::subject::Subject;
use crate::base::crypto::hex;
use crate::base::json::OrderedObject;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

#[derive(Serialize, Deserialize)]
pub struct Page {
    pub url: String,
    /// A digest of its title, of each extract and of its file, unless that is empty.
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
            .chain(["title", "file"])
        {
            let json = item.json(name);
            if !is_empty(json) {
                values.insert(name.to_owned(), hex(&digest([json])));
            }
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
