//! JSON-LD as sites write it: with comments, CDATA wrappers, trailing commas, a last `;` and raw control characters.

use crate::base::json::string_length;
use std::fmt::Write;

use super::Error;
use super::Json;

/// Parses the text of one `application/ld+json` script.
pub fn parse(script: &str) -> Result<Json, Error> {
    Json::parse(script).or_else(|_| Json::parse(&repair(script)))
}

fn repair(script: &str) -> String {
    let (mut rest, mut json) = (script, String::with_capacity(script.len()));
    // `<!--` opens a comment if JSON is found outside it, and else a wrapper around the JSON.
    let mut wrapped = false;
    while let Some(first) = rest.chars().next() {
        let through = |end: &str| rest.find(end).map_or(rest.len(), |at| at + end.len());
        let length = if first == '"' {
            let length = string_length(rest);
            push_string(&mut json, &rest[..length]);
            length
        } else if rest.starts_with("//") {
            rest.find(['\n', '\r']).unwrap_or(rest.len())
        } else if rest.starts_with("/*") {
            through("*/")
        } else if let Some(inside) = rest.strip_prefix("<!--") {
            let comment = through("-->");
            wrapped |= json.is_empty() && !starts_json(&rest[comment..]) && starts_json(inside);
            if wrapped && json.is_empty() {
                "<!--".len()
            } else {
                comment
            }
        } else if let Some(marker) = ["<![CDATA[", "]]>", "-->"]
            .into_iter()
            .find(|marker| rest.starts_with(marker))
        {
            marker.len()
        } else {
            match first {
                ']' | '}' if json.ends_with(',') => {
                    json.replace_range(json.len() - 1.., &rest[..1])
                }
                // One space stays between two words, which must not become one.
                _ if is_blank(first) && json.ends_with(char::is_alphanumeric) => json.push(' '),
                _ if is_blank(first) => {}
                _ => json.push(first),
            }
            first.len_utf8()
        };
        rest = &rest[length..];
    }
    json.truncate(json.trim_end_matches(';').len());
    json
}

fn starts_json(text: &str) -> bool {
    text.trim_start_matches(is_blank).starts_with(['{', '['])
}

fn is_blank(c: char) -> bool {
    c.is_whitespace() || c.is_control() || c == '\u{feff}'
}

fn push_string(json: &mut String, string: &str) {
    for c in string.chars() {
        if c < ' ' {
            let _ = write!(json, "\\u{:04x}", u32::from(c));
        } else {
            json.push(c);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn common_faults_are_repaired() {
        for script in [
            r#"<!-- {"a": [1]} -->"#,
            "<!--\n{\"a\": [1]}\n//-->",
            r#"<!-- by a [plugin] --> {"a": <!-- one --> [1]} <!-- end -->"#,
            r#"<!-- {"old": 0} --> {"a": [1]}"#,
            r#"<![CDATA[{"a": [1]}]]>"#,
            "// <![CDATA[\r\n{\"a\": /* \" */ [1]} // ]]>",
            "\u{feff}{\"a\":\u{a0}[1, ], /* last */ } ;\n",
        ] {
            assert_eq!(
                parse(script).map(Json::into_text).as_deref(),
                Ok(r#"{"a":[1]}"#),
                "{script}"
            );
        }
    }

    #[test]
    fn strings_keep_what_looks_like_a_fault() {
        let repaired = parse("[\"https://a/*b*/,]\", \"<!-- \\\" ]]>;\", \"x\ty\n\",]").unwrap();
        assert_eq!(
            repaired.into_text(),
            r#"["https://a/*b*/,]","<!-- \" ]]>;","x\ty\n"]"#
        );
    }

    #[test]
    fn the_rest_is_refused() {
        for script in [
            "",
            "<!-- nothing -->",
            "{a: 1}",
            "[1 2]",
            "{} {}",
            "[\"open",
            "[\"\\é",
        ] {
            assert!(parse(script).is_err(), "{script}");
        }
    }
}
