//! The values of extracts and rows. They keep their types until an item is written as JSON.

use crate::rules::secret::Mask;
use serde::ser::{Error, Serialize, Serializer};
use serde_json::value::RawValue;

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
    pub names: Vec<String>,
    /// Each has one value for each name.
    pub rows: Vec<Vec<Value>>,
    /// How many rows were looked at, with those that were left out.
    pub candidates: usize,
}

impl Value {
    /// With the job's secrets masked. The names of a table's columns are the job's own, and stay.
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
                let rows = table
                    .rows
                    .into_iter()
                    .map(|row| all_masked(row, mask))
                    .collect();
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
    pub fn new(names: Vec<String>) -> Table {
        Table {
            names,
            rows: Vec::new(),
            candidates: 0,
        }
    }

    /// A row in which nothing was found is left out.
    pub fn add(&mut self, row: Vec<Value>) {
        self.candidates += 1;
        if !row.iter().all(Value::is_absent) {
            self.rows.push(row);
        }
    }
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
            Value::Table(Table { names, rows, .. }) => {
                serializer.collect_seq(rows.iter().map(|values| Row { names, values }))
            }
        }
    }
}

struct Row<'a> {
    names: &'a [String],
    values: &'a [Value],
}

impl Serialize for Row<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.names.iter().zip(self.values))
    }
}
