//! What a crawl still has to fetch. The frontier holds requests, and the journal records them.

use crate::rules::policy::AddressSpace;
use crate::rules::route;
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
    /// Which of the job's `inputs` its rows start with. Two inputs that lead to one page both get it.
    pub input: Option<u32>,
    pub series: Option<Box<Series>>,
}

/// The place of a request among those that `paging` or `post` makes of a start URL.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Series {
    /// The number of that start URL.
    pub template: u32,
    pub is_post: bool,
    /// The value of `{page}`, as JSON.
    pub page: Option<String>,
    /// The digests of the first page's rows and of the previous page's. The first page has none.
    pub rows_before: Option<[u64; 2]>,
}

/// What the response is wanted for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Purpose {
    Page,
    /// A page that a row opens. It gives that row's further fields, and no links or rows of its own.
    Opened,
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
    /// A response of an API names it as the next, by `followJson` or its `Link` header, or `paging` leads to it.
    NextPage,
    /// It is a row's link.
    Row,
    /// A sitemap or a robots.txt lists it.
    Listed,
    /// It is `/sitemap.xml`, which nothing names.
    Guess,
}

impl Purpose {
    /// Whether the response becomes an item, and so counts toward `maxPages`.
    pub fn is_item(self) -> bool {
        matches!(self, Purpose::Page | Purpose::Opened)
    }
}

impl Series {
    /// For pages that are counted.
    pub fn number(&self) -> Option<u64> {
        self.page.as_ref()?.parse().ok()
    }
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
            input: None,
            series: None,
        }
    }
}

/// The one spelling under which a URL is known: parsed, without its login, and with nothing of its
/// fragment but a route.
pub fn normalized(url: &Url) -> String {
    let rest = &url[Position::BeforeHost..Position::AfterQuery];
    format!("{}://{rest}{}", url.scheme(), route::suffix(url))
}

/// Whether `url` is `place`, perhaps with more parameters, such as one for the way back.
pub fn leads_to(url: &Url, place: &Url) -> bool {
    url.path() == place.path()
        && url.origin() == place.origin()
        && route::path_of(url) == route::path_of(place)
        && place
            .query_pairs()
            .all(|pair| url.query_pairs().any(|own| own == pair))
}
