//! Runs a `crawl` job. This file has its rounds, and the state that its threads share. A page's own
//! way is in `page`.
//!
//! ```text
//! frontier --Request--> response --Document--> read --Reading--> item (masked) --> journal
//!     ^                                                  |
//!     '---------------------- links in scope ------------'
//! ```
//!
//! With sitemaps, the start pages have a round of their own, because their redirects widen the scope.
//! Then come the sitemaps, whose pages are at depth 0, and so before any link. With `maxDepth`, each
//! depth has a round too: otherwise a quick site could reach a page the long way, before a slow site
//! has shown the short one, and the page's links would count as too deep.

mod browser_loader;
mod cache_loader;
mod checkpoint;
mod cookies;
mod discovery;
mod findings;
mod freshness;
mod frontier;
mod held_items;
mod hops;
mod item;
mod login;
mod login_steps;
mod logout;
mod outage;
mod page;
mod paging;
mod parse_pool;
mod rendered;
mod response;
mod scope;
mod session;
mod shared_cookies;
mod site_health;
mod sitemaps;
mod store;
mod task;

use super::web::{Lanes, PoliteClient, Visit};
use super::{Context, Results};
use crate::base::Halt;
use crate::base::cancel::{Stop, lock};
use crate::job::crawl::{Crawl, Sitemaps};
use crate::net::fetch::{Headers, Hop};
use crate::read::{Purpose, Request, Source};
use crate::rules::policy::{AddressSpace, Host};
use crate::rules::secret::Mask;
use browser_loader::BrowserLoader;
use cache_loader::CacheLoader;
use checkpoint::Checkpoint;
use cookies::CookieJar;
use findings::Unfollowed;
use frontier::Frontier;
use held_items::HeldItems;
use page::CrawledPage;
use scope::Scope;
use session::Session;
use site_health::SiteHealth;
use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use task::{Claim, Stage, Task};
use url::Url;

struct Crawler<'a, 'r> {
    crawl: &'a Crawl,
    context: &'a Context,
    client: PoliteClient<'a>,
    results: &'a Results<'r>,
    cookies: Arc<CookieJar>,
    cache: Option<CacheLoader>,
    lanes: Lanes<'a, Task>,
    /// By their numbers, the pages that have been moved to a browser lane, until their turn there.
    for_browser: Mutex<HashMap<usize, Stage>>,
    /// Locked for the whole of a login, and so before any of the three below.
    session: Mutex<Session>,
    browser: BrowserLoader,
    health: Mutex<SiteHealth<(Claim, CrawledPage)>>,
    /// Locked from a change until the journal has it, so that the journal has the same order.
    state: Mutex<State<'a>>,
}

struct State<'a> {
    frontier: Frontier,
    scope: Scope<'a>,
    held: HeldItems,
    /// The round under way.
    round: Round,
    /// The numbers of the requests that wait for a later round.
    deferred: Vec<usize>,
    /// The first reason that was seen for not following a page's links.
    unfollowed: Option<Unfollowed>,
    /// Where the last pages have all been redirected to, and how many they are.
    last_redirects: Option<(String, usize)>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Round {
    StartPages,
    Sitemaps,
    /// Those of this depth, if the crawl has a `maxDepth`. Otherwise all are in the round of depth 0.
    Pages(u32),
}

pub fn run(crawl: &Crawl, context: &Context, results: &Results) -> Result<(), Halt> {
    let crawler = Crawler::resume(crawl, context, results)?;
    if let Some(why) = crawl
        .must_render()
        .then(|| crawler.why_no_browser())
        .flatten()
    {
        return Err(Halt::Failed(why.clone().into()));
    }
    if let Some(login) = &crawl.login {
        crawler.open_session(login)?;
    }
    while crawler.begin_next_round() {
        let round = crawler.lanes.run(&crawler);
        // The rows that have been read are kept, since no later run will finish them.
        if let Err(Halt::Stopped(Stop::Canceled)) = round {
            crawler.write_all_held_items(true)?;
        }
        round?;
    }
    crawler.store_all_failed_pages()?;
    crawler.write_all_held_items(false)?;
    crawler.report_end()?;
    results.stop_growing();
    if let Some(loader) = &crawler.cache {
        loader.cache.trim();
    }
    Ok(())
}

impl<'a, 'r> Crawler<'a, 'r> {
    /// Starts from what the job names, and takes up what the journal has of earlier runs.
    fn resume(
        crawl: &'a Crawl,
        context: &'a Context,
        results: &'a Results<'r>,
    ) -> Result<Self, Halt> {
        let mask = context.secrets.mask();
        let opened_rows = crawl.opened_recipe.iter().flat_map(|recipe| &recipe.rows);
        let opened_names: Vec<_> = opened_rows.flat_map(|rows| rows.names()).collect();
        let mut state = State {
            frontier: Frontier::new(crawl.max_pages, mask.clone()),
            scope: Scope::new(crawl),
            held: HeldItems::new(context.home.clone(), &opened_names)?,
            round: Round::StartPages,
            deferred: Vec::new(),
            unfollowed: None,
            last_redirects: None,
        };
        let mut health = SiteHealth::new(outage::patience(crawl.politeness.retries));
        for request in first_requests(crawl) {
            state.frontier.add(request);
        }
        results.replay_notes(|note| {
            if let Some(number) = checkpoint::released_by(note) {
                state.held.forget(number);
                return Ok(());
            }
            let mut checkpoint = Checkpoint::load(note, mask)?;
            if state.frontier.is_start(checkpoint.kind(), &checkpoint.url) {
                for url in &checkpoint.redirects {
                    state.scope.widen_to(&parse_stored(url)?);
                }
            }
            if checkpoint.purpose.is_item() && !checkpoint.has_failed {
                health.record_good(&parse_stored(&checkpoint.final_url())?);
            }
            state.add_to_held_items(&mut checkpoint, mask)?;
            state.frontier.replay(checkpoint);
            Ok(())
        })?;
        state.deferred = state.frontier.waiting();
        Ok(Crawler {
            crawl,
            context,
            client: PoliteClient::new(context, crawl.politeness, crawl.named_hosts())?,
            results,
            cookies: Arc::default(),
            cache: CacheLoader::of(crawl, context),
            lanes: Lanes::new(context, crawl.politeness.parallel_sites),
            for_browser: Mutex::default(),
            session: Mutex::default(),
            browser: BrowserLoader::new(),
            health: Mutex::new(health),
            state: Mutex::new(state),
        })
    }

    fn write_all_held_items(&self, is_cut_short: bool) -> Result<(), Halt> {
        let state = &mut *lock(&self.state);
        state.held.stop_waiting(is_cut_short);
        self.write_released_items(state)
    }

    /// Puts the requests of the earliest round that has any into the lanes, and says whether one has.
    fn begin_next_round(&self) -> bool {
        let state = &mut *lock(&self.state);
        let mut waiting = Vec::new();
        for number in state.deferred.drain(..) {
            if let Some(request) = state.frontier.get(number) {
                waiting.push((self.round_of(request), request.depth, number));
            }
        }
        waiting.sort_unstable();
        let Some(&(round, ..)) = waiting.first() else {
            return false;
        };
        state.round = round;
        let mut due = Vec::new();
        for (its_round, _, number) in waiting {
            match its_round == round {
                true => due.push(number),
                false => state.deferred.push(number),
            }
        }
        self.schedule(&state.frontier, due);
        true
    }

    /// The first round in which a request may be made.
    fn round_of(&self, request: &Request) -> Round {
        let has_sitemaps = self.crawl.sitemaps != Sitemaps::None;
        match (request.purpose, request.source) {
            // Lists are held for these, so after a crash they come before all else.
            (Purpose::Opened, _) => Round::StartPages,
            (Purpose::Sitemap | Purpose::Site, _) => Round::Sitemaps,
            (Purpose::Page, Source::Start | Source::Refresh) if has_sitemaps => Round::StartPages,
            (Purpose::Page, _) if self.crawl.max_depth.is_some() => Round::Pages(request.depth),
            (Purpose::Page, _) => Round::Pages(0),
        }
    }

    /// Puts waiting requests into the lanes of their sites.
    fn schedule(&self, frontier: &Frontier, numbers: Vec<usize>) {
        self.lanes.add(with_sites(frontier, numbers));
    }

    /// A GET with the crawl's cookies. Its headers are set hop by hop, in `hops`.
    fn visit(&self, url: &Url, initiator: AddressSpace) -> Visit {
        let hop = Hop::get(url.clone(), Headers::default(), initiator);
        Visit::new(hop, Some(self.cookies.clone()))
    }

    /// The answer to a POST is never stored.
    fn cache_for(&self, claim: &Claim) -> Option<&CacheLoader> {
        let is_post = claim.request.series.as_ref().is_some_and(|it| it.is_post);
        self.cache.as_ref().filter(|_| !is_post)
    }

    fn mask(&self) -> &Mask {
        self.context.secrets.mask()
    }
}

/// What the job file names: its start pages, and its sitemaps or the sites to ask for them.
fn first_requests(crawl: &Crawl) -> Vec<Request> {
    let mut requests = Vec::new();
    for (number, url) in crawl.start.iter().enumerate() {
        let (input, series) = crawl.queries.first_page(number);
        requests.push(Request {
            input,
            series: crawl.queries.has_series().then(|| Box::new(series)),
            ..Request::new(Purpose::Page, Source::Start, url)
        });
    }
    match &crawl.sitemaps {
        Sitemaps::None => {}
        Sitemaps::OfStartSites => {
            for site in crawl.start.iter().filter_map(|url| url.join("/").ok()) {
                requests.push(Request::new(Purpose::Site, Source::Start, &site));
            }
        }
        Sitemaps::Listed(urls) => {
            for url in urls {
                requests.push(Request::new(Purpose::Sitemap, Source::Start, url));
            }
        }
    }
    requests
}

fn with_sites(
    frontier: &Frontier,
    numbers: Vec<usize>,
) -> impl DoubleEndedIterator<Item = (Option<Host>, usize)> {
    numbers
        .into_iter()
        .map(|number| (frontier.get(number).and_then(site_of), number))
}

fn site_of(request: &Request) -> Option<Host> {
    let url = Url::parse(&request.url).ok()?;
    Host::of(&url).map(|(host, _)| host.site())
}

/// The frontier's URLs were all parsed once, so one that fails now came from a damaged journal.
fn parse_stored(url: &str) -> Result<Url, Halt> {
    Url::parse(url).map_err(|why| checkpoint::damaged(&why))
}
