//! Whether a header that a job wrote can be sent, as one header and as nothing else. Which hosts get
//! it is left to `net::fetch`.

use crate::base::text::excerpt;
use std::fmt;
use ureq::http::header::{HeaderName, HeaderValue};

/// Each has the header's name. The value is never shown, as it may be a secret.
#[derive(Debug)]
pub enum InvalidHeader {
    Name(String),
    Value(String),
}

pub fn parse(name: &str, text: &str) -> Result<(HeaderName, HeaderValue), InvalidHeader> {
    let parsed = HeaderName::try_from(name).map_err(|_| InvalidHeader::Name(excerpt(name)))?;
    let value = latin_1(text).ok_or_else(|| InvalidHeader::Value(excerpt(name)))?;
    Ok((parsed, value))
}

/// Header values are bytes, and Latin-1 is how a browser's `fetch` makes bytes of text.
pub fn latin_1(text: &str) -> Option<HeaderValue> {
    let bytes = text.trim_ascii().chars().map(|c| u8::try_from(c).ok());
    HeaderValue::from_bytes(&bytes.collect::<Option<Vec<u8>>>()?).ok()
}

impl fmt::Display for InvalidHeader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Name(name) => write!(f, "the name of the header {name:?} is not valid"),
            Self::Value(name) => write!(f, "the value of the header {name:?} is not valid"),
        }
    }
}
