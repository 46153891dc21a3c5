//! Pauses each navigation of a tab's main frame until the gate has admitted it. One that a step
//! caused also waits for the site's turn. The checks run on other threads, so the tab goes on
//! answering the browser.

use crate::base::ItemError;
use std::sync::Arc;

use url::Url;

use super::PageContext;
use super::devtools::commands::{ContinueRequest, FailRequest};
use super::devtools::events::{PauseId, Paused};
use super::devtools::{BackgroundTask, DevTools, Session};
use super::load::LoadTracker;
use crate::base::Halt;
use crate::base::{ErrorName, Failure};
use crate::polite::{Admission, Gate};

/// A page that starts more navigations than this while their robots.txt are still being read loses
/// the rest.
const MAX_OPEN_CHECKS: usize = 32;

/// Blocks until the admitted site may be visited.
pub type Pacer = Arc<dyn Fn(&Admission) -> Result<(), ItemError> + Send + Sync>;

pub struct NavigationGuard {
    gate: Arc<Gate>,
    pacer: Option<Pacer>,
    /// A step has acted, and no navigation has come of it yet.
    is_next_paced: bool,
    session: Session,
    checks: Vec<Check>,
    /// The last URL that the main frame was allowed to ask for.
    admitted: Option<Url>,
}

/// A navigation that is being checked.
struct Check {
    url: Url,
    /// `None` if the browser went there without asking.
    pause: Option<PauseId>,
    phase: Phase,
    task: BackgroundTask<Result<Admission, ItemError>>,
}

/// What a check is waiting for.
#[derive(PartialEq)]
enum Phase {
    /// The gate alone.
    Gate,
    /// The gate, and after that the site's turn.
    GateThenPace,
    /// The site's turn.
    Pace,
}

impl NavigationGuard {
    pub fn new(context: &PageContext, session: Session) -> NavigationGuard {
        NavigationGuard {
            gate: Arc::clone(&context.gate),
            pacer: context.pacer.clone(),
            is_next_paced: false,
            session,
            checks: Vec::new(),
            admitted: None,
        }
    }

    /// Whether no navigation waits here.
    pub fn is_clear(&self) -> bool {
        self.checks.is_empty()
    }

    /// Whether a navigation waits for its site's turn. The page's clock stands still meanwhile.
    pub fn is_pacing(&self) -> bool {
        self.checks.iter().any(|check| check.phase == Phase::Pace)
    }

    /// Makes the next navigation wait for the site's turn. Its redirects, and what its page then
    /// does by itself, count as the same visit.
    pub fn pace_next(&mut self) {
        self.is_next_paced = true;
    }

    /// Takes over a navigation that the browser has paused.
    pub fn examine(&mut self, devtools: &mut DevTools, load: &mut LoadTracker, paused: Paused) {
        let url = match Url::parse(&paused.request.url) {
            Ok(url) => url,
            Err(error) => {
                self.abort(devtools, &paused.id);
                let detail = format!("The page went to a URL that cannot be checked: {error}.");
                let failure = Failure::new(ErrorName::NavigationFailed, detail);
                return load.block(&paused.request.url, failure);
            }
        };
        if load.has_ended() || self.checks.len() >= MAX_OPEN_CHECKS {
            return self.abort(devtools, &paused.id);
        }
        self.check(devtools, url, Some(paused.id));
    }

    /// Checks a document that has already been committed, unless we admitted it. A managed policy
    /// can turn prerendering back on, and then a document arrives that we were never asked about.
    pub fn examine_arrival(&mut self, devtools: &mut DevTools, url: &str) {
        if let Ok(url) = Url::parse(url)
            && url.scheme().starts_with("http")
            && self.admitted.as_ref() != Some(&url)
        {
            self.check(devtools, url, None);
        }
    }

    /// Continues or aborts each navigation whose check has finished.
    pub fn tick(&mut self, devtools: &mut DevTools, load: &mut LoadTracker) {
        let mut due = Vec::new();
        for check in std::mem::take(&mut self.checks) {
            let outcome = match check.task.take() {
                None => {
                    self.checks.push(check);
                    continue;
                }
                Some(Ok(outcome)) => outcome,
                Some(Err(panic)) => Err(ItemError::Failed(panic.into())),
            };
            match outcome {
                Ok(admission) if check.phase == Phase::GateThenPace => due.push((check, admission)),
                Ok(_) => self.admit(devtools, load, check),
                Err(ItemError::Failed(failure)) => self.refuse(devtools, load, check, failure),
                Err(ItemError::Halt(Halt::Stopped(stop))) => {
                    self.refuse(devtools, load, check, stop.into())
                }
                // The navigation stays held, and is dropped with its tab.
                Err(ItemError::Halt(halt)) => {
                    devtools.report_halt(halt);
                    self.checks.push(check);
                }
            }
        }
        for (check, admission) in due {
            self.pace(devtools, load, check, admission);
        }
    }

    fn check(&mut self, devtools: &mut DevTools, url: Url, pause: Option<PauseId>) {
        let gate = Arc::clone(&self.gate);
        let asked = url.clone();
        let task = devtools.spawn(move || gate.admit(&asked));
        let phase = if self.is_next_paced && pause.is_some() {
            Phase::GateThenPace
        } else {
            Phase::Gate
        };
        self.checks.push(Check {
            url,
            pause,
            phase,
            task,
        });
    }

    fn pace(
        &mut self,
        devtools: &mut DevTools,
        load: &LoadTracker,
        mut check: Check,
        admission: Admission,
    ) {
        let Some(pacer) = self.pacer.clone() else {
            return self.admit(devtools, load, check);
        };
        // The browser drops a navigation for a newer one. The newer one takes over the wait that
        // has begun, or a page could stop its clock for ever by navigating again and again.
        if let Some(older) = self.checks.iter_mut().find(|it| it.phase == Phase::Pace) {
            older.url = check.url;
            older.pause = check.pause;
            return;
        }
        check.phase = Phase::Pace;
        check.task = devtools.spawn(move || pacer(&admission).map(|()| admission));
        self.checks.push(check);
    }

    fn admit(&mut self, devtools: &mut DevTools, load: &LoadTracker, check: Check) {
        let Some(pause) = &check.pause else { return };
        if load.has_ended() {
            return self.abort(devtools, pause);
        }
        devtools.send(&self.session, ContinueRequest::unchanged(pause));
        // The flag is cleared only now. Otherwise a page could skip the wait by replacing the
        // navigation with another.
        if check.phase != Phase::Gate {
            self.is_next_paced = false;
        }
        self.admitted = Some(check.url);
    }

    fn refuse(
        &self,
        devtools: &mut DevTools,
        load: &mut LoadTracker,
        check: Check,
        failure: Failure,
    ) {
        if let Some(pause) = &check.pause {
            self.abort(devtools, pause);
        }
        load.block(check.url.as_str(), failure);
    }

    fn abort(&self, devtools: &mut DevTools, request_id: &PauseId) {
        let abort = FailRequest {
            request_id,
            error_reason: "Aborted",
        };
        devtools.send(&self.session, abort);
    }
}
