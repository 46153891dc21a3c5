//! From a response's text to its title, extracts, rows and the links to follow. Pure.
//!
//! It takes two steps, because a Nuxt page may name a file that must be fetched in between, and a
//! parsed document should not wait in memory for that.

use super::directives;
use crate::base::cancel::Cancel;
use crate::base::json::quote;
use crate::job::crawl::{Crawl, Extract};
use crate::job::rows::{Dataset, Source};
use crate::read::data::select::select;
use crate::read::data::{self, Json, embedded};
use crate::read::html::rows::Table;
use crate::read::html::{self, Follow, Nuxt, Page};
use encoding_rs::Encoding;
use std::collections::BTreeMap;
use std::fmt::Display;
use std::slice;
use url::Url;

/// A 2xx response.
pub struct Document<'a> {
    pub url: &'a Url,
    pub text: &'a str,
    pub encoding: &'static Encoding,
    pub syntax: Syntax,
    /// What its `X-Robots-Tag` says.
    pub is_nofollow: bool,
    pub link_header: &'a str,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Syntax {
    Html,
    Json,
    /// Plain text, which some APIs call their JSON.
    PerhapsJson,
    Other,
}

#[derive(Default)]
pub struct Content {
    pub title: Option<String>,
    pub to_follow: Vec<Url>,
    pub warnings: Vec<String>,
    markdown: Option<String>,
    links: Vec<Url>,
    rows: Table,
    data: BTreeMap<Dataset, Json>,
    /// A Nuxt page's inline payload, and the file that has the rest.
    nuxt: Option<(String, Option<Url>)>,
}

/// The parts of an item that the job asked for, each as JSON. `body` is left to the caller.
#[derive(Default)]
pub struct Extracts {
    pub members: Vec<(&'static str, String)>,
    pub rows: usize,
}

impl Content {
    pub fn read(
        crawl: &Crawl,
        document: &Document,
        cancel: &Cancel,
    ) -> Result<Content, html::Error> {
        let mut content = Content::default();
        let mut is_nofollow = document.is_nofollow;
        match document.syntax {
            Syntax::Html => {
                let page = Page::parse(document.text, document.url, cancel)?
                    .decoded_from(document.encoding);
                let follows_everything = matches!(crawl.follow, Follow::Everything);
                is_nofollow |= page
                    .robots_directives()
                    .iter()
                    .any(|meta| directives::says_nofollow(meta));
                if !(follows_everything && is_nofollow) {
                    content.to_follow = page.links_to_follow(&crawl.follow)?;
                }
                content.read_page(crawl, page, document.url)?;
            }
            Syntax::Json | Syntax::PerhapsJson if crawl.uses(Dataset::Json) => {
                content.read_json(crawl, document)
            }
            Syntax::Json | Syntax::PerhapsJson | Syntax::Other => {}
        }
        if !crawl.follow_json.is_empty()
            || (matches!(crawl.follow, Follow::Everything) && !is_nofollow)
        {
            let next = directives::next_links(document.link_header).into_iter();
            content
                .to_follow
                .extend(next.filter_map(|link| document.url.join(link).ok()));
        }
        Ok(content)
    }

    /// The file that [`Content::finish`] should be given.
    pub fn payload_file(&self) -> Option<&Url> {
        self.nuxt.as_ref()?.1.as_ref()
    }

    pub fn finish(
        &mut self,
        crawl: &Crawl,
        url: &Url,
        payload_file: Option<Result<String, impl Display>>,
    ) -> Extracts {
        if let Some((script, _)) = self.nuxt.take() {
            let decoded = embedded::nuxt_data(&script, payload_file, &mut self.warnings);
            self.keep(Dataset::NuxtData, decoded.map(Some));
        }
        let mut members = Vec::new();
        for &extract in &crawl.extract {
            let json = match extract {
                Extract::Body => continue,
                Extract::Markdown => self.markdown.as_deref().map(quote),
                Extract::Links => {
                    serde_json::to_string(&self.links.iter().map(Url::as_str).collect::<Vec<_>>())
                        .ok()
                }
                Extract::Data(data) => self.selected(crawl, data),
            };
            members.push((extract.name(), json.unwrap_or("null".to_owned())));
        }
        if let Some(rows) = &crawl.rows {
            if let Source::Data(data, by_path) = &rows.source
                && let Some(json) = self.data.get(data).filter(|_| rows.are_on(url))
            {
                let table = by_path.of(json);
                self.rows = self.or_warn("rows", table).unwrap_or_default();
            }
            members.push(("rows", self.rows.to_json()));
        }
        Extracts {
            members,
            rows: self.rows.count(),
        }
    }

    fn read_page(&mut self, crawl: &Crawl, page: Page, url: &Url) -> Result<(), html::Error> {
        self.title = page.title()?;
        if crawl.extract.contains(&Extract::Links) {
            self.links = page.links()?;
        }
        if let Some(rows) = crawl.rows.as_ref().filter(|rows| rows.are_on(url))
            && let Source::Document(by_css) = &rows.source
        {
            self.rows = by_css.of(&page)?;
        }
        for data in Dataset::ALL.into_iter().filter(|&data| crawl.uses(data)) {
            self.read_embedded(data, &page)?;
        }
        if crawl.extract.contains(&Extract::Markdown) {
            self.markdown = page.into_markdown(crawl.main.as_ref())?;
        }
        Ok(())
    }

    fn read_embedded(&mut self, data: Dataset, page: &Page) -> Result<(), html::Error> {
        let decoded = match data {
            Dataset::Json => Ok(None),
            Dataset::JsonLd => Ok(Some(embedded::json_ld(
                &page.json_ld_scripts(),
                &mut self.warnings,
            ))),
            Dataset::NextData => page
                .next_data_script()
                .as_deref()
                .map(Json::parse)
                .transpose(),
            Dataset::NextFlight => {
                embedded::next_flight(&page.next_flight_scripts(), &mut self.warnings)
            }
            Dataset::NuxtData => {
                match page.nuxt()? {
                    Nuxt::None => {}
                    Nuxt::Program => {
                        let warning = "nuxtData is left empty: Nuxt 2's payload is a program, which needs a browser job";
                        self.warnings.push(warning.to_owned());
                    }
                    Nuxt::Payload(script, file) => self.nuxt = Some((script, file)),
                }
                Ok(None)
            }
        };
        self.keep(data, decoded);
        Ok(())
    }

    fn read_json(&mut self, crawl: &Crawl, document: &Document) {
        let json = match Json::parse(document.text) {
            Ok(json) => json,
            Err(_) if document.syntax == Syntax::PerhapsJson || document.text.trim().is_empty() => {
                return;
            }
            Err(why) => return self.keep(Dataset::Json, Err(why)),
        };
        for path in &crawl.follow_json {
            let selected =
                select(json.root(), slice::from_ref(path)).and_then(|text| Json::parse(&text));
            if let Some(selected) = self.or_warn("followJson", selected) {
                self.follow_strings(selected.root(), document.url);
            }
        }
        self.data.insert(Dataset::Json, json);
    }

    /// A path with `*` gives arrays, which nest no deeper than any document may.
    fn follow_strings(&mut self, value: data::Node, base: &Url) {
        if value.is_array() {
            return value
                .values()
                .for_each(|item| self.follow_strings(item, base));
        }
        let link = value.as_str().filter(|link| !link.is_empty());
        self.to_follow
            .extend(link.and_then(|link| base.join(&link).ok()));
    }

    fn selected(&mut self, crawl: &Crawl, data: Dataset) -> Option<String> {
        let paths = crawl.select.iter().find(|(selected, _)| *selected == data);
        match (self.data.get(&data), paths) {
            (Some(json), Some((_, paths))) => {
                let selected = select(json.root(), paths);
                self.or_warn(data.name(), selected)
            }
            (Some(json), None) => Some(json.root().text().to_owned()),
            (None, _) => (data == Dataset::JsonLd).then(|| "[]".to_owned()),
        }
    }

    fn keep(&mut self, data: Dataset, decoded: Result<Option<Json>, data::Error>) {
        if let Some(json) = self.or_warn(data.name(), decoded).flatten() {
            self.data.insert(data, json);
        }
    }

    fn or_warn<T>(&mut self, name: &str, result: Result<T, data::Error>) -> Option<T> {
        result
            .map_err(|why| self.warnings.push(format!("{name} is left empty: {why}")))
            .ok()
    }
}
