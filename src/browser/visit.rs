//! One page from its opening to its result, and the time that each part may take.
//!
//! ```text
//! 0 s                                                                                40 s           45 s
//! ├─ parsed ─ loaded ─ waitForSelector ─ settled ─ steps ─ scroll ─ waitMs ─ settled ──┼─ extraction ─┤
//!             ≤ 15 s                     ≤ 10 s            ≤ 10 s            ≤ 10 s
//! ```
//!
//! Each part begins when the one before it ends. When time runs out or a step fails, the rest is
//! skipped and the page is still extracted. Only a page that is read for rows, Markdown or links is
//! left to settle. [`super::load`] shows the stages of a document.

use std::time::Duration;

use url::Url;

use super::capture::Recorder;
use super::clock::PageTime;
use super::devtools::CallError;
use super::devtools::commands::{DisableScripts, StopLoading, TerminateScript};
use super::gather::Gathered;
use super::load::{LoadStage, PageEnd};
use super::loaded::{LoadedPage, Shortfall};
use super::page_error::{PageError, WaitTarget};
use super::settle::{self, Settled};
use super::steps::{self, StepError, StepRunner};
use super::tab::Tab;
use super::views::ViewCollector;
use super::{PageContext, waits};
use crate::base::Failure;
use crate::base::text;
use crate::job::browser::Page;
use crate::read::{Motion, Recipe};

const PAGE_END: PageTime = Duration::from_secs(45);
const WAITING_END: PageTime = Duration::from_secs(40);
/// What the first try at extraction gets at least. The second gets the rest.
const FIRST_TRY_TIME: Duration = Duration::from_millis(2500);
const LOAD_TIME: Duration = Duration::from_secs(15);
const SCROLL_TIME: Duration = Duration::from_secs(10);
/// How long extraction waits for a document that is just being replaced.
const REPLACE_TIME: Duration = Duration::from_secs(5);

struct PageVisit<'a> {
    tab: Tab<'a>,
    page: &'a Page,
    context: &'a PageContext<'a>,
    error: Option<PageError>,
    views: Option<ViewCollector<'a>>,
    /// What is known of the result so far.
    result: LoadedPage,
}

/// Only what ends the job is an error.
pub fn run<'a>(
    tab: Tab<'a>,
    page: &'a Page,
    context: &'a PageContext<'a>,
) -> Result<LoadedPage, CallError> {
    let visit = PageVisit {
        tab,
        page,
        context,
        error: None,
        views: ViewCollector::new(&page.recipe, context),
        result: LoadedPage::default(),
    };
    visit.run()
}

impl PageVisit<'_> {
    fn run(mut self) -> Result<LoadedPage, CallError> {
        match self.wait_for_page() {
            Err(error) if error.ends_the_job() => return Err(error),
            Err(CallError::Gone) => self.error = Some(PageError::Died),
            Ok(()) | Err(_) => {}
        }
        if let Some(recorder) = &mut self.tab.recorder {
            recorder.close();
        }
        let mut gathered = self.extract()?;

        // The page may move on from here, but the result is that of the document extracted.
        let mut result = LoadedPage {
            final_url: self.tab.load.url.clone(),
            status: self.tab.load.status,
            space: self.tab.navigation_guard.document_space(),
            ..std::mem::take(&mut self.result)
        };
        match self.tab.load.end.clone() {
            Some(PageEnd::Failed(failure)) => {
                result.failure = Some(failure);
                return Ok(self.with_earlier_views(result));
            }
            Some(PageEnd::Left) => {
                result.has_left = true;
                return Ok(self.with_earlier_views(result));
            }
            Some(PageEnd::Empty) => {
                gathered = Some(Gathered::default());
                let failed_step = self.error.take_if(|it| matches!(it, PageError::Step(..)));
                result.failure = failed_step.map(Failure::from);
            }
            None => result.failure = self.error.take().map(Failure::from),
        }
        if let Some(gathered) = &mut gathered {
            self.complete(gathered)?;
        }
        self.finish(result, gathered)
    }

    fn wait_for_page(&mut self) -> Result<(), CallError> {
        let page = self.page;
        let parsed = self
            .tab
            .wait(WAITING_END, |tab| tab.load.stage >= LoadStage::Parsed);
        self.note_timeout(parsed, WaitTarget::Document)?;
        self.pause(LOAD_TIME, |tab| tab.load.has_reached(LoadStage::Loaded))?;
        let had_document = has_document(&self.tab);

        if let Some(selector) = &page.wait_for_selector {
            let found = waits::for_selector(&mut self.tab, selector, WAITING_END);
            self.note_timeout(found, WaitTarget::Selector(text::excerpt(selector)))?;
        }
        if !page.steps.is_empty() || page.scroll {
            self.settle(None)?;
            let load = &self.tab.load;
            self.result.url_before_steps = (!load.has_ended()).then(|| load.url.clone());
        }
        self.take_steps()?;
        if self.error.is_some() {
            return Ok(());
        }
        if page.scroll {
            self.scroll()?;
        }
        let has_time = page.wait.is_zero() || self.tab.clock.now() + page.wait <= WAITING_END;
        self.pause(page.wait, |_| false)?;
        if !has_time && !self.tab.load.has_ended() {
            return self.note_timeout(Err(CallError::Timeout), WaitTarget::WaitMs);
        }
        self.settle(Some(&page.recipe))?;
        if had_document {
            self.pause(REPLACE_TIME, has_document)?;
        }
        // A navigation that the gate has yet to judge decides whether this page is blocked.
        let judged = self
            .tab
            .wait(WAITING_END, |tab| tab.navigation_guard.is_clear());
        self.note_timeout(judged, WaitTarget::Robots)
    }

    /// `awaited` is given for the last wait before the page is read.
    fn settle(&mut self, awaited: Option<&Recipe>) -> Result<(), CallError> {
        let recipe = &self.page.recipe;
        if !recipe.uses_elements() && recipe.rows.is_none() {
            return Ok(());
        }
        let settled = settle::wait(&mut self.tab, awaited, self.context, WAITING_END)?;
        if awaited.is_none() {
            return Ok(());
        }
        let requests = &self.tab.requests;
        let warning = match (settled, requests.failed_status) {
            (Settled::Ready, _) => return Ok(()),
            (Settled::Blank | Settled::Lacking, Some(status)) => {
                let shortfall = Shortfall::FailedRequest(status);
                self.result.shortfall.get_or_insert(shortfall);
                return Ok(());
            }
            (Settled::Blank, None) if requests.has_failed() || requests.is_loading() => {
                self.result.shortfall.get_or_insert(Shortfall::Unanswered);
                return Ok(());
            }
            // Not every page has rows, and a selector that matches on none is a gap of the job.
            (Settled::Lacking, None) if !requests.is_loading() => return Ok(()),
            (Settled::Blank, None) => "it showed no text in the browser, even after 10 s",
            (Settled::Lacking | Settled::Restless, _) => {
                "it was still loading or changing after 10 s, and was read as it was; if something is \
                 missing, name that in waitForSelector"
            }
        };
        self.result.warnings.push(("unsettled", warning.into()));
        Ok(())
    }

    /// Runs the steps in order. The first that fails is recorded in `error`, and the rest are
    /// skipped.
    fn take_steps(&mut self) -> Result<(), CallError> {
        for (index, step) in self.page.steps.iter().enumerate() {
            let mut runner = StepRunner {
                tab: &mut self.tab,
                context: self.context,
                views: self.views.as_mut(),
                end: WAITING_END,
                has_more: false,
                was_in_vain: false,
            };
            let name = steps::name(index, step);
            let performed = runner.perform(step);
            let has_more = runner.has_more;
            if runner.was_in_vain {
                let warning = format!("{name} was stopped when its clicks added nothing more");
                self.result.warnings.push(("vain clicks", warning));
            }
            if has_more {
                let shortfall = Shortfall::Click(name.clone());
                self.result.shortfall.get_or_insert(shortfall);
            }
            match performed {
                Ok(()) => {}
                // The page is as good as one whose clicks ran out.
                Err(StepError::Call(CallError::Timeout))
                    if has_more && self.context.crawl.is_some() =>
                {
                    return Err(CallError::Timeout);
                }
                Err(StepError::Call(error)) if !error.is_refusal() => {
                    return self.note_timeout(Err(error), WaitTarget::Step(name));
                }
                Err(error) => {
                    self.error = Some(PageError::Step(name, error));
                    break;
                }
            }
        }
        Ok(())
    }

    /// Passes `waited` through, and records what was being waited for if it is a timeout.
    fn note_timeout(
        &mut self,
        waited: Result<(), CallError>,
        wait: WaitTarget,
    ) -> Result<(), CallError> {
        if let Err(CallError::Timeout) = waited {
            self.error = Some(PageError::TimedOut(wait));
        }
        waited
    }

    fn pause(&mut self, time: Duration, enough: impl Fn(&Tab) -> bool) -> Result<(), CallError> {
        let end = self.tab.clock.after(time, WAITING_END);
        self.tab.pause(end, enough)
    }

    /// Running out of time is not a failure here, since some pages grow without end.
    fn scroll(&mut self) -> Result<(), CallError> {
        let end = self.tab.clock.after(SCROLL_TIME, WAITING_END);
        let has_rows = self.page.recipe.rows.is_some();
        let mut last_added = None;
        let look = |tab: &mut Tab| {
            if let Some(views) = &mut self.views {
                waits::for_content(tab, end)?;
                if views.take(tab, Motion::Scroll, end)? {
                    last_added = Some(tab.clock.now());
                }
            }
            Ok(())
        };
        match waits::scroll(&mut self.tab, end, look) {
            Err(CallError::Timeout) => {
                if has_rows && last_added.is_some_and(|at| at + SCROLL_TIME / 2 > end) {
                    self.result.shortfall.get_or_insert(Shortfall::Scroll);
                }
            }
            Err(error) if error.is_refusal() => {}
            other => other?,
        }
        // A list that did not get its next rows has a bottom, just as one that has ended.
        let requests = &self.tab.requests;
        let is_cut_short = requests.has_watched_failed() || requests.has_watched_loading();
        if has_rows && is_cut_short {
            self.result
                .shortfall
                .get_or_insert(Shortfall::ScrollRequest);
        }
        Ok(())
    }

    /// `None` if there is no document, or it gives nothing.
    fn extract(&mut self) -> Result<Option<Gathered>, CallError> {
        let load = &self.tab.load;
        let has_died = matches!(self.error, Some(PageError::Died));
        if has_died || load.has_ended() || load.stage == LoadStage::Requested {
            return Ok(None);
        }
        match self.gather() {
            Ok(gathered) => return Ok(Some(gathered)),
            Err(error) if error.ends_the_job() => return Err(error),
            Err(CallError::Timeout) => {}
            Err(CallError::Gone) => self.error = Some(PageError::Died),
            Err(error) => self.error = Some(PageError::NotExtracted(error)),
        }
        Ok(None)
    }

    /// A page that does not answer has its scripts stopped, and is asked once more.
    fn gather(&mut self) -> Result<Gathered, CallError> {
        let tab = &mut self.tab;
        // While a navigation is pending, the browser runs nothing in the document that it shows.
        if !tab.load.has_reached(LoadStage::Arriving) {
            tab.send(StopLoading {});
        }
        let first_end = WAITING_END.max(tab.clock.now() + FIRST_TRY_TIME);
        match Gathered::take(tab, self.page, first_end) {
            Err(CallError::Timeout) => {}
            answered => return answered,
        }
        self.error
            .get_or_insert(PageError::TimedOut(WaitTarget::Answer));
        tab.send(StopLoading {});
        tab.send(DisableScripts { value: true });
        tab.send(TerminateScript {});
        Gathered::take(tab, self.page, PAGE_END)
    }

    /// Waits for what comes after the document's own data.
    fn complete(&mut self, gathered: &mut Gathered) -> Result<(), CallError> {
        gathered.complete(&mut self.tab, self.page, self.context, PAGE_END)?;
        if self.context.crawl.is_some() {
            self.tab.keep_session_storage(PAGE_END);
        }
        let has_captures = |tab: &Tab| tab.recorder.as_ref().is_none_or(Recorder::is_settled);
        match self.tab.serve_until(PAGE_END, has_captures) {
            Err(error) if error.ends_the_job() => Err(error),
            Ok(()) | Err(_) => Ok(()),
        }
    }

    fn finish(
        mut self,
        mut result: LoadedPage,
        gathered: Option<Gathered>,
    ) -> Result<LoadedPage, CallError> {
        let recorder = self.tab.recorder.take();
        let warnings = &mut result.warnings;
        if self.tab.popups > 0 {
            warnings.push((
                "new tab",
                "it opened a new tab, which was closed; load that URL as a page".into(),
            ));
        }
        drop(self.tab);
        if let Some(recorder) = recorder {
            let mut of_captures = Vec::new();
            match recorder.finish(&mut of_captures) {
                Ok(captures) => result.captures = captures,
                Err(panic) => result.failure = Some(panic.into()),
            }
            warnings.extend(of_captures.into_iter().map(|it| ("captures", it)));
        }
        if let Some(gathered) = gathered {
            let url = Url::parse(&result.final_url).unwrap_or_else(|_| self.page.url.clone());
            result.content = Some(gathered.into_content(url, result.status, warnings));
        }
        add_views(&mut result, self.views, self.page);
        Ok(result)
    }

    /// For a page that ended without a document to extract.
    fn with_earlier_views(self, mut result: LoadedPage) -> LoadedPage {
        add_views(&mut result, self.views, self.page);
        result
    }
}

/// The rows of earlier views are kept even if the last one was lost.
fn add_views(result: &mut LoadedPage, views: Option<ViewCollector>, page: &Page) {
    let Some(views) = views.and_then(ViewCollector::finish) else {
        return;
    };
    let content = result.content.get_or_insert_with(|| {
        Gathered::default().into_content(page.url.clone(), result.status, &mut result.warnings)
    });
    content.document.earlier_views = Some(views);
}

fn has_document(tab: &Tab) -> bool {
    tab.load.has_reached(LoadStage::Parsed)
}
