//! Finds a job's secrets in text. What is done with the places is left to `mask` and `sealed`.
//!
//! Reading a page respells what it holds: a URL is percent-encoded, Markdown gets backslashes, and
//! a field's white space is collapsed. So beside the exact search there is one in which the text
//! and the secret are both normalized, which undoes those three.

use super::Hidden;
use crate::rules::policy::Host;
use encoding_rs::WINDOWS_1252;
use memchr::memmem::Finder;
use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use std::ops::Range;

/// A shorter part of a secret is too likely to be ordinary text.
const MIN_PART_CHARS: usize = 8;
/// The number of the variant in lower case. Outside a host's name, that is ordinary text.
const LOWER_CASE: usize = 2;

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
    /// One for each of its [`normalized_forms`].
    normalized: Vec<Finder<'static>>,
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
                let forms = normalized_forms(&text);
                needles.push(Needle {
                    secret: name.to_owned(),
                    variant,
                    exact: Finder::new(&text).into_owned(),
                    normalized: forms
                        .iter()
                        .map(|it| Finder::new(it).into_owned())
                        .collect(),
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
        sorted(text, matches)
    }

    /// Where a secret stands, exactly or respelled, in the order of [`sorted`].
    pub fn find_all(&self, text: &str) -> Vec<Match<'_>> {
        let mut matches = self.find_exact(text);
        if self.is_empty() {
            return matches;
        }
        let normalized = normalized_bytes(text);
        // Most texts hold no secret, so the way back to the text is worked out only for a match.
        let mut sources: Option<Vec<Range<usize>>> = None;
        for needle in &self.0 {
            for found in needle
                .normalized
                .iter()
                .flat_map(|it| places(it, &normalized))
            {
                let sources =
                    sources.get_or_insert_with(|| normalize(text).map(|(_, at)| at).collect());
                let place = sources[found.start].start..sources[found.end - 1].end;
                // The normalized bytes of a secret need not be UTF-8.
                if text.get(place.clone()).is_some() {
                    matches.push(Match { place, needle });
                }
            }
        }
        sorted(text, matches)
    }

    /// Whether a secret stands in bytes that need not be text.
    pub fn is_in(&self, bytes: &[u8]) -> bool {
        // A header is sent in Latin-1, so its echo may be no UTF-8. One of the forms is spelled so.
        let needles = self.0.iter().filter(|it| it.variant != LOWER_CASE);
        let mut forms = needles.flat_map(|needle| &needle.normalized);
        forms.any(|form| places(form, bytes).next().is_some())
            || !self.find_all(&String::from_utf8_lossy(bytes)).is_empty()
    }
}

/// The forms in which a secret comes back: whole; trimmed, as a header's value is; in lower case, as in
/// a host's name; up to a `#`, as a link keeps it; and line by line. Journals store a variant's number, so
/// the order is fixed. One that is too short is empty.
fn variants(secret: &str) -> Vec<String> {
    let trimmed = secret.trim();
    let mut variants = vec![
        secret.to_owned(),
        trimmed.to_owned(),
        trimmed.to_ascii_lowercase(),
    ];
    let before_fragment = trimmed.split('#').take(1);
    for part in before_fragment.chain(trimmed.lines().map(str::trim)) {
        let is_long = part.chars().count() >= MIN_PART_CHARS;
        variants.push(if is_long { part } else { "" }.to_owned());
    }
    variants
}

/// What normalizing makes of a secret as it stands, as a URL in UTF-8 has it, and as one in Latin-1 does.
fn normalized_forms(secret: &str) -> Vec<Vec<u8>> {
    let mut encodings = vec![secret.as_bytes().to_vec()];
    if let (latin_1, _, false) = WINDOWS_1252.encode(secret) {
        encodings.push(latin_1.into_owned());
    }
    let mut forms = vec![normalized_bytes(secret)];
    for bytes in encodings {
        let escaped = percent_encode(&bytes, NON_ALPHANUMERIC).to_string();
        forms.push(normalized_bytes(&escaped));
    }
    forms.dedup();
    forms
}

fn places<'a>(finder: &'a Finder, text: &'a [u8]) -> impl Iterator<Item = Range<usize>> {
    let length = finder.needle().len();
    // An empty needle would match everywhere. Most values are shorter than a secret, and cost nothing.
    let may_match = (1..=text.len()).contains(&length);
    let starts = may_match
        .then(|| finder.find_iter(text))
        .into_iter()
        .flatten();
    starts.map(move |start| start..start + length)
}

/// By where they start, and the longest first. A match in lower case stays only inside a URL's host.
fn sorted<'a>(text: &str, mut matches: Vec<Match<'a>>) -> Vec<Match<'a>> {
    matches.retain(|it| it.needle.variant != LOWER_CASE || is_in_host(&text[..it.place.start]));
    matches.sort_by_key(|found| (found.place.start, std::cmp::Reverse(found.place.end)));
    matches
}

/// Whether a URL's host has begun at the end of this text.
fn is_in_host(before: &str) -> bool {
    let bytes = before.bytes().rev().take(Host::MAX_BYTES);
    let length = bytes
        .take_while(|it| it.is_ascii_alphanumeric() || b".-_".contains(it))
        .count();
    before[..before.len() - length].ends_with("://")
}

fn normalized_bytes(text: &str) -> Vec<u8> {
    normalize(text).map(|(byte, _)| byte).collect()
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
                None => plain_byte(text, start)?,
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

/// The byte at `at` and its length in the text. Any white space, a no-break space too, reads as a space.
fn plain_byte(text: &str, at: usize) -> Option<(u8, usize)> {
    match text.get(at..).and_then(|rest| rest.chars().next()) {
        Some(space) if space.is_whitespace() => Some((b' ', space.len_utf8())),
        _ => Some((*text.as_bytes().get(at)?, 1)),
    }
}

fn percent_encoded_byte(text: &str, at: usize) -> Option<u8> {
    let [b'%', high, low, ..] = *text.as_bytes().get(at..)? else {
        return None;
    };
    let value = char::from(high).to_digit(16)? * 16 + char::from(low).to_digit(16)?;
    u8::try_from(value).ok()
}
