//! One page's tab: sends it commands, runs scripts in it, and waits on it. Every wait also handles
//! the browser's events, with the code in [`handlers`]. What to wait for, and in which order, is
//! left to the visit.

mod handlers;

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use serde::de::DeserializeOwned;

use super::capture::Recorder;
use super::clock::{Clock, PageTime};
use super::devtools::commands::{
    CloseTarget, Command, CreateIsolatedWorld, EnablePage, EnableWebAuthn, Evaluated, Navigate,
    Navigated, SetDeviceMetrics, WorldId,
};
use super::devtools::events::PauseId;
use super::devtools::{BROWSER, BackgroundTask, Call, CallError, CallId, Incoming, Reply, Session};
use super::load::LoadTracker;
use super::navigation_guard::NavigationGuard;
use super::requests::Requests;
use super::script::Script;
use super::storage::SessionStorage;
use super::{Browser, CrawlPolicy, PageContext, REPLY_TIMEOUT, TabHandle, TabLayer};
use crate::job::browser::Page;

const WINDOW: SetDeviceMetrics = SetDeviceMetrics {
    width: 1280,
    height: 900,
    screen_width: 1280,
    screen_height: 900,
    device_scale_factor: 1,
    mobile: false,
};
const RETRY_PAUSE: Duration = Duration::from_millis(50);

pub struct Tab<'a> {
    pub clock: Clock,
    pub load: LoadTracker,
    pub navigation_guard: NavigationGuard<'a>,
    pub requests: Requests,
    pub recorder: Option<Recorder<'a>>,
    /// How many new tabs the page has opened, and we have closed.
    pub popups: usize,
    browser: &'a mut Browser,
    crawl: Option<&'a dyn CrawlPolicy>,
    target: TabHandle,
    /// A tab that the page cannot reach, for a URL pattern that needs JavaScript.
    pattern_tab: Option<TabHandle>,
    /// The sessions of its cross-site iframes and its workers.
    children: HashSet<Session>,
    /// The calls that someone waits for, with the answers that have come.
    replies: HashMap<CallId, Option<Reply>>,
    navigate_call: Option<Call<Navigated>>,
    /// The document on which a step last acted.
    acted_on: u32,
    logins_given: HashSet<PauseId>,
    world: Option<IsolatedWorld>,
    has_crashed: bool,
}

/// A JavaScript context that shares the page's DOM but not its globals, so that the page cannot
/// tamper with our scripts. It lasts as long as its document.
#[derive(Clone, Copy)]
struct IsolatedWorld {
    id: WorldId,
    document: u32,
}

impl<'a> Tab<'a> {
    /// Sets up a blank tab and starts the navigation, and with it the page's time.
    pub fn open(
        browser: &'a mut Browser,
        page: &'a Page,
        context: &PageContext<'a>,
    ) -> Result<Tab<'a>, CallError> {
        let target = browser.blank_tab()?;
        let capture = page.capture.as_ref();
        let mut recorder = capture.map(|capture| Recorder::new(capture, context));
        let mut pattern_tab = None;
        if let Some(recorder) = &mut recorder
            && recorder.needs_javascript()
        {
            // In the foreground it would hide the page, and a hidden page is not drawn.
            let created = TabHandle::create(&mut browser.devtools, TabLayer::Background)?;
            recorder.run_pattern_in(created.session.clone());
            pattern_tab = Some(created);
        }
        browser.blank = None;
        if !page.steps.is_empty() {
            browser.hold_new_tabs()?;
        }
        let mut tab = Tab {
            clock: Clock::start(),
            load: LoadTracker::new(target.id.clone(), page.url.as_str()),
            navigation_guard: NavigationGuard::new(context, target.session.clone()),
            requests: Requests::new(target.id.clone()),
            crawl: context.crawl,
            recorder,
            popups: 0,
            browser,
            target,
            pattern_tab,
            children: HashSet::new(),
            replies: HashMap::new(),
            navigate_call: None,
            acted_on: 0,
            logins_given: HashSet::new(),
            world: None,
            has_crashed: false,
        };
        tab.send(WINDOW);
        // The browser's dialog for a passkey would swallow every click and key.
        tab.send(EnableWebAuthn { enable_ui: false });
        tab.prepare(&tab.target.session.clone());
        if let Some(storage) = &tab.browser.session_storage {
            tab.send(storage.restoring());
        }
        // Both must be confirmed first, or a request could leave unasked, or a quick page load
        // without its events.
        let intercepting = tab.ask(tab.interception());
        let following = tab.ask(EnablePage {});
        tab.answer(&intercepting, REPLY_TIMEOUT)?;
        tab.answer(&following, REPLY_TIMEOUT)?;

        let url = page.url.as_str();
        tab.navigate_call = Some(tab.send(Navigate { url }));
        tab.clock = Clock::start();
        Ok(tab)
    }

    /// Sends a command whose answer does not matter.
    pub fn send<C: Command>(&mut self, command: C) -> Call<C::Reply> {
        self.browser.devtools.send(&self.target.session, command)
    }

    /// Sends a command and waits for its reply.
    pub fn call<C: Command>(&mut self, command: C, end: PageTime) -> Result<C::Reply, CallError> {
        let call = self.ask(command);
        self.answer(&call, end)
    }

    /// Sends a command whose answer [`Tab::answer`] will give.
    fn ask<C: Command>(&mut self, command: C) -> Call<C::Reply> {
        let call = self.send(command);
        self.replies.insert(call.id, None);
        call
    }

    /// Waits for the reply to a call. After a timeout it may be called again.
    pub fn answer<R: DeserializeOwned>(
        &mut self,
        call: &Call<R>,
        end: PageTime,
    ) -> Result<R, CallError> {
        self.wait(end, |tab| !matches!(tab.replies.get(&call.id), Some(None)))?;
        match self.replies.remove(&call.id).flatten() {
            Some(reply) => call.read(reply),
            None => Err(CallError::PageEnded),
        }
    }

    /// Starts a script in our isolated world of the current document, without waiting for its
    /// result.
    pub fn start<R: DeserializeOwned>(
        &mut self,
        script: &Script<R>,
        end: PageTime,
    ) -> Result<Call<Evaluated>, CallError> {
        let mut command = script.command();
        command.context_id = Some(self.isolated_world(end)?);
        Ok(self.ask(command))
    }

    /// Runs a script in our isolated world. If the document is replaced meanwhile, it runs again in
    /// the new one.
    pub fn run<R: DeserializeOwned>(
        &mut self,
        script: &Script<R>,
        end: PageTime,
    ) -> Result<R, CallError> {
        loop {
            let document = self.load.documents;
            match self.run_once(script, end) {
                Ok(returned) if document == self.load.documents => return Ok(returned),
                Ok(_) => {}
                Err(CallError::Thrown(_)) if document != self.load.documents => {}
                Err(CallError::Refused(_)) if !self.load.has_ended() => {
                    let retry = self.clock.after(RETRY_PAUSE, end);
                    self.pause(retry, |tab| tab.load.documents != document)?;
                }
                Err(error) => return Err(error),
            }
        }
    }

    /// Runs a script in our isolated world of the current document, and never in a later one.
    pub fn run_once<R: DeserializeOwned>(
        &mut self,
        script: &Script<R>,
        end: PageTime,
    ) -> Result<R, CallError> {
        let call = self.start(script, end)?;
        let answer = self.answer(&call, end);
        if let Err(CallError::Refused(_)) = answer {
            self.world = None;
        }
        script.returned(answer?)
    }

    fn isolated_world(&mut self, end: PageTime) -> Result<WorldId, CallError> {
        let document = self.load.documents;
        if let Some(world) = self.world.filter(|world| world.document == document) {
            return Ok(world.id);
        }
        let frame_id = &self.target.id.clone();
        let created = self.call(CreateIsolatedWorld { frame_id }, end)?;
        let id = created.execution_context_id;
        self.world = Some(IsolatedWorld { id, document });
        Ok(id)
    }

    /// Runs blocking work on a thread of its own, so that a wait can go on answering the browser.
    pub fn spawn<T: Send + 'static>(
        &mut self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> BackgroundTask<T> {
        self.browser.devtools.spawn(work)
    }

    /// Waits for a task from [`Tab::spawn`], and handles the browser's events meanwhile.
    pub fn join<T>(&mut self, task: &BackgroundTask<T>, end: PageTime) -> Result<T, CallError> {
        let mut result = None;
        self.serve_until(end, |_| {
            result = task.take();
            result.is_some()
        })?;
        let finished = result.ok_or(CallError::Timeout)?;
        finished.map_err(CallError::Panic)
    }

    /// Keeps the document's session storage for the browser's later tabs. Many logins put their token
    /// there, so what an earlier page of another origin left is not given up for it.
    pub fn keep_session_storage(&mut self, end: PageTime) {
        let Some(storage) = SessionStorage::take(self, end) else {
            return;
        };
        let kept = &mut self.browser.session_storage;
        if kept.as_ref().is_none_or(|it| it.has_origin_of(&storage)) {
            *kept = Some(storage);
        }
    }

    /// Call just before a step acts on the page.
    pub fn begin_action(&mut self) {
        self.requests.watch();
        self.navigation_guard.pace_next();
        self.acted_on = self.load.documents;
    }

    pub fn has_moved_since_action(&self) -> bool {
        self.load.documents != self.acted_on
    }

    /// Whether a request is under way that began since the last action or scroll.
    pub fn has_open_requests(&self) -> bool {
        self.requests.has_watched_open()
    }

    /// Like [`Tab::wait`], but reaching `end` is no error.
    pub fn pause(&mut self, end: PageTime, enough: impl Fn(&Tab) -> bool) -> Result<(), CallError> {
        match self.wait(end, enough) {
            Err(CallError::Timeout) => Ok(()),
            other => other,
        }
    }

    /// Waits until `done` holds or the page has ended.
    pub fn wait(&mut self, end: PageTime, done: impl Fn(&Tab) -> bool) -> Result<(), CallError> {
        self.serve_until(end, |tab| tab.load.has_ended() || done(tab))
    }

    /// Handles what the browser sends until `done` holds.
    pub fn serve_until(
        &mut self,
        end: PageTime,
        mut done: impl FnMut(&Tab) -> bool,
    ) -> Result<(), CallError> {
        loop {
            let timer = self.tick();
            if self.has_crashed {
                return Err(CallError::Gone);
            }
            if done(self) {
                return Ok(());
            }
            let deadline = self.clock.instant_of(end);
            let wake = timer.map_or(deadline, |timer| timer.min(deadline));
            if self.clock.now() >= end {
                return Err(CallError::Timeout);
            }
            match self.browser.devtools.next(wake) {
                Ok(Incoming::Event(session, event)) => self.handle_event(session, event),
                Ok(Incoming::Reply(id, reply)) => self.take_reply(id, reply),
                Ok(Incoming::Wake | Incoming::Closed) | Err(CallError::Timeout) => {}
                Err(error) => return Err(error),
            }
        }
    }

    /// Acts on the background tasks that have ended. Returns when to do so again at the latest.
    fn tick(&mut self) -> Option<Instant> {
        let devtools = &mut self.browser.devtools;
        self.navigation_guard.tick(devtools, &mut self.load);
        self.clock.hold(self.navigation_guard.is_pacing());
        self.recorder.as_mut()?.tick(devtools)
    }
}

impl Drop for Tab<'_> {
    /// Closes the tab, which drops the requests that we have paused. Merely detaching would send
    /// them.
    fn drop(&mut self) {
        for target in self.pattern_tab.iter().chain([&self.target]) {
            let target_id = &target.id;
            let devtools = &mut self.browser.devtools;
            devtools.send(BROWSER, CloseTarget { target_id });
        }
    }
}
