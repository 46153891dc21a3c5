//! Reads JSON that people write, such as job files and settings, so that every error names the path
//! of its field. Which fields exist, and what they mean, is left to the callers.
//!
//! Values stay unparsed text until they are asked for, so what is ignored costs no memory.

use crate::base::json;
use crate::base::text::{did_you_mean, excerpt};
use serde::de::{Deserializer, IgnoredAny, SeqAccess, Visitor};
use serde_json::value::RawValue;
use std::borrow::Cow;
use std::fmt;
use std::ops::RangeInclusive;

/// What is wrong with a document, and where.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Invalid(pub String);

impl fmt::Display for Invalid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Invalid {}

/// A saved file's text: UTF-8, or what its byte-order mark declares.
pub fn text(bytes: &[u8]) -> Result<Cow<'_, str>, Invalid> {
    match encoding_rs::UTF_8.decode(bytes) {
        (text, _, false) => Ok(text),
        (_, encoding, true) => Err(Invalid(format!(
            "the text is not valid {}; save it as UTF-8",
            encoding.name()
        ))),
    }
}

/// One value of a document, still as JSON text, with its path such as `input.pages[0].url`.
pub struct Node<'a> {
    json: &'a str,
    path: String,
}

impl<'a> Node<'a> {
    /// Checks the syntax of a whole document, and returns its top value.
    pub fn root(text: &'a str) -> Result<Self, Invalid> {
        if text.trim().is_empty() {
            return Err(Invalid("it is empty; it must hold a JSON object".into()));
        }
        match serde_json::from_str::<&RawValue>(text) {
            Ok(raw) => Ok(Node {
                json: raw.get(),
                path: String::new(),
            }),
            Err(error) => Err(Invalid(format!(
                "not valid JSON: {error}{}",
                syntax_hint(text, &error)
            ))),
        }
    }

    /// The byte range of this value in `text`, which must be the text that was given to `root`.
    pub fn span_in(&self, text: &str) -> std::ops::Range<usize> {
        let start = self.json.as_ptr().addr() - text.as_ptr().addr();
        start..start + self.json.len()
    }

    /// An error that says that this value breaks `rule`.
    pub fn invalid(&self, rule: impl fmt::Display) -> Invalid {
        Invalid(if self.path.is_empty() {
            rule.to_string()
        } else {
            format!("{}: {rule}", self.path)
        })
    }

    /// As it is written.
    pub fn json(&self) -> &'a str {
        self.json
    }

    pub fn is_string(&self) -> bool {
        self.json.starts_with('"')
    }

    pub fn is_object(&self) -> bool {
        self.json.starts_with('{')
    }

    pub fn is_null(&self) -> bool {
        self.json == "null"
    }

    pub fn string(&self) -> Result<String, Invalid> {
        if !self.is_string() {
            return Err(self.must_be("a string"));
        }
        serde_json::from_str(self.json)
            .map_err(|_| self.invalid("holds half of a \\u surrogate pair"))
    }

    pub fn boolean(&self) -> Result<bool, Invalid> {
        self.json.parse().map_err(|_| self.must_be("true or false"))
    }

    pub fn number(&self) -> Result<f64, Invalid> {
        self.json.parse().map_err(|_| self.must_be("a number"))
    }

    pub fn number_in(&self, range: RangeInclusive<u32>) -> Result<f64, Invalid> {
        match self.number()? {
            number if number < f64::from(*range.start()) => {
                Err(self.invalid(format!("at least {}", range.start())))
            }
            number if number > f64::from(*range.end()) => {
                Err(self.invalid(format!("at most {}", range.end())))
            }
            number => Ok(number),
        }
    }

    pub fn whole_number_in(&self, range: RangeInclusive<u32>) -> Result<usize, Invalid> {
        let number = self.number_in(range)?;
        if number.fract() == 0.0 {
            Ok(number as usize)
        } else {
            Err(self.invalid("must be a whole number"))
        }
    }

    /// Reads a string that must be the name of one of `choices`, in any letter case.
    pub fn choice<T: Copy>(
        &self,
        choices: &[T],
        name: fn(T) -> &'static str,
    ) -> Result<T, Invalid> {
        choose(&self.string()?, choices, name).map_err(|rule| self.invalid(rule))
    }

    /// The first `keep` items of a list, and how many it has in all.
    pub fn items(&self, keep: usize) -> Result<(Vec<Node<'a>>, usize), Invalid> {
        let parsed = serde_json::Deserializer::from_str(self.json).deserialize_seq(Items(keep));
        let (items, count) = parsed.map_err(|_| self.must_be("a list"))?;
        let mut nodes = Vec::new();
        for (index, raw) in items.into_iter().enumerate() {
            nodes.push(Node {
                json: raw.get(),
                path: format!("{}[{index}]", self.path),
            });
        }
        Ok((nodes, count))
    }

    /// Every item of a list of at most `most`, each read by `read`.
    pub fn list<T>(
        &self,
        most: usize,
        read: impl FnMut(&Node<'a>) -> Result<T, Invalid>,
    ) -> Result<Vec<T>, Invalid> {
        match self.items(most)? {
            (_, count) if count > most => {
                Err(self.invalid(format!("at most {most} items, not {count}")))
            }
            (items, _) => items.iter().map(read).collect(),
        }
    }

    /// As `list`, but one string will do.
    pub fn one_or_list<T>(
        &self,
        most: usize,
        mut read: impl FnMut(&Node<'a>) -> Result<T, Invalid>,
    ) -> Result<Vec<T>, Invalid> {
        match self.json.as_bytes().first() {
            Some(b'"') => Ok(vec![read(self)?]),
            Some(b'[') => self.list(most, read),
            _ => Err(self.must_be("a string or a list")),
        }
    }

    /// An object's members in the order written.
    pub fn entries(&self) -> Result<Vec<(String, Node<'a>)>, Invalid> {
        if !self.is_object() {
            return Err(self.must_be("an object"));
        }
        let parsed = json::members(self.json);
        let mut entries: Vec<(String, Node)> = Vec::new();
        for (key, raw) in parsed.map_err(|error| self.invalid(error))? {
            let node = Node {
                json: raw.get(),
                path: self.child_path(&key),
            };
            if entries.iter().any(|(earlier, _)| *earlier == key) {
                return Err(node.invalid("is given twice; keep one"));
            }
            entries.push((key, node));
        }
        Ok(entries)
    }

    /// Reads an object whose fields are `known`. Other fields are no error here; see
    /// [`Object::unknown`].
    pub fn object(&self, known: &'static [&'static str]) -> Result<Object<'a>, Invalid> {
        Ok(Object {
            at: Node {
                json: self.json,
                path: self.path.clone(),
            },
            entries: self.entries()?,
            known,
        })
    }

    fn child_path(&self, key: &str) -> String {
        if self.path.is_empty() {
            excerpt(key)
        } else {
            format!("{}.{}", self.path, excerpt(key))
        }
    }

    fn must_be(&self, wanted: &str) -> Invalid {
        let found = match self.json.as_bytes().first() {
            Some(b'"') => "a string",
            Some(b'[') => "a list",
            Some(b'{') => "an object",
            Some(b't' | b'f' | b'n') => self.json,
            _ => "a number",
        };
        self.invalid(format!("must be {wanted}, not {found}"))
    }
}

/// The choice that `typed` names, whatever its letter case and the spaces around it.
pub fn choose<T: Copy>(
    typed: &str,
    choices: &[T],
    name: fn(T) -> &'static str,
) -> Result<T, Invalid> {
    choices
        .iter()
        .copied()
        .find(|&choice| name(choice).eq_ignore_ascii_case(typed.trim()))
        .ok_or_else(|| {
            let names: Vec<_> = choices.iter().map(|&choice| name(choice)).collect();
            Invalid(format!(
                "must be one of {}, not {:?}{}",
                names.join(", "),
                excerpt(typed),
                did_you_mean(typed, names.clone())
            ))
        })
}

/// serde_json says where the text went wrong; this says what people usually did there.
fn syntax_hint(text: &str, error: &serde_json::Error) -> &'static str {
    let line = text
        .split('\n')
        .nth(error.line().saturating_sub(1))
        .unwrap_or_default();
    let found = line
        .char_indices()
        .take_while(|(at, _)| *at < error.column())
        .last();
    match found.map(|(_, c)| c) {
        _ if error.is_eof() => "; the file seems cut short",
        _ if text.contains('\0') => "; UTF-16 needs a byte-order mark, or save the file as UTF-8",
        _ if error.to_string().starts_with("invalid escape") => "; write a backslash as \\\\",
        Some('\'' | '“' | '”' | '‘' | '’') => "; JSON takes only straight double quotes",
        Some('`') => "; take the Markdown fence away",
        Some('N' | 'I' | 'T' | 'F') => "; JSON's only bare words are true, false and null",
        Some('/' | '#') => "; JSON has no comments",
        Some(']' | '}') => "; look for a comma after the last item",
        Some('\u{a0}' | '\u{200b}' | '\u{feff}') => "; an invisible character stands there",
        _ => "",
    }
}

/// A JSON object with a fixed set of fields.
pub struct Object<'a> {
    at: Node<'a>,
    entries: Vec<(String, Node<'a>)>,
    known: &'static [&'static str],
}

impl<'a> Object<'a> {
    /// A field as written, even if it is `null`.
    pub fn written(&self, name: &str) -> Option<&Node<'a>> {
        debug_assert!(self.known.contains(&name));
        self.entries
            .iter()
            .find(|(key, _)| key == name)
            .map(|(_, node)| node)
    }

    /// An optional field, for which `null` means absent.
    pub fn given(&self, name: &str) -> Option<&Node<'a>> {
        self.written(name).filter(|node| !node.is_null())
    }

    /// As `given`, and reads it.
    pub fn get<T>(
        &self,
        name: &str,
        read: impl FnOnce(&Node<'a>) -> Result<T, Invalid>,
    ) -> Result<Option<T>, Invalid> {
        self.given(name).map(read).transpose()
    }

    /// A field that must be there. If it is missing, the error points out a likely typo.
    pub fn require(&self, name: &str) -> Result<&Node<'a>, Invalid> {
        self.written(name).ok_or_else(|| {
            let typo = self
                .unknown_entries()
                .find(|(key, _)| !did_you_mean(key, [name]).is_empty());
            let hint = typo.map(|(key, _)| format!(" ({key:?} is not read; did you mean {name}?)"));
            Invalid(format!(
                "{}: is required{}",
                self.at.child_path(name),
                hint.unwrap_or_default()
            ))
        })
    }

    /// Each field that we do not know, as `PATH: {what}`, with a suggestion where one is near.
    pub fn unknown<'s>(&'s self, what: &'s str) -> impl Iterator<Item = Invalid> + 's {
        let hint = |key: &str| did_you_mean(key, self.known.iter().copied());
        self.unknown_entries()
            .map(move |(key, node)| node.invalid(format!("{what}{}", hint(key))))
    }

    fn unknown_entries(&self) -> impl Iterator<Item = &(String, Node<'a>)> {
        self.entries
            .iter()
            .filter(|(key, _)| !self.known.contains(&key.as_str()))
    }
}

/// Keeps so many items of a list, and only counts the rest.
struct Items(usize);

impl<'de> Visitor<'de> for Items {
    type Value = (Vec<&'de RawValue>, usize);

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Self::Value, A::Error> {
        let mut items = Vec::new();
        while items.len() < self.0 {
            let Some(item) = list.next_element()? else {
                break;
            };
            items.push(item);
        }
        let mut count = items.len();
        while count >= self.0 && list.next_element::<IgnoredAny>()?.is_some() {
            count += 1;
        }
        Ok((items, count))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_syntax_error_names_its_likely_cause() {
        for (text, cause) in [
            ("{\"a\": [1,]}", "comma"),
            ("{\"a\": 1,\r\n}", "comma"),
            ("{“a”: 1}", "straight double quotes"),
            ("{'a': 1}", "straight double quotes"),
            ("// mine\n{}", "comments"),
            ("{\"a\": \"C:\\Users\"}", "backslash"),
            ("{\"a\": ", "cut short"),
            ("```json\n{}\n```", "fence"),
            ("{\"a\": NaN}", "bare words"),
            ("{\0}\0", "byte-order mark"),
            (" \r\n", "empty"),
        ] {
            let message = Node::root(text).err().unwrap().0;
            assert!(message.contains(cause), "{text:?}: {message}");
        }
    }

    #[test]
    fn text_follows_the_byte_order_mark_and_never_guesses() {
        assert_eq!(text(b"\xff\xfe\xe9\0").unwrap(), "é");
        assert_eq!(text(b"\xef\xbb\xbf{}").unwrap(), "{}");
        assert!(text(b"caf\xe9").unwrap_err().0.contains("save it as UTF-8"));
    }

    #[test]
    fn a_list_is_counted_past_what_is_kept() {
        for (keep, kept) in [(0, 0), (2, 2), (3, 3), (4, 3)] {
            let (items, count) = Node::root("[1, 2, 3]").unwrap().items(keep).unwrap();
            assert_eq!((items.len(), count), (kept, 3));
        }
    }
}
