//! A blocking DevTools client. One thread reads the [`transport`] into a short queue. The owner
//! takes messages from that queue, always with a deadline, and checks the job's cancel flag while
//! it waits.
//!
//! It knows the messages that we use as [`commands`] and [`events`], and nothing of pages.

pub mod commands;
pub mod events;
pub mod transport;

use std::collections::VecDeque;
use std::marker::PhantomData;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::time::Instant;
use std::{fmt, thread};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::base::Halt;
use crate::base::cancel::{Cancel, POLL};
use crate::base::panics::{self, Panic};
use crate::read::data::repair_surrogates;
use commands::Command;
use events::Event;
use transport::{Inbound, Outbound, Transport};

const QUEUE_LENGTH: usize = 16;

/// Whom a message is for or from: a tab, an iframe, a worker, or the [`BROWSER`] itself.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Session(String);

pub const BROWSER: &Session = &Session(String::new());

pub struct DevTools {
    outbound: Outbound,
    queue: Receiver<Incoming>,
    waker: SyncSender<Incoming>,
    /// Events that came while their receiver waited for something else.
    backlog: VecDeque<(Session, Event)>,
    last_id: u64,
    is_closed: bool,
    /// A halt from outside a call, such as no thread for a [`BackgroundTask`]. The next wait
    /// reports it.
    pending_halt: Option<Halt>,
    cancel: Cancel,
}

/// What the owner takes from the queue.
pub enum Incoming {
    Reply(CallId, Reply),
    Event(Session, Event),
    /// The transport has opened, or a [`BackgroundTask`] has ended.
    Wake,
    Closed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct CallId(u64);

/// A command that was sent, and whose reply is an `R`.
pub struct Call<R> {
    pub id: CallId,
    reply: PhantomData<R>,
}

/// The browser's answer to a command, or its reason for refusing it.
pub enum Reply {
    Done(Box<RawValue>),
    Refused(String),
}

/// Why a wait ended without what it waited for.
#[derive(Debug)]
pub enum CallError {
    /// The job was stopped, or this machine had no thread or descriptor for us.
    Halt(Halt),
    Timeout,
    /// The browser or the tab has died.
    Gone,
    /// The page has failed or is empty, so the answer no longer matters.
    PageEnded,
    /// The browser answered with this error.
    Refused(String),
    /// A script threw this.
    Thrown(String),
    /// The answer lacks something that the protocol promises. The parser's account is dropped,
    /// since it may quote a secret.
    Malformed,
    /// A [`BackgroundTask`] met a bug of ours.
    Panic(Panic),
}

impl DevTools {
    /// Returns once the transport is open.
    pub fn open(
        transport: Transport,
        deadline: Instant,
        cancel: Cancel,
    ) -> Result<DevTools, CallError> {
        let Transport { inbound, outbound } = transport;
        let (waker, queue) = mpsc::sync_channel(QUEUE_LENGTH);
        let sender = waker.clone();
        let reader = thread::Builder::new().name("devtools".into());
        reader
            .spawn(move || {
                // However the reading ends, the owner learns that nothing more will come.
                let _ = panics::catch(|| read(inbound, &sender));
                let _ = sender.send(Incoming::Closed);
            })
            .map_err(Halt::Machine)?;
        let mut devtools = DevTools {
            outbound,
            queue,
            waker,
            backlog: VecDeque::new(),
            last_id: 0,
            is_closed: false,
            pending_halt: None,
            cancel,
        };
        devtools.receive(deadline)?;
        Ok(devtools)
    }

    /// Sends a command without waiting. A failure to send shows at the next wait.
    pub fn send<C: Command>(&mut self, session: &Session, params: C) -> Call<C::Reply> {
        #[derive(Serialize)]
        #[serde(rename_all = "camelCase")]
        struct Message<'a, C> {
            id: CallId,
            method: &'static str,
            params: C,
            #[serde(skip_serializing_if = "Option::is_none")]
            session_id: Option<&'a Session>,
        }
        self.last_id += 1;
        let id = CallId(self.last_id);
        let message = Message {
            id,
            method: C::METHOD,
            params,
            session_id: (session != BROWSER).then_some(session),
        };
        // Never the parameters: they may hold a login or a secret.
        log::trace!("devtools: {id:?} {}", C::METHOD);
        if !self.is_closed {
            let text = serde_json::to_string(&message);
            self.is_closed = match text {
                Ok(text) => self.outbound.send(text).is_err(),
                Err(_) => true,
            };
        }
        Call {
            id,
            reply: PhantomData,
        }
    }

    /// Sends a command and waits for its reply. Events are put aside meanwhile, so use it only for
    /// a command whose reply does not depend on our handling them.
    pub fn call<C: Command>(
        &mut self,
        session: &Session,
        params: C,
        deadline: Instant,
    ) -> Result<C::Reply, CallError> {
        let call = self.send(session, params);
        loop {
            match self.receive(deadline)? {
                Incoming::Reply(id, reply) if id == call.id => return call.read(reply),
                Incoming::Event(session, event) => self.backlog.push_back((session, event)),
                _ => {}
            }
        }
    }

    /// The next message, starting with the events that were put aside.
    pub fn next(&mut self, deadline: Instant) -> Result<Incoming, CallError> {
        match self.backlog.pop_front() {
            Some((session, event)) => Ok(Incoming::Event(session, event)),
            None => self.receive(deadline),
        }
    }

    fn receive(&mut self, deadline: Instant) -> Result<Incoming, CallError> {
        if let Some(halt) = self.pending_halt.take() {
            return Err(halt.into());
        }
        while !self.is_closed {
            self.cancel.check().map_err(Halt::Stopped)?;
            let left = deadline.checked_duration_since(Instant::now());
            let left = left.ok_or(CallError::Timeout)?;
            match self.queue.recv_timeout(left.min(POLL)) {
                Ok(Incoming::Closed) | Err(RecvTimeoutError::Disconnected) => self.is_closed = true,
                Ok(incoming) => return Ok(incoming),
                Err(RecvTimeoutError::Timeout) => {}
            }
        }
        Err(CallError::Gone)
    }

    /// Makes the next wait fail with `halt`.
    pub fn report_halt(&mut self, halt: Halt) {
        self.pending_halt = Some(halt);
    }

    /// Runs blocking work, such as reading a robots.txt, while the owner goes on answering the
    /// browser.
    pub fn spawn<T: Send + 'static>(
        &mut self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> BackgroundTask<T> {
        let (sender, result) = mpsc::channel();
        let waker = self.waker.clone();
        let spawned = thread::Builder::new().spawn(move || {
            let _ = sender.send(panics::catch(work));
            // A full queue wakes the owner anyway.
            let _ = waker.try_send(Incoming::Wake);
        });
        if let Err(error) = spawned {
            self.report_halt(Halt::Machine(error));
        }
        BackgroundTask(result)
    }
}

/// Work that [`DevTools::spawn`] has started on another thread.
pub struct BackgroundTask<T>(Receiver<Result<T, Panic>>);

impl<T> BackgroundTask<T> {
    /// Gives the result once, when it is there.
    pub fn take(&self) -> Option<Result<T, Panic>> {
        self.0.try_recv().ok()
    }
}

impl<R: DeserializeOwned> Call<R> {
    pub fn read(&self, reply: Reply) -> Result<R, CallError> {
        match reply {
            Reply::Done(json) => serde_json::from_str(json.get()).map_err(|_| CallError::Malformed),
            Reply::Refused(why) => Err(CallError::Refused(why)),
        }
    }
}

impl CallError {
    /// Whether the error ends the whole job, and not only one page.
    pub fn ends_the_job(&self) -> bool {
        matches!(self, CallError::Halt(_))
    }

    /// Whether only this call failed, so that the tab may be asked again.
    pub fn is_refusal(&self) -> bool {
        use CallError::{Malformed, PageEnded, Refused, Thrown};
        matches!(self, PageEnded | Refused(_) | Thrown(_) | Malformed)
    }
}

impl From<Halt> for CallError {
    fn from(halt: Halt) -> CallError {
        CallError::Halt(halt)
    }
}

impl fmt::Display for CallError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            CallError::Halt(halt) => halt.fmt(f),
            CallError::Panic(panic) => panic.fmt(f),
            CallError::Timeout => f.write_str("it does not answer"),
            CallError::Gone => f.write_str("it has exited"),
            CallError::PageEnded => f.write_str("the page has ended"),
            CallError::Refused(why) | CallError::Thrown(why) => f.write_str(why),
            CallError::Malformed => f.write_str("its answer is not what the protocol says"),
        }
    }
}

/// Opens the transport, says so with an [`Incoming::Wake`], and passes messages on until either
/// side ends.
fn read(inbound: Inbound, queue: &SyncSender<Incoming>) -> Option<()> {
    let mut messages = inbound.open()?;
    queue.send(Incoming::Wake).ok()?;
    loop {
        match parse(&messages.next()?) {
            Ok(Some(incoming)) => queue.send(incoming).ok()?,
            Ok(None) => {}
            // Its text is left out, since it may quote what a page was given.
            Err(error) => log::debug!("devtools: a message was skipped ({:?})", error.classify()),
        }
    }
}

/// `None` for an event that we have no use for.
fn parse(text: &str) -> serde_json::Result<Option<Incoming>> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Message<'a> {
        id: Option<CallId>,
        result: Option<Box<RawValue>>,
        error: Option<ProtocolError>,
        #[serde(default)]
        session_id: Session,
        method: Option<&'a str>,
        #[serde(borrow)]
        params: Option<&'a RawValue>,
    }
    #[derive(Deserialize)]
    struct ProtocolError {
        message: String,
    }
    let text = repair_surrogates(text);
    let message: Message = serde_json::from_str(&text)?;
    log::trace!("devtools: {:?} {:?}", message.id, message.method);
    if let Some(id) = message.id {
        let reply = match message.error {
            Some(error) => Reply::Refused(error.message),
            None => Reply::Done(message.result.unwrap_or_default()),
        };
        return Ok(Some(Incoming::Reply(id, reply)));
    }
    let Some(method) = message.method else {
        return Ok(None);
    };
    let event = Event::parse(method, message.params.map_or("{}", RawValue::get))?;
    Ok(event.map(|event| Incoming::Event(message.session_id, event)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::time::Duration;

    #[test]
    fn half_a_surrogate_pair_does_not_lose_the_message() {
        let text = r#"{"method": "Page.navigatedWithinDocument", "sessionId": "s",
            "params": {"frameId": "f", "url": "a\ud800"}}"#;
        let Ok(Some(Incoming::Event(session, Event::MovedWithinDocument(moved)))) = parse(text)
        else {
            panic!("not that event")
        };
        assert_eq!(moved.url, "a\u{fffd}");
        assert_eq!(session.0, "s");
    }

    #[test]
    fn a_missing_field_is_an_error_and_not_an_empty_text() {
        assert!(parse(r#"{"method": "Network.loadingFinished", "params": {}}"#).is_err());
        let call = Call::<commands::Created> {
            id: CallId(1),
            reply: PhantomData,
        };
        let empty = Reply::Done(RawValue::from_string("{}".into()).unwrap());
        assert!(matches!(call.read(empty), Err(CallError::Malformed)));
    }

    #[test]
    fn a_task_that_panics_says_so_and_leaves_the_client_working() {
        use std::io::{self, Write};
        let (from_browser, mut browser) = io::pipe().unwrap();
        let (_commands, to_browser) = io::pipe().unwrap();
        let transport = Transport::pipe(from_browser, to_browser).unwrap();
        let deadline = Instant::now() + Duration::from_secs(60);
        let mut devtools = DevTools::open(transport, deadline, Cancel::default()).unwrap();

        let task = devtools.spawn(|| -> u8 { panic!("a bug") });
        assert!(matches!(devtools.next(deadline), Ok(Incoming::Wake)));
        assert_eq!(task.take(), Some(Err(Panic)));

        let reply = b"{\"id\":1,\"result\":{\"product\":\"p\",\"userAgent\":\"u\"}}\0";
        browser.write_all(reply).unwrap();
        let version = devtools.call(BROWSER, commands::GetVersion {}, deadline);
        assert_eq!(version.unwrap().product, "p");
        drop(browser);
        assert!(matches!(devtools.next(deadline), Err(CallError::Gone)));
    }
}
