//! A text or an attribute's value, which the tokenizer hands over in pieces.

use html5ever::tendril::StrTendril;
use std::mem;
use std::ops::Range;

/// Most are one stretch of the source, and share its memory. Only a character reference or a
/// changed line end makes a copy necessary.
pub struct Excerpt<'a> {
    source: &'a StrTendril,
    /// What comes first.
    copied: Vec<u8>,
    /// What follows it, as a place in the source.
    stretch: Range<usize>,
}

impl<'a> Excerpt<'a> {
    pub fn of(source: &'a StrTendril) -> Excerpt<'a> {
        Excerpt {
            source,
            copied: Vec::new(),
            stretch: 0..0,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.copied.is_empty() && self.stretch.is_empty()
    }

    pub fn push(&mut self, piece: &[u8]) {
        match self.place_of(piece) {
            Some(place) if self.is_empty() => self.stretch = place,
            Some(place) if place.start == self.stretch.end => self.stretch.end = place.end,
            _ => {
                self.copy_stretch();
                self.copied.extend_from_slice(piece);
            }
        }
    }

    /// Leaves it empty.
    pub fn take(&mut self) -> StrTendril {
        if self.copied.is_empty() {
            // A tendril's length fits 32 bits.
            let stretch = mem::take(&mut self.stretch);
            let (start, length) = (stretch.start as u32, stretch.len() as u32);
            let shared = self.source.try_subtendril(start, length);
            return shared.unwrap_or_default();
        }
        self.copy_stretch();
        let whole = StrTendril::from_slice(as_text(&self.copied));
        self.copied.clear();
        whole
    }

    /// `None` unless the piece is a slice of the source itself.
    fn place_of(&self, piece: &[u8]) -> Option<Range<usize>> {
        let source = self.source.as_ptr().addr();
        let start = piece.as_ptr().addr().checked_sub(source)?;
        let end = start + piece.len();
        (end <= self.source.len()).then_some(start..end)
    }

    fn copy_stretch(&mut self) {
        let stretch = mem::take(&mut self.stretch);
        self.copied
            .extend_from_slice(&self.source.as_bytes()[stretch]);
    }
}

/// The tokenizer is given text, and ends a token only at ASCII.
pub fn as_text(bytes: &[u8]) -> &str {
    str::from_utf8(bytes).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pieces_are_joined_wherever_they_come_from() {
        let source = StrTendril::from("a long crêpe &amp; a wok");
        let bytes = source.as_bytes();
        let mut excerpt = Excerpt::of(&source);
        excerpt.push(&bytes[..10]);
        excerpt.push(&bytes[10..13]);
        let shared = excerpt.take();
        assert_eq!(&*shared, "a long crêpe");
        assert!(shared.is_shared_with(&source));

        for piece in [&bytes[7..14], b"&", &bytes[..2], &bytes[22..]] {
            excerpt.push(piece);
        }
        assert_eq!(&*excerpt.take(), "crêpe &a wok");
        assert!(excerpt.is_empty());
    }
}
