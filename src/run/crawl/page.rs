//! One page of a crawl, from its request to its item.

use super::escort::{OffRoute, OnRoute};
use super::received::Received;
use super::{Crawler, Route, Task};
use crate::base::Halt;
use crate::base::cancel::{Cancel, lock};
use crate::base::clock;
use crate::base::panics::Panic;
use crate::base::text::excerpt;
use crate::base::{ErrorName, Failure};
use crate::job::crawl::Extract;
use crate::job::rows::Dataset;
use crate::net::fetch::{Headers, Hop};
use crate::read::data;
use crate::read::html::Page;
use crate::read::request::Purpose;
use crate::results::tally::Facts;
use crate::run::crawl::content::{Content, Extracts, Syntax};
use crate::run::crawl::cores;
use crate::run::web::{Advance, Ending, Step};
use serde::Serialize;
use serde_json::value::RawValue;
use std::collections::BTreeMap;
use std::sync::Arc;
use url::Url;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Item<'a> {
    url: &'a str,
    final_url: &'a str,
    status: u16,
    depth: u32,
    fetched_at: String,
    content_type: Option<&'a str>,
    title: Option<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    truncated: bool,
    #[serde(flatten)]
    failure: Option<&'a Failure>,
    #[serde(skip_serializing_if = "Option::is_none")]
    attempts: Option<usize>,
    #[serde(flatten)]
    extracts: BTreeMap<&'static str, Box<RawValue>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    file: Option<File<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    body: Option<&'a str>,
}

#[derive(Serialize)]
struct File<'a> {
    bytes: usize,
    sha256: &'a str,
    base64: &'a str,
}

/// What was made of a response.
#[derive(Default)]
struct Yield {
    title: Option<String>,
    extracts: Extracts,
    to_follow: Vec<Url>,
}

impl Crawler<'_, '_> {
    pub(super) fn advance_page(&self, task: &mut Task) -> Result<Step, Halt> {
        let Task { visit, route } = task;
        let asked = route.url.clone();
        let mask = self.web.context.secrets.mask();
        let mut received = Received::nothing();
        let read = |answer| received.read(answer, self.crawl, &asked, mask);
        let mut ending = match visit.advance(
            &self.web,
            &mut OnRoute {
                crawler: self,
                route,
            },
            read,
        )? {
            Advance::Wait(wait) => return Ok(Step::Wait(wait)),
            Advance::Ended(ending) => ending,
        };
        if !self.gets_item(route, ending.failure.as_ref()) {
            return Ok(Step::Done);
        }
        if let Some(Err(too_large)) = &received.file {
            ending.failure = Some(too_large.clone());
        }
        let received = Arc::new(received);
        let mut made = Yield::default();
        if ending.failure.is_none() {
            match self.read_content(&ending, &received)? {
                Ok(content) => made = content,
                Err(failure) => ending.failure = Some(failure),
            }
        }
        self.put(route, &ending, &received, made)?;
        Ok(Step::Done)
    }

    pub(super) fn end_crashed_page(&self, mut route: Route, panic: Panic) -> Result<(), Halt> {
        let failure = Failure::from(panic);
        if !self.gets_item(&mut route, Some(&failure)) {
            return Ok(());
        }
        let ending = Ending {
            final_url: route.url.to_string(),
            status: 0,
            attempts: 0,
            failure: Some(failure),
        };
        self.put(&route, &ending, &Received::nothing(), Yield::default())
    }

    /// A page whose request never left gets one for its error, unless it is only a link that
    /// robots.txt forbids.
    fn gets_item(&self, route: &mut Route, failure: Option<&Failure>) -> bool {
        let Some(failure) = failure.filter(|_| !route.is_taken) else {
            return route.is_taken;
        };
        let frontier = &mut lock(&self.known).frontier;
        if failure.name == ErrorName::RobotsDisallowed && route.number >= self.starts {
            frontier.forbid(route.number);
            return false;
        }
        route.is_taken = frontier.take(route.number);
        route.is_taken
    }

    fn read_content(
        &self,
        ending: &Ending,
        received: &Arc<Received>,
    ) -> Result<Result<Yield, Failure>, Halt> {
        let context = self.web.context;
        let Ok(url) = Url::parse(&ending.final_url) else {
            return Ok(Ok(Yield::default()));
        };
        if !is_success(ending) {
            return Ok(Ok(Yield {
                title: self.title_alone(received, &url)?,
                ..Yield::default()
            }));
        }
        if received.truncated && received.syntax == Syntax::Json && self.crawl.uses(Dataset::Json) {
            let detail = "The JSON has more than 5 MB of characters; ask for smaller pages, or keep it as a file.";
            return Ok(Err(Failure::new(ErrorName::TooLarge, detail)));
        }
        let read = {
            let (crawl, received, url) = (self.crawl.clone(), received.clone(), url.clone());
            move |cancel: &Cancel| Content::read(&crawl, &received.document(&url), cancel)
        };
        let mut content = match cores::run(&context.cancel, read)? {
            Ok(content) => content,
            Err(error) => return Ok(Err(error.into_failure()?)),
        };
        let payload_file = content
            .payload_file()
            .map(|file| self.fetch_payload(file))
            .transpose()?;
        let extracts = content.finish(self.crawl, &url, payload_file);
        for warning in content.warnings {
            context
                .warnings
                .add(format!("{}: {warning}", excerpt(url.as_str())));
        }
        Ok(Ok(Yield {
            title: content.title,
            extracts,
            to_follow: content.to_follow,
        }))
    }

    fn title_alone(&self, received: &Arc<Received>, url: &Url) -> Result<Option<String>, Halt> {
        if received.syntax != Syntax::Html {
            return Ok(None);
        }
        let cancel = &self.web.context.cancel;
        let (received, url) = (received.clone(), url.clone());
        let read = move |cancel: &Cancel| Page::parse(&received.text, &url, cancel)?.title();
        let title = cores::run(cancel, read)?;
        cancel.check()?;
        Ok(title.unwrap_or_default())
    }

    fn fetch_payload(&self, url: &Url) -> Result<Result<String, crate::run::web::Unfetched>, Halt> {
        let visit = self.visit(Hop::get(url.clone(), Headers::default()));
        let fetched = self
            .web
            .fetch_text(visit, &mut OffRoute(self), data::MAX_BYTES)?;
        Ok(fetched.map(|fetched| fetched.text))
    }

    fn put(
        &self,
        route: &Route,
        ending: &Ending,
        received: &Received,
        made: Yield,
    ) -> Result<(), Halt> {
        let mask = self.web.context.secrets.mask();
        let mut extracts = BTreeMap::new();
        for (name, json) in made.extracts.members {
            // An entity or an escape may have hidden a secret from the mask until now.
            extracts.insert(
                name,
                RawValue::from_string(mask.json(json)).unwrap_or_default(),
            );
        }
        let has_body = is_success(ending) && self.crawl.extract.contains(&Extract::Body);
        let file = received.file.as_ref().and_then(|file| file.as_ref().ok());
        let item = Item {
            url: route.url.as_str(),
            final_url: &ending.final_url,
            status: ending.status,
            depth: route.depth,
            fetched_at: clock::iso(clock::now()),
            content_type: received.content_type.as_deref(),
            title: made.title.map(|title| mask.text(title)),
            truncated: received.truncated,
            failure: ending.failure.as_ref(),
            attempts: (self.crawl.manners.retries > 0).then_some(ending.attempts),
            extracts,
            body: has_body.then_some(&received.text),
            file: file.map(|file| File {
                bytes: file.bytes,
                sha256: &file.sha256,
                base64: &file.base64,
            }),
        };
        let facts = Facts {
            rows: made.extracts.rows,
            ..Facts::of_response(item.url, item.status, item.failure)
        };
        let json = &serde_json::to_vec(&item).map_err(std::io::Error::from)?;

        let depth = route.depth.saturating_add(1);
        let found = made
            .to_follow
            .into_iter()
            .map(|url| (Purpose::Page, depth, url));
        let mut note = route.note();
        let mut known = lock(&self.known);
        self.discover(&mut known, found, &mut note);
        known.frontier.finish();
        let note = serde_json::to_vec(&note).map_err(std::io::Error::from)?;
        Ok(self
            .results
            .push(&facts, json, &note, known.frontier.ahead())?)
    }
}

fn is_success(ending: &Ending) -> bool {
    (200..300).contains(&ending.status)
}
