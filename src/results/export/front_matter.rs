//! A page's Markdown as a file: its `metadata` as YAML front matter, and then its text.

use crate::base::json::OrderedObject;
use serde_json::value::RawValue;

/// `None` if the item has no Markdown. Without `metadata`, there is no front matter.
pub fn markdown_file(item: &OrderedObject) -> Option<String> {
    let markdown = item.text("markdown")?;
    let mut file = String::new();
    if item.iter().any(|(name, _)| name == "metadata") {
        let metadata = item.object("metadata");
        let url = item.get("finalUrl").map(|url| ("url", url));
        let members = url
            .into_iter()
            .chain(metadata.iter().flat_map(OrderedObject::iter));
        file += "---\n";
        file.extend(members.filter_map(line));
        file += "---\n\n";
    }
    file += &markdown;
    if !markdown.is_empty() && !markdown.ends_with('\n') {
        file.push('\n');
    }
    Some(file)
}

/// A value is always quoted, so that no text of a page can be a key, a comment or the end. A hub
/// stores whatever a device uploads, so the name is checked too.
fn line((name, value): (&str, &RawValue)) -> Option<String> {
    let text: String = serde_json::from_str(value.get()).ok()?;
    let mut quoted = String::new();
    for c in text.chars() {
        match c {
            '"' | '\\' => quoted.extend(['\\', c]),
            // YAML forbids these, or takes them for line breaks.
            '\0'..' '
            | '\u{7f}'..='\u{9f}'
            | '\u{2028}'
            | '\u{2029}'
            | '\u{feff}'
            | '\u{fffe}'
            | '\u{ffff}' => {
                quoted += &format!("\\u{:04x}", u32::from(c));
            }
            c => quoted.push(c),
        }
    }
    let is_plain = name.bytes().all(|byte| byte.is_ascii_alphabetic());
    is_plain.then(|| format!("{name}: \"{quoted}\"\n"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_stay_text_and_missing_ones_are_left_out() {
        let file = |json| markdown_file(&OrderedObject::parse(json).unwrap());
        let item = r#"{"finalUrl": "u", "markdown": "text", "metadata": {"title": "a: \"b\"\n---\u0085", "author": null}}"#;
        let expected = "---\nurl: \"u\"\ntitle: \"a: \\\"b\\\"\\u000a---\\u0085\"\n---\n\ntext\n";
        assert_eq!(file(item).unwrap(), expected);
        assert_eq!(
            file(r#"{"finalUrl": "u", "markdown": "text"}"#).unwrap(),
            "text\n"
        );
        assert_eq!(file(r#"{"markdown": null}"#), None);
    }
}
