//! Cleans a field's value: takes a part of its text, and makes a number or a date of it.

use super::Value;
use super::data::Json;
use super::date::{DateFormat, first_date};
use super::number::first_number;
use crate::base::json::quote;
use crate::rules::secret::Mask;
use regex::Regex;

/// The default leaves a value as it is.
#[derive(Clone, Debug, Default)]
pub struct Filters {
    pub pattern: Option<Regex>,
    pub conversion: Option<Conversion>,
}

#[derive(Clone, Debug)]
pub enum Conversion {
    /// With its decimal sign, if the job names one.
    Number(Option<char>),
    Date(Option<DateFormat>),
}

/// Applies filters to the values of one page.
pub struct Cleaner<'a> {
    /// That of the page's language.
    pub decimal_sign: char,
    /// A part of a secret could not be masked later, so a text is masked before it is cut.
    pub mask: &'a Mask,
    /// The texts that were no number or no date.
    pub unconverted: usize,
    /// The first of them, in words.
    pub first_unconverted: Option<String>,
}

impl Cleaner<'_> {
    /// A list is cleaned value by value. `name` is the field's.
    pub fn clean(&mut self, name: &str, filters: &Filters, value: Value) -> Value {
        match value {
            _ if filters.pattern.is_none() && filters.conversion.is_none() => value,
            Value::Text(text) => self.clean_text(name, filters, text),
            Value::List(values) => Value::List(
                values
                    .into_iter()
                    .map(|it| self.clean(name, filters, it))
                    .collect(),
            ),
            Value::Json(json) => self.clean_json(name, filters, json),
            Value::Null | Value::Table(_) => value,
        }
    }

    fn clean_json(&mut self, name: &str, filters: &Filters, json: String) -> Value {
        let Ok(parsed) = Json::parse(&json) else {
            return Value::Null;
        };
        let root = parsed.root();
        if !root.is_array() {
            return self.clean_scalar(name, filters, root.as_str().as_deref(), root.text());
        }
        let items = root.values();
        Value::List(
            items
                .map(|it| self.clean_scalar(name, filters, it.as_str().as_deref(), it.text()))
                .collect(),
        )
    }

    /// `string` is what `json` says, if it is a string. A JSON number has a point in any language.
    fn clean_scalar(
        &mut self,
        name: &str,
        filters: &Filters,
        string: Option<&str>,
        json: &str,
    ) -> Value {
        let wants_number =
            filters.pattern.is_none() && matches!(filters.conversion, Some(Conversion::Number(_)));
        match string {
            None if json == "null" => Value::Null,
            None if wants_number && json.parse::<f64>().is_ok() => Value::Json(json.to_owned()),
            _ => self.clean_text(name, filters, string.unwrap_or(json).to_owned()),
        }
    }

    fn clean_text(&mut self, name: &str, filters: &Filters, text: String) -> Value {
        let text = self.mask.text(text);
        let part = match &filters.pattern {
            Some(pattern) => first_group(pattern, &text),
            None => Some(text.as_str()),
        };
        let Some(part) = part else {
            return Value::Null;
        };
        let (converted, kind) = match &filters.conversion {
            None => return Value::Text(part.to_owned()),
            Some(Conversion::Number(sign)) => (
                first_number(part, sign.unwrap_or(self.decimal_sign)).map(Value::Json),
                "number",
            ),
            Some(Conversion::Date(Some(format))) => (
                format.first_date(part).map(Value::Text),
                "date of that format",
            ),
            Some(Conversion::Date(None)) => {
                (first_date(part).map(Value::Text), "date, or needs a format")
            }
        };
        if converted.is_none() && !part.trim().is_empty() {
            self.unconverted += 1;
            let shown = || quote(&crate::base::text::excerpt(part));
            self.first_unconverted
                .get_or_insert_with(|| format!("{} in {name} is no {kind}", shown()));
        }
        converted.unwrap_or(Value::Null)
    }
}

/// The first group that took part in the match, or else all of the match.
fn first_group<'a>(pattern: &Regex, text: &'a str) -> Option<&'a str> {
    let groups = pattern.captures(text)?;
    let first = groups.iter().skip(1).flatten().next();
    Some(first.or(groups.get(0))?.as_str())
}
