//! A click that is repeated until there is no more. The page is read between the clicks.

use std::time::Duration;

use super::{ELEMENT_POLL, ELEMENT_TIME, ElementProblem, Point, StepError, StepRunner};
use crate::browser::devtools::CallError;
use crate::browser::script::Script;
use crate::job::steps::Click;
use crate::read::Motion;

/// How long a repeated click waits for an element that has been removed. A page may draw it anew, but
/// removing it is also the usual way to say that there is no more.
const REDRAW_TIME: Duration = Duration::from_secs(2);
const BETWEEN_CLICKS: Duration = Duration::from_millis(500);
/// How long a page may take to show what a repeated click has brought, once its requests have ended.
const DRAW_TIME: Duration = Duration::from_secs(2);
/// A crawl stops a repeated click after so many in a row have added nothing.
const MAX_VAIN_CLICKS: u32 = 3;
/// How long the requests that one of its clicks set off may take.
const REPEAT_REQUEST_TIME: Duration = Duration::from_secs(10);

impl StepRunner<'_, '_> {
    /// Clicks up to `most` times, first at `point`, and then wherever `aim` finds the element.
    pub(super) fn click_repeatedly(
        &mut self,
        click: &Click,
        most: usize,
        aim: &Script<Result<Point, ElementProblem>>,
        mut point: Point,
    ) -> Result<(), StepError> {
        self.has_more = true;
        self.tab.requests.forget_failures();
        self.take_view()?;
        let mut vain_clicks = 0;
        for _ in 0..most {
            self.click_at(point)?;
            let next_click = self.after(BETWEEN_CLICKS);
            self.settle(REPEAT_REQUEST_TIME)?;
            let is_loading = self.tab.has_open_requests();
            self.await_change()?;
            self.tab.pause(next_click, |_| false)?;
            let aimed = self.aim_again(aim, is_loading);
            // A page whose request for more has failed may leave its button as it is, or skip those rows.
            let has_failed = self.tab.requests.has_watched_failed();
            point = match aimed {
                Ok(Some(point)) => point,
                Ok(None) => {
                    self.has_more = has_failed;
                    break;
                }
                Err(StepError::Element(_)) if click.is_optional => break,
                Err(error) => return Err(error),
            };
            vain_clicks = if self.take_view()? {
                0
            } else {
                vain_clicks + 1
            };
            if self.views.as_ref().is_some_and(|views| views.is_full()) {
                break;
            }
            // Some "next" buttons stay as they are on the last page, or lead back to the first.
            if vain_clicks == MAX_VAIN_CLICKS && self.context.crawl.is_some() {
                self.has_more = has_failed || self.tab.has_open_requests();
                self.was_in_vain = !self.has_more;
                break;
            }
        }
        // A later step may take the last view away.
        self.take_view()?;
        Ok(())
    }

    /// Reads what the page shows now, and says whether that adds anything. In a crawl the page then has
    /// all its time again.
    fn take_view(&mut self) -> Result<bool, CallError> {
        let Some(views) = &mut self.views else {
            return Ok(true);
        };
        let has_added = views.take(self.tab, Motion::Click, self.end)?;
        if let Some(crawl) = self.context.crawl.filter(|_| has_added) {
            self.tab.clock.renew();
            crawl.on_renewal();
        }
        Ok(has_added)
    }

    /// Without this wait, the next click could turn a page that was never drawn.
    fn await_change(&mut self) -> Result<(), CallError> {
        let deadline = self.after(DRAW_TIME);
        while let Some(views) = &self.views
            && self.tab.clock.now() < deadline
            && !views.has_changed(self.tab, self.end)?
        {
            self.tab.pause(self.after(ELEMENT_POLL), |_| false)?;
        }
        Ok(())
    }

    /// Waits for the element of a repeated click to be ready again. `None` if it stays away, which means
    /// that there is no more. While it loads, a page may disable it, hide it or cover it with a spinner.
    fn aim_again(
        &mut self,
        aim: &Script<Result<Point, ElementProblem>>,
        mut is_loading: bool,
    ) -> Result<Option<Point>, StepError> {
        let mut since = self.tab.clock.now();
        loop {
            let problem = match self.aim(aim) {
                Err(StepError::Element(problem)) => problem,
                other => return other.map(Some),
            };
            let is_absent = matches!(problem, ElementProblem::Absent);
            let now = self.tab.clock.now();
            // The element's time begins when the click's request has ended, however slow that is.
            // Requests that begin later are the page's own, such as a poll's.
            is_loading &= self.tab.has_open_requests();
            if is_loading && !is_absent {
                since = now;
            }
            if now >= since + if is_absent { REDRAW_TIME } else { ELEMENT_TIME } {
                return match problem {
                    ElementProblem::Absent | ElementProblem::Hidden | ElementProblem::Disabled => {
                        Ok(None)
                    }
                    covered => Err(covered.into()),
                };
            }
            self.tab.pause(self.after(ELEMENT_POLL), |_| false)?;
        }
    }
}
