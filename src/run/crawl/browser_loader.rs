//! A crawl's second loader. It starts the browser when the first page needs it, gives it one page at a
//! time at the browser's pace, and replaces it if it dies. Which pages need it, and what becomes of
//! them, is left to `rendered`.

use super::Crawler;
use super::shared_cookies::SharedCookies;
use crate::base::cancel::lock;
use crate::base::{Halt, ItemError};
use crate::browser::{self, Browser, CrawlPolicy, LoadedPage, PageContext};
use crate::home::files::Lock;
use crate::job::Kind;
use crate::job::browser::{MIN_DELAY, Page};
use crate::net::fetch::{Headers, Hop};
use crate::polite::{Admission, Pace, QueuePosition, TurnAttempt};
use crate::rules::policy::AddressSpace;
use crate::run::browser::{SiteTurn, device_lock, launch, warn_if_proxy_is_overridden};
use crate::run::web::{Step, Wait};
use crate::run::why_unavailable;
use std::sync::{Arc, Mutex, MutexGuard, Once, OnceLock, TryLockError};
use std::time::{Duration, Instant};
use url::Url;

/// How soon a page asks again while the browser is taken.
const BUSY_POLL: Duration = Duration::from_millis(200);
/// A browser that has had no page for so long is closed, so that other jobs can have theirs.
const IDLE_TIME: Duration = Duration::from_secs(120);

pub struct BrowserLoader {
    /// Locked while a page is in the browser.
    state: Mutex<State>,
    /// Why this device may not use a browser, or has none. It is asked when a page first needs one.
    why_unavailable: OnceLock<Option<String>>,
    why_not_started: OnceLock<String>,
    has_told_of_wait: Once,
}

/// The browser comes first, so that it is gone before another job may start one.
#[derive(Default)]
struct State {
    running: Option<Running>,
    device_lock: Option<Lock>,
    pace: Option<Arc<Pace>>,
}

struct Running {
    browser: Browser,
    cookies: SharedCookies,
    last_used: Instant,
}

/// A page that waits for the browser.
pub struct BrowserVisit {
    pub page: Page,
    initiator: AddressSpace,
    /// Whether it may go on to any allowed host, as a start page or a login may.
    may_leave_scope: bool,
    position: QueuePosition,
}

struct PagePolicy<'c, 'a, 'r> {
    crawler: &'c Crawler<'a, 'r>,
    may_leave_scope: bool,
    turn: SiteTurn,
}

impl BrowserLoader {
    pub fn new() -> BrowserLoader {
        BrowserLoader {
            state: Mutex::default(),
            why_unavailable: OnceLock::new(),
            why_not_started: OnceLock::new(),
            has_told_of_wait: Once::new(),
        }
    }

    /// The next page gets a new browser, with none of this one's storage.
    pub fn forget_storage(&self) {
        lock(&self.state).running = None;
    }

    pub fn close_if_idle(&self) {
        if let Some(mut state) = self.try_lock()
            && let Some(running) = &state.running
            && running.last_used.elapsed() > IDLE_TIME
        {
            *state = State::default();
        }
    }

    fn try_lock(&self) -> Option<MutexGuard<'_, State>> {
        match self.state.try_lock() {
            Ok(state) => Some(state),
            Err(TryLockError::Poisoned(poisoned)) => Some(poisoned.into_inner()),
            Err(TryLockError::WouldBlock) => None,
        }
    }
}

impl BrowserVisit {
    pub fn new(page: Page, initiator: AddressSpace, may_leave_scope: bool) -> BrowserVisit {
        BrowserVisit {
            page,
            initiator,
            may_leave_scope,
            position: QueuePosition::default(),
        }
    }
}

impl Crawler<'_, '_> {
    /// Why no page can be loaded in the browser, and how to mend that.
    pub(super) fn why_no_browser(&self) -> Option<&String> {
        let context = self.context;
        let unavailable = self.browser.why_unavailable.get_or_init(|| {
            if !context.is_browser_granted {
                let why = "the hub has not given this device the browser capability; see `si-agent device set`";
                return Some(why.to_owned());
            }
            why_unavailable(Kind::Browser, &context.home, &context.settings, &context.access)
        });
        unavailable.as_ref().or(self.browser.why_not_started.get())
    }

    /// Loads the page, or says how long to wait for the browser or for the site. It gives `None` if no
    /// browser starts, and [`Crawler::why_no_browser`] then says why.
    pub(super) fn advance_in_browser(
        &self,
        visit: &mut BrowserVisit,
    ) -> Result<Step<Option<LoadedPage>>, Halt> {
        if self.why_no_browser().is_some() {
            return Ok(Step::Done(None));
        }
        let Admission { site, crawl_delay } = match self.client.gate.admit(&visit.page.url) {
            Ok(admission) => admission,
            Err(ItemError::Halt(halt)) => return Err(halt),
            Err(ItemError::Failed(failure)) => {
                return Ok(Step::Done(Some(LoadedPage::failed(&visit.page, failure))));
            }
        };
        let Some(mut state) = self.take_browser()? else {
            return Ok(Step::Wait(Wait::Pace(site, BUSY_POLL)));
        };
        let pace = match &state.pace {
            Some(pace) => pace,
            None => state
                .pace
                .insert(Pace::new(&self.context.home, Kind::Browser)?.into()),
        };
        let delay = self.crawl.politeness.delay.max(MIN_DELAY);
        let turn = match pace.try_turn(&site, delay.max(crawl_delay), &mut visit.position)? {
            TurnAttempt::Granted(turn) => turn,
            TurnAttempt::Wait(time) => return Ok(Step::Wait(Wait::Pace(site, time))),
        };
        self.context.idleness.end();
        let policy = PagePolicy {
            crawler: self,
            may_leave_scope: visit.may_leave_scope,
            turn: SiteTurn::new(Some(turn), pace, delay, &self.context.cancel),
        };
        // It is put back only after the page, since a panic may leave it in any state.
        let Some(mut running) = self.ready_browser(state.running.take())? else {
            *state = State::default();
            return Ok(Step::Done(None));
        };
        let loaded = self.load(&mut running, visit, &policy)?;
        state.running = Some(running);
        Ok(Step::Done(Some(loaded)))
    }

    /// `None` while another page of this crawl, or another job, has the browser.
    fn take_browser(&self) -> Result<Option<MutexGuard<'_, State>>, Halt> {
        let Some(mut state) = self.browser.try_lock() else {
            return Ok(None);
        };
        if state.device_lock.is_none() {
            state.device_lock = device_lock::try_for_crawl(self.context)?;
        }
        if state.device_lock.is_none() {
            let tell = || log::info!("{}", device_lock::WAITING);
            self.browser.has_told_of_wait.call_once(tell);
            return Ok(None);
        }
        Ok(Some(state))
    }

    /// The browser that is running if it still answers, or else a new one if that starts.
    fn ready_browser(&self, running: Option<Running>) -> Result<Option<Running>, Halt> {
        if let Some(mut running) = running
            && running.browser.is_ready()
        {
            return Ok(Some(running));
        }
        self.context.cancel.check()?;
        match self.start_browser() {
            Ok(browser) => Ok(Some(Running {
                browser,
                cookies: SharedCookies::default(),
                last_used: Instant::now(),
            })),
            Err(error @ (browser::Error::Halt(_) | browser::Error::NotCss { .. })) => {
                Err(error.into())
            }
            Err(why) => {
                // The signal that stops the job may have ended the browser too.
                self.context.cancel.check()?;
                self.browser.why_not_started.get_or_init(|| why.to_string());
                Ok(None)
            }
        }
    }

    fn start_browser(&self) -> Result<Browser, browser::Error> {
        warn_if_proxy_is_overridden(self.context);
        let mut browser = launch(self.context)?.finish(&self.context.cancel)?;
        browser.check_css(&self.crawl.browser_selectors())?;
        browser.keep_session_cookies()?;
        Ok(browser)
    }

    fn load(
        &self,
        running: &mut Running,
        visit: &BrowserVisit,
        policy: &PagePolicy,
    ) -> Result<LoadedPage, Halt> {
        let context = PageContext {
            gate: Arc::clone(&self.client.gate),
            secrets: self.context.secrets.clone(),
            pacer: Some(policy.turn.pacer()),
            cancel: self.context.cancel.clone(),
            initiator: visit.initiator,
            crawl: Some(policy),
        };
        let Running {
            browser, cookies, ..
        } = running;
        cookies.give_to_browser(&self.cookies, browser);
        let loaded = browser.load(&visit.page, &context)?;
        cookies.take_from_browser(&self.cookies, browser);
        running.last_used = Instant::now();
        // A stop that first shows as the gate's refusal must not be stored as the page's result.
        self.context.cancel.check()?;
        Ok(loaded)
    }
}

impl CrawlPolicy for PagePolicy<'_, '_, '_> {
    fn follows(&self, url: &Url) -> bool {
        self.may_leave_scope || lock(&self.crawler.state).scope.has_host_of(url)
    }

    fn has_headers(&self) -> bool {
        let crawl = self.crawler.crawl;
        !crawl.headers.is_empty() || crawl.has_login_in_url
    }

    fn headers_for(&self, url: &Url) -> Vec<(String, String)> {
        let mut hop = Hop::get(url.clone(), Headers::default(), AddressSpace::Public);
        match self.crawler.set_headers(&mut hop) {
            Ok(_) => hop.headers.as_text(),
            Err(_) => Vec::new(),
        }
    }

    fn on_renewal(&self) {
        self.turn.renew();
    }
}
