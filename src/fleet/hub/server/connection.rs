//! Serves HTTP/1.1 on one connection, with a time limit on every step that a client could drag out.
//! Routing is left to `routes`.

use super::incoming::{Incoming, TimedStream};
use super::reply::{Rejection, Reply};
use super::routes;
use super::state::Hub;
use crate::base::cancel::{Cancel, POLL, lock};
use crate::base::panics;
use crate::net::server::{self, Head};
use crate::net::{self, MaybeTlsStream, TimeLimit};
use std::io::{self, BufRead, BufReader};
use std::net::{IpAddr, TcpStream};
use std::time::Duration;

/// Outlasts a balancer's usual minute, so that the balancer is the one to close.
const IDLE_TIME: Duration = Duration::from_secs(75);
/// For a TLS handshake, and for a request's head once it has begun.
const HEAD_TIME: Duration = Duration::from_secs(10);
const LINGER_TIME: Duration = Duration::from_secs(2);
/// The read buffer is just large enough for a poll, as each of thousands of connections has one.
/// Large reads bypass it.
const BUFFER_BYTES: usize = 2048;
/// How often all idle connections together may wake. Thousands that each woke every [`POLL`] would
/// take the whole CPU.
const IDLE_WAKES_A_SECOND: f64 = 4000.0;

struct Connection<'a> {
    hub: &'a Hub,
    number: u64,
    /// False for a connection beyond the limit, which is only told 503.
    is_admitted: bool,
    cancel: Cancel,
}

pub fn serve(hub: &Hub, stream: TcpStream, number: u64, is_admitted: bool) {
    let connection = Connection {
        hub,
        number,
        is_admitted,
        cancel: Cancel::default(),
    };
    // An error here is the client's own, and a panic is in the log already.
    let _ = panics::catch(|| connection.serve_requests(stream));
    lock(&hub.idle).remove(&number);
}

/// Closing with input unread would reset the connection, and the answer with it.
///
/// Inlined, the 8 KB on the stack of `io::copy` would cost 80 MB with 10,000 devices.
#[inline(never)]
fn close(mut reader: BufReader<TimedStream>) -> io::Result<()> {
    reader.get_mut().allow(LINGER_TIME);
    reader.get_mut().wire.finish_writing();
    io::copy(&mut reader, &mut io::sink())?;
    Ok(())
}

impl Connection<'_> {
    fn serve_requests(&self, stream: TcpStream) -> io::Result<()> {
        let address = stream.peer_addr()?.ip().to_canonical();
        self.mark_idle();
        let mut reader =
            BufReader::with_capacity(BUFFER_BYTES, TimedStream::new(self.open(stream)?));
        loop {
            reader
                .get_mut()
                .wire
                .set_poll_interval(self.wake_interval())?;
            reader.get_mut().allow(if self.is_admitted {
                IDLE_TIME
            } else {
                HEAD_TIME
            });
            if reader.fill_buf()?.is_empty() {
                return Ok(());
            }
            if !self.exchange(&mut reader, address)? {
                break;
            }
            self.mark_idle();
        }
        close(reader)
    }

    /// Like [`close`], it is not inlined, so that its large frame is not under every poll that waits.
    #[inline(never)]
    fn open(&self, stream: TcpStream) -> io::Result<MaybeTlsStream> {
        let wire = MaybeTlsStream::new(stream, TimeLimit::new(HEAD_TIME, &self.cancel))?;
        let Some(certificate) = &self.hub.certificate else {
            return Ok(wire);
        };
        let tls = rustls::ServerConnection::new(certificate.config());
        wire.secure(tls.map_err(io::Error::other)?)
    }

    fn wake_interval(&self) -> Duration {
        let connections = self.hub.connections.in_use() as f64;
        POLL.max(Duration::from_secs_f64(connections / IDLE_WAKES_A_SECOND))
    }

    fn mark_idle(&self) {
        if self.is_admitted {
            lock(&self.hub.idle).insert(self.number, self.cancel.clone());
        }
    }

    /// Answers one request, and says whether the connection may carry another.
    fn exchange(&self, reader: &mut BufReader<TimedStream>, address: IpAddr) -> io::Result<bool> {
        reader.get_mut().allow(HEAD_TIME);
        let head = server::read_head_bytes(reader);
        let was_evicted = self.is_admitted && lock(&self.hub.idle).remove(&self.number).is_none();
        let head = match head {
            _ if was_evicted => return Ok(false),
            Ok(None) => return Ok(false),
            Ok(Some(_)) if !self.is_admitted => {
                Err((503, "the hub has too many connections; try again shortly"))
            }
            Ok(Some(bytes)) => Head::parse(&bytes).and_then(|head| Ok((head.framing()?, head))),
            Err(_) => Err((408, "the request head must arrive within 10 seconds")),
        };
        let mut stays_open = false;
        let mut has_body = true;
        let reply = match head {
            Ok((framing, head)) => {
                let mut request = Incoming::new(head, framing, address, reader);
                let reply = self.answer(&mut request);
                stays_open = request.allows_another() && !reply.ends_connection();
                has_body = request.head.method != "HEAD";
                reply
            }
            Err((status, why)) => Rejection::new(status, why).into(),
        };
        reader.get_mut().allow_for_body();
        reply.write(reader.get_mut(), stays_open, has_body)?;
        Ok(stays_open)
    }

    fn answer(&self, request: &mut Incoming) -> Reply {
        let answer = panics::catch(|| routes::answer(self.hub, request));
        let rejection = match (answer, &request.failure) {
            (Ok(Ok(reply)), _) => return reply,
            (Err(panic), _) => Rejection::new(500, panic),
            (_, Some(net::Error::Timeout)) => {
                Rejection::new(408, "the body must arrive at 4 KB a second or more")
            }
            (_, Some(error)) => Rejection::new(400, format!("the body could not be read: {error}")),
            (Ok(Err(rejection)), None) => rejection,
        };
        rejection.into()
    }
}
