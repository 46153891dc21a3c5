//! A tag's or an attribute's name, which the tokenizer hands over in pieces.

use super::excerpt::as_text;
use html5ever::LocalName;

/// A key begins with this byte, so that names of different lengths differ.
const EMPTY_KEY: u64 = 1;
/// How many more fit.
const KEY_BYTES: usize = 7;
/// A prime, so that every byte of a key counts.
const SLOTS: usize = 61;

/// A page has few names, nearly all short, and repeats them thousands of times. So each short one
/// is kept, under its bytes read as a number.
pub struct Name {
    bytes: Vec<u8>,
    key: u64,
    known: [(u64, LocalName); SLOTS],
}

impl Default for Name {
    fn default() -> Name {
        Name {
            bytes: Vec::new(),
            key: EMPTY_KEY,
            known: std::array::from_fn(|_| (EMPTY_KEY, LocalName::from(""))),
        }
    }
}

impl Name {
    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub fn push(&mut self, piece: &[u8]) {
        for &byte in piece {
            self.bytes.push(byte);
            self.key = self.key << 8 | u64::from(byte);
        }
    }

    pub fn clear(&mut self) {
        self.bytes.clear();
        self.key = EMPTY_KEY;
    }

    /// The name so far, as the tree holds it.
    pub fn intern(&mut self) -> LocalName {
        let convert = || LocalName::from(as_text(&self.bytes));
        if self.bytes.len() > KEY_BYTES {
            return convert();
        }
        let (key, name) = &mut self.known[(self.key % SLOTS as u64) as usize];
        if *key != self.key {
            (*key, *name) = (self.key, convert());
        }
        name.clone()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_never_taken_for_an_earlier_one() {
        let mut random = fastrand::Rng::with_seed(61);
        let mut name = Name::default();
        for _ in 0..20_000 {
            let mut written = String::new();
            name.clear();
            for _ in 0..random.usize(..8) {
                let piece = ["a", "b", "\0", "\u{1}", "é", "span"][random.usize(..6)];
                written.push_str(piece);
                name.push(piece.as_bytes());
            }
            assert_eq!(&*name.intern(), written);
        }
    }
}
