//! Reads one field of `rows`: what it looks for, and its filters. It is a string such as
//! `".price | number"`, or an object.

use super::{Notes, needs};
use crate::base::json_input::{Invalid, Node, Object};
use crate::base::text::{did_you_mean, excerpt};
use crate::read::recipe::Column;
use crate::read::{Conversion, DateFormat, Filters};
use regex::Regex;

const CSS_KEYS: &[&str] = &[
    "selector",
    "attribute",
    "all",
    "optional",
    "match",
    "as",
    "decimal",
    "format",
];
const PATH_KEYS: &[&str] = &["path", "optional", "match", "as", "decimal", "format"];
const FILTERS: [&str; 4] = ["number", "date", "all", "optional"];
const SEPARATOR: &str = " | ";

/// A field before it is known whether `target` is a selector, a path or a header.
pub struct Field {
    pub column: Column,
    pub target: String,
    pub attribute: Option<String>,
    pub all: bool,
}

impl Field {
    /// A field with `is_path` looks into JSON, which has no attributes.
    pub fn parse(
        name: &str,
        node: &Node,
        is_path: bool,
        notes: &mut Notes,
    ) -> Result<Field, Invalid> {
        let mut field = Field {
            column: Column {
                name: name.into(),
                is_optional: false,
                filters: Filters::default(),
            },
            target: String::new(),
            attribute: None,
            all: false,
        };
        if node.is_object() {
            let object = notes.object(node, if is_path { PATH_KEYS } else { CSS_KEYS })?;
            field.read_object(&object, is_path)?;
            if is_path || object.given("optional").is_some() {
                notes.needs(needs::OPTIONAL);
            }
        } else if field
            .read_text(&node.string()?, is_path)
            .map_err(|why| node.invalid(why))?
        {
            notes.needs(needs::FILTERS);
        }
        if field.column.filters.pattern.is_some() || field.column.filters.conversion.is_some() {
            notes.needs(needs::FILTERS);
        }
        Ok(field)
    }

    fn read_object(&mut self, object: &Object, is_path: bool) -> Result<(), Invalid> {
        if is_path {
            self.target = object.require("path")?.string()?;
        } else {
            self.target = object.get("selector", Node::string)?.unwrap_or_default();
            self.attribute = object
                .get("attribute", Node::string)?
                .map(|name| name.trim().to_owned());
            self.all = object.get("all", Node::boolean)? == Some(true);
        }
        self.column.is_optional = object.get("optional", Node::boolean)? == Some(true);
        let filters = &mut self.column.filters;
        filters.pattern = object.get("match", |node| {
            pattern(&node.string()?).map_err(|why| node.invalid(why))
        })?;
        let kind = object.get("as", |node| node.choice(&["number", "date"], |name| name))?;
        for (key, owner) in [("decimal", "number"), ("format", "date")] {
            let argument = object.given(key);
            match argument {
                Some(node) if kind != Some(owner) => {
                    return Err(node.invalid(format!("needs \"as\": \"{owner}\"")));
                }
                Some(node) => {
                    filters.conversion = Some(
                        conversion(owner, Some(&node.string()?))
                            .map_err(|why| node.invalid(why))?,
                    )
                }
                None if kind == Some(owner) => filters.conversion = conversion(owner, None).ok(),
                None => {}
            }
        }
        Ok(())
    }

    /// Says whether the text has any filter.
    fn read_text(&mut self, text: &str, is_path: bool) -> Result<bool, String> {
        // A field of the row's own element may start with its first filter.
        let padded = format!(" {text}");
        let (target, mut rest) = split_target(&padded);
        let has_filters = rest.is_some();
        while let Some(filters) = rest {
            let filter;
            (filter, rest) = split_filter(filters.trim());
            self.add_filter(filter, is_path)?;
        }
        self.target = if is_path && !has_filters {
            text
        } else {
            target.trim()
        }
        .to_owned();
        // An `@` may also be part of the selector: in quotes, or after a backslash.
        if let Some((css, name)) = target.trim().rsplit_once('@')
            && !is_path
            && is_attribute_name(name)
            && !css.ends_with('\\')
        {
            (self.target, self.attribute) = (css.trim().to_owned(), Some(name.to_owned()));
        }
        Ok(has_filters)
    }

    fn add_filter(&mut self, filter: &str, is_path: bool) -> Result<(), String> {
        let filters = &mut self.column.filters;
        if let Some(source) = filter.strip_prefix('/').and_then(|it| it.strip_suffix('/')) {
            if filters.pattern.is_some() || filters.conversion.is_some() {
                return Err("a field has one /REGEX/ at most, before number or date".into());
            }
            filters.pattern = Some(pattern(source)?);
            return Ok(());
        }
        let with_argument = filter.strip_suffix(')').and_then(|it| it.split_once('('));
        let (name, argument) =
            with_argument.map_or((filter, None), |(name, argument)| (name, Some(argument)));
        match (name.trim().to_ascii_lowercase().as_str(), argument) {
            ("optional", None) => self.column.is_optional = true,
            ("all", None) if is_path => {
                return Err("a path gives a list by a *, and not by all".into());
            }
            ("all", None) => self.all = true,
            ("number" | "date", _) if filters.conversion.is_some() => {
                return Err("a field is a number or a date, once".into());
            }
            (kind @ ("number" | "date"), _) => {
                filters.conversion = Some(conversion(kind, argument)?)
            }
            _ => {
                let hint = did_you_mean(name, FILTERS);
                return Err(format!(
                    "{:?} is no filter; there are /REGEX/, {}{hint}",
                    excerpt(filter),
                    FILTERS.join(", ")
                ));
            }
        }
        Ok(())
    }
}

/// What stands before the first separator that is not in quotes, and the filters after it.
fn split_target(text: &str) -> (&str, Option<&str>) {
    let mut open_quote = None;
    let mut before = ' ';
    for (at, c) in text.char_indices() {
        match c {
            _ if before == '\\' => {}
            _ if open_quote == Some(c) => open_quote = None,
            // The apostrophe in a header such as "Men's" opens nothing.
            '"' | '\'' if open_quote.is_none() && "(=[ ".contains(before) => open_quote = Some(c),
            _ if open_quote.is_none() && text[at..].starts_with(SEPARATOR) => {
                return (&text[..at], Some(&text[at + SEPARATOR.len()..]));
            }
            _ => {}
        }
        before = c;
    }
    (text, None)
}

/// The first filter, and those after it. A regular expression may hold the separator itself.
fn split_filter(filters: &str) -> (&str, Option<&str>) {
    let closes_filter = |&(at, _): &(usize, &str)| {
        let filter = filters[..at].trim_end();
        !filter.starts_with('/')
            || (filter.len() > 1 && filter.ends_with('/') && !filter.ends_with("\\/"))
    };
    match filters.match_indices(SEPARATOR).find(closes_filter) {
        Some((at, _)) => (
            filters[..at].trim_end(),
            Some(&filters[at + SEPARATOR.len()..]),
        ),
        None => (filters, None),
    }
}

fn pattern(source: &str) -> Result<Regex, String> {
    Regex::new(source).map_err(|error| {
        // The lines before the last draw the place.
        let error = error.to_string();
        let cause = error
            .lines()
            .last()
            .unwrap_or("")
            .trim_start_matches("error: ");
        format!("the regular expression is not valid: {cause}")
    })
}

fn conversion(kind: &str, argument: Option<&str>) -> Result<Conversion, &'static str> {
    match (kind, argument) {
        ("number", None) => Ok(Conversion::Number(None)),
        ("number", Some(sign @ ("." | ","))) => Ok(Conversion::Number(sign.chars().next())),
        ("number", Some(_)) => Err("the decimal sign is a point or a comma"),
        (_, None) => Ok(Conversion::Date(None)),
        (_, Some(format)) => match DateFormat::parse(format) {
            Some(format) => Ok(Conversion::Date(Some(format))),
            None => Err(
                "a date's format is written as for strftime, and has a day, a month and a year, as in %d/%m/%Y",
            ),
        },
    }
}

fn is_attribute_name(text: &str) -> bool {
    let mut chars = text.chars();
    !text.is_empty() && chars.all(|c| c.is_alphanumeric() || "-_:.".contains(c))
}
