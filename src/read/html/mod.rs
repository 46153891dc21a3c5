//! A document in; links, rows, Markdown, scripts and forms out. Pure, and the same for a page as it
//! is served and as a browser has rendered it. Parsing, selectors and Markdown are libraries' work;
//! this module chooses what they work on, and keeps a page's cost within limits.

mod form;
mod links;
mod markdown;
mod page;
mod parser;
pub mod rows;
mod scripts;
mod selector;
mod text;

pub use form::{Form, Submission};
pub use links::Follow;
pub use page::{Error, Page};
pub use scripts::Nuxt;
pub use selector::Selector;
