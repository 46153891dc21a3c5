//! Strict parsing of the HTTP requests that the hub and the filtering proxy receive: the head, and
//! the framing of the body. Sockets, routes and responses are left to those servers.

use std::io::{self, BufRead, Read};

pub const MAX_HEAD_BYTES: usize = 32 * 1024;
const MAX_HEADERS: usize = 100;

#[derive(Debug)]
pub struct Head {
    pub method: String,
    pub target: String,
    pub is_http_1_0: bool,
    pub headers: Vec<(String, Vec<u8>)>,
}

/// How a request's body is delimited.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Framing {
    Length(u64),
    Chunked,
}

/// A status and a reason with which to turn a request away.
pub type Refusal = (u16, &'static str);

const NOT_HTTP: Refusal = (400, "this is not an HTTP/1.1 request");

/// Reads a head, and nothing after it. `None` if the connection closed first. A head over the limit
/// is returned cut short, and then fails to parse.
pub fn read_head_bytes(reader: &mut impl BufRead) -> io::Result<Option<Vec<u8>>> {
    let mut head = Vec::new();
    let mut reader = reader.take(MAX_HEAD_BYTES as u64);
    while !(head.ends_with(b"\n\r\n") || head.ends_with(b"\n\n") || reader.limit() == 0) {
        if reader.read_until(b'\n', &mut head)? == 0 {
            return Ok(None);
        }
    }
    Ok(Some(head))
}

impl Head {
    pub fn parse(bytes: &[u8]) -> Result<Head, Refusal> {
        let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
        let mut request = httparse::Request::new(&mut headers);
        match request.parse(bytes) {
            Ok(httparse::Status::Complete(_)) => {}
            Ok(httparse::Status::Partial) | Err(httparse::Error::TooManyHeaders) => {
                return Err((431, "a request head may have at most 32 KB and 100 headers"));
            }
            Err(_) => return Err(NOT_HTTP),
        }
        let headers = request.headers.iter();
        let headers = headers.map(|header| (header.name.to_owned(), header.value.to_vec()));
        Ok(Head {
            method: request.method.ok_or(NOT_HTTP)?.to_owned(),
            target: request.path.ok_or(NOT_HTTP)?.to_owned(),
            is_http_1_0: request.version == Some(0),
            headers: headers.collect(),
        })
    }

    /// The first header of this name, if it is text.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.all(name)
            .next()
            .and_then(|value| std::str::from_utf8(value).ok())
    }

    /// Refuses whatever two parties could read differently, which is how requests get smuggled.
    pub fn framing(&self) -> Result<Framing, Refusal> {
        let lengths: Vec<_> = self.all("content-length").collect();
        let codings: Vec<_> = self.all("transfer-encoding").collect();
        let framing = match (&lengths[..], &codings[..]) {
            ([], []) => Some(Framing::Length(0)),
            ([length], []) => parse_length(length).map(Framing::Length),
            ([], [coding]) if coding.eq_ignore_ascii_case(b"chunked") => Some(Framing::Chunked),
            _ => None,
        };
        framing.ok_or((
            400,
            "give either one Content-Length or Transfer-Encoding: chunked",
        ))
    }

    fn all(&self, name: &str) -> impl Iterator<Item = &[u8]> {
        self.headers
            .iter()
            .filter(move |(key, _)| key.eq_ignore_ascii_case(name))
            .map(|(_, value)| &value[..])
    }
}

/// Digits only. Rust's own parser would also take a leading `+`.
fn parse_length(digits: &[u8]) -> Option<u64> {
    let text = std::str::from_utf8(digits).ok()?;
    if text.starts_with('+') {
        return None;
    }
    text.parse().ok()
}

/// A request's body without its framing. It ends where the next request starts, and a body that is
/// cut off is an error.
pub struct Body<R> {
    reader: R,
    /// Bytes left of the body, or of the current chunk.
    left: u64,
    more_chunks: bool,
}

impl<R: BufRead> Body<R> {
    pub fn new(reader: R, framing: Framing) -> Body<R> {
        match framing {
            Framing::Length(left) => Body {
                reader,
                left,
                more_chunks: false,
            },
            Framing::Chunked => Body {
                reader,
                left: 0,
                more_chunks: true,
            },
        }
    }

    pub fn source(&mut self) -> &mut R {
        &mut self.reader
    }

    pub fn is_finished(&self) -> bool {
        self.left == 0 && !self.more_chunks
    }

    fn line(&mut self) -> io::Result<Vec<u8>> {
        let mut line = Vec::new();
        self.reader
            .by_ref()
            .take(1024)
            .read_until(b'\n', &mut line)?;
        if line.ends_with(b"\r\n") {
            Ok(line)
        } else {
            Err(bad_chunk())
        }
    }

    /// Reads the size of the next chunk. After the last chunk it skips the trailers.
    fn next_chunk(&mut self) -> io::Result<()> {
        let line = self.line()?;
        match httparse::parse_chunk_size(&line) {
            Ok(httparse::Status::Complete((_, size))) if line[0].is_ascii_hexdigit() => {
                self.left = size
            }
            _ => return Err(bad_chunk()),
        }
        if self.left > 0 {
            return Ok(());
        }
        for _trailer in 0..MAX_HEADERS {
            if self.line()? == b"\r\n" {
                self.more_chunks = false;
                return Ok(());
            }
        }
        Err(bad_chunk())
    }
}

impl<R: BufRead> Read for Body<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.left == 0 && self.more_chunks {
            self.next_chunk()?;
        }
        if self.left == 0 || buffer.is_empty() {
            return Ok(0);
        }
        let amount = self.reader.by_ref().take(self.left).read(buffer)?;
        if amount == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        self.left -= amount as u64;
        if self.left == 0 && self.more_chunks && self.line()? != b"\r\n" {
            return Err(bad_chunk());
        }
        Ok(amount)
    }
}

fn bad_chunk() -> io::Error {
    io::Error::new(
        io::ErrorKind::InvalidData,
        "the body's chunks are malformed",
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    fn request(mut bytes: &[u8]) -> Result<(String, &[u8]), u16> {
        let head = Head::parse(&read_head_bytes(&mut bytes).unwrap().ok_or(0u16)?)
            .map_err(|refusal| refusal.0)?;
        let body = io::read_to_string(Body::new(
            &mut bytes,
            head.framing().map_err(|refusal| refusal.0)?,
        ));
        Ok((body.map_err(|_| 0u16)?, bytes))
    }

    #[test]
    fn a_body_ends_where_the_next_request_starts() {
        for bytes in [
            &b"POST / HTTP/1.1\r\ncontent-length: 3\r\n\r\nabcNEXT"[..],
            b"POST / HTTP/1.1\r\nTransfer-Encoding: Chunked\r\n\r\n1;x\r\na\r\n2\r\nbc\r\n0\r\nT: 1\r\n\r\nNEXT",
        ] {
            assert_eq!(request(bytes), Ok(("abc".into(), &b"NEXT"[..])));
        }
    }

    #[test]
    fn ambiguous_oversized_and_cut_off_requests_are_refused() {
        let long = format!(
            "GET / HTTP/1.1\r\nA: {}\r\n\r\n",
            "a".repeat(MAX_HEAD_BYTES)
        );
        for (text, status) in [
            (
                "POST / HTTP/1.1\r\nContent-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n",
                400,
            ),
            ("POST / HTTP/1.1\r\nContent-Length: +1\r\n\r\na", 400),
            ("hello\r\n\r\n", 400),
            (&long, 431),
            ("POST / HTTP/1.1\r\nContent-Length: 9\r\n\r\nabc", 0),
            (
                "POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n1\r\nab\r\n0\r\n\r\n",
                0,
            ),
        ] {
            assert_eq!(request(text.as_bytes()), Err(status), "{:.60}", text);
        }
    }
}
