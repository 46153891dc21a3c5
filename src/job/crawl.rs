//! The input of a `crawl` job.

use super::http::Manners;
use super::notes::Notes;
use super::rows::{self, Dataset, Patterns, Rows, Source};
use super::{MAX_ITEMS, needs, value};
use crate::base::json_input::{Invalid, Node, Object};
use crate::net::fetch::Headers;
use crate::read::html::{Follow, Selector};
use crate::rules::policy::{Allowlist, AllowlistEntry, Host};
use crate::rules::secret::Value;
use url::Url;

const KEYS: &[&str] = &[
    "start",
    "follow",
    "followJson",
    "sitemaps",
    "hosts",
    "only",
    "except",
    "maxPages",
    "maxDepth",
    "delayMs",
    "parallelSites",
    "retries",
    "headers",
    "login",
    "extract",
    "select",
    "main",
    "rows",
    "files",
];
const MAX_URLS: usize = 100_000;
const MAX_LISTED: usize = 1000;
const DEFAULT_MAX_PAGES: usize = 1000;

#[derive(Clone, Debug)]
pub struct Crawl {
    pub start: Vec<Url>,
    pub follow: Follow,
    pub follow_json: Vec<String>,
    pub sitemaps: Sitemaps,
    pub hosts: Allowlist,
    pub only: Patterns,
    pub except: Patterns,
    pub max_pages: usize,
    pub max_depth: u32,
    pub manners: Manners,
    pub headers: Vec<(String, Value)>,
    pub login: Option<Login>,
    pub extract: Vec<Extract>,
    pub select: Vec<(Dataset, Vec<String>)>,
    pub main: Option<Selector>,
    pub rows: Option<Rows>,
    pub files: Patterns,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Sitemaps {
    None,
    /// Those that the start sites name.
    OfStartSites,
    Listed(Vec<Url>),
}

#[derive(Clone, Debug)]
pub struct Login {
    pub url: Url,
    pub form: Option<Selector>,
    pub values: Vec<(String, Value)>,
    pub success: Option<Selector>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Extract {
    Markdown,
    Links,
    Body,
    Data(Dataset),
}

impl Extract {
    const ALL: [Extract; 8] = [
        Self::Markdown,
        Self::Links,
        Self::Body,
        Self::Data(Dataset::Json),
        Self::Data(Dataset::JsonLd),
        Self::Data(Dataset::NextData),
        Self::Data(Dataset::NextFlight),
        Self::Data(Dataset::NuxtData),
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Markdown => "markdown",
            Self::Links => "links",
            Self::Body => "body",
            Self::Data(data) => data.name(),
        }
    }
}

impl Crawl {
    pub(super) fn parse(node: &Node, notes: &mut Notes) -> Result<Crawl, Invalid> {
        notes.needs(needs::CRAWL);
        let input = notes.object(node, KEYS)?;
        let start = start(input.require("start")?)?;
        let follow_json = input.get("followJson", |node| {
            node.one_or_list(MAX_LISTED, Node::string)
        })?;
        let follow_json = follow_json.unwrap_or_default();
        let sitemaps = input.get("sitemaps", sitemaps)?.unwrap_or(Sitemaps::None);
        let login = input.get("login", |node| Login::parse(node, notes))?;
        // Behind a login, a link may log out or delete.
        let follows_by_default =
            follow_json.is_empty() && sitemaps == Sitemaps::None && login.is_none();
        let default_follow = if follows_by_default {
            Follow::Everything
        } else {
            Follow::Nothing
        };
        let rows = input.get("rows", |node| Rows::parse(node, notes))?;
        let default_extract = if rows.is_some() {
            vec![]
        } else {
            vec![Extract::Markdown]
        };
        let extract = input.get("extract", extracts)?.unwrap_or(default_extract);
        let max_pages = input.get("maxPages", |node| {
            node.whole_number_in(1..=MAX_ITEMS as u32)
        })?;
        let max_depth = input.get("maxDepth", |node| node.whole_number_in(0..=u32::MAX))?;
        Ok(Crawl {
            follow: input.get("follow", follow)?.unwrap_or(default_follow),
            hosts: input.get("hosts", hosts)?.unwrap_or_default(),
            only: input.get("only", Patterns::parse)?.unwrap_or_default(),
            except: input.get("except", Patterns::parse)?.unwrap_or_default(),
            max_pages: max_pages.unwrap_or(start.len().max(DEFAULT_MAX_PAGES)),
            max_depth: max_depth.map_or(u32::MAX, |depth| depth as u32),
            manners: Manners::parse(&input, 16, 2)?,
            headers: input
                .get("headers", |node| headers(node, notes))?
                .unwrap_or_default(),
            select: input
                .get("select", |node| select(node, &extract, notes))?
                .unwrap_or_default(),
            main: main(&input, &extract, notes)?,
            files: input.get("files", files)?.unwrap_or_default(),
            start,
            follow_json,
            sitemaps,
            login,
            extract,
            rows,
        })
    }

    /// Whether an extract, the rows or the paging read this data.
    pub fn uses(&self, data: Dataset) -> bool {
        let source = self.rows.as_ref().map(|rows| &rows.source);
        self.extract.contains(&Extract::Data(data))
            || matches!(source, Some(Source::Data(from, _)) if *from == data)
            || (data == Dataset::Json && !self.follow_json.is_empty())
    }
}

impl Login {
    fn parse(node: &Node, notes: &mut Notes) -> Result<Login, Invalid> {
        let login = notes.object(node, &["url", "form", "values", "success"])?;
        Ok(Login {
            url: url(login.require("url")?)?,
            form: login.get("form", rows::selector)?,
            values: value::parse_all(login.require("values")?, notes)?,
            success: login.get("success", rows::selector)?,
        })
    }
}

fn url(node: &Node) -> Result<Url, Invalid> {
    match Url::parse(&node.string()?) {
        Ok(url) if Host::of(&url).is_some() => Ok(url),
        _ => Err(node.invalid("must be a whole http or https URL")),
    }
}

fn start(node: &Node) -> Result<Vec<Url>, Invalid> {
    let urls = node.one_or_list(MAX_URLS, url)?;
    if urls.is_empty() {
        Err(node.invalid("at least 1 URL"))
    } else {
        Ok(urls)
    }
}

fn follow(node: &Node) -> Result<Follow, Invalid> {
    Ok(match node.boolean() {
        Ok(true) => Follow::Everything,
        Ok(false) => Follow::Nothing,
        Err(_) => Follow::Matches(node.one_or_list(MAX_LISTED, rows::selector)?),
    })
}

fn sitemaps(node: &Node) -> Result<Sitemaps, Invalid> {
    Ok(match node.boolean() {
        Ok(true) => Sitemaps::OfStartSites,
        Ok(false) => Sitemaps::None,
        Err(_) => Sitemaps::Listed(node.one_or_list(MAX_URLS, url)?),
    })
}

fn files(node: &Node) -> Result<Patterns, Invalid> {
    match node.boolean() {
        Ok(true) => Ok(Patterns::everything()),
        Ok(false) => Ok(Patterns::default()),
        Err(_) => Patterns::parse(node),
    }
}

fn hosts(node: &Node) -> Result<Allowlist, Invalid> {
    let entry =
        |node: &Node| AllowlistEntry::parse(&node.string()?).map_err(|why| node.invalid(why));
    node.one_or_list(MAX_URLS, entry).map(Allowlist::from)
}

/// A bad header would fail every page, so it is refused here.
fn headers(node: &Node, notes: &mut Notes) -> Result<Vec<(String, Value)>, Invalid> {
    let headers = value::parse_all(node, notes)?;
    Headers::check(&headers).map_err(|why| node.invalid(why))?;
    Ok(headers)
}

fn extracts(node: &Node) -> Result<Vec<Extract>, Invalid> {
    let asked = node.one_or_list(MAX_LISTED, |node| node.choice(&Extract::ALL, Extract::name))?;
    Ok(Extract::ALL
        .into_iter()
        .filter(|extract| asked.contains(extract))
        .collect())
}

fn select(
    node: &Node,
    asked: &[Extract],
    notes: &mut Notes,
) -> Result<Vec<(Dataset, Vec<String>)>, Invalid> {
    let object = notes.object(
        node,
        &["json", "jsonLd", "nextData", "nextFlight", "nuxtData"],
    )?;
    let mut selections = Vec::new();
    for data in Dataset::ALL {
        let Some(paths) = object.written(data.name()).filter(|node| !node.is_null()) else {
            continue;
        };
        if !asked.contains(&Extract::Data(data)) {
            notes.warn(paths.invalid("has no effect, because extract does not ask for it"));
        }
        selections.push((data, paths.one_or_list(MAX_LISTED, Node::string)?));
    }
    Ok(selections)
}

fn main(input: &Object, asked: &[Extract], notes: &mut Notes) -> Result<Option<Selector>, Invalid> {
    input.get("main", |node| {
        if !asked.contains(&Extract::Markdown) {
            notes.warn(node.invalid("has no effect, because extract does not ask for markdown"));
        }
        rows::selector(node)
    })
}
