//! Chooses the pages that go to the browser, and makes a crawled page of what it shows. Every page is
//! fetched first, which settles its redirects and its type, and under `auto` shows whether it needs the
//! browser at all. It then waits in a lane of its own, so that the site's other pages go on.
//!
//! ```text
//! fetched --needs no browser-------------------------> session, item, journal
//!    '-----the site's browser lane --> browser_loader --^
//! ```

use super::browser_loader::BrowserVisit;
use super::page::CrawledPage;
use super::response::Response;
use super::task::Stage;
use super::{Claim, Crawler};
use crate::base::Halt;
use crate::base::cancel::lock;
use crate::browser::LoadedPage;
use crate::job::browser::Page;
use crate::job::render::RenderMode;
use crate::read::{Document, Purpose, Reading, Recipe, Scripting, normalized};
use crate::rules::policy::Host;
use crate::rules::route;
use crate::run::web::{Step, VisitResult};
use url::Url;

/// A page that has been fetched, and waits for the browser. What was read of it is not kept.
pub struct WaitingPage {
    served: CrawledPage,
    /// Made when its turn in the lane has come, since a million pages may wait.
    visit: Option<BrowserVisit>,
}

/// Whether a page that has been fetched is to be loaded in the browser.
fn needs_browser(mode: RenderMode, recipe: &Recipe, page: &CrawledPage) -> bool {
    let (visit, reading) = (&page.visit, &page.reading);
    if !page.is_html || visit.failure.is_some() || reading.only_refreshes_to.is_some() {
        return false;
    }
    match mode {
        RenderMode::Never => false,
        // Some sites turn away whatever runs no script.
        RenderMode::Always => visit.is_success() || visit.status == 403,
        RenderMode::Auto if !visit.is_success() || !recipe.uses_elements() => false,
        // The server never sees a route, so what it sends is not that page.
        RenderMode::Auto if route::of(&visit.final_url).is_some() => {
            reading.scripting != Scripting::None
        }
        RenderMode::Auto => is_drawn_by_script(reading),
    }
}

fn is_drawn_by_script(reading: &Reading) -> bool {
    reading.scripting == Scripting::DrawsPage && !reading.has_filled_row()
}

impl Crawler<'_, '_> {
    /// Moves the page to the browser's lane if it needs that, and otherwise gives it back.
    pub(super) fn pass_to_browser(
        &self,
        claim: &Claim,
        mut page: CrawledPage,
    ) -> Result<Option<CrawledPage>, Halt> {
        let mode = self.crawl.rendering.mode;
        if !needs_browser(mode, self.crawl.recipe_for(claim.request.purpose), &page) {
            return Ok(Some(page));
        }
        if claim.request.series.is_some() && self.crawl.queries.post.is_some() {
            if is_drawn_by_script(&page.reading) {
                let why = "the answer to a POST cannot be loaded there; crawl the API that its script calls";
                page.lacks_browser = Some(why.to_owned());
            }
            return Ok(Some(page));
        }
        if let Some(why) = self.why_no_browser() {
            if mode == RenderMode::Always {
                return Err(Halt::Failed(why.clone().into()));
            }
            page.lacks_browser = Some(why.clone());
            return Ok(Some(page));
        }
        let site = Host::of(&page.visit.final_url).map(|(host, _)| host.site());
        page.reading = Reading::default();
        let waiting = WaitingPage {
            served: page,
            visit: None,
        };
        let stage = Stage::Rendering(claim.clone(), Some(Box::new(waiting)));
        lock(&self.for_browser).insert(claim.number, stage);
        self.lanes.add_for_browser(site, claim.number);
        Ok(None)
    }

    /// Returns the stages that follow, as for a page that was only fetched.
    pub(super) fn advance_rendering(
        &self,
        claim: &mut Claim,
        waiting: &mut Option<Box<WaitingPage>>,
    ) -> Result<Step<Vec<Stage>>, Halt> {
        let Some(mut rendering) = waiting.take() else {
            return Ok(Step::Done(Vec::new()));
        };
        let WaitingPage { served, visit } = &mut *rendering;
        let visit = visit.get_or_insert_with(|| self.browser_visit(claim, &served.visit));
        claim.renewals_seen = self.renewals();
        let loaded = match self.advance_in_browser(visit)? {
            Step::Done(Some(loaded)) => loaded,
            // Fetched once more, it ends as a page does on a device that has no browser.
            Step::Done(None) => return Ok(Step::Done(vec![self.fetching(claim.clone())])),
            Step::Wait(wait) => {
                *waiting = Some(rendering);
                return Ok(Step::Wait(wait));
            }
        };
        let page = self.read_rendered(claim, rendering.served, loaded)?;
        self.conclude(claim, page)
    }

    fn browser_visit(&self, claim: &Claim, served: &VisitResult) -> BrowserVisit {
        let (rendering, recipe) = (
            &self.crawl.rendering,
            self.crawl.recipe_for(claim.request.purpose),
        );
        let mut page = Page::at(served.final_url.clone());
        page.recipe = Recipe::clone(recipe);
        let is_named = recipe.rows.is_none() || recipe.rows_on(&page.url).is_some();
        if is_named && claim.request.purpose == Purpose::Page {
            page.wait_for_selector = rendering.wait_for_selector.clone();
            page.steps = rendering.steps.clone();
            page.scroll = rendering.scroll;
        }
        // The host has answered from there just now, so the browser may go to it too.
        BrowserVisit::new(page, served.space, claim.is_start_page())
    }

    /// As in a browser batch, a page whose step failed or whose time ran out keeps what it had.
    fn read_rendered(
        &self,
        claim: &mut Claim,
        served: CrawledPage,
        loaded: LoadedPage,
    ) -> Result<CrawledPage, Halt> {
        let recipe = self.crawl.recipe_for(claim.request.purpose);
        let mut visit = served.visit;
        let landed = loaded
            .url_before_steps
            .as_ref()
            .unwrap_or(&loaded.final_url);
        let landed = page_url(landed).unwrap_or(visit.final_url.clone());
        let has_moved = !is_same_page(&landed, &visit.final_url);
        let has_arrived = loaded.content.is_some();
        let is_duplicate = has_moved
            && has_arrived
            && !claim.take_destination(&mut lock(&self.state), normalized(&landed), &landed);
        visit.is_redirected |= has_moved;
        visit.has_left = is_duplicate || (loaded.has_left && !has_arrived);
        visit.status = loaded.status;
        visit.final_url = landed;
        // A page that has been on another host is no longer known to be private.
        if has_moved {
            visit.space = loaded.space;
            claim.space = loaded.space;
        }

        let mut document = match loaded.content.filter(|_| !is_duplicate) {
            Some(content) => content.document,
            None => Document::empty(visit.final_url.clone(), 0),
        };
        document.headers = served.link_headers;
        // The rows of earlier views came from a good page, whatever the last click led to.
        if document.earlier_views.is_some() {
            document.status = 200;
            if recipe.rows_on(&document.url).is_none() {
                document.url = visit.final_url.clone();
            }
        }
        let response = Response {
            content_type: served.content_type,
            document,
            file: None,
            copy: None,
            vouched_at: None,
        };
        let mut page = self.read_page(recipe, visit, response)?;
        page.is_rendered = true;
        page.visit.failure = loaded.failure.or(page.visit.failure);
        page.reading.warnings.extend(loaded.warnings);
        if let Some(shortfall) = loaded.shortfall {
            let cause = format!("was not read in full: {shortfall}");
            page.reading.gaps.insert(shortfall.gap_kind(), cause);
        }
        page.denied_hosts = loaded.denied_hosts;
        Ok(page)
    }
}

/// A URL of the browser's, with nothing of its fragment but the route.
fn page_url(written: &str) -> Option<Url> {
    let mut url = Url::parse(written)
        .ok()
        .filter(|it| Host::of(it).is_some())?;
    url.set_fragment(route::of(&url).as_deref());
    Some(url)
}

/// Many applications tidy their query once they have read it, and still show what it asked for.
fn is_same_page(one: &Url, other: &Url) -> bool {
    (one.origin(), one.path(), route::path_of(one))
        == (other.origin(), other.path(), route::path_of(other))
}
