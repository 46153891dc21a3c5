//! A browser page's item in the results: its document is read, and all that it shows is masked.

use std::cell::Cell;
use std::collections::BTreeMap;

use serde::{Serialize, Serializer};
use serde_json::value::{RawValue, to_raw_value};
use url::Url;

use crate::base::gaps::Finding;
use crate::base::json::OrderedObject;
use crate::base::text::{excerpt, printable};
use crate::base::{ErrorName, Failure, Halt};
use crate::browser::{Captured, Excerpt, LoadedPage, PageContent};
use crate::job::browser::{Field, Page};
use crate::read::{Extract, Value, read};
use crate::results::gaps::failed_page_detail;
use crate::results::tally::Facts;
use crate::rules::policy::Host;
use crate::rules::secret::Mask;
use crate::run::Context;

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct PageResult {
    id: String,
    url: String,
    pub final_url: String,
    pub status: u16,
    pub captures: Captures,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    denied_hosts: Vec<Host>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub truncated: bool,
    #[serde(flatten)]
    pub failure: Option<Failure>,
    #[serde(flatten)]
    pub extracts: BTreeMap<&'static str, Box<RawValue>>,
    #[serde(skip)]
    row_count: usize,
    #[serde(skip)]
    findings: Vec<Finding>,
    /// The site that answered last, which a redirect may have led to.
    #[serde(skip)]
    pub site_reached: Option<Host>,
}

/// They can be serialized only once: each is freed as soon as it is written, so that fifty bodies
/// are not in memory twice.
#[derive(Default)]
pub struct Captures(Cell<Vec<Captured>>);

impl PageResult {
    /// A page that was not loaded.
    pub fn failed(page: &Page, failure: Failure) -> PageResult {
        PageResult {
            id: page.id.clone(),
            url: page.requested.clone(),
            final_url: page.requested.clone(),
            failure: Some(failure),
            ..PageResult::default()
        }
    }

    pub fn read(page: &Page, mut loaded: LoadedPage, context: &Context) -> Result<Self, Halt> {
        let mask = context.secrets.mask();
        loaded.denied_hosts.retain(|host| !mask.is_part_of(host));
        let last_url = Url::parse(&loaded.final_url)
            .ok()
            .filter(|_| loaded.status != 0);
        let mut result = PageResult {
            site_reached: last_url
                .and_then(|url| Host::of(&url))
                .map(|(site, _)| site),
            id: page.id.clone(),
            url: page.requested.clone(),
            final_url: mask.text(loaded.final_url),
            status: loaded.status,
            captures: Captures(Cell::new(loaded.captures)),
            denied_hosts: loaded.denied_hosts,
            failure: loaded.failure.map(|failure| mask.failure(failure)),
            ..PageResult::default()
        };
        let name = format!("page {}", page.id);
        for (kind, warning) in loaded.warnings {
            context.warn(kind, format!("{name}: {warning}"));
        }
        if let Some(content) = loaded.content {
            result.add_content(page, content, context)?;
        }
        if let Some(shortfall) = loaded.shortfall {
            let message = format!("{name}: {shortfall}");
            context.warn("shortfall", &message);
            let gap = context.gap(shortfall.gap_kind(), message);
            result.findings.push(Finding::Gap(gap));
        }
        Ok(result)
    }

    /// Only a batch that `can_have_gaps` has findings.
    pub fn facts(&self, can_have_gaps: bool) -> Facts {
        let mut facts = Facts::of_response(&self.id, self.status, self.failure.as_ref());
        facts.rows = self.row_count;
        if !can_have_gaps {
            return facts;
        }
        facts.findings = self.findings.clone();
        // The gap `stopped` stands for all the pages of a canceled job.
        let is_canceled = self
            .failure
            .as_ref()
            .is_some_and(|it| it.name == ErrorName::Canceled);
        if (self.failure.is_some() || self.status >= 400) && !is_canceled {
            let name = format!("page {}", excerpt(&self.id));
            let error = self.failure.as_ref().map(|it| it.detail.as_str());
            let detail = failed_page_detail(&name, self.status, error);
            facts
                .findings
                .push(Finding::FailedPage(printable(&detail).into_owned()));
            // A page that failed says nothing of a selector.
            facts
                .findings
                .retain(|it| !matches!(it, Finding::Missed(_)));
        }
        facts
    }

    fn add_content(
        &mut self,
        page: &Page,
        content: PageContent,
        context: &Context,
    ) -> Result<(), Halt> {
        let mask = context.secrets.mask();
        self.truncated = content.is_truncated;
        let mut reading = read(&page.recipe, &content.document, mask, &context.cancel)?;
        self.findings = context.take_findings(&format!("page {}", page.id), &mut reading);
        self.row_count = reading.row_count();
        if let Some(too_large) = reading.failure.take() {
            self.failure.get_or_insert(too_large);
        }
        for (name, value) in reading.take_members() {
            self.add(name, &value.masked(mask))?;
        }
        if page.recipe.has(Extract::Html) {
            self.add(Extract::Html.name(), &masked(content.html, mask))?;
        }
        if page.recipe.has(Extract::Screenshot) {
            self.add(Extract::Screenshot.name(), &content.screenshot)?;
        }
        if let Some(fields) = &page.fields {
            self.add("fields", &field_values(fields, content.fields, mask)?)?;
        }
        Ok(())
    }

    fn add(&mut self, name: &'static str, value: &impl Serialize) -> serde_json::Result<()> {
        self.extracts.insert(name, to_raw_value(value)?);
        Ok(())
    }
}

/// A page with no document has no `matches` at all.
fn field_values(
    fields: &[Field],
    mut matches: Vec<Vec<Option<Excerpt>>>,
    mask: &Mask,
) -> serde_json::Result<OrderedObject<'static>> {
    matches.resize_with(fields.len(), Vec::new);
    let mut object = OrderedObject::default();
    for (field, found) in fields.iter().zip(matches) {
        let mut values = found.into_iter().map(|excerpt| masked(excerpt, mask));
        let value = match field.all {
            true => Value::List(values.collect()),
            false => values.next().unwrap_or(Value::Null),
        };
        object.push(&field.name, &value)?;
    }
    Ok(object)
}

fn masked(excerpt: Option<Excerpt>, mask: &Mask) -> Value {
    match excerpt {
        Some(Excerpt { text, is_cut: true }) => Value::Text(mask.cut_text(text)),
        Some(Excerpt { text, .. }) => Value::Text(mask.text(text)),
        None => Value::Null,
    }
}

impl Captures {
    pub fn take(&self) -> Vec<Captured> {
        self.0.take()
    }
}

impl Serialize for Captures {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.take())
    }
}
