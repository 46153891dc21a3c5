//! A URL as a journal stores it: with the name of a secret wherever the URL holds that secret. So a
//! crawl whose links carry its token can resume, and the token is stored in one place only.

use super::search::{Match, Needles};
use percent_encoding::percent_encode_byte;
use serde::{Deserialize, Serialize};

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
        /// Which of its bytes the URL had percent-encoded. A `/` and a `%2F` are not the same in a path.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        escaped: Vec<usize>,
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
                escaped: escaped_bytes(needle.text.reveal(), &url[place]),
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
                    for (index, byte) in text.bytes().enumerate() {
                        match byte.is_ascii_graphic() && escaped.binary_search(&index).is_err() {
                            true => url.push(byte.into()),
                            false => url += percent_encode_byte(byte),
                        }
                    }
                }
            }
        }
        Some(url)
    }
}

/// The places of the secret's bytes that do not stand as themselves in `written`.
fn escaped_bytes(secret: &str, written: &str) -> Vec<usize> {
    let mut escaped = Vec::new();
    let mut rest = written.as_bytes();
    for (index, byte) in secret.bytes().enumerate() {
        let code = percent_encode_byte(byte).as_bytes();
        let is_escaped = rest
            .get(..3)
            .is_some_and(|it| it.eq_ignore_ascii_case(code));
        if is_escaped && secret != written {
            escaped.push(index);
        }
        rest = rest.get(if is_escaped { 3 } else { 1 }..).unwrap_or(&[]);
    }
    escaped
}
