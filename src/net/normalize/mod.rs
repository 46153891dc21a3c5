//! Rewrites a response as real servers send it into one that ureq's strict parser accepts. Pure:
//! bytes in, bytes out. Only responses come through here; requests to our own servers are parsed
//! strictly.
//!
//! ```text
//! Head --a length, or none--> Plain
//!   '---chunked--> Size --> Data --> DataEnd --> Size ... --0--> Trailers --> Ended
//! ```
//!
//! ureq gets a head of just the status and the framing. The real headers go round it.

mod head;

pub use head::{Framing, Head};

use super::PermanentError;
use std::io::Write;

/// curl's limit, which is above Chromium's.
const MAX_HEAD_BYTES: usize = 300 * 1024;
const MAX_CHUNK_LINE_BYTES: usize = 100 * 1024;

/// The state for one response.
#[derive(Default)]
pub struct Normalizer {
    stage: Stage,
    /// The head so far, or the line so far.
    held: Vec<u8>,
    head: Option<Head>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Stage {
    #[default]
    Head,
    Plain,
    Size,
    Data {
        left: u64,
    },
    DataEnd,
    Trailers,
    Ended,
}

impl Normalizer {
    /// Appends to `out` what ureq should read of `input`.
    pub fn feed(&mut self, mut input: &[u8], out: &mut Vec<u8>) -> Result<(), PermanentError> {
        while !input.is_empty() {
            let used = match self.stage {
                Stage::Plain | Stage::Ended => {
                    out.extend_from_slice(input);
                    input.len()
                }
                Stage::Data { left } => self.pass_data(left, input, out),
                _ => self.gather_line(input, out)?,
            };
            input = &input[used..];
        }
        Ok(())
    }

    /// The connection has closed. Some servers do that in place of the blank line after a head
    /// that has no body to wait for.
    pub fn close(&mut self, out: &mut Vec<u8>) {
        if self.stage == Stage::Head
            && self.held.ends_with(b"\n")
            && let Ok(head) = Head::parse(&self.held)
            && head.is_whole_without_a_body()
        {
            self.accept(head, out);
        }
    }

    /// Whether all further bytes would pass unchanged, so that the caller need not feed them.
    pub fn is_done(&self) -> bool {
        matches!(self.stage, Stage::Plain | Stage::Ended)
    }

    /// Returns the real head once, after it has been parsed.
    pub fn take_head(&mut self) -> Option<Head> {
        self.head.take()
    }

    /// Copies the data of a chunk, and returns how many bytes of `input` it used.
    fn pass_data(&mut self, left: u64, input: &[u8], out: &mut Vec<u8>) -> usize {
        let used = left.min(input.len() as u64);
        out.extend_from_slice(&input[..used as usize]);
        self.stage = match left - used {
            0 => Stage::DataEnd,
            left => Stage::Data { left },
        };
        used as usize
    }

    /// Collects input up to the end of a line, and returns how many bytes it used.
    fn gather_line(&mut self, input: &[u8], out: &mut Vec<u8>) -> Result<usize, PermanentError> {
        let used = memchr::memchr(b'\n', input).map_or(input.len(), |at| at + 1);
        self.held.extend_from_slice(&input[..used]);
        if self.stage == Stage::Head {
            self.check_head(out)?;
        } else if self.held.len() > MAX_CHUNK_LINE_BYTES {
            return Err(PermanentError::MalformedChunks);
        } else if self.held.ends_with(b"\n") {
            self.end_chunk_line(out)?;
            self.held.clear();
        }
        Ok(used)
    }

    fn check_head(&mut self, out: &mut Vec<u8>) -> Result<(), PermanentError> {
        // Some servers send a line end too many after the previous response.
        if self.held.first().is_some_and(u8::is_ascii_whitespace) {
            self.held = self.held.trim_ascii_start().to_vec();
        }
        if self
            .held
            .get(..5)
            .is_some_and(|start| !start.eq_ignore_ascii_case(b"HTTP/"))
        {
            return Err(PermanentError::NotHttp);
        }
        if self.held.len() > MAX_HEAD_BYTES {
            return Err(PermanentError::HeadTooLarge);
        }
        if self.held.ends_with(b"\n\n") || self.held.ends_with(b"\n\r\n") {
            let head = Head::parse(&std::mem::take(&mut self.held))?;
            if !head.is_interim() {
                self.accept(head, out);
            }
        }
        Ok(())
    }

    fn accept(&mut self, head: Head, out: &mut Vec<u8>) {
        head.write_strictly(out);
        self.stage = match head.framing {
            Framing::Chunked => Stage::Size,
            Framing::Length(_) | Framing::UntilClose => Stage::Plain,
        };
        self.head = Some(head);
    }

    /// Rewrites a chunk's size line or its ending. Extensions and trailers are dropped.
    fn end_chunk_line(&mut self, out: &mut Vec<u8>) -> Result<(), PermanentError> {
        let is_blank = matches!(&self.held[..], b"\n" | b"\r\n");
        self.stage = match self.stage {
            Stage::Size => {
                let size = chunk_size(&self.held).ok_or(PermanentError::MalformedChunks)?;
                let _ = write!(out, "{size:x}\r\n");
                if size == 0 {
                    Stage::Trailers
                } else {
                    Stage::Data { left: size }
                }
            }
            Stage::DataEnd if is_blank => {
                out.extend_from_slice(b"\r\n");
                Stage::Size
            }
            Stage::Trailers if is_blank => {
                out.extend_from_slice(b"\r\n");
                Stage::Ended
            }
            Stage::Trailers => Stage::Trailers,
            _ => return Err(PermanentError::MalformedChunks),
        };
        Ok(())
    }
}

fn chunk_size(line: &[u8]) -> Option<u64> {
    let digits = line.split(|&byte| byte == b';').next()?.trim_ascii();
    if !digits.iter().all(u8::is_ascii_hexdigit) {
        return None;
    }
    u64::from_str_radix(std::str::from_utf8(digits).ok()?, 16).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The same whole and a byte at a time.
    fn normalized(response: &str) -> Result<String, String> {
        let in_pieces = |size| {
            let (mut normalizer, mut out) = (Normalizer::default(), Vec::new());
            for piece in response.as_bytes().chunks(size) {
                normalizer
                    .feed(piece, &mut out)
                    .map_err(|why| why.to_string())?;
            }
            normalizer.close(&mut out);
            Ok(String::from_utf8(out).unwrap())
        };
        assert_eq!(in_pieces(1), in_pieces(usize::MAX));
        in_pieces(1)
    }

    #[test]
    fn chunks_come_out_plain() {
        let head = "HTTP/1.1 100 Continue\n\n\r\nHTTP/1.1 200\nTransfer-Encoding: Chunked\n\n";
        let chunks = "0000000000000000000002 ;a=\"b\"\nab\n1\r\n\n\r\n0\nA: b\r\n\n";
        assert_eq!(
            normalized(&format!("{head}{chunks}")).unwrap(),
            "HTTP/1.1 200 -\r\ntransfer-encoding: chunked\r\n\r\n2\r\nab\r\n1\r\n\n\r\n0\r\n\r\n"
        );
        for chunks in [
            "+1\r\na\r\n",
            "0x1\r\na\r\n",
            "\r\n",
            "1\r\nab\r\n",
            "10000000000000000\r\n",
        ] {
            assert!(
                normalized(&format!("{head}{chunks}")).is_err(),
                "{chunks:?}"
            );
        }
    }

    #[test]
    fn a_head_that_is_cut_off_is_passed_on_only_if_nothing_can_be_missing() {
        assert!(
            normalized("HTTP/1.1 302 Found\r\nLocation: /\r\n")
                .unwrap()
                .starts_with("HTTP/1.1 302")
        );
        assert_eq!(
            normalized("HTTP/1.1 302 Found\r\nLocation: /a").unwrap(),
            ""
        );
        assert_eq!(normalized("HTTP/1.1 200 OK\r\nServer: a\r\n").unwrap(), "");
    }
}
