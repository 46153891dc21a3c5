//! Every request that a crawl knows, and whether it has been made. It is pure, and is rebuilt after a
//! crash from the journal's checkpoints. When a request is made is left to the lanes.
//!
//! ```text
//! Waiting --it is sent, or a redirect leads to its URL--> Taken
//!    '-----robots.txt forbids it--> Skipped
//! ```

use super::checkpoint::Checkpoint;
use crate::base::MB;
use crate::read::{Purpose, Request, Series, page_identity};
use crate::rules::secret::Mask;
use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};

/// Waiting pages are remembered beyond those that `maxPages` has room for, since robots.txt and
/// redirects will take some away.
const SPARE_PAGES: usize = 200_000;
const MAX_SITEMAPS: usize = 200_000;
/// The URLs that wait may take so much in any crawl, and so much more for each page of its `maxPages`.
const BASE_BYTES: usize = 32 * MB;
const BYTES_PER_PAGE: usize = 256;

/// 96 bits of a keyed hash of a request. It lets a URL's text be freed once it has been fetched.
pub type Key = [u32; 3];

/// What tells two requests for one URL apart. A request's redirects are of its kind.
#[derive(Clone, Copy)]
pub struct Kind<'a> {
    purpose: Purpose,
    input: Option<u32>,
    /// For a POST, its page. With the input, that makes its body.
    post: Option<&'a str>,
}

pub struct Frontier {
    /// In the order found. A request's number is its place here.
    states: Vec<State>,
    numbers: HashMap<Key, u32>,
    hashers: [RandomState; 2],
    mask: Mask,
    max_pages: usize,
    /// The pages that have an item, or are on their way to one.
    items: usize,
    finished: usize,
    waiting_pages: usize,
    /// The length of all the URLs that wait.
    waiting_bytes: usize,
    sitemaps: usize,
    has_left_out: bool,
}

enum State {
    Waiting(Request),
    Taken,
    Skipped,
}

/// What became of a request that was found.
#[derive(Debug, PartialEq, Eq)]
pub enum Offer {
    New(usize),
    /// It was waiting already, and now has a lower depth.
    Nearer,
    Known,
    NoRoom,
}

impl<'a> Kind<'a> {
    pub fn new(purpose: Purpose, input: Option<u32>, series: Option<&'a Series>) -> Kind<'a> {
        let post = series
            .filter(|it| it.is_post)
            .map(|it| it.page.as_deref().unwrap_or("null"));
        Kind {
            purpose,
            input,
            post,
        }
    }

    pub fn of(request: &'a Request) -> Kind<'a> {
        Kind::new(request.purpose, request.input, request.series.as_deref())
    }
}

impl Frontier {
    pub fn new(max_pages: usize, mask: Mask) -> Frontier {
        Frontier {
            states: Vec::new(),
            numbers: HashMap::new(),
            hashers: Default::default(),
            mask,
            max_pages,
            items: 0,
            finished: 0,
            waiting_pages: 0,
            waiting_bytes: 0,
            sitemaps: 0,
            has_left_out: false,
        }
    }

    /// Adds a request whatever the limits say, and returns its number.
    pub fn add(&mut self, request: Request) -> usize {
        let key = self.key(Kind::of(&request), &request.url);
        if let Some(&number) = self.numbers.get(&key) {
            if let State::Waiting(known) = &mut self.states[number as usize] {
                known.depth = known.depth.min(request.depth);
            }
            return number as usize;
        }
        match request.purpose {
            Purpose::Page | Purpose::Opened => self.waiting_pages += 1,
            Purpose::Sitemap => self.sitemaps += 1,
            Purpose::Site => {}
        }
        self.waiting_bytes += request.url.len();
        self.push(key, State::Waiting(request))
    }

    /// Adds a request that a page or a sitemap names, if there is room for it.
    pub fn offer(&mut self, request: &Request) -> Offer {
        let Some(number) = self.find(Kind::of(request), &request.url) else {
            if self.has_room_for(request.purpose) {
                return Offer::New(self.add(request.clone()));
            }
            self.has_left_out = true;
            return Offer::NoRoom;
        };
        match &mut self.states[number] {
            State::Waiting(known) if request.depth < known.depth => {
                known.depth = request.depth;
                Offer::Nearer
            }
            _ => Offer::Known,
        }
    }

    /// Takes up what an earlier run did.
    pub fn replay(&mut self, checkpoint: Checkpoint) {
        if !checkpoint.is_partial {
            for url in checkpoint.redirects.iter().chain([&checkpoint.url]) {
                self.mark_taken(checkpoint.kind(), url);
            }
        }
        if checkpoint.purpose.is_item() {
            self.items += 1;
            self.finished += 1;
        }
        for request in checkpoint.found {
            self.add(request);
        }
        self.has_left_out |= checkpoint.has_left_out;
    }

    /// The numbers of the waiting requests, in the order found.
    pub fn waiting(&self) -> Vec<usize> {
        let numbers = 0..self.states.len();
        numbers
            .filter(|&number| self.get(number).is_some())
            .collect()
    }

    pub fn waiting_requests(&self) -> impl Iterator<Item = &Request> {
        (0..self.states.len()).filter_map(|number| self.get(number))
    }

    /// `None` once it no longer waits.
    pub fn get(&self, number: usize) -> Option<&Request> {
        match self.states.get(number)? {
            State::Waiting(request) => Some(request),
            State::Taken | State::Skipped => None,
        }
    }

    /// Whether this URL waits as a start page.
    pub fn is_start(&self, kind: Kind, url: &str) -> bool {
        let request = self.find(kind, url).and_then(|number| self.get(number));
        request.is_some_and(|it| it.purpose == Purpose::Page && it.source.is_start())
    }

    /// Gives a waiting request to the caller, and a page its place among the items, if one is left.
    pub fn take(&mut self, number: usize) -> bool {
        let Some(request) = self.get(number).filter(|_| !self.is_full()) else {
            return false;
        };
        self.items += usize::from(request.purpose.is_item());
        self.settle(number, State::Taken);
        true
    }

    /// Ends the wait of a request that will not be made.
    pub fn skip(&mut self, number: usize) {
        if self.get(number).is_some() {
            self.settle(number, State::Skipped);
        }
    }

    pub fn knows(&self, request: &Request) -> bool {
        self.find(Kind::of(request), &request.url).is_some()
    }

    pub fn key_of_opened(&self, url: &str) -> Key {
        self.key(Kind::new(Purpose::Opened, None, None), url)
    }

    pub fn is_taken(&self, kind: Kind, url: &str) -> bool {
        let number = self.find(kind, url);
        number.is_some_and(|number| matches!(self.states[number], State::Taken))
    }

    /// Takes a URL that is not taken yet for a redirect, so that it gets no item of its own. Returns the
    /// request that was waiting for it.
    pub fn take_for_redirect(&mut self, kind: Kind, url: &str) -> Option<Request> {
        let number = self.find(kind, url);
        let waiting = number.and_then(|number| self.get(number)).cloned();
        self.mark_taken(kind, url);
        waiting
    }

    /// Makes a URL that a redirect has taken unknown again.
    pub fn forget(&mut self, kind: Kind, url: &str) {
        self.numbers.remove(&self.key(kind, url));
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
        let known = self.items + self.waiting_pages;
        known.min(self.max_pages).saturating_sub(self.finished)
    }

    /// Whether a request was dropped for want of room.
    pub fn has_left_out(&self) -> bool {
        self.has_left_out
    }

    fn has_room_for(&self, purpose: Purpose) -> bool {
        if self.waiting_bytes >= BASE_BYTES + BYTES_PER_PAGE * self.max_pages {
            return false;
        }
        match purpose {
            Purpose::Page | Purpose::Opened => {
                self.items + self.waiting_pages < self.max_pages + SPARE_PAGES
            }
            Purpose::Sitemap | Purpose::Site => self.sitemaps < MAX_SITEMAPS,
        }
    }

    fn mark_taken(&mut self, kind: Kind, url: &str) {
        match self.find(kind, url) {
            Some(number) => self.settle(number, State::Taken),
            None => _ = self.push(self.key(kind, url), State::Taken),
        }
    }

    fn push(&mut self, key: Key, state: State) -> usize {
        let number = self.states.len();
        self.numbers.insert(key, number as u32);
        self.states.push(state);
        number
    }

    fn settle(&mut self, number: usize, state: State) {
        if let State::Waiting(request) = std::mem::replace(&mut self.states[number], state) {
            self.waiting_bytes -= request.url.len();
            self.waiting_pages -= usize::from(request.purpose.is_item());
        }
    }

    fn find(&self, kind: Kind, url: &str) -> Option<usize> {
        let number = self.numbers.get(&self.key(kind, url))?;
        Some(*number as usize)
    }

    /// The spellings of one page have one key. It is made of the sealed URL, as that alone is sure to be the same after a resume.
    fn key(&self, kind: Kind, url: &str) -> Key {
        let post = kind.post.map(|page| self.mask.seal(page));
        let identity = (
            kind.purpose,
            kind.input,
            post,
            self.mask.seal(&page_identity(url)),
        );
        let first = self.hashers[0].hash_one(&identity);
        let second = self.hashers[1].hash_one(&identity);
        [first as u32, (first >> 32) as u32, second as u32]
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::read::Source;

    fn page(name: impl ToString, depth: u32) -> Request {
        Request {
            purpose: Purpose::Page,
            source: Source::Link,
            url: name.to_string().into(),
            depth,
            found_on: None,
            input: None,
            series: None,
            initiator: Default::default(),
        }
    }

    fn still_to_do(frontier: &Frontier) -> Vec<(u32, Box<str>)> {
        let waiting = frontier.waiting().into_iter();
        let requests = waiting.map(|number| frontier.get(number).unwrap());
        requests.map(|it| (it.depth, it.url.clone())).collect()
    }

    /// Crawls a random web of links and redirects, and rebuilds the frontier after every page.
    #[test]
    fn each_url_is_fetched_once_and_a_resumed_crawl_has_the_same_pages_to_do() {
        let mut random = fastrand::Rng::with_seed(14);
        let mask = Mask::default();
        for _ in 0..200 {
            let max_pages = random.usize(1..30);
            let started = || {
                let mut frontier = Frontier::new(max_pages, Mask::default());
                frontier.add(page(0, 0));
                frontier
            };
            let (mut frontier, mut notes, mut fetched) = (started(), Vec::new(), Vec::new());
            while let Some(number) = random.choice(frontier.waiting()) {
                let request = frontier.get(number).unwrap().clone();
                let mut checkpoint = Checkpoint::new(&request, &[], Default::default());
                if !frontier.take(number) {
                    break;
                }
                let redirect = random.usize(..120).to_string();
                if random.usize(..4) == 0 && !frontier.is_taken(Kind::of(&request), &redirect) {
                    frontier.take_for_redirect(Kind::of(&request), &redirect);
                    checkpoint.redirects.push(redirect);
                }
                for _ in 0..3 {
                    let link = page(random.usize(..40), request.depth + 1);
                    if frontier.offer(&link) != Offer::Known {
                        checkpoint.found.push(link);
                    }
                }
                frontier.finish();
                for url in checkpoint.redirects.iter().chain([&checkpoint.url]) {
                    assert!(!fetched.contains(url));
                    fetched.push(url.clone());
                }
                notes.push(checkpoint.to_note(&mask).unwrap());
                let mut resumed = started();
                for note in &notes {
                    resumed.replay(Checkpoint::load(note, &mask).unwrap());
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
        let mut frontier = Frontier::new(10, Mask::default());
        let offers = (0..SPARE_PAGES + 20).map(|n| frontier.offer(&page(n, 1)));
        assert_eq!(offers.filter(|it| *it == Offer::NoRoom).count(), 10);
        assert!(frontier.has_left_out() && frontier.has_enough());
    }

    #[test]
    fn long_links_are_bounded_in_bytes_and_those_that_are_taken_make_room() {
        let mut frontier = Frontier::new(10, Mask::default());
        let long = |n: usize| page(n.to_string() + &"x".repeat(MB), 1);
        let kept = (0..40).filter(|&n| frontier.offer(&long(n)) != Offer::NoRoom);
        assert_eq!(kept.count(), 33);
        assert!(frontier.take(0));
        assert_eq!(frontier.offer(&long(40)), Offer::New(33));
    }
}
