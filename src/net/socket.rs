//! A connection, plain or TLS, on which every read and write ends at a deadline or a cancel. Both
//! the client and the hub's server use it. It knows nothing of HTTP.

use super::Error;
use crate::base::Halt;
use crate::base::cancel::{Cancel, POLL};
use crate::sys::socket_timeouts::{self, Direction};
use rustls::{ClientConnection, ServerConnection, StreamOwned};
use std::io::{self, ErrorKind, Read, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};

/// When to give up: at the deadline, or as soon as the job is stopped.
#[derive(Clone, Debug)]
pub struct TimeLimit {
    pub deadline: Instant,
    pub cancel: Cancel,
}

impl TimeLimit {
    pub fn new(time: Duration, cancel: &Cancel) -> TimeLimit {
        TimeLimit {
            deadline: Instant::now() + time,
            cancel: cancel.clone(),
        }
    }

    /// The time left. Fails if the deadline has passed or the job is stopped.
    pub fn left(&self) -> Result<Duration, Error> {
        self.cancel.check().map_err(Halt::Stopped)?;
        self.deadline
            .checked_duration_since(Instant::now())
            .filter(|left| !left.is_zero())
            .ok_or(Error::Timeout)
    }
}

/// A TCP stream that keeps to a [`TimeLimit`].
pub struct Socket {
    stream: TcpStream,
    limit: TimeLimit,
    ignores_hang_up: bool,
}

impl Socket {
    fn send(
        &mut self,
        length: usize,
        call: impl FnMut(&mut TcpStream) -> io::Result<usize>,
    ) -> io::Result<usize> {
        let hang_ups = [
            ErrorKind::BrokenPipe,
            ErrorKind::ConnectionReset,
            ErrorKind::ConnectionAborted,
        ];
        match self.retry_until_deadline(Direction::Write, call) {
            Err(error) if self.ignores_hang_up && hang_ups.contains(&error.kind()) => Ok(length),
            other => other,
        }
    }

    /// Repeats `call` while it would block. Each try waits only briefly, so the limit is checked
    /// often.
    fn retry_until_deadline<T>(
        &mut self,
        direction: Direction,
        mut call: impl FnMut(&mut TcpStream) -> io::Result<T>,
    ) -> io::Result<T> {
        loop {
            self.limit.left()?;
            match call(&mut self.stream) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {
                    socket_timeouts::before_retry(&self.stream, direction, POLL)?;
                }
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                other => return other,
            }
        }
    }
}

impl Read for Socket {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.retry_until_deadline(Direction::Read, |stream| stream.read(buffer))
    }
}

impl Write for Socket {
    fn write(&mut self, data: &[u8]) -> io::Result<usize> {
        self.send(data.len(), |stream| stream.write(data))
    }

    fn write_vectored(&mut self, parts: &[io::IoSlice<'_>]) -> io::Result<usize> {
        self.send(parts.iter().map(|part| part.len()).sum(), |stream| {
            stream.write_vectored(parts)
        })
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub enum MaybeTlsStream {
    Plain(Socket),
    TlsClient(Box<StreamOwned<ClientConnection, Socket>>),
    TlsServer(Box<StreamOwned<ServerConnection, Socket>>),
}

pub trait Stream: Read + Write {}

impl<T: Read + Write> Stream for T {}

impl MaybeTlsStream {
    pub fn new(stream: TcpStream, limit: TimeLimit) -> io::Result<MaybeTlsStream> {
        stream.set_nodelay(true)?;
        socket_timeouts::begin(&stream, POLL)?;
        Ok(MaybeTlsStream::Plain(Socket {
            stream,
            limit,
            ignores_hang_up: false,
        }))
    }

    /// Puts TLS on a plain connection, and finishes the handshake.
    pub fn secure(self, connection: impl Into<rustls::Connection>) -> io::Result<MaybeTlsStream> {
        let MaybeTlsStream::Plain(mut socket) = self else {
            return Err(io::Error::other("the connection already has TLS"));
        };
        let mut connection = connection.into();
        while connection.is_handshaking() {
            connection.complete_io(&mut socket)?;
        }
        Ok(match connection {
            rustls::Connection::Client(client) => {
                MaybeTlsStream::TlsClient(Box::new(StreamOwned::new(client, socket)))
            }
            rustls::Connection::Server(server) => {
                MaybeTlsStream::TlsServer(Box::new(StreamOwned::new(server, socket)))
            }
        })
    }

    pub fn set_deadline(&mut self, deadline: Instant) {
        self.socket().limit.deadline = deadline;
    }

    /// Sets how long a read may block before it checks its deadline and its cancel. The default is
    /// [`POLL`].
    pub fn set_poll_interval(&mut self, interval: Duration) -> io::Result<()> {
        self.socket().stream.set_read_timeout(Some(interval))
    }

    /// Makes writes succeed, and go nowhere, once the other end has closed. What it sent before
    /// closing can then still be read.
    pub fn ignore_hang_up_on_write(&mut self) {
        self.socket().ignores_hang_up = true;
    }

    /// Tells the other end that nothing more will come.
    pub fn finish_writing(&mut self) {
        if let MaybeTlsStream::TlsServer(tls) = self {
            tls.conn.send_close_notify();
        }
        let _ = (
            self.flush(),
            self.socket().stream.shutdown(std::net::Shutdown::Write),
        );
    }

    /// Whether the other end has neither closed nor sent anything. It does not wait.
    pub fn is_quiet(&mut self) -> bool {
        let peeked = socket_timeouts::peek_now(&self.socket().stream);
        peeked.is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
    }

    fn socket(&mut self) -> &mut Socket {
        match self {
            MaybeTlsStream::Plain(socket) => socket,
            MaybeTlsStream::TlsClient(tls) => &mut tls.sock,
            MaybeTlsStream::TlsServer(tls) => &mut tls.sock,
        }
    }

    fn stream(&mut self) -> &mut dyn Stream {
        match self {
            MaybeTlsStream::Plain(socket) => socket,
            MaybeTlsStream::TlsClient(tls) => tls.as_mut(),
            MaybeTlsStream::TlsServer(tls) => tls.as_mut(),
        }
    }
}

impl Read for MaybeTlsStream {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.stream().read(buffer) {
            // Many servers close without telling TLS; the protocol above knows whether its message
            // is whole.
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => Ok(0),
            other => other,
        }
    }
}

impl Write for MaybeTlsStream {
    fn write(&mut self, data: &[u8]) -> io::Result<usize> {
        self.stream().write(data)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.stream().flush()
    }
}
