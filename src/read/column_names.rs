//! Names the columns that a page brings along: a table's headers, or the keys of JSON.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

/// Of one row, with the job's own.
pub const MAX_COLUMNS: usize = 1000;

/// Gives each column of a row a name of its own.
pub struct ColumnNames {
    taken: HashSet<Arc<str>>,
    /// For each name that has been repeated, the last number that it got.
    repeats: HashMap<String, usize>,
}

impl ColumnNames {
    /// `reserved` are the names that the job adds to each row.
    pub fn new(reserved: &[String]) -> ColumnNames {
        let names = reserved.iter().map(String::as_str);
        ColumnNames {
            taken: names.map(Arc::from).collect(),
            repeats: HashMap::new(),
        }
    }

    /// A name that is taken gets a number, from 2. `None` if the row is full.
    pub fn assign(&mut self, wanted: &str) -> Option<Arc<str>> {
        if self.taken.len() >= MAX_COLUMNS {
            return None;
        }
        let mut name = Arc::<str>::from(wanted);
        while !self.taken.insert(name.clone()) {
            let number = self.repeats.entry(wanted.to_owned()).or_insert(1);
            *number += 1;
            name = format!("{wanted} {number}").into();
        }
        Some(name)
    }
}
