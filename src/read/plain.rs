//! The Markdown of a response that is no HTML.

use super::{Document, Syntax};

/// Plain text and Markdown are their own, and JSON is a code block. Anything else has none.
pub fn markdown(document: &Document) -> Option<String> {
    match document.syntax {
        Syntax::Text => Some(document.text.clone()),
        Syntax::Json => {
            // A fence ends only at a run of backticks that is as long as itself.
            let longest_run = document
                .text
                .split(|c| c != '`')
                .map(str::len)
                .max()
                .unwrap_or(0);
            let fence = "`".repeat(longest_run.max(2) + 1);
            Some(format!("{fence}json\n{}\n{fence}", document.text.trim()))
        }
        _ => None,
    }
}
