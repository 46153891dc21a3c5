//! Performs one of a page's `steps`, and waits for the page to react. Clicks and keys are sent as
//! the browser's own input events, because many pages ignore synthetic ones. Finding elements is
//! left to `steps.js`.

mod repeat;

use std::fmt;
use std::time::Duration;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use url::Url;

use super::clock::PageTime;
use super::devtools::CallError;
use super::devtools::commands::{Command, DispatchKey, DispatchMouse};
use super::load::{LoadStage, PendingNavigation};
use super::script::{STEPS, Script};
use super::tab::Tab;
use super::views::ViewCollector;
use super::{PageContext, waits};
use crate::base::text;
use crate::job::steps::{Click, PageStep, PressedKey};
use crate::rules::secret::{Denied, Value};

/// How long a click or a fill waits for its element.
const ELEMENT_TIME: Duration = Duration::from_secs(5);
const ELEMENT_POLL: Duration = Duration::from_millis(100);
/// How long an element that is sliding into place gets to come to rest.
const MOVING_TIME: Duration = Duration::from_secs(1);
/// How long the requests that an action set off may take. Some never end, so this is a limit.
const REQUEST_TIME: Duration = Duration::from_secs(3);
/// One request may lead to another, so they have settled only after so long without any.
const QUIET_TIME: Duration = Duration::from_millis(100);
/// How long a navigation that the page has announced may take to begin.
const ANNOUNCED_TIME: Duration = Duration::from_secs(1);
const LOAD_TIME: Duration = Duration::from_secs(15);

/// Why a step was not done.
pub enum StepError {
    Element(ElementProblem),
    Secret(Denied),
    Call(CallError),
}

/// Why `steps.js` could not use an element.
#[derive(Deserialize)]
#[serde(tag = "is", rename_all = "camelCase")]
pub enum ElementProblem {
    Absent,
    Hidden,
    Disabled,
    Covered {
        by: String,
    },
    /// The element takes no text.
    NoInput,
    /// The `select` has no such option.
    NoOption,
    /// The input rejected the value.
    NotTaken,
    /// The page moved to another document or origin during the step.
    Elsewhere,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
struct Point {
    x: f64,
    y: f64,
}

/// Runs steps in a tab, until `end` at the latest.
pub struct StepRunner<'a, 'tab> {
    pub tab: &'a mut Tab<'tab>,
    pub context: &'a PageContext<'a>,
    /// `None` if nothing is read from the page's elements.
    pub views: Option<&'a mut ViewCollector<'tab>>,
    pub end: PageTime,
    /// Whether a repeated click has ended, or is under way, without its element having gone.
    pub has_more: bool,
    /// Whether a repeated click was given up, because it added nothing.
    pub was_in_vain: bool,
}

impl StepRunner<'_, '_> {
    pub fn perform(&mut self, step: &PageStep) -> Result<(), StepError> {
        if self.tab.load.has_ended() {
            return match step {
                PageStep::Click(click) if click.is_optional => Ok(()),
                _ => Err(CallError::PageEnded.into()),
            };
        }
        match step {
            PageStep::Click(click) => self.click(click),
            PageStep::Fill { css, value } => self.fill(css, value),
            PageStep::Press(key) => Ok(self.press(*key)?),
            PageStep::WaitFor { css } => Ok(waits::for_selector(self.tab, css, self.end)?),
        }
    }

    fn click(&mut self, click: &Click) -> Result<(), StepError> {
        let aim = STEPS.call("aim", [&click.css]);
        let first = self.retry_until_ready(|runner| runner.aim(&aim));
        let point = match first {
            Err(StepError::Element(_)) if click.is_optional => return Ok(()),
            // A "load more" button that is disabled from the start means that there is nothing
            // more.
            Err(StepError::Element(ElementProblem::Disabled)) if click.repeat.is_some() => {
                return Ok(());
            }
            other => other?,
        };
        let Some(most) = click.repeat else {
            self.click_at(point)?;
            return Ok(self.settle(REQUEST_TIME)?);
        };
        self.click_repeatedly(click, most, &aim, point)
    }

    /// Moves the mouse onto the element, and returns the point to click. The hover or an animation
    /// may move the element, so this repeats until it is at rest.
    fn aim(&mut self, aim: &Script<Result<Point, ElementProblem>>) -> Result<Point, StepError> {
        let deadline = self.after(MOVING_TIME);
        let mut point = self.ask(aim)?;
        loop {
            self.input(mouse("mouseMoved", point))?;
            waits::for_frames(self.tab, self.end)?;
            let now_at = self.ask(aim)?;
            if now_at == point || self.tab.clock.now() >= deadline {
                return Ok(now_at);
            }
            point = now_at;
        }
    }

    fn click_at(&mut self, point: Point) -> Result<(), CallError> {
        self.tab.begin_action();
        for kind in ["mousePressed", "mouseReleased"] {
            self.input(DispatchMouse {
                button: "left",
                click_count: 1,
                ..mouse(kind, point)
            })?;
        }
        Ok(())
    }

    fn fill(&mut self, css: &str, value: &Value) -> Result<(), StepError> {
        let inspect = STEPS.call::<Result<String, ElementProblem>>("inspectInput", [css]);
        self.retry_until_ready(|runner| {
            let url = Url::parse(&runner.ask(&inspect)?).map_err(|_| ElementProblem::Elsewhere)?;
            let text = runner
                .context
                .secrets
                .for_url(value, &url)
                .map_err(StepError::Secret)?;
            // The script looks at the origin again, since the page may move on at any moment.
            let origin = url.origin().ascii_serialization();
            let fill =
                STEPS.call::<Result<(), ElementProblem>>("fill", [&origin, css, text.reveal()]);
            runner.tab.begin_action();
            match runner.tab.run_once(&fill, runner.end) {
                Ok(filled) => Ok(filled?),
                Err(CallError::Refused(_)) => Err(ElementProblem::Elsewhere.into()),
                Err(error) => Err(error.into()),
            }
        })?;
        Ok(self.settle(REQUEST_TIME)?)
    }

    fn press(&mut self, key: PressedKey) -> Result<(), CallError> {
        let (windows_virtual_key_code, text) = match key {
            PressedKey::Enter => (13, "\r"),
            PressedKey::Tab => (9, ""),
            PressedKey::Escape => (27, ""),
        };
        self.tab.begin_action();
        for (kind, text) in [("keyDown", text), ("keyUp", "")] {
            self.input(DispatchKey {
                kind,
                key: key.name(),
                code: key.name(),
                text,
                windows_virtual_key_code,
            })?;
        }
        self.settle(REQUEST_TIME)
    }

    /// Gives the page time to react to an action: to load the document that it leads to, or to
    /// finish the requests that it set off.
    fn settle(&mut self, request_time: Duration) -> Result<(), CallError> {
        let deadline = self.after(request_time);
        loop {
            self.tab
                .pause(self.after(QUIET_TIME), |tab| tab.has_open_requests())?;
            let is_over = self.tab.load.has_ended() || self.tab.clock.now() >= deadline;
            if is_over || !self.tab.has_open_requests() {
                break;
            }
            self.tab.pause(deadline, |tab| !tab.has_open_requests())?;
        }
        self.await_document()?;
        if self.tab.has_moved_since_action() {
            let deadline = self.after(LOAD_TIME);
            self.tab
                .pause(deadline, |tab| tab.load.has_reached(LoadStage::Loaded))?;
        }
        Ok(())
    }

    /// Waits until the document is parsed, and no other is on its way.
    fn await_document(&mut self) -> Result<(), CallError> {
        while !self.tab.load.has_ended() && !self.tab.load.has_reached(LoadStage::Parsed) {
            self.tab
                .pause(self.after(ANNOUNCED_TIME), |tab| !is_announced(tab))?;
            if is_announced(self.tab) {
                self.tab.load.pending_navigation = PendingNavigation::No;
            }

            self.tab.wait(self.end, |tab| {
                tab.load.has_reached(LoadStage::Parsed) || is_announced(tab)
            })?;
        }
        Ok(())
    }

    /// Tries again while the element is not ready, for [`ELEMENT_TIME`].
    fn retry_until_ready<T>(
        &mut self,
        mut attempt: impl FnMut(&mut Self) -> Result<T, StepError>,
    ) -> Result<T, StepError> {
        let deadline = self.tab.clock.now() + ELEMENT_TIME;
        loop {
            match attempt(self) {
                Err(StepError::Element(_)) if self.tab.clock.now() < deadline => {}
                other => return other,
            }
            self.tab.pause(self.after(ELEMENT_POLL), |_| false)?;
        }
    }

    /// Runs a function of `steps.js`, which returns either a value or a problem.
    fn ask<T: DeserializeOwned>(
        &mut self,
        script: &Script<Result<T, ElementProblem>>,
    ) -> Result<T, StepError> {
        Ok(self.tab.run(script, self.end)??)
    }

    /// Sends a mouse or key event.
    fn input(&mut self, event: impl Command) -> Result<(), CallError> {
        let document = self.tab.load.documents;
        match self.tab.call(event, self.end) {
            Ok(_) => Ok(()),
            Err(CallError::PageEnded) => Ok(()),
            // The press before this release has already led to another document.
            Err(CallError::Refused(_)) if self.tab.load.documents != document => Ok(()),
            Err(error) => Err(error),
        }
    }

    fn after(&self, time: Duration) -> PageTime {
        self.tab.clock.after(time, self.end)
    }
}

fn is_announced(tab: &Tab) -> bool {
    tab.load.pending_navigation == PendingNavigation::Announced
}

fn mouse(kind: &'static str, Point { x, y }: Point) -> DispatchMouse {
    DispatchMouse {
        kind,
        x,
        y,
        button: "none",
        click_count: 0,
    }
}

/// How a message names the step at `index`. Never with a value, which may be a password.
pub fn name(index: usize, step: &PageStep) -> String {
    let subject = match step {
        PageStep::Press(key) => key.name(),
        other => other.css().unwrap_or_default(),
    };
    format!(
        "steps[{index}] ({} {})",
        step.action(),
        text::excerpt(subject)
    )
}

impl From<CallError> for StepError {
    fn from(error: CallError) -> StepError {
        StepError::Call(error)
    }
}

impl From<ElementProblem> for StepError {
    fn from(problem: ElementProblem) -> StepError {
        StepError::Element(problem)
    }
}

impl fmt::Display for StepError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            StepError::Element(problem) => write!(f, "after 5 s, {problem}"),
            StepError::Secret(denied) => denied.fmt(f),
            StepError::Call(error) => error.fmt(f),
        }
    }
}

impl fmt::Display for ElementProblem {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            ElementProblem::Absent => "nothing matches",
            ElementProblem::Hidden => "no match is visible",
            ElementProblem::Disabled => "it is disabled or read-only",
            ElementProblem::Covered { by } => {
                let by = text::excerpt(by);
                return write!(f, "{by} covers it; close that with an earlier click");
            }
            ElementProblem::NoInput => "it takes no text; use click for a box or a button",
            ElementProblem::NoOption => "it has no option with that value or label",
            ElementProblem::NotTaken => "it does not take that value",
            ElementProblem::Elsewhere => "the page keeps going elsewhere",
        })
    }
}
