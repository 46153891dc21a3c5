//! One page of a crawl, from its request to its item: it is loaded and read. Writing it is left to `store`.

use super::cache_loader::{CachePolicy, Lookup};
use super::hops::{FrontierPolicy, HeadersOnly};
use super::response::{Demand, Response};
use super::session::SessionState;
use super::site_health::FAILURES_IN_A_ROW;
use super::task::Stage;
use super::{Claim, Crawler, parse_pool};
use crate::base::cancel::lock;
use crate::base::{ErrorName, Failure, Halt, clock};
use crate::read::{Document, Reading, Recipe, Source, data, read};
use crate::rules::policy::{AddressSpace, Host};
use crate::run::web::{ExactBytes, Step, Visit, VisitResult};
use std::sync::Arc;
use url::Url;

/// A page that has been loaded and read. Nothing in it is masked yet.
pub struct CrawledPage {
    pub visit: VisitResult,
    pub fetched_at: u64,
    pub content_type: Option<String>,
    pub is_truncated: bool,
    pub file: Option<ExactBytes>,
    pub reading: Reading,
    /// Set if the site asked for a login instead. It says why the crawl could not give one.
    pub logged_out: Option<String>,
    /// Whether it came after the last page of `paging`.
    pub is_past_end: bool,
    pub is_html: bool,
    pub is_rendered: bool,
    pub is_cached: bool,
    /// Set if it needs the browser, and was read without. It says why.
    pub lacks_browser: Option<String>,
    /// The response's headers that bear on its links, which hold for the rendered page too.
    pub link_headers: Vec<(String, String)>,
    /// What `browserNetwork` kept it from.
    pub denied_hosts: Vec<Host>,
}

impl Crawler<'_, '_> {
    /// Returns the stages that follow: none if the page is done with, or else a probe or another visit.
    pub(super) fn advance_page(
        &self,
        claim: &mut Claim,
        visit: &mut Visit,
    ) -> Result<Step<Vec<Stage>>, Halt> {
        let mut response = Response::none(&claim.url);
        let recipe = self.crawl.recipe_for(claim.request.purpose);
        let cache = self.cache_for(claim);
        let demand = Demand {
            crawl: self.crawl,
            recipe,
            mask: self.mask(),
        };
        let frontier = FrontierPolicy {
            crawler: self,
            claim,
        };
        let mut policy = CachePolicy {
            frontier,
            fresh: None,
        };
        let receive = |last| response.receive(last, &demand, cache.is_some());
        let mut result = match visit.advance(&self.client, &mut policy, receive)? {
            Step::Wait(wait) => return Ok(Step::Wait(wait)),
            Step::Done(result) => result,
        };
        let fresh = policy.fresh;
        let asked_cache = cache.filter(|_| !claim.has_lost_copy);
        match asked_cache.map(|cache| cache.look_up(&claim.url, &mut result, fresh, &response)) {
            None | Some(Lookup::Miss) => {}
            Some(Lookup::Hit(entry)) => {
                response = Response::of_entry(entry, &claim.url, &result.final_url, &demand)?
            }
            Some(Lookup::Lost) => {
                claim.has_lost_copy = true;
                return Ok(Step::Done(vec![self.fetching(claim.clone())]));
            }
        }
        claim.space = result.space;
        if !self.gets_item(claim, &result) {
            return Ok(Step::Done(Vec::new()));
        }
        // No server sees a route, and it stays through a redirect.
        result.final_url.set_fragment(claim.url.fragment());
        let copy = response.copy.take();
        let copy = copy.filter(|_| !self.has_session_at(&result.final_url));
        let page = self.read_page(recipe, result, response)?;
        let Some(page) = self.pass_to_browser(claim, page)? else {
            return Ok(Step::Done(Vec::new()));
        };
        if let Some(cache) = cache.filter(|_| !page.is_cached) {
            cache.store(&claim.url, &page.visit, copy);
        }
        self.conclude(claim, page)
    }

    /// Ends a page that either loader has given, unless it must be fetched again.
    pub(super) fn conclude(
        &self,
        claim: &mut Claim,
        mut page: CrawledPage,
    ) -> Result<Step<Vec<Stage>>, Halt> {
        match self.check_session(claim, &page)? {
            SessionState::Valid => {}
            SessionState::Renewed => return Ok(Step::Done(vec![self.fetching(claim.clone())])),
            SessionState::Lost(why) => {
                // The login's form is not the page's content. Without a login, that is less sure.
                if self.crawl.login.is_some() {
                    page.reading = Reading::default();
                }
                page.logged_out = Some(why);
            }
        }
        let probe = self.store_or_hold(claim, page)?;
        Ok(Step::Done(Vec::from_iter(probe)))
    }

    pub(super) fn end_crashed_page(&self, mut claim: Claim, failure: &Failure) -> Result<(), Halt> {
        let result = VisitResult {
            final_url: claim.url.clone(),
            status: 0,
            attempts: 0,
            failure: Some(failure.clone()),
            is_redirected: false,
            has_left: false,
            space: claim.space,
        };
        if !self.gets_item(&mut claim, &result) {
            return Ok(());
        }
        let page = self.read_page(&self.crawl.recipe, result, Response::none(&claim.url))?;
        self.store_page(&claim, page)
    }

    /// A page whose request was never sent gets an item for its error, unless it is only a link that
    /// robots.txt forbids.
    fn gets_item(&self, claim: &mut Claim, result: &VisitResult) -> bool {
        let Some(failure) = result.failure.as_ref().filter(|_| !claim.is_taken) else {
            return claim.is_taken;
        };
        let frontier = &mut lock(&self.state).frontier;
        if failure.name == ErrorName::RobotsDisallowed
            && !claim.is_start_page()
            && claim.request.source != Source::Row
        {
            frontier.skip(claim.number);
            self.report_forbidden(&claim.request);
            return false;
        }
        claim.is_taken = frontier.take(claim.number);
        claim.is_taken
    }

    /// Stores the page, unless it failed as pages do when their site is out. Such a page is held, and
    /// the probe that is returned decides on it.
    fn store_or_hold(&self, claim: &Claim, page: CrawledPage) -> Result<Option<Stage>, Halt> {
        let url = page.visit.final_url.clone();
        if self.visit_may_be_outage(&page.visit)
            && let Some(mut probe) = self.probe(&url, claim.space)
        {
            let in_a_row = lock(&self.health).hold(&url, (claim.clone(), page));
            let is_last_chance = in_a_row >= FAILURES_IN_A_ROW;
            if !is_last_chance {
                probe.ask_only_for_robots();
            }
            let probe = Box::new(probe);
            return Ok(Some(Stage::ProbingForPages {
                probe,
                is_last_chance,
            }));
        }
        // An answer shows that the site is up, so the failures before it were the pages' own.
        self.store_failed_pages_of(&url)?;
        if page.visit.is_success() && page.logged_out.is_none() {
            lock(&self.health).record_good(&url);
        }
        self.store_page(claim, page)?;
        Ok(None)
    }

    /// Gives the pages that are held for `url`'s site their items.
    pub(super) fn store_failed_pages_of(&self, url: &Url) -> Result<(), Halt> {
        let failed = lock(&self.health).take_failed(url);
        failed
            .into_iter()
            .try_for_each(|(claim, page)| self.store_page(&claim, page))
    }

    pub(super) fn store_all_failed_pages(&self) -> Result<(), Halt> {
        let mut failed = lock(&self.health).take_all_failed();
        failed.sort_by_key(|(claim, _)| claim.number);
        failed
            .into_iter()
            .try_for_each(|(claim, page)| self.store_page(&claim, page))
    }

    /// Only a whole response with a status of 2xx has extracts, rows and links.
    pub(super) fn read_page(
        &self,
        recipe: &Arc<Recipe>,
        visit: VisitResult,
        response: Response,
    ) -> Result<CrawledPage, Halt> {
        let mut document = response.document;
        let bears_on_links =
            |(name, _): &&(String, String)| name == "link" || name == "x-robots-tag";
        let mut page = CrawledPage {
            visit,
            fetched_at: response.vouched_at.unwrap_or_else(clock::now),
            content_type: response.content_type,
            is_truncated: document.is_truncated,
            file: None,
            reading: Reading::default(),
            logged_out: None,
            is_past_end: false,
            is_html: document.syntax.is_html(),
            is_rendered: false,
            is_cached: response.vouched_at.is_some(),
            lacks_browser: None,
            link_headers: document
                .headers
                .iter()
                .filter(bears_on_links)
                .cloned()
                .collect(),
            denied_hosts: Vec::new(),
        };
        match response.file {
            Some(Ok(file)) => page.file = Some(file),
            Some(Err(withheld)) => page.visit.failure = Some(withheld),
            None => {}
        }
        if page.visit.failure.is_some() {
            return Ok(page);
        }
        if document.is_truncated {
            self.mask().drop_unfinished(&mut document.text);
        }
        if !document.is_success() {
            let recipe = Recipe {
                session: self.crawl.recipe.session.clone(),
                ..Recipe::default()
            };
            page.reading = self.read_on_pool(&Arc::new(recipe), &Arc::new(document))?;
            return Ok(page);
        }
        let mut reading = self.read_with_files(recipe, document, page.visit.space)?;
        match reading.failure.take() {
            Some(too_large) => page.visit.failure = Some(too_large),
            None => page.reading = reading,
        }
        Ok(page)
    }

    /// Reads a document, and reads it once more if it turns out to name a file with more of its data.
    fn read_with_files(
        &self,
        recipe: &Arc<Recipe>,
        document: Document,
        space: AddressSpace,
    ) -> Result<Reading, Halt> {
        let mut document = Arc::new(document);
        let reading = self.read_on_pool(recipe, &document)?;
        let Some(url) = &reading.missing_file else {
            return Ok(reading);
        };
        self.add_nuxt_file(Arc::make_mut(&mut document), url, space)?;
        self.read_on_pool(recipe, &document)
    }

    fn add_nuxt_file(
        &self,
        document: &mut Document,
        url: &Url,
        space: AddressSpace,
    ) -> Result<(), Halt> {
        let policy = &mut HeadersOnly(self);
        let fetched = self
            .client
            .fetch_text(self.visit(url, space), policy, data::MAX_BYTES)?;
        document.nuxt_file = Some(match fetched.into_document() {
            Ok(file) => Ok(file.text),
            Err(why) => Err(why.to_string()),
        });
        Ok(())
    }

    fn read_on_pool(
        &self,
        recipe: &Arc<Recipe>,
        document: &Arc<Document>,
    ) -> Result<Reading, Halt> {
        let (recipe, document) = (recipe.clone(), document.clone());
        let mask = self.mask().clone();
        parse_pool::run(&self.context.cancel, move |cancel| {
            read(&recipe, &document, &mask, cancel)
        })?
    }
}
