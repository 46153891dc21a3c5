//! A page as a loader delivers it, whether that is the HTTP client or the browser. Nothing in it is
//! masked yet.

use super::{Dataset, Views};
use encoding_rs::{Encoding, UTF_8};
use std::collections::BTreeMap;
use url::Url;

/// It has no `Debug`, as it may hold a secret.
#[derive(Clone)]
pub struct Document {
    /// Where the redirects ended.
    pub url: Url,
    pub status: u16,
    /// Each with its name in lower case.
    pub headers: Vec<(String, String)>,
    pub syntax: Syntax,
    /// Empty if nothing asks for it.
    pub text: String,
    /// The elements as a browser shows them, written as XML. They are read in place of the text.
    pub shown: Option<String>,
    /// What the page showed before its last click or scroll.
    pub earlier_views: Option<Views>,
    /// What the text was decoded from. Browsers write a page's queries and forms in it.
    pub encoding: &'static Encoding,
    /// Whether the text was cut at its limit.
    pub is_truncated: bool,
    /// The embedded data, if the loader took it from the page itself, as the browser does. Otherwise
    /// it is looked for in the text.
    pub payloads: Option<Payloads>,
    /// The text of the `_payload.json` that a Nuxt page names, or why that could not be had.
    pub nuxt_file: Option<Result<String, String>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Syntax {
    Html,
    Xhtml,
    /// Any other XML, such as a feed.
    Xml,
    Json,
    /// Plain text or Markdown. Some APIs call their JSON so.
    Text,
    /// A script, or a response of no type, which some APIs call their JSON too.
    PerhapsJson,
    Other,
}

impl Syntax {
    /// Of a media type in lower case, without parameters.
    pub fn of(essence: &str) -> Syntax {
        match essence {
            "text/html" => Syntax::Html,
            "application/xhtml+xml" => Syntax::Xhtml,
            "text/plain" | "text/markdown" | "text/x-markdown" => Syntax::Text,
            "" | "text/javascript" | "application/javascript" => Syntax::PerhapsJson,
            _ if essence.ends_with("/json") || essence.ends_with("+json") => Syntax::Json,
            _ if essence.ends_with("/xml") || essence.ends_with("+xml") => Syntax::Xml,
            _ => Syntax::Other,
        }
    }

    pub fn is_html(self) -> bool {
        matches!(self, Syntax::Html | Syntax::Xhtml)
    }
}

/// The data that a page embeds, not yet decoded.
#[derive(Clone, Default)]
pub struct Payloads {
    pub by_dataset: BTreeMap<Dataset, Payload>,
    /// The `_payload.json` that has the rest of a Nuxt page's data.
    pub nuxt_file: Option<Url>,
}

#[derive(Clone)]
pub enum Payload {
    /// The texts of the scripts that hold it.
    Scripts(Vec<String>),
    /// Plain JSON already, as the browser makes it of Nuxt 2's program.
    Json(String),
    /// The page has it, and this is why it could not be taken.
    Unavailable(String),
}

impl Document {
    /// A response with no headers and no content.
    pub fn empty(url: Url, status: u16) -> Document {
        Document {
            url,
            status,
            headers: Vec::new(),
            syntax: Syntax::Other,
            text: String::new(),
            shown: None,
            earlier_views: None,
            encoding: UTF_8,
            is_truncated: false,
            payloads: None,
            nuxt_file: None,
        }
    }

    pub fn is_success(&self) -> bool {
        (200..300).contains(&self.status)
    }

    /// The values of the header of this name, which is in lower case.
    pub fn header_values<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a str> {
        let named = self.headers.iter().filter(move |(key, _)| key == name);
        named.map(|(_, value)| value.as_str())
    }
}
