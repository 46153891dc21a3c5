//! A blocking PostgreSQL connection: sign-in, prepared statements sent in batches, and notifications.

use super::certificate::Certificate;
use super::sign_in::{Privacy, SignIn};
use super::statement::{Row, Statement};
use super::target::{Server, SslMode, Target};
use crate::base::cancel::Cancel;
use crate::net::{self, Dialer, MaybeTlsStream, TimeLimit};
use bytes::BytesMut;
use fallible_iterator::FallibleIterator;
use postgres_protocol::IsNull;
use postgres_protocol::message::backend::{ErrorFields, Message};
use postgres_protocol::message::frontend;
use rustls::ClientConfig;
use std::collections::HashMap;
use std::fmt;
use std::io::{self, Read, Write};
use std::sync::Arc;
use std::time::{Duration, Instant};

/// A later release knows by this name that it must not migrate the tables yet.
pub const APPLICATION_NAME: &str = concat!("si-agent ", env!("CARGO_PKG_VERSION"));
pub const ANSWER_TIME: Duration = Duration::from_secs(30);
/// A connection that takes longer to show that it is alive is replaced.
pub const PING_TIME: Duration = Duration::from_secs(2);
/// Far above our largest row, a part of 256 KB.
const MAX_MESSAGE_BYTES: usize = 16 << 20;
/// Every query here has an index made for it. Plans are kept, and one made while a table was empty would scan it for good.
const SESSION: &str = "SET enable_seqscan = off; SET enable_bitmapscan = off; \
    SET enable_sort = off; SET jit = off; SET plan_cache_mode = force_generic_plan; \
    SET idle_in_transaction_session_timeout = '30s'; SET default_transaction_isolation = 'read committed'";

/// An error that the server reported. It travels inside an `io::Error`.
#[derive(Debug, Default)]
pub struct ServerError {
    /// The SQLSTATE.
    pub code: String,
    pub message: String,
}

pub struct Connection {
    socket: DatabaseSocket,
    input: BytesMut,
    /// Not on the stack, where each of thousands of threads would keep a copy.
    buffer: Vec<u8>,
    /// The SQL of each prepared statement, and its name.
    prepared: HashMap<String, String>,
    pub answer_time: Duration,
    /// Whether the server last said that no transaction is open, with nothing sent since.
    is_idle: bool,
    /// The process that the greeting named. A pooler makes this number up.
    greeted_by: i32,
    awaits_pong: bool,
}

enum DatabaseSocket {
    Tcp(MaybeTlsStream),
    #[cfg(unix)]
    Unix(std::os::unix::net::UnixStream),
}

impl Connection {
    pub fn open(target: &Target, tls: &Arc<ClientConfig>) -> io::Result<Connection> {
        let mut connection = Connection::sign_in(target, tls)?;
        connection.configure()?;
        Ok(connection)
    }

    /// Opens a connection, and sets nothing on it.
    pub fn sign_in(target: &Target, tls: &Arc<ClientConfig>) -> io::Result<Connection> {
        let socket = DatabaseSocket::open(target, tls)?;
        let mut sign_in = SignIn::new(target, socket.privacy(target));
        let mut connection = Connection {
            socket,
            input: BytesMut::new(),
            buffer: vec![0; 16 * 1024],
            prepared: HashMap::new(),
            answer_time: ANSWER_TIME,
            is_idle: false,
            greeted_by: 0,
            awaits_pong: false,
        };
        let own = [
            ("user", &*target.user),
            ("database", &target.database),
            ("client_encoding", "UTF8"),
            ("application_name", APPLICATION_NAME),
        ];
        let given = target
            .parameters
            .iter()
            .map(|(key, value)| (key.as_str(), value.as_str()));
        connection.send(|out| frontend::startup_message(own.into_iter().chain(given), out))?;
        loop {
            let mut reply = BytesMut::new();
            let is_done = match connection.receive(ANSWER_TIME)? {
                Message::ErrorResponse(body) => return Err(server_error(body.fields())),
                message => sign_in.answer(message, &mut reply)?,
            };
            if is_done {
                break;
            }
            connection.transmit(&reply)?;
        }
        connection.answers()?;
        Ok(connection)
    }

    pub fn configure(&mut self) -> io::Result<()> {
        self.script(SESSION)
    }

    /// Whether a pooler shares the server's sessions among its clients. That shows in a session
    /// that changes between two transactions, or that a second client gets too.
    pub fn is_shared(&mut self, target: &Target, tls: &Arc<ClientConfig>) -> io::Result<bool> {
        let own = self.server_process()?;
        if own == self.greeted_by.to_string() {
            return Ok(false);
        }
        let mut other = Connection::sign_in(target, tls)?;
        other.script("BEGIN")?;
        let is_shared = other.server_process()? == own || self.server_process()? != own;
        other.script("ROLLBACK")?;
        Ok(is_shared)
    }

    fn server_process(&mut self) -> io::Result<String> {
        self.send(|out| frontend::query("SELECT pg_backend_pid()", out))?;
        let rows = self.answers()?;
        let row = rows.first().ok_or(io::ErrorKind::InvalidData)?;
        Ok(row.text(0))
    }

    /// Makes the next exchange begin with a ping. The server may have restarted, and a firewall may
    /// have dropped the connection without a word to either end, which only asking shows. The ping
    /// travels with the statements, and is answered before they run, however slow they are.
    pub fn ping_first(&mut self) {
        self.awaits_pong = true;
    }

    /// After a failure, whether the connection was dead before it.
    pub fn has_missed_ping(&self) -> bool {
        self.awaits_pong
    }

    /// Runs SQL that has no parameters.
    pub fn script(&mut self, sql: &str) -> io::Result<()> {
        self.send(|out| frontend::query(sql, out))?;
        self.answers().map(drop)
    }

    /// Runs statements in one round trip, and gives all their rows. Outside `BEGIN` they are one transaction.
    /// After an error the connection is not used again.
    pub fn run(&mut self, statements: &[Statement]) -> io::Result<Vec<Row>> {
        let mut batch = self.new_batch();
        for Statement { sql, parameters } in statements {
            if !self.prepared.contains_key(&**sql) {
                let name = format!("s{}", self.prepared.len());
                frontend::parse(&name, sql, [], &mut batch)?;
                self.prepared.insert(sql.to_string(), name);
            }
            let name = &self.prepared[&**sql];
            let write = |value: &Vec<u8>, out: &mut BytesMut| {
                out.extend_from_slice(value);
                Ok(IsNull::No)
            };
            frontend::bind("", name, [1], parameters, write, [1], &mut batch)
                .map_err(|_| io::Error::other("a value is too large"))?;
            frontend::execute("", 0, &mut batch)?;
        }
        frontend::sync(&mut batch);
        self.transmit(&batch)?;
        self.answers()
    }

    /// The next notification's payload, or `None` if `time` passes first.
    pub fn notification(&mut self, time: Duration) -> io::Result<Option<String>> {
        loop {
            match self.receive(time) {
                Ok(Message::NotificationResponse(body)) => {
                    return Ok(Some(body.message()?.to_owned()));
                }
                Ok(Message::ErrorResponse(body)) => return Err(server_error(body.fields())),
                Ok(_) => {}
                Err(error) if error.kind() == io::ErrorKind::TimedOut => return Ok(None),
                Err(error) => return Err(error),
            }
        }
    }

    pub fn is_idle(&self) -> bool {
        self.is_idle
    }

    fn answers(&mut self) -> io::Result<Vec<Row>> {
        if self.awaits_pong {
            let Message::ReadyForQuery(_) = self.receive(PING_TIME)? else {
                return Err(io::ErrorKind::ConnectionAborted.into());
            };
            self.awaits_pong = false;
        }
        let mut rows = Vec::new();
        loop {
            match self.receive(self.answer_time)? {
                Message::DataRow(row) => {
                    let value = |range: Option<_>| Ok(row.buffer()[range.unwrap_or(0..0)].to_vec());
                    rows.push(Row(row.ranges().map(value).collect()?));
                }
                Message::ErrorResponse(body) => return Err(server_error(body.fields())),
                Message::BackendKeyData(body) => self.greeted_by = body.process_id(),
                Message::ReadyForQuery(body) => {
                    self.is_idle = body.status() == b'I';
                    return Ok(rows);
                }
                _ => {}
            }
        }
    }

    fn new_batch(&self) -> BytesMut {
        let mut batch = BytesMut::new();
        if self.awaits_pong {
            frontend::sync(&mut batch);
        }
        batch
    }

    fn send(&mut self, write: impl FnOnce(&mut BytesMut) -> io::Result<()>) -> io::Result<()> {
        let mut message = self.new_batch();
        write(&mut message)?;
        self.transmit(&message)
    }

    fn transmit(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.is_idle = false;
        let time = if self.awaits_pong {
            PING_TIME
        } else {
            ANSWER_TIME
        };
        let stream = self.socket.within(time)?;
        stream.write_all(bytes).and_then(|()| stream.flush())
    }

    fn receive(&mut self, time: Duration) -> io::Result<Message> {
        loop {
            // Checked first, because the parser reserves whatever length a message claims.
            if self
                .input
                .get(1..)
                .and_then(<[u8]>::first_chunk)
                .is_some_and(|&length| u32::from_be_bytes(length) as usize > MAX_MESSAGE_BYTES)
            {
                return Err(io::Error::other("the answer is not PostgreSQL's"));
            }
            if let Some(message) = Message::parse(&mut self.input)? {
                return Ok(message);
            }
            match self.socket.within(time)?.read(&mut self.buffer) {
                Ok(0) => return Err(io::Error::other("it closed the connection")),
                Ok(amount) => self.input.extend_from_slice(&self.buffer[..amount]),
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                    return Err(io::ErrorKind::TimedOut.into());
                }
                Err(error) => match net::Error::from(error) {
                    net::Error::Timeout => return Err(io::ErrorKind::TimedOut.into()),
                    other => return Err(other.into()),
                },
            }
        }
    }
}

impl DatabaseSocket {
    fn open(target: &Target, tls: &Arc<ClientConfig>) -> io::Result<DatabaseSocket> {
        let host = match &target.server {
            Server::Host(host) => host,
            #[cfg(unix)]
            Server::Socket(folder) => {
                return std::os::unix::net::UnixStream::connect(
                    folder.join(format!(".s.PGSQL.{}", target.port)),
                )
                .map(DatabaseSocket::Unix);
            }
            #[cfg(not(unix))]
            Server::Socket(_) => {
                return Err(io::Error::other("this system has no Unix sockets"));
            }
        };
        let limit = TimeLimit::new(target.connect_time, &Cancel::default());
        let mut wire =
            MaybeTlsStream::new(Dialer::default().tunnel(host, target.port, &limit)?, limit)?;
        if target.ssl_mode == SslMode::Disable {
            return Ok(DatabaseSocket::Tcp(wire));
        }
        let (mut request, mut answer) = (BytesMut::new(), [0]);
        frontend::ssl_request(&mut request);
        // Exactly one byte: anything more would have been slipped in before TLS.
        wire.write_all(&request)
            .and_then(|()| wire.read_exact(&mut answer))?;
        match &answer {
            b"S" => match net::tls::connect(wire, tls.clone(), host) {
                Ok(secured) => Ok(DatabaseSocket::Tcp(secured)),
                Err(net::Error::Timeout) => Err(net::Error::Timeout.into()),
                Err(error) => Err(tls_refusal(target, error)),
            },
            b"N" if target.ssl_mode == SslMode::Prefer => Ok(DatabaseSocket::Tcp(wire)),
            b"N" => Err(tls_refusal(
                target,
                "it does not offer TLS, which sslmode requires",
            )),
            _ => Err(io::Error::other("the answer is not PostgreSQL's")),
        }
    }

    fn privacy(&self, target: &Target) -> Privacy {
        match (self, &target.server) {
            (DatabaseSocket::Tcp(MaybeTlsStream::TlsClient(tls)), _) => {
                let certificate = tls.conn.peer_certificates().and_then(<[_]>::first);
                let certificate = certificate.and_then(|der| Certificate::parse(der).ok());
                Privacy::Tls(certificate.and_then(|it| it.end_point_hash()))
            }
            (_, Server::Host(host)) if !host.is_loopback() => Privacy::None,
            _ => Privacy::SameMachine,
        }
    }

    fn within(&mut self, time: Duration) -> io::Result<&mut dyn net::Stream> {
        match self {
            DatabaseSocket::Tcp(wire) => {
                wire.set_deadline(Instant::now() + time);
                Ok(wire)
            }
            #[cfg(unix)]
            DatabaseSocket::Unix(stream) => {
                stream.set_read_timeout(Some(time))?;
                stream.set_write_timeout(Some(time)).map(|()| stream as _)
            }
        }
    }
}

/// Someone who never chose `verify-full` must learn where it comes from, and how to lift it.
fn tls_refusal(target: &Target, cause: impl fmt::Display) -> io::Error {
    if !target.is_default_ssl_mode || target.ssl_mode != SslMode::VerifyFull {
        return io::Error::other(cause.to_string());
    }
    io::Error::other(format!(
        "{cause}. A database on another machine needs sslmode=verify-full by default: name its \
         authority's file with sslrootcert= in the URL, or add sslmode=prefer to check nothing"
    ))
}

fn server_error(mut fields: ErrorFields) -> io::Error {
    let mut error = ServerError::default();
    while let Ok(Some(field)) = fields.next() {
        let text = String::from_utf8_lossy(field.value_bytes()).into_owned();
        match field.type_() {
            b'C' => error.code = text,
            b'M' => error.message = text,
            _ => {}
        }
    }
    io::Error::other(error)
}

impl fmt::Display for ServerError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for ServerError {}

#[cfg(test)]
mod tests {
    use super::*;
    use std::net::TcpListener;

    #[test]
    fn a_server_without_tls_gets_no_login_by_default_and_the_refusal_names_the_cure() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        // The mode is that of another machine, while the test stays on loopback.
        let mut target = Target::parse("postgres://ann:secret@db.example/hub").unwrap();
        target.server = Target::parse("postgres://ann@127.0.0.1").unwrap().server;
        target.port = listener.local_addr().unwrap().port();
        let server = std::thread::spawn(move || {
            let (mut stream, _) = listener.accept().unwrap();
            stream.read_exact(&mut [0; 8]).unwrap();
            stream.write_all(b"N").unwrap();
            io::read_to_string(stream).unwrap()
        });
        let tls = super::super::tls::config(&target, &net::tls::Trust::default()).unwrap();
        let refusal = Connection::open(&target, &tls).err().unwrap().to_string();
        assert!(refusal.contains("add sslmode=prefer"), "{refusal}");
        assert_eq!(server.join().unwrap(), "");
    }
}
