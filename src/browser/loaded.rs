//! What the browser delivers of one page. Reading the document, masking, and the page's item in the
//! results are left to `run`.

use serde::{Deserialize, Serialize};

use crate::base::Failure;
use crate::base::warnings::WarningKind;
use crate::job::browser::Page;
use crate::read::Document;
use crate::rules::policy::Host;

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
    /// The name of a repeated click that ended while its element could still be clicked.
    pub unfinished_click: Option<String>,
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
