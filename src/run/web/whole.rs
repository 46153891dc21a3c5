//! A visit that its caller waits for: a login's pages, or a file that a page needs.

use super::{Advance, Ending, Escort, Visit, Wait, Web};
use crate::base::Failure;
use crate::base::Halt;
use crate::net::fetch::FinalResponse;
use crate::net::text::Text;
use encoding_rs::Encoding;
use std::fmt;
use url::Url;

pub struct Fetched {
    pub url: Url,
    pub text: String,
    pub encoding: &'static Encoding,
}

#[derive(Debug)]
pub enum Unfetched {
    Failed(Failure),
    Status(u16),
    TooLarge,
}

impl Web<'_> {
    /// Secrets are masked in the text.
    pub fn fetch_text(
        &self,
        mut visit: Visit,
        escort: &mut impl Escort,
        max_chars: usize,
    ) -> Result<Result<Fetched, Unfetched>, Halt> {
        loop {
            let mut received = None;
            let read = |answer: FinalResponse| {
                let text = Text::of_response(&answer.content_type(), max_chars);
                let text = text.masked(self.context.secrets.mask());
                let (_, text) = received.insert((answer.url.clone(), text));
                Ok(text.read_from(answer.bytes()?)?)
            };
            let ending = match visit.advance(self, escort, read)? {
                Advance::Ended(ending) => ending,
                Advance::Wait(wait) => {
                    if let Wait::Pace(site, _) = &wait {
                        self.context.idleness.begin(site);
                    }
                    self.context.cancel.sleep(wait.time())?;
                    continue;
                }
            };
            let status = ending.status;
            if let Some(why) = Unfetched::of(ending) {
                return Ok(Err(why));
            }
            let Some((url, mut text)) = received else {
                return Ok(Err(Unfetched::Status(status)));
            };
            text.end();
            let encoding = text.encoding();
            return Ok(match text.finish() {
                (text, false) => Ok(Fetched {
                    url,
                    text,
                    encoding,
                }),
                (_, true) => Err(Unfetched::TooLarge),
            });
        }
    }
}

impl Unfetched {
    /// `None` for a whole response with a status of 2xx.
    pub fn of(ending: Ending) -> Option<Unfetched> {
        match ending.failure {
            Some(failure) => Some(Unfetched::Failed(failure)),
            None if (200..300).contains(&ending.status) => None,
            None => Some(Unfetched::Status(ending.status)),
        }
    }
}

impl fmt::Display for Unfetched {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Unfetched::Failed(Failure { name, detail }) => {
                write!(f, "{name} ({})", detail.trim_end_matches('.'))
            }
            Unfetched::Status(status) => write!(f, "it answered {status}"),
            Unfetched::TooLarge => f.write_str("it is too large"),
        }
    }
}
