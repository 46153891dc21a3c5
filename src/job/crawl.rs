//! The input of a `crawl` job.

use super::browser::Css;
use super::http::Politeness;
use super::notes::Notes;
use super::queries::{MAX_URLS, Queries};
use super::recipe::{self, MAX_LISTED, patterns, selector};
use super::render::{MAX_REPEATS, RenderMode, Rendering};
use super::steps::{self, PageStep};
use super::{MAX_ITEMS, needs, value};
use crate::base::json_input::{Invalid, Node, Object};
use crate::read::html::Selector;
use crate::read::recipe::{Follow, SessionSigns};
use crate::read::{Dataset, Extract, MAX_COLUMNS, Purpose, Recipe};
use crate::rules::header;
use crate::rules::path_patterns::PathPatterns;
use crate::rules::policy::{Allowlist, AllowlistEntry, Host};
use crate::rules::secret::Value;
use std::sync::Arc;
use std::time::Duration;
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
    "render",
    "waitForSelector",
    "scroll",
    "steps",
    "paging",
    "post",
    "inputs",
    "cache",
];
const EXTRACTS: [Extract; 9] = [
    Extract::Markdown,
    Extract::Metadata,
    Extract::Links,
    Extract::Body,
    Extract::Data(Dataset::Json),
    Extract::Data(Dataset::JsonLd),
    Extract::Data(Dataset::NextData),
    Extract::Data(Dataset::NextFlight),
    Extract::Data(Dataset::NuxtData),
];
const SELECTABLE: &[&str] = &["json", "jsonLd", "nextData", "nextFlight", "nuxtData"];
const DEFAULT_MAX_PAGES: usize = 1000;

#[derive(Clone, Debug)]
pub struct Crawl {
    /// The first URL of each query, with its placeholders filled.
    pub start: Vec<Url>,
    pub queries: Queries,
    /// Shared with the threads that read the pages.
    pub recipe: Arc<Recipe>,
    /// For the pages that rows open, if they do.
    pub opened_recipe: Option<Arc<Recipe>>,
    pub sitemaps: Sitemaps,
    pub hosts: Allowlist,
    pub only: PathPatterns,
    pub except: PathPatterns,
    pub max_pages: usize,
    /// Pages that are left over are a gap, unless the job has chosen its limit.
    pub is_max_pages_default: bool,
    pub max_depth: Option<u32>,
    /// The job does not say `follow`, and the default is to follow nothing.
    pub is_follow_off_by_default: bool,
    pub politeness: Politeness,
    pub headers: Vec<(String, Value)>,
    pub login: Option<Login>,
    pub has_login_in_url: bool,
    pub rendering: Rendering,
    pub files: PathPatterns,
    /// If it uses the cache: how long a stored page serves without a request.
    pub cache: Option<Duration>,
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
    /// If there are any, the browser logs in with them, and there is no `form` and no `values`.
    pub steps: Vec<PageStep>,
    pub success: Option<Selector>,
}

impl Crawl {
    pub(super) fn parse(node: &Node, notes: &mut Notes) -> Result<Crawl, Invalid> {
        let input = notes.object(node, KEYS)?;
        let sitemaps = input.get("sitemaps", sitemaps)?.unwrap_or(Sitemaps::None);
        let login = input.get("login", |node| Login::parse(node, notes))?;
        let mut recipe = crawl_recipe(&input, notes)?;
        let (queries, start) = Queries::parse(&input, &mut recipe, notes)?;
        if recipe
            .rows
            .as_ref()
            .is_some_and(|rows| rows.names().len() + queries.input_names.len() > MAX_COLUMNS)
        {
            return Err(node.invalid(format!(
                "a row has at most {MAX_COLUMNS} fields, with those of inputs and open"
            )));
        }
        let headers = input.get("headers", |node| headers(node, notes))?;
        let headers = headers.unwrap_or_default();
        // Behind a login, a link may log out or delete.
        let is_behind_login = login.is_some() || headers.iter().any(is_cookie);
        let opens_pages = recipe.rows.iter().any(|rows| rows.open.is_some());
        let names_its_pages = queries.has_series() || !queries.inputs.is_empty() || opens_pages;
        let follows_by_default = !names_its_pages
            && recipe.follow_json.is_empty()
            && sitemaps == Sitemaps::None
            && !is_behind_login;
        recipe.follow = match input.get("follow", follow)? {
            Some(written) => written,
            None if follows_by_default => Follow::Everything,
            None => Follow::Nothing,
        };
        let max_pages = input.get("maxPages", |node| {
            node.whole_number_in(1..=MAX_ITEMS as u32)
        })?;
        let max_depth = input.get("maxDepth", |node| node.whole_number_in(0..=u32::MAX))?;
        recipe.session = match &login {
            Some(login) => Some(SessionSigns {
                url: Some(login.url.clone()),
                form: login.form.clone(),
                success: login.success.clone(),
            }),
            None => headers
                .iter()
                .any(is_credential)
                .then(SessionSigns::default),
        };
        Ok(Crawl {
            opened_recipe: recipe.for_opened_pages().map(Arc::new),
            recipe: Arc::new(recipe),
            hosts: input.get("hosts", hosts)?.unwrap_or_default(),
            only: input.get("only", patterns)?.unwrap_or_default(),
            except: input.get("except", patterns)?.unwrap_or_default(),
            max_pages: max_pages.unwrap_or(start.len().max(DEFAULT_MAX_PAGES)),
            is_max_pages_default: max_pages.is_none(),
            max_depth: max_depth.map(|depth| depth as u32),
            is_follow_off_by_default: !follows_by_default
                && !names_its_pages
                && input.given("follow").is_none(),
            politeness: Politeness::parse(&input, 16, 2, notes)?,
            headers,
            rendering: Rendering::parse(&input, notes)?,
            files: input.get("files", files)?.unwrap_or_default(),
            cache: input.get("cache", |node| cache(node, notes))?.flatten(),
            has_login_in_url: start
                .iter()
                .any(|url| !url.username().is_empty() || url.password().is_some()),
            start,
            queries,
            sitemaps,
            login,
        })
    }

    pub fn recipe_for(&self, purpose: Purpose) -> &Arc<Recipe> {
        let opened = self
            .opened_recipe
            .as_ref()
            .filter(|_| purpose == Purpose::Opened);
        opened.unwrap_or(&self.recipe)
    }

    /// Whether it logs in, by a form or by the `user:password@` of a start URL.
    pub fn has_login(&self) -> bool {
        self.login.is_some() || self.has_login_in_url
    }

    pub fn logs_in_by_steps(&self) -> bool {
        self.login.iter().any(|login| !login.steps.is_empty())
    }

    /// Whether it cannot run without a browser.
    pub fn must_render(&self) -> bool {
        self.rendering.mode == RenderMode::Always || self.logs_in_by_steps()
    }

    /// The CSS that the browser will run.
    pub fn browser_selectors(&self) -> Vec<Css<'_>> {
        let mut selectors = self.rendering.selectors();
        if let Some(login) = self.login.as_ref().filter(|_| self.logs_in_by_steps()) {
            selectors.extend(Css::of_steps("input.login", &login.steps));
            let success = login.success.iter();
            selectors.extend(success.map(|it| Css::at("input.login.success", it.as_str())));
        }
        selectors
    }

    /// The hosts that the job names, in a URL or without a wildcard in `hosts`.
    pub fn named_hosts(&self) -> Allowlist {
        let mut urls: Vec<&Url> = self.start.iter().collect();
        if let Sitemaps::Listed(listed) = &self.sitemaps {
            urls.extend(listed);
        }
        urls.extend(self.login.as_ref().map(|login| &login.url));
        let exact = self.hosts.iter().filter(|entry| !entry.subdomains);
        Allowlist::of_urls(urls)
            .iter()
            .chain(exact)
            .cloned()
            .collect()
    }
}

fn is_cookie((name, _): &(String, Value)) -> bool {
    name.trim().eq_ignore_ascii_case("cookie")
}

/// Whether a header may hold a session, which the site can end.
fn is_credential((name, value): &(String, Value)) -> bool {
    let name = name.trim().to_ascii_lowercase();
    matches!(value, Value::Secret { .. }) || name == "cookie" || name == "authorization"
}

/// All of the recipe but `follow`, whose default depends on the rest of the job.
fn crawl_recipe(input: &Object, notes: &mut Notes) -> Result<Recipe, Invalid> {
    let extract = match input.given("extract") {
        Some(list) => list.one_or_list(MAX_LISTED, |it| it.choice(&EXTRACTS, Extract::name))?,
        None if input.given("rows").is_some() => Vec::new(),
        None => vec![Extract::Markdown],
    };
    let mut recipe = recipe::parse(input, extract, SELECTABLE, notes)?;
    if let Some(paths) = input.given("followJson") {
        recipe.follow_json = paths.one_or_list(MAX_LISTED, Node::string)?;
    }
    Ok(recipe)
}

impl Login {
    fn parse(node: &Node, notes: &mut Notes) -> Result<Login, Invalid> {
        let login = notes.object(node, &["url", "form", "values", "steps", "success"])?;
        let url = url(login.require("url")?)?;
        let success = login.get("success", selector)?;
        let Some(written_steps) = login.given("steps") else {
            return Ok(Login {
                url,
                form: login.get("form", selector)?,
                values: value::parse_all(login.require("values")?, notes)?,
                steps: Vec::new(),
                success,
            });
        };
        if let Some(node) = login.given("values").or(login.given("form")) {
            return Err(node.invalid("cannot stand beside steps; type each value with a fill step"));
        }
        let steps = steps::parse_all(written_steps, MAX_REPEATS, notes)?;
        match steps.last() {
            None => return Err(written_steps.invalid("at least 1 step")),
            Some(PageStep::WaitFor { .. }) => {}
            Some(_) if success.is_some() => {}
            Some(_) => {
                let rule =
                    "needs success, or a last step that is waitFor, to tell that it has worked";
                return Err(node.invalid(rule));
            }
        }
        notes.needs(needs::RENDER);
        Ok(Login {
            url,
            form: None,
            values: Vec::new(),
            steps,
            success,
        })
    }
}

pub fn url(node: &Node) -> Result<Url, Invalid> {
    match Url::parse(&node.string()?) {
        Ok(url) if Host::of(&url).is_some() => Ok(url),
        _ => Err(node.invalid("must be a whole http or https URL")),
    }
}

fn follow(node: &Node) -> Result<Follow, Invalid> {
    Ok(match node.boolean() {
        Ok(true) => Follow::Everything,
        Ok(false) => Follow::Nothing,
        Err(_) => Follow::Matches(node.one_or_list(MAX_LISTED, selector)?),
    })
}

fn sitemaps(node: &Node) -> Result<Sitemaps, Invalid> {
    Ok(match node.boolean() {
        Ok(true) => Sitemaps::OfStartSites,
        Ok(false) => Sitemaps::None,
        Err(_) => Sitemaps::Listed(node.one_or_list(MAX_URLS, url)?),
    })
}

fn files(node: &Node) -> Result<PathPatterns, Invalid> {
    match node.boolean() {
        Ok(true) => Ok(PathPatterns::everything()),
        Ok(false) => Ok(PathPatterns::default()),
        Err(_) => patterns(node),
    }
}

fn cache(node: &Node, notes: &mut Notes) -> Result<Option<Duration>, Invalid> {
    let fresh_ms = match node.boolean() {
        Ok(false) => return Ok(None),
        Ok(true) => None,
        Err(_) => {
            let cache = notes.object(node, &["freshMs"])?;
            cache.get("freshMs", |node| match node.number()? {
                ..0.0 => Err(node.invalid("at least 0")),
                milliseconds => Ok(milliseconds),
            })?
        }
    };
    notes.needs(needs::CACHE);
    Ok(Some(Duration::from_millis(fresh_ms.unwrap_or(0.0) as u64)))
}

fn hosts(node: &Node) -> Result<Allowlist, Invalid> {
    let entry =
        |node: &Node| AllowlistEntry::parse(&node.string()?).map_err(|why| node.invalid(why));
    node.one_or_list(MAX_URLS, entry).map(Allowlist::from)
}

/// A bad header would fail every page, so it is refused here.
fn headers(node: &Node, notes: &mut Notes) -> Result<Vec<(String, Value)>, Invalid> {
    let headers = value::parse_all(node, notes)?;
    for (name, value) in &headers {
        let (Value::Text(text) | Value::Secret { prefix: text, .. }) = value;
        header::parse(name.trim(), text).map_err(|why| node.invalid(why))?;
    }
    Ok(headers)
}
