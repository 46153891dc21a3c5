//! Helpers for messages to people: suggestions for typos, and safe quoting of text from outside.
//! Decoding bytes into text is left to `net::text`.

use std::borrow::Cow;

/// "; did you mean X?" for the closest of `known`, or nothing when none is close.
pub fn did_you_mean<'a>(typed: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let typed = typed.trim().to_lowercase();
    // The distance takes quadratic time, and no known word is this long.
    if typed.len() > 64 {
        return String::new();
    }
    let closest = known
        .into_iter()
        .map(|word| {
            (
                edit_distance(typed.as_bytes(), word.to_lowercase().as_bytes()),
                word,
            )
        })
        .min();
    match closest {
        Some((distance, word)) if distance <= word.len().div_ceil(3) => {
            format!("; did you mean {word}?")
        }
        _ => String::new(),
    }
}

/// Counts the insertions, deletions, replacements and swaps of neighbours that turn one word into
/// the other (the Damerau-Levenshtein distance).
fn edit_distance(from: &[u8], to: &[u8]) -> usize {
    let mut rows: Vec<Vec<usize>> = vec![(0..=to.len()).collect()];
    for i in 0..from.len() {
        let mut row = vec![i + 1];
        for j in 0..to.len() {
            let mut best = (rows[i][j] + usize::from(from[i] != to[j]))
                .min(rows[i][j + 1] + 1)
                .min(row[j] + 1);
            if i > 0 && j > 0 && from[i] == to[j - 1] && from[i - 1] == to[j] {
                best = best.min(rows[i - 1][j - 1] + 1);
            }
            row.push(best);
        }
        rows.push(row);
    }
    rows[from.len()][to.len()]
}

/// Escapes control characters and direction overrides, so that the text is safe to print on a
/// terminal.
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(steers_terminal) {
        return text.into();
    }
    let mut escaped = String::new();
    for c in text.chars() {
        if steers_terminal(c) {
            escaped.extend(c.escape_default());
        } else {
            escaped.push(c);
        }
    }
    escaped.into()
}

fn steers_terminal(c: char) -> bool {
    c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// The start of a value that may be of any length, for quoting in a message.
pub fn excerpt(text: &str) -> String {
    match text.char_indices().nth(80) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn suggests_only_near_words() {
        let known = ["submit", "start", "allowlist", "url"];
        assert_eq!(did_you_mean("sumbit", known), "; did you mean submit?");
        assert_eq!(
            did_you_mean("allowList ", known),
            "; did you mean allowlist?"
        );
        assert_eq!(did_you_mean("ulr", known), "; did you mean url?");
        assert_eq!(did_you_mean("colour", known), "");
    }

    #[test]
    fn escape_sequences_are_spelled_out() {
        assert_eq!(printable("a\x1b[2J\né\u{202e}"), "a\\u{1b}[2J\\né\\u{202e}");
    }
}
