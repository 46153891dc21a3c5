//! A page's text, as the tokenizer reads it. html5gum's own reader prepares a search anew for each
//! run of text, and most runs are only a few bytes long.

use html5gum::Reader;
use std::convert::Infallible;

/// What has not been read yet.
pub struct Unread<'a>(pub &'a [u8]);

impl Reader for Unread<'_> {
    type Error = Infallible;

    #[inline(always)]
    fn read_byte(&mut self) -> Result<Option<u8>, Infallible> {
        Ok(self.0.split_off_first().copied())
    }

    fn try_read_string(&mut self, wanted: &[u8], heeds_case: bool) -> Result<bool, Infallible> {
        let Some((next, rest)) = self.0.split_at_checked(wanted.len()) else {
            return Ok(false);
        };
        let is_there = next == wanted || (!heeds_case && next.eq_ignore_ascii_case(wanted));
        if is_there {
            self.0 = rest;
        }
        Ok(is_there)
    }

    /// Gives a run of bytes with none of `stops` in it, or else a single byte. Once inlined, `stops`
    /// is a constant, and only one arm is left.
    #[inline(always)]
    fn read_until<'b>(
        &'b mut self,
        stops: &[u8],
        _: &'b mut [u8; 4],
    ) -> Result<Option<&'b [u8]>, Infallible> {
        debug_assert!(stops.iter().all(|&stop| stop < b'a'));
        let end = match *stops {
            // Scripts and styles, which are long.
            [a, b, c] => memchr::memchr3(a, b, c, self.0),
            // Text and quoted values.
            [a, b, c, d] => first_of([a, b, c, d], self.0),
            // Names, which are mostly in lower case. All of HTML's punctuation comes before `a`.
            _ => self.0.iter().position(|&byte| byte < b'a'),
        };
        let length = end.unwrap_or(self.0.len()).max(1);
        Ok(self.0.split_off(..length))
    }
}

/// memchr looks for three bytes at most. This reads eight at a time as one number, within which most
/// runs end.
#[inline(always)]
fn first_of(stops: [u8; 4], bytes: &[u8]) -> Option<usize> {
    let (words, tail) = bytes.as_chunks::<8>();
    for (index, &word) in words.iter().enumerate() {
        let word = u64::from_le_bytes(word);
        let [a, b, c, d] = stops;
        let marks = mark(word, a) | mark(word, b) | mark(word, c) | mark(word, d);
        if marks != 0 {
            return Some(8 * index + marks.trailing_zeros() as usize / 8);
        }
    }
    let in_tail = tail.iter().position(|byte| stops.contains(byte))?;
    Some(8 * words.len() + in_tail)
}

/// The lowest bit that this sets lies in the first byte of `word` that equals `wanted`.
#[inline(always)]
fn mark(word: u64, wanted: u8) -> u64 {
    const ONES: u64 = u64::from_le_bytes([1; 8]);
    let differences = word ^ (ONES * u64::from(wanted));
    // Taking 1 from each byte sets the top bit of a zero, and of no byte before the first zero.
    differences.wrapping_sub(ONES) & !differences & (ONES << 7)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_stop_is_found_whatever_stands_around_it() {
        let stops = *b"&<\0\r";
        let mut random = fastrand::Rng::with_seed(8);
        for _ in 0..50_000 {
            let length = random.usize(..40);
            // A byte that differs from a stop in one bit is the likeliest to be taken for it.
            let mut byte = || match random.u8(..20) {
                0 => stops[random.usize(..4)],
                1..10 => stops[random.usize(..4)] ^ 1 << random.u8(..8),
                _ => random.u8(..),
            };
            let bytes: Vec<u8> = (0..length).map(|_| byte()).collect();
            let first = bytes.iter().position(|byte| stops.contains(byte));
            assert_eq!(first_of(stops, &bytes), first, "{bytes:?}");
        }
    }
}
