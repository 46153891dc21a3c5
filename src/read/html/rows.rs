//! Rows of a page's elements, found by CSS selectors.

use super::Selector;
use super::page::{Error, Page, attribute};
use super::row_index::RowIndex;
use crate::read::recipe::{Column, CssField};
use crate::read::rows::MAX_UNINDEXED_FIELDS;
use crate::read::{Row, Table, Value};
use dom_query::NodeRef;

/// About what a value's quotes and commas take in JSON.
const BYTES_AROUND_A_VALUE: usize = 8;

impl Page {
    /// Each match of `each` is a row. Without it, the page is one.
    pub(super) fn rows(
        &self,
        each: Option<&Selector>,
        columns: &[Column],
        fields: &[CssField],
    ) -> Result<Table, Error> {
        let elements = match each {
            Some(each) => self.select(self.root(), each, usize::MAX)?,
            None => vec![self.root()],
        };
        let bytes_of_names = columns
            .iter()
            .map(|it| it.name.len() + BYTES_AROUND_A_VALUE);
        let bytes_of_names = bytes_of_names.sum();
        let selectors = fields.iter().filter_map(|field| field.selector.as_ref());
        let keyed_fields = selectors.filter(|it| it.key.is_some()).count();
        let mut table = Table::default();
        for element in elements {
            self.count_output(bytes_of_names)?;
            let index = (keyed_fields > MAX_UNINDEXED_FIELDS).then(|| RowIndex::of(element));
            let mut row = Vec::with_capacity(fields.len());
            for (column, field) in columns.iter().zip(fields) {
                row.push((
                    column.name.clone(),
                    self.field(field, element, index.as_ref())?,
                ));
            }
            table.add(Row(row));
            match each {
                Some(_) if self.is_rendered => table.note_text(&self.text_of(element)?),
                Some(_) => {}
                // The page is the same row whatever else it shows.
                None => table.note_text("page"),
            }
        }
        Ok(table)
    }

    fn field<'a>(
        &self,
        field: &CssField,
        row: NodeRef<'a>,
        index: Option<&RowIndex<'a>>,
    ) -> Result<Value, Error> {
        let is_xml = self.is_xml();
        let most = if field.all || is_xml { usize::MAX } else { 1 };
        let mut elements = match &field.selector {
            Some(selector) => match (index, &selector.key) {
                (Some(index), Some(key)) => {
                    self.select_among(row, index.candidates(key), selector, most)?
                }
                _ => self.select(row, selector, most)?,
            },
            None => vec![row],
        };
        // In a feed, `title` means that and not `media:title`, whichever stands first.
        if is_xml {
            elements.sort_by_key(|it| it.qual_name_ref().is_some_and(|name| name.prefix.is_some()));
            elements.truncate(if field.all { usize::MAX } else { 1 });
        }
        let mut values = Vec::with_capacity(elements.len());
        for element in elements {
            self.count_output(BYTES_AROUND_A_VALUE)?;
            values.push(match &field.attribute {
                Some(name) => self.attribute_value(element, name)?.into(),
                None if field.is_link => match self.first_attribute_within(element, "href")? {
                    // RSS has its links as text.
                    None if is_xml => Value::Text(self.text_of(element)?),
                    link => link.into(),
                },
                None => Value::Text(self.text_of(element)?),
            });
        }
        Ok(match field.all {
            true => Value::List(values),
            false => values.pop().unwrap_or(Value::Null),
        })
    }

    /// That of the element, or else of the first inside it that has one.
    pub(super) fn first_attribute_within(
        &self,
        element: NodeRef,
        name: &str,
    ) -> Result<Option<String>, Error> {
        for node in [element].into_iter().chain(element.descendants_it()) {
            self.step()?;
            if let Some(value) = self.attribute_value(node, name)? {
                return Ok(Some(value));
            }
        }
        Ok(None)
    }

    pub(super) fn is_xml(&self) -> bool {
        let outermost = self.all_elements().next();
        outermost.is_some_and(|it| it.qual_name_ref().is_some_and(|name| name.ns.is_empty()))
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
