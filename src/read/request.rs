//! What a crawl still has to fetch. The frontier holds requests, and the journal records them.

use crate::rules::policy::AddressSpace;
use serde::{Deserialize, Serialize};
use std::sync::Arc;
use url::{Position, Url};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Request {
    pub purpose: Purpose,
    pub source: Source,
    /// As [`normalized`] spells it. A million may wait, and text is far smaller than a parsed URL.
    pub url: Box<str>,
    /// For a page, the links between it and a start URL or a sitemap. For a sitemap, the indexes
    /// above it.
    pub depth: u32,
    /// The page or sitemap that first named it.
    pub found_on: Option<Arc<str>>,
    /// Where that one came from.
    pub initiator: AddressSpace,
}

/// What the response is wanted for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Purpose {
    Page,
    Sitemap,
    /// A start site, whose robots.txt may name sitemaps.
    Site,
}

/// How the crawl came to know of a URL.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Source {
    /// The job file names it.
    Start,
    /// An ordinary link, chosen by `follow`.
    #[default]
    Link,
    /// A start page does nothing but refresh to it, so it stands for that page.
    Refresh,
    /// A response of an API names it as the next, by `followJson` or its `Link` header.
    NextPage,
    /// A sitemap or a robots.txt lists it.
    Listed,
    /// It is `/sitemap.xml`, which nothing names.
    Guess,
}

impl Source {
    pub fn is_start(self) -> bool {
        matches!(self, Source::Start | Source::Refresh)
    }
}

impl Request {
    /// A request at depth 0 that was found on no page.
    pub fn new(purpose: Purpose, source: Source, url: &Url) -> Request {
        Request {
            purpose,
            source,
            url: normalized(url).into(),
            depth: 0,
            found_on: None,
            initiator: AddressSpace::Private,
        }
    }
}

/// The one spelling under which a URL is known: parsed, without its login and its fragment.
pub fn normalized(url: &Url) -> String {
    let rest = &url[Position::BeforeHost..Position::AfterQuery];
    format!("{}://{rest}", url.scheme())
}

/// Whether `url` is `place`, perhaps with more parameters, such as one for the way back.
pub fn leads_to(url: &Url, place: &Url) -> bool {
    url.path() == place.path()
        && url.origin() == place.origin()
        && place
            .query_pairs()
            .all(|pair| url.query_pairs().any(|own| own == pair))
}
