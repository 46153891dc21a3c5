//! A request whose body is read as it arrives, and the deadlines that keep a slow client from
//! holding a connection.

use crate::net::server::{Body, Framing, Head};
use crate::net::{self, MaybeTlsStream};
use std::io::{self, BufReader, Read, Write};
use std::net::IpAddr;
use std::time::{Duration, Instant};

/// A body, in either direction, may stall this long and must average this rate.
const STALL_TIME: Duration = Duration::from_secs(20);
const MIN_BYTES_A_SECOND: f64 = 4096.0;

/// A request whose body is still on the wire.
pub struct Incoming<'a> {
    pub head: Head,
    pub framing: Framing,
    pub address: IpAddr,
    /// Why its body could not be read. Whoever was reading may take that for a failure of its own.
    pub failure: Option<net::Error>,
    body: Body<&'a mut BufReader<TimedStream>>,
    expects_continue: bool,
}

impl<'a> Incoming<'a> {
    pub fn new(
        head: Head,
        framing: Framing,
        address: IpAddr,
        reader: &'a mut BufReader<TimedStream>,
    ) -> Incoming<'a> {
        reader.get_mut().allow_for_body();
        Incoming {
            expects_continue: says(&head, "expect", "100-continue"),
            head,
            framing,
            address,
            failure: None,
            body: Body::new(reader, framing),
        }
    }

    pub fn path(&self) -> &str {
        self.head.target.split('?').next().unwrap_or_default()
    }

    /// The names and values of the query, in order.
    pub fn parameters(&self) -> url::form_urlencoded::Parse<'_> {
        let query = self
            .head
            .target
            .split_once('?')
            .map_or("", |(_, query)| query);
        url::form_urlencoded::parse(query.as_bytes())
    }

    /// A query parameter. An empty one counts as absent.
    pub fn parameter(&self, name: &str) -> Option<String> {
        let (_, value) = self
            .parameters()
            .find(|(key, value)| key == name && !value.is_empty())?;
        Some(value.into_owned())
    }

    pub fn token(&self) -> Option<&str> {
        let (scheme, token) = self.head.header("authorization")?.split_once(' ')?;
        scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
    }

    /// Whether the client is still there, for a request that has been waiting.
    pub fn is_connected(&mut self) -> bool {
        self.body.source().get_mut().wire.is_quiet()
    }

    /// Whether another request may follow it on its connection.
    pub fn allows_another(&self) -> bool {
        let closes = self.head.is_http_1_0 || says(&self.head, "connection", "close");
        !closes && self.body.is_finished()
    }

    fn read_body(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if std::mem::take(&mut self.expects_continue) {
            let out = self.body.source().get_mut();
            out.write_all(b"HTTP/1.1 100 Continue\r\n\r\n")?;
            out.flush()?;
        }
        self.body.read(buffer)
    }
}

fn says(head: &Head, name: &str, word: &str) -> bool {
    let value = head.header(name);
    value.is_some_and(|value| value.eq_ignore_ascii_case(word))
}

impl Read for Incoming<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.read_body(buffer).map_err(|error| {
            let error = net::Error::from(error);
            let copy = io::Error::other(error.to_string());
            self.failure = Some(error);
            copy
        })
    }
}

/// A connection with a deadline. While a body is under way, each byte that moves extends the
/// deadline.
pub struct TimedStream {
    pub wire: MaybeTlsStream,
    earns_time: bool,
    deadline: Instant,
    last_moved: Instant,
}

impl TimedStream {
    pub fn new(wire: MaybeTlsStream) -> TimedStream {
        TimedStream {
            wire,
            earns_time: false,
            deadline: Instant::now(),
            last_moved: Instant::now(),
        }
    }

    pub fn allow(&mut self, time: Duration) {
        self.earns_time = false;
        self.set_deadline(Instant::now() + time);
    }

    pub fn allow_for_body(&mut self) {
        self.earns_time = true;
        self.last_moved = Instant::now();
        self.set_deadline(Instant::now() + STALL_TIME);
    }

    fn set_deadline(&mut self, deadline: Instant) {
        self.deadline = deadline;
        self.wire.set_deadline(deadline);
    }

    /// Extends the deadline by the time that the hub itself took to store the last bytes, or to
    /// make the next.
    fn discount_own_time(&mut self) {
        if self.earns_time {
            self.set_deadline(self.deadline + self.last_moved.elapsed());
        }
    }

    fn note_moved(&mut self, bytes: usize) {
        self.last_moved = Instant::now();
        if self.earns_time {
            let earned = self.deadline + Duration::from_secs_f64(bytes as f64 / MIN_BYTES_A_SECOND);
            self.set_deadline(earned.min(Instant::now() + STALL_TIME));
        }
    }
}

impl Read for TimedStream {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.discount_own_time();
        let bytes = self.wire.read(buffer)?;
        self.note_moved(bytes);
        Ok(bytes)
    }
}

impl Write for TimedStream {
    fn write(&mut self, data: &[u8]) -> io::Result<usize> {
        self.discount_own_time();
        let bytes = self.wire.write(data)?;
        self.note_moved(bytes);
        Ok(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.wire.flush()
    }
}
