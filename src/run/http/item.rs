//! From a response's bytes to the result of one request.

use crate::base::Failure;
use crate::base::text::excerpt;
use crate::job::MAX_BODY_CHARS;
use crate::job::http::{Batch, BodyForm, Include, Request};
use crate::net::fetch::FinalResponse;
use crate::net::text::Text;
use crate::net::{self, Response, media};
use crate::results::tally::Facts;
use crate::rules::secret::Mask;
use crate::run::web::{ExactBytes, VisitResult};
use serde::Serialize;
use std::collections::BTreeMap;

/// What was kept of a response, with its secrets masked. The default is that there was none.
#[derive(Default)]
pub struct Received {
    headers: Option<BTreeMap<String, String>>,
    /// As text, or in base64.
    body: String,
    truncated: bool,
    /// The length and the digest of a body in base64.
    exact: Option<(usize, String)>,
    failure: Option<Failure>,
    /// The type of a body that is no text, and lost bytes by being read as such.
    garbled_type: Option<String>,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Item<'a> {
    id: &'a str,
    status: u16,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    truncated: bool,
    #[serde(flatten)]
    failure: Option<Failure>,
    #[serde(skip_serializing_if = "Option::is_none")]
    attempts: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    final_url: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    headers: Option<&'a BTreeMap<String, String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    bytes: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    sha256: Option<&'a str>,
    body: &'a str,
}

impl Received {
    /// After an error, the text so far stays.
    pub fn read(
        &mut self,
        last: FinalResponse,
        batch: &Batch,
        request: &Request,
        mask: &Mask,
    ) -> Result<(), net::Error> {
        if batch.include.contains(&Include::Headers) {
            self.headers = Some(joined_headers(&last.response, mask));
        }
        match request.response {
            BodyForm::Text => self.read_text(last, mask),
            BodyForm::Base64 => self.read_exactly(last, mask),
        }
    }

    fn read_text(&mut self, last: FinalResponse, mask: &Mask) -> Result<(), net::Error> {
        let content_type = last.content_type();
        let mut text = Text::of_page(&content_type, MAX_BODY_CHARS).masked(mask);
        let read = last.bytes().and_then(|body| Ok(text.read_from(body)?));
        text.end();
        let media_type = media::essence(&content_type);
        if text.has_lost_bytes() && !media::is_text(&media_type) {
            self.garbled_type = Some(mask.text(media_type));
        }
        (self.body, self.truncated) = if read.is_ok() {
            text.finish()
        } else {
            text.finish_unfinished()
        };
        read
    }

    fn read_exactly(&mut self, last: FinalResponse, mask: &Mask) -> Result<(), net::Error> {
        match ExactBytes::read(last.bytes()?, mask, |_| {})? {
            Ok(exact) => {
                self.body = exact.base64;
                self.exact = Some((exact.bytes, exact.sha256));
            }
            Err(why) => self.failure = Some(why.into()),
        }
        Ok(())
    }

    pub fn warning(&self, request: &Request) -> Option<String> {
        let media_type = self.garbled_type.as_deref()?;
        let media_type = if media_type.is_empty() {
            "of no stated type"
        } else {
            media_type
        };
        Some(format!(
            "the response to {} is {}, and lost bytes by being read as text; \
             \"response\": \"base64\" keeps them",
            excerpt(&request.id),
            excerpt(media_type),
        ))
    }
}

fn joined_headers(response: &Response, mask: &Mask) -> BTreeMap<String, String> {
    let mut headers = BTreeMap::new();
    for name in response.headers.keys() {
        if let Some(joined) = response.header(name) {
            headers.insert(mask.text(name.to_string()), mask.text(joined));
        }
    }
    headers
}

impl<'a> Item<'a> {
    pub fn unsent(batch: &'a Batch, index: usize, failure: Failure) -> Item<'a> {
        Item {
            id: &batch.requests[index].id,
            failure: Some(failure),
            attempts: (batch.politeness.retries > 0).then_some(0),
            ..Item::default()
        }
    }

    pub fn new(
        batch: &'a Batch,
        index: usize,
        result: VisitResult,
        received: &'a Received,
        mask: &Mask,
    ) -> Item<'a> {
        let failure = result.failure.or_else(|| received.failure.clone());
        let shows_url = result.status != 0 && batch.include.contains(&Include::FinalUrl);
        Item {
            id: &batch.requests[index].id,
            status: result.status,
            truncated: received.truncated,
            failure: failure.map(|failure| mask.failure(failure)),
            attempts: (batch.politeness.retries > 0).then_some(result.attempts),
            final_url: shows_url.then(|| mask.text(result.final_url.into())),
            headers: received.headers.as_ref(),
            bytes: received.exact.as_ref().map(|(bytes, _)| *bytes),
            sha256: received.exact.as_ref().map(|(_, sha256)| sha256.as_str()),
            body: &received.body,
        }
    }

    pub fn facts(&self) -> Facts {
        Facts::of_response(self.id, self.status, self.failure.as_ref())
    }
}
