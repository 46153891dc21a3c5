//! Replaces a job's secrets where they come back in text.

use super::Hidden;
use crate::base::json::{quote, string_length};
use crate::rules::policy::Host;
use memchr::memmem;
use std::ops::Range;
use std::sync::Arc;

const MASKED: &str = "[secret]";

/// The default masks nothing, at no cost.
#[derive(Clone, Default)]
pub struct Mask(Arc<[Hidden]>);

impl Mask {
    pub(super) fn of<'a>(values: impl Iterator<Item = &'a Hidden>) -> Mask {
        // A header's value comes back without the spaces around it.
        let spellings = values.flat_map(|value| [value.reveal(), value.reveal().trim()]);
        let spellings = spellings.filter(|text| !text.is_empty());
        Mask(spellings.map(|text| Hidden(text.to_owned())).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether a host's name holds a secret. Names have no letter case.
    pub fn is_part_of(&self, host: &Host) -> bool {
        let name = host.to_string();
        let mut secrets = self.0.iter().map(Hidden::reveal);
        secrets.any(|secret| name.contains(&secret.to_ascii_lowercase()))
    }

    /// For a whole text.
    pub fn text(&self, mut text: String) -> String {
        if self.is_empty() {
            return text;
        }
        let mut masked = String::with_capacity(text.len());
        self.pass_on(&mut text, &mut masked, true);
        masked
    }

    /// For a text that broke off, perhaps in the middle of a secret. That start is dropped.
    pub fn cut_text(&self, text: String) -> String {
        let mut text = self.text(text);
        self.drop_unfinished(&mut text);
        text
    }

    pub fn drop_unfinished(&self, text: &mut String) {
        let starts = self.0.iter().flat_map(|secret| {
            let secret = secret.reveal();
            secret.char_indices().map(|(end, _)| &secret[..end])
        });
        let longest = starts
            .filter(|start| text.ends_with(start))
            .map(str::len)
            .max();
        text.truncate(text.len() - longest.unwrap_or(0));
    }

    /// For JSON whose strings have the fewest escapes. Only the strings change, so it stays JSON.
    pub fn json(&self, json: String) -> String {
        if self.is_empty() {
            return json;
        }
        let mut masked = String::with_capacity(json.len());
        let mut rest = json.as_str();
        while let Some(start) = rest.find('"') {
            masked += &rest[..start];
            let (string, after) = rest[start..].split_at(string_length(&rest[start..]));
            masked += &quote(&self.text(serde_json::from_str(string).unwrap_or_default()));
            rest = after;
        }
        masked + rest
    }

    /// Moves text from `held` to `masked`. Unless it is the `last`, what could be the start of a
    /// secret stays held.
    pub fn pass_on(&self, held: &mut String, masked: &mut String, last: bool) {
        let longest = self.0.iter().map(|secret| secret.reveal().len()).max();
        let undecided = if last { 0 } else { longest.unwrap_or(1) - 1 };
        let mut decided = held.len().saturating_sub(undecided);
        while !held.is_char_boundary(decided) {
            decided -= 1;
        }
        let mut done = 0;
        for place in self.places(held) {
            if place.end > decided {
                // A secret that has not arrived yet may overlap this one.
                decided = decided.min(place.start);
                break;
            }
            *masked += &held[done..place.start];
            *masked += MASKED;
            done = place.end;
        }
        *masked += &held[done..decided];
        held.drain(..decided);
    }

    /// Where secrets stand, in order. Those that overlap count as one.
    fn places(&self, text: &str) -> Vec<Range<usize>> {
        let mut found = Vec::new();
        for secret in self.0.iter().map(Hidden::reveal) {
            let starts = memmem::find_iter(text.as_bytes(), secret);
            found.extend(starts.map(|start| start..start + secret.len()));
        }
        found.sort_unstable_by_key(|place| place.start);
        found.dedup_by(|next, kept| {
            let overlaps = next.start < kept.end;
            if overlaps {
                kept.end = kept.end.max(next.end);
            }
            overlaps
        });
        found
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn mask(secrets: &[&str]) -> Mask {
        let hidden: Vec<_> = secrets
            .iter()
            .map(|text| Hidden(text.to_string()))
            .collect();
        Mask::of(hidden.iter())
    }

    #[test]
    fn overlapping_cut_and_escaped_secrets_leave_no_part_behind() {
        let mask = mask(&["abcd", "cdef", " 1\"2 "]);
        assert_eq!(
            mask.text("<abcdef> abcdabcd".into()),
            "<[secret]> [secret][secret]"
        );
        assert_eq!(mask.cut_text("abcd, abc".into()), "[secret], ");
        assert_eq!(
            mask.json(r#"{"a":["x1\"2",1]}"#.into()),
            r#"{"a":["x[secret]",1]}"#
        );
    }

    #[test]
    fn the_pieces_in_which_text_arrives_make_no_difference() {
        let mut random = fastrand::Rng::with_seed(18);
        let mask = mask(&["aéb", "bc", "cab"]);
        for _ in 0..3000 {
            let text: String = (0..30)
                .map(|_| ['a', 'é', 'b', 'c'][random.usize(..4)])
                .collect();
            let (mut held, mut masked) = (String::new(), String::new());
            for letter in text.chars() {
                held.push(letter);
                if random.bool() {
                    mask.pass_on(&mut held, &mut masked, false);
                }
            }
            mask.pass_on(&mut held, &mut masked, true);
            assert_eq!(masked, mask.text(text));
            assert!(
                !["aéb", "bc", "cab"]
                    .iter()
                    .any(|secret| masked.contains(secret))
            );
        }
    }
}
