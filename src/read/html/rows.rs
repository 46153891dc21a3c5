//! Rows of a page's elements, found by CSS selectors.

use super::Selector;
use super::page::{Error, Page, attribute};
use super::row_index::RowIndex;
use crate::read::recipe::CssField;
use crate::read::rows::MAX_UNINDEXED_FIELDS;
use crate::read::{Table, Value};
use dom_query::NodeRef;

/// About what a value's quotes and commas take in JSON.
const BYTES_AROUND_A_VALUE: usize = 8;

impl Page {
    /// Each match of `each` is a row. Without it, the page is one.
    pub(super) fn rows(
        &self,
        each: Option<&Selector>,
        names: Vec<String>,
        fields: &[CssField],
    ) -> Result<Table, Error> {
        let elements = match each {
            Some(each) => self.select(self.root(), each, usize::MAX)?,
            None => vec![self.root()],
        };
        let bytes_of_names = names.iter().map(|name| name.len() + BYTES_AROUND_A_VALUE);
        let bytes_of_names = bytes_of_names.sum();
        let selectors = fields.iter().filter_map(|field| field.selector.as_ref());
        let keyed_fields = selectors.filter(|it| it.key.is_some()).count();
        let mut table = Table::new(names);
        for element in elements {
            self.count_output(bytes_of_names)?;
            let index = (keyed_fields > MAX_UNINDEXED_FIELDS).then(|| RowIndex::of(element));
            let mut row = Vec::with_capacity(fields.len());
            for field in fields {
                row.push(self.field(field, element, index.as_ref())?);
            }
            table.add(row);
        }
        Ok(table)
    }

    fn field<'a>(
        &self,
        field: &CssField,
        row: NodeRef<'a>,
        index: Option<&RowIndex<'a>>,
    ) -> Result<Value, Error> {
        let most = if field.all { usize::MAX } else { 1 };
        let elements = match &field.selector {
            Some(selector) => match (index, &selector.key) {
                (Some(index), Some(key)) => {
                    self.select_among(row, index.candidates(key), selector, most)?
                }
                _ => self.select(row, selector, most)?,
            },
            None => vec![row],
        };
        let mut values = Vec::with_capacity(elements.len());
        for element in elements {
            self.count_output(BYTES_AROUND_A_VALUE)?;
            values.push(match &field.attribute {
                Some(name) => self.attribute_value(element, name)?.into(),
                None => Value::Text(self.text_of(element)?),
            });
        }
        Ok(match field.all {
            true => Value::List(values),
            false => values.pop().unwrap_or(Value::Null),
        })
    }

    /// `href` and `src` become absolute URLs, and a lazy picture's `src` its real one. Other attributes stay as they are written.
    fn attribute_value(&self, element: NodeRef, name: &str) -> Result<Option<String>, Error> {
        if element.has_name("img")
            && name.eq_ignore_ascii_case("src")
            && let Some(url) = self.picture_url(&element)?
        {
            return Ok(Some(url.into()));
        }
        let Some(written) = attribute(&element, name) else {
            return Ok(None);
        };
        self.count_output(written.len())?;
        let is_url = name.eq_ignore_ascii_case("href") || name.eq_ignore_ascii_case("src");
        if is_url && let Some(url) = self.resolve(&written)? {
            return Ok(Some(url.into()));
        }
        Ok(Some(written.into()))
    }
}
