//! Handles the browser's messages for a tab. It prepares new iframes and workers, passes
//! navigations to the navigation guard, dismisses dialogs, gives the proxy its login, and feeds the
//! load tracker and the captures.

use std::time::Instant;

use super::Tab;
use crate::base::{ErrorName, Failure};
use crate::browser::devtools::commands::{
    AnswerChallenge, Buffers, BypassServiceWorker, ChallengeAnswer, CloseTarget, ContinueRequest,
    EnableNetwork, HandleDialog, Intercept, KeepBodies, RequestPattern, RequestStage, Resume,
    SetAutoAttach,
};
use crate::browser::devtools::events::{
    Attached, AuthRequired, AuthSource, DialogKind, Event, Paused, ResourceType, TargetKind,
};
use crate::browser::devtools::{BROWSER, CallId, Reply, Session};
use crate::browser::{headers, proxy, user_agent};

const CAPTURE_BUFFERS: Buffers = Buffers {
    max_total_buffer_size: 64 << 20,
    max_resource_buffer_size: 24 << 20,
};

impl Tab<'_> {
    /// Sends the settings that the tab, its iframes and its workers all need.
    pub(super) fn prepare(&mut self, session: &Session) {
        let devtools = &mut self.browser.devtools;
        if self.recorder.is_some() {
            let buffers = CAPTURE_BUFFERS;
            devtools.send(session, EnableNetwork { buffers });
            // Keeps bodies through a navigation. Older browsers refuse it, and do without.
            devtools.send(session, KeepBodies { buffers });
        } else {
            let buffers = Buffers::default();
            devtools.send(session, EnableNetwork { buffers });
        }
        devtools.send(session, BypassServiceWorker { bypass: true });
        devtools.send(session, self.browser.user_agent.clone());
        devtools.send(session, SetAutoAttach::holding(&[]));
    }

    /// The command that says which requests and responses the browser pauses for us.
    pub(super) fn interception(&self) -> Intercept {
        // The browser asks for a proxy's login only for the requests that we intercept.
        let needs_all = proxy::has_login(&self.browser.proxies)
            || self.crawl.is_some_and(|crawl| crawl.has_headers());
        let mut patterns = vec![RequestPattern {
            resource_type: (!needs_all).then_some(ResourceType::Document),
            request_stage: RequestStage::Request,
        }];
        if self.recorder.is_some() {
            patterns.push(RequestPattern {
                resource_type: None,
                request_stage: RequestStage::Response,
            });
        }
        Intercept {
            handle_auth_requests: true,
            patterns,
        }
    }

    /// Passes a reply to whoever sent the command.
    pub(super) fn take_reply(&mut self, id: CallId, reply: Reply) {
        if let Some(call) = self.navigate_call.take_if(|call| call.id == id) {
            match call.read(reply) {
                Ok(navigated) => self.load.answered(navigated.error_text.as_deref()),
                Err(why) => {
                    let detail = format!("The browser refused the URL: {why}.");
                    let failure = Failure::new(ErrorName::NavigationFailed, detail);
                    self.load.block(&self.load.url.clone(), failure);
                }
            }
        } else if let Some(slot) = self.replies.get_mut(&id) {
            *slot = Some(reply);
        } else if let Some(recorder) = &mut self.recorder {
            recorder.take_reply(&mut self.browser.devtools, id, reply);
        }
    }

    pub(super) fn handle_event(&mut self, session: Session, event: Event) {
        let is_own = session == self.target.session;
        // A closed tab may go on sending for a moment.
        if !is_own && session != *BROWSER && !self.children.contains(&session) {
            return;
        }
        match event {
            Event::Paused(paused) => self.paused(session, *paused),
            Event::AuthRequired(challenged) => self.challenged(&session, challenged),
            Event::Attached(attached) => self.attached(attached),
            Event::Detached(detached) => self.detached(&detached.session_id),
            Event::Crashed(_) => self.has_crashed |= is_own,
            Event::DialogOpened(dialog) => {
                let accept = dialog.kind == DialogKind::BeforeUnload;
                let devtools = &mut self.browser.devtools;
                devtools.send(&session, HandleDialog { accept });
            }
            event => {
                self.requests.event(&event, Instant::now());
                self.note_request(&event);
                if let Some(recorder) = &mut self.recorder {
                    recorder.event(&mut self.browser.devtools, &session, &event);
                }
                if is_own && !self.load.has_ended() {
                    self.follow(&event);
                }
            }
        }
    }

    fn note_request(&mut self, event: &Event) {
        let Some(allowlist_proxy) = &mut self.browser.allowlist_proxy else {
            return;
        };
        match event {
            Event::RequestWillBeSent(began) => allowlist_proxy.note_request(&began.request.url),
            Event::SocketOpened(address) => allowlist_proxy.note_request(&address.url),
            _ => {}
        }
    }

    /// Feeds the load tracker, and checks a new document if the event commits one.
    fn follow(&mut self, event: &Event) {
        let documents = self.load.documents;
        self.load.event(event);
        let response = match event {
            Event::ResponseReceived(it) => Some((&it.request_id, &it.response)),
            Event::RequestWillBeSent(it) => Some(&it.request_id).zip(it.redirect_response.as_ref()),
            _ => None,
        };
        let proxies = &self.browser.proxies;
        if let Some((request, response)) = response
            && proxies.http.is_none()
            && proxies.https.is_none()
        {
            self.navigation_guard
                .examine_response(&mut self.load, request, response);
        }
        if let Event::Committed(committed) = event
            && self.load.documents != documents
            && !self.load.has_ended()
        {
            self.requests.forget_open();
            let url = &committed.frame.address.url;
            let devtools = &mut self.browser.devtools;
            self.navigation_guard.examine_arrival(devtools, url);
        }
    }

    /// Prepares a new iframe or worker, which waits until we resume it.
    fn attached(&mut self, attached: Attached) {
        let kind = attached.target_info.kind;
        if kind == TargetKind::Page {
            return self.tab_attached(attached);
        }
        let session = attached.session_id;
        self.prepare(&session);
        if kind == TargetKind::Iframe {
            let interception = self.interception();
            self.browser.devtools.send(&session, interception);
        }
        if let Some(recorder) = &mut self.recorder
            && kind == TargetKind::Worker
        {
            recorder.workers.push(session.clone());
        }
        self.browser.devtools.send(&session, Resume {});
        self.children.insert(session);
    }

    /// A tab that the page opened is closed before it has sent anything.
    fn tab_attached(&mut self, attached: Attached) {
        if !attached.waiting_for_debugger {
            return;
        }
        let target_id = &attached.target_info.target_id;
        let mut ours = self.pattern_tab.iter().chain([&self.target]);
        let devtools = &mut self.browser.devtools;
        let session = &attached.session_id;
        if ours.any(|target| target.id == *target_id) {
            devtools.send(session, Resume {});
            return;
        }
        // The script that opened the tab is blocked until the tab resumes. So it is resumed, but
        // with all its requests paused, and then closed.
        devtools.send(session, Intercept::every_request());
        devtools.send(session, Resume {});
        devtools.send(BROWSER, CloseTarget { target_id });
        self.popups += 1;
    }

    fn detached(&mut self, session: &Session) {
        self.has_crashed |= *session == self.target.session;
        self.children.remove(session);
        if let Some(recorder) = &mut self.recorder {
            recorder.workers.retain(|worker| worker != session);
        }
    }

    /// Passes a paused request or response to whoever must decide on it.
    fn paused(&mut self, session: Session, paused: Paused) {
        let devtools = &mut self.browser.devtools;
        let is_navigation = paused.resource_type == ResourceType::Document
            && paused.frame_id.as_ref() == Some(&self.target.id)
            && !paused.is_response();
        if session == *BROWSER {
            devtools.send(
                BROWSER,
                user_agent::resume(&self.browser.user_agent, &paused),
            );
        } else if is_navigation {
            self.navigation_guard
                .examine(devtools, &mut self.load, paused);
        } else if let Some(recorder) = &mut self.recorder
            && paused.is_response()
        {
            let initiator = self.navigation_guard.document_space();
            recorder.examine(devtools, session, paused, initiator);
        } else {
            let command = ContinueRequest {
                request_id: &paused.id,
                headers: headers::of(&paused.request, self.crawl),
            };
            devtools.send(&session, command);
        }
    }

    /// A proxy gets its login once a request; a site gets none, and shows its own 401 page.
    fn challenged(&mut self, session: &Session, challenged: AuthRequired) {
        let request_id = &challenged.request_id;
        let challenge = &challenged.auth_challenge;
        let mut answer = ChallengeAnswer::CancelAuth;
        if challenge.source == Some(AuthSource::Proxy)
            && !self.logins_given.contains(request_id)
            && let Some(login) = proxy::login(&self.browser.proxies, &challenge.origin)
        {
            answer = ChallengeAnswer::with(login);
            self.logins_given.insert(request_id.clone());
        }
        let command = AnswerChallenge {
            request_id,
            auth_challenge_response: answer,
        };
        self.browser.devtools.send(session, command);
    }
}
