//! A URL as a journal stores it: with the name of a secret wherever the URL holds that secret. So a
//! crawl whose links carry its token can resume, and the token is stored in one place only.

use super::search::{Match, Needles};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::{Deserialize, Serialize};

/// All but RFC 3986's unreserved characters. A site may have escaped fewer, which means the same.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~');

/// In JSON, `"https://a.example/"` or `["https://a.example/?key=", {"secret": "api", ...}]`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(untagged)]
pub enum SealedUrl {
    Plain(String),
    Parts(Vec<Part>),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Part {
    Text(String),
    Secret {
        secret: String,
        variant: usize,
        /// Whether the URL had it percent-encoded.
        escaped: bool,
    },
}

impl SealedUrl {
    pub(super) fn new(url: &str, needles: &Needles) -> SealedUrl {
        let mut parts = Vec::new();
        let mut done = 0;
        for Match { place, needle } in needles.find_all(url) {
            if place.start < done {
                continue;
            }
            parts.push(Part::Text(url[done..place.start].to_owned()));
            done = place.end;
            parts.push(Part::Secret {
                secret: needle.secret.clone(),
                variant: needle.variant,
                escaped: &url[place] != needle.text.reveal(),
            });
        }
        if parts.is_empty() {
            return SealedUrl::Plain(url.to_owned());
        }
        parts.push(Part::Text(url[done..].to_owned()));
        SealedUrl::Parts(parts)
    }

    pub(super) fn fill(self, needles: &Needles) -> Option<String> {
        let parts = match self {
            SealedUrl::Plain(url) => return Some(url),
            SealedUrl::Parts(parts) => parts,
        };
        let mut url = String::new();
        for part in parts {
            match part {
                Part::Text(text) => url += &text,
                Part::Secret {
                    secret,
                    variant,
                    escaped,
                } => {
                    let text = needles.get(&secret, variant)?.text.reveal();
                    match escaped {
                        true => url.extend(utf8_percent_encode(text, ESCAPED)),
                        false => url += text,
                    }
                }
            }
        }
        Some(url)
    }
}
