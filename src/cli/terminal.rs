//! Finds out what a terminal can show, and keeps control characters in results from steering it.

use std::env;
use std::io::{self, IsTerminal, Write};

/// Whether `stream` is a terminal that understands escape sequences. Windows' old console does not.
pub fn is_screen(stream: &impl IsTerminal) -> bool {
    stream.is_terminal()
        && env::var_os("TERM").is_none_or(|term| term != "dumb")
        && (cfg!(unix) || env::var_os("WT_SESSION").is_some())
}

/// A writer that escapes U+0080 to U+009F. JSON leaves these control characters as they are,
/// although they steer a terminal. The UTF-8 may be written in any pieces.
pub struct Escaping<W> {
    out: W,
    /// Whether the last byte was the one that these characters start with. It is held back.
    is_after_lead: bool,
}

impl<W> Escaping<W> {
    pub fn new(out: W) -> Escaping<W> {
        Escaping {
            out,
            is_after_lead: false,
        }
    }
}

impl<W: Write> Write for Escaping<W> {
    fn write(&mut self, data: &[u8]) -> io::Result<usize> {
        const LEAD: u8 = 0xc2;
        let mut escaped = Vec::with_capacity(data.len());
        for &byte in data {
            match (self.is_after_lead, byte) {
                (true, 0x80..=0x9f) => write!(escaped, "\\u{byte:04x}")?,
                (_, LEAD) => {}
                (true, _) => escaped.extend([LEAD, byte]),
                (false, _) => escaped.push(byte),
            }
            self.is_after_lead = byte == LEAD;
        }
        self.out.write_all(&escaped)?;
        Ok(data.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_control_is_escaped_wherever_the_writes_are_cut() {
        let text = "a\u{9b}£é".as_bytes();
        for cut in 0..text.len() {
            let mut out = Escaping::new(Vec::new());
            out.write_all(&text[..cut]).unwrap();
            out.write_all(&text[cut..]).unwrap();
            assert_eq!(out.out, "a\\u009b£é".as_bytes());
        }
    }
}
