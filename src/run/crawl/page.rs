//! One page of a crawl, from its request to its item: it is loaded, read and stored.

use super::checkpoint::Checkpoint;
use super::discovery::Candidate;
use super::hops::{FrontierPolicy, HeadersOnly};
use super::item::Item;
use super::response::Response;
use super::{Claim, Crawler, Task, parse_pool};
use crate::base::cancel::lock;
use crate::base::panics::Panic;
use crate::base::{ErrorName, Failure, Halt, clock};
use crate::read::{Dataset, Document, Purpose, Reading, Recipe, Syntax, data, read};
use crate::run::web::{ExactBytes, Step, VisitResult};
use std::mem;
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
}

impl Crawler<'_, '_> {
    pub(super) fn advance_page(&self, task: &mut Task) -> Result<Step, Halt> {
        let Task { visit, claim } = task;
        let mut response = Response::none(&claim.url);
        let mut policy = FrontierPolicy {
            crawler: self,
            claim,
        };
        let receive = |last| response.receive(last, self.crawl);
        let result = match visit.advance(&self.client, &mut policy, receive)? {
            Step::Wait(wait) => return Ok(Step::Wait(wait)),
            Step::Done(result) => result,
        };
        if self.gets_item(claim, result.failure.as_ref()) {
            let page = self.read_page(result, response)?;
            self.store_page(claim, page)?;
        }
        Ok(Step::Done(()))
    }

    pub(super) fn end_crashed_page(&self, mut claim: Claim, panic: Panic) -> Result<(), Halt> {
        let failure = Failure::from(panic);
        if !self.gets_item(&mut claim, Some(&failure)) {
            return Ok(());
        }
        let result = VisitResult {
            final_url: claim.url.clone(),
            status: 0,
            attempts: 0,
            failure: Some(failure),
        };
        let page = self.read_page(result, Response::none(&claim.url))?;
        self.store_page(&claim, page)
    }

    /// A page whose request was never sent gets an item for its error, unless it is only a link that
    /// robots.txt forbids.
    fn gets_item(&self, claim: &mut Claim, failure: Option<&Failure>) -> bool {
        let Some(failure) = failure.filter(|_| !claim.is_taken) else {
            return claim.is_taken;
        };
        let frontier = &mut lock(&self.state).frontier;
        if failure.name == ErrorName::RobotsDisallowed && !claim.is_start_page() {
            frontier.skip(claim.number);
            return false;
        }
        claim.is_taken = frontier.take(claim.number);
        claim.is_taken
    }

    /// Only a whole response with a status of 2xx has extracts, rows and links.
    fn read_page(&self, visit: VisitResult, response: Response) -> Result<CrawledPage, Halt> {
        let mut document = response.document;
        let mut page = CrawledPage {
            visit,
            fetched_at: clock::now(),
            content_type: response.content_type,
            is_truncated: document.is_truncated,
            file: None,
            reading: Reading::default(),
        };
        match response.file {
            Some(Ok(file)) => page.file = Some(file),
            Some(Err(too_large)) => page.visit.failure = Some(too_large),
            None => {}
        }
        if page.visit.failure.is_some() {
            return Ok(page);
        }
        if document.is_truncated {
            self.mask().drop_unfinished(&mut document.text);
        }
        if !document.is_success() {
            page.reading.title = self
                .read_on_pool(&Arc::default(), &Arc::new(document))?
                .title;
            return Ok(page);
        }
        let mut reading = self.read_with_files(document)?;
        match reading.failure.take() {
            Some(too_large) => page.visit.failure = Some(too_large),
            None => page.reading = reading,
        }
        Ok(page)
    }

    /// Reads a document, and reads it once more if it turns out to name a file with more of its data.
    fn read_with_files(&self, document: Document) -> Result<Reading, Halt> {
        let recipe = &self.crawl.recipe;
        if document.is_truncated && document.syntax == Syntax::Json && recipe.uses(Dataset::Json) {
            let detail = "The JSON has more than 5 MB of characters; ask for smaller pages, or keep it as a file.";
            return Ok(Reading {
                failure: Some(Failure::new(ErrorName::TooLarge, detail)),
                ..Reading::default()
            });
        }
        let mut document = Arc::new(document);
        let reading = self.read_on_pool(recipe, &document)?;
        let Some(url) = &reading.missing_file else {
            return Ok(reading);
        };
        self.add_nuxt_file(Arc::make_mut(&mut document), url)?;
        self.read_on_pool(recipe, &document)
    }

    fn add_nuxt_file(&self, document: &mut Document, url: &Url) -> Result<(), Halt> {
        let policy = &mut HeadersOnly(self);
        let fetched = self
            .client
            .fetch_text(self.visit(url), policy, data::MAX_BYTES)?;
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
        parse_pool::run(&self.context.cancel, move |cancel| {
            read(&recipe, &document, cancel)
        })?
    }

    /// Writes the item and what it changed in the frontier, as one record of the journal.
    fn store_page(&self, claim: &Claim, mut page: CrawledPage) -> Result<(), Halt> {
        for warning in &page.reading.warnings {
            let url = self.context.shown(page.visit.final_url.as_str());
            self.context.warn(format!("{url}: {warning}"));
        }
        let depth = claim.request.depth.saturating_add(1);
        let links = mem::take(&mut page.reading.links).into_iter();
        let candidates =
            links.map(|(source, url)| Candidate::new(Purpose::Page, source, depth, url));

        let has_retries = self.crawl.politeness.retries > 0;
        let item = Item::new(&claim.request, page, has_retries, self.mask());
        let (facts, json) = (item.facts(), serde_json::to_vec(&item)?);
        drop(item);

        let mut checkpoint = Checkpoint::new(&claim.request, &claim.redirects);
        let mut state = lock(&self.state);
        self.discover(&mut state, candidates, &mut checkpoint);
        state.frontier.finish();
        let note = checkpoint.to_note(self.mask())?;
        Ok(self
            .results
            .push(&facts, &json, &note, state.frontier.ahead())?)
    }
}
