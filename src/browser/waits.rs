//! Waits for an element, waits for a frame to be drawn, and scrolls. The time limits are kept on
//! our side, because a page's own timers may never fire.

use std::time::{Duration, Instant};

use super::clock::PageTime;
use super::devtools::CallError;
use super::script::PAGE;
use super::tab::Tab;

/// A selector can come true without a change to the DOM, as `:checked` does, so it is also polled.
const SELECTOR_POLL: Duration = Duration::from_millis(200);
/// The longest wait for a frame. A page whose scripts are off is drawn, but never reports it.
const FRAME_TIME: Duration = Duration::from_millis(500);
/// What a page gets to react to a scroll: at each screen, and at the bottom, where it may add more.
const SCREEN_PAUSE: Duration = Duration::from_millis(100);
const BOTTOM_PAUSE: Duration = Duration::from_millis(500);
const BOTTOM_REQUEST_TIME: Duration = Duration::from_secs(3);

/// Waits until `selector` has a match or the page has ended.
pub fn for_selector(tab: &mut Tab, selector: &str, end: PageTime) -> Result<(), CallError> {
    let is_present = PAGE.call::<bool>("isPresent", [selector]);
    let when_present = PAGE.call::<bool>("whenPresent", [selector]);
    // The call of `whenPresent` that has not returned yet, and the document in which it runs.
    let mut observer = None;
    while !tab.load.has_ended() {
        if tab.run(&is_present, end)? {
            break;
        }
        let document = tab.load.documents;
        let started = match observer.take() {
            Some((call, its_document)) if its_document == document => Ok(call),
            _ => tab.start(&when_present, end),
        };
        let next_poll = tab.clock.after(SELECTOR_POLL, end);
        let call = match started {
            Ok(call) => call,
            // The document was replaced just now.
            Err(error) if error.is_refusal() => continue,
            Err(error) => return Err(error),
        };
        let answer = tab.answer(&call, next_poll);
        match answer.and_then(|evaluated| when_present.returned(evaluated)) {
            Ok(_) => break,
            Err(CallError::Timeout) => observer = Some((call, document)),
            Err(error) if error.is_refusal() => {
                tab.pause(next_poll, |tab| tab.load.documents != document)?;
            }
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

/// Waits until the page has been drawn as it is now.
pub fn for_frames(tab: &mut Tab, end: PageTime) -> Result<(), CallError> {
    let next_frames = PAGE.call::<bool>("nextFrames", ());
    match tab.run(&next_frames, tab.clock.after(FRAME_TIME, end)) {
        Ok(_) | Err(CallError::Timeout) => Ok(()),
        Err(error) => Err(error),
    }
}

/// Scrolls a screen at a time, until the bottom has stopped growing. `look` is called at each screen.
pub fn scroll(
    tab: &mut Tab,
    end: PageTime,
    mut look: impl FnMut(&mut Tab) -> Result<(), CallError>,
) -> Result<(), CallError> {
    let scroll_one_screen = PAGE.call::<bool>("scrollOneScreen", ());
    let mut was_at_bottom = false;
    tab.requests.forget_failures();
    tab.requests.watch();
    while !tab.load.has_ended() {
        for_frames(tab, end)?;
        tab.pause(tab.clock.after(SCREEN_PAUSE, end), |_| false)?;
        look(tab)?;
        let is_at_bottom = !tab.run(&scroll_one_screen, end)?;
        if is_at_bottom && was_at_bottom {
            break;
        }
        if is_at_bottom {
            tab.pause(tab.clock.after(BOTTOM_PAUSE, end), |_| false)?;
            let deadline = tab.clock.after(BOTTOM_REQUEST_TIME, end);
            tab.pause(deadline, |tab| !tab.has_open_requests())?;
        }
        was_at_bottom = is_at_bottom;
    }
    Ok(())
}

/// Waits for the requests that may bring content, such as the rows of the screen just reached.
pub fn for_content(tab: &mut Tab, end: PageTime) -> Result<(), CallError> {
    let deadline = tab.clock.after(BOTTOM_REQUEST_TIME, end);
    if is_loading(tab) {
        tab.pause(deadline, |tab| !is_loading(tab))?;
        for_frames(tab, end)?;
    }
    Ok(())
}

fn is_loading(tab: &Tab) -> bool {
    let now = Instant::now();
    tab.requests.last_busy(now, true) == Some(now)
}
