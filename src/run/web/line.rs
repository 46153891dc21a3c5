//! An item's line of JSON, whose last member is a body. On a large page, serde_json's escaping
//! would be most of our own work.

use serde::Serialize;
use std::io;

/// Enough for the members before the body, unless there are many headers among them.
const HEAD_ROOM: usize = 1024;

/// The body is written first, as it arrives. The other members are known only afterwards, and room
/// is left for them, so that the body need not move.
pub struct Line<'a>(&'a mut Vec<u8>);

impl<'a> Line<'a> {
    /// Writes over what `memory` holds.
    pub fn new(memory: &'a mut Vec<u8>) -> Line<'a> {
        memory.clear();
        memory.resize(HEAD_ROOM, b' ');
        Line(memory)
    }

    pub fn add_to_body(&mut self, text: &str) {
        // The library writes quotes around the text. The first goes over our last byte.
        let last_byte = self.0.pop().unwrap_or_default();
        let opening_quote = self.0.len();
        json_escape_simd::escape_into(text, self.0);
        self.0[opening_quote] = last_byte;
        self.0.pop();
    }

    /// Base64 needs no escaping, and may be too large to copy.
    pub fn set_body_in_base64(&mut self, base64: String) {
        *self.0 = base64.into_bytes();
        self.0.splice(..0, [b' '; HEAD_ROOM]);
    }

    /// `members` is an object that is not empty.
    pub fn finish(self, members: &impl Serialize) -> io::Result<&'a [u8]> {
        let mut head = serde_json::to_vec(members)?;
        head.pop();
        head.extend_from_slice(br#","body":""#);
        let start = HEAD_ROOM.saturating_sub(head.len());
        self.0.splice(start..HEAD_ROOM, head);
        self.0.extend_from_slice(br#""}"#);
        Ok(&self.0[start..])
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn a_body_in_pieces_is_written_as_serde_json_writes_it_whole() {
        let mut random = fastrand::Rng::with_seed(8259);
        let mut piece = || -> String {
            let letters = ['a', '¢', 'ܠ', '😀', random.char('\0'..='\u{7f}')];
            (0..random.usize(..70))
                .map(|_| letters[random.usize(..letters.len())])
                .collect()
        };
        let mut memory = Vec::new();
        for head_bytes in 0..2 * HEAD_ROOM {
            let (first, pieces) = ("a".repeat(head_bytes), [piece(), piece(), piece()]);
            let mut line = Line::new(&mut memory);
            pieces.iter().for_each(|piece| line.add_to_body(piece));
            let ours = line.finish(&json!({"a": first})).unwrap();

            let theirs = json!({"a": first, "body": pieces.concat()});
            assert_eq!(str::from_utf8(ours).unwrap(), theirs.to_string());
        }
    }
}
