//! Copies bytes between a client and the server that it was allowed to reach, with a thread for
//! each direction. Whether it is allowed has been decided before.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{Shutdown, TcpStream};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use super::{RefusalMode, request};
use crate::net::http::StatusCode;
use crate::net::server::{Body, Framing, read_head_bytes};

pub const BUFFER_BYTES: usize = 64 * 1024;
/// How long a client may go on sending after its response has ended. Closing during an upload would
/// reset the connection, and the client would lose the response.
const LINGER: Duration = Duration::from_secs(2);

type Buffered<'a> = BufReader<&'a TcpStream>;

/// Confirms a CONNECT, and copies both ways until both directions have ended.
pub fn tunnel(mut from_client: Buffered, server: &TcpStream) -> io::Result<()> {
    let mut client = *from_client.get_ref();
    client.write_all(b"HTTP/1.1 200 Connection established\r\n\r\n")?;
    thread::scope(|scope| {
        thread::Builder::new().spawn_scoped(scope, || pump(&mut from_client, server))?;
        pump(&mut BufReader::with_capacity(BUFFER_BYTES, server), client);
        Ok(())
    })
}

/// Copies one direction of a tunnel. The end of the data is passed on as a half-close, so that the
/// other direction can finish. A failure closes both sockets.
fn pump(from: &mut Buffered, to: &TcpStream) {
    let passed = copy(from, to).and_then(|()| to.shutdown(Shutdown::Write));
    if passed.is_err() {
        let _ = from.get_ref().shutdown(Shutdown::Both);
        let _ = to.shutdown(Shutdown::Both);
    }
}

/// Relays the body of a plain http request whose head has been sent, and then its response.
pub fn exchange(
    mut from_client: Buffered,
    body: Framing,
    server: &TcpStream,
    refusal_mode: RefusalMode,
) -> io::Result<()> {
    let client = *from_client.get_ref();
    // Nothing is sent on this channel. It closes when the client has finished sending.
    let (sending, has_left) = mpsc::channel::<()>();
    let send = move || {
        if send_body(&mut from_client, body, server).is_err() {
            let _ = server.shutdown(Shutdown::Write);
        }
        // Anything after the body would be a second request that nobody has checked, so it is
        // discarded.
        let _ = io::copy(&mut from_client, &mut io::sink());
        let _ = server.shutdown(Shutdown::Write);
        drop(sending);
    };
    thread::scope(|scope| {
        thread::Builder::new().spawn_scoped(scope, send)?;
        let from_server = BufReader::with_capacity(BUFFER_BYTES, server);
        let returned = return_response(from_server, client, refusal_mode);
        let _ = server.shutdown(Shutdown::Both);
        let _ = client.shutdown(Shutdown::Write);
        let _ = has_left.recv_timeout(LINGER);
        let _ = client.shutdown(Shutdown::Read);
        returned
    })
}

/// Passes on any interim responses and then the final one.
fn return_response(
    mut from_server: Buffered,
    mut client: &TcpStream,
    refusal_mode: RefusalMode,
) -> io::Result<()> {
    let unusable = loop {
        let Ok(Some(written)) = read_head_bytes(&mut from_server) else {
            break "the server sent no usable HTTP response";
        };
        let head = match request::response(&written) {
            Some((..200, interim)) => {
                client.write_all(&interim)?;
                continue;
            }
            // The client would take it for our own challenge, and a site has no business sending
            // one.
            Some((407, _)) => break "the machine's own proxy refused its login",
            Some((_, head)) => head,
            // The client is a browser, which understands more malformed responses than we do.
            None if refusal_mode == RefusalMode::HangUp => written,
            None => break "the server sent no usable HTTP response",
        };
        client.write_all(&head)?;
        return copy(&mut from_server, client);
    };
    match refusal_mode {
        RefusalMode::Explain => client.write_all(own_response(502, unusable).as_bytes()),
        RefusalMode::HangUp => Ok(()),
    }
}

/// Passes on exactly one body. Chunks are framed anew, without extensions or trailers.
fn send_body(from: &mut impl BufRead, framing: Framing, mut to: impl Write) -> io::Result<()> {
    let mut body = BufReader::with_capacity(BUFFER_BYTES, Body::new(from, framing));
    if framing != Framing::Chunked {
        return copy(&mut body, to);
    }
    loop {
        let chunk = body.fill_buf()?;
        let length = chunk.len();
        to.write_all(&[format!("{length:x}\r\n").as_bytes(), chunk, b"\r\n"].concat())?;
        if length == 0 {
            return Ok(());
        }
        body.consume(length);
    }
}

/// Writes whatever has arrived at once, straight from the reader's buffer.
fn copy(from: &mut impl BufRead, mut to: impl Write) -> io::Result<()> {
    loop {
        let length = match from.fill_buf() {
            Ok([]) => return Ok(()),
            Ok(arrived) => to.write_all(arrived).map(|()| arrived.len())?,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => 0,
            Err(error) => return Err(error),
        };
        from.consume(length);
    }
}

/// A complete response from the proxy itself, with `reason` as its body.
pub fn own_response(status: u16, reason: &str) -> String {
    let phrase = StatusCode::from_u16(status)
        .ok()
        .and_then(|status| status.canonical_reason())
        .unwrap_or_default();
    let challenge = if status == 407 {
        "Proxy-Authenticate: Basic realm=\"si-agent\"\r\n"
    } else {
        ""
    };
    let body = format!("si-agent: {reason}\n");
    let headers = format!(
        "{challenge}Content-Type: text/plain; charset=utf-8\r\nContent-Length: {}",
        body.len()
    );
    format!("HTTP/1.1 {status} {phrase}\r\n{headers}\r\nConnection: close\r\n\r\n{body}")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sent(mut input: &[u8], body: Framing) -> Option<String> {
        let mut output = Vec::new();
        send_body(&mut input, body, &mut output)
            .ok()
            .map(|()| String::from_utf8(output).unwrap())
    }

    #[test]
    fn nothing_past_the_body_is_passed_on() {
        assert_eq!(
            sent(b"abGET http://b.example/", Framing::Length(2)).unwrap(),
            "ab"
        );
        let chunks =
            b"02;x=y\r\nab\r\nA\r\n0123456789\r\n0\r\nTrailer: 1\r\n\r\nGET http://b.example/";
        assert_eq!(
            sent(chunks, Framing::Chunked).unwrap(),
            "2\r\nab\r\na\r\n0123456789\r\n0\r\n\r\n"
        );
    }

    #[test]
    fn a_body_that_is_cut_off_or_badly_framed_fails() {
        assert_eq!(sent(b"a", Framing::Length(2)), None);
        for chunks in [
            "2\r\na",
            "1\r\nabc\r\n0\r\n\r\n",
            "zz\r\n",
            "1\na\n0\n\n",
            "",
        ] {
            assert_eq!(
                sent(chunks.as_bytes(), Framing::Chunked),
                None,
                "{chunks:?}"
            );
        }
    }
}
