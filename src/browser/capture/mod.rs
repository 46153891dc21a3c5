//! Records the responses that a page's `capture` asks for.
//!
//! The browser pauses each response for us. One that matches is streamed from its first byte,
//! because a body that is asked for later may be gone, and one that never ends cannot be asked for
//! at all. Its origin's robots.txt is read meanwhile, so that a slow one does not hold up the page.

mod body;

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use url::Url;

use super::PageContext;
use super::devtools::commands::{
    ContinueRequest, Evaluated, GetBody, StreamBody, Streaming, WholeBody,
};
use super::devtools::events::{Event, Paused, RequestId, ResourceType};
use super::devtools::{BackgroundTask, Call, CallId, DevTools, Reply, Session};
use super::loaded::Captured;
use super::script::{self, PAGE};
use crate::base::Halt;
use crate::base::panics::Panic;
use crate::job::browser::Capture;
use crate::polite::Gate;
use crate::rules::pattern::Matcher;
use crate::rules::policy::AddressSpace;
use crate::rules::secret::Mask;
use body::CapturedBody;

/// How long the browser may take to run the pattern on one URL.
const MATCH_TIME_MS: u32 = 200;
/// How long a response is held for its stream to start. For a synchronous request, that cannot
/// happen while it is held.
const STREAM_START_TIME: Duration = Duration::from_millis(200);
/// How many responses are recorded at once, those that wait for their robots.txt included.
const MAX_RECORDINGS: usize = 100;
/// After so many matches ran out of time, the pattern has had 5 s of the page's time and is given
/// up.
const MAX_SLOW_MATCHES: usize = 25;

pub struct Recorder<'a> {
    /// The sessions of the page's workers, whose responses pause on the tab's session but stream on
    /// their own.
    pub workers: Vec<Session>,
    capture: &'a Capture,
    matcher: Matcher,
    /// The session that runs the pattern when `matcher` cannot.
    pattern_tab: Option<Session>,
    gate: Arc<Gate>,
    /// Where the page came from.
    initiator: AddressSpace,
    mask: Mask,
    recordings: Vec<Recording>,
    calls: HashMap<CallId, PendingCall>,
    /// Responses that wait for their turn with the pattern, or behind one that does.
    waiting: VecDeque<HeldResponse>,
    /// The browser is running the pattern on the first of `waiting`.
    is_matching: bool,
    slow_matches: usize,
    has_overflowed: bool,
    /// How many responses matched, and were forbidden by the allowlist or robots.txt.
    forbidden: usize,
    /// Whether a response matched when `max` had been reached.
    has_passed_max: bool,
    /// Why a response could not be checked against its robots.txt, if this machine was at fault.
    halt: Option<Halt>,
    panic: Option<Panic>,
    is_closed: bool,
}

/// A command whose reply we are waiting for.
enum PendingCall {
    /// Does the pattern match the first waiting response?
    Match(Call<Evaluated>),
    /// Start streaming this response's body.
    Stream(Call<Streaming>, RequestId),
    /// Send the browser's own copy of this body.
    Copy(Call<WholeBody>, RequestId),
}

/// A response that the page does not get until we release it.
struct HeldResponse {
    session: Session,
    response: Paused,
}

/// A response that matched, and whose body is being collected.
struct Recording {
    request: RequestId,
    url: String,
    status: u16,
    body: CapturedBody,
    held: Option<HeldResponse>,
    /// When we release it at the latest.
    held_until: Instant,
    /// `None` once the allowlist and robots.txt have permitted it.
    check: Option<BackgroundTask<Result<bool, Halt>>>,
}

impl<'a> Recorder<'a> {
    pub fn new(capture: &'a Capture, context: &PageContext) -> Recorder<'a> {
        Recorder {
            workers: Vec::new(),
            capture,
            matcher: capture.url_pattern.matcher(),
            pattern_tab: None,
            gate: Arc::clone(&context.gate),
            initiator: AddressSpace::Public,
            mask: context.secrets.mask().clone(),
            recordings: Vec::new(),
            calls: HashMap::new(),
            waiting: VecDeque::new(),
            is_matching: false,
            slow_matches: 0,
            has_overflowed: false,
            forbidden: 0,
            has_passed_max: false,
            halt: None,
            panic: None,
            is_closed: false,
        }
    }

    /// Whether the pattern can be run only by the browser.
    pub fn needs_javascript(&self) -> bool {
        self.matcher.test("").is_none()
    }

    pub fn run_pattern_in(&mut self, pattern_tab: Session) {
        self.pattern_tab = Some(pattern_tab);
    }

    /// Takes over a response that the browser has paused, on a page from `initiator`.
    pub fn examine(
        &mut self,
        devtools: &mut DevTools,
        session: Session,
        response: Paused,
        initiator: AddressSpace,
    ) {
        self.initiator = initiator;
        let is_wanted = !self.is_closed && can_be_captured(&response);
        let held = HeldResponse { session, response };
        if !is_wanted {
            return held.release(devtools);
        }
        self.waiting.push_back(held);
        self.match_waiting(devtools);
    }

    /// Works through the responses in order of arrival, as far as possible without the browser.
    fn match_waiting(&mut self, devtools: &mut DevTools) {
        while !self.is_matching
            && let Some(held) = self.waiting.pop_front()
        {
            if self.has_given_up() {
                held.release(devtools);
                continue;
            }
            match self.matcher.test(&held.response.request.url) {
                Some(true) => self.record(devtools, held),
                Some(false) => held.release(devtools),
                None => self.match_in_browser(devtools, held),
            }
        }
    }

    fn has_given_up(&self) -> bool {
        self.has_passed_max || self.slow_matches == MAX_SLOW_MATCHES
    }

    fn permitted(&self) -> usize {
        let recordings = self.recordings.iter();
        recordings.filter(|each| each.is_permitted()).count()
    }

    fn match_in_browser(&mut self, devtools: &mut DevTools, held: HeldResponse) {
        let Some(pattern_tab) = &self.pattern_tab else {
            return held.release(devtools);
        };
        let pattern = self.capture.url_pattern.source();
        let script = PAGE.call::<bool>("matches", [pattern, &held.response.request.url]);
        let mut command = script.command();
        command.timeout_ms = Some(MATCH_TIME_MS);
        let call = devtools.send(pattern_tab, command);
        self.calls.insert(call.id, PendingCall::Match(call));
        self.waiting.push_front(held);
        self.is_matching = true;
    }

    /// Starts streaming a response that matched, and starts the check of its URL by the gate.
    fn record(&mut self, devtools: &mut DevTools, held: HeldResponse) {
        if self.permitted() >= self.capture.max {
            self.has_passed_max = true;
            return held.release(devtools);
        }
        if self.recordings.len() == MAX_RECORDINGS {
            self.has_overflowed = true;
            return held.release(devtools);
        }
        let response = &held.response;
        let Some(request) = response.network_id.clone() else {
            return held.release(devtools);
        };
        let Ok(url) = Url::parse(&response.request.url) else {
            return held.release(devtools);
        };
        for session in self.workers.iter().chain([&held.session]) {
            let request_id = &request;
            let call = devtools.send(session, StreamBody { request_id });
            self.calls
                .insert(call.id, PendingCall::Stream(call, request.clone()));
        }
        let hold = match response.resource_type {
            ResourceType::Document => Duration::ZERO,
            _ => STREAM_START_TIME,
        };
        let gate = Arc::clone(&self.gate);
        let initiator = self.initiator;
        let check = devtools.spawn(move || gate.permits(&url, initiator));
        self.recordings.push(Recording {
            request,
            url: self.mask.text(response.request.url.clone()),
            status: response.response_status_code.unwrap_or(0),
            body: CapturedBody::new(response, &self.mask),
            held: Some(held),
            held_until: Instant::now() + hold,
            check: Some(check),
        });
    }

    /// Takes the answer to one of its own calls, and ignores any other.
    pub fn take_reply(&mut self, devtools: &mut DevTools, id: CallId, reply: Reply) {
        match self.calls.remove(&id) {
            Some(PendingCall::Match(call)) => {
                let matches = call.read(reply).and_then(script::returned::<bool>);
                self.matched(devtools, matches.ok());
            }
            // Of the sessions that were asked, only the one that has the request agrees.
            Some(PendingCall::Stream(call, request)) => {
                if let Ok(streaming) = call.read(reply)
                    && let Some(recording) = self.recording(&request)
                {
                    recording.body.add(&streaming.base64);
                    recording.release(devtools);
                }
            }
            Some(PendingCall::Copy(call, request)) => {
                if let Ok(copy) = call.read(reply)
                    && let Some(recording) = self.recording(&request)
                {
                    recording.body.replace(&copy);
                }
            }
            None => {}
        }
    }

    /// `matches` is `None` if the pattern failed or ran out of time.
    fn matched(&mut self, devtools: &mut DevTools, matches: Option<bool>) {
        if matches.is_none() {
            self.slow_matches += 1;
        }
        match self.waiting.pop_front() {
            Some(held) if matches == Some(true) => self.record(devtools, held),
            Some(held) => held.release(devtools),
            None => {}
        }
        self.is_matching = false;
        self.match_waiting(devtools);
    }

    pub fn event(&mut self, devtools: &mut DevTools, session: &Session, event: &Event) {
        match event {
            // A revalidated response pauses as a 304, but the page gets the stored one.
            Event::ResponseReceived(received) => {
                if let Some(recording) = self.recording(&received.request_id) {
                    recording.status = received.response.status;
                }
            }
            Event::DataReceived(received)
                if received.data_length > 0 || received.base64.is_some() =>
            {
                if let Some(recording) = self.recording(&received.request_id) {
                    recording.body.note_content();
                    recording.body.add(received.base64.as_deref().unwrap_or(""));
                }
            }
            Event::RequestFinished(finished) => {
                self.finished(devtools, session, &finished.request_id)
            }
            _ => {}
        }
    }

    fn finished(&mut self, devtools: &mut DevTools, session: &Session, request_id: &RequestId) {
        let Some(recording) = self.recording(request_id) else {
            return;
        };
        let needs_copy = recording.body.end();
        if needs_copy {
            let call = devtools.send(session, GetBody { request_id });
            self.calls
                .insert(call.id, PendingCall::Copy(call, request_id.clone()));
        }
    }

    /// Drops the recordings that the gate has refused, and releases the responses that were held
    /// long enough. Returns when to call again.
    pub fn tick(&mut self, devtools: &mut DevTools) -> Option<Instant> {
        for mut recording in std::mem::take(&mut self.recordings) {
            let outcome = recording.check.as_ref().and_then(BackgroundTask::take);
            if outcome.is_some() {
                recording.check = None;
            }
            let is_kept = matches!(outcome, None | Some(Ok(Ok(true))));
            match outcome {
                Some(Err(panic)) => self.panic = Some(panic),
                Some(Ok(Err(error))) => self.halt = Some(error),
                Some(Ok(Ok(false))) => self.forbidden += 1,
                Some(Ok(Ok(true))) | None => {}
            }
            if !is_kept || recording.held_until <= Instant::now() {
                recording.release(devtools);
            }
            if is_kept {
                self.recordings.push(recording);
            }
        }
        let held = self.recordings.iter().filter(|each| each.held.is_some());
        held.map(|each| each.held_until).min()
    }

    /// Ignores the responses that arrive from now on.
    pub fn close(&mut self) {
        self.is_closed = true;
    }

    /// Whether every response that arrived in time has been matched, checked and copied.
    pub fn is_settled(&self) -> bool {
        let mut calls = self.calls.values();
        let mut first = self.recordings.iter().take(self.capture.max);
        calls.all(|call| matches!(call, PendingCall::Stream(..)))
            && first.all(Recording::is_permitted)
    }

    /// The captures. What was missed is added to `warnings`.
    pub fn finish(self, warnings: &mut Vec<String>) -> Result<Vec<Captured>, Panic> {
        if let Some(panic) = self.panic {
            return Err(panic);
        }
        if self.slow_matches > 0 {
            warnings.push(format!(
                "urlPattern failed or ran out of time on {} URLs, which were not captured",
                self.slow_matches
            ));
        }
        if self.forbidden > 0 {
            warnings.push(format!(
                "responses that match urlPattern, and that robots.txt or the allowlist forbids, were \
                 not captured: {}",
                self.forbidden
            ));
        }
        let most = self.capture.max;
        if self.has_passed_max || self.permitted() > most {
            warnings.push(format!(
                "more than {most} responses match urlPattern, and the rest were not captured; raise \
                 capture.max, or narrow the pattern"
            ));
        }
        if self.has_overflowed {
            let why = "too many waited for their robots.txt";
            warnings.push(format!("some responses were not captured, because {why}"));
        }
        if let Some(error) = self.halt {
            let why = format!("this machine could not read their robots.txt ({error})");
            warnings.push(format!("some responses were not captured, because {why}"));
        }
        let permitted = self.recordings.into_iter().filter(Recording::is_permitted);
        let kept = permitted.take(self.capture.max);
        Ok(kept.map(Recording::finish).collect())
    }

    fn recording(&mut self, request: &RequestId) -> Option<&mut Recording> {
        let mut recordings = self.recordings.iter_mut();
        recordings.rfind(|recording| recording.request == *request)
    }
}

/// Failed requests, redirects and CORS preflights are never captured.
fn can_be_captured(response: &Paused) -> bool {
    let Some(status) = response.response_status_code else {
        return false;
    };
    let location = response.response_header("location").unwrap_or_default();
    let is_redirect = matches!(status, 301..=303 | 307 | 308) && !location.is_empty();
    !is_redirect && response.request.method != "OPTIONS"
}

impl Recording {
    fn is_permitted(&self) -> bool {
        self.check.is_none()
    }

    fn release(&mut self, devtools: &mut DevTools) {
        if let Some(held) = self.held.take() {
            held.release(devtools);
        }
    }

    fn finish(self) -> Captured {
        let (body, truncated) = self.body.finish();
        Captured {
            url: self.url,
            status: self.status,
            body,
            truncated,
        }
    }
}

impl HeldResponse {
    fn release(self, devtools: &mut DevTools) {
        devtools.send(&self.session, ContinueRequest::unchanged(&self.response.id));
    }
}
