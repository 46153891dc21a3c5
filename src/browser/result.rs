//! What came of one page, and its line in the results.

use crate::results::tally::Facts;
use std::cell::Cell;
use std::collections::BTreeMap;
use std::mem;

use serde::{Serialize, Serializer};
use serde_json::value::RawValue;

use crate::base::Failure;
use crate::job::browser::Page;
use crate::rules::policy::Host;
use crate::rules::secret::Mask;

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PageResult {
    id: String,
    url: String,
    pub final_url: String,
    pub status: u16,
    pub captures: Captures,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub denied_hosts: Vec<Host>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub truncated: bool,
    #[serde(flatten)]
    pub failure: Option<Failure>,
    #[serde(flatten)]
    pub extracts: BTreeMap<&'static str, Box<RawValue>>,
    #[serde(skip)]
    pub row_count: usize,
}

/// They can be serialized only once: each is freed as soon as it is written, so that fifty bodies
/// are not in memory twice.
#[derive(Default)]
pub struct Captures(Cell<Vec<Captured>>);

#[derive(Serialize)]
pub struct Captured {
    pub url: String,
    pub status: u16,
    pub body: String,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub truncated: bool,
}

impl PageResult {
    pub(super) fn new(page: &Page) -> PageResult {
        PageResult {
            id: page.id.clone(),
            url: page.requested.clone(),
            final_url: page.requested.clone(),
            ..PageResult::default()
        }
    }

    /// A page that got no response.
    pub fn failed(page: &Page, failure: Failure) -> PageResult {
        PageResult {
            failure: Some(failure),
            ..PageResult::new(page)
        }
    }

    pub fn facts(&self) -> Facts {
        Facts {
            rows: self.row_count,
            ..Facts::of_response(&self.id, self.status, self.failure.as_ref())
        }
    }

    /// Masks what tells of the page. Its extracts and captures are masked as they are made.
    pub(super) fn mask_account(&mut self, mask: &Mask) {
        self.final_url = mask.text(mem::take(&mut self.final_url));
        if let Some(failure) = &mut self.failure {
            failure.detail = masked_message(&failure.detail, mask);
        }
    }

    /// `None` stands for `null`.
    pub(super) fn add(&mut self, name: &'static str, json: Option<String>) {
        let value = json.and_then(|json| RawValue::from_string(json).ok());
        self.extracts.insert(name, value.unwrap_or_default());
    }
}

/// A message may quote just the start of a URL, and so of a secret in it.
pub(super) fn masked_message(message: &str, mask: &Mask) -> String {
    let mut masked = String::new();
    for piece in message.split_inclusive('…') {
        match piece.strip_suffix('…') {
            Some(cut) => masked += &(mask.cut_text(cut.to_owned()) + "…"),
            None => masked += piece,
        }
    }
    mask.text(masked)
}

impl Captures {
    pub fn take(&self) -> Vec<Captured> {
        self.0.take()
    }
}

impl From<Vec<Captured>> for Captures {
    fn from(captures: Vec<Captured>) -> Captures {
        Captures(Cell::new(captures))
    }
}

impl Serialize for Captures {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.take())
    }
}
