//! Replaces a job's secrets in text that is about to be shown or stored. Pages are parsed and links
//! are followed before this, so masking changes nothing but what is written. A URL that must be
//! sent again later is left to `sealed`.

use super::scanner::Scanner;
use super::search::{Match, Needles};
use super::{Hidden, SealedUrl};
use crate::base::Failure;
use crate::base::json::{quote, string_length};
use crate::rules::policy::Host;
use std::ops::Range;
use std::sync::Arc;

pub const MASKED: &str = "[secret]";

/// The default masks nothing, at no cost.
#[derive(Clone, Default)]
pub struct Mask(Arc<Needles>);

impl Mask {
    /// Takes each secret with its name.
    pub(super) fn of<'a>(secrets: impl Iterator<Item = (&'a str, &'a Hidden)>) -> Mask {
        Mask(Arc::new(Needles::of(secrets)))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether a host's name holds a secret. Names have no letter case.
    pub fn is_part_of(&self, host: &Host) -> bool {
        let name = host.to_string();
        let mut secrets = self.0.texts();
        secrets.any(|secret| name.contains(&secret.to_ascii_lowercase()))
    }

    /// Masks a whole text. A secret is also found in the forms that URLs and Markdown give it.
    pub fn text(&self, text: String) -> String {
        let places = merged(self.0.find_all(&text));
        if places.is_empty() {
            return text;
        }
        let mut masked = String::with_capacity(text.len());
        write_masked(&text, &places, &mut masked);
        masked
    }

    /// Masks a text that broke off, perhaps in the middle of a secret.
    pub fn cut_text(&self, mut text: String) -> String {
        self.drop_unfinished(&mut text);
        self.text(text)
    }

    /// Masks a message, in which an excerpt that ends in `…` may have cut a secret.
    pub fn message(&self, message: &str) -> String {
        let mut masked = String::new();
        for piece in self.text(message.to_owned()).split_inclusive('…') {
            let mut before_cut = piece.trim_end_matches('…').to_owned();
            if before_cut.len() < piece.len() {
                self.drop_unfinished(&mut before_cut);
                before_cut.push('…');
            }
            masked += &before_cut;
        }
        masked
    }

    pub fn failure(&self, failure: Failure) -> Failure {
        Failure::new(failure.name, self.message(&failure.detail))
    }

    /// Drops the start of a secret from the end of a text that broke off. Whole secrets stay whole,
    /// so that they can still be found.
    pub fn drop_unfinished(&self, text: &mut String) {
        let mut end = text.len();
        for secret in self.0.texts() {
            let mut starts = secret.char_indices().rev().map(|(end, _)| &secret[..end]);
            if let Some(start) = starts.find(|start| text.ends_with(start)) {
                end = end.min(text.len() - start.len());
            }
        }
        let places = merged(self.0.find_all(text));
        let overlapped = places.iter().find(|place| place.contains(&end));
        text.truncate(overlapped.map_or(end, |place| place.end));
    }

    /// Masks the strings and numbers of compact JSON. A number that holds a secret becomes a string,
    /// so the result is still JSON.
    pub fn json(&self, json: String) -> String {
        if self.is_empty() {
            return json;
        }
        let mut masked = String::with_capacity(json.len());
        let mut rest = json.as_str();
        while let Some(start) = rest.find(|c: char| c == '"' || c == '-' || c.is_ascii_digit()) {
            masked += &rest[..start];
            rest = &rest[start..];
            let (token, text) = first_scalar(rest);
            match self.0.find_all(&text).is_empty() {
                true => masked += token,
                false => masked += &quote(&self.text(text)),
            }
            rest = &rest[token.len()..];
        }
        masked + rest
    }

    /// Masks a text that arrives in pieces, by moving it from `held` to `masked`. Unless this is the
    /// `last` piece, what could be the start of a secret stays held. Only exact spellings are found.
    pub fn pass_on(&self, held: &mut String, masked: &mut String, last: bool) {
        let longest = self.0.longest();
        // Waiting for twice the length keeps a long secret from being searched for at each piece.
        if !last && held.len() < 2 * longest {
            return;
        }
        let undecided = if last { 0 } else { longest.saturating_sub(1) };
        let mut decided = held.len() - undecided;
        while !held.is_char_boundary(decided) {
            decided -= 1;
        }
        let mut places = merged(self.0.find_exact(held));
        // A secret that has not arrived yet may overlap one that reaches into the undecided part.
        if let Some(open) = places.iter().position(|place| place.end > decided) {
            decided = decided.min(places[open].start);
            places.truncate(open);
        }
        write_masked(&held[..decided], &places, masked);
        held.drain(..decided);
    }

    /// For bytes that must stay exact, and so cannot be masked.
    pub fn scanner(&self) -> Scanner<'_> {
        Scanner::new(&self.0)
    }

    /// The form in which a URL may be stored.
    pub fn seal(&self, url: &str) -> SealedUrl {
        SealedUrl::new(url, &self.0)
    }

    /// The URL to send, with this device's secrets in their places. `None` if one of them is absent.
    pub fn unseal(&self, url: SealedUrl) -> Option<String> {
        url.fill(&self.0)
    }
}

/// The places of the matches, in order. Those that overlap count as one.
fn merged(matches: Vec<Match>) -> Vec<Range<usize>> {
    let mut places: Vec<Range<usize>> = Vec::new();
    for Match { place, .. } in matches {
        match places.last_mut() {
            Some(last) if place.start < last.end => last.end = last.end.max(place.end),
            _ => places.push(place),
        }
    }
    places
}

fn write_masked(text: &str, places: &[Range<usize>], masked: &mut String) {
    let mut done = 0;
    for place in places {
        *masked += &text[done..place.start];
        *masked += MASKED;
        done = place.end;
    }
    *masked += &text[done..];
}

/// The string or number that `json` starts with: as it is written, and as the text that it means.
fn first_scalar(json: &str) -> (&str, String) {
    if !json.starts_with('"') {
        let length = json.find([',', ']', '}']).unwrap_or(json.len());
        return (&json[..length], json[..length].to_owned());
    }
    let token = &json[..string_length(json)];
    // A string that does not parse is searched as it is written, which errs toward masking.
    let text = serde_json::from_str(token).unwrap_or_else(|_| token.to_owned());
    (token, text)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn mask(secrets: &[&str]) -> Mask {
        let hidden: Vec<_> = secrets
            .iter()
            .map(|text| Hidden(text.to_string()))
            .collect();
        Mask::of(["a", "b", "c"].into_iter().zip(&hidden))
    }

    #[test]
    fn overlapping_cut_and_escaped_secrets_leave_no_part_behind() {
        let mask = mask(&["abcd", "cdef", " 1\"2 "]);
        assert_eq!(
            mask.text("<abcdef> abcdabcd".into()),
            "<[secret]> [secret][secret]"
        );
        assert_eq!(mask.cut_text("abcd, abc".into()), "[secret], ");
        assert_eq!(mask.cut_text("x abcde".into()), "x [secret]");
        assert_eq!(mask.message("at /abc…, abcd"), "at /…, [secret]");
        assert_eq!(
            mask.json(r#"{"a":["x1\"2",1]}"#.into()),
            r#"{"a":["x[secret]",1]}"#
        );
    }

    #[test]
    fn a_number_that_holds_a_secret_becomes_a_string() {
        assert_eq!(
            mask(&["4815"]).json(r#"{"a":[4815,-148150.5,48,true],"4815":1e9}"#.into()),
            r#"{"a":["[secret]","-1[secret]0.5",48,true],"[secret]":1e9}"#
        );
    }

    #[test]
    fn a_secret_is_found_as_urls_markdown_and_a_fields_text_write_it() {
        for (secret, written) in [
            ("p*ss_w+rd=é", r"p\*ss\_w\+rd=é"),
            ("p*ss_w+rd=é", "p*ss_w%2Brd%3d%C3%A9"),
            ("Grüße", "Gr%FC%DFe"),
            ("50%24off", "50%2524off"),
            ("two  spaces", "two++spaces"),
            ("no\u{a0}break", "no break"),
            ("long-part#1", "long-part"),
        ] {
            assert_eq!(mask(&[secret]).text(format!("<{written}>")), "<[secret]>");
        }
        assert_eq!(
            mask(&["Acme"]).text("acme at https://www.acme.example/acme".into()),
            "acme at https://www.[secret].example/acme"
        );
    }

    #[test]
    fn each_long_line_of_a_secret_is_masked_by_itself() {
        let mask = mask(&["the first line\r\n7 chars\r\n8-chars!"]);
        assert_eq!(
            mask.text("> the first line\n> 7 chars\n> 8-chars!".into()),
            "> [secret]\n> 7 chars\n> [secret]"
        );
    }

    #[test]
    fn a_sealed_url_holds_no_secret_and_is_sent_as_it_was_found() {
        let mask = mask(&["k9+w/7=", "TenantName"]);
        for url in [
            "http://a.example/plain",
            "http://a.example/k9%2Bw/7%3D/page",
            "http://tenantname.example/?key=k9+w/7=&again=k9%2Bw%2F7%3D",
        ] {
            let stored = serde_json::to_string(&mask.seal(url)).unwrap();
            assert!(!stored.contains("k9") && !stored.contains("tenant"));
            let sealed = serde_json::from_str(&stored).unwrap();
            assert_eq!(mask.unseal(sealed).unwrap(), url);
        }
        let sealed = mask.seal("http://a.example/TenantName");
        assert_eq!(Mask::default().unseal(sealed), None);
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

    #[test]
    fn no_text_makes_the_search_split_a_character() {
        let mut random = fastrand::Rng::with_seed(19);
        let mut text = |length| -> String {
            let pieces = ["é", "%C3", "%A9", "%", "\\", " ", "+", "a"];
            (0..length).map(|_| pieces[random.usize(..8)]).collect()
        };
        for _ in 0..3000 {
            let secret = text(2);
            let masked = mask(&[&secret]).cut_text(text(8) + &secret + &text(3));
            assert!(!masked.contains(&secret), "{secret:?} in {masked:?}");
        }
    }
}
