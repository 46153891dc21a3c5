//! Reads HTML: its title, metadata, links, rows, main content, scripts and forms. This module is the Cargo feature
//! `crawl`'s part of reading. Parsing, matching selectors and writing Markdown are left to
//! libraries; we choose what they work on, and keep a page's cost within limits.

mod content;
mod form;
mod formula;
mod grid;
mod headline;
mod links;
mod markdown;
mod metadata;
mod page;
mod parser;
mod picture;
mod row_index;
mod rows;
mod scripts;
mod selector;
mod sink;
mod streamed;
mod suggest;
mod table_rows;
mod text;
mod visibility;
mod withheld;
mod xml;

pub use form::{Form, Submission};
pub use page::{Error, Page};
pub use selector::Selector;

use super::reading::Markup;
use super::recipe::RowSource;
use super::{Document, Extract, Recipe};
use crate::base::ItemError;
use crate::base::cancel::Cancel;

/// Parses the document once, and takes from it all that the recipe asks for.
pub fn read_markup(
    recipe: &Recipe,
    document: &Document,
    cancel: &Cancel,
) -> Result<Markup, ItemError> {
    let page = match Page::of(document, cancel) {
        Err(why @ Error::BrokenXml(_)) => {
            let broken = Some(why.to_string());
            return Ok(Markup {
                broken,
                ..Markup::default()
            });
        }
        parsed => parsed?,
    };
    let mut markup = Markup {
        title: page.title()?,
        language: page.language(),
        scripting: page.scripting()?,
        has_links: page.has_links(),
        only_refreshes_to: page.only_refreshes_to()?,
        is_nofollow: page.is_nofollow(),
        ..Markup::default()
    };
    markup.links_to_follow = page.links_to_follow(&recipe.follow, &mut markup.follow_searches)?;
    if let Some(signs) = &recipe.session {
        markup.session = page.session_clues(signs)?;
    }
    if recipe.has(Extract::Links) {
        markup.all_links = page.links()?;
    }
    if let Some(rows) = recipe.rows_on(&document.url) {
        match &rows.source {
            RowSource::Elements { each, fields } => {
                markup.rows = page.rows(each.as_ref(), &rows.columns, fields)?
            }
            RowSource::Tables { tables, fields } => {
                markup.rows = page.table_rows(rows, tables, fields)?
            }
            RowSource::Data { .. } => {}
        }
    }
    if recipe.has(Extract::Inspection) {
        markup.suggestions = page.suggestions()?;
    }
    if !document.syntax.is_html() {
        return Ok(markup);
    }
    if document.payloads.is_none() {
        markup.payloads = page.payloads(recipe.datasets())?;
    }
    if recipe.has(Extract::Metadata) {
        markup.metadata = Some(page.metadata()?);
    }
    // This comes last, because it edits the page.
    if recipe.has(Extract::Markdown) {
        markup.markdown = page.into_markdown(recipe.main.as_ref())?;
    }
    Ok(markup)
}
