//! What the browser delivers of one page. Reading the document, masking, and the page's item in the
//! results are left to `run`.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::base::Failure;
use crate::base::gaps::GapKind;
use crate::base::warnings::WarningKind;
use crate::job::browser::Page;
use crate::read::Document;
use crate::rules::policy::{AddressSpace, Host};

/// It has no `Debug`, as it may hold a secret.
#[derive(Default)]
pub struct LoadedPage {
    pub final_url: String,
    pub status: u16,
    pub failure: Option<Failure>,
    /// `None` if the page was blocked, or never gave a document.
    pub content: Option<PageContent>,
    pub captures: Vec<Captured>,
    pub denied_hosts: Vec<Host>,
    pub warnings: Vec<(WarningKind, String)>,
    pub shortfall: Option<Shortfall>,
    /// Where the page was before its steps, if it got so far.
    pub url_before_steps: Option<String>,
    /// It set out for `final_url`, which its crawl does not follow.
    pub has_left: bool,
    /// Where its last document came from.
    pub space: AddressSpace,
}

/// Why a page that has no error was still not read in full.
pub enum Shortfall {
    /// This step, by its name, ended while there was more.
    Click(String),
    Scroll,
    /// A request that scrolling set off has failed, or is still open.
    ScrollRequest,
    /// What was awaited never came, and one of the page's own requests was answered with this status.
    FailedRequest(u16),
    /// It shows no text, and one of its own requests was refused, broke off or is still open.
    Unanswered,
}

/// What was taken from the page's document.
pub struct PageContent {
    pub document: Document,
    pub html: Option<Excerpt>,
    /// A PNG in base64.
    pub screenshot: Option<String>,
    /// For each of the page's `fields`, the value of each match.
    pub fields: Vec<Vec<Option<Excerpt>>>,
    /// Whether any of the texts above was cut at its limit.
    pub is_truncated: bool,
}

/// A text, or as much of it as its limit allows. It is cut in the page, and masked only later: a
/// page must never be told a secret that is not meant for it.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Excerpt {
    pub text: String,
    pub is_cut: bool,
}

/// A response that `capture` asked for. It was masked as it arrived, before it was cut.
#[derive(Serialize)]
pub struct Captured {
    pub url: String,
    pub status: u16,
    pub body: String,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub truncated: bool,
}

impl LoadedPage {
    /// A page that got no response.
    pub fn failed(page: &Page, failure: Failure) -> LoadedPage {
        LoadedPage {
            final_url: page.requested.clone(),
            failure: Some(failure),
            ..LoadedPage::default()
        }
    }
}

impl Shortfall {
    pub fn gap_kind(&self) -> GapKind {
        match self {
            Shortfall::Click(_) | Shortfall::Scroll | Shortfall::ScrollRequest => GapKind::LeftOver,
            Shortfall::FailedRequest(_) | Shortfall::Unanswered => GapKind::PageFailed,
        }
    }
}

impl fmt::Display for Shortfall {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Shortfall::Click(step) => write!(
                f,
                "{step} ended while there was more. Raise repeat, or run the job again if the \
                 page's request failed."
            ),
            Shortfall::FailedRequest(status) => write!(
                f,
                "its content never came, and a request of its own was answered with {status}. Run the \
                 job again when the site is well."
            ),
            Shortfall::Unanswered => f.write_str(
                "it stayed blank, and a request of its own failed or had no answer after 10 s. Run \
                 the job again, or wait longer with waitForSelector.",
            ),
            Shortfall::ScrollRequest => f.write_str(
                "a request that scrolling set off failed or had no answer in time. Run the job \
                 again, or read the API that the page calls.",
            ),
            Shortfall::Scroll => f.write_str(
                "scrolling ended after 10 s while rows were still coming. Ask the site for a \
                 shorter list, or read the API that the page calls.",
            ),
        }
    }
}
