//! Makes a `Document` of an HTTP response. It reads the body only if the crawl asks for something in
//! it. Making sense of the text is left to `read`.

use crate::base::Failure;
use crate::job::MAX_BODY_CHARS;
use crate::job::crawl::Crawl;
use crate::net::fetch::FinalResponse;
use crate::net::text::Text;
use crate::net::{self, media};
use crate::read::{Dataset, Document, Extract, Recipe, Syntax};
use crate::rules::secret::Mask;
use crate::run::web::ExactBytes;
use url::Url;

/// What was kept of a page's response. Nothing in it is masked yet.
pub struct Response {
    /// The media type, in lower case and without parameters.
    pub content_type: Option<String>,
    pub document: Document,
    /// The exact bytes, if `files` names the page, or why they were not kept.
    pub file: Option<Result<ExactBytes, Failure>>,
}

impl Response {
    /// Stands for the response to `url` until one has come.
    pub fn none(url: &Url) -> Response {
        Response {
            content_type: None,
            document: Document::empty(url.clone(), 0),
            file: None,
        }
    }

    /// After an error, the head and the text so far stay.
    pub fn receive(
        &mut self,
        last: FinalResponse,
        crawl: &Crawl,
        recipe: &Recipe,
        mask: &Mask,
    ) -> Result<(), net::Error> {
        let is_named = crawl.files.matches(&last.url) || crawl.files.matches(&self.document.url);
        self.receive_head(&last);
        let document = &mut self.document;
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
        if !wants_text && !wants_file {
            last.response.discard();
            return Ok(());
        }

        let mut text = Text::of_page(&last.content_type(), MAX_BODY_CHARS);
        let received = last
            .bytes()
            .and_then(|body| match (wants_file, wants_text) {
                (true, true) => ExactBytes::read(body, mask, |piece| text.push(piece)).map(Some),
                (true, false) => ExactBytes::read(body, mask, |_| {}).map(Some),
                (false, _) => Ok(text.read_from(body).map(|()| None)?),
            });
        text.end();
        document.encoding = text.encoding();
        (document.text, document.is_truncated) = text.finish();
        self.file = received?.map(|bytes| bytes.map_err(Failure::from));
        if self.content_type.is_none() && document.text.trim_start().starts_with('<') {
            document.syntax = Syntax::Html;
            self.file = None;
        }
        Ok(())
    }

    fn receive_head(&mut self, last: &FinalResponse) {
        let essence = media::essence(&last.content_type());
        self.document = Document::empty(last.url.clone(), last.response.status);
        self.document.syntax = Syntax::of(&essence);
        for (name, value) in &last.response.headers {
            let value = String::from_utf8_lossy(value.as_bytes()).into_owned();
            self.document.headers.push((name.to_string(), value));
        }
        self.content_type = Some(essence).filter(|essence| !essence.is_empty());
    }
}
