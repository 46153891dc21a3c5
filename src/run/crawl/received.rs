//! Takes from a response what the crawl asks for, and leaves the rest of it unread.

use crate::base::Failure;
use crate::job::MAX_BODY_CHARS;
use crate::job::crawl::{Crawl, Extract};
use crate::job::rows::Dataset;
use crate::net::fetch::FinalResponse;
use crate::net::http::header::LINK;
use crate::net::text::Text;
use crate::net::{self, media};
use crate::rules::secret::Mask;
use crate::run::crawl::content::{Document, Syntax};
use crate::run::crawl::directives;
use crate::run::web::ExactBytes;
use encoding_rs::{Encoding, UTF_8};
use url::Url;

pub struct Received {
    pub content_type: Option<String>,
    pub syntax: Syntax,
    /// Empty if nothing asked for it.
    pub text: String,
    pub truncated: bool,
    pub file: Option<Result<ExactBytes, Failure>>,
    encoding: &'static Encoding,
    is_nofollow: bool,
    link_header: String,
}

impl Received {
    pub fn nothing() -> Received {
        Received {
            content_type: None,
            syntax: Syntax::Other,
            text: String::new(),
            truncated: false,
            file: None,
            encoding: UTF_8,
            is_nofollow: false,
            link_header: String::new(),
        }
    }

    /// After an error, the text so far stays.
    pub fn read(
        &mut self,
        answer: FinalResponse,
        crawl: &Crawl,
        asked: &Url,
        mask: &Mask,
    ) -> Result<(), net::Error> {
        let content_type = answer.content_type();
        let essence = media::essence(&content_type);
        self.read_head(&answer, &essence, mask);

        let is_success = (200..300).contains(&answer.response.status);
        let is_named = crawl.files.matches(&answer.url) || crawl.files.matches(asked);
        let wants_file = is_success && is_named && self.syntax != Syntax::Html;
        let wants_text = match self.syntax {
            // For its title, whatever else is asked.
            Syntax::Html => true,
            _ if !is_success => false,
            _ if essence.is_empty() || crawl.extract.contains(&Extract::Body) => true,
            Syntax::Json | Syntax::PerhapsJson => crawl.uses(Dataset::Json),
            Syntax::Other => false,
        };
        if !wants_text && !wants_file {
            answer.response.discard();
            return Ok(());
        }

        let mut text = Text::of_response(&content_type, MAX_BODY_CHARS).masked(mask);
        let read = answer
            .bytes()
            .and_then(|body| match (wants_file, wants_text) {
                (true, true) => ExactBytes::read(body, |piece| text.push(piece)).map(Some),
                (true, false) => ExactBytes::read(body, |_| {}).map(Some),
                (false, _) => Ok(text.read_from(body).map(|()| None)?),
            });
        text.end();
        self.encoding = text.encoding();
        (self.text, self.truncated) = if read.is_ok() {
            text.finish()
        } else {
            text.finish_unfinished()
        };
        self.file = read?;
        if essence.is_empty() && self.text.trim_start().starts_with('<') {
            self.syntax = Syntax::Html;
            self.file = None;
        }
        Ok(())
    }

    fn read_head(&mut self, answer: &FinalResponse, essence: &str, mask: &Mask) {
        self.content_type = (!essence.is_empty()).then(|| mask.text(essence.to_owned()));
        self.syntax = match essence {
            _ if media::is_html(essence) => Syntax::Html,
            _ if essence.ends_with("/json") || essence.ends_with("+json") => Syntax::Json,
            "" | "text/plain" | "text/javascript" | "application/javascript" => Syntax::PerhapsJson,
            _ => Syntax::Other,
        };
        let mut robots_tags = answer.response.headers.get_all("x-robots-tag").iter();
        self.is_nofollow =
            robots_tags.any(|tag| directives::says_nofollow(tag.to_str().unwrap_or_default()));
        self.link_header = answer.response.header(&LINK).unwrap_or_default();
    }

    pub fn document<'a>(&'a self, url: &'a Url) -> Document<'a> {
        Document {
            url,
            text: &self.text,
            encoding: self.encoding,
            syntax: self.syntax,
            is_nofollow: self.is_nofollow,
            link_header: &self.link_header,
        }
    }
}
