//! A crawled page's item in the results. This is where all that it shows is masked.

use super::page::CrawledPage;
use crate::base::{Failure, clock};
use crate::read::{Request, Value};
use crate::results::tally::{Facts, PAST_END_STATUS};
use crate::rules::policy::Host;
use crate::rules::secret::Mask;
use crate::run::web::ExactBytes;
use serde::Serialize;
use std::collections::BTreeMap;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Item {
    url: String,
    final_url: String,
    status: u16,
    depth: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    found_on: Option<String>,
    fetched_at: String,
    content_type: Option<String>,
    title: Option<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    truncated: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    past_end: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    rendered: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    cached: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    denied_hosts: Vec<Host>,
    #[serde(flatten)]
    failure: Option<Failure>,
    #[serde(skip_serializing_if = "Option::is_none")]
    attempts: Option<usize>,
    #[serde(flatten)]
    extracts: BTreeMap<&'static str, Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    file: Option<ExactBytes>,
    #[serde(skip)]
    row_count: usize,
}

impl Item {
    /// Only a job with retries shows `attempts`.
    pub fn new(request: &Request, mut page: CrawledPage, has_retries: bool, mask: &Mask) -> Item {
        page.denied_hosts.retain(|host| !mask.is_part_of(host));
        let row_count = page.reading.row_count();
        let members = page.reading.take_members().into_iter();
        // A sitemap is no page that links to it.
        let found_on = request.found_on.as_ref().filter(|_| request.depth > 0);
        Item {
            url: mask.text(request.url.to_string()),
            final_url: mask.text(page.visit.final_url.into()),
            status: page.visit.status,
            depth: request.depth,
            found_on: found_on.map(|url| mask.text(url.to_string())),
            fetched_at: clock::iso(page.fetched_at),
            content_type: page.content_type.map(|text| mask.text(text)),
            title: page.reading.title.map(|text| mask.text(text)),
            truncated: page.is_truncated,
            past_end: page.is_past_end,
            rendered: page.is_rendered,
            cached: page.is_cached,
            denied_hosts: page.denied_hosts,
            failure: page.visit.failure.map(|failure| mask.failure(failure)),
            attempts: has_retries.then_some(page.visit.attempts),
            extracts: members.map(|(name, it)| (name, it.masked(mask))).collect(),
            file: page.file,
            row_count,
        }
    }

    pub fn facts(&self) -> Facts {
        let status = if self.past_end {
            PAST_END_STATUS
        } else {
            self.status
        };
        Facts {
            rows: self.row_count,
            ..Facts::of_response(&self.url, status, self.failure.as_ref())
        }
    }
}
