//! What `inspect` says of a page: its best lists with the `rows` that give them, the link to its next
//! page, and its embedded data. Finding lists is left to `html::suggest` and `json`. Each suggestion is
//! then read as a crawl would read it, so its count and its sample are what that crawl gives.

mod json;

use super::data::Json;
use super::html::Selector;
use super::recipe::{Column, CssField, RowSource, Rows};
use super::{Dataset, Document, Filters, Recipe, Row, read};
use crate::base::Halt;
use crate::base::cancel::Cancel;
use crate::rules::secret::Mask;
use serde::{Serialize, Serializer};
use std::collections::BTreeMap;

const MAX_LISTS: usize = 3;
const SAMPLE_ROWS: usize = 3;

#[derive(Serialize)]
pub struct Inspection {
    /// The best first.
    lists: Vec<List>,
    follow: Option<String>,
    data: Vec<&'static str>,
}

#[derive(Serialize)]
struct List {
    rows: Suggestion,
    count: usize,
    sample: Vec<Row>,
}

/// What was found in a page's elements.
#[derive(Default)]
pub struct Suggestions {
    pub lists: Vec<Suggestion>,
    pub follow: Option<String>,
}

/// A crawl's `rows`, as a job file has them.
#[derive(Serialize)]
#[serde(untagged)]
pub enum Suggestion {
    Elements {
        each: String,
        #[serde(serialize_with = "as_object")]
        fields: Vec<SuggestedField>,
    },
    Table {
        table: String,
    },
    Data {
        #[serde(serialize_with = "by_name")]
        from: Dataset,
        each: String,
    },
}

pub struct SuggestedField {
    pub name: String,
    /// Empty for the row's own element.
    pub selector: String,
    pub attribute: Option<&'static str>,
}

/// `data` is all that the page has. Embedded data is searched for lists only if the page shows none.
pub fn inspect(
    document: &Document,
    found: Suggestions,
    data: &BTreeMap<Dataset, Json>,
    mask: &Mask,
    cancel: &Cancel,
) -> Result<Inspection, Halt> {
    let mut suggestions = found.lists;
    if suggestions.is_empty() {
        suggestions = json::lists(data);
    }
    let mut lists = Vec::new();
    for suggestion in suggestions {
        let recipe = Recipe {
            rows: suggestion.to_rows(),
            ..Recipe::default()
        };
        let mut rows = read(&recipe, document, mask, cancel)?
            .rows
            .unwrap_or_default()
            .rows;
        let count = rows.len();
        rows.truncate(SAMPLE_ROWS);
        if count > 0 {
            lists.push(List {
                rows: suggestion,
                count,
                sample: rows,
            });
        }
        if lists.len() == MAX_LISTS {
            break;
        }
    }
    let has = |dataset: &Dataset| {
        data.get(dataset)
            .is_some_and(|json| json.root().text() != "[]")
    };
    Ok(Inspection {
        lists,
        follow: found.follow,
        data: Dataset::EMBEDDED
            .into_iter()
            .filter(has)
            .map(Dataset::name)
            .collect(),
    })
}

impl Suggestion {
    /// `None` if a selector is not valid.
    fn to_rows(&self) -> Option<Rows> {
        let mut columns = Vec::new();
        let source = match self {
            Suggestion::Table { table } => RowSource::Tables {
                tables: Selector::parse(table).ok()?,
                fields: Vec::new(),
            },
            Suggestion::Data { from, each } => RowSource::Data {
                from: *from,
                each: Some(each.clone()),
                fields: Vec::new(),
            },
            Suggestion::Elements { each, fields } => {
                columns.extend(fields.iter().map(SuggestedField::column));
                RowSource::Elements {
                    each: Some(Selector::parse(each).ok()?),
                    fields: fields
                        .iter()
                        .map(SuggestedField::css_field)
                        .collect::<Option<_>>()?,
                }
            }
        };
        Some(Rows {
            takes_all: columns.is_empty(),
            columns,
            ..Rows::without_fields(source)
        })
    }
}

impl SuggestedField {
    fn column(&self) -> Column {
        Column {
            name: self.name.as_str().into(),
            filters: Filters::default(),
            is_optional: false,
        }
    }

    fn css_field(&self) -> Option<CssField> {
        let selector = (!self.selector.is_empty()).then(|| Selector::parse(&self.selector));
        Some(CssField {
            selector: selector.transpose().ok()?,
            attribute: self.attribute.map(str::to_owned),
            all: false,
            is_link: false,
        })
    }

    fn written(&self) -> String {
        match (self.selector.as_str(), self.attribute) {
            ("", None) => ":scope".to_owned(),
            (selector, None) => selector.to_owned(),
            (selector, Some(attribute)) => format!("{selector}@{attribute}"),
        }
    }
}

fn as_object<S: Serializer>(fields: &[SuggestedField], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(fields.iter().map(|field| (&field.name, field.written())))
}

fn by_name<S: Serializer>(dataset: &Dataset, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(dataset.name())
}
