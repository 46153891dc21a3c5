//! The input of a `browser.batch` job.

use super::steps::{self, PageStep};
use super::{Notes, clamped_ms, recipe};
use crate::base::json_input::{Invalid, Node, Object};
use crate::read::{Dataset, Extract, Recipe};
use crate::rules::pattern::UrlPattern;
use crate::rules::policy::Host;
use serde::Serialize;
use std::time::Duration;
use url::Url;

const MAX_PAGES: usize = 100;
const MAX_URL_CHARS: usize = 4000;
pub const MAX_WAIT_MS: u32 = 20_000;
const MAX_REPEATS: u32 = 50;
const MIN_DELAY_MS: u32 = 5000;
/// The least wait between two pages of a site in the browser.
pub const MIN_DELAY: Duration = Duration::from_millis(MIN_DELAY_MS as u64);
const DEFAULT_CAPTURES: usize = 10;
/// What a page may ask for. The first three are the default.
pub const EXTRACTS: [Extract; 9] = [
    Extract::Data(Dataset::NextData),
    Extract::Data(Dataset::NuxtData),
    Extract::Data(Dataset::JsonLd),
    Extract::Data(Dataset::NextFlight),
    Extract::Html,
    Extract::Screenshot,
    Extract::Markdown,
    Extract::Metadata,
    Extract::Links,
];
const SELECTABLE: &[&str] = &["nextData", "nuxtData", "jsonLd", "nextFlight"];

#[derive(Clone, Debug)]
pub struct Batch {
    pub pages: Vec<Page>,
    pub delay: Duration,
}

#[derive(Clone, Debug)]
pub struct Page {
    pub id: String,
    /// The URL as it was written, which the result echoes.
    pub requested: String,
    pub url: Url,
    pub wait_for_selector: Option<String>,
    pub steps: Vec<PageStep>,
    pub wait: Duration,
    pub scroll: bool,
    pub capture: Option<Capture>,
    pub recipe: Recipe,
    pub fields: Option<Vec<Field>>,
}

#[derive(Clone, Debug)]
pub struct Capture {
    pub url_pattern: UrlPattern,
    pub max: usize,
}

#[derive(Clone, Debug, Serialize)]
pub struct Field {
    pub name: String,
    pub selector: String,
    pub attribute: Option<String>,
    pub all: bool,
}

/// CSS that only a browser can check.
pub struct Css<'a> {
    /// Where the user wrote it, for the message.
    pub place: String,
    pub css: &'a str,
}

impl<'a> Css<'a> {
    pub fn at(place: impl Into<String>, css: &'a str) -> Css<'a> {
        let place = place.into();
        Css { place, css }
    }

    /// Those of the `steps` of the object at `place`.
    pub fn of_steps(place: &str, steps: &'a [PageStep]) -> Vec<Css<'a>> {
        let mut selectors = Vec::new();
        for (index, step) in steps.iter().enumerate() {
            let place = format!("{place}.steps[{index}].{}", step.action());
            selectors.extend(step.css().map(|css| Css::at(place, css)));
        }
        selectors
    }
}

impl Batch {
    pub fn selectors(&self) -> Vec<Css<'_>> {
        let mut selectors = Vec::new();
        for (index, page) in self.pages.iter().enumerate() {
            let place = |field: &str| format!("input.pages[{index}].{field}");
            if let Some(css) = &page.wait_for_selector {
                selectors.push(Css::at(place("waitForSelector"), css));
            }
            selectors.extend(Css::of_steps(&format!("input.pages[{index}]"), &page.steps));
            for field in page.fields.iter().flatten() {
                let path = format!("fields.{}", field.name);
                selectors.push(Css::at(place(&path), &field.selector));
            }
        }
        selectors
    }

    pub(super) fn parse(node: &Node, notes: &mut Notes) -> Result<Batch, Invalid> {
        let input = notes.object(node, &["pages", "delayMs"])?;
        let list = input.require("pages")?;
        let pages = list.list(MAX_PAGES, |node| Page::parse(node, notes))?;
        if pages.is_empty() {
            return Err(list.invalid("at least 1 page"));
        }
        Ok(Batch {
            pages,
            delay: clamped_ms(&input, "delayMs", 8000, MIN_DELAY_MS..=60_000, notes)?,
        })
    }
}

impl Page {
    /// A page with no options and no extracts. `None` unless `url` is a whole http or https URL.
    pub fn plain(url: &str) -> Option<Page> {
        let parsed = Url::parse(url).ok().filter(|url| Host::of(url).is_some())?;
        Some(Page {
            requested: url.to_owned(),
            ..Page::at(parsed)
        })
    }

    /// The same, for a URL that is known to be good.
    pub fn at(url: Url) -> Page {
        Page {
            id: "test".to_owned(),
            requested: url.to_string(),
            url,
            wait_for_selector: None,
            steps: Vec::new(),
            wait: Duration::ZERO,
            scroll: false,
            capture: None,
            recipe: Recipe::default(),
            fields: None,
        }
    }

    fn parse(node: &Node, notes: &mut Notes) -> Result<Page, Invalid> {
        let known = &[
            "id",
            "url",
            "waitForSelector",
            "steps",
            "waitMs",
            "scroll",
            "capture",
            "extract",
            "select",
            "fields",
            "rows",
            "main",
        ];
        let page = notes.object(node, known)?;
        let id = text(page.require("id")?, 200)?;
        let written_url = page.require("url")?;
        let plain = Page::plain(&text(written_url, MAX_URL_CHARS)?);
        let plain =
            plain.ok_or_else(|| written_url.invalid("must be a whole http or https URL"))?;
        let steps = page.get("steps", |node| steps::parse_all(node, MAX_REPEATS, notes))?;
        let wait_ms = page
            .get("waitMs", |node| node.number_in(0..=MAX_WAIT_MS))?
            .unwrap_or(0.0);
        Ok(Page {
            id,
            wait_for_selector: page.get("waitForSelector", Node::string)?,
            steps: steps.unwrap_or_default(),
            wait: Duration::from_millis(wait_ms.ceil() as u64),
            scroll: page.get("scroll", Node::boolean)?.unwrap_or(false),
            capture: page.get("capture", |node| Capture::parse(node, notes))?,
            recipe: page_recipe(&page, notes)?,
            fields: page.get("fields", |node| fields(node, notes))?,
            ..plain
        })
    }
}

impl Capture {
    pub fn of(url_pattern: UrlPattern) -> Capture {
        let max = DEFAULT_CAPTURES;
        Capture { url_pattern, max }
    }

    fn parse(node: &Node, notes: &mut Notes) -> Result<Capture, Invalid> {
        let capture = notes.object(node, &["urlPattern", "max"])?;
        let pattern = capture.require("urlPattern")?;
        Ok(Capture {
            url_pattern: UrlPattern::parse(&pattern.string()?)
                .map_err(|why| pattern.invalid(why))?,
            max: capture
                .get("max", |node| node.whole_number_in(1..=50))?
                .unwrap_or(DEFAULT_CAPTURES),
        })
    }
}

fn page_recipe(page: &Object, notes: &mut Notes) -> Result<Recipe, Invalid> {
    let extract = match page.given("extract") {
        Some(list) => list.list(100, |node| node.choice(&EXTRACTS, Extract::name))?,
        None => EXTRACTS[..3].to_vec(),
    };
    let is_parsed = [Extract::Markdown, Extract::Metadata, Extract::Links]
        .iter()
        .any(|it| extract.contains(it));
    let parsed_extract = page.given("extract").filter(|_| is_parsed);
    if let Some(node) = page.given("rows").or(page.given("main")).or(parsed_extract) {
        notes.needs_html_parser(node)?;
    }
    let recipe = recipe::parse(page, extract, SELECTABLE, notes)?;
    if recipe.for_opened_pages().is_some() {
        return Err(page
            .require("rows")?
            .invalid("open is for a crawl, which can render its pages too"));
    }
    Ok(recipe)
}

fn fields(node: &Node, notes: &mut Notes) -> Result<Vec<Field>, Invalid> {
    let field = |(name, node): (String, Node)| {
        let field = notes.object(&node, &["selector", "attribute", "all"])?;
        Ok(Field {
            name,
            selector: field.require("selector")?.string()?,
            attribute: field.get("attribute", Node::string)?,
            all: field.get("all", Node::boolean)?.unwrap_or(false),
        })
    };
    node.entries()?.into_iter().map(field).collect()
}

fn text(node: &Node, most: usize) -> Result<String, Invalid> {
    let text = node.string()?;
    if (1..=most).contains(&text.chars().count()) {
        Ok(text)
    } else {
        Err(node.invalid(format!("1 to {most} characters")))
    }
}
