//! What a page's JSON-LD says of the page. It may describe many things: the site, its owner, the
//! breadcrumbs and a video. Only the one that the page is about counts.

use crate::read::data::{Json, Node};

/// The endings of the types that a page can be about, such as `NewsArticle` and `BlogPosting`.
const WORKS: [&str; 7] = [
    "Article", "Posting", "Question", "Recipe", "Report", "Review", "Product",
];
/// A page's own JSON-LD has a few dozen things at most.
const MAX_THINGS: usize = 200;

pub struct JsonLd<'a> {
    things: Vec<Node<'a>>,
    /// The works, and then the page itself.
    subjects: Vec<Node<'a>>,
}

impl<'a> JsonLd<'a> {
    /// `scripts` is a list with the content of each script.
    pub fn new(scripts: &'a Json) -> JsonLd<'a> {
        let mut things: Vec<_> = scripts
            .root()
            .values()
            .flat_map(one_or_many)
            .take(MAX_THINGS)
            .collect();
        for key in ["@graph", "mainEntity"] {
            let inner = things
                .iter()
                .filter_map(|thing| thing.get(key))
                .flat_map(one_or_many);
            let inner: Vec<_> = inner.take(MAX_THINGS).collect();
            things.extend(inner);
        }
        // The questions of an FAQ have no author and no date, and are not what a page is about.
        let is_work = |thing: &&Node| {
            has_type(**thing, &WORKS)
                && (!has_type(**thing, &["Question"]) || thing.get("author").is_some())
        };
        let works = things.iter().filter(is_work).take(2);
        let pages = things.iter().filter(|thing| has_type(**thing, &["Page"]));
        let subjects = works.chain(pages).copied().collect();
        JsonLd { things, subjects }
    }

    /// The values of a property of the page's subjects, the best first.
    pub fn texts(&self, property: &str) -> impl Iterator<Item = String> {
        let values = self
            .subjects
            .iter()
            .filter_map(move |subject| subject.get(property));
        values.filter_map(|value| self.text_of(one_or_many(value).next()?, "url"))
    }

    /// The names of all the people or organizations in a property such as `author`.
    pub fn names(&self, property: &str) -> Vec<String> {
        let values = self
            .subjects
            .iter()
            .filter_map(|subject| subject.get(property));
        let mut lists = values.map(|value| {
            let all = one_or_many(value).take(MAX_THINGS);
            all.filter_map(|it| self.text_of(it, "name"))
                .collect::<Vec<_>>()
        });
        lists.find(|names| !names.is_empty()).unwrap_or_default()
    }

    pub fn site_name(&self) -> Option<String> {
        let site = self
            .things
            .iter()
            .find(|thing| has_type(**thing, &["WebSite"]));
        site.and_then(|site| self.text_of(*site, "name"))
            .or_else(|| self.names("publisher").pop())
    }

    /// A value is a string, a thing with that string under `key`, or the `@id` of such a thing.
    fn text_of(&self, value: Node<'a>, key: &str) -> Option<String> {
        let by_id = || {
            let id = value.get("@id")?.text();
            let has_id = |thing: &&Node| thing.get("@id").is_some_and(|it| it.text() == id);
            self.things
                .iter()
                .filter(has_id)
                .find_map(|thing| thing.get(key))
        };
        let text = if value.is_string() {
            Some(value)
        } else {
            value.get(key).or_else(by_id)
        };
        Some(text?.as_str()?.into_owned())
    }
}

fn one_or_many(value: Node<'_>) -> impl Iterator<Item = Node<'_>> {
    let items = value.is_array().then(|| value.values());
    items
        .into_iter()
        .flatten()
        .chain((!value.is_array()).then_some(value))
}

fn has_type(thing: Node, endings: &[&str]) -> bool {
    let mut types = thing
        .get("@type")
        .into_iter()
        .flat_map(one_or_many)
        .filter_map(Node::as_str);
    types.any(|name| endings.iter().any(|ending| name.ends_with(ending)))
}
