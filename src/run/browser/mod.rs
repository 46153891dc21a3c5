//! Runs a `browser.batch` job: one browser, and for each page the gate, the pace and the load.

pub mod device_lock;
mod item;
mod loader;
mod site_turn;

use crate::base::ItemError;
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::{Context, Halt, Results};
use crate::base::{ErrorName, Failure, MB};
use crate::browser;
use crate::home::Settings;
use crate::job::Kind;
use crate::job::browser::{Batch, Css, Page};
use crate::polite::{Pace, QueuePosition};
use crate::rules::policy::Allowlist;
pub use item::PageResult;
use loader::Loader;
pub use loader::{launch, warn_if_proxy_is_overridden};
pub use site_turn::SiteTurn;

const MAX_RESULT_BYTES: u64 = 50 * MB as u64;

pub fn why_unavailable(settings: &Settings) -> Option<String> {
    let missing = browser::find(settings).err()?;
    Some(missing.to_string())
}

/// Puts each of `results.pending()`. On a stop it returns `Halt::Stopped` without putting the page
/// under way.
pub fn run(batch: &Batch, context: &Context, results: &Results) -> Result<(), Halt> {
    for index in results.pending() {
        if results.was_sent_before(index) {
            abandon(batch, index, &interrupted(), results)?;
        }
    }
    let pending = results.pending();
    let Some(&first) = pending.first() else {
        return Ok(());
    };
    let names = Allowlist::of_urls(batch.pages.iter().map(|page| &page.url));
    let _device_lock = device_lock::wait_for_batch(context)?;
    let mut loader = Loader::start(context, &batch.pages[first], names, &batch.selectors())?;
    if batch.pages.len() > 1 {
        loader.keep_session_cookies()?;
    }
    let pace = Arc::new(Pace::new(&context.home, Kind::Browser)?);
    // When the page before a crash ended is not known, so a resumed job counts from now.
    let mut previous_end = (first > 0).then(Instant::now);
    for index in pending {
        let page = &batch.pages[index];
        if results.progress().bytes >= MAX_RESULT_BYTES {
            let detail = "The job's results have reached 50 MB; queue this page in another job.";
            let failure = Failure::new(ErrorName::OutputLimit, detail);
            abandon(batch, index, &failure, results)?;
            continue;
        }
        let admission = match loader.admit(page) {
            Ok(admission) => admission,
            Err(ItemError::Halt(halt)) => return Err(halt),
            Err(ItemError::Failed(failure)) => {
                abandon(batch, index, &failure, results)?;
                continue;
            }
        };
        let delay = batch.delay.max(admission.crawl_delay);
        context.idleness.begin(&admission.site);
        if let Some(end) = previous_end {
            context.cancel.sleep(delay.saturating_sub(end.elapsed()))?;
        }
        let turn = pace.wait(&admission.site, delay, &context.cancel)?;
        context.idleness.end();
        context.cancel.check()?;
        let site_turn = SiteTurn::new(turn, &pace, batch.delay, &context.cancel);
        if !page.steps.is_empty() {
            results.sending(index)?;
        }
        let result = loader.load(page, Some(site_turn.pacer()))?;
        previous_end = Some(Instant::now());
        drop(site_turn);
        results.put(index, &result.facts(results.can_have_gaps()), &result)?;
        // A page that ended on another site was a visit to that site too.
        if let Some(last) = result.site_reached.filter(|last| *last != admission.site) {
            drop(pace.try_turn(&last, Duration::ZERO, &mut QueuePosition::default())?);
        }
    }
    Ok(())
}

/// Loads one page for `browser-test`: as a job would, but it neither waits nor records.
pub fn try_page(page: &Page, selectors: &[Css], context: &Context) -> Result<PageResult, Halt> {
    let mut loader = Loader::start(context, page, Allowlist::of_urls([&page.url]), selectors)?;
    match loader.admit(page) {
        Ok(_) => loader.load(page, None),
        Err(ItemError::Halt(halt)) => Err(halt),
        Err(ItemError::Failed(failure)) => Ok(PageResult::failed(page, failure)),
    }
}

/// Really starts the browser as a job would, and runs a script in it. Gives its version.
pub fn probe(context: &Context) -> Result<String, Halt> {
    let mut browser = loader::launch(context)?.finish(&context.cancel)?;
    browser.check_css(&[Css::at("the test selector", "a")])?;
    Ok(browser.version)
}

/// Puts the result of a page that is not loaded.
pub fn abandon(
    batch: &Batch,
    index: usize,
    failure: &Failure,
    results: &Results,
) -> io::Result<()> {
    let failure = if results.was_sent_before(index) {
        interrupted()
    } else {
        failure.clone()
    };
    let result = PageResult::failed(&batch.pages[index], failure);
    results.put(index, &result.facts(results.can_have_gaps()), &result)
}

fn interrupted() -> Failure {
    let detail = "The agent stopped while this page was open. Its steps may have had their effect, \
                  so it was not loaded again.";
    Failure::new(ErrorName::Interrupted, detail)
}
