//! Turns what was read of a page into the findings of its item. Crawls and browser batches share this.
//! Whether the page itself has failed is left to them, as their rules differ.

use super::Context;
use crate::base::Failure;
use crate::base::gaps::{Finding, Gap, GapKind};
use crate::read::Reading;
use crate::results::gaps::failed_page_detail;
use std::mem;

impl Context {
    /// Takes out a reading's gaps and searches, and tells its warnings. `page` is what they call the page.
    pub fn take_findings(&self, page: &str, reading: &mut Reading) -> Vec<Finding> {
        for (kind, warning) in reading.warnings.drain(..) {
            self.warn(kind, format!("{page}: {warning}"));
        }
        let mut findings = Vec::new();
        for (kind, cause) in mem::take(&mut reading.gaps) {
            findings.push(Finding::Gap(self.gap(kind, format!("{page} {cause}"))));
        }
        for (search, has_matched) in reading.searches.drain(..) {
            findings.push(Finding::of_search(search, has_matched));
        }
        if let Some((count, first)) = reading.unconverted.take() {
            findings.push(Finding::Unconverted(
                count,
                self.safe_message(&format!("{page}: {first}")),
            ));
        }
        findings
    }

    /// A gap whose detail may quote a page, and so a secret or a control character.
    pub fn gap(&self, kind: GapKind, detail: impl AsRef<str>) -> Gap {
        Gap::new(kind, self.safe_message(detail.as_ref()))
    }

    /// The detail for a page that has an error or a bad status.
    pub fn failed_page(&self, page: &str, status: u16, failure: Option<&Failure>) -> String {
        let error = failure.map(|failure| failure.detail.as_str());
        self.safe_message(&failed_page_detail(page, status, error))
    }
}
