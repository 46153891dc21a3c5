//! Drives the installed Chrome, Chromium or Edge over the DevTools protocol.
//!
//! A [`Browser`] is one process with a fresh profile. Each page gets a [`tab`], which answers the
//! browser's events, and a [`visit`] takes it from its opening to its result. Pace and the order of
//! pages are the runner's.

mod capture;
mod checkpoint;
mod clock;
mod decode;
mod devtools;
mod error;
mod fence;
mod find;
mod harvest;
mod identity;
mod launch;
mod load;
mod managed;
mod profile;
mod proxy;
#[cfg(feature = "crawl")]
mod rendered;
mod result;
mod script;
mod stderr;
mod steps;
mod tab;
mod visit;
mod waits;

use std::sync::Arc;
use std::time::{Duration, Instant};

pub use checkpoint::Pacer;
pub use error::Error;
pub use fence::Fence;
pub use find::find;
pub use managed::Policies;
pub use profile::{is_snap, sweep};
pub use result::PageResult;

use crate::base::cancel::Cancel;
use crate::base::warnings::Warnings;
use crate::base::{ErrorName, Failure};
use crate::home::{Channel, Home, Settings};
use crate::job::browser::{Css, Page};
use crate::net::Proxies;
use crate::polite::Gate;
use crate::rules::policy::Host;
use crate::rules::secret::Secrets;
use devtools::commands::{
    AttachToTarget, CloseTarget, CreateTarget, GetVersion, SetAutoAttach, SetDownloadBehavior,
    SetUserAgent,
};
use devtools::events::{TargetId, TargetKind};
use devtools::{BROWSER, CallError, DevTools, Session};
use launch::Process;
use script::PAGE;
use tab::Tab;

/// How long the browser may take over a command that involves no page.
const ANSWER_TIME: Duration = Duration::from_secs(20);

/// Those that belong to the browser, not to a tab.
const WORKERS: [TargetKind; 2] = [TargetKind::SharedWorker, TargetKind::ServiceWorker];

/// A browser that is starting.
pub struct Starting {
    process: Process,
    fence: Option<Fence>,
    proxies: Proxies,
}

pub struct Browser {
    /// First, so that it is killed before the connection closes: that would release the requests
    /// that we hold.
    process: Process,
    devtools: DevTools,
    fence: Option<Fence>,
    proxies: Proxies,
    identity: SetUserAgent,
    pub version: String,
    /// The tab for the next page.
    blank: Option<TabHandle>,
}

/// What a page may use of its job.
#[derive(Clone)]
pub struct PageContext {
    pub gate: Arc<Gate>,
    #[cfg_attr(
        not(feature = "crawl"),
        allow(dead_code, reason = "only parsing HTML needs it")
    )]
    pub cancel: Cancel,
    pub warnings: Warnings,
    pub secrets: Secrets,
    /// Without one, a step's navigation does not wait.
    pub pacer: Option<Pacer>,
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

impl Starting {
    pub fn new(settings: &Settings, home: &Home, fence: Option<Fence>) -> Result<Starting, Error> {
        let executable = find(settings).map_err(Error::NotFound)?;
        if fence.is_some()
            && let Some(policy) = Policies::of(&executable).way_around_proxy()
        {
            return Err(Error::Unfenced(Some(policy)));
        }
        let (proxies, flags) = match &fence {
            Some(fence) => (fence.proxies(), fence.flags()),
            None => (settings.proxies.clone(), proxy::flags(&settings.proxies)),
        };
        let channel = Channel::of(settings, home);
        Ok(Starting {
            process: Process::start(&executable, home, channel, &flags)?,
            fence,
            proxies,
        })
    }

    /// Waits until the browser is ready for a page.
    pub fn finish(mut self, cancel: &Cancel) -> Result<Browser, Error> {
        let (mut devtools, version) = self.process.connect(cancel)?;
        devtools.send(BROWSER, SetDownloadBehavior { behavior: "deny" });
        devtools.send(BROWSER, SetAutoAttach::holding(&WORKERS));
        devtools.send(BROWSER, identity::interception());
        let mut browser = Browser {
            process: self.process,
            devtools,
            fence: self.fence,
            proxies: self.proxies,
            identity: identity::of(&version.user_agent),
            version: version.product,
            blank: None,
        };
        match browser.uses_its_fence() {
            Ok(true) => {}
            Ok(false) => return Err(Error::Unfenced(None)),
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
        let evaluated = self.devtools.call(&tab.session, script.command(), soon())?;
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
        let answer = self.devtools.call(BROWSER, GetVersion {}, soon());
        answer.is_ok() && self.blank_tab().is_ok()
    }

    /// Loads a page that the gate has admitted. Whatever the page does, it costs only its own
    /// result: an error is a stop, or this machine's trouble.
    pub fn load(&mut self, page: &Page, context: &PageContext) -> Result<PageResult, Error> {
        // What the page before sent as it closed is not this page's.
        self.file_refusals();
        let tab = Tab::open(self, page, context);
        let mut result = match tab.and_then(|tab| visit::run(tab, page, context)) {
            Ok(result) => result,
            Err(CallError::Halt(halt)) => return Err(halt.into()),
            Err(why) => {
                let detail = format!("The browser could not open a tab: {why}.");
                PageResult::failed(page, Failure::new(ErrorName::Crashed, detail))
            }
        };
        result.denied_hosts = self.file_refusals();
        let mask = context.secrets.mask();
        result.denied_hosts.retain(|host| !mask.is_part_of(host));
        Ok(result)
    }

    fn file_refusals(&mut self) -> Vec<Host> {
        match &mut self.fence {
            Some(fence) => fence.file_refusals(),
            None => Vec::new(),
        }
    }

    /// True also if it has none.
    fn uses_its_fence(&mut self) -> Result<bool, CallError> {
        let Some(fence) = &self.fence else {
            return Ok(true);
        };
        let tab = TabHandle::create(&mut self.devtools, TabLayer::Foreground)?;
        let is_used = fence.is_used(&mut self.devtools, &tab.session)?;
        let target_id = &tab.id;
        self.devtools.send(BROWSER, CloseTarget { target_id });
        Ok(is_used)
    }

    /// The popup blocker lets through what a click opens, and such a tab would go unchecked. From
    /// now on each new tab waits for us.
    fn hold_new_tabs(&mut self) -> Result<(), CallError> {
        let kinds = [&WORKERS[..], &[TargetKind::Page]].concat();
        let hold = SetAutoAttach::holding(&kinds);
        self.devtools.call(BROWSER, hold, soon()).map(drop)
    }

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
        let id = devtools.call(BROWSER, create, soon())?.target_id;
        let attach = AttachToTarget {
            target_id: &id,
            flatten: true,
        };
        let session = devtools.call(BROWSER, attach, soon())?.session_id;
        Ok(TabHandle { id, session })
    }
}

fn soon() -> Instant {
    Instant::now() + ANSWER_TIME
}
