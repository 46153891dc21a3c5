//! Every URL that a crawl knows, and whether it has been fetched. Pure, and rebuilt after a crash
//! from the [`Note`] that each finished request left in the journal.
//!
//! ```text
//! Waiting --its own request leaves, or a redirect leads to it--> Taken
//!    '-----robots.txt forbids it--> Forbidden
//! ```

use crate::read::request::Purpose;
use serde::{Deserialize, Serialize};
use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use url::{Position, Url};

/// Waiting pages are remembered beyond those that `maxPages` has room for, since robots.txt and
/// redirects will take some away.
const SPARE_PAGES: usize = 200_000;
const MAX_SITEMAPS: usize = 200_000;

/// What came of one request.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Note {
    pub purpose: Purpose,
    pub url: String,
    /// The URLs that its redirects took.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub via: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub found: Vec<(Purpose, u32, String)>,
    /// The request is a sitemap's, and more notes of it follow.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_partial: bool,
    /// It found more than there was room for.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub left_out: bool,
}

pub struct Frontier {
    /// In the order found; an entry's number is its place here.
    entries: Vec<Entry>,
    /// By 96 bits of a keyed hash, so that a URL's text can go once it is fetched.
    numbers: HashMap<[u32; 3], u32>,
    hashers: [RandomState; 2],
    max_pages: usize,
    /// The pages that have an item, or are under way to one.
    items: usize,
    finished: usize,
    waiting_pages: usize,
    sitemaps: usize,
    has_left_out: bool,
}

struct Entry {
    /// Empty once it no longer waits.
    url: Box<str>,
    depth: u32,
    purpose: Purpose,
    state: State,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Waiting,
    Taken,
    Forbidden,
}

/// The one spelling under which a URL is known: parsed, without its login and its fragment.
pub fn spelling(url: &Url) -> String {
    format!(
        "{}://{}",
        url.scheme(),
        &url[Position::BeforeHost..Position::AfterQuery]
    )
}

impl Frontier {
    pub fn new(max_pages: usize) -> Frontier {
        Frontier {
            entries: Vec::new(),
            numbers: HashMap::new(),
            hashers: Default::default(),
            max_pages,
            items: 0,
            finished: 0,
            waiting_pages: 0,
            sitemaps: 0,
            has_left_out: false,
        }
    }

    /// Adds what the job itself names, or a note does, and gives its number.
    pub fn add(&mut self, purpose: Purpose, depth: u32, url: &str) -> usize {
        let next = self.entries.len();
        let number = *self
            .numbers
            .entry(self.key(purpose, url))
            .or_insert(next as u32) as usize;
        if number == next {
            self.entries.push(Entry {
                url: url.into(),
                depth,
                purpose,
                state: State::Waiting,
            });
            match purpose {
                Purpose::Page => self.waiting_pages += 1,
                Purpose::Sitemap => self.sitemaps += 1,
                Purpose::Site => {}
            }
        }
        let entry = &mut self.entries[number];
        entry.depth = entry.depth.min(depth);
        number
    }

    /// Adds what a request found, and writes into its `note` what is news. Gives the number of a
    /// URL that was not known.
    pub fn offer(
        &mut self,
        purpose: Purpose,
        depth: u32,
        url: String,
        note: &mut Note,
    ) -> Option<usize> {
        let known = self.find(purpose, &url).map(|number| &self.entries[number]);
        let is_new = known.is_none();
        let is_nearer =
            known.is_some_and(|known| known.state == State::Waiting && depth < known.depth);
        if is_new && !self.has_room_for(purpose) {
            note.left_out = true;
            self.has_left_out = true;
            return None;
        }
        if !is_new && !is_nearer {
            return None;
        }
        let number = self.add(purpose, depth, &url);
        note.found.push((purpose, depth, url));
        is_new.then_some(number)
    }

    /// Takes up what an earlier run did.
    pub fn replay(&mut self, note: &Note) {
        for url in note
            .via
            .iter()
            .chain([&note.url])
            .filter(|_| !note.is_partial)
        {
            let number = self.add(note.purpose, 0, url);
            self.settle(number, State::Taken);
        }
        if note.purpose == Purpose::Page {
            self.items += 1;
            self.finished += 1;
        }
        for (purpose, depth, url) in &note.found {
            self.add(*purpose, *depth, url);
        }
        self.has_left_out |= note.left_out;
    }

    /// The waiting entries of which `wanted` approves, the shallowest first and then as found.
    pub fn waiting(&self, wanted: impl Fn(usize, Purpose) -> bool) -> Vec<usize> {
        let is_wanted = |&number: &usize| {
            let entry = &self.entries[number];
            entry.state == State::Waiting && wanted(number, entry.purpose)
        };
        let mut numbers: Vec<_> = (0..self.entries.len()).filter(is_wanted).collect();
        numbers.sort_by_key(|&number| self.entries[number].depth);
        numbers
    }

    /// `None` once it no longer waits.
    pub fn get(&self, number: usize) -> Option<(Purpose, u32, &str)> {
        let entry = self
            .entries
            .get(number)
            .filter(|entry| entry.state == State::Waiting)?;
        Some((entry.purpose, entry.depth, &entry.url))
    }

    /// Gives a waiting entry its request, and a page its place among the items, if one is left.
    pub fn take(&mut self, number: usize) -> bool {
        let Some((purpose, ..)) = self.get(number).filter(|_| !self.is_full()) else {
            return false;
        };
        self.items += usize::from(purpose == Purpose::Page);
        self.settle(number, State::Taken);
        true
    }

    pub fn forbid(&mut self, number: usize) {
        self.settle(number, State::Forbidden);
    }

    pub fn is_taken(&self, url: &str) -> bool {
        let number = self.find(Purpose::Page, url);
        number.is_some_and(|number| self.entries[number].state == State::Taken)
    }

    /// Says whether a redirect may go on to `url`, which then gets no item of its own.
    pub fn take_for_redirect(&mut self, url: &str) -> bool {
        if self.is_taken(url) {
            return false;
        }
        let number = self.add(Purpose::Page, 0, url);
        self.settle(number, State::Taken);
        true
    }

    /// Counts an item that has ended.
    pub fn finish(&mut self) {
        self.finished += 1;
    }

    pub fn is_full(&self) -> bool {
        self.items >= self.max_pages
    }

    /// Whether enough pages wait to fill the crawl, so that no more need to be looked for.
    pub fn has_enough(&self) -> bool {
        !self.has_room_for(Purpose::Page)
    }

    /// How many more items are in sight.
    pub fn ahead(&self) -> usize {
        (self.items + self.waiting_pages)
            .min(self.max_pages)
            .saturating_sub(self.finished)
    }

    pub fn has_left_out(&self) -> bool {
        self.has_left_out
    }

    fn has_room_for(&self, purpose: Purpose) -> bool {
        match purpose {
            Purpose::Page => self.items + self.waiting_pages < self.max_pages + SPARE_PAGES,
            Purpose::Sitemap | Purpose::Site => self.sitemaps < MAX_SITEMAPS,
        }
    }

    fn settle(&mut self, number: usize, state: State) {
        let entry = &mut self.entries[number];
        if entry.state == State::Waiting && entry.purpose == Purpose::Page {
            self.waiting_pages -= 1;
        }
        if entry.state != State::Taken {
            entry.state = state;
        }
        entry.url = Box::default();
    }

    pub fn find(&self, purpose: Purpose, url: &str) -> Option<usize> {
        self.numbers
            .get(&self.key(purpose, url))
            .map(|&number| number as usize)
    }

    fn key(&self, purpose: Purpose, url: &str) -> [u32; 3] {
        let [first, second] = self
            .hashers
            .each_ref()
            .map(|hasher| hasher.hash_one((purpose, url)));
        [first as u32, (first >> 32) as u32, second as u32]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn still_to_do(frontier: &Frontier) -> Vec<(u32, String)> {
        let waiting = frontier.waiting(|_, _| true).into_iter();
        let entries = waiting.filter_map(|number| frontier.get(number));
        entries
            .map(|(_, depth, url)| (depth, url.to_owned()))
            .collect()
    }

    /// Crawls a random web of links and redirects, and rebuilds the frontier after every page.
    #[test]
    fn each_url_is_fetched_once_and_a_resumed_crawl_has_the_same_pages_to_do() {
        let mut random = fastrand::Rng::with_seed(14);
        for _ in 0..200 {
            let max_pages = random.usize(1..30);
            let started = || {
                let mut frontier = Frontier::new(max_pages);
                frontier.add(Purpose::Page, 0, "0");
                frontier
            };
            let (mut frontier, mut notes, mut fetched) = (started(), Vec::new(), Vec::new());
            while let Some(number) = random.choice(frontier.waiting(|_, _| true)) {
                let (_, depth, url) = frontier.get(number).unwrap();
                let mut note = Note {
                    url: url.into(),
                    ..Note::default()
                };
                if !frontier.take(number) {
                    break;
                }
                let redirect = random.usize(..120).to_string();
                if random.usize(..4) == 0 && frontier.take_for_redirect(&redirect) {
                    note.via.push(redirect);
                }
                for _ in 0..3 {
                    frontier.offer(
                        Purpose::Page,
                        depth + 1,
                        random.usize(..40).to_string(),
                        &mut note,
                    );
                }
                frontier.finish();
                for url in note.via.iter().chain([&note.url]) {
                    assert!(!fetched.contains(url));
                    fetched.push(url.clone());
                }
                notes.push(serde_json::to_string(&note).unwrap());

                let mut resumed = started();
                for note in &notes {
                    resumed.replay(&serde_json::from_str(note).unwrap());
                }
                assert_eq!(still_to_do(&resumed), still_to_do(&frontier));
                assert_eq!(resumed.ahead(), frontier.ahead());
            }
            assert!(notes.len() == max_pages || frontier.ahead() == 0);
            assert!(notes.len() <= max_pages);
        }
    }

    #[test]
    fn no_more_is_remembered_than_the_crawl_could_use() {
        let (mut frontier, mut note) = (Frontier::new(10), Note::default());
        for n in 0..SPARE_PAGES + 20 {
            frontier.offer(Purpose::Page, 1, n.to_string(), &mut note);
        }
        assert_eq!(note.found.len(), SPARE_PAGES + 10);
        assert!(note.left_out && frontier.has_left_out() && frontier.has_enough());
    }
}
