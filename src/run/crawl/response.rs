//! Makes a `Document` of an HTTP response. It reads the body only if the crawl asks for something in
//! it. Making sense of the text is left to `read`.

use crate::base::Failure;
use crate::home::cache::Entry;
use crate::job::MAX_BODY_CHARS;
use crate::job::crawl::Crawl;
use crate::net::fetch::FinalResponse;
use crate::net::text::Text;
use crate::net::{self, media};
use crate::read::{Dataset, Document, Extract, Recipe, Syntax};
use crate::rules::secret::Mask;
use crate::run::web::ExactBytes;
use std::io::{self, Read};
use url::Url;

/// What was kept of a page's response. Nothing in it is masked yet.
pub struct Response {
    /// The media type, in lower case and without parameters.
    pub content_type: Option<String>,
    pub document: Document,
    /// The exact bytes, if `files` names the page, or why they were not kept.
    pub file: Option<Result<ExactBytes, Failure>>,
    /// For the cache, if that asked for one and the body was read to its end.
    pub copy: Option<WholeCopy>,
    /// If it is from the cache: when the site last sent or confirmed it.
    pub vouched_at: Option<u64>,
}

pub struct WholeCopy {
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

/// What a crawl asks of a response.
pub struct Demand<'a> {
    pub crawl: &'a Crawl,
    pub recipe: &'a Recipe,
    pub mask: &'a Mask,
}

/// The forms in which a body is wanted.
#[derive(Clone, Copy)]
enum Wanted {
    Text,
    File,
    Both,
}

/// Keeps what is read through it.
struct Copying<R> {
    body: R,
    bytes: Vec<u8>,
    has_ended: bool,
}

impl Response {
    /// Stands for the response to `url` until one has come.
    pub fn none(url: &Url) -> Response {
        Response {
            content_type: None,
            document: Document::empty(url.clone(), 0),
            file: None,
            copy: None,
            vouched_at: None,
        }
    }

    /// The response to `asked` that the cache has under `url`.
    pub fn of_entry(entry: Entry, asked: &Url, url: &Url, demand: &Demand) -> io::Result<Response> {
        let mut response = Response::none(asked);
        response.vouched_at = Some(entry.vouched_at);
        if let Some(wanted) = response.take_head(url, 200, entry.headers, demand) {
            let read = response.take_body(entry.body.as_slice(), wanted, demand.mask);
            read.map_err(|why| io::Error::other(why.to_string()))?;
        }
        Ok(response)
    }

    /// After an error, the head and the text so far stay.
    pub fn receive(
        &mut self,
        last: FinalResponse,
        demand: &Demand,
        makes_copy: bool,
    ) -> Result<(), net::Error> {
        let headers = last.response.headers.iter();
        let headers = headers.map(|(name, value)| {
            (
                name.to_string(),
                String::from_utf8_lossy(value.as_bytes()).into_owned(),
            )
        });
        let Some(wanted) =
            self.take_head(&last.url, last.response.status, headers.collect(), demand)
        else {
            last.response.discard();
            return Ok(());
        };
        let body = last.bytes()?;
        if !makes_copy {
            return self.take_body(body, wanted, demand.mask);
        }
        let mut copying = Copying {
            body,
            bytes: Vec::new(),
            has_ended: false,
        };
        self.take_body(&mut copying, wanted, demand.mask)?;
        self.copy = copying.has_ended.then(|| WholeCopy {
            headers: self.document.headers.clone(),
            body: copying.bytes,
        });
        Ok(())
    }

    /// Says in which forms the body is wanted, if it is.
    fn take_head(
        &mut self,
        url: &Url,
        status: u16,
        headers: Vec<(String, String)>,
        demand: &Demand,
    ) -> Option<Wanted> {
        let Demand { crawl, recipe, .. } = demand;
        let is_named = crawl.files.matches(url) || crawl.files.matches(&self.document.url);
        self.document = Document::empty(url.clone(), status);
        self.document.headers = headers;
        let essence = media::essence(&self.declared_type());
        self.document.syntax = Syntax::of(&essence);
        self.content_type = Some(essence).filter(|essence| !essence.is_empty());
        let document = &self.document;
        let wants_file = is_named && document.is_success() && !document.syntax.is_html();
        let wants_text = match document.syntax {
            // For its title, whatever else is asked.
            Syntax::Html | Syntax::Xhtml => true,
            _ if !document.is_success() => false,
            _ if self.content_type.is_none() || recipe.has(Extract::Body) => true,
            Syntax::Json | Syntax::Text if recipe.has(Extract::Markdown) => true,
            Syntax::Json | Syntax::Text | Syntax::PerhapsJson => recipe.uses(Dataset::Json),
            Syntax::Xml => recipe.reads_xml(),
            Syntax::Other => false,
        };
        match (wants_text, wants_file) {
            (true, true) => Some(Wanted::Both),
            (true, false) => Some(Wanted::Text),
            (false, true) => Some(Wanted::File),
            (false, false) => None,
        }
    }

    fn take_body(
        &mut self,
        body: impl Read,
        wanted: Wanted,
        mask: &Mask,
    ) -> Result<(), net::Error> {
        let mut text = Text::of_page(&self.declared_type(), MAX_BODY_CHARS);
        let received = match wanted {
            Wanted::Both => ExactBytes::read(body, mask, |piece| text.push(piece)).map(Some),
            Wanted::File => ExactBytes::read(body, mask, |_| {}).map(Some),
            Wanted::Text => text
                .read_from(body)
                .map(|()| None)
                .map_err(net::Error::from),
        };
        text.end();
        let document = &mut self.document;
        document.encoding = text.encoding();
        (document.text, document.is_truncated) = text.finish();
        self.file = received?.map(|bytes| bytes.map_err(Failure::from));
        if self.content_type.is_none() && document.text.trim_start().starts_with('<') {
            document.syntax = Syntax::Html;
            self.file = None;
        }
        Ok(())
    }

    /// Its `Content-Type`, which a server may send twice.
    fn declared_type(&self) -> String {
        Vec::from_iter(self.document.header_values("content-type")).join(", ")
    }
}

impl<R: Read> Read for Copying<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let amount = self.body.read(buffer)?;
        self.bytes.extend_from_slice(&buffer[..amount]);
        self.has_ended = amount == 0 && !buffer.is_empty();
        Ok(amount)
    }
}
