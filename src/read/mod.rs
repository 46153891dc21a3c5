//! Turns a page into what a job asked for. All of it is pure: loading the page, masking secrets and
//! storing the result are left to the rooms above.
//!
//! ```text
//! Request --a loader--> Document --read(Recipe)--> Reading
//!    ^                                               | title, extracts, rows
//!    '------------------- links ---------------------'
//! ```

pub mod data;
#[cfg(feature = "crawl")]
mod date;
mod directives;
mod document;
#[cfg_attr(not(feature = "crawl"), path = "without_html.rs")]
pub mod html;
mod identity;
mod metadata;
mod plain;
mod reader;
mod reading;
pub mod recipe;
mod request;
mod rows;
#[cfg(feature = "crawl")]
pub mod sitemap;
mod value;

pub use document::{Document, Payload, Payloads, Syntax};
pub use identity::page_identity;
pub use metadata::Metadata;
pub use reader::read;
pub use reading::{FormOutline, Reading, SessionClues};
pub use recipe::{Dataset, Extract, Recipe};
pub use request::{Purpose, Request, Source, leads_to, normalized};
pub use value::{Table, Value};

/// Whether this build has the Cargo feature `crawl`, without which it parses no HTML.
pub const HAS_HTML_PARSER: bool = cfg!(feature = "crawl");
