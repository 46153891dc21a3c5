//! The input of an `http.batch` job. URLs and headers are judged when their turn comes: a bad one costs one item.

use super::{Notes, clamped_ms, needs, value};
use crate::base::json_input::{Invalid, Node, Object};
use crate::rules::secret::Value;
use std::time::Duration;

const MAX_REQUESTS: usize = 2000;
/// The first release refuses a job with more.
const FIRST_MAX_SITES: usize = 32;

#[derive(Clone, Debug)]
pub struct Batch {
    pub requests: Vec<Request>,
    pub politeness: Politeness,
    pub include: Vec<Include>,
}

/// How a batch or a crawl treats its sites.
#[derive(Clone, Copy, Debug)]
pub struct Politeness {
    pub delay: Duration,
    pub parallel_sites: usize,
    pub retries: usize,
}

/// How a result holds the response's body.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BodyForm {
    Text,
    Base64,
}

impl BodyForm {
    fn name(self) -> &'static str {
        match self {
            Self::Text => "text",
            Self::Base64 => "base64",
        }
    }
}

#[derive(Clone, Debug)]
pub struct Request {
    pub id: String,
    pub method: Method,
    pub url: String,
    pub headers: Vec<(String, Value)>,
    pub body: Option<String>,
    pub response: BodyForm,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    Get,
    Post,
}

impl Method {
    pub fn name(self) -> &'static str {
        match self {
            Self::Get => "GET",
            Self::Post => "POST",
        }
    }
}

/// A part of the response that results hold only on request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Include {
    FinalUrl,
    Headers,
}

impl Include {
    fn name(self) -> &'static str {
        match self {
            Self::FinalUrl => "finalUrl",
            Self::Headers => "headers",
        }
    }
}

impl Batch {
    pub(super) fn parse(node: &Node, notes: &mut Notes) -> Result<Batch, Invalid> {
        let input = notes.object(
            node,
            &["requests", "delayMs", "parallelSites", "retries", "include"],
        )?;
        let list = input.require("requests")?;
        let (requests, count) = list.items(MAX_REQUESTS)?;
        if count > MAX_REQUESTS {
            notes.warn_always(list.invalid(format!(
                "only the first {MAX_REQUESTS} of {count} are made; queue the rest apart"
            )));
        }
        let include =
            |node: &Node| node.choice(&[Include::FinalUrl, Include::Headers], Include::name);
        let requests = requests.iter().map(|node| Request::parse(node, notes));
        let requests = requests.collect::<Result<_, _>>()?;
        let politeness = Politeness::parse(&input, 1, 0, notes)?;
        if politeness.parallel_sites > FIRST_MAX_SITES {
            notes.needs(needs::MANY_SITES);
        }
        Ok(Batch {
            requests,
            politeness,
            include: input
                .get("include", |node| node.list(100, include))?
                .unwrap_or_default(),
        })
    }
}

impl Politeness {
    /// With the job type's defaults.
    pub(super) fn parse(
        input: &Object,
        parallel_sites: usize,
        retries: usize,
        notes: &mut Notes,
    ) -> Result<Politeness, Invalid> {
        Ok(Politeness {
            delay: clamped_ms(input, "delayMs", 1000, 250..=30_000, notes)?,
            parallel_sites: input
                .get("parallelSites", |node| node.whole_number_in(1..=256))?
                .unwrap_or(parallel_sites),
            retries: input
                .get("retries", |node| node.whole_number_in(0..=5))?
                .unwrap_or(retries),
        })
    }
}

impl Request {
    fn parse(node: &Node, notes: &mut Notes) -> Result<Request, Invalid> {
        let request = notes.object(
            node,
            &["id", "method", "url", "headers", "body", "response"],
        )?;
        let method = request.get("method", |node| {
            node.choice(&[Method::Get, Method::Post], Method::name)
        })?;
        let response = request.get("response", |node| {
            node.choice(&[BodyForm::Text, BodyForm::Base64], BodyForm::name)
        })?;
        if response == Some(BodyForm::Base64) {
            notes.needs(needs::BASE64);
        }
        Ok(Request {
            id: request.require("id")?.string()?,
            method: method.unwrap_or(Method::Get),
            url: request.require("url")?.string()?,
            headers: request
                .get("headers", |node| value::parse_all(node, notes))?
                .unwrap_or_default(),
            body: request.get("body", Node::string)?,
            response: response.unwrap_or(BodyForm::Text),
        })
    }
}
