//! Pauses each navigation of a tab's main frame until the gate has admitted it. One that a step
//! caused also waits for the site's turn. The checks run on other threads, so the tab goes on
//! answering the browser.
//!
//! The browser looks a name up once more after the gate, and may get another answer. So the address
//! that a document really came from is judged too, when it is too late to stop the request but not
//! to keep the document out of the results.

use crate::base::ItemError;
use std::sync::Arc;

use url::Url;

use super::devtools::commands::{ContinueRequest, FailRequest};
use super::devtools::events::{Header, PauseId, Paused, RequestId, Status};
use super::devtools::{BackgroundTask, DevTools, Session};
use super::load::LoadTracker;
use super::{CrawlPolicy, PageContext, headers};
use crate::base::Halt;
use crate::base::{ErrorName, Failure};
use crate::polite::{Admission, Gate};
use crate::rules::policy::{AddressSpace, Host};

/// A page that starts more navigations than this while their robots.txt are still being read loses
/// the rest.
const MAX_OPEN_CHECKS: usize = 32;

/// Blocks until the admitted site may be visited.
pub type Pacer = Arc<dyn Fn(&Admission) -> Result<(), ItemError> + Send + Sync>;

pub struct NavigationGuard<'a> {
    crawl: Option<&'a dyn CrawlPolicy>,
    gate: Arc<Gate>,
    pacer: Option<Pacer>,
    /// A step has acted, and no navigation has come of it yet.
    is_next_paced: bool,
    session: Session,
    checks: Vec<Check>,
    /// The last request that the main frame was allowed to make.
    admitted: Option<Navigation>,
    /// Where the document that the tab shows came from. The blank one that it starts with stands
    /// for the page that led here.
    document_space: AddressSpace,
}

/// One request of the main frame.
struct Navigation {
    url: Url,
    request: Option<RequestId>,
    /// `None` if it is sent as the browser made it.
    headers: Option<Vec<Header>>,
    initiator: AddressSpace,
    /// Where its host lies. It counts as public until the gate has looked.
    space: AddressSpace,
}

/// A navigation that is being checked.
struct Check {
    navigation: Navigation,
    /// `None` if the browser went there without asking.
    pause: Option<PauseId>,
    phase: Phase,
    task: BackgroundTask<Result<(Admission, AddressSpace), ItemError>>,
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

impl<'a> NavigationGuard<'a> {
    pub fn new(context: &PageContext<'a>, session: Session) -> NavigationGuard<'a> {
        NavigationGuard {
            crawl: context.crawl,
            gate: Arc::clone(&context.gate),
            pacer: context.pacer.clone(),
            is_next_paced: false,
            session,
            checks: Vec::new(),
            admitted: None,
            document_space: context.initiator,
        }
    }

    /// The initiator of what the page asks for.
    pub fn document_space(&self) -> AddressSpace {
        self.document_space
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
        if self.crawl.is_some_and(|crawl| !crawl.follows(&url)) {
            self.abort(devtools, &paused.id);
            return load.leave(url.as_str());
        }
        let initiator = match (&paused.redirected_request_id, &self.admitted) {
            (Some(_), Some(redirecting)) => redirecting.space,
            _ => self.document_space,
        };
        let navigation = Navigation {
            headers: headers::of(&paused.request, self.crawl),
            ..Navigation::new(url, paused.network_id, initiator)
        };
        self.check(devtools, navigation, Some(paused.id));
    }

    /// Judges the address that the response to an admitted request came from. Call it only where no
    /// proxy is used.
    pub fn examine_response(
        &mut self,
        load: &mut LoadTracker,
        request: &RequestId,
        response: &Status,
    ) {
        let admitted = self.admitted.as_mut();
        let Some(navigation) = admitted.filter(|it| it.request.as_ref() == Some(request)) else {
            return;
        };
        let Some(Ok(address)) = response.remote_address.as_deref().map(Host::parse) else {
            return;
        };
        navigation.space = AddressSpace::of_host(&address);
        let Navigation {
            url,
            space,
            initiator,
            ..
        } = &*navigation;
        if let Err(ItemError::Failed(failure)) = self.gate.check_space(url, *space, *initiator) {
            load.block(url.as_str(), failure);
        }
        self.expect_document();
    }

    /// A new document's first navigation may reach us before the news that it has been committed. So
    /// the tab counts as public from when a public document is on its way.
    fn expect_document(&mut self) {
        if self
            .admitted
            .as_ref()
            .is_some_and(|it| it.space == AddressSpace::Public)
        {
            self.document_space = AddressSpace::Public;
        }
    }

    /// Checks a document that has already been committed, unless we admitted it. A managed policy
    /// can turn prerendering back on, and then a document arrives that we were never asked about.
    pub fn examine_arrival(&mut self, devtools: &mut DevTools, url: &str) {
        let Some(url) = Url::parse(url).ok().filter(|url| Host::of(url).is_some()) else {
            return;
        };
        if let Some(admitted) = self.admitted.as_ref().filter(|it| it.url == url) {
            self.document_space = admitted.space;
            return;
        }
        let navigation = Navigation::new(url, None, self.document_space);
        self.document_space = AddressSpace::Public;
        self.check(devtools, navigation, None);
    }

    /// Continues or aborts each navigation whose check has finished.
    pub fn tick(&mut self, devtools: &mut DevTools, load: &mut LoadTracker) {
        let mut due = Vec::new();
        for mut check in std::mem::take(&mut self.checks) {
            let outcome = match check.task.take() {
                None => {
                    self.checks.push(check);
                    continue;
                }
                Some(Ok(outcome)) => outcome,
                Some(Err(panic)) => Err(ItemError::Failed(panic.into())),
            };
            match outcome {
                Ok(_) if check.phase == Phase::Pace => self.admit(devtools, load, check),
                Ok((admission, space)) => {
                    check.navigation.space = space;
                    match check.phase {
                        Phase::GateThenPace => due.push((check, admission)),
                        _ => self.admit(devtools, load, check),
                    }
                }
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

    fn check(&mut self, devtools: &mut DevTools, navigation: Navigation, pause: Option<PauseId>) {
        let gate = Arc::clone(&self.gate);
        let (url, initiator) = (navigation.url.clone(), navigation.initiator);
        let task = devtools.spawn(move || gate.admit_navigation(&url, initiator));
        let phase = if self.is_next_paced && pause.is_some() {
            Phase::GateThenPace
        } else {
            Phase::Gate
        };
        self.checks.push(Check {
            navigation,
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
            older.navigation = check.navigation;
            older.pause = check.pause;
            return;
        }
        check.phase = Phase::Pace;
        let space = check.navigation.space;
        check.task = devtools.spawn(move || pacer(&admission).map(|()| (admission, space)));
        self.checks.push(check);
    }

    fn admit(&mut self, devtools: &mut DevTools, load: &LoadTracker, mut check: Check) {
        let Some(pause) = &check.pause else { return };
        if load.has_ended() {
            return self.abort(devtools, pause);
        }
        let command = ContinueRequest {
            request_id: pause,
            headers: check.navigation.headers.take(),
        };
        devtools.send(&self.session, command);
        // The flag is cleared only now. Otherwise a page could skip the wait by replacing the
        // navigation with another.
        if check.phase != Phase::Gate {
            self.is_next_paced = false;
        }
        self.admitted = Some(check.navigation);
        self.expect_document();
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
        load.block(check.navigation.url.as_str(), failure);
    }

    fn abort(&self, devtools: &mut DevTools, request_id: &PauseId) {
        let abort = FailRequest {
            request_id,
            error_reason: "Aborted",
        };
        devtools.send(&self.session, abort);
    }
}

impl Navigation {
    fn new(url: Url, request: Option<RequestId>, initiator: AddressSpace) -> Navigation {
        Navigation {
            url,
            request,
            headers: None,
            initiator,
            space: AddressSpace::Public,
        }
    }
}
