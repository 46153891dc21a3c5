//! The one function that reads a page, for crawls and browser batches alike. It parses the markup,
//! decodes the data, and then makes the links, the rows and the extracts of those two.

use super::data::select::select;
use super::data::{self, Json, embedded};
use super::reading::Markup;
use super::recipe::{Follow, RowSource};
use super::{
    Dataset, Document, Extract, Payload, Payloads, Reading, Recipe, Source, Syntax, Value,
    directives, html, rows,
};
use crate::base::cancel::Cancel;
use crate::base::{Halt, ItemError};
use std::collections::BTreeMap;
use std::fmt::Display;
use std::{mem, slice};

struct Reader<'a> {
    recipe: &'a Recipe,
    document: &'a Document,
    /// The datasets that the recipe uses and the page has.
    data: BTreeMap<Dataset, Json>,
    reading: Reading,
}

/// Whatever the page holds, it costs at most its own reading. An error is a stop, or this machine's
/// trouble.
pub fn read(recipe: &Recipe, document: &Document, cancel: &Cancel) -> Result<Reading, Halt> {
    let mut reader = Reader {
        recipe,
        document,
        data: BTreeMap::new(),
        reading: Reading::default(),
    };
    let mut markup = reader.parse_markup(cancel)?;
    reader.reading.title = markup.title.take();
    reader.decode_data(document.payloads.as_ref().unwrap_or(&markup.payloads))?;
    reader.add_links(&mut markup)?;
    reader.add_rows(&mut markup)?;
    reader.add_extracts(markup)?;
    Ok(reader.reading)
}

impl Reader<'_> {
    fn parse_markup(&mut self, cancel: &Cancel) -> Result<Markup, Halt> {
        if self.document.syntax != Syntax::Html {
            return Ok(Markup::default());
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
        let warnings = &mut self.reading.warnings;
        match (dataset, scripts.first()) {
            (Dataset::JsonLd, _) => Ok(Some(embedded::json_ld(scripts, warnings))),
            (Dataset::NextFlight, _) => embedded::next_flight(scripts, warnings),
            (_, None) => Ok(None),
            (Dataset::NuxtData, Some(script)) => {
                let file = self.document.nuxt_file.as_ref();
                embedded::nuxt_data(script, file, warnings).map(Some)
            }
            (Dataset::Json | Dataset::NextData, Some(script)) => Json::parse(script).map(Some),
        }
    }

    /// `None` if the response is not JSON, and does not claim to be.
    fn decode_response(&self) -> Result<Option<Json>, data::Error> {
        let text = &self.document.text;
        match self.document.syntax {
            Syntax::Json if !text.trim().is_empty() => Json::parse(text).map(Some),
            Syntax::PerhapsJson => Ok(Json::parse(text).ok()),
            Syntax::Json | Syntax::Html | Syntax::Other => Ok(None),
        }
    }

    fn add_links(&mut self, markup: &mut Markup) -> Result<(), Halt> {
        let Self {
            recipe, document, ..
        } = *self;
        for path in &recipe.follow_json {
            self.add_json_links(path)?;
        }
        let mut robots_tags = document.header_values("x-robots-tag");
        let is_nofollow = markup.is_nofollow || robots_tags.any(directives::says_nofollow);
        // A selector is the job's own choice of links, which `nofollow` does not overrule.
        let (follows_header, follows_markup) = match recipe.follow {
            Follow::Everything => (!is_nofollow, !is_nofollow),
            Follow::Matches(_) | Follow::Nothing => (false, true),
        };
        if follows_markup {
            let links = mem::take(&mut markup.links_to_follow).into_iter();
            self.reading
                .links
                .extend(links.map(|it| (Source::Link, it)));
        }
        if follows_header || !recipe.follow_json.is_empty() {
            let source = match self.data.contains_key(&Dataset::Json) {
                true => Source::NextPage,
                false => Source::Link,
            };
            let written = document.header_values("link");
            let next_links = written.flat_map(directives::next_links);
            let urls = next_links.filter_map(|link| document.url.join(link).ok());
            self.reading.links.extend(urls.map(|url| (source, url)));
        }
        Ok(())
    }

    fn add_json_links(&mut self, path: &String) -> Result<(), Halt> {
        let Some(json) = self.data.get(&Dataset::Json) else {
            return Ok(());
        };
        let selected = select(json.root(), slice::from_ref(path));
        let parsed = selected.and_then(|text| Json::parse(&text));
        if let Some(selected) = self.or_warn("followJson", parsed)? {
            self.follow_strings(selected.root());
        }
        Ok(())
    }

    /// A path with `*` gives arrays, which nest no deeper than any document may.
    fn follow_strings(&mut self, value: data::Node) {
        if value.is_array() {
            return value.values().for_each(|item| self.follow_strings(item));
        }
        let link = value.as_str().filter(|link| !link.is_empty());
        if let Some(url) = link.and_then(|link| self.document.url.join(&link).ok()) {
            self.reading.links.push((Source::NextPage, url));
        }
    }

    fn add_rows(&mut self, markup: &mut Markup) -> Result<(), Halt> {
        if self.recipe.rows.is_none() {
            return Ok(());
        }
        let mut table = mem::take(&mut markup.rows);
        if let Some(asked) = self.recipe.rows_on(&self.document.url)
            && let RowSource::Data { from, each, fields } = &asked.source
            && let Some(json) = self.data.get(from)
        {
            let made = rows::of_data(json, each.as_ref(), asked.names(), fields);
            table = self.or_warn("rows", made)?.unwrap_or(table);
        }
        self.reading.rows = Some(table);
        Ok(())
    }

    fn add_extracts(&mut self, mut markup: Markup) -> Result<(), Halt> {
        for &extract in &self.recipe.extract {
            let value = match extract {
                Extract::Markdown => markup.markdown.take().into(),
                Extract::Links => {
                    let links = markup.all_links.drain(..);
                    Value::List(links.map(|url| Value::Text(url.into())).collect())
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
    fn or_warn<T>(
        &mut self,
        name: &str,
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

    fn warn_of_loss(&mut self, name: &str, why: impl Display) {
        let warning = format!("{name} is left empty: {why}");
        self.reading.warnings.push(warning);
    }
}
