//! What a crawl asks for first: its start URLs and `post`, for each of its `inputs`, page by page.
//! Encoding a value for its place is left to `template`.

use super::recipe::MAX_LISTED;
use super::template::{self, fill_form, fill_json, fill_url};
use super::{MAX_ITEMS, Notes, needs};
use crate::base::json_input::{Invalid, Node, Object};
use crate::base::text::excerpt;
use crate::read::data::Json;
use crate::read::recipe::Cursor;
use crate::read::{Recipe, Row, Series, Value};
use crate::rules::policy::Host;
use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;
use url::Url;

pub const MAX_URLS: usize = 100_000;
pub const MAX_INPUTS: usize = 100_000;
/// The placeholder of `paging`.
pub const PAGE: &str = "page";

#[derive(Clone, Debug, Default)]
pub struct Queries {
    /// The start URLs as they are written.
    pub templates: Vec<String>,
    pub post: Option<Post>,
    pub paging: Option<Paging>,
    /// Each once. Their values are `Value::Json`.
    pub inputs: Vec<Row>,
    /// The names that any input has, in the order of their first appearance.
    pub input_names: Vec<Arc<str>>,
}

#[derive(Clone, Debug)]
pub enum Post {
    Form(String),
    Json(String),
}

#[derive(Clone, Copy, Debug)]
pub enum Paging {
    Numbered {
        first: u64,
        step: u64,
    },
    /// The recipe has its paths.
    Cursor,
}

impl Queries {
    /// Also gives the first URL of each query. `recipe` learns what paging and inputs ask of it.
    pub(super) fn parse(
        input: &Object,
        recipe: &mut Recipe,
        notes: &mut Notes,
    ) -> Result<(Queries, Vec<Url>), Invalid> {
        let start = input.require("start")?;
        let mut queries = Queries {
            templates: start.one_or_list(MAX_URLS, Node::string)?,
            post: input.get("post", |node| post(node, notes))?,
            ..Queries::default()
        };
        if queries.templates.is_empty() {
            return Err(start.invalid("at least 1 URL"));
        }
        if let Some(node) = input.given("paging") {
            queries.read_paging(node, recipe, notes)?;
        }
        if let Some(node) = input.given("inputs") {
            queries.read_inputs(node, notes)?;
            queries
                .check_input_names(recipe)
                .map_err(|why| node.invalid(why))?;
        }
        let mut urls = Vec::new();
        for number in 0..queries.templates.len() * queries.inputs.len().max(1) {
            let (place, series) = queries.first_page(number);
            let url = queries
                .url(place, &series)
                .map_err(|why| queries.invalid_url(input, place, &series, why));
            urls.push(url?);
        }
        Ok((queries, urls))
    }

    /// The input and the first page of the query with this number. Each input has one query for each start URL.
    pub fn first_page(&self, number: usize) -> (Option<u32>, Series) {
        let series = Series {
            template: (number % self.templates.len()) as u32,
            is_post: self.post.is_some(),
            page: match self.paging {
                Some(Paging::Numbered { first, .. }) => Some(first.to_string()),
                Some(Paging::Cursor) | None => None,
            },
            rows_before: None,
        };
        let input = (number / self.templates.len()) as u32;
        ((!self.inputs.is_empty()).then_some(input), series)
    }

    /// Whether a request needs more than its URL to be sent, or to lead to the next.
    pub fn has_series(&self) -> bool {
        self.post.is_some() || self.paging.is_some()
    }

    pub fn has_one_start(&self) -> bool {
        self.templates.len() == 1
    }

    pub fn input(&self, input: Option<u32>) -> Option<&Row> {
        self.inputs.get(input? as usize)
    }

    /// The error completes "The start URL …".
    pub fn url(&self, input: Option<u32>, series: &Series) -> Result<Url, &'static str> {
        let not_whole = "must be a whole http or https URL";
        let template = self
            .templates
            .get(series.template as usize)
            .ok_or(not_whole)?;
        let filled = fill_url(template, &|name| self.value(name, input, series));
        let url = Url::parse(&filled.ok_or("cannot have . or .. as a value in its path")?);
        url.ok()
            .filter(|url| Host::of(url).is_some())
            .ok_or(not_whole)
    }

    /// `None` for a GET.
    pub fn body(&self, input: Option<u32>, series: &Series) -> Option<String> {
        let values = |name: &str| self.value(name, input, series);
        Some(match self.post.as_ref()? {
            Post::Form(template) => fill_form(template, &values),
            Post::Json(template) => fill_json(template, &values),
        })
    }

    fn value<'a>(&'a self, name: &str, input: Option<u32>, series: &'a Series) -> Option<&'a str> {
        if name == PAGE && self.paging.is_some() {
            return Some(series.page.as_deref().unwrap_or("null"));
        }
        match self.input(input)?.0.iter().find(|(key, _)| **key == *name) {
            Some((_, Value::Json(json))) => Some(json),
            _ => self
                .input_names
                .iter()
                .any(|it| **it == *name)
                .then_some("null"),
        }
    }

    fn invalid_url(
        &self,
        input: &Object,
        place: Option<u32>,
        series: &Series,
        why: &str,
    ) -> Invalid {
        let why = match place {
            Some(_) => format!(
                "{why}; correct or remove the input {}",
                excerpt(&serde_json::json!(self.input(place)).to_string())
            ),
            None => why.to_owned(),
        };
        match input.require("start") {
            Ok(start) => match start.items(MAX_URLS) {
                Ok((urls, _)) => urls
                    .get(series.template as usize)
                    .unwrap_or(start)
                    .invalid(why),
                Err(_) => start.invalid(why),
            },
            Err(missing) => missing,
        }
    }

    fn read_paging(
        &mut self,
        node: &Node,
        recipe: &mut Recipe,
        notes: &mut Notes,
    ) -> Result<(), Invalid> {
        notes.needs(needs::PAGING);
        let paging = notes.object(node, &["first", "step", "next", "while"])?;
        let first = paging.get("first", |it| it.whole_number_in(0..=u32::MAX))?;
        let step = paging.get("step", |it| it.whole_number_in(1..=u32::MAX))?;
        let while_true = paging.get("while", Node::string)?;
        self.paging = Some(match paging.get("next", Node::string)? {
            Some(_) if first.or(step).is_some() => {
                return Err(
                    node.invalid("counts with first and step, or follows next, but not both")
                );
            }
            None if while_true.is_some() => {
                return Err(node.invalid("while needs next, the path to the cursor"));
            }
            Some(next) => {
                recipe.cursor = Some(Cursor { next, while_true });
                Paging::Cursor
            }
            None => Paging::Numbered {
                first: first.unwrap_or(1) as u64,
                step: step.unwrap_or(1) as u64,
            },
        });
        let has_page = |text: &str| template::names(text).any(|name| name == PAGE);
        if !self.post_text().is_some_and(has_page) && !self.templates.iter().all(|it| has_page(it))
        {
            return Err(
                node.invalid("needs a {page} in post or in each start URL, as in ?page={page}")
            );
        }
        if recipe.rows.is_none() {
            return Err(node.invalid("needs rows, since they show where the pages end"));
        }
        Ok(())
    }

    fn read_inputs(&mut self, node: &Node, notes: &mut Notes) -> Result<(), Invalid> {
        notes.needs(needs::INPUTS);
        let mut seen = HashSet::new();
        for entries in node.list(MAX_INPUTS, Node::entries)? {
            let mut row = Vec::new();
            for (name, value) in entries {
                let compact = Json::parse(value.json()).map_err(|why| value.invalid(why))?;
                row.push((self.input_name(&name), Value::Json(compact.into_text())));
            }
            if self.input_names.len() > MAX_LISTED {
                return Err(node.invalid(format!("at most {MAX_LISTED} names")));
            }
            // The same input again would only repeat its rows.
            let row = Row(row);
            if seen.insert(row.digest()) {
                self.inputs.push(row);
            }
        }
        match self.inputs.len() * self.templates.len() {
            0 => Err(node.invalid("at least 1 input")),
            count if count > MAX_ITEMS => Err(node.invalid(format!(
                "with these start URLs they make {count} requests, of at most {MAX_ITEMS}"
            ))),
            _ => Ok(()),
        }
    }

    fn input_name(&mut self, name: &str) -> Arc<str> {
        if let Some(known) = self.input_names.iter().find(|it| ***it == *name) {
            return known.clone();
        }
        let name = Arc::<str>::from(name);
        self.input_names.push(name.clone());
        name
    }

    fn check_input_names(&self, recipe: &mut Recipe) -> Result<(), String> {
        let texts = self
            .templates
            .iter()
            .map(String::as_str)
            .chain(self.post_text());
        let placeholders: BTreeSet<_> = texts.flat_map(template::names).collect();
        if !self
            .input_names
            .iter()
            .any(|name| placeholders.contains(&**name))
        {
            let example = self.input_names.first().map_or("term", |name| name);
            return Err(format!(
                "no start URL or post has a placeholder for them, such as {{{}}}",
                excerpt(example)
            ));
        }
        let fields = recipe
            .rows
            .as_ref()
            .map(|rows| rows.names())
            .unwrap_or_default();
        for name in &self.input_names {
            if fields.iter().any(|field| **field == **name)
                || (**name == *PAGE && self.paging.is_some())
            {
                return Err(format!(
                    "{} is also the name of a field or of the page; rename one",
                    excerpt(name)
                ));
            }
        }
        if let Some(rows) = &mut recipe.rows {
            rows.reserved
                .extend(self.input_names.iter().map(|name| name.to_string()));
        }
        Ok(())
    }

    fn post_text(&self) -> Option<&str> {
        self.post
            .as_ref()
            .map(|(Post::Form(text) | Post::Json(text))| text.as_str())
    }
}

impl Post {
    pub fn content_type(&self) -> &'static str {
        match self {
            Post::Form(_) => "application/x-www-form-urlencoded",
            Post::Json(_) => "application/json",
        }
    }
}

fn post(node: &Node, notes: &mut Notes) -> Result<Post, Invalid> {
    notes.needs(needs::POST);
    match node.json().chars().next() {
        Some('{' | '[') => Ok(Post::Json(node.json().to_owned())),
        Some('"') => Ok(Post::Form(node.string()?)),
        _ => Err(node.invalid(
            "must be an object or a list, to send as JSON, or a string, to send as a form",
        )),
    }
}
