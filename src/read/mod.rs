//! Turns a page into what a job asked for. All of it is pure: loading the page, masking secrets and
//! storing the result are left to the rooms above.
//!
//! ```text
//! Request --a loader--> Document --read(Recipe)--> Reading
//!    ^                                               | title, extracts, rows
//!    '------------------- links ---------------------'
//! ```

mod column_names;
pub mod data;
#[cfg_attr(not(feature = "crawl"), path = "without_dates.rs")]
mod date;
mod directives;
mod document;
mod filter;
#[cfg_attr(not(feature = "crawl"), path = "without_html.rs")]
pub mod html;
mod identity;
mod inspection;
mod metadata;
mod number;
mod plain;
mod reader;
mod reading;
pub mod recipe;
mod request;
mod row_reader;
mod rows;
#[cfg(feature = "crawl")]
pub mod sitemap;
mod value;
mod views;

pub use column_names::MAX_COLUMNS;
pub use date::DateFormat;
pub use document::{Document, Payload, Payloads, Syntax};
pub use filter::{Conversion, Filters};
pub use identity::page_identity;
pub use metadata::Metadata;
pub use reader::read;
pub use reading::{FormOutline, Reading, Scripting, SessionClues};
pub use recipe::{Dataset, Extract, Recipe};
pub use request::{Purpose, Request, Series, Source, leads_to, normalized};
pub use value::{Row, Table, Value};
pub use views::{Motion, Views};

/// Whether this build has the Cargo feature `crawl`, without which it parses no HTML.
pub const HAS_HTML_PARSER: bool = cfg!(feature = "crawl");
