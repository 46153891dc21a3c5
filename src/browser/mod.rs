//! Drives the installed Chrome, Chromium or Edge over the DevTools protocol.
//!
//! A [`Browser`] is one process with a fresh profile. Each page gets a [`tab`], which answers the
//! browser's events, and a [`visit`] takes it from its opening to its result. Pace and the order of
//! pages are the runner's.

mod allowlist_proxy;
mod capture;
mod clock;
mod devtools;
mod error;
mod find;
mod gather;
mod headers;
mod launch;
mod load;
mod loaded;
mod navigation_guard;
mod page_error;
mod policies;
mod profile;
mod proxy;
mod requests;
mod script;
mod settle;
mod shown;
mod stderr;
mod steps;
mod storage;
mod tab;
mod user_agent;
mod views;
mod visit;
mod waits;

use std::sync::Arc;
use std::time::{Duration, Instant};

use url::Url;

pub use allowlist_proxy::AllowlistProxy;
pub use devtools::commands::Cookie;
pub use error::Error;
pub use find::find;
pub use loaded::{Captured, Excerpt, LoadedPage, PageContent};
pub use navigation_guard::Pacer;
pub use policies::Policies;
pub use profile::{is_snap, sweep};

use crate::base::cancel::Cancel;
use crate::base::{ErrorName, Failure};
use crate::home::{Home, Settings};
use crate::job::browser::{Css, Page};
use crate::net::Proxies;
use crate::polite::Gate;
use crate::rules::policy::{AddressSpace, Host};
use crate::rules::secret::Secrets;
use devtools::commands::{
    AttachToTarget, CloseTarget, CreateTarget, GetVersion, SetAutoAttach, SetDownloadBehavior,
    SetUserAgent,
};
use devtools::events::{TargetId, TargetKind};
use devtools::{BROWSER, CallError, DevTools, Session};
use launch::Process;
use script::PAGE;
use storage::SessionStorage;
use tab::Tab;

/// How long the browser may take to answer a command that involves no page.
const REPLY_TIMEOUT: Duration = Duration::from_secs(20);

/// The kinds of worker that belong to the browser, not to a tab.
const WORKERS: [TargetKind; 2] = [TargetKind::SharedWorker, TargetKind::ServiceWorker];

/// A browser whose process has been started, but which is not ready for a page yet.
pub struct StartingBrowser {
    process: Process,
    allowlist_proxy: Option<AllowlistProxy>,
    proxies: Proxies,
}

/// A running browser. Dropping it kills the process and removes its profile.
pub struct Browser {
    /// Declared first, so that the browser is killed before the connection closes. Closing it first
    /// would release the requests that we have paused.
    process: Process,
    devtools: DevTools,
    allowlist_proxy: Option<AllowlistProxy>,
    proxies: Proxies,
    user_agent: SetUserAgent,
    pub version: String,
    /// The tab for the next page.
    blank: Option<TabHandle>,
    /// In a crawl, what the first page to use it left there, as later pages of its origin changed it.
    session_storage: Option<SessionStorage>,
}

/// The parts of a job that loading a page needs.
#[derive(Clone)]
pub struct PageContext<'a> {
    pub gate: Arc<Gate>,
    pub secrets: Secrets,
    /// Paces the navigations that steps cause. Without one, they do not wait.
    pub pacer: Option<Pacer>,
    pub cancel: Cancel,
    /// Where the page that led to this one came from.
    pub initiator: AddressSpace,
    /// `None` for a page of a batch.
    pub crawl: Option<&'a dyn CrawlPolicy>,
}

/// What a crawl decides while one of its pages is in the browser.
pub trait CrawlPolicy {
    /// Whether the page may go on to `url`. If not, it ends there without an error.
    fn follows(&self, url: &Url) -> bool;

    /// Whether any request may get headers. Then the browser must pause them all.
    fn has_headers(&self) -> bool;

    /// The job's headers that go with a request for `url`, each name in lower case.
    fn headers_for(&self, url: &Url) -> Vec<(String, String)>;

    /// A click has added something, and the page has all its time again.
    fn on_renewal(&self);
}

#[derive(Clone)]
struct TabHandle {
    id: TargetId,
    session: Session,
}

#[derive(PartialEq)]
enum TabLayer {
    Foreground,
    Background,
}

impl StartingBrowser {
    /// Finds the browser and starts it, without waiting for it.
    pub fn new(
        settings: &Settings,
        home: &Home,
        allowlist_proxy: Option<AllowlistProxy>,
    ) -> Result<StartingBrowser, Error> {
        let executable = find(settings).map_err(Error::NotFound)?;
        if allowlist_proxy.is_some()
            && let Some(policy) = Policies::of(&executable).way_around_proxy()
        {
            return Err(Error::AllowlistNotEnforced(Some(policy)));
        }
        let (proxies, flags) = match &allowlist_proxy {
            Some(allowlist_proxy) => (allowlist_proxy.proxies(), allowlist_proxy.flags()),
            None => (settings.proxies.clone(), proxy::flags(&settings.proxies)),
        };
        Ok(StartingBrowser {
            process: Process::start(&executable, home, settings, &flags)?,
            allowlist_proxy,
            proxies,
        })
    }

    /// Waits until the browser is ready for a page.
    pub fn finish(mut self, cancel: &Cancel) -> Result<Browser, Error> {
        let (mut devtools, version) = self.process.connect(cancel)?;
        devtools.send(BROWSER, SetDownloadBehavior { behavior: "deny" });
        devtools.send(BROWSER, SetAutoAttach::holding(&WORKERS));
        devtools.send(BROWSER, user_agent::interception());
        let mut browser = Browser {
            process: self.process,
            devtools,
            allowlist_proxy: self.allowlist_proxy,
            proxies: self.proxies,
            user_agent: user_agent::of(&version.user_agent),
            version: version.product,
            blank: None,
            session_storage: None,
        };
        match browser.uses_allowlist_proxy() {
            Ok(true) => {}
            Ok(false) => return Err(Error::AllowlistNotEnforced(None)),
            Err(error) => return Err(browser.process.failure(error)),
        }
        if let Err(error) = browser.blank_tab() {
            return Err(browser.process.failure(error));
        }
        browser.process.stop_listening();
        Ok(browser)
    }
}

impl Browser {
    /// Fails on the first selector that is not CSS.
    pub fn check_css(&mut self, selectors: &[Css]) -> Result<(), Error> {
        if selectors.is_empty() {
            return Ok(());
        }
        match self.first_invalid(selectors) {
            Ok(None) => Ok(()),
            Ok(Some(invalid)) => Err(Error::NotCss {
                place: invalid.place.clone(),
                selector: invalid.css.to_owned(),
            }),
            Err(error) => Err(self.process.failure(error)),
        }
    }

    fn first_invalid<'a>(
        &mut self,
        selectors: &'a [Css<'a>],
    ) -> Result<Option<&'a Css<'a>>, CallError> {
        let texts: Vec<&str> = selectors.iter().map(|selector| selector.css).collect();
        let script = PAGE.call::<isize>("firstInvalidSelector", [texts]);
        let tab = self.blank_tab()?;
        let evaluated = self
            .devtools
            .call(&tab.session, script.command(), reply_deadline())?;
        let index = usize::try_from(script.returned(evaluated)?).ok();
        Ok(index.and_then(|index| selectors.get(index)))
    }

    /// Chrome drops session cookies when its last tab closes, so an empty one stays open.
    pub fn keep_session_cookies(&mut self) -> Result<(), Error> {
        let created = TabHandle::create(&mut self.devtools, TabLayer::Background);
        created
            .map(drop)
            .map_err(|error| self.process.failure(error))
    }

    /// Whether the browser can take another page. One that died or hangs must be replaced.
    pub fn is_ready(&mut self) -> bool {
        let answer = self.devtools.call(BROWSER, GetVersion {}, reply_deadline());
        answer.is_ok() && self.blank_tab().is_ok()
    }

    /// Loads a page that the gate has admitted. Whatever the page does costs only its own result,
    /// so the only error is a `Halt`.
    pub fn load(&mut self, page: &Page, context: &PageContext) -> Result<LoadedPage, Error> {
        // Refusals since the last page came from that page as it closed, and are not this one's.
        self.file_refusals();
        let tab = Tab::open(self, page, context);
        let mut result = match tab.and_then(|tab| visit::run(tab, page, context)) {
            Ok(result) => result,
            Err(CallError::Halt(halt)) => return Err(halt.into()),
            Err(why) => {
                let detail = format!("The browser could not open a tab: {why}.");
                LoadedPage::failed(page, Failure::new(ErrorName::Crashed, detail))
            }
        };
        result.denied_hosts = self.file_refusals();
        Ok(result)
    }

    fn file_refusals(&mut self) -> Vec<Host> {
        match &mut self.allowlist_proxy {
            Some(allowlist_proxy) => allowlist_proxy.file_refusals(),
            None => Vec::new(),
        }
    }

    /// Checks that the browser really sends its requests through the allowlist proxy. True if there
    /// is none.
    fn uses_allowlist_proxy(&mut self) -> Result<bool, CallError> {
        let Some(allowlist_proxy) = &self.allowlist_proxy else {
            return Ok(true);
        };
        let tab = TabHandle::create(&mut self.devtools, TabLayer::Foreground)?;
        let is_used = allowlist_proxy.is_used(&mut self.devtools, &tab.session)?;
        let target_id = &tab.id;
        self.devtools.send(BROWSER, CloseTarget { target_id });
        Ok(is_used)
    }

    /// Makes each new tab wait for us before it loads. The popup blocker lets through a tab that a
    /// click opens, and its requests would otherwise go unchecked.
    fn hold_new_tabs(&mut self) -> Result<(), CallError> {
        let kinds = [&WORKERS[..], &[TargetKind::Page]].concat();
        let hold = SetAutoAttach::holding(&kinds);
        self.devtools
            .call(BROWSER, hold, reply_deadline())
            .map(drop)
    }

    /// The tab for the next page, which is created if there is none yet.
    fn blank_tab(&mut self) -> Result<TabHandle, CallError> {
        let tab = match self.blank.take() {
            Some(tab) => tab,
            None => TabHandle::create(&mut self.devtools, TabLayer::Foreground)?,
        };
        self.blank = Some(tab.clone());
        Ok(tab)
    }
}

impl TabHandle {
    fn create(devtools: &mut DevTools, layer: TabLayer) -> Result<TabHandle, CallError> {
        let create = CreateTarget {
            url: "about:blank",
            background: layer == TabLayer::Background,
        };
        let id = devtools.call(BROWSER, create, reply_deadline())?.target_id;
        let attach = AttachToTarget {
            target_id: &id,
            flatten: true,
        };
        let session = devtools.call(BROWSER, attach, reply_deadline())?.session_id;
        Ok(TabHandle { id, session })
    }
}

fn reply_deadline() -> Instant {
    Instant::now() + REPLY_TIMEOUT
}
