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

    /// Gives the bytes before the first of `stops`, or else that one. Once inlined, `stops` is a
    /// constant, and only one arm is left.
    #[inline(always)]
    fn read_until<'b>(
        &'b mut self,
        stops: &[u8],
        _: &'b mut [u8; 4],
    ) -> Result<Option<&'b [u8]>, Infallible> {
        let mut bytes = self.0.iter();
        let stop = match *stops {
            // Scripts and styles, which are long.
            [a, b, c] => memchr::memchr3(a, b, c, self.0),
            // Text and quoted values.
            [a, b, c, d] => {
                bytes.position(|&byte| byte == a || byte == b || byte == c || byte == d)
            }
            // Names. No letter ever ends one.
            _ => bytes.position(|byte| !byte.is_ascii_alphabetic() && stops.contains(byte)),
        };
        let length = stop.unwrap_or(self.0.len()).max(1);
        Ok(self.0.split_off(..length))
    }
}
