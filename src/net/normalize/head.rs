//! Parses a response's head as leniently as browsers do. It refuses only what is not HTTP, and an
//! ambiguous `Content-Length`.

use crate::net::PermanentError;
use crate::net::http::header::{CONNECTION, CONTENT_LENGTH, LOCATION, TRANSFER_ENCODING};
use crate::net::http::{HeaderMap, HeaderName, HeaderValue};
use std::io::Write;

#[derive(Debug)]
pub struct Head {
    pub status: u16,
    pub headers: HeaderMap,
    pub framing: Framing,
    /// Whether the connection may carry another request.
    is_keep_alive: bool,
}

/// Where a body ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Framing {
    Length(u64),
    Chunked,
    UntilClose,
}

impl Head {
    pub(super) fn parse(bytes: &[u8]) -> Result<Head, PermanentError> {
        let mut lines = bytes.split(|&byte| byte == b'\n');
        let (is_http_1_0, status) =
            status_line(lines.next().unwrap_or_default()).ok_or(PermanentError::NotHttp)?;
        let (headers, are_clean) = headers(lines);

        let length = length(&headers)?;
        let is_chunked = has_word(&headers, &TRANSFER_ENCODING, b"chunked");
        let framing = match length {
            _ if matches!(status, 100..200 | 204 | 304) => Framing::Length(0),
            _ if is_chunked && !is_http_1_0 => Framing::Chunked,
            Some(length) => Framing::Length(length),
            None => Framing::UntilClose,
        };
        // Where a server contradicts itself, stray bytes could be taken for the next response.
        let is_consistent = is_chunked == (framing == Framing::Chunked)
            && length.is_none_or(|length| framing == Framing::Length(length));
        let is_offered = !has_word(&headers, &CONNECTION, b"close")
            && (!is_http_1_0 || has_word(&headers, &CONNECTION, b"keep-alive"));
        Ok(Head {
            status,
            headers,
            framing,
            is_keep_alive: is_offered && is_consistent && are_clean,
        })
    }

    /// Whether this is a 1xx response, after which the final one is still to come.
    pub(super) fn is_interim(&self) -> bool {
        self.status < 200 && self.status != 101
    }

    /// Whether the response is usable although the server closed before the end of the head.
    pub(super) fn is_whole_without_a_body(&self) -> bool {
        let is_redirect = (300..400).contains(&self.status) && self.headers.contains_key(LOCATION);
        !self.is_interim() && (is_redirect || self.framing == Framing::Length(0))
    }

    /// Writes what ureq must know to find the end of the body.
    pub(super) fn write_strictly(&self, out: &mut Vec<u8>) {
        let _ = write!(out, "HTTP/1.1 {} -\r\n", self.status);
        match self.framing {
            Framing::Length(length) => _ = write!(out, "content-length: {length}\r\n"),
            Framing::Chunked => out.extend_from_slice(b"transfer-encoding: chunked\r\n"),
            Framing::UntilClose => {}
        }
        if !self.is_keep_alive {
            out.extend_from_slice(b"connection: close\r\n");
        }
        out.extend_from_slice(b"\r\n");
    }
}

/// Whether it is HTTP/1.0, and the status.
fn status_line(line: &[u8]) -> Option<(bool, u16)> {
    let mut words = line
        .split(u8::is_ascii_whitespace)
        .filter(|word| !word.is_empty());
    let is_http_1_0 = words.next()?.eq_ignore_ascii_case(b"HTTP/1.0");
    let status = leading_number(words.next()?)?;
    (100..=999)
        .contains(&status)
        .then_some((is_http_1_0, status as u16))
}

/// The headers, and whether every line was as it should be.
fn headers<'a>(lines: impl Iterator<Item = &'a [u8]>) -> (HeaderMap, bool) {
    let mut headers = HeaderMap::new();
    let mut are_clean = true;
    let mut lines = lines
        .filter(|line| !matches!(line, [] | [b'\r']))
        .peekable();
    while let Some(line) = lines.next() {
        let mut parts = line.splitn(2, |&byte| byte == b':');
        let name = parts.next().unwrap_or_default();
        let mut value = parts.next().map(|value| value.trim_ascii().to_vec());
        while let Some(fold) = lines.next_if(|line| is_continuation(line)) {
            are_clean = false;
            if let Some(value) = &mut value {
                value.push(b' ');
                value.extend_from_slice(fold.trim_ascii());
            }
        }
        are_clean &= name == name.trim_ascii();
        let name = HeaderName::from_bytes(name.trim_ascii()).ok();
        let appended = name
            .zip(value.and_then(header_value))
            .map(|(name, value)| headers.try_append(name, value));
        are_clean &= matches!(appended, Some(Ok(_)));
    }
    (headers, are_clean)
}

/// An indented line continues the header before it.
fn is_continuation(line: &[u8]) -> bool {
    line.starts_with(b" ") || line.starts_with(b"\t")
}

/// Control characters, which no value may hold, become spaces.
fn header_value(mut value: Vec<u8>) -> Option<HeaderValue> {
    for byte in &mut value {
        if byte.is_ascii_control() && *byte != b'\t' {
            *byte = b' ';
        }
    }
    HeaderValue::from_bytes(value.trim_ascii()).ok()
}

/// `None` if there is no length, or only one that browsers disregard, such as `12;` or one of
/// twenty digits.
fn length(headers: &HeaderMap) -> Result<Option<u64>, PermanentError> {
    let mut lengths = words(headers, &CONTENT_LENGTH).map(|word| {
        let is_number = word.iter().all(u8::is_ascii_digit);
        leading_number(word).filter(|_| is_number).ok_or(word)
    });
    let Some(first) = lengths.next() else {
        return Ok(None);
    };
    match first {
        _ if lengths.any(|other| other != first) => Err(PermanentError::AmbiguousLength),
        Ok(length) => Ok(Some(length)),
        Err([b'0'..=b'9' | b'+', ..]) => Ok(None),
        Err(_) => Err(PermanentError::AmbiguousLength),
    }
}

fn leading_number(word: &[u8]) -> Option<u64> {
    let digits = word.split(|byte| !byte.is_ascii_digit()).next()?;
    std::str::from_utf8(digits).ok()?.parse().ok()
}

fn has_word(headers: &HeaderMap, name: &HeaderName, wanted: &[u8]) -> bool {
    words(headers, name).any(|word| word.eq_ignore_ascii_case(wanted))
}

/// What stands between the commas of all the headers of this name.
fn words<'a>(
    headers: &'a HeaderMap,
    name: &HeaderName,
) -> impl Iterator<Item = &'a [u8]> + use<'a> {
    let values = headers.get_all(name).into_iter();
    let words = values.flat_map(|value| value.as_bytes().split(|&byte| byte == b','));
    words
        .map(<[u8]>::trim_ascii)
        .filter(|word| !word.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn head(lines: &str) -> Result<Head, PermanentError> {
        Head::parse(format!("HTTP/1.1 200 OK\r\n{lines}\r\n\r\n").as_bytes())
    }

    #[test]
    fn sloppy_lines_are_mended_or_dropped_and_end_the_connection() {
        let head =
            head("A : 1\r\nB:\r\n\t2\r\n 3\r\nno colon\r\n folded\r\nC D: 4\r\nE: 5\x016").unwrap();
        let found: Vec<_> = head
            .headers
            .iter()
            .map(|(name, value)| format!("{name}={value:?}"))
            .collect();
        assert_eq!(found, [r#"a="1""#, r#"b="2 3""#, r#"e="5 6""#]);
        assert!(!head.is_keep_alive);
    }

    #[test]
    fn a_length_must_be_beyond_doubt() {
        for (lines, expected) in [
            (
                "Content-Length: 5, 05\r\nContent-Length: 5",
                Some((Framing::Length(5), true)),
            ),
            (
                "Content-Length: 5\r\nTransfer-Encoding: chunked",
                Some((Framing::Chunked, false)),
            ),
            ("Content-Length: 5\r\nContent-Length: 6", None),
            ("Content-Length: 5\r\nContent-Length : 6", None),
            ("Content-Length: 5, 6", None),
            ("Content-Length: -5", None),
        ] {
            let found = head(lines)
                .ok()
                .map(|head| (head.framing, head.is_keep_alive));
            assert_eq!(found, expected, "{lines}");
        }
    }
}
