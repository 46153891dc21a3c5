//! Parses a client's request to the proxy, and rewrites the heads that are passed on. Pure: bytes
//! in, bytes out.
//!
//! A forwarded request is written afresh from what was parsed, so the next server cannot read
//! another host or another length into it than the ones that were judged.

use httparse::{EMPTY_HEADER, Status};
use url::Url;

use crate::net::Proxy;
use crate::net::server::{Framing, Head, Refusal};
use crate::rules::policy::{AllowlistEntry, Host};

const MAX_RESPONSE_HEADERS: usize = 256;
/// Headers that concern one connection only.
const HOP_HEADERS: [&str; 5] = [
    "connection",
    "proxy-connection",
    "keep-alive",
    "proxy-authorization",
    "upgrade",
];

#[derive(Debug, PartialEq, Eq)]
pub struct Request {
    pub host: Host,
    pub port: u16,
    /// The value of `Proxy-Authorization`.
    pub login: Option<String>,
    /// `None` for CONNECT.
    pub forward: Option<Forward>,
}

/// A plain http request.
#[derive(Debug, PartialEq, Eq)]
pub struct Forward {
    method: String,
    authority: String,
    path: String,
    minor_version: u8,
    headers: Vec<u8>,
    pub body: Framing,
}

/// Reads a whole request head. The refusal's reason is for the command's author.
pub fn parse(bytes: &[u8]) -> Result<Request, Refusal> {
    let head = Head::parse(bytes)?;
    let target = &head.target;
    let login = head.header("proxy-authorization").map(str::to_owned);
    if head.method == "CONNECT" {
        let has_port = target
            .rsplit_once(':')
            .is_some_and(|(_, port)| port.parse::<u16>().is_ok());
        let (host, port) = destination(target)
            .filter(|_| has_port)
            .ok_or((400, "CONNECT takes HOST:PORT"))?;
        return Ok(Request {
            host,
            port,
            login,
            forward: None,
        });
    }

    let rest = match target.split_once("://") {
        Some((scheme, rest)) if scheme.eq_ignore_ascii_case("http") => rest,
        _ => {
            return Err((
                400,
                "this is a proxy: ask for a whole http:// URL, or use CONNECT for https",
            ));
        }
    };
    let (authority, path) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
    let (host, port) = destination(authority).ok_or((400, "the URL has no usable host"))?;
    let forward = Forward {
        authority: if port == 80 {
            host.to_string()
        } else {
            format!("{host}:{port}")
        },
        path: if path.starts_with('/') {
            path.into()
        } else {
            format!("/{path}")
        },
        headers: end_to_end(
            head.headers
                .iter()
                .map(|(name, value)| (&name[..], &value[..])),
            "host",
        ),
        body: head.framing()?,
        minor_version: (!head.is_http_1_0).into(),
        method: head.method,
    };
    // An HTTP/1.0 server would take the chunks for whatever comes next.
    if head.is_http_1_0 && forward.body == Framing::Chunked {
        return Err((400, "HTTP/1.0 has no chunks"));
    }
    Ok(Request {
        host,
        port,
        login,
        forward: Some(forward),
    })
}

impl Forward {
    /// The head for the site itself, or for the machine's own proxy.
    pub fn head(&self, via: Option<&Proxy>) -> Vec<u8> {
        let Self {
            method,
            authority,
            path,
            minor_version,
            ..
        } = self;
        let origin = if via.is_some() {
            format!("http://{authority}")
        } else {
            String::new()
        };
        let login = via.and_then(Proxy::authorization);
        let login = login
            .map(|login| format!("Proxy-Authorization: {login}\r\n"))
            .unwrap_or_default();
        let start = format!(
            "{method} {origin}{path} HTTP/1.{minor_version}\r\nHost: {authority}\r\n{login}"
        );
        [start.as_bytes(), &self.headers].concat()
    }
}

/// A response's status, and its head as the client gets it. `None` if it is not HTTP.
pub fn response(head: &[u8]) -> Option<(u16, Vec<u8>)> {
    let mut headers = [EMPTY_HEADER; MAX_RESPONSE_HEADERS];
    let mut parsed = httparse::Response::new(&mut headers);
    let mut lenient = httparse::ParserConfig::default();
    lenient
        .allow_spaces_after_header_name_in_responses(true)
        .ignore_invalid_headers_in_responses(true);
    lenient
        .parse_response(&mut parsed, head)
        .ok()
        .filter(Status::is_complete)?;
    let status = parsed.code?;
    if status < 200 {
        return Some((status, head.to_vec()));
    }
    let start = format!("HTTP/1.{} {status} {}\r\n", parsed.version?, parsed.reason?);
    let headers = parsed
        .headers
        .iter()
        .map(|header| (header.name, header.value));
    Some((
        status,
        [
            start.into_bytes(),
            end_to_end(headers, "proxy-authenticate"),
        ]
        .concat(),
    ))
}

/// Parses `host:port`. `None` unless it names exactly one valid host.
fn destination(authority: &str) -> Option<(Host, u16)> {
    let url = Url::parse(&format!("http://{authority}/"))
        .ok()
        .filter(|url| url.path() == "/")?;
    let (host, port) =
        Host::of(&url).filter(|_| url.query().is_none() && url.fragment().is_none())?;
    // A refused host is filed for approval as an allowlist entry. A command must not be able to
    // file a wildcard such as `*.com` that way.
    let name = host.to_string();
    let is_one_host = name.len() <= Host::MAX_BYTES
        && AllowlistEntry::parse(&name).is_ok_and(|entry| !entry.subdomains);
    is_one_host.then_some((host, port))
}

/// Writes the headers, without the hop-by-hop ones and `omitted`, and ends the head. It adds
/// `Connection: close`, so that every request needs a new connection and is checked.
fn end_to_end<'a>(headers: impl Iterator<Item = (&'a str, &'a [u8])>, omitted: &str) -> Vec<u8> {
    let mut lines = Vec::new();
    for (name, value) in headers {
        let mut dropped = HOP_HEADERS.iter().chain([&omitted]);
        if !dropped.any(|dropped| name.eq_ignore_ascii_case(dropped)) {
            lines.extend([name.as_bytes(), b": ", value, b"\r\n"].concat());
        }
    }
    lines.extend_from_slice(b"Connection: close\r\n\r\n");
    lines
}

#[cfg(test)]
mod tests {
    use super::*;

    fn next_proxy() -> Proxy {
        Proxy::parse("http://a:b@proxy.example:3128").unwrap()
    }

    fn request(line: &str, headers: &str) -> Result<Request, Refusal> {
        parse(format!("{line} HTTP/1.1\r\n{headers}\r\n").as_bytes())
    }

    #[test]
    fn the_host_is_read_in_its_one_spelling() {
        for (line, host, port) in [
            ("CONNECT A.Example.:443", "a.example", 443),
            ("CONNECT a.example:80", "a.example", 80),
            ("CONNECT [::ffff:127.0.0.2]:22", "127.0.0.2", 22),
            ("GET HTTP://0x7f.2/", "127.0.0.2", 80),
            ("GET http://a.example@b.example:81?c", "b.example", 81),
            ("GET http://a.example#@b.example/", "a.example", 80),
        ] {
            let request = request(line, "Host: other.example\r\n").unwrap();
            assert_eq!(
                (request.host.to_string().as_str(), request.port),
                (host, port),
                "{line}"
            );
        }
    }

    #[test]
    fn what_two_servers_could_read_differently_is_refused() {
        let long = format!("CONNECT {}example:443", "a.".repeat(130));
        for line in [
            "GET /",
            "GET https://a.example/",
            "GET http:///a.example",
            "GET http://a.example\\@b.example/",
            "CONNECT a.example",
            "CONNECT a.example/b:443",
            "CONNECT a.example?:443",
            "CONNECT *.example:443",
            &long,
        ] {
            assert!(request(line, "").is_err(), "{line}");
        }
        for headers in [
            "Content-Length: 1\r\nContent-Length: 2\r\n",
            "Content-Length: +1\r\n",
            "Content-Length: 1\r\nTransfer-Encoding: chunked\r\n",
            "Transfer-Encoding: gzip\r\n",
            "Transfer-Encoding : chunked\r\n",
        ] {
            assert!(
                request("POST http://a.example/", headers).is_err(),
                "{headers}"
            );
        }
    }

    #[test]
    fn a_forwarded_head_names_the_judged_host_and_loses_what_was_meant_for_the_proxy() {
        let headers = "Host: b.example\r\nProxy-Authorization: ours\r\nConnection: keep-alive\r\nContent-Length: 2\r\n";
        let request = request("PUT http://a.example:81/x/../%2f?q", headers).unwrap();
        let forward = request.forward.unwrap();
        let rest = "Content-Length: 2\r\nConnection: close\r\n\r\n";
        assert_eq!(
            (request.login.unwrap(), forward.body),
            ("ours".into(), Framing::Length(2))
        );
        assert_eq!(
            forward.head(None),
            format!("PUT /x/../%2f?q HTTP/1.1\r\nHost: a.example:81\r\n{rest}").as_bytes()
        );
        let start = "PUT http://a.example:81/x/../%2f?q HTTP/1.1\r\nHost: a.example:81\r\nProxy-Authorization: Basic YTpi";
        assert_eq!(
            forward.head(Some(&next_proxy())),
            format!("{start}\r\n{rest}").as_bytes()
        );
    }

    #[test]
    fn a_response_tells_the_command_not_to_reuse_the_connection() {
        let passed = response(b"HTTP/1.1 200 OK\r\nConnection: keep-alive\r\nA: b\r\n\r\n");
        assert_eq!(
            passed,
            Some((
                200,
                b"HTTP/1.1 200 OK\r\nA: b\r\nConnection: close\r\n\r\n".to_vec()
            ))
        );
        assert_eq!(response(b"SSH-2.0\r\n\r\n"), None);
    }

    #[test]
    fn whatever_is_forwarded_names_the_same_host_and_body_to_the_next_proxy() {
        let (mut random, mut forwarded) = (fastrand::Rng::with_seed(5), 0);
        for _ in 0..20_000 {
            let mut head =
                b"POST http://u@a.example:81/p?q HTTP/1.1\r\nHost: b\r\nContent-Length: 12\r\n\r\n"
                    .to_vec();
            for _ in 0..random.usize(1..4) {
                head.insert(
                    random.usize(..head.len()),
                    *random.choice(b"@:/\\#?[]%.* \t\r\n0a\xff").unwrap(),
                );
            }
            let Ok(Request {
                host,
                port,
                forward: Some(forward),
                ..
            }) = parse(&head)
            else {
                continue;
            };
            let next = parse(&forward.head(Some(&next_proxy()))).unwrap();
            assert_eq!(
                (next.host, next.port, next.forward.unwrap().body),
                (host, port, forward.body)
            );
            forwarded += 1;
        }
        assert!(forwarded > 1000);
    }
}
