//! Runs a `crawl` job: the login, and then the frontier's requests in a lane for each site.
//!
//! With sitemaps it goes in three rounds. The start pages come first, because their redirects
//! widen the scope. Then come the sitemaps, whose pages are at depth 0, and so before any link.

pub mod content;
mod cookies;
mod cores;
pub mod directives;
mod escort;
pub mod frontier;
mod login;
mod page;
mod received;
mod scope;
mod sitemaps;

use super::web::{Lanes, RequestWork, Step, Visit, Web};
use super::{Context, Halt, Results};
use crate::base::cancel::lock;
use crate::base::panics::Panic;
use crate::base::text::excerpt;
use crate::job::crawl::{Crawl, Sitemaps};
use crate::net::fetch::{Headers, Hop};
use crate::read::request::Purpose;
use crate::rules::policy::Host;
use crate::rules::robots::Rules;
use crate::run::crawl::cookies::CookieJar;
use crate::run::crawl::frontier::{Frontier, Note, spelling};
use crate::run::crawl::scope::Scope;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use url::{Position, Url};

/// What servers commonly accept. Longer links are mostly data, or traps that grow at each step.
const MAX_LINK_BYTES: usize = 8 * 1024;

struct Crawler<'a, 'r> {
    crawl: &'a Arc<Crawl>,
    web: Web<'a>,
    results: &'a Results<'r>,
    cookies: Arc<CookieJar>,
    lanes: Lanes<'a, Task>,
    /// Held from a change until the journal has it, so that the journal tells the same story.
    known: Mutex<Known<'a>>,
    /// The start URLs have the frontier's first so many numbers.
    starts: usize,
    /// Whether a page that is found joins its lane at once, or waits for a later round.
    is_last_round: AtomicBool,
}

struct Known<'a> {
    frontier: Frontier,
    scope: Scope<'a>,
}

/// A request that has begun.
struct Task {
    visit: Visit,
    route: Route,
}

struct Route {
    number: usize,
    purpose: Purpose,
    url: Url,
    depth: u32,
    /// Whether the frontier has given the request to this task.
    is_taken: bool,
    /// The URLs that its redirects have taken.
    via: Vec<String>,
}

pub fn run(crawl: &Arc<Crawl>, context: &Context, results: &Results) -> Result<(), Halt> {
    let crawler = Crawler::resume(crawl, context, results)?;
    if let Some(login) = &crawl.login {
        crawler.log_in(login)?;
    }
    if crawl.sitemaps != Sitemaps::None {
        crawler.run_round(|number, _| number < crawler.starts)?;
        crawler.run_round(|_, purpose| purpose != Purpose::Page)?;
    }
    crawler.is_last_round.store(true, Relaxed);
    crawler.run_round(|_, purpose| purpose == Purpose::Page)?;
    if crawler.has_left_over()? {
        let most = crawl.max_pages;
        context.warnings.add(format!(
            "pages are left over, because maxPages is {most}; raise it to get them"
        ));
    }
    results.stop_growing();
    Ok(())
}

impl<'a, 'r> Crawler<'a, 'r> {
    fn resume(
        crawl: &'a Arc<Crawl>,
        context: &'a Context,
        results: &'a Results<'r>,
    ) -> Result<Self, Halt> {
        let mut frontier = Frontier::new(crawl.max_pages);
        let mut scope = Scope::new(crawl);
        let mut starts = 0;
        for url in &crawl.start {
            starts = starts.max(frontier.add(Purpose::Page, 0, &spelling(url)) + 1);
        }
        match &crawl.sitemaps {
            Sitemaps::None => {}
            Sitemaps::OfStartSites => {
                for url in &crawl.start {
                    let site = format!(
                        "{}://{}/",
                        url.scheme(),
                        &url[Position::BeforeHost..Position::AfterPort]
                    );
                    frontier.add(Purpose::Site, 0, &site);
                }
            }
            Sitemaps::Listed(urls) => {
                for url in urls {
                    frontier.add(Purpose::Sitemap, 0, &spelling(url));
                }
            }
        }
        results.earlier_notes(|note| {
            let note: Note = serde_json::from_slice(note).unwrap_or_default();
            frontier.replay(&note);
            if frontier
                .find(note.purpose, &note.url)
                .is_some_and(|number| number < starts)
            {
                for url in note.via.iter().filter_map(|url| Url::parse(url).ok()) {
                    scope.widen_to(&url);
                }
            }
        })?;
        Ok(Crawler {
            crawl,
            web: Web::new(context, crawl.manners)?,
            results,
            cookies: Arc::default(),
            lanes: Lanes::new(context, crawl.manners.parallel_sites),
            known: Mutex::new(Known { frontier, scope }),
            starts,
            is_last_round: AtomicBool::new(false),
        })
    }

    fn run_round(&self, wanted: impl Fn(usize, Purpose) -> bool) -> Result<(), Halt> {
        let known = lock(&self.known);
        self.schedule(&known.frontier, known.frontier.waiting(wanted));
        drop(known);
        self.lanes.run(self)
    }

    fn schedule(&self, frontier: &Frontier, numbers: Vec<usize>) {
        let site = |number| {
            let url = Url::parse(frontier.get(number)?.2).ok()?;
            Host::of(&url).map(|(site, _)| site)
        };
        self.lanes
            .add(numbers.into_iter().map(|number| (site(number), number)));
    }

    /// Adds what a request found to the frontier and the lanes, and to the request's `note`.
    fn discover(
        &self,
        known: &mut Known,
        found: impl Iterator<Item = (Purpose, u32, Url)>,
        note: &mut Note,
    ) {
        let mut due = Vec::new();
        for (purpose, depth, url) in found {
            let is_wanted = match purpose {
                Purpose::Page => depth <= self.crawl.max_depth && known.scope.has_page(&url),
                Purpose::Sitemap | Purpose::Site => Host::of(&url).is_some(),
            };
            if !is_wanted {
                continue;
            }
            let url = self.web.context.secrets.mask().text(spelling(&url));
            if url.len() > MAX_LINK_BYTES {
                let page = excerpt(&note.url);
                self.web
                    .context
                    .warnings
                    .add(format!("{page}: a link of over 8 KB is not followed"));
                continue;
            }
            let number = known.frontier.offer(purpose, depth, url, note);
            if purpose != Purpose::Page || self.is_last_round.load(Relaxed) {
                due.extend(number);
            }
        }
        self.schedule(&known.frontier, due);
    }

    /// `None` if the request is no longer needed.
    fn begin(&self, number: usize) -> Option<Task> {
        let known = lock(&self.known);
        let (purpose, depth, url) = known.frontier.get(number)?;
        if known.frontier.is_full() || (purpose != Purpose::Page && known.frontier.has_enough()) {
            return None;
        }
        let url = Url::parse(url).ok()?;
        Some(Task {
            visit: self.visit(Hop::get(url.clone(), Headers::default())),
            route: Route {
                number,
                purpose,
                url,
                depth,
                is_taken: false,
                via: Vec::new(),
            },
        })
    }

    fn visit(&self, hop: Hop) -> Visit {
        Visit::new(hop, Some(self.cookies.clone()))
    }

    /// Pages that robots.txt is known to forbid do not count.
    fn has_left_over(&self) -> Result<bool, Halt> {
        let frontier = &lock(&self.known).frontier;
        for number in frontier.waiting(|_, _| true) {
            let Some(Ok(url)) = frontier.get(number).map(|(.., url)| Url::parse(url)) else {
                continue;
            };
            let path = &url[Position::BeforePath..Position::AfterQuery];
            let ask = |rules: Rules| rules.allows(path, &self.web.context.cancel);
            if self.web.gate.with_known_rules(&url, ask)?.transpose()? != Some(false) {
                return Ok(true);
            }
        }
        Ok(frontier.has_left_out())
    }
}

impl RequestWork for Crawler<'_, '_> {
    type Task = Task;

    fn advance(&self, number: usize, task: &mut Option<Task>) -> Result<Step, Halt> {
        if task.is_none() {
            *task = self.begin(number);
        }
        let Some(task) = task else {
            return Ok(Step::Done);
        };
        match task.route.purpose {
            Purpose::Page => self.advance_page(task),
            Purpose::Sitemap => self.advance_sitemap(task),
            Purpose::Site => self.advance_site(task),
        }
    }

    fn crashed(&self, _: usize, task: Option<Task>, panic: Panic) -> Result<(), Halt> {
        match task {
            Some(Task { route, .. }) if route.purpose == Purpose::Page => {
                self.end_crashed_page(route, panic)
            }
            Some(Task { route, .. }) => self.end_sitemap(&route, Vec::new(), Some(&panic)),
            None => Err(panic.into()),
        }
    }
}

impl Route {
    fn note(&self) -> Note {
        Note {
            purpose: self.purpose,
            url: spelling(&self.url),
            via: self.via.clone(),
            ..Note::default()
        }
    }
}
