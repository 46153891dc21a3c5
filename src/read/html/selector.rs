//! A CSS selector that is known to be valid.

use super::row_index::Key;
use dom_query::Matcher;
use std::fmt;

/// The parser recurses at each bracket, and the matcher at each combinator.
const MAX_CHARS: usize = 2000;
const MAX_BRACKETS: usize = 64;
/// The matcher knows no `:scope`, so the element that is searched gets this attribute meanwhile.
pub(super) const SCOPE_MARK: &str = "si-agent-scope";

#[derive(Clone, Debug)]
pub struct Selector {
    pub(super) matcher: Matcher,
    pub(super) uses_scope: bool,
    /// Whether what the matcher learns of a page for one row also holds for the next. It does not where
    /// `:scope` may stand inside `:has()` or `:nth-child(… of …)`.
    pub(super) may_share_caches: bool,
    pub(super) key: Option<Key>,
    text: String,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Error {
    NotCss,
    TooComplex,
}

impl Selector {
    pub fn parse(text: &str) -> Result<Selector, Error> {
        if text.chars().count() > MAX_CHARS || text.matches(['(', '[', '{']).count() > MAX_BRACKETS
        {
            return Err(Error::TooComplex);
        }
        let marked = text.replace(":scope", &format!("[{SCOPE_MARK}]"));
        let lower_case = text.to_ascii_lowercase();
        let has_inner_selector = lower_case.contains(":has") || lower_case.contains(" of ");
        Ok(Selector {
            matcher: Matcher::new(&marked).map_err(|_| Error::NotCss)?,
            uses_scope: marked != text,
            may_share_caches: marked == text || !has_inner_selector,
            // The index has only what is inside a row.
            key: Key::of_selector(text).filter(|_| marked == text),
            text: text.to_owned(),
        })
    }

    /// As the job wrote it.
    pub fn as_str(&self) -> &str {
        &self.text
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Error::NotCss => f.write_str("must be a CSS selector, such as .price or a[rel=next]"),
            Error::TooComplex => {
                write!(
                    f,
                    "a selector has at most {MAX_CHARS} characters and {MAX_BRACKETS} brackets"
                )
            }
        }
    }
}
