//! What was read from one document. Nothing in it is masked yet.

use super::inspection::Suggestions;
use super::{Metadata, Payloads, Source, Table, Value};
use crate::base::Failure;
use crate::base::gaps::{GapKind, Search};
use crate::base::warnings::WarningKind;
use std::collections::{BTreeMap, BTreeSet};
use url::Url;

/// The default is that of a page that was not read.
#[derive(Default)]
pub struct Reading {
    pub title: Option<String>,
    /// By their names in an item. What the page lacks is `null`, or an empty list.
    pub extracts: BTreeMap<&'static str, Value>,
    /// `None` unless the recipe has `rows`.
    pub rows: Option<Table>,
    /// For each row, the page that it opens. Empty unless the recipe has `open`.
    pub row_links: Vec<Option<Url>>,
    /// The value of `{page}` for the next page, as JSON, if `paging` finds one.
    pub cursor: Option<String>,
    /// How many texts were no number or no date, and the first of them in words.
    pub unconverted: Option<(usize, String)>,
    /// The links to follow, in the page's order. Whether they are in scope is the crawl's to say.
    pub links: Vec<(Source, Url)>,
    /// Where the page leads if all that it does is to refresh.
    pub only_refreshes_to: Option<Url>,
    pub scripting: Scripting,
    /// Whether the page has any link, followed or not.
    pub has_links: bool,
    /// Whether its links are left out of `links` because it says `nofollow`.
    pub is_nofollow: bool,
    /// Empty unless the recipe has a session.
    pub session: SessionClues,
    pub warnings: Vec<(WarningKind, String)>,
    /// What is missing from the page, each as the rest of a sentence that begins with the page's name.
    pub gaps: BTreeMap<GapKind, String>,
    /// What the page was searched for, and whether that matched.
    pub searches: Vec<(Search, bool)>,
    /// Why the page is not the JSON that the recipe reads, if it is not. Whether it had to be is the
    /// crawl's to say.
    pub unexpected: Option<String>,
    /// The page is past a limit, so nothing was made of its elements.
    pub failure: Option<Failure>,
    /// The page names a Nuxt payload file that the document lacks. The loader should add it, and
    /// read the document again.
    pub missing_file: Option<Url>,
}

/// The part of a reading that comes from parsing HTML.
#[derive(Default)]
pub struct Markup {
    pub title: Option<String>,
    pub markdown: Option<String>,
    pub metadata: Option<Metadata>,
    pub suggestions: Suggestions,
    pub language: Option<String>,
    /// Why it is not well-formed, if it is XML.
    pub broken: Option<String>,
    /// For the extract `links`.
    pub all_links: Vec<Url>,
    pub links_to_follow: Vec<Url>,
    pub follow_searches: Vec<(Search, bool)>,
    pub scripting: Scripting,
    pub has_links: bool,
    pub only_refreshes_to: Option<Url>,
    pub session: SessionClues,
    /// Whether a robots `<meta>` says not to follow its links.
    pub is_nofollow: bool,
    pub rows: Table,
    pub payloads: Payloads,
}

/// What part scripts play in a page as it was served.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Scripting {
    #[default]
    None,
    /// It runs a script, and has content without it.
    BesideContent,
    /// It runs a script, and shows next to nothing without it.
    DrawsPage,
}

/// What a page shows of whether its reader is logged in.
#[derive(Default)]
pub struct SessionClues {
    /// If it is not, the rest is empty and says nothing.
    pub is_html: bool,
    /// Whether `login.success` has a match. Then the rest is empty.
    pub has_success: bool,
    /// The forms with which it may be asking for a login.
    pub forms: Vec<FormOutline>,
    /// Whether it has such an input, in a form or outside any.
    pub asks_for_password: bool,
    pub links_to_login: bool,
}

/// Enough of a form to know it again on another page.
#[derive(Clone, Debug)]
pub struct FormOutline {
    pub action: Option<Url>,
    /// The names of all its controls.
    pub names: BTreeSet<String>,
    /// The names of the inputs that a person types into. Hidden ones differ from page to page.
    pub typed_names: BTreeSet<String>,
}

impl Reading {
    pub fn row_count(&self) -> usize {
        self.rows.as_ref().map_or(0, |table| table.rows.len())
    }

    /// Whether a row has something in it. A page may send its rows empty, for a script to fill.
    pub fn has_filled_row(&self) -> bool {
        let rows = self.rows.iter().flat_map(|table| &table.rows);
        rows.flat_map(|row| &row.0)
            .any(|(_, value)| !value.is_blank())
    }

    /// Takes out the extracts and the rows, by their names in an item.
    pub fn take_members(&mut self) -> BTreeMap<&'static str, Value> {
        let mut members = std::mem::take(&mut self.extracts);
        if let Some(table) = self.rows.take() {
            members.insert("rows", Value::Table(table));
        }
        members
    }
}
