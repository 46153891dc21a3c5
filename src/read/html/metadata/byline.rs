//! The author and the dates that a page shows beside its headline. A name or a date further down, or
//! inside a sentence, is what the text is about, and says nothing of the page.

use crate::read::date::first_date;
use crate::read::html::page::{Error, Page, attribute, name_of};
use crate::read::html::text::with_text;
use crate::read::html::visibility::is_never_seen;
use dom_query::NodeRef;
use regex::Regex;
use std::sync::LazyLock;

/// The byline stands among so many elements before the headline, and so many after it.
const BEFORE: usize = 15;
const AFTER: usize = 150;
/// A longer text is a sentence.
const MAX_LINE_BYTES: usize = 100;
/// A line of the byline is made of no more nodes than this.
const MAX_LINE_NODES: usize = 25;

const UPDATE_LABELS: [&str; 4] = ["updated", "modified", "edited", "reviewed"];
/// These dates are a member's, an offer's or an event's.
const OTHER_LABELS: [&str; 8] = [
    "joined",
    "registered",
    "since",
    "until",
    "ends",
    "starts",
    "deadline",
    "delivery",
];

#[derive(Default)]
pub struct Byline {
    pub author: Option<String>,
    pub published: Option<String>,
    pub modified: Option<String>,
}

impl Page {
    pub(super) fn byline(&self, headline: NodeRef) -> Result<Byline, Error> {
        let place = self
            .all_elements()
            .position(|it| it.id == headline.id)
            .unwrap_or(0);
        let mut near: Vec<_> = self
            .all_elements()
            .take(place + AFTER)
            .skip(place.saturating_sub(BEFORE))
            .collect();
        near.retain(|element| is_short(element) && !is_elsewhere(element, &headline));
        let mut byline = Byline::default();
        for element in near {
            let text = self.text_of(element)?;
            if byline.author.is_none() && !is_in_sentence(&element) {
                byline.author = author_in(&element, &text);
            }
            let written = attribute(&element, "datetime").filter(|_| element.has_name("time"));
            let date = written
                .and_then(|it| first_date(&it))
                .or_else(|| shown_date(&element, &text));
            let Some(date) = date.filter(|_| element.has_name("time") || !is_in_sentence(&element))
            else {
                continue;
            };
            let label = label_of(&element, &text);
            if UPDATE_LABELS.iter().any(|word| label.contains(word)) {
                byline.modified.get_or_insert(date);
            } else if !OTHER_LABELS.iter().any(|word| label.contains(word)) {
                byline.published.get_or_insert(date);
            }
        }
        Ok(byline)
    }
}

/// For an element that is named as the author's, or whose text starts with "By". Each name is mostly
/// a text of its own, and what follows the last is a job or a date.
fn author_in(element: &NodeRef, text: &str) -> Option<String> {
    static NAMED: LazyLock<Option<Regex>> =
        LazyLock::new(|| Regex::new(r"(?i)author(?:[^i]|$)|byline|username|creator").ok());
    let named = NAMED.as_ref()?;
    let is_named = ["class", "rel", "href"]
        .iter()
        .any(|name| attribute(element, name).is_some_and(|it| named.is_match(&it)));
    let starts_with_by =
        after_by(text).is_some_and(|rest| rest.starts_with(|c: char| !c.is_lowercase()));
    if !is_named && !starts_with_by {
        return None;
    }
    let mut names = Vec::new();
    let mut expects_name = true;
    for piece in element.descendants_it().filter_map(|it| {
        with_text(&it, |it| {
            it.split_whitespace().collect::<Vec<_>>().join(" ")
        })
    }) {
        match piece.as_str() {
            "" => {}
            "," | "and" | ", and" | "&" => expects_name = true,
            _ if !expects_name => break,
            piece => {
                names.extend(person(piece));
                expects_name = names.is_empty();
            }
        }
    }
    (!names.is_empty()).then(|| names.join(", "))
}

/// The names in a byline, without the "By" before them and what follows them.
pub fn person(text: &str) -> Option<String> {
    static END: LazyLock<Option<Regex>> = LazyLock::new(|| {
        let month = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.? \d";
        Regex::new(&format!(r"(?i)[|•·(]| [-–—/] | (?:on|in|at|published|updated|posted|last)\b|(?:^| )(?:{month}|\d)")).ok()
    });
    if text.starts_with("http") {
        return None;
    }
    let text = after_by(text).unwrap_or(text);
    let names = END.as_ref()?.split(text).next()?.trim_matches([' ', ',']);
    let is_name =
        names.contains(char::is_alphabetic) && names.len() > 2 && names.len() <= MAX_LINE_BYTES;
    let is_label = [
        "by",
        "author",
        "authors",
        "written by",
        "posted by",
        "posted",
        "published",
        "updated",
        "undefined",
        "name",
    ]
    .contains(&names.to_lowercase().trim_end_matches(':'));
    (is_name && !is_label).then(|| names.replace(" and ", ", ").replace(",,", ","))
}

fn after_by(text: &str) -> Option<&str> {
    static BY: LazyLock<Option<Regex>> = LazyLock::new(|| {
        Regex::new(r"(?i)^(?:(?:written |posted |published |words )?by:?|authors?:) +").ok()
    });
    BY.as_ref()?.find(text).map(|by| &text[by.end()..])
}

/// A date that the element itself shows, and not one of its children. A line with a date is a label
/// and that date, and no sentence.
fn shown_date(element: &NodeRef, text: &str) -> Option<String> {
    let has_own_digits = element
        .immediate_text()
        .contains(|c: char| c.is_ascii_digit());
    let is_sentence = text.ends_with('.') && text.split(' ').count() > 6;
    first_date(text).filter(|_| has_own_digits && !is_sentence)
}

/// The words before a date, in lower case: its element's own, and those of a short text before that.
fn label_of(element: &NodeRef, text: &str) -> String {
    let has_text = |node: &NodeRef| !node.is_text() || node.is_nonempty_text();
    let before = [Some(*element), element.parent()]
        .into_iter()
        .flatten()
        .find_map(|node| {
            std::iter::successors(node.prev_sibling(), NodeRef::prev_sibling)
                .take(3)
                .find(has_text)
        });
    let before = before
        .filter(is_short)
        .map(|it| it.text())
        .unwrap_or_default();
    // A text with digits is the label of another date.
    let before = before
        .rsplit(|c: char| c.is_ascii_digit())
        .next()
        .unwrap_or_default();
    let own = text
        .split(|c: char| c.is_ascii_digit())
        .next()
        .unwrap_or_default();
    format!("{before} {own}").to_lowercase()
}

fn is_short(element: &NodeRef) -> bool {
    let nodes: Vec<_> = element.descendants_it().take(MAX_LINE_NODES).collect();
    let bytes: usize = nodes
        .iter()
        .filter_map(|it| with_text(it, |text| text.trim().len()))
        .sum();
    nodes.len() < MAX_LINE_NODES && bytes <= MAX_LINE_BYTES
}

fn is_in_sentence(element: &NodeRef) -> bool {
    element
        .parent()
        .is_some_and(|parent| parent.has_name("p") && !is_short(&parent))
}

/// Whether an element is the headline, is hidden, or belongs to something else: navigation, a
/// picture's caption, a table, or another article.
fn is_elsewhere(element: &NodeRef, headline: &NodeRef) -> bool {
    let holds_headline = |node: &NodeRef| headline.ancestors_it(None).any(|it| it.id == node.id);
    let mut around = [*element].into_iter().chain(element.ancestors_it(None));
    element.id == headline.id
        || around.any(|node| match name_of(&node).as_deref() {
            Some("h1" | "nav" | "figcaption" | "pre" | "blockquote" | "label" | "button") => true,
            Some("table" | "footer") => !holds_headline(&node),
            Some("article" | "li") => !holds_headline(&node) && has_linked_heading(&node),
            _ => is_never_seen(&node),
        })
}

/// So a list shows each of the articles that it leads to.
fn has_linked_heading(card: &NodeRef) -> bool {
    let mut links = card
        .descendants_it()
        .take(AFTER)
        .filter(|it| it.has_name("a"));
    links.any(|link| {
        link.parent()
            .iter()
            .chain(&link.first_element_child())
            .any(|it| it.has_name("h2") || it.has_name("h3"))
    })
}
