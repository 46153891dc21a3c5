//! Fills the placeholders of a start URL or of `post`. A value is encoded for its place, and is never
//! searched for placeholders itself.

use crate::base::json::{quote, string_length};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use std::borrow::Cow;

/// All that means something in any part of a URL or in a form.
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~');

/// Gives a placeholder's value as JSON, which is `null` if there is none yet. For any other name it
/// gives `None`, and the braces stay.
pub type Values<'a> = &'a dyn Fn(&str) -> Option<&'a str>;

/// Every `{name}` in a text, whether or not it is a placeholder.
pub fn names(text: &str) -> impl Iterator<Item = &str> {
    let openings = text.split('{').skip(1);
    openings.filter_map(|rest| Some(rest.split_once('}')?.0))
}

/// `None` if a value is a whole segment of dots, which would lead out of the path.
pub fn fill_url(template: &str, values: Values) -> Option<String> {
    if let Some(value) = sole_value(template, values) {
        return Some(text_of(value).into_owned());
    }
    let (before_query, query) = template.split_once('?').unzip();
    let mut segments = Vec::new();
    for segment in before_query.unwrap_or(template).split('/') {
        let filled = substitute(segment, values, percent_encoded);
        if filled != segment && matches!(filled.as_str(), "." | "..") {
            return None;
        }
        segments.push(filled);
    }
    let mut url = segments.join("/");
    if let Some(query) = query {
        let (pairs, fragment) = query.split_at(query.find('#').unwrap_or(query.len()));
        let filled = fill_form(pairs, values);
        if !filled.is_empty() || pairs.is_empty() {
            url += "?";
        }
        url += &(filled + fragment);
    }
    Some(url)
}

/// For a form or a query. A parameter whose placeholder has no value is left out.
pub fn fill_form(template: &str, values: Values) -> String {
    let has_value = |pair: &&str| {
        pair.split_once('=')
            .and_then(|(_, value)| sole_value(value, values))
            != Some("null")
    };
    let pairs = template.split('&').filter(has_value);
    let filled: Vec<_> = pairs
        .map(|pair| substitute(pair, values, percent_encoded))
        .collect();
    filled.join("&")
}

/// A string that is only a placeholder becomes the value, with its type.
pub fn fill_json(template: &str, values: Values) -> String {
    let mut filled = String::new();
    let mut rest = template;
    while let Some(start) = rest.find('"') {
        filled += &rest[..start];
        let string;
        (string, rest) = rest[start..].split_at(string_length(&rest[start..]));
        let is_key = rest.trim_start().starts_with(':');
        match sole_value(string.trim_matches('"'), values) {
            Some(value) if !is_key => filled += value,
            _ => filled += &substitute(string, values, escaped_for_json),
        }
    }
    filled + rest
}

fn sole_value<'a>(text: &str, values: Values<'a>) -> Option<&'a str> {
    values(text.strip_prefix('{')?.strip_suffix('}')?)
}

fn substitute(text: &str, values: Values, encode: fn(&str) -> String) -> String {
    let mut parts = text.split('{');
    let mut filled = parts.next().unwrap_or("").to_owned();
    for part in parts {
        match part
            .split_once('}')
            .and_then(|(name, rest)| Some((values(name)?, rest)))
        {
            Some((value, rest)) => filled += &(encode(&text_of(value)) + rest),
            None => filled += &format!("{{{part}"),
        }
    }
    filled
}

fn text_of(json: &str) -> Cow<'_, str> {
    match json {
        "null" => "".into(),
        _ => serde_json::from_str::<String>(json).map_or(json.into(), Cow::Owned),
    }
}

fn percent_encoded(text: &str) -> String {
    utf8_percent_encode(text, RESERVED).to_string()
}

fn escaped_for_json(text: &str) -> String {
    let quoted = quote(text);
    quoted[1..quoted.len() - 1].to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn values(name: &str) -> Option<&'static str> {
        match name {
            "q" => Some(r#""a&b/\"{n}""#),
            "n" => Some("1.50"),
            "none" => Some("null"),
            "up" => Some("\"..\""),
            _ => None,
        }
    }

    #[test]
    fn a_value_stays_text_in_a_url() {
        let fill = |template| fill_url(template, &values);
        assert_eq!(
            fill("/{q}?a={none}&b={n}x&{other}#f").unwrap(),
            "/a%26b%2F%22%7Bn%7D?b=1.50x&{other}#f"
        );
        assert_eq!(fill("/a?page={none}").unwrap(), "/a");
        assert_eq!(fill("{q}").unwrap(), "a&b/\"{n}");
        assert_eq!(fill("/a/{up}/b"), None);
    }

    #[test]
    fn a_value_keeps_its_type_in_json() {
        let template = r#"{"{n}": ["{n}", "{none}", "\"{q} {a{n}}"], "z": 1.10}"#;
        let expected = r#"{"1.50": [1.50, null, "\"a&b/\"{n} {a1.50}"], "z": 1.10}"#;
        assert_eq!(fill_json(template, &values), expected);
    }
}
