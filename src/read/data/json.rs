//! A JSON document as compact text with an index of its values. Any value is a slice of that text, so copying it
//! is exact, and nothing here recurses.

use crate::base::json::quote;
use crate::base::json::string_length;
use std::borrow::Cow;

use serde::de::IgnoredAny;

use super::Error;
use super::{MAX_BYTES, MAX_DEPTH};

/// Values and keys in one document. The index takes 12 bytes for each.
const MAX_TOKENS: usize = 10_000_000;

#[derive(Debug)]
pub struct Json {
    text: String,
    /// Every value and key, in document order.
    tokens: Vec<Token>,
}

#[derive(Clone, Copy, Debug)]
struct Token {
    start: u32,
    end: u32,
    /// The first token that is not inside this one.
    after: u32,
}

/// A value in a document.
#[derive(Clone, Copy, Debug)]
pub struct Node<'a> {
    json: &'a Json,
    index: u32,
}

impl Json {
    /// Accepts what `JSON.parse` accepts. Strings are respelled with the fewest escapes.
    pub fn parse(source: &str) -> Result<Json, Error> {
        if source.len() > MAX_BYTES {
            return Err(Error::TooLarge);
        }
        serde_json::from_str::<IgnoredAny>(source)
            .map_err(|error| Error::NotJson(error.to_string()))?;

        let mut json = Json {
            text: String::with_capacity(source.len()),
            tokens: Vec::new(),
        };
        let (mut rest, mut open) = (source, Vec::new());
        while let Some(first) = rest.bytes().next() {
            let length = match first {
                b'"' => string_length(rest),
                b'-' | b'0'..=b'9' | b'a'..=b'z' => rest
                    .bytes()
                    .take_while(|b| !b",]} \t\r\n".contains(b))
                    .count(),
                _ => 1,
            };
            let (token, start) = (&rest[..length], json.text.len() as u32);
            rest = &rest[length..];
            match first {
                b' ' | b'\t' | b'\r' | b'\n' => continue,
                b'"' if token.contains("\\u") || token.contains("\\/") => {
                    json.text += &quote(&unquote(token))
                }
                _ => json.text += token,
            }
            let (end, count) = (json.text.len() as u32, json.tokens.len());
            match first {
                b',' | b':' => {}
                b']' | b'}' => {
                    if let Some(container) = open
                        .pop()
                        .and_then(|index: usize| json.tokens.get_mut(index))
                    {
                        (container.end, container.after) = (end, count as u32);
                    }
                }
                _ => json.tokens.push(Token {
                    start,
                    end,
                    after: count as u32 + 1,
                }),
            }
            if json.tokens.len() > MAX_TOKENS {
                return Err(Error::TooMany {
                    what: "values",
                    most: MAX_TOKENS,
                });
            }
            if matches!(first, b'[' | b'{') {
                open.push(count);
                if open.len() > MAX_DEPTH {
                    return Err(Error::TooDeep);
                }
            }
        }
        Ok(json)
    }

    /// The array of documents that have each passed the limits already.
    pub fn array(items: impl Iterator<Item = Json>) -> Json {
        let mut array = Json {
            text: "[".to_owned(),
            tokens: vec![Token {
                start: 0,
                end: 0,
                after: 0,
            }],
        };
        for item in items {
            array.text += if array.tokens.len() > 1 { "," } else { "" };
            let (offset, before) = (array.text.len() as u32, array.tokens.len() as u32);
            let moved = |t: &Token| Token {
                start: t.start + offset,
                end: t.end + offset,
                after: t.after + before,
            };
            array.tokens.extend(item.tokens.iter().map(moved));
            array.text += &item.text;
        }
        array.text += "]";
        array.tokens[0] = Token {
            start: 0,
            end: array.text.len() as u32,
            after: array.tokens.len() as u32,
        };
        array
    }

    pub fn root(&self) -> Node<'_> {
        Node {
            json: self,
            index: 0,
        }
    }

    pub fn into_text(self) -> String {
        self.text
    }
}

impl<'a> Node<'a> {
    pub fn text(self) -> &'a str {
        let token = self.token();
        &self.json.text[token.start as usize..token.end as usize]
    }

    pub fn is_array(self) -> bool {
        self.text().starts_with('[')
    }

    pub fn is_object(self) -> bool {
        self.text().starts_with('{')
    }

    pub fn is_string(self) -> bool {
        self.text().starts_with('"')
    }

    pub fn as_str(self) -> Option<Cow<'a, str>> {
        self.is_string().then(|| unquote(self.text()))
    }

    /// An array's items or an object's values.
    pub fn values(self) -> impl Iterator<Item = Node<'a>> {
        let keys = usize::from(self.is_object());
        self.children().skip(keys).step_by(1 + keys)
    }

    /// An object's keys, each with its value.
    pub fn entries(self) -> impl Iterator<Item = (Node<'a>, Node<'a>)> {
        let mut children = self
            .children()
            .take(if self.is_object() { usize::MAX } else { 0 });
        std::iter::from_fn(move || children.next().zip(children.next()))
    }

    /// The value at a key or an array index. Of two equal keys the last counts, as in JavaScript.
    pub fn get(self, key: &str) -> Option<Node<'a>> {
        if self.is_array() {
            let is_index = key == "0" || !key.starts_with(['0', '+']);
            return self.children().nth(key.parse().ok().filter(|_| is_index)?);
        }
        // All strings are spelled one way, so their texts can be compared.
        let key = self.is_object().then(|| quote(key))?;
        self.entries()
            .filter(|(name, _)| name.text() == key)
            .last()
            .map(|(_, value)| value)
    }

    /// Where the value comes in its document, and where its last descendant ends.
    pub fn span(self) -> std::ops::Range<u32> {
        self.index..self.token().after
    }

    fn children(self) -> impl Iterator<Item = Node<'a>> {
        let (mut index, end) = (self.index + 1, self.token().after);
        std::iter::from_fn(move || {
            let child = (index < end).then_some(Node { index, ..self })?;
            index = child.token().after;
            Some(child)
        })
    }

    fn token(self) -> Token {
        self.json.tokens[self.index as usize]
    }
}

fn unquote(string: &str) -> Cow<'_, str> {
    if string.contains('\\') {
        Cow::Owned(serde_json::from_str(&repair_surrogates(string)).unwrap_or_default())
    } else {
        Cow::Borrowed(&string[1..string.len() - 1])
    }
}

/// Replaces each escape of half a surrogate pair with U+FFFD. JavaScript makes them when it cuts a string, and
/// strict JSON readers refuse the whole text for one.
pub fn repair_surrogates(json: &str) -> Cow<'_, str> {
    let unit_at =
        |at: usize| u16::from_str_radix(json.get(at..at + 6)?.strip_prefix("\\u")?, 16).ok();
    let (mut repaired, mut at) = (Cow::Borrowed(json), 0);
    while let Some(offset) = json.get(at..).and_then(|rest| rest.find('\\')) {
        at += offset;
        at += match unit_at(at) {
            Some(0xd800..0xdc00) if matches!(unit_at(at + 6), Some(0xdc00..0xe000)) => 12,
            Some(0xd800..0xe000) => {
                repaired.to_mut().replace_range(at..at + 6, "\\ufffd");
                6
            }
            _ => 2,
        };
    }
    repaired
}

#[cfg(test)]
mod tests {
    use super::*;

    fn compact(source: &str) -> Result<String, Error> {
        Json::parse(source).map(Json::into_text)
    }

    #[test]
    fn keys_keep_their_order_and_numbers_their_spelling() {
        let source = "{ \"z\": 1.10,\n \"2\": [1e999, -0, 12345678901234567890123],\t\"a\": {\"\": \" , \"} }";
        assert_eq!(
            compact(source).unwrap(),
            r#"{"z":1.10,"2":[1e999,-0,12345678901234567890123],"a":{"":" , "}}"#
        );
    }

    #[test]
    fn strings_lose_needless_escapes_and_half_pairs() {
        let source = r#"["\u00fc\/\u000a", "\ud83d\udd2a", "\ud83d", "\udd2a\ud83d\ud83d\udd2a", "\\ud83d"]"#;
        assert_eq!(
            compact(source).unwrap(),
            r#"["ü/\n","🔪","�","��🔪","\\ud83d"]"#
        );
    }

    #[test]
    fn what_is_not_json_is_refused() {
        for source in [
            "",
            "{",
            "[1,]",
            "01",
            "{\"a\":1} x",
            "\"a\nb\"",
            "'a'",
            "NaN",
            "\"\\u12\"",
        ] {
            assert!(
                matches!(compact(source), Err(Error::NotJson(_))),
                "{source}"
            );
        }
    }

    #[test]
    fn nesting_has_a_limit() {
        let nested = |depth| "[".repeat(depth) + &"]".repeat(depth);
        assert_eq!(compact(&nested(MAX_DEPTH)), Ok(nested(MAX_DEPTH)));
        assert_eq!(compact(&nested(MAX_DEPTH + 1)), Err(Error::TooDeep));
        assert_eq!(compact(&nested(200_000)), Err(Error::TooDeep));
    }

    #[test]
    fn the_last_of_two_equal_keys_counts() {
        let json = Json::parse(r#"{"a": 1, "\u0061": [5, 6]}"#).unwrap();
        let list = json.root().get("a").unwrap();
        assert_eq!(
            ["1", "01", "+1", "2"].map(|key| list.get(key).map(Node::text)),
            [Some("6"), None, None, None]
        );
    }
}
