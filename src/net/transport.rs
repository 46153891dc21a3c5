//! Plugs our dialing, TLS, cancellation and response normalizing into ureq, as its connector and
//! transport. The HTTP/1.1 protocol itself is left to ureq.

use super::header_case;
use super::normalize::{Head, Normalizer};
use super::tls::Trust;
use super::{Dialer, Error, MaybeTlsStream, TimeLimit};
use crate::base::cancel::{Cancel, lock};
use crate::rules::policy::{AddressSpace, Host};
use std::fmt;
use std::io::{self, Read, Write};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use ureq::unversioned::resolver::{ResolvedSocketAddrs, Resolver};
use ureq::unversioned::transport::{
    Buffers, ConnectionDetails, Connector, LazyBuffers, NextTimeout, Transport,
};

const INPUT_BYTES: usize = 64 * 1024;
/// ureq needs room for a whole line of the request, so a longer one gets a buffer of its own.
const OUTPUT_BYTES: usize = 16 * 1024;

/// What all the connections of one client share.
#[derive(Debug)]
pub struct ClientShared {
    pub dialer: Dialer,
    pub trust: Trust,
    pub cancel: Cancel,
    /// Buffers that no connection is using. Hundreds of connections may be idle, so a connection
    /// holds buffers only during an exchange.
    pub spare_buffers: Mutex<Vec<LazyBuffers>>,
}

/// Makes the connections to one origin, which carry one exchange at a time.
#[derive(Clone, Debug)]
pub struct Origin {
    pub shared: Arc<ClientShared>,
    pub host: Host,
    pub port: u16,
    pub secure: bool,
    /// Who has led to its requests. Two initiators share no connection, since its address was judged
    /// for one of them.
    pub initiator: AddressSpace,
    /// Where its latest connection leads.
    pub space: Arc<Mutex<AddressSpace>>,
    pub exchange: Arc<Mutex<Exchange>>,
}

/// State that the client and the connection share for the current exchange, because ureq has no way
/// to pass it between them.
#[derive(Debug, Default)]
pub struct Exchange {
    /// Header names as they are to be sent.
    pub spellings: Vec<String>,
    pub longest_line: usize,
    /// Makes a read fail as soon as it would have to wait. ureq cannot shorten a timeout once set.
    pub must_not_wait: bool,
    /// The exchange has dialed or has received bytes. If not, a failure means only that a kept
    /// connection had gone stale.
    pub is_live: bool,
    /// The response's real head, once it has arrived.
    pub head: Option<Head>,
}

impl Connector for Origin {
    type Out = Connection;

    fn connect(
        &self,
        details: &ConnectionDetails,
        _: Option<()>,
    ) -> Result<Option<Connection>, ureq::Error> {
        lock(&self.exchange).is_live = true;
        let limit = TimeLimit {
            deadline: deadline(details.timeout),
            cancel: self.shared.cancel.clone(),
        };
        let (mut stream, is_forwarded) = self.open(limit).map_err(io::Error::from)?;
        // A server may refuse a body without reading it, and ureq looks for an answer only after
        // sending it all.
        stream.ignore_hang_up_on_write();
        Ok(Some(Connection {
            origin: self.clone(),
            stream,
            is_forwarded,
            buffers: None,
            next_output: Output::RequestLine,
            normalizer: Normalizer::default(),
            normalized: Vec::new(),
        }))
    }
}

impl Origin {
    /// The connection, and whether it leads to a proxy that forwards plain http.
    fn open(&self, limit: TimeLimit) -> Result<(MaybeTlsStream, bool), Error> {
        let dialer = Dialer {
            initiator: self.initiator,
            ..self.shared.dialer.clone()
        };
        let (host, port) = (&self.host, self.port);
        let stream = match self.secure {
            true => dialer.tunnel(host, port, &limit)?,
            false => dialer.plain(host, port, &limit)?.0,
        };
        let has_proxy = dialer.proxies.choose(self.secure, host, port)?.is_some();
        *lock(&self.space) = match has_proxy {
            true => AddressSpace::of_host(host),
            false => AddressSpace::of(stream.peer_addr()?.ip()),
        };
        let stream = MaybeTlsStream::new(stream, limit)?;
        if self.secure {
            return Ok((self.shared.trust.secure(stream, host)?, false));
        }
        Ok((stream, has_proxy))
    }

    fn buffers(&self) -> LazyBuffers {
        let longest_line = lock(&self.exchange).longest_line;
        if longest_line > OUTPUT_BYTES {
            return LazyBuffers::new(INPUT_BYTES, longest_line);
        }
        let spare = lock(&self.shared.spare_buffers).pop();
        spare.unwrap_or_else(|| LazyBuffers::new(INPUT_BYTES, OUTPUT_BYTES))
    }

    /// Turns `GET /path` into `GET http://host/path`, the form that a proxy needs. ureq itself
    /// would tunnel plain http instead.
    fn with_whole_url(&self, request: &[u8]) -> Vec<u8> {
        let origin = match self.port {
            80 => format!("http://{}", self.host),
            port => format!("http://{}:{port}", self.host),
        };
        let (method, rest) = request.split_at(memchr::memchr(b'/', request).unwrap_or(0));
        [method, origin.as_bytes(), rest].concat()
    }
}

/// Resolves nothing. The dialer looks names up, so that it connects to the very address that it
/// checked against the allowlist.
impl Resolver for Origin {
    fn resolve(
        &self,
        _: &ureq::http::Uri,
        _: &ureq::config::Config,
        _: NextTimeout,
    ) -> Result<ResolvedSocketAddrs, ureq::Error> {
        Ok(self.empty())
    }
}

/// One connection, as ureq reads and writes it.
pub struct Connection {
    origin: Origin,
    stream: MaybeTlsStream,
    /// It leads to a proxy that forwards plain http.
    is_forwarded: bool,
    /// `None` while the connection is idle.
    buffers: Option<LazyBuffers>,
    next_output: Output,
    normalizer: Normalizer,
    /// Output of the normalizer that ureq has not read yet.
    normalized: Vec<u8>,
}

/// The part of the request that ureq writes next.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Output {
    RequestLine,
    Headers,
    Body,
}

impl Transport for Connection {
    fn buffers(&mut self) -> &mut dyn Buffers {
        self.buffers.get_or_insert_with(|| self.origin.buffers())
    }

    fn transmit_output(&mut self, amount: usize, timeout: NextTimeout) -> Result<(), ureq::Error> {
        self.stream.set_deadline(deadline(timeout));
        let buffers = self.buffers.get_or_insert_with(|| self.origin.buffers());
        let output = &mut buffers.output()[..amount];
        let starts_request = self.next_output == Output::RequestLine;
        if starts_request {
            self.normalizer = Normalizer::default();
        }
        if self.next_output != Output::Body {
            let spellings = &mut lock(&self.origin.exchange).spellings;
            let head_has_ended = header_case::apply_case(output, spellings);
            self.next_output = if head_has_ended {
                Output::Body
            } else {
                Output::Headers
            };
        }
        if starts_request && self.is_forwarded {
            self.stream.write_all(&self.origin.with_whole_url(output))?;
        } else {
            self.stream.write_all(output)?;
        }
        Ok(self.stream.flush()?)
    }

    fn await_input(&mut self, timeout: NextTimeout) -> Result<bool, ureq::Error> {
        self.next_output = Output::RequestLine;
        self.stream.set_deadline(deadline(timeout));
        // Wrapped, because ureq takes a reset for the proper end of a body that has no length.
        let amount = self.receive().map_err(io::Error::from)?;
        self.buffers().input_appended(amount);
        Ok(amount > 0)
    }

    /// Whether the connection can carry another request. ureq asks only between exchanges, so this
    /// is also the moment to give back the buffers.
    fn is_open(&mut self) -> bool {
        let has_stray_bytes = !std::mem::take(&mut self.normalized).is_empty();
        if let Some(mut idle) = self.buffers.take() {
            if !idle.input().is_empty() {
                return false;
            }
            if idle.output().len() == OUTPUT_BYTES {
                lock(&self.origin.shared.spare_buffers).push(idle);
            }
        }
        !has_stray_bytes && self.stream.is_quiet()
    }

    fn is_tls(&self) -> bool {
        !matches!(self.stream, MaybeTlsStream::Plain(_))
    }
}

impl Connection {
    /// Fills ureq's buffer with the next normalized bytes, and returns how many. 0 means the end.
    fn receive(&mut self) -> Result<usize, Error> {
        let buffers = self.buffers.get_or_insert_with(|| self.origin.buffers());
        let room = buffers.input_append_buf();
        while self.normalized.is_empty() {
            if lock(&self.origin.exchange).must_not_wait && self.stream.is_quiet() {
                return Err(Error::Timeout);
            }
            let amount = self.stream.read(room)?;
            if self.normalizer.is_done() {
                return Ok(amount);
            }
            let mut exchange = lock(&self.origin.exchange);
            exchange.is_live |= amount > 0;
            match amount {
                0 => self.normalizer.close(&mut self.normalized),
                _ => self
                    .normalizer
                    .feed(&room[..amount], &mut self.normalized)?,
            }
            if let Some(head) = self.normalizer.take_head() {
                exchange.head = Some(head);
            }
            if amount == 0 {
                break;
            }
        }
        let amount = self.normalized.as_slice().read(room)?;
        self.normalized.drain(..amount);
        Ok(amount)
    }
}

impl fmt::Debug for Connection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Connection")
    }
}

/// Every request carries a timeout; the cap only keeps ureq's "never" from overflowing.
fn deadline(timeout: NextTimeout) -> Instant {
    Instant::now() + (*timeout.after).min(Duration::from_secs(3600))
}
