//! The values of extracts and rows. They keep their types until an item is written as JSON.

use crate::base::crypto;
use crate::rules::secret::Mask;
use serde::ser::{Error, Serialize, Serializer};
use serde_json::value::RawValue;
use std::sync::Arc;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Value {
    #[default]
    Null,
    Text(String),
    List(Vec<Value>),
    /// A part of a page's own JSON. As compact text, its keys keep their order and its numbers their
    /// spelling.
    Json(String),
    Table(Table),
}

/// A page's rows. In JSON it is a list of objects.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Table {
    pub rows: Vec<Row>,
    /// How many rows were looked at, with those that were left out.
    pub candidates: usize,
    /// In a rendered page, a hash of all the text of each row's element, which `views` goes by.
    pub text_hashes: Vec<u64>,
}

/// Each value with its column's name. Rows that take all of a page's columns may differ in them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Row(pub Vec<(Arc<str>, Value)>);

impl Value {
    /// With the job's secrets masked.
    pub fn masked(self, mask: &Mask) -> Value {
        if mask.is_empty() {
            return self;
        }
        match self {
            Value::Null => Value::Null,
            Value::Text(text) => Value::Text(mask.text(text)),
            Value::List(values) => Value::List(all_masked(values, mask)),
            Value::Json(json) => Value::Json(mask.json(json)),
            Value::Table(table) => {
                let rows = table.rows.into_iter().map(|row| row.masked(mask)).collect();
                Value::Table(Table { rows, ..table })
            }
        }
    }

    /// Whether it is `null` or a list of nothing.
    pub fn is_absent(&self) -> bool {
        match self {
            Value::Null => true,
            Value::Text(_) | Value::Table(_) => false,
            Value::List(values) => values.is_empty(),
            Value::Json(json) => json == "null" || json == "[]",
        }
    }

    /// Whether it would be an empty cell, or a list of such.
    pub fn is_blank(&self) -> bool {
        match self {
            Value::Text(text) => text.is_empty(),
            Value::List(values) => values.iter().all(Value::is_blank),
            // A path with `*` gives a `null` for each item that lacks the rest of it.
            Value::Json(json) => json
                .split(['[', ',', ']'])
                .all(|it| matches!(it, "" | "null" | "\"\"")),
            Value::Null | Value::Table(_) => self.is_absent(),
        }
    }
}

fn all_masked(values: Vec<Value>, mask: &Mask) -> Vec<Value> {
    values.into_iter().map(|it| it.masked(mask)).collect()
}

impl From<Option<String>> for Value {
    fn from(text: Option<String>) -> Value {
        text.map_or(Value::Null, Value::Text)
    }
}

impl Table {
    /// A row in which nothing was found is left out.
    pub fn add(&mut self, row: Row) {
        self.candidates += 1;
        if !row.is_absent() {
            self.rows.push(row);
        }
    }

    /// Notes the whole text of the row that was last offered to [`Table::add`].
    pub fn note_text(&mut self, text: &str) {
        self.text_hashes
            .resize(self.rows.len(), super::views::hash(text));
    }

    /// For rows that have become empty since they were added.
    pub fn drop_absent_rows(&mut self) {
        let mut rows = self.rows.iter();
        self.text_hashes
            .retain(|_| rows.next().is_some_and(|row| !row.is_absent()));
        self.rows.retain(|row| !row.is_absent());
    }

    pub fn start_rows_with(&mut self, start: &Row) {
        for row in &mut self.rows {
            row.0.splice(..0, start.0.iter().cloned());
        }
    }

    /// The same for equal rows, in any run.
    pub fn digest(&self) -> u64 {
        digest(&self.rows)
    }
}

impl Row {
    pub fn is_absent(&self) -> bool {
        self.0.iter().all(|(_, value)| value.is_absent())
    }

    /// A column's name may come from the page too.
    pub fn masked(self, mask: &Mask) -> Row {
        let masked = |(name, value): (Arc<str>, Value)| {
            (mask.text(name.to_string()).into(), value.masked(mask))
        };
        Row(self.0.into_iter().map(masked).collect())
    }

    pub fn digest(&self) -> u64 {
        digest(self)
    }
}

fn digest(value: &impl Serialize) -> u64 {
    let hex = crypto::sha256(&serde_json::to_vec(value).unwrap_or_default());
    u64::from_str_radix(&hex[..16], 16).unwrap_or_default()
}

impl Serialize for Value {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Value::Null => serializer.serialize_none(),
            Value::Text(text) => serializer.serialize_str(text),
            Value::List(values) => values.serialize(serializer),
            Value::Json(json) => {
                let raw: &RawValue = serde_json::from_str(json).map_err(S::Error::custom)?;
                raw.serialize(serializer)
            }
            Value::Table(table) => table.rows.serialize(serializer),
        }
    }
}

impl Serialize for Row {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(name, value)| (&**name, value)))
    }
}
