//! Lets a page settle before it is read: until its requests have ended, its content has stopped
//! changing, and what the job looks for is there.

use std::time::{Duration, Instant};

use serde::Deserialize;
use url::Url;

use super::clock::PageTime;
use super::devtools::CallError;
use super::script::PAGE;
use super::tab::Tab;
use super::{PageContext, shown};
use crate::read::{Extract, Recipe, Value};

const SETTLE_TIME: Duration = Duration::from_secs(10);
/// How long a page must have been at rest, and in how many looks. On a busy machine the time alone
/// may pass before the page has had its turn.
const REST_TIME: Duration = Duration::from_millis(500);
const REST_LOOKS: u32 = 3;
const BETWEEN_LOOKS: Duration = Duration::from_millis(125);
/// After so long, numbers that keep changing are a clock, and requests that repeat are a poll.
const CLOCK_TIME: Duration = Duration::from_secs(5);

/// What `digest` in `page.js` returns.
#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Digest {
    /// Of the text, and of the number of elements.
    whole: i32,
    without_numbers: i32,
    /// Whether it shows no text, or only says that it is loading.
    is_blank: bool,
}

/// How a page was when the wait ended.
#[derive(PartialEq)]
pub enum Settled {
    Ready,
    /// It was at rest, but lacked what was awaited.
    Lacking,
    Blank,
    Restless,
}

impl Digest {
    pub fn take(tab: &mut Tab, end: PageTime) -> Result<Digest, CallError> {
        tab.run(&PAGE.call("digest", ()), end)
    }
}

/// With `awaited`, the page must also show some text, and have that recipe's rows and its `main`.
pub fn wait(
    tab: &mut Tab,
    awaited: Option<&Recipe>,
    context: &PageContext,
    end: PageTime,
) -> Result<Settled, CallError> {
    let end = tab.clock.after(SETTLE_TIME, end);
    let mut state = Settled::Restless;
    match look_until_ready(tab, awaited, context, end, &mut state) {
        Ok(()) => Ok(Settled::Ready),
        Err(CallError::Timeout) => Ok(state),
        // The page has ended, or cannot be asked. Extraction will say so.
        Err(error) if error.is_refusal() => Ok(Settled::Ready),
        Err(error) => Err(error),
    }
}

fn look_until_ready(
    tab: &mut Tab,
    awaited: Option<&Recipe>,
    context: &PageContext,
    end: PageTime,
    state: &mut Settled,
) -> Result<(), CallError> {
    let began = tab.clock.now();
    let mut last = Digest::take(tab, end)?;
    let mut changed_at = Instant::now();
    let mut looks_at_rest = 0;
    let mut lacking = None;
    loop {
        tab.pause(tab.clock.after(BETWEEN_LOOKS, end), |_| false)?;
        let digest = Digest::take(tab, end)?;
        let is_early = tab.clock.now() < began + CLOCK_TIME;
        let now = Instant::now();
        if digest.without_numbers != last.without_numbers || (is_early && digest != last) {
            changed_at = now;
        }
        last = digest;
        let busy_at = tab.requests.last_busy(now, is_early);
        let rested = now.duration_since(changed_at.max(busy_at.unwrap_or(changed_at)));
        looks_at_rest = if rested.is_zero() {
            0
        } else {
            looks_at_rest + 1
        };
        if rested < REST_TIME || looks_at_rest < REST_LOOKS {
            *state = Settled::Restless;
            continue;
        }
        let Some(recipe) = awaited.filter(|_| tab.load.status < 400) else {
            return Ok(());
        };
        // Reading costs far more than a digest, so the same content is not read twice.
        if lacking != Some(digest) && has_awaited(tab, recipe, digest, context, end)? {
            return Ok(());
        }
        lacking = Some(digest);
        *state = match digest.is_blank {
            true => Settled::Blank,
            false => Settled::Lacking,
        };
    }
}

fn has_awaited(
    tab: &mut Tab,
    recipe: &Recipe,
    digest: Digest,
    context: &PageContext,
    end: PageTime,
) -> Result<bool, CallError> {
    let url = Url::parse(&tab.load.url).map_err(|_| CallError::PageEnded)?;
    let rows = recipe.rows_on(&url).filter(|rows| rows.dataset().is_none());
    let main = recipe.main.as_ref();
    let main = main.filter(|_| recipe.has(Extract::Markdown));
    if rows.is_none() && main.is_none() {
        return Ok(!digest.is_blank || !recipe.uses_elements());
    }
    let awaited = Recipe {
        rows: rows.cloned(),
        main: main.cloned(),
        extract: Vec::from_iter(main.map(|_| Extract::Markdown)),
        ..Recipe::default()
    };
    let reading = shown::read_now(tab, &awaited, context, end)?;
    let has_main = reading.extracts.values().all(|it| *it != Value::Null);
    let has_rows = rows.is_none() || reading.has_filled_row();
    // No wait helps a page that is too large to be read.
    Ok((has_main && has_rows) || reading.failure.is_some())
}
