//! Tells which rows were added, changed or removed.

use super::index::{Digest, Index};
use super::pairing::{Fate, Pairing};
use super::state::StateWriter;
use super::subject::digest_of_fields;
use super::{Change, News, is_empty};
use crate::base::json::OrderedObject;
use serde::Serialize;
use std::collections::{BTreeMap, HashMap};
use std::io;

/// Each set of empty fields costs a pass over the old rows that were not found.
const MAX_SETS_OF_EMPTY_FIELDS: usize = 16;

pub struct RowChanges<'a> {
    pub old: &'a mut Index,
    pub new: &'a mut Index,
    pub pairing: Pairing,
    pub holes: Holes<'a>,
    pub input_names: &'a [String],
    pub has_failed_pages: bool,
}

/// The fields that may be empty only because the job did not get a page.
#[derive(Clone, Copy)]
pub enum Holes<'a> {
    Anywhere,
    In(&'a [String]),
}

#[derive(Serialize)]
struct RowChange<'a> {
    change: Change,
    row: OrderedObject<'a>,
    /// The old values of the fields that differ.
    #[serde(skip_serializing_if = "OrderedObject::is_empty")]
    before: OrderedObject<'a>,
}

impl RowChanges<'_> {
    /// Unless the job `has_reached_all`, the rows that were not found stay in the state.
    pub fn write(
        mut self,
        has_reached_all: bool,
        news: &mut News,
        state: &mut StateWriter,
    ) -> io::Result<()> {
        let has_holes = !matches!(self.holes, Holes::In([]));
        if self.has_failed_pages && !self.input_names.is_empty() {
            self.drop_rows_of_bare_inputs()?;
        }
        if has_holes {
            self.pair_rows_with_holes()?;
        }
        for (record, &fate) in self.new.rows.iter().zip(&self.pairing.fates) {
            let mut json = self.new.lines.read(record.span)?;
            match fate {
                Fate::Ignored => continue,
                Fate::Same(_) => {}
                Fate::Added => news.add(&RowChange::whole(Change::Added, &json)?)?,
                Fate::Changed(earlier) => {
                    let earlier = self.old.lines.read(self.old.rows[earlier as usize].span)?;
                    if has_holes {
                        json = self.holes.filled(&json, &earlier)?;
                    }
                    let change = RowChange::between(&earlier, &json)?;
                    if !change.before.is_empty() {
                        news.add(&change)?;
                    }
                }
            }
            state.add(&json)?;
        }
        for number in self.pairing.unfound() {
            let json = self.old.lines.read(self.old.rows[number].span)?;
            match has_reached_all {
                true => news.add(&RowChange::whole(Change::Removed, &json)?)?,
                false => state.add(&json)?,
            }
        }
        Ok(())
    }

    /// An input whose page has failed gets a row with only its own values, as if it had found nothing.
    fn drop_rows_of_bare_inputs(&mut self) -> io::Result<()> {
        for (number, record) in self.new.rows.iter().enumerate() {
            if !matches!(self.pairing.fates[number], Fate::Added | Fate::Changed(_)) {
                continue;
            }
            let json = self.new.lines.read(record.span)?;
            let is_input = |name: &str| self.input_names.iter().any(|it| it == name);
            if OrderedObject::parse(&json)?
                .iter()
                .all(|(name, _)| is_input(name))
            {
                self.pairing.ignore(number);
            }
        }
        Ok(())
    }

    /// A gap can empty a field by which a row is known. A row that seems new, and that equals a missing
    /// one in all but its empty fields, is that one.
    fn pair_rows_with_holes(&mut self) -> io::Result<()> {
        let mut by_holes = BTreeMap::<Vec<String>, Vec<(Digest, usize)>>::new();
        for (number, record) in self.new.rows.iter().enumerate() {
            if self.pairing.fates[number] != Fate::Added {
                continue;
            }
            let json = self.new.lines.read(record.span)?;
            let row = OrderedObject::parse(&json)?;
            let empty = row
                .iter()
                .filter(|(name, value)| self.holes.includes(name) && is_empty(value.get()));
            let holes: Vec<_> = empty.map(|(name, _)| name.to_owned()).collect();
            let has_room =
                by_holes.len() < MAX_SETS_OF_EMPTY_FIELDS || by_holes.contains_key(&holes);
            if !holes.is_empty() && has_room {
                let rest = digest_without(&row, &holes);
                by_holes.entry(holes).or_default().push((rest, number));
            }
        }
        for (holes, rows) in by_holes {
            let mut missing = HashMap::new();
            for number in self.pairing.unfound() {
                let json = self.old.lines.read(self.old.rows[number].span)?;
                missing.insert(
                    digest_without(&OrderedObject::parse(&json)?, &holes),
                    number as u32,
                );
            }
            for (rest, number) in rows {
                if let Some(earlier) = missing.remove(&rest) {
                    self.pairing.change(number, earlier);
                }
            }
        }
        Ok(())
    }
}

impl<'a> RowChange<'a> {
    fn whole(change: Change, row: &'a str) -> serde_json::Result<RowChange<'a>> {
        Ok(RowChange {
            change,
            row: OrderedObject::parse(row)?,
            before: OrderedObject::default(),
        })
    }

    fn between(earlier: &str, row: &'a str) -> serde_json::Result<RowChange<'a>> {
        let mut change = RowChange::whole(Change::Changed, row)?;
        let earlier = OrderedObject::parse(earlier)?;
        for (name, _) in change.row.iter().chain(earlier.iter()) {
            if change.row.json(name) != earlier.json(name) {
                change.before.set(name, &earlier.get(name))?;
            }
        }
        Ok(change)
    }
}

impl Holes<'_> {
    fn includes(self, name: &str) -> bool {
        match self {
            Holes::Anywhere => true,
            Holes::In(names) => names.iter().any(|it| it == name),
        }
    }

    /// The row with its earlier value in each of these fields that is empty now.
    fn filled(self, row: &str, earlier: &str) -> serde_json::Result<String> {
        let mut row = OrderedObject::parse(row)?;
        for (name, value) in OrderedObject::parse(earlier)?.iter() {
            if self.includes(name) && is_empty(row.json(name)) {
                row.set(name, &value)?;
            }
        }
        serde_json::to_string(&row)
    }
}

fn digest_without(row: &OrderedObject, names: &[String]) -> Digest {
    digest_of_fields(row, |name| names.iter().all(|it| it != name))
}
