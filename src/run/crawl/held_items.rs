//! Items that cannot be written yet, because their rows are not known in full. A list waits for the
//! pages that its rows open. An input's start page without rows waits to learn whether any page gives
//! that input one. The journal has each held item, and what each opened page gave, so a resumed crawl
//! holds the same ones. All that is here has been masked.
//!
//! ```text
//! list page --held--> all its opened pages have ended --released--> an item with whole rows
//! ```

use super::frontier::Key;
use crate::base::gaps::Finding;
use crate::base::json::OrderedObject;
use crate::home::Home;
use crate::rules::secret::SealedUrl;
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};

/// Pages that redirect to each other in a circle never end.
const MAX_REDIRECTS: usize = 20;

/// What a page adds to the held items. It is part of the page's checkpoint.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RowNote {
    /// Only for the page of an input.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_rows: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub held: Option<HeldItem>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub opened: Option<Opened>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct HeldItem {
    pub json: Box<RawValue>,
    pub findings: Vec<Finding>,
    /// For each row, the page that it opens. An item that waits for its input has no rows.
    pub links: Vec<Option<SealedUrl>>,
}

/// How an opened page has ended.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Opened {
    /// Its fields, as an object.
    Fields(Box<RawValue>),
    /// It redirects to this page, which another row has opened.
    SameAs(SealedUrl),
    Nothing,
}

/// An item that is ready to be written.
pub struct Released {
    /// Held items are numbered in the journal's order.
    pub number: u64,
    pub json: Vec<u8>,
    pub findings: Vec<Finding>,
    /// The input that it must give a row for, since no page did.
    pub input_without_rows: Option<u32>,
    /// How many of its rows lack their page, because that was never fetched.
    pub unopened: usize,
}

pub struct HeldItems {
    home: Home,
    /// The fields of an opened page, each `null`.
    no_fields: OrderedObject<'static>,
    held: BTreeMap<u64, Held>,
    ever_held: u64,
    ready: BTreeSet<u64>,
    outcomes: HashMap<Key, Outcome>,
    /// For each page that has not ended, the items that wait for it, once for each row.
    waiting_for_page: HashMap<Key, Vec<u64>>,
    waiting_for_input: HashMap<u32, Vec<u64>>,
    inputs_with_rows: HashSet<u32>,
    /// Any later row may open a page again, so the fields of all are kept. On disk, they cost no memory.
    fields: Option<File>,
}

struct Held {
    json: Box<RawValue>,
    findings: Vec<Finding>,
    input: Option<u32>,
    pages: Vec<Option<Key>>,
    rows_waiting: usize,
}

#[derive(Clone, Copy)]
enum Outcome {
    Fields { offset: u64, length: usize },
    SameAs(Key),
    Nothing,
}

impl RowNote {
    pub fn is_empty(&self) -> bool {
        !self.has_rows && self.held.is_none() && self.opened.is_none()
    }
}

impl HeldItems {
    /// `opened_names` are the fields of an opened page.
    pub fn new(home: Home, opened_names: &[String]) -> serde_json::Result<HeldItems> {
        let mut no_fields = OrderedObject::default();
        for name in opened_names {
            no_fields.push(name, &())?;
        }
        Ok(HeldItems {
            home,
            no_fields,
            held: BTreeMap::new(),
            ever_held: 0,
            ready: BTreeSet::new(),
            outcomes: HashMap::new(),
            waiting_for_page: HashMap::new(),
            waiting_for_input: HashMap::new(),
            inputs_with_rows: HashSet::new(),
            fields: None,
        })
    }

    pub fn len(&self) -> usize {
        self.held.len()
    }

    pub fn has_rows_for(&self, input: u32) -> bool {
        self.inputs_with_rows.contains(&input)
    }

    /// Takes up a page of this run or of an earlier one. `own_keys` are those of its URL and its
    /// redirects, and `key_of` gives that of any opened page.
    pub fn add(
        &mut self,
        note: RowNote,
        input: Option<u32>,
        own_keys: impl Iterator<Item = Key>,
        key_of: impl Fn(SealedUrl) -> Option<Key>,
    ) -> io::Result<()> {
        if let Some(input) = input.filter(|_| note.has_rows) {
            self.inputs_with_rows.insert(input);
            self.ready
                .extend(self.waiting_for_input.remove(&input).into_iter().flatten());
        }
        if let Some(item) = note.held {
            let pages = item.links.into_iter().map(|link| key_of(link?)).collect();
            self.hold(Held {
                json: item.json,
                findings: item.findings,
                input,
                pages,
                rows_waiting: 0,
            });
        }
        let outcome = match note.opened {
            None => return Ok(()),
            Some(Opened::Fields(fields)) => self.store_fields(fields.get().as_bytes())?,
            Some(Opened::SameAs(url)) => key_of(url).map_or(Outcome::Nothing, Outcome::SameAs),
            Some(Opened::Nothing) => Outcome::Nothing,
        };
        own_keys.for_each(|key| self.end_page(key, outcome));
        Ok(())
    }

    /// For an item that an earlier run has written.
    pub fn forget(&mut self, number: u64) {
        let input = self.held.remove(&number).and_then(|held| held.input);
        self.inputs_with_rows.extend(input);
        self.ready.remove(&number);
    }

    /// At the crawl's end, nothing more is to be waited for. One that was cut short cannot say that an input
    /// has no rows.
    pub fn stop_waiting(&mut self, is_cut_short: bool) {
        for (number, held) in &mut self.held {
            if is_cut_short {
                (held.input, held.rows_waiting) = (None, 0);
            }
            self.ready.insert(*number);
        }
    }

    /// The oldest item that waits no more, with the fields of its opened pages in its rows.
    pub fn release(&mut self) -> io::Result<Option<Released>> {
        let next = std::iter::from_fn(|| self.ready.pop_first())
            .find_map(|it| self.held.remove_entry(&it));
        let Some((number, held)) = next else {
            return Ok(None);
        };
        let mut item = OrderedObject::parse(held.json.get())?;
        if !held.pages.is_empty() {
            let rows: Vec<&RawValue> = serde_json::from_str(item.json("rows"))?;
            let joined = rows
                .iter()
                .zip(&held.pages)
                .map(|(row, page)| self.joined(row, *page));
            let joined = joined.collect::<io::Result<Vec<_>>>()?;
            item.set("rows", &joined)?;
        }
        Ok(Some(Released {
            number,
            json: serde_json::to_vec(&item)?,
            findings: held.findings,
            input_without_rows: held
                .input
                .filter(|input| self.inputs_with_rows.insert(*input)),
            unopened: held.rows_waiting,
        }))
    }

    fn hold(&mut self, mut held: Held) {
        let number = self.ever_held;
        self.ever_held += 1;
        for &page in held.pages.iter().flatten() {
            if let Err(awaited) = self.outcome_of(page) {
                self.waiting_for_page
                    .entry(awaited)
                    .or_default()
                    .push(number);
                held.rows_waiting += 1;
            }
        }
        match held.input {
            Some(input) if !self.has_rows_for(input) => self
                .waiting_for_input
                .entry(input)
                .or_default()
                .push(number),
            _ if held.rows_waiting == 0 => _ = self.ready.insert(number),
            _ => {}
        }
        self.held.insert(number, held);
    }

    fn end_page(&mut self, page: Key, outcome: Outcome) {
        self.outcomes.insert(page, outcome);
        let waiting = self.waiting_for_page.remove(&page).unwrap_or_default();
        if let Err(awaited) = self.outcome_of(page) {
            return self
                .waiting_for_page
                .entry(awaited)
                .or_default()
                .extend(waiting);
        }
        for number in waiting {
            let Some(held) = self.held.get_mut(&number) else {
                continue;
            };
            held.rows_waiting -= 1;
            if held.rows_waiting == 0 {
                self.ready.insert(number);
            }
        }
    }

    /// Follows redirects. The error is the page that has not ended yet.
    fn outcome_of(&self, mut page: Key) -> Result<Outcome, Key> {
        for _ in 0..MAX_REDIRECTS {
            match self.outcomes.get(&page).ok_or(page)? {
                Outcome::SameAs(target) => page = *target,
                outcome => return Ok(*outcome),
            }
        }
        Err(page)
    }

    fn store_fields(&mut self, json: &[u8]) -> io::Result<Outcome> {
        let file = match &mut self.fields {
            Some(file) => file,
            none => none.insert(self.home.scratch_file()?),
        };
        let offset = file.seek(SeekFrom::End(0))?;
        file.write_all(json)?;
        let length = json.len();
        Ok(Outcome::Fields { offset, length })
    }

    /// A row with the fields of its page after its own.
    fn joined(&self, row: &RawValue, page: Option<Key>) -> io::Result<Box<RawValue>> {
        let mut stored = String::new();
        let mut fields = self.no_fields.clone();
        if let (Some(Ok(Outcome::Fields { offset, length })), Some(mut file)) =
            (page.map(|it| self.outcome_of(it)), self.fields.as_ref())
        {
            file.seek(SeekFrom::Start(offset))?;
            file.take(length as u64).read_to_string(&mut stored)?;
            fields = OrderedObject::parse(&stored)?;
        }
        let mut row = OrderedObject::parse(row.get())?;
        for (name, value) in fields.iter() {
            row.push(name, &value)?;
        }
        Ok(to_raw_value(&row)?)
    }
}
