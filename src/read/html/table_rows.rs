//! Rows of whole tables, whose headers name their columns. Laying a table out is left to `grid`.

use super::Selector;
use super::grid::{Grid, GridRow};
use super::page::{Edge, Error, Page, walk};
use crate::read::column_names::ColumnNames;
use crate::read::recipe::{Rows, TableField};
use crate::read::{Row, Table, Value};
use dom_query::NodeRef;
use std::collections::HashSet;
use std::sync::Arc;

/// Beside a column's name, these only show how the table is sorted at the moment.
const SORT_MARKS: &str = "▲▼△▽▴▾↑↓↕⇅";

impl Page {
    /// Each match of `tables` is a table, or the wrapper of some.
    pub(super) fn table_rows(
        &self,
        asked: &Rows,
        tables: &Selector,
        fields: &[TableField],
    ) -> Result<Table, Error> {
        let mut rows = Table::default();
        let mut seen = HashSet::new();
        for element in self.select(self.root(), tables, usize::MAX)? {
            for table in self.outermost_tables(element)? {
                if seen.insert(table.id) {
                    self.add_rows_of(&self.grid(&table)?, asked, fields, &mut rows)?;
                }
            }
        }
        Ok(rows)
    }

    fn outermost_tables<'a>(&self, element: NodeRef<'a>) -> Result<Vec<NodeRef<'a>>, Error> {
        if element.has_name("table") {
            return Ok(vec![element]);
        }
        let mut tables = Vec::new();
        walk(element, |edge| {
            self.step()?;
            match edge {
                Edge::Enter(node) if node.has_name("table") => tables.push(node),
                Edge::Enter(_) => return Ok(true),
                Edge::Leave(_) => {}
            }
            Ok(false)
        })?;
        Ok(tables)
    }

    fn add_rows_of(
        &self,
        grid: &Grid,
        asked: &Rows,
        fields: &[TableField],
        rows: &mut Table,
    ) -> Result<(), Error> {
        let (header, body) = grid.rows.split_at(grid.header_rows());
        let reserved = if asked.takes_all {
            &asked.reserved[..]
        } else {
            &[]
        };
        let names = self.column_names(header, grid.width, reserved)?;
        // A field means the header as the page has it, even where its column gets another name.
        let headers = self.column_names(header, grid.width, &[])?;
        let position = |field: &TableField| {
            let exact = headers.iter().position(|name| **name == field.header);
            exact.or_else(|| {
                headers
                    .iter()
                    .position(|name| name.to_lowercase() == field.header.to_lowercase())
            })
        };
        let columns: Vec<_> = fields.iter().map(position).collect();
        let mut header_texts = HashSet::new();
        for row in header {
            let mut texts = self.texts_of(row, grid.width)?;
            header_texts.insert(texts.clone());
            texts.iter_mut().flatten().for_each(drop_sort_mark);
            header_texts.insert(texts);
        }
        for row in body {
            let texts = self.texts_of(row, grid.width)?;
            // Long tables repeat their header, and have empty rows for space.
            if header_texts.contains(&texts) || texts.iter().flatten().all(String::is_empty) {
                continue;
            }
            let mut cells = Vec::new();
            if asked.takes_all {
                cells.extend(
                    names
                        .iter()
                        .cloned()
                        .zip(texts.iter().cloned().map(Value::from)),
                );
            }
            for ((field, column), named) in fields.iter().zip(&columns).zip(&asked.columns) {
                let value = match (column, &field.attribute) {
                    (Some(column), None) => texts[*column].clone().into(),
                    _ => self.attribute_in_row(row, *column, field)?,
                };
                cells.push((named.name.clone(), value));
            }
            self.count_output(
                cells
                    .iter()
                    .map(|(name, _)| name.len() + size_of::<Value>())
                    .sum(),
            )?;
            rows.add(Row(cells));
            if self.is_rendered {
                rows.note_text(&format!("{texts:?}"));
            }
        }
        Ok(())
    }

    /// The header rows are joined, and a cell that spans several of them counts once.
    pub(super) fn column_names(
        &self,
        header: &[GridRow],
        width: usize,
        reserved: &[String],
    ) -> Result<Vec<Arc<str>>, Error> {
        let mut names = ColumnNames::new(reserved);
        let mut assigned = Vec::new();
        for column in 0..width {
            let mut cells: Vec<_> = header
                .iter()
                .filter_map(|row| Some(row.slot(column)?.cell))
                .collect();
            cells.dedup_by_key(|cell| cell.id);
            let mut texts = cells
                .into_iter()
                .map(|cell| self.text_of(cell))
                .collect::<Result<Vec<_>, _>>()?;
            texts.iter_mut().for_each(drop_sort_mark);
            texts.retain(|text| !text.is_empty());
            let wanted = if texts.is_empty() {
                (column + 1).to_string()
            } else {
                texts.join(" ")
            };
            assigned.push(names.assign(&wanted).ok_or(Error::TooWide)?);
        }
        Ok(assigned)
    }

    fn texts_of(&self, row: &GridRow, width: usize) -> Result<Vec<Option<String>>, Error> {
        let slots = (0..width).map(|column| row.slot(column));
        slots
            .map(|slot| slot.map(|it| self.text_of(it.cell)).transpose())
            .collect()
    }

    /// The first such attribute in the field's column. A link that names no column is a selector.
    fn attribute_in_row(
        &self,
        row: &GridRow,
        column: Option<usize>,
        field: &TableField,
    ) -> Result<Value, Error> {
        let element = match (column, &field.selector) {
            (Some(column), _) => row.slot(column).map(|slot| slot.cell),
            (None, Some(selector)) => self.select(row.element, selector, 1)?.pop(),
            (None, None) => None,
        };
        match (element, &field.attribute) {
            (Some(element), Some(name)) => Ok(self.first_attribute_within(element, name)?.into()),
            _ => Ok(Value::Null),
        }
    }
}

fn drop_sort_mark(name: &mut String) {
    let is_mark = |c: char| SORT_MARKS.contains(c) || c.is_whitespace();
    *name = name.trim_matches(is_mark).to_owned();
}
