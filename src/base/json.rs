//! Small helpers for JSON as text.

/// The length of the JSON string that starts the text, quotes included; all of the text if it is not closed.
pub fn string_length(text: &str) -> usize {
    let mut at = 1;
    while let Some(&byte) = text.as_bytes().get(at) {
        match byte {
            b'"' => return at + 1,
            b'\\' => at += 2,
            _ => at += 1,
        }
    }
    text.len()
}

pub fn quote(text: &str) -> String {
    serde_json::to_string(text).unwrap_or_default()
}
