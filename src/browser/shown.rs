//! Takes the document as a tab shows it, which `shown.js` writes. It is what rows, Markdown and links
//! are read from.

use encoding_rs::{Encoding, UTF_8};
use serde::Deserialize;
use url::Url;

use super::PageContext;
use super::clock::PageTime;
use super::devtools::CallError;
use super::script::SHOWN;
use super::tab::Tab;
use crate::job::MAX_BODY_CHARS;
use crate::read::{Document, Payloads, Reading, Recipe, Syntax, read};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Shown {
    xml: String,
    pub is_cut: bool,
    encoding: String,
}

impl Shown {
    pub fn take(tab: &mut Tab, end: PageTime) -> Result<Shown, CallError> {
        tab.run(&SHOWN.call("shown", [MAX_BODY_CHARS]), end)
    }

    pub fn add_to(self, document: &mut Document) {
        document.syntax = Syntax::Html;
        document.encoding = Encoding::for_label(self.encoding.as_bytes()).unwrap_or(UTF_8);
        document.is_truncated |= self.is_cut;
        document.shown = Some(self.xml);
    }
}

/// Reads what the tab shows just now, without its embedded data.
pub fn read_now(
    tab: &mut Tab,
    recipe: &Recipe,
    context: &PageContext,
    end: PageTime,
) -> Result<Reading, CallError> {
    let shown = Shown::take(tab, end)?;
    let url = Url::parse(&tab.load.url).map_err(|_| CallError::PageEnded)?;
    let mut document = Document::empty(url, tab.load.status);
    document.payloads = Some(Payloads::default());
    shown.add_to(&mut document);
    Ok(read(
        recipe,
        &document,
        context.secrets.mask(),
        &context.cancel,
    )?)
}
