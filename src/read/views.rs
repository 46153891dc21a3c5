//! Puts together what a page showed in the course of its clicks and scrolls, so that "load more",
//! "next" and a list that drops the rows above all give every row once.
//!
//! A view that *continues* the one before it takes its place. Any other adds the rows that no earlier
//! view had. Equal rows within one view are all kept.

use super::{Extract, Reading, Row, Source, Table, Value};
use crate::base::MB;
use crate::base::gaps::{GapKind, Search};
use std::collections::{BTreeMap, HashMap, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::mem;
use url::Url;

/// Of rows and links together, as for a page that is read once.
const MAX_BYTES: usize = 64 * MB;

/// What led from one view to the next.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Motion {
    #[default]
    Click,
    Scroll,
}

#[derive(Clone, Default)]
pub struct Views {
    /// The rows of the views that have been replaced.
    earlier: Vec<(Row, Option<Url>)>,
    /// How often each row is among them.
    earlier_counts: Counts,
    latest: Vec<ViewRow>,
    motion: Motion,
    links: Vec<(Source, Url)>,
    known_links: HashSet<Url>,
    /// For the extract `links`.
    all_links: Vec<String>,
    known_of_all: HashSet<String>,
    searches: BTreeMap<Search, bool>,
    gaps: BTreeMap<GapKind, String>,
    opens_pages: bool,
    unconverted: Option<(usize, String)>,
    bytes: usize,
}

#[derive(Clone)]
struct ViewRow {
    values: Row,
    /// The page that it opens, if the rows open pages.
    link: Option<Url>,
    key: Key,
    bytes: usize,
}

/// Hashes of a row's values, and of all the text of its element. The text tells two rows apart
/// whose fields happen to be equal.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Key {
    values: u64,
    text: u64,
}

type Counts = HashMap<Key, usize>;

impl Views {
    /// Says whether the view has a row or a link to follow that no earlier one had.
    pub fn add(&mut self, mut reading: Reading, motion: Motion) -> bool {
        self.motion = motion;
        self.take_from(&mut reading)
    }

    /// Whether no more views should be added.
    pub fn is_full(&self) -> bool {
        self.bytes > MAX_BYTES
    }

    /// Gives the reading of the page's last view the rows and links of all of them.
    pub(super) fn complete(mut self, last: &mut Reading) {
        self.take_from(last);
        self.retire_latest();
        let (rows, row_links) = self.earlier.into_iter().unzip();
        if let Some(table) = &mut last.rows {
            table.rows = rows;
        }
        if self.opens_pages {
            last.row_links = row_links;
        }
        last.unconverted = self.unconverted;
        if let Some(links) = last.extracts.get_mut(Extract::Links.name()) {
            *links = Value::List(self.all_links.into_iter().map(Value::Text).collect());
        }
        last.links = self.links;
        last.searches = self.searches.into_iter().collect();
        last.gaps = self.gaps;
    }

    fn take_from(&mut self, reading: &mut Reading) -> bool {
        for (search, has_matched) in reading.searches.drain(..) {
            *self.searches.entry(search).or_default() |= has_matched;
        }
        self.gaps.append(&mut reading.gaps);
        let has_new_link = self.take_links(reading);
        self.unconverted = self.unconverted.take().max(reading.unconverted.take());
        let row_links = mem::take(&mut reading.row_links);
        self.opens_pages |= !row_links.is_empty();
        let has_new_row = reading
            .rows
            .as_mut()
            .is_some_and(|it| self.take_rows(it, row_links));
        has_new_row || has_new_link
    }

    fn take_links(&mut self, reading: &mut Reading) -> bool {
        if let Some(Value::List(links)) = reading.extracts.get_mut(Extract::Links.name()) {
            for link in links.drain(..) {
                if let Value::Text(url) = link
                    && self.known_of_all.insert(url.clone())
                {
                    self.bytes += url.len();
                    self.all_links.push(url);
                }
            }
        }
        let known = self.links.len();
        for (source, url) in reading.links.drain(..) {
            if self.known_links.insert(url.clone()) {
                self.bytes += url.as_str().len();
                self.links.push((source, url));
            }
        }
        self.links.len() > known
    }

    fn take_rows(&mut self, table: &mut Table, links: Vec<Option<Url>>) -> bool {
        let mut links = links.into_iter();
        let mut texts = mem::take(&mut table.text_hashes).into_iter();
        let rows = table.rows.drain(..);
        let view: Vec<_> = rows
            .map(|row| ViewRow::new(row, links.next().flatten(), texts.next()))
            .collect();
        if self.is_continued_by(&view) {
            let has_grown = view.len() > self.latest.len();
            self.latest = view;
            return has_grown;
        }
        self.retire_latest();
        self.latest = view;
        let mut counts = counts_of(&self.latest).into_iter();
        counts.any(|(key, count)| Some(&count) > self.earlier_counts.get(&key))
    }

    /// Whether `view` still has every row of the latest one. A row may have changed in its place, as
    /// when its picture has loaded, but after a click that is believed only of a list that grew.
    fn is_continued_by(&self, view: &[ViewRow]) -> bool {
        let in_view = counts_of(view);
        let mut in_latest = counts_of(&self.latest).into_iter();
        if in_latest.all(|(key, count)| in_view.get(&key) >= Some(&count)) {
            return true;
        }
        let is_long_enough = match self.motion {
            Motion::Click => view.len() > self.latest.len(),
            Motion::Scroll => view.len() >= self.latest.len(),
        };
        let mut pairs = self.latest.iter().zip(view);
        is_long_enough && pairs.all(|(old, new)| old.key.is_like(new.key))
    }

    /// Moves those of the latest view's rows that are new to the earlier ones.
    fn retire_latest(&mut self) {
        let mut in_view = Counts::new();
        for row in self.latest.drain(..) {
            let occurrence = in_view.entry(row.key).or_default();
            *occurrence += 1;
            let known = self.earlier_counts.entry(row.key).or_default();
            if occurrence > known {
                *known += 1;
                self.bytes += row.bytes;
                self.earlier.push((row.values, row.link));
            }
        }
    }
}

impl ViewRow {
    fn new(values: Row, link: Option<Url>, text_hash: Option<u64>) -> ViewRow {
        let written = format!("{values:?} {:?}", link.as_ref().map(Url::as_str));
        let of_values = hash(&written);
        ViewRow {
            link,
            key: Key {
                values: of_values,
                text: text_hash.unwrap_or(of_values),
            },
            bytes: written.len(),
            values,
        }
    }
}

impl Key {
    fn is_like(self, other: Key) -> bool {
        self.values == other.values || (self.text == other.text && self.text != hash(""))
    }
}

pub(super) fn hash(text: &str) -> u64 {
    let mut hasher = DefaultHasher::new();
    text.hash(&mut hasher);
    hasher.finish()
}

fn counts_of(rows: &[ViewRow]) -> Counts {
    let mut counts = Counts::new();
    for row in rows {
        *counts.entry(row.key).or_default() += 1;
    }
    counts
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each word is a row. Its first letter is its value, and the rest the text of its element.
    fn view(words: &str) -> Reading {
        let mut table = Table::default();
        for word in words.split_whitespace() {
            let (value, text) = word.split_at(1);
            table
                .rows
                .push(Row(vec![("name".into(), Value::Text(value.to_owned()))]));
            table.text_hashes.push(hash(text));
        }
        Reading {
            rows: Some(table),
            ..Reading::default()
        }
    }

    fn gathered(motion: Motion, views: &str) -> String {
        let (earlier, last) = views.rsplit_once('|').unwrap();
        let mut all = Views::default();
        for words in earlier.split('|') {
            all.add(view(words), motion);
        }
        let mut last = view(last);
        all.complete(&mut last);
        let values = last.rows.unwrap().rows.into_iter().flat_map(|row| row.0);
        values
            .map(|(_, value)| match value {
                Value::Text(text) => text,
                other => panic!("{other:?}"),
            })
            .collect()
    }

    #[test]
    fn clicks_give_every_row_once() {
        for (views, rows, case) in [
            ("a b | a b c d | a b c d", "abcd", "it grew"),
            ("c d | a b c d", "abcd", "it grew at the top"),
            ("a b | c d | e", "abcde", "it was replaced"),
            ("a a | b b | b b", "aabb", "equal rows in a view"),
            ("p a | p b | p a", "pab", "a pinned row, and a way round"),
            ("a b | | c", "abc", "it was empty for a moment"),
            ("a1 a2 | a3 a4", "aaaa", "equal fields of other rows"),
            ("a1 b2 | a3 b4 c5", "abc", "it grew, and its times changed"),
            ("a1 b1 | c1 d1", "abcd", "other rows with the same text"),
        ] {
            assert_eq!(gathered(Motion::Click, views), rows, "{case}");
        }
    }

    #[test]
    fn scrolling_gives_every_row_once() {
        assert_eq!(gathered(Motion::Scroll, "a b c | b c d | e c d"), "abcde");
        assert_eq!(gathered(Motion::Scroll, "a1 x2 | a1 b2"), "ab");
    }

    #[test]
    fn a_view_says_whether_it_adds_a_row() {
        let mut views = Views::default();
        let added = ["a", "a b", "a b", "c", "a"].map(|it| views.add(view(it), Motion::Click));
        assert_eq!(added, [true, true, false, true, false]);
    }
}
