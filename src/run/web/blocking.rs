//! Visits that their caller waits for, outside the lanes: a login's pages, or a file that a page needs.

use super::{HopPolicy, PoliteClient, Step, Visit, VisitResult, Wait};
use crate::base::{Failure, Halt};
use crate::net::fetch::FinalResponse;
use crate::net::media;
use crate::net::text::Text;
use crate::read::{Document, Syntax};
use std::fmt;

/// What came of fetching a text.
pub struct Fetched {
    pub result: VisitResult,
    pub document: Document,
}

/// Why a visit gave no whole document. Nothing in it is masked yet.
#[derive(Debug)]
pub enum FetchError {
    Failed(Failure),
    Status(u16),
    TooLarge,
}

impl PoliteClient<'_> {
    pub fn fetch_text(
        &self,
        mut visit: Visit,
        policy: &mut impl HopPolicy,
        max_chars: usize,
    ) -> Result<Fetched, Halt> {
        let mut text = None;
        let mut syntax = Syntax::Other;
        let result = self.run_to_end(|| {
            text = None;
            visit.advance(self, policy, |last: FinalResponse| {
                syntax = Syntax::of(&media::essence(&last.content_type()));
                let text = text.insert(Text::of_page(&last.content_type(), max_chars));
                Ok(text.read_from(last.bytes()?)?)
            })
        })?;
        let mut document = Document::empty(result.final_url.clone(), result.status);
        document.syntax = syntax;
        if let Some(mut text) = text {
            text.end();
            document.encoding = text.encoding();
            (document.text, document.is_truncated) = text.finish();
        }
        Ok(Fetched { result, document })
    }

    /// Calls `advance` until it is done, and sleeps through the waits that it asks for.
    pub fn run_to_end<T>(
        &self,
        mut advance: impl FnMut() -> Result<Step<T>, Halt>,
    ) -> Result<T, Halt> {
        loop {
            let wait = match advance()? {
                Step::Done(value) => return Ok(value),
                Step::Wait(wait) => wait,
            };
            if let Wait::Pace(site, _) = &wait {
                self.context.idleness.begin(site);
            }
            self.context.cancel.sleep(wait.time())?;
        }
    }
}

impl Fetched {
    /// The document, if it is whole and has a status of 2xx.
    pub fn into_document(self) -> Result<Document, FetchError> {
        match FetchError::of(&self.result) {
            Some(error) => Err(error),
            None if self.document.is_truncated => Err(FetchError::TooLarge),
            None => Ok(self.document),
        }
    }
}

impl FetchError {
    /// `None` for a whole response with a status of 2xx.
    pub fn of(result: &VisitResult) -> Option<FetchError> {
        match &result.failure {
            Some(failure) => Some(FetchError::Failed(failure.clone())),
            None if result.is_success() => None,
            None => Some(FetchError::Status(result.status)),
        }
    }
}

impl fmt::Display for FetchError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            FetchError::Failed(Failure { name, detail }) => {
                write!(f, "{name} ({})", detail.trim_end_matches('.'))
            }
            FetchError::Status(status) => write!(f, "it answered {status}"),
            FetchError::TooLarge => f.write_str("it is too large"),
        }
    }
}
