//! Finds the columns of a table whose rows bring their own: those of HTML tables, or all the keys of
//! JSON. The header comes first, so the results are read twice.

use crate::base::json::OrderedObject;
use serde_json::value::RawValue;
use std::collections::HashSet;
use std::io;

/// What a spreadsheet can have. Keys that differ in each row would make a table grow by the square.
const MAX_COLUMNS: usize = 16_383;

/// The names that have been seen, in the order of their first appearance.
#[derive(Default)]
pub struct AllColumns {
    names: Vec<String>,
    seen: HashSet<String>,
}

impl AllColumns {
    /// Adds those of an item's rows.
    pub fn add(&mut self, json: &str) -> io::Result<()> {
        let item = OrderedObject::parse(json)?;
        let rows: Option<Vec<&RawValue>> = serde_json::from_str(item.json("rows"))?;
        for row in rows.into_iter().flatten() {
            self.add_row(&OrderedObject::parse(row.get())?);
        }
        Ok(())
    }

    pub fn add_row(&mut self, row: &OrderedObject) {
        row.iter().for_each(|(name, _)| self.add_name(name));
    }

    /// `known` are the names that the job itself gives, which may be in no row.
    pub fn finish(mut self, known: &[String]) -> io::Result<Vec<String>> {
        known.iter().for_each(|name| self.add_name(name));
        if self.names.len() > MAX_COLUMNS {
            return Err(io::Error::other(format!(
                "the rows have more than {MAX_COLUMNS} columns; name the fields that you want, or use --format ndjson"
            )));
        }
        Ok(self.names)
    }

    fn add_name(&mut self, name: &str) {
        if self.names.len() <= MAX_COLUMNS && !self.seen.contains(name) {
            self.seen.insert(name.to_owned());
            self.names.push(name.to_owned());
        }
    }
}
