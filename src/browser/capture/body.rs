//! Collects the body of one captured response, and tracks whether it is complete. Pure: the
//! browser's messages go in, and text comes out.

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::browser::devtools::commands::WholeBody;
use crate::browser::devtools::events::{Paused, ResourceType};
use crate::job::MAX_BODY_CHARS;
use crate::net::text::Text;
use crate::rules::secret::Mask;

pub struct CapturedBody {
    content_type: String,
    text: Text,
    mask: Mask,
    /// A document cannot be held until its stream starts, which may therefore lack the first bytes.
    is_document: bool,
    /// The length that the head promises, where that is the length of what we are given.
    promised_bytes: Option<u64>,
    streamed_bytes: u64,
    /// Whether the page got any bytes, streamed to us or not.
    has_content: bool,
    /// The last byte has come, and we have all before it.
    is_whole: bool,
    /// A piece could not be decoded, so the text stops before it.
    has_gap: bool,
}

impl CapturedBody {
    pub fn new(response: &Paused, mask: &Mask) -> CapturedBody {
        let content_type = response.response_header("content-type");
        let content_type = content_type.unwrap_or_default().to_owned();
        CapturedBody {
            text: Text::of_response(&content_type, MAX_BODY_CHARS).masked(mask),
            mask: mask.clone(),
            content_type,
            is_document: response.resource_type == ResourceType::Document,
            promised_bytes: promised_bytes(response),
            streamed_bytes: 0,
            has_content: false,
            is_whole: false,
            has_gap: false,
        }
    }

    /// Takes a piece of the stream.
    pub fn add(&mut self, base64: &str) {
        if self.text.is_full() || self.has_gap {
            return;
        }
        let Ok(bytes) = BASE64_STANDARD.decode(base64) else {
            self.has_gap = true;
            return;
        };
        self.streamed_bytes += bytes.len() as u64;
        self.text.push(&bytes);
    }

    /// Notes that the page received some bytes.
    pub fn note_content(&mut self) {
        self.has_content = true;
    }

    /// Call when the response has ended. Says whether the stream falls short, so that the browser
    /// must be asked for its copy.
    pub fn end(&mut self) -> bool {
        let needs_copy = self.is_document || self.streamed_bytes == 0;
        self.is_whole = !needs_copy || !self.has_content;
        needs_copy
    }

    /// Takes the browser's copy in place of the stream.
    pub fn replace(&mut self, copy: &WholeBody) {
        self.has_gap = false;
        if copy.base64_encoded {
            self.text = Text::of_response(&self.content_type, MAX_BODY_CHARS).masked(&self.mask);
            self.add(&copy.body);
        } else {
            self.text = Text::utf8(MAX_BODY_CHARS).masked(&self.mask);
            self.text.push(copy.body.as_bytes());
        }
        // Of some bodies, such as one that the page took as a blob, the browser's copy is empty.
        self.is_whole = !copy.body.is_empty() || !self.has_content;
    }

    /// The text, and whether it is only a part of the response.
    pub fn finish(self) -> (String, bool) {
        // The browser never reports the end of a body that the page does not read.
        let is_whole = self.is_whole || self.promised_bytes == Some(self.streamed_bytes);
        if is_whole && !self.has_gap {
            return self.text.finish();
        }
        let (text, _was_cut) = self.text.finish_unfinished();
        (text, true)
    }
}

/// How many bytes the stream should bring, if the response's head says so.
fn promised_bytes(response: &Paused) -> Option<u64> {
    let status = response.response_status_code?;
    if matches!(status, 204 | 205) || response.request.method == "HEAD" {
        return Some(0);
    }
    // After a 304 the page gets the stored response, and we get a compressed one unpacked.
    if status == 304 || response.response_header("content-encoding").is_some() {
        return None;
    }
    let length = response.response_header("content-length")?;
    length.trim().parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn a_piece_that_cannot_be_decoded_leaves_the_body_truncated() {
        let request = json!({"url": "http://a.example/", "method": "GET", "headers": {}});
        let paused = json!({"requestId": "1", "resourceType": "XHR", "request": request});
        let response: Paused = serde_json::from_value(paused).unwrap();
        for (second, expected) in [
            ("Yg==", ("abc".to_owned(), false)),
            ("!", ("a".to_owned(), true)),
        ] {
            let mut body = CapturedBody::new(&response, &Mask::default());
            for piece in ["YQ==", second, "Yw=="] {
                body.add(piece);
            }
            body.end();
            assert_eq!(body.finish(), expected);
        }
    }
}
