//! Finds a job's secrets in text. What is done with the places is left to `mask` and `sealed`.
//!
//! Reading a page respells what it holds: a URL is percent-encoded, Markdown gets backslashes, and
//! a field's white space is collapsed. So beside the exact search there is one in which the text
//! and the secret are both normalized, which undoes those three.

use super::Hidden;
use memchr::memmem::Finder;
use std::ops::Range;

/// A shorter line, or a shorter secret in another letter case, is too likely to be ordinary text.
const MIN_DERIVED_CHARS: usize = 8;

/// All that is searched for. It has no `Debug`, as it holds the secrets.
#[derive(Default)]
pub struct Needles(Vec<Needle>);

/// One of the [`variants`] of a secret.
pub struct Needle {
    /// The secret's name.
    pub secret: String,
    pub variant: usize,
    pub text: Hidden,
    exact: Finder<'static>,
    normalized: Finder<'static>,
}

pub struct Match<'a> {
    pub place: Range<usize>,
    pub needle: &'a Needle,
}

impl Needles {
    pub fn of<'a>(secrets: impl Iterator<Item = (&'a str, &'a Hidden)>) -> Needles {
        let mut needles = Vec::new();
        for (name, value) in secrets {
            for (variant, text) in variants(value.reveal()).into_iter().enumerate() {
                let is_repeat = variant > 0 && text == value.reveal();
                if text.is_empty() || is_repeat {
                    continue;
                }
                let normalized: Vec<u8> = normalize(&text).map(|(byte, _)| byte).collect();
                needles.push(Needle {
                    secret: name.to_owned(),
                    variant,
                    exact: Finder::new(&text).into_owned(),
                    normalized: Finder::new(&normalized).into_owned(),
                    text: Hidden::new(text),
                });
            }
        }
        Needles(needles)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn texts(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|needle| needle.text.reveal())
    }

    /// The length in bytes of the longest, or 0.
    pub fn longest(&self) -> usize {
        self.texts().map(str::len).max().unwrap_or(0)
    }

    /// That variant of a secret, or the secret itself if it has been replaced by one without it.
    pub fn get(&self, secret: &str, variant: usize) -> Option<&Needle> {
        let mut named = self.0.iter().filter(|needle| needle.secret == secret);
        let whole = named.clone().next();
        named.find(|needle| needle.variant == variant).or(whole)
    }

    /// Where a secret stands exactly as it is spelled, in the order of [`sorted`].
    pub fn find_exact(&self, text: &str) -> Vec<Match<'_>> {
        let mut matches = Vec::new();
        for needle in &self.0 {
            for place in places(&needle.exact, text.as_bytes()) {
                matches.push(Match { place, needle });
            }
        }
        sorted(matches)
    }

    /// Where a secret stands, exactly or respelled, in the order of [`sorted`].
    pub fn find_all(&self, text: &str) -> Vec<Match<'_>> {
        let mut matches = self.find_exact(text);
        if self.is_empty() {
            return matches;
        }
        let normalized: Vec<u8> = normalize(text).map(|(byte, _)| byte).collect();
        // Most texts hold no secret, so the way back to the text is worked out only for a match.
        let mut sources: Option<Vec<Range<usize>>> = None;
        for needle in &self.0 {
            for found in places(&needle.normalized, &normalized) {
                let sources =
                    sources.get_or_insert_with(|| normalize(text).map(|(_, at)| at).collect());
                let place = sources[found.start].start..sources[found.end - 1].end;
                // The normalized bytes of a secret need not be UTF-8.
                if text.get(place.clone()).is_some() {
                    matches.push(Match { place, needle });
                }
            }
        }
        sorted(matches)
    }
}

/// The forms in which a secret comes back: whole; trimmed, as a header's value is; in lower case,
/// as in a host's name; and line by line. Journals store a variant's number, so the order is fixed.
fn variants(secret: &str) -> Vec<String> {
    let trimmed = secret.trim();
    let mut variants = vec![secret.to_owned(), trimmed.to_owned()];
    let mut derived = vec![trimmed.to_ascii_lowercase()];
    derived.extend(trimmed.lines().map(|line| line.trim().to_owned()));
    derived.retain(|text| text.chars().count() >= MIN_DERIVED_CHARS);
    variants.extend(derived);
    variants
}

fn places<'a>(finder: &'a Finder, text: &'a [u8]) -> impl Iterator<Item = Range<usize>> {
    let length = finder.needle().len();
    // An empty needle would match everywhere.
    let starts = finder.find_iter(text).take_while(move |_| length > 0);
    starts.map(move |start| start..start + length)
}

/// By where they start, and the longest first.
fn sorted(mut matches: Vec<Match>) -> Vec<Match> {
    matches.sort_by_key(|found| (found.place.start, std::cmp::Reverse(found.place.end)));
    matches
}

/// The bytes of `text` with percent-encoding undone, without backslashes, and with one space for each
/// run of white space or `+`. Each comes with the place that it was read from.
fn normalize(text: &str) -> impl Iterator<Item = (u8, Range<usize>)> {
    let mut next = 0;
    let mut follows_space = false;
    std::iter::from_fn(move || {
        loop {
            let start = next;
            let (byte, length) = match percent_encoded_byte(text, start) {
                Some(byte) => (byte, 3),
                None => (*text.as_bytes().get(start)?, 1),
            };
            next += length;
            let is_space = byte == b'+' || byte.is_ascii_whitespace();
            if byte == b'\\' || (is_space && follows_space) {
                continue;
            }
            follows_space = is_space;
            return Some((if is_space { b' ' } else { byte }, start..next));
        }
    })
}

fn percent_encoded_byte(text: &str, at: usize) -> Option<u8> {
    let [b'%', high, low, ..] = *text.as_bytes().get(at..)? else {
        return None;
    };
    let value = char::from(high).to_digit(16)? * 16 + char::from(low).to_digit(16)?;
    u8::try_from(value).ok()
}
