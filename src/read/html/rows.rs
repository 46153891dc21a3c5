//! `rows`: a table out of a page, by CSS or by paths into its data.

use super::Selector;
use super::page::{self, Page, attribute};
use crate::base::json::quote;
use crate::read::data::select::select;
use crate::read::data::{self, Json, MAX_BYTES, Node};
use dom_query::NodeRef;
use std::slice;

/// Rows of a document's elements.
#[derive(Clone, Debug)]
pub struct ByCss {
    /// Without it, the page is one row.
    pub each: Option<Selector>,
    pub fields: Vec<(String, Field)>,
}

#[derive(Clone, Debug)]
pub struct Field {
    /// Without it, the row's own element.
    pub selector: Option<Selector>,
    /// Without it, the text.
    pub attribute: Option<String>,
    pub all: bool,
}

/// Rows of a JSON value. An empty path stands for the value itself.
#[derive(Clone, Debug)]
pub struct ByPath {
    pub each: Option<String>,
    pub fields: Vec<(String, String)>,
}

/// Each row as a JSON object.
#[derive(Debug, Default)]
pub struct Table(Vec<String>);

impl ByCss {
    pub fn of(&self, page: &Page) -> Result<Table, page::Error> {
        let elements = match &self.each {
            Some(each) => page.select(page.root(), each, usize::MAX)?,
            None => vec![page.root()],
        };
        let mut table = Table::default();
        for element in elements {
            let mut values = Vec::new();
            for (name, field) in &self.fields {
                page.spend(name.len() + 8)?;
                values.push((name, field.json_in(page, element)?));
            }
            table.add(&values);
        }
        Ok(table)
    }
}

impl Field {
    fn json_in(&self, page: &Page, row: NodeRef) -> Result<String, page::Error> {
        let elements = match &self.selector {
            Some(selector) => page.select(row, selector, if self.all { usize::MAX } else { 1 })?,
            None => vec![row],
        };
        let mut values = Vec::new();
        for element in elements {
            let value = self.value_of(page, element)?;
            values.push(value.map_or("null".to_owned(), |text| quote(&text)));
        }
        Ok(match self.all {
            true => format!("[{}]", values.join(",")),
            false => values.pop().unwrap_or("null".to_owned()),
        })
    }

    fn value_of(&self, page: &Page, element: NodeRef) -> Result<Option<String>, page::Error> {
        let Some(name) = &self.attribute else {
            return page.text_of(element).map(Some);
        };
        let written = attribute(&element, name);
        page.spend(
            written
                .as_ref()
                .map_or("null".len(), |written| written.len()),
        )?;
        let Some(written) = written else {
            return Ok(None);
        };
        let is_url = name.eq_ignore_ascii_case("href") || name.eq_ignore_ascii_case("src");
        let url = if is_url {
            page.resolve(&written)?
        } else {
            None
        };
        Ok(Some(url.map_or_else(|| written.into(), String::from)))
    }
}

impl ByPath {
    pub fn of(&self, data: &Json) -> Result<Table, data::Error> {
        let Some(each) = &self.each else {
            return self.table_of([data.root()].into_iter());
        };
        let selected = Json::parse(&value_at(data.root(), each)?)?;
        match selected.root() {
            list if list.is_array() => self.table_of(list.values()),
            one => self.table_of([one].into_iter()),
        }
    }

    fn table_of<'a>(&self, rows: impl Iterator<Item = Node<'a>>) -> Result<Table, data::Error> {
        let mut table = Table::default();
        let mut bytes = 0;
        for row in rows {
            let mut values = Vec::new();
            for (name, path) in &self.fields {
                let value = value_at(row, path)?;
                bytes += name.len() + value.len();
                if bytes > MAX_BYTES {
                    return Err(data::Error::ExpandsTooFar);
                }
                values.push((name, value));
            }
            table.add(&values);
        }
        Ok(table)
    }
}

fn value_at(root: Node, path: &String) -> Result<String, data::Error> {
    if path.is_empty() {
        Ok(root.text().to_owned())
    } else {
        select(root, slice::from_ref(path))
    }
}

impl Table {
    pub fn count(&self) -> usize {
        self.0.len()
    }

    pub fn to_json(&self) -> String {
        format!("[{}]", self.0.join(","))
    }

    /// A row with nothing in it is left out.
    fn add(&mut self, values: &[(&String, String)]) {
        if values
            .iter()
            .all(|(_, json)| json == "null" || json == "[]")
        {
            return;
        }
        let members: Vec<_> = values
            .iter()
            .map(|(name, json)| format!("{}:{json}", quote(name)))
            .collect();
        self.0.push(format!("{{{}}}", members.join(",")));
    }
}
