//! What the hub answers, and which status each error gets.

use crate::base::cancel::lock;
use crate::base::clock;
use crate::fleet::hub::{Error, store};
use crate::fleet::queue::JobError;
use crate::net;
use serde::Serialize;
use std::io::{self, BufWriter, Read, Write};
use std::sync::Mutex;
use std::time::{Duration, Instant};

const BUFFER_BYTES: u64 = 64 * 1024;
const ALWAYS: &str = "Cache-Control: no-store\r\nX-Content-Type-Options: nosniff\r\n\
    Referrer-Policy: no-referrer\r\n\
    Content-Security-Policy: default-src 'none'; script-src 'self'; style-src 'self'; \
    connect-src 'self'; img-src 'self' data:; base-uri 'none'; form-action 'none'; \
    frame-ancestors 'none'; require-trusted-types-for 'script'\r\n";

type WriteBody = Box<dyn FnOnce(&mut dyn Write) -> io::Result<()>>;

pub struct Reply {
    status: u16,
    content_type: &'static str,
    /// The methods that the path takes, for a 405.
    allow: Option<String>,
    body: WriteBody,
    /// Without one, the body goes in chunks.
    length: Option<u64>,
}

/// A request that is not granted: its status, and the reason for the client.
#[derive(Debug)]
pub struct Rejection {
    pub status: u16,
    pub message: String,
}

pub type Answer<T = Reply> = Result<T, Rejection>;

impl Rejection {
    pub fn new(status: u16, message: impl ToString) -> Rejection {
        let message = message.to_string();
        Rejection { status, message }
    }
}

impl Reply {
    pub fn json(status: u16, value: &impl Serialize) -> Reply {
        let mut bytes = match serde_json::to_vec(value) {
            Ok(bytes) => bytes,
            Err(error) => {
                return Rejection::new(500, format!("cannot write the answer: {error}")).into();
            }
        };
        bytes.push(b'\n');
        Reply {
            status,
            ..Reply::bytes("application/json", bytes)
        }
    }

    pub fn bytes(content_type: &'static str, bytes: impl AsRef<[u8]> + 'static) -> Reply {
        let length = bytes.as_ref().len() as u64;
        Reply::written(content_type, Some(length), move |out| {
            out.write_all(bytes.as_ref())
        })
    }

    /// JSON that is streamed from the store.
    pub fn stored((mut json, length): (Box<dyn Read>, u64)) -> Reply {
        let copy = move |out: &mut dyn Write| match io::copy(&mut json, out)? {
            copied if copied == length => Ok(()),
            _ => Err(io::ErrorKind::UnexpectedEof.into()),
        };
        Reply::written("application/json", Some(length), copy)
    }

    pub fn written(
        content_type: &'static str,
        length: Option<u64>,
        write: impl FnOnce(&mut dyn Write) -> io::Result<()> + 'static,
    ) -> Reply {
        Reply {
            status: 200,
            content_type,
            allow: None,
            body: Box::new(write),
            length,
        }
    }

    /// The length of what `write` writes.
    pub fn measure(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<u64> {
        let mut counter = Counter(0);
        write(&mut counter)?;
        Ok(counter.0)
    }

    pub fn wrong_method(mut methods: Vec<&str>) -> Reply {
        let rejection = Rejection::new(405, format!("this route takes {}", methods.join(" or ")));
        if methods.contains(&"GET") {
            methods.push("HEAD");
        }
        Reply {
            allow: Some(methods.join(", ")),
            ..rejection.into()
        }
    }

    /// After a 5xx the connection is closed, which makes room for another client.
    pub fn ends_connection(&self) -> bool {
        self.status >= 500
    }

    pub fn write(self, out: &mut dyn Write, stays_open: bool, has_body: bool) -> io::Result<()> {
        let Reply {
            status,
            content_type,
            length,
            ..
        } = self;
        let code = net::http::StatusCode::from_u16(status).ok();
        let reason = code
            .and_then(|code| code.canonical_reason())
            .unwrap_or_default();
        let date = clock::for_http(clock::now());
        let capacity = length.map_or(BUFFER_BYTES, |length| BUFFER_BYTES.min(length + 1024));
        let mut out = BufWriter::with_capacity(capacity as usize, out);
        write!(
            out,
            "HTTP/1.1 {status} {reason}\r\nDate: {date}\r\n{ALWAYS}"
        )?;
        write!(out, "Content-Type: {content_type}\r\n")?;
        match length {
            Some(length) => write!(out, "Content-Length: {length}\r\n")?,
            None => out.write_all(b"Transfer-Encoding: chunked\r\n")?,
        }
        match status {
            401 => out.write_all(b"WWW-Authenticate: Bearer\r\n")?,
            503 => out.write_all(b"Retry-After: 1\r\n")?,
            _ => {}
        }
        if let Some(methods) = &self.allow {
            write!(out, "Allow: {methods}\r\n")?;
        }
        if !stays_open {
            out.write_all(b"Connection: close\r\n")?;
        }
        out.write_all(b"\r\n")?;
        match length {
            _ if !has_body => {}
            Some(_) => (self.body)(&mut out)?,
            None => {
                let mut chunks = BufWriter::with_capacity(capacity as usize, Chunks(&mut out));
                (self.body)(&mut chunks)?;
                chunks.flush()?;
                drop(chunks);
                // Only a body that is whole gets its end.
                out.write_all(b"0\r\n\r\n")?;
            }
        }
        out.flush()
    }
}

/// Sends each write as a chunk.
struct Chunks<W>(W);

impl<W: Write> Write for Chunks<W> {
    fn write(&mut self, data: &[u8]) -> io::Result<usize> {
        if !data.is_empty() {
            write!(self.0, "{:x}\r\n", data.len())?;
            self.0.write_all(data)?;
            self.0.write_all(b"\r\n")?;
        }
        Ok(data.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

struct Counter(u64);

impl Write for Counter {
    fn write(&mut self, data: &[u8]) -> io::Result<usize> {
        self.0 += data.len() as u64;
        Ok(data.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl From<Rejection> for Reply {
    fn from(rejection: Rejection) -> Reply {
        Reply::json(
            rejection.status,
            &serde_json::json!({"error": rejection.message}),
        )
    }
}

impl From<Error> for Rejection {
    fn from(error: Error) -> Rejection {
        let status = match error {
            Error::Store(error) => return error.into(),
            Error::Job(JobError::Unknown { .. }) | Error::NoAccount { .. } | Error::NoRequest => {
                404
            }
            Error::InviteUnusable => 401,
            Error::Job(_)
            | Error::NameTaken { .. }
            | Error::KeyReused { .. }
            | Error::NoDevices
            | Error::UnlistableHost
            | Error::RefusedByMachine { .. }
            | Error::HasFullAccess { .. }
            | Error::AllowedByAdministrator { .. } => 409,
        };
        Rejection::new(status, error)
    }
}

impl From<JobError> for Rejection {
    fn from(error: JobError) -> Rejection {
        Error::from(error).into()
    }
}

/// The cause goes only to the log, as it names paths and servers.
impl From<store::Error> for Rejection {
    fn from(error: store::Error) -> Rejection {
        let (status, message) = match &error {
            store::Error::Unreachable { .. } => {
                (503, "cannot reach its database; try again shortly".into())
            }
            store::Error::Busy { .. } | store::Error::Conflict => {
                (503, "is too busy; try again shortly".into())
            }
            store::Error::Disk(error) if error.kind() == io::ErrorKind::StorageFull => (
                503,
                "has a full disk; removing ended jobs makes room".into(),
            ),
            store::Error::Disk(error) => (
                503,
                format!("cannot use its disk ({}); its log says more", error.kind()),
            ),
            _ => (
                500,
                "got an error from its database; its log says more".into(),
            ),
        };
        log_cause(error.to_string());
        Rejection::new(status, format!("the hub {message}"))
    }
}

impl From<io::Error> for Rejection {
    fn from(error: io::Error) -> Rejection {
        store::Error::from(error).into()
    }
}

/// While a store is away, every poll of a fleet fails alike, so one cause is logged only so often.
fn log_cause(cause: String) {
    static LAST: Mutex<Option<(String, Instant)>> = Mutex::new(None);
    let mut last = lock(&LAST);
    let is_repeat =
        |(said, at): &(String, Instant)| *said == cause && at.elapsed() < Duration::from_secs(10);
    if !last.as_ref().is_some_and(is_repeat) {
        log::error!("{cause}");
        *last = Some((cause, Instant::now()));
    }
}
