//! `rows`, and the selectors and patterns that crawls and browser pages share.

use super::notes::Notes;
use crate::base::json_input::{Invalid, Node};
use crate::read::html::Selector;
use crate::read::html::rows::{ByCss, ByPath, Field};
use crate::rules::robots;
use url::{Position, Url};

const MAX_PATTERNS: usize = 1000;

#[derive(Clone, Debug)]
pub struct Rows {
    /// The pages to take rows from; without it, all.
    on: Option<Patterns>,
    pub source: Source,
}

#[derive(Clone, Debug)]
pub enum Source {
    Document(ByCss),
    Data(Dataset, ByPath),
}

/// The JSON that a response is, or that a page embeds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Dataset {
    Json,
    JsonLd,
    NextData,
    NextFlight,
    NuxtData,
}

/// Path rules as robots.txt writes them.
#[derive(Clone, Debug, Default)]
pub struct Patterns(Vec<String>);

impl Dataset {
    pub const ALL: [Dataset; 5] = [
        Self::Json,
        Self::JsonLd,
        Self::NextData,
        Self::NextFlight,
        Self::NuxtData,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Json => "json",
            Self::JsonLd => "jsonLd",
            Self::NextData => "nextData",
            Self::NextFlight => "nextFlight",
            Self::NuxtData => "nuxtData",
        }
    }
}

impl Rows {
    pub(super) fn parse(node: &Node, notes: &mut Notes) -> Result<Rows, Invalid> {
        let rows = notes.object(node, &["on", "from", "each", "fields"])?;
        let written_fields = rows.require("fields")?;
        let entries = written_fields.entries()?;
        if entries.is_empty() {
            return Err(written_fields.invalid("at least 1 field"));
        }
        let source = match rows.get("from", |node| node.choice(&Dataset::ALL, Dataset::name))? {
            Some(data) => {
                let mut fields = Vec::new();
                for (name, node) in entries {
                    fields.push((name, node.string()?));
                }
                Source::Data(
                    data,
                    ByPath {
                        each: rows.get("each", Node::string)?,
                        fields,
                    },
                )
            }
            None => {
                let mut fields = Vec::new();
                for (name, node) in entries {
                    fields.push((name, field(&node, notes)?));
                }
                Source::Document(ByCss {
                    each: rows.get("each", selector)?,
                    fields,
                })
            }
        };
        Ok(Rows {
            on: rows.get("on", Patterns::parse)?,
            source,
        })
    }

    pub fn are_on(&self, url: &Url) -> bool {
        self.on.as_ref().is_none_or(|on| on.matches(url))
    }

    pub fn field_names(&self) -> Vec<String> {
        match &self.source {
            Source::Document(by_css) => {
                by_css.fields.iter().map(|(name, _)| name.clone()).collect()
            }
            Source::Data(_, by_path) => by_path
                .fields
                .iter()
                .map(|(name, _)| name.clone())
                .collect(),
        }
    }
}

pub(super) fn selector(node: &Node) -> Result<Selector, Invalid> {
    Selector::parse(&node.string()?).map_err(|why| node.invalid(why))
}

fn field(node: &Node, notes: &mut Notes) -> Result<Field, Invalid> {
    if node.is_object() {
        let field = notes.object(node, &["selector", "attribute", "all"])?;
        return Ok(Field {
            selector: field.get("selector", selector)?,
            attribute: field
                .get("attribute", Node::string)?
                .map(|name| name.trim().to_owned()),
            all: field.get("all", Node::boolean)?.unwrap_or(false),
        });
    }
    let text = node.string()?;
    let (css, attribute) = match text.trim().rsplit_once('@') {
        // An `@` may also be part of the selector: in quotes, or after a backslash.
        Some((css, name)) if is_attribute_name(name) && !css.ends_with('\\') => {
            (css.trim(), Some(name.to_owned()))
        }
        _ => (text.trim(), None),
    };
    let selector = match css {
        "" => None,
        css => Some(Selector::parse(css).map_err(|why| node.invalid(why))?),
    };
    Ok(Field {
        selector,
        attribute,
        all: false,
    })
}

fn is_attribute_name(text: &str) -> bool {
    !text.is_empty()
        && text
            .chars()
            .all(|c| c.is_alphanumeric() || "-_:.".contains(c))
}

impl Patterns {
    pub(super) fn parse(node: &Node) -> Result<Patterns, Invalid> {
        let pattern = |node: &Node| match node.string()?.trim() {
            text if text.starts_with(['/', '*']) => Ok(robots::escaped(text.as_bytes())),
            _ => Err(node.invalid(
                "a pattern is for the path, and starts with / or *, as in /docs/ or *.pdf$",
            )),
        };
        node.one_or_list(MAX_PATTERNS, pattern).map(Patterns)
    }

    pub fn everything() -> Patterns {
        Patterns(vec!["*".to_owned()])
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn matches(&self, url: &Url) -> bool {
        if self.is_empty() {
            return false;
        }
        let path = robots::Path::new(&url[Position::BeforePath..Position::AfterQuery]);
        self.0
            .iter()
            .any(|pattern| path.matches(pattern.as_bytes()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::read::data::Json;
    use crate::read::html::Page;

    fn table(rows: &str, input: &str) -> String {
        let rows = Rows::parse(&Node::root(rows).unwrap(), &mut Notes::default()).unwrap();
        match rows.source {
            Source::Document(by_css) => by_css.of(&Page::example(input)).unwrap().to_json(),
            Source::Data(_, by_path) => by_path.of(&Json::parse(input).unwrap()).unwrap().to_json(),
        }
    }

    #[test]
    fn fields_are_looked_for_inside_each_row_and_keep_their_order() {
        let rows = r#"{"each": "li", "fields": {"z": "a[href*='@']", "link": "a @HREF", "id": "@data-id",
                       "own": {"selector": ":scope > i", "all": true}}}"#;
        let html = "<li data-id=' 1'><a href=a@b>mail</a><i>1</i><b><i>2</i></b><li><li><i></i>";
        assert_eq!(
            table(rows, html),
            r#"[{"z":"mail","link":"https://shop.example/dir/a@b","id":" 1","own":["1"]},{"z":null,"link":null,"id":null,"own":[""]}]"#
        );
    }

    #[test]
    fn rows_of_data_keep_their_types() {
        let data = r#"{"items": [{"n": 1.10, "on": false}, {}, 7], "one": {"n": [1]}}"#;
        let rows = |each: &str| {
            format!(r#"{{"from": "json", "each": "{each}", "fields": {{"n": "n", "on": "on"}}}}"#)
        };
        assert_eq!(table(&rows("items"), data), r#"[{"n":1.10,"on":false}]"#);
        assert_eq!(table(&rows("one"), data), r#"[{"n":[1],"on":null}]"#);
        assert_eq!(table(&rows("absent"), data), "[]");
    }
}
