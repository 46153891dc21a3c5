//! The part of reading that gives a page's rows: it takes them from the markup or the data, cleans their
//! values, notes what matched, and finds the cursor of the next page.

use super::data::Json;
use super::data::select::exists;
use super::filter::Cleaner;
use super::number::decimal_sign_of;
use super::reader::Reader;
use super::reading::Markup;
use super::recipe::{RowSource, Rows};
use super::{Dataset, Table, Value, rows};
use crate::base::Halt;
use crate::base::gaps::{GapKind, Search};
use crate::base::text::excerpt;
use crate::rules::policy::Host;
use std::mem;
use url::Url;

/// Each waiting request holds its cursor.
const MAX_CURSOR_BYTES: usize = 8 * 1024;

impl Reader<'_> {
    pub(super) fn add_rows(&mut self, markup: &mut Markup) -> Result<(), Halt> {
        let Some(asked) = &self.recipe.rows else {
            return Ok(());
        };
        let mut table = mem::take(&mut markup.rows);
        if self.recipe.rows_on(&self.document.url).is_some()
            && let RowSource::Data { from, each, fields } = &asked.source
        {
            // A page without JSON-LD gives an empty list of it, which is no row.
            let is_there = |json: &&Json| *from != Dataset::JsonLd || json.root().text() != "[]";
            if let Some(json) = self.data.get(from).filter(is_there) {
                let made = rows::of_data(json, each.as_ref(), asked, fields);
                table = self.or_warn("rows", made)?.unwrap_or(table);
            }
            self.check_data_of_rows(*from, &table);
        }
        self.clean(asked, &mut table, markup.language.as_deref());
        self.add_row_searches(asked, &table);
        if asked.open.is_some() {
            let links = table
                .rows
                .iter_mut()
                .map(|row| self.link_of(row.0.pop()?.1));
            self.reading.row_links = links.collect();
        }
        self.reading.rows = Some(table);
        Ok(())
    }

    /// Damage in a page's data is a gap if the page then gives no rows. Many pages have a broken script
    /// beside the one that matters.
    fn check_data_of_rows(&mut self, from: Dataset, table: &Table) {
        let mut warnings = self.reading.warnings.iter();
        let damage = warnings.find(|(kind, _)| [from.name(), "rows"].contains(kind));
        if let Some((_, warning)) = damage.filter(|_| table.rows.is_empty()) {
            let cause = format!("gave no rows, because {warning}. Look at what the page holds.");
            self.add_gap(GapKind::NotUnderstood, cause);
        }
    }

    /// The job's own columns are the last of each row.
    fn clean(&mut self, asked: &Rows, table: &mut Table, language: Option<&str>) {
        let mut cleaner = Cleaner {
            decimal_sign: language.map_or('.', decimal_sign_of),
            mask: self.mask,
            unconverted: 0,
            first_unconverted: None,
        };
        for row in &mut table.rows {
            let first = row.0.len() - asked.columns.len();
            for ((name, value), column) in row.0[first..].iter_mut().zip(&asked.columns) {
                *value = cleaner.clean(name, &column.filters, mem::take(value));
            }
        }
        table.drop_absent_rows();
        self.reading.unconverted = cleaner
            .first_unconverted
            .map(|first| (cleaner.unconverted, first));
    }

    fn add_row_searches(&mut self, asked: &Rows, table: &Table) {
        let is_named = self.recipe.rows_on(&self.document.url).is_some();
        let searches = &mut self.reading.searches;
        if asked.on.is_some() {
            searches.push((Search::On, is_named));
        }
        if !is_named {
            return;
        }
        let of_rows = match &asked.source {
            RowSource::Tables { tables, .. } => Some(Search::Table(tables.as_str().to_owned())),
            RowSource::Data {
                from, each: None, ..
            } if asked.takes_all => Some(Search::From(from.name().to_owned())),
            _ => asked.each().map(|each| Search::Each(each.to_owned())),
        };
        if let Some(search) = of_rows {
            searches.push((search, table.candidates > 0));
            // Where there is no row, no field was looked for.
            if table.candidates == 0 {
                return;
            }
        }
        for (index, column) in asked.columns.iter().enumerate() {
            let from_end = asked.columns.len() - index;
            let is_filled = table
                .rows
                .iter()
                .any(|row| !row.0[row.0.len() - from_end].1.is_blank());
            if !column.is_optional {
                searches.push((Search::Field(column.name.to_string()), is_filled));
            }
        }
    }

    /// A link to a place in the page, or to a script, opens nothing.
    fn link_of(&self, value: Value) -> Option<Url> {
        let written = match value {
            Value::Text(text) => text,
            Value::Json(json) if json.parse::<u64>().is_ok() => json,
            Value::Json(json) => serde_json::from_str(&json).ok()?,
            Value::Null | Value::List(_) | Value::Table(_) => return None,
        };
        let own = &self.document.url;
        let url = own.join(&written).ok()?;
        let is_route = url.fragment().is_some_and(|it| it.starts_with(['/', '!']));
        let is_own = super::normalized(&url) == super::normalized(own) && !is_route;
        (Host::of(&url).is_some() && !is_own).then_some(url)
    }

    pub(super) fn add_cursor(&mut self) {
        let (Some(cursor), Some(json)) = (
            &self.recipe.cursor,
            self.data.get(&self.recipe.dataset_of_cursor()),
        ) else {
            return;
        };
        for path in [Some(&cursor.next), cursor.while_true.as_ref()]
            .into_iter()
            .flatten()
        {
            let search = Search::Cursor(path.clone());
            self.reading
                .searches
                .push((search, exists(json.root(), path)));
        }
        let value_at = |path| rows::value_at(json.root(), path).ok();
        if cursor
            .while_true
            .as_ref()
            .is_some_and(|path| value_at(path).as_deref() != Some("true"))
        {
            return;
        }
        match value_at(&cursor.next) {
            Some(value) if matches!(value.as_str(), "null" | "\"\"" | "false") => {}
            Some(value) if value.len() <= MAX_CURSOR_BYTES && value != "true" => {
                self.reading.cursor = Some(value)
            }
            _ => {
                let path = excerpt(&cursor.next);
                let cause = format!(
                    "has something at {path} that is no cursor, so the crawl cannot go on. Check paging.next."
                );
                self.add_gap(GapKind::NotUnderstood, cause);
            }
        }
    }
}
