//! The one function that reads a page, for crawls and browser batches alike. It parses the markup,
//! decodes the data, and then makes the links, the rows (in `row_reader`) and the extracts of those two. It also says
//! what it could not get. Whether that is a gap of the job is left to `results::gaps`.

use super::data::select::{exists, select};
use super::data::{self, Json, embedded};
use super::inspection::inspect;
use super::reading::Markup;
use super::recipe::Follow;
use super::{
    Dataset, Document, Extract, Payload, Payloads, Reading, Recipe, Source, Syntax, Value,
    directives, html, plain,
};
use crate::base::cancel::Cancel;
use crate::base::gaps::{GapKind, Search};
use crate::base::text::excerpt;
use crate::base::warnings::WarningKind;
use crate::base::{ErrorName, Failure, Halt, ItemError};
use crate::rules::policy::Host;
use crate::rules::secret::Mask;
use std::collections::BTreeMap;
use std::fmt::Display;
use std::{mem, slice};

pub(super) struct Reader<'a> {
    pub recipe: &'a Recipe,
    pub document: &'a Document,
    pub mask: &'a Mask,
    /// The datasets that the recipe uses and the page has.
    pub data: BTreeMap<Dataset, Json>,
    pub reading: Reading,
}

/// Whatever the page holds, it costs at most its own reading. An error is a stop, or this machine's
/// trouble. The reading is not masked, but for the texts that filters cut up.
pub fn read(
    recipe: &Recipe,
    document: &Document,
    mask: &Mask,
    cancel: &Cancel,
) -> Result<Reading, Halt> {
    let mut reader = Reader {
        recipe,
        document,
        mask,
        data: BTreeMap::new(),
        reading: Reading::default(),
    };
    reader.check_size();
    let mut markup = reader.parse_markup(cancel)?;
    if let Some(why) = markup.broken.take() {
        reader.add_gap(
            GapKind::NotUnderstood,
            format!("was not read, because {why}. Look at it with \"extract\": \"body\" (--extract body)."),
        );
    }
    reader.reading.title = markup.title.take();
    reader.reading.scripting = markup.scripting;
    reader.reading.has_links = markup.has_links;
    reader.reading.only_refreshes_to = markup.only_refreshes_to.take();
    reader.reading.session = mem::take(&mut markup.session);
    reader.decode_data(document.payloads.as_ref().unwrap_or(&markup.payloads))?;
    reader.add_links(&mut markup);
    reader.add_rows(&mut markup)?;
    reader.add_cursor();
    reader.reading.unexpected = reader.why_not_the_json();
    reader.add_extracts(markup, cancel)?;
    if let Some(views) = document.earlier_views.clone() {
        views.complete(&mut reader.reading);
    }
    Ok(reader.reading)
}

impl Reader<'_> {
    /// The start of an HTML page can be read, but the start of JSON cannot.
    fn check_size(&mut self) {
        let (recipe, document) = (self.recipe, self.document);
        if !document.is_truncated {
            return;
        }
        let is_json = match document.syntax {
            Syntax::Json => true,
            Syntax::Text | Syntax::PerhapsJson => {
                document.text.trim_start().starts_with(['{', '['])
            }
            _ => false,
        };
        let is_read = match document.syntax {
            Syntax::Html | Syntax::Xhtml => {
                recipe.uses_elements() || recipe.datasets().next().is_some()
            }
            Syntax::Text | Syntax::Json => recipe.has(Extract::Markdown),
            Syntax::Xml => recipe.reads_xml(),
            Syntax::PerhapsJson | Syntax::Other => false,
        };
        if is_json && recipe.uses(Dataset::Json) {
            let detail = "The JSON has more than 5 MB of characters; ask for smaller pages, or keep it as a file.";
            self.reading.failure = Some(Failure::new(ErrorName::TooLarge, detail));
        } else if is_read {
            let cause = "has more than 5 MB of characters, and the rest was not read. Ask the site for smaller pages.";
            self.add_gap(GapKind::PageCut, cause.to_owned());
        }
    }

    fn parse_markup(&mut self, cancel: &Cancel) -> Result<Markup, Halt> {
        let is_read_as_xml = self.document.syntax == Syntax::Xml && self.recipe.reads_xml();
        if !self.document.syntax.is_html() && !is_read_as_xml {
            let is_wanted = self.recipe.has(Extract::Markdown) && self.recipe.main.is_none();
            return Ok(Markup {
                markdown: is_wanted.then(|| plain::markdown(self.document)).flatten(),
                ..Markup::default()
            });
        }
        match html::read_markup(self.recipe, self.document, cancel) {
            Ok(markup) => Ok(markup),
            Err(ItemError::Failed(failure)) => {
                self.reading.failure = Some(failure);
                Ok(Markup::default())
            }
            Err(ItemError::Halt(halt)) => Err(halt),
        }
    }

    fn decode_data(&mut self, payloads: &Payloads) -> Result<(), Halt> {
        for dataset in self.recipe.datasets() {
            let decoded = match payloads.by_dataset.get(&dataset) {
                Some(Payload::Scripts(scripts)) => self.decode_scripts(dataset, scripts),
                Some(Payload::Json(text)) => Json::parse(text).map(Some),
                Some(Payload::Unavailable(why)) => {
                    self.warn_of_loss(dataset.name(), why);
                    continue;
                }
                None if dataset == Dataset::Json => self.decode_response(),
                None => self.decode_scripts(dataset, &[]),
            };
            if let Some(Some(json)) = self.or_warn(dataset.name(), decoded)? {
                self.data.insert(dataset, json);
            }
        }
        if self.recipe.uses(Dataset::NuxtData) && self.document.nuxt_file.is_none() {
            self.reading.missing_file = payloads.nuxt_file.clone();
        }
        Ok(())
    }

    /// `None` if the page has no such data.
    fn decode_scripts(
        &mut self,
        dataset: Dataset,
        scripts: &[String],
    ) -> Result<Option<Json>, data::Error> {
        let mut warnings = Vec::new();
        let decoded = match (dataset, scripts.first()) {
            (Dataset::JsonLd, _) => Ok(Some(embedded::json_ld(scripts, &mut warnings))),
            (Dataset::NextFlight, _) => embedded::next_flight(scripts, &mut warnings),
            (_, None) => Ok(None),
            (Dataset::NuxtData, Some(script)) => {
                let file = self.document.nuxt_file.as_ref();
                embedded::nuxt_data(script, file, &mut warnings).map(Some)
            }
            (Dataset::Json | Dataset::NextData, Some(script)) => Json::parse(script).map(Some),
        };
        for warning in warnings {
            self.reading.warnings.push((dataset.name(), warning));
        }
        decoded
    }

    /// `None` if the response is not JSON, and does not claim to be.
    fn decode_response(&self) -> Result<Option<Json>, data::Error> {
        let text = &self.document.text;
        match self.document.syntax {
            Syntax::Json if !text.trim().is_empty() => Json::parse(text).map(Some),
            Syntax::Text | Syntax::PerhapsJson => Ok(Json::parse(text).ok()),
            _ => Ok(None),
        }
    }

    fn add_links(&mut self, markup: &mut Markup) {
        let (recipe, document) = (self.recipe, self.document);
        for path in &recipe.follow_json {
            self.add_json_links(path);
        }
        self.reading.searches.append(&mut markup.follow_searches);
        let mut robots_tags = document.header_values("x-robots-tag");
        let says_nofollow = markup.is_nofollow || robots_tags.any(directives::says_nofollow);
        // A selector is the job's own choice of links, which `nofollow` does not overrule.
        let follows_everything = matches!(recipe.follow, Follow::Everything);
        self.reading.is_nofollow = follows_everything && says_nofollow;
        if !self.reading.is_nofollow {
            let links = mem::take(&mut markup.links_to_follow).into_iter();
            let links = links.map(|url| (Source::Link, url));
            self.reading.links.extend(links);
        }
        if (follows_everything && !says_nofollow) || !recipe.follow_json.is_empty() {
            self.add_header_links();
        }
    }

    fn add_header_links(&mut self) {
        let source = match self.data.contains_key(&Dataset::Json) {
            true => Source::NextPage,
            false => Source::Link,
        };
        let written = self.document.header_values("link");
        for link in written.flat_map(directives::next_links) {
            if let Ok(url) = self.document.url.join(link) {
                self.reading.links.push((source, url));
                // An API that pages by this header need not have the job's paths at all.
                for path in &self.recipe.follow_json {
                    let search = Search::FollowJson(path.clone());
                    self.reading.searches.push((search, true));
                }
            }
        }
    }

    fn add_json_links(&mut self, path: &String) {
        let Some(json) = self.data.get(&Dataset::Json) else {
            return;
        };
        let search = Search::FollowJson(path.clone());
        let is_there = exists(json.root(), path);
        self.reading.searches.push((search, is_there));
        let selected = select(json.root(), slice::from_ref(path));
        match selected.and_then(|text| Json::parse(&text)) {
            Ok(selected) => self.follow_value(path, selected.root()),
            Err(why) => {
                let cause = format!("has links at {} that cannot be read: {why}.", excerpt(path));
                self.add_gap(GapKind::NotUnderstood, cause);
            }
        }
    }

    /// A path with `*` gives arrays, which nest no deeper than any document may.
    fn follow_value(&mut self, path: &str, value: data::Node) {
        if value.is_array() {
            return value.values().for_each(|it| self.follow_value(path, it));
        }
        if matches!(value.text(), "null" | "\"\"") {
            return;
        }
        let url = value
            .as_str()
            .and_then(|link| self.document.url.join(&link).ok());
        if let Some(url) = url.filter(|url| Host::of(url).is_some()) {
            return self.reading.links.push((Source::NextPage, url));
        }
        // The value itself is not shown: cut short, a secret in it could not be masked.
        let cause = format!(
            "has something at {} that is no URL, so the crawl cannot go on from there. Point \
             followJson at a URL, or list the pages in start.",
            excerpt(path)
        );
        self.add_gap(GapKind::NotUnderstood, cause);
    }

    /// For a recipe that reads this page as JSON: what the page is instead, if it is something else.
    fn why_not_the_json(&self) -> Option<String> {
        let (recipe, document) = (self.recipe, self.document);
        let rows = recipe.rows_on(&document.url);
        let json_rows = rows.filter(|rows| rows.dataset() == Some(Dataset::Json));
        let only_json = recipe.extract == [Extract::Data(Dataset::Json)] && recipe.rows.is_none();
        let has_json_cursor =
            recipe.cursor.is_some() && recipe.dataset_of_cursor() == Dataset::Json;
        let expects_json =
            json_rows.is_some() || only_json || !recipe.follow_json.is_empty() || has_json_cursor;
        // An API may answer its last page with no content.
        if !expects_json || document.status == 204 {
            return None;
        }
        let has_links = !self.reading.links.is_empty();
        let Some(json) = self.data.get(&Dataset::Json) else {
            // The job may mean to reach the JSON through an HTML page's links.
            let chose_links = recipe.chooses_links() && has_links;
            let is_meant =
                chose_links || (document.syntax.is_html() && recipe.has(Extract::Markdown));
            return (!is_meant).then(|| "is not JSON".to_owned());
        };
        // A list of further pages has links instead of rows, and the last page may be empty.
        let root = json.root();
        if has_links || self.reading.row_count() > 0 || matches!(root.text(), "{}" | "[]") {
            return None;
        }
        let errors = ["error", "errors"].map(|key| root.get(key).map_or("null", data::Node::text));
        if json_rows.is_some()
            && errors
                .iter()
                .any(|it| !matches!(*it, "null" | "false" | "[]" | "\"\"" | "0"))
        {
            return Some("is JSON that reports an error".to_owned());
        }
        match json_rows?.each()? {
            "" | "*" => root
                .is_object()
                .then(|| "is a JSON object, not a list".to_owned()),
            each => (!exists(root, each)).then(|| format!("is JSON without {}", excerpt(each))),
        }
    }

    fn add_extracts(&mut self, mut markup: Markup, cancel: &Cancel) -> Result<(), Halt> {
        if let Some(main) = &self.recipe.main
            && self.recipe.has(Extract::Markdown)
        {
            let search = Search::Main(main.as_str().to_owned());
            self.reading
                .searches
                .push((search, markup.markdown.is_some()));
        }
        for &extract in &self.recipe.extract {
            let value = match extract {
                Extract::Markdown => markup.markdown.take().into(),
                Extract::Metadata => match markup.metadata.take() {
                    Some(metadata) => Value::Json(serde_json::to_string(&metadata)?),
                    None => Value::Null,
                },
                Extract::Links => {
                    let links = markup.all_links.drain(..);
                    Value::List(links.map(|url| Value::Text(url.into())).collect())
                }
                Extract::Inspection if self.document.syntax == Syntax::Other => Value::Null,
                Extract::Inspection => {
                    let found = mem::take(&mut markup.suggestions);
                    let inspection = inspect(self.document, found, &self.data, self.mask, cancel)?;
                    Value::Json(serde_json::to_string(&inspection)?)
                }
                Extract::Body => Value::Text(self.document.text.clone()),
                Extract::Data(dataset) => self.take_selected(dataset)?,
                Extract::Html | Extract::Screenshot => continue,
            };
            self.reading.extracts.insert(extract.name(), value);
        }
        Ok(())
    }

    fn take_selected(&mut self, dataset: Dataset) -> Result<Value, Halt> {
        let selected = match (self.data.remove(&dataset), self.recipe.paths_into(dataset)) {
            (Some(json), Some(paths)) => {
                self.or_warn(dataset.name(), select(json.root(), paths))?
            }
            (Some(json), None) => Some(json.into_text()),
            (None, None) if dataset == Dataset::JsonLd => Some("[]".to_owned()),
            (None, _) => None,
        };
        Ok(selected.map_or(Value::Null, Value::Json))
    }

    /// Data that cannot be used costs only what is made of it, unless this machine is at fault.
    pub(super) fn or_warn<T>(
        &mut self,
        name: WarningKind,
        result: Result<T, data::Error>,
    ) -> Result<Option<T>, Halt> {
        match result {
            Ok(value) => Ok(Some(value)),
            Err(data::Error::NoThread(why)) => Err(Halt::Machine(why.into())),
            Err(why) => {
                self.warn_of_loss(name, why);
                Ok(None)
            }
        }
    }

    fn warn_of_loss(&mut self, name: WarningKind, why: impl Display) {
        let warning = format!("{name} is left empty: {why}");
        self.reading.warnings.push((name, warning));
    }

    /// A page counts once for each kind.
    pub(super) fn add_gap(&mut self, kind: GapKind, cause: String) {
        self.reading.gaps.entry(kind).or_insert(cause);
    }
}
