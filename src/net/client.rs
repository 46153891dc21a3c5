//! The HTTP client: sends one request and returns its response, and reuses connections where that
//! is safe. Redirects are left to `fetch`, and decompression to `compression`.

use super::http::header::{ACCEPT_ENCODING, CONTENT_LENGTH, LOCATION, PROXY_AUTHORIZATION};
use super::http::{self, HeaderMap, HeaderName, HeaderValue, Method};
use super::normalize::{Framing, Head};
use super::tls::Trust;
use super::transport::{ClientShared, Exchange, Origin};
use super::{Dialer, Error, PermanentError, TimeLimit, USER_AGENT};
use crate::base::Halt;
use crate::base::cancel::{Cancel, lock};
use crate::net::budget::{self, Permit};
use crate::rules::policy::{AddressSpace, Host};
use std::collections::VecDeque;
use std::io::{self, Read};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use ureq::{Agent, BodyReader, SendBody};
use url::{Position, Url};

/// How long an unused connection is kept. It is longer than the longest `delayMs`.
const MAX_IDLE: Duration = Duration::from_secs(35);
/// The longest that connecting, one read or one write may take.
const MAX_SILENCE: Duration = Duration::from_secs(60);
const MAX_LINE_BYTES: usize = 64 * 1024;
/// The bytes of a request's line besides its URL or its header's name and value.
const LINE_OVERHEAD: usize = 32;
const MAX_DISCARDED_BYTES: u64 = 64 * 1024;

pub struct Request<'a, 'p> {
    pub method: Method,
    pub url: &'a Url,
    pub headers: HeaderMap,
    pub payload: Payload<'p>,
    /// Whether it may be sent again when a kept connection turns out dead. If not, it gets a new
    /// connection.
    pub repeatable: bool,
    /// The end of the whole exchange, body included. Without one, it may last while the other end
    /// is never silent for a minute.
    pub deadline: Option<Instant>,
}

/// The body of a request.
pub enum Payload<'a> {
    None,
    Bytes(&'a [u8]),
    /// A reader and its length; never repeatable.
    Stream(&'a mut dyn Read, u64),
}

pub struct Response {
    pub status: u16,
    pub headers: HeaderMap,
    /// Where the address lies that it came from.
    pub space: AddressSpace,
    /// The body as it was sent, perhaps compressed; see `compression::decoded`.
    pub body: Body,
}

/// A response's body. Dropping it returns its session to the pool for the next request.
pub struct Body {
    reader: BodyReader<'static>,
    framing: Framing,
    session: Option<OriginSession>,
    idle: Arc<IdleSessions>,
}

pub struct Client {
    shared: Arc<ClientShared>,
    idle: Arc<IdleSessions>,
}

/// The pool of sessions that are not in use, least recently used first.
#[derive(Default)]
struct IdleSessions(Mutex<VecDeque<(OriginSession, Permit)>>);

/// A ureq agent with at most one connection, to one origin. We keep the pool ourselves because
/// ureq's own takes time in the square of its idle connections.
struct OriginSession {
    origin: Origin,
    agent: Agent,
}

impl Client {
    pub fn new(dialer: Dialer, trust: Trust, cancel: Cancel) -> Client {
        let spare_buffers = Mutex::default();
        Client {
            shared: Arc::new(ClientShared {
                dialer,
                trust,
                cancel,
                spare_buffers,
            }),
            idle: Arc::default(),
        }
    }

    pub fn cancel(&self) -> &Cancel {
        &self.shared.cancel
    }

    /// A time limit that starts now, and also ends when this client's job is stopped.
    pub fn limit(&self, time: Duration) -> TimeLimit {
        TimeLimit::new(time, self.cancel())
    }

    pub fn dialer(&self) -> &Dialer {
        &self.shared.dialer
    }

    /// Sends a request of the device's own. Returns once the response's head has arrived.
    pub fn send(&self, request: Request) -> Result<Response, Error> {
        self.send_for(AddressSpace::Private, request, &[])
    }

    /// Sends a request that `initiator` has led to. Header names that are among `spellings` go out in
    /// that letter case.
    pub fn send_for(
        &self,
        initiator: AddressSpace,
        mut request: Request,
        spellings: &[String],
    ) -> Result<Response, Error> {
        let (host, port) = Host::of(request.url).ok_or(PermanentError::NotHttpUrl)?;
        let secure = request.url.scheme() == "https";
        let proxy = self.shared.dialer.proxies.choose(secure, &host, port)?;
        // Plain http is forwarded by the proxy. https passes through a tunnel, which the dialer
        // opens.
        let forwarder = proxy.filter(|_| !secure);
        if let Some(login) = forwarder.and_then(|proxy| proxy.authorization()?.try_into().ok()) {
            request.headers.insert(PROXY_AUTHORIZATION, login);
        }
        // Where the initiator makes no difference, all requests share their connections.
        let access = &self.shared.dialer.access;
        let is_trusted = access.allows_space(&host, port, AddressSpace::Private, initiator);
        let origin = Origin {
            shared: self.shared.clone(),
            host,
            port,
            secure,
            initiator: AddressSpace::private_if(is_trusted),
            space: Arc::default(),
            exchange: Arc::default(),
        };
        let session = match self.idle.take(&origin) {
            Some(kept) if request.repeatable => kept,
            _ => OriginSession::new(origin),
        };

        let mut answer = session.exchange(&mut request, spellings);
        let was_stale = !lock(&session.origin.exchange).is_live;
        match answer {
            // The server had closed the kept connection, so the request is sent again on a new one.
            Err(Error::Connection(_)) if request.repeatable && was_stale => {
                answer = session.exchange(&mut request, spellings);
            }
            // Closing the idle connections frees descriptors for the next try.
            Err(Error::Halt(Halt::Machine(_))) => lock(&self.idle.0).clear(),
            _ => {}
        }
        let (head, reader) = answer?;
        if let Some(proxy) = forwarder.filter(|_| head.status == 407) {
            return Err(proxy.refusal(head.status));
        }
        let space = *lock(&session.origin.space);
        Ok(Response {
            status: head.status,
            headers: head.headers,
            space,
            body: Body {
                reader,
                framing: head.framing,
                session: Some(session),
                idle: self.idle.clone(),
            },
        })
    }
}

impl IdleSessions {
    fn take(&self, wanted: &Origin) -> Option<OriginSession> {
        let mut sessions = lock(&self.0);
        let at = sessions
            .iter()
            .position(|(OriginSession { origin, .. }, _)| {
                origin.port == wanted.port
                    && origin.secure == wanted.secure
                    && origin.initiator == wanted.initiator
                    && origin.host == wanted.host
            })?;
        sessions.remove(at).map(|(session, _)| session)
    }

    fn keep(&self, session: OriginSession) {
        let mut sessions = lock(&self.0);
        let mut permit = budget::IDLE_CONNECTIONS.take();
        if permit.is_none() {
            // The budget is used up, so the oldest session is closed to make room.
            permit = sessions.pop_front().map(|(_, permit)| permit);
        }
        if let Some(permit) = permit {
            sessions.push_back((session, permit));
        }
    }
}

impl OriginSession {
    fn new(origin: Origin) -> OriginSession {
        let config = Agent::config_builder()
            // Our dialer handles proxies, and `fetch` handles redirects.
            .proxy(None)
            .http_status_as_error(false)
            .max_redirects(0)
            .user_agent(USER_AGENT)
            .max_idle_connections(1)
            .max_idle_age(MAX_IDLE)
            .timeout_connect(Some(MAX_SILENCE))
            .timeout_per_read(Some(MAX_SILENCE))
            .timeout_per_write(Some(MAX_SILENCE));
        OriginSession {
            agent: Agent::with_parts(config.build(), origin.clone(), origin.clone()),
            origin,
        }
    }

    fn exchange(
        &self,
        request: &mut Request,
        spellings: &[String],
    ) -> Result<(Head, BodyReader<'static>), Error> {
        let head = request.head()?;
        *lock(&self.origin.exchange) = Exchange {
            spellings: spellings.to_vec(),
            longest_line: request.longest_line()?,
            ..Exchange::default()
        };
        let time = request
            .deadline
            .map(|end| end.saturating_duration_since(Instant::now()));
        let head = self
            .agent
            .configure_request(head)
            .timeout_global(time)
            .build();
        let response = match &mut request.payload {
            Payload::None => self.agent.run(head),
            Payload::Bytes(bytes) => self.agent.run(head.map(|()| *bytes)),
            Payload::Stream(reader, _) => {
                self.agent.run(head.map(|()| SendBody::from_reader(reader)))
            }
        };
        let reader = response?.into_body().into_reader();
        // ureq saw only a minimal head. The connection has left the real one here.
        let head = lock(&self.origin.exchange).head.take();
        Ok((head.ok_or(PermanentError::NotHttp)?, reader))
    }
}

impl Request<'_, '_> {
    fn head(&self) -> Result<http::Request<()>, PermanentError> {
        let without_login = &self.url[Position::BeforeHost..Position::AfterQuery];
        let uri = format!("{}://{without_login}", self.url.scheme());
        let mut headers = self.headers.clone();
        let codings = HeaderValue::from_static("gzip, deflate");
        headers.entry(ACCEPT_ENCODING).or_insert(codings);
        match self.payload {
            Payload::None => {}
            Payload::Bytes(bytes) => _ = headers.insert(CONTENT_LENGTH, bytes.len().into()),
            Payload::Stream(_, length) => _ = headers.insert(CONTENT_LENGTH, length.into()),
        }
        let mut head = http::Request::new(());
        *head.uri_mut() = uri.try_into().map_err(|_| PermanentError::UnsendableUrl)?;
        *head.method_mut() = self.method.clone();
        *head.headers_mut() = headers;
        Ok(head)
    }

    /// ureq's output buffer must hold the longest line of the request whole.
    fn longest_line(&self) -> Result<usize, PermanentError> {
        let headers = self
            .headers
            .iter()
            .map(|(name, value)| name.as_str().len() + value.len());
        let longest_header = headers.max().unwrap_or(0);
        if longest_header > MAX_LINE_BYTES {
            return Err(PermanentError::RequestTooLong);
        }
        Ok(longest_header.max(self.url[..Position::AfterQuery].len()) + LINE_OVERHEAD)
    }
}

impl Response {
    /// A header's values, joined with `, `.
    pub fn header(&self, name: &HeaderName) -> Option<String> {
        let values = self.headers.get_all(name).iter();
        let values: Vec<_> = values
            .map(|value| String::from_utf8_lossy(value.as_bytes()))
            .collect();
        (!values.is_empty()).then(|| values.join(", "))
    }

    /// Where a redirect leads; `None` for any other response, and for a redirect that names no
    /// place.
    pub fn redirect(&self, from: &Url) -> Option<Result<Url, Error>> {
        if !matches!(self.status, 301..=303 | 307 | 308) {
            return None;
        }
        let location = self.headers.get(LOCATION)?.as_bytes();
        let escaped = percent_encoding::percent_encode(location, percent_encoding::CONTROLS);
        Some(match from.join(&escaped.to_string()) {
            Ok(url) if Host::of(&url).is_some() => Ok(url),
            _ => Err(PermanentError::RedirectLeavesHttp.into()),
        })
    }

    /// Reads an unwanted body to its end, so that its connection can be kept, unless it is long or
    /// slow.
    pub fn discard(self) {
        if let Some(session) = &self.body.session {
            lock(&session.origin.exchange).must_not_wait = true;
        }
        let _ = io::copy(&mut self.body.take(MAX_DISCARDED_BYTES), &mut io::sink());
    }
}

impl Body {
    /// Whether the server marks its end, so that a body which is cut off shows as such.
    pub fn has_marked_end(&self) -> bool {
        self.framing != Framing::UntilClose
    }
}

impl Read for Body {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.reader
            .read(buffer)
            .map_err(|error| Error::from(error).into())
    }
}

impl Drop for Body {
    fn drop(&mut self) {
        if let Some(session) = self.session.take() {
            self.idle.keep(session);
        }
    }
}
