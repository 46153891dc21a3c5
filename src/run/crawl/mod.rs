//! Runs a `crawl` job. This file has its rounds, and the state that its threads share. A page's own
//! way is in `page`.
//!
//! ```text
//! frontier --Request--> response --Document--> read --Reading--> item (masked) --> journal
//!     ^                                                  |
//!     '---------------------- links in scope ------------'
//! ```
//!
//! With sitemaps there are three rounds. The start pages come first, because their redirects widen
//! the scope. Then come the sitemaps, whose pages are at depth 0, and so before any link.

mod checkpoint;
mod cookies;
mod discovery;
mod frontier;
mod hops;
mod item;
mod login;
mod page;
mod parse_pool;
mod response;
mod scope;
mod sitemaps;

use super::web::{LaneWork, Lanes, PoliteClient, Step, Visit};
use super::{Context, Results};
use crate::base::Halt;
use crate::base::cancel::lock;
use crate::base::panics::Panic;
use crate::job::crawl::{Crawl, Sitemaps};
use crate::net::fetch::{Headers, Hop};
use crate::read::{Purpose, Request, Source};
use crate::rules::policy::Host;
use crate::rules::robots::Rules;
use crate::rules::secret::Mask;
use checkpoint::Checkpoint;
use cookies::CookieJar;
use frontier::Frontier;
use scope::Scope;
use std::sync::{Arc, Mutex};
use url::{Position, Url};

struct Crawler<'a, 'r> {
    crawl: &'a Crawl,
    context: &'a Context,
    client: PoliteClient<'a>,
    results: &'a Results<'r>,
    cookies: Arc<CookieJar>,
    lanes: Lanes<'a, Task>,
    /// Locked from a change until the journal has it, so that the journal has the same order.
    state: Mutex<State<'a>>,
}

struct State<'a> {
    frontier: Frontier,
    scope: Scope<'a>,
    /// The round under way. A request that belongs to a later one waits in the frontier.
    round: Round,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Round {
    StartPages,
    Sitemaps,
    Pages,
}

/// A request that has begun.
struct Task {
    visit: Visit,
    claim: Claim,
}

/// A task's request, and the URLs that it has taken from the frontier.
struct Claim {
    /// The request's number in the frontier.
    number: usize,
    request: Request,
    /// The request's URL, parsed.
    url: Url,
    /// Whether the frontier has given the request to this task.
    is_taken: bool,
    /// The URLs that its redirects have taken.
    redirects: Vec<String>,
}

pub fn run(crawl: &Crawl, context: &Context, results: &Results) -> Result<(), Halt> {
    let crawler = Crawler::resume(crawl, context, results)?;
    if let Some(login) = &crawl.login {
        crawler.log_in(login)?;
    }
    if crawl.sitemaps != Sitemaps::None {
        crawler.run_round(Round::StartPages)?;
        crawler.run_round(Round::Sitemaps)?;
    }
    crawler.run_round(Round::Pages)?;
    if crawler.has_left_over()? {
        let most = crawl.max_pages;
        context.warn(format!(
            "pages are left over, because maxPages is {most}; raise it to get them"
        ));
    }
    results.stop_growing();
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
        let mut frontier = Frontier::new(crawl.max_pages, mask.clone());
        let mut scope = Scope::new(crawl);
        for request in first_requests(crawl) {
            frontier.add(request);
        }
        results.replay_notes(|note| {
            let checkpoint = Checkpoint::load(note, mask)?;
            if frontier.is_start(checkpoint.purpose, &checkpoint.url) {
                for url in &checkpoint.redirects {
                    scope.widen_to(&parse_stored(url)?);
                }
            }
            frontier.replay(checkpoint);
            Ok(())
        })?;
        Ok(Crawler {
            crawl,
            context,
            client: PoliteClient::new(context, crawl.politeness)?,
            results,
            cookies: Arc::default(),
            lanes: Lanes::new(context, crawl.politeness.parallel_sites),
            state: Mutex::new(State {
                frontier,
                scope,
                round: Round::StartPages,
            }),
        })
    }

    fn run_round(&self, round: Round) -> Result<(), Halt> {
        let mut state = lock(&self.state);
        state.round = round;
        let due = state.frontier.waiting(|it| Round::of(it) <= round);
        self.schedule(&state.frontier, due);
        drop(state);
        self.lanes.run(self)
    }

    /// Puts waiting requests into the lanes of their sites.
    fn schedule(&self, frontier: &Frontier, numbers: Vec<usize>) {
        let with_sites = numbers.into_iter().map(|number| {
            let site = frontier.get(number).and_then(site_of);
            (site, number)
        });
        self.lanes.add(with_sites);
    }

    /// `None` if the request is no longer needed.
    fn begin(&self, number: usize) -> Result<Option<Task>, Halt> {
        let frontier = &lock(&self.state).frontier;
        let Some(request) = frontier.get(number) else {
            return Ok(None);
        };
        if frontier.is_full() || (request.purpose != Purpose::Page && frontier.has_enough()) {
            return Ok(None);
        }
        let url = parse_stored(&request.url)?;
        Ok(Some(Task {
            visit: self.visit(&url),
            claim: Claim {
                number,
                request: request.clone(),
                url,
                is_taken: false,
                redirects: Vec::new(),
            },
        }))
    }

    /// A GET with the crawl's cookies. Its headers are set hop by hop, in `hops`.
    fn visit(&self, url: &Url) -> Visit {
        let hop = Hop::get(url.clone(), Headers::default());
        Visit::new(hop, Some(self.cookies.clone()))
    }

    fn mask(&self) -> &Mask {
        self.context.secrets.mask()
    }

    /// Pages that robots.txt is known to forbid do not count.
    fn has_left_over(&self) -> Result<bool, Halt> {
        let frontier = &lock(&self.state).frontier;
        for request in frontier.waiting_requests() {
            let url = parse_stored(&request.url)?;
            let path = &url[Position::BeforePath..Position::AfterQuery];
            let ask = |rules: Rules| rules.allows(path, &self.context.cancel);
            if self.client.gate.with_known_rules(&url, ask)?.transpose()? != Some(false) {
                return Ok(true);
            }
        }
        Ok(frontier.has_left_out())
    }
}

impl LaneWork for Crawler<'_, '_> {
    type Task = Task;

    fn advance(&self, number: usize, task: &mut Option<Task>) -> Result<Step, Halt> {
        if task.is_none() {
            *task = self.begin(number)?;
        }
        let Some(task) = task else {
            return Ok(Step::Done(()));
        };
        match task.claim.request.purpose {
            Purpose::Page => self.advance_page(task),
            Purpose::Sitemap => self.advance_sitemap(task),
            Purpose::Site => self.advance_site(task),
        }
    }

    fn crashed(&self, _: usize, task: Option<Task>, panic: Panic) -> Result<(), Halt> {
        match task {
            Some(Task { claim, .. }) if claim.request.purpose == Purpose::Page => {
                self.end_crashed_page(claim, panic)
            }
            Some(Task { claim, .. }) => self.end_sitemap(&claim, Vec::new(), Some(&panic)),
            None => Err(panic.into()),
        }
    }
}

impl Round {
    /// The first round in which a request may be made.
    fn of(request: &Request) -> Round {
        match (request.purpose, request.source) {
            (Purpose::Page, Source::Start) => Round::StartPages,
            (Purpose::Sitemap | Purpose::Site, _) => Round::Sitemaps,
            (Purpose::Page, _) => Round::Pages,
        }
    }
}

/// What the job file names: its start pages, and its sitemaps or the sites to ask for them.
fn first_requests(crawl: &Crawl) -> Vec<Request> {
    let mut requests = Vec::new();
    for url in &crawl.start {
        requests.push(Request::new(Purpose::Page, Source::Start, url));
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

fn site_of(request: &Request) -> Option<Host> {
    let url = Url::parse(&request.url).ok()?;
    Host::of(&url).map(|(site, _)| site)
}

/// The frontier's URLs were all parsed once, so one that fails now came from a damaged journal.
fn parse_stored(url: &str) -> Result<Url, Halt> {
    Url::parse(url).map_err(|why| checkpoint::damaged(&why))
}
