//! Short selectors for an element, the most lasting first. A name that a person chose will also be on
//! the next page and next month, and one that a build tool made up may not.

use crate::read::html::page::{attribute, name_of};
use dom_query::NodeRef;

/// Sites mark elements with these for search engines and for their own tests.
const MARKS: [&str; 6] = [
    "itemprop",
    "itemtype",
    "data-testid",
    "data-test",
    "data-qa",
    "data-component-type",
];
/// Classes that start so, up to a dash or their end, only style an element.
const STYLES: &str = "absolute align bg block bold border col color cursor d e flex font full gap grid group h hidden \
                      inline is items justify leading left lg m max mb md min ml mr mt mx my no object overflow p pb pl \
                      position pr pt px py relative right rounded shadow sm space swiper text top transition tw u w xl xs z";
/// Classes that say what state an element is in, or which of its kind it is.
const STATES: [&str; 11] = [
    "active", "current", "selected", "first", "last", "odd", "even", "visible", "loaded",
    "instock", "sale",
];
/// A class that ends so says what an element is, which holds for all of its kind.
const NOUNS: [&str; 10] = [
    "item", "card", "product", "post", "entry", "result", "listing", "article", "story", "tile",
];
const MAX_CLASSES: usize = 12;

/// Its classes and marks, each as a selector.
pub fn names_of(element: &NodeRef) -> Vec<String> {
    let classes = attribute(element, "class").unwrap_or_default();
    let classes = classes
        .split_ascii_whitespace()
        .filter(|class| is_identifier(class) && !STATES.contains(class));
    let mut names: Vec<_> = classes
        .take(MAX_CLASSES)
        .map(|class| format!(".{class}"))
        .collect();
    names.extend(
        MARKS
            .iter()
            .filter_map(|mark| with_attribute(element, mark)),
    );
    names.sort_by_cached_key(|name| (cost(name), name.clone()));
    names.dedup();
    names
}

/// `None` if its name is no plain word, as in XML it may be.
pub fn tag_of(element: &NodeRef) -> Option<String> {
    name_of(element)
        .map(|name| name.to_string())
        .filter(|name| is_identifier(name))
}

/// Its id, its names, and last its tag.
pub fn anchors_of(element: &NodeRef) -> Vec<String> {
    let id = attribute(element, "id").filter(|id| is_identifier(id));
    let mut anchors = Vec::from_iter(id.map(|id| format!("#{id}")));
    anchors.extend(names_of(element));
    anchors.sort_by_key(|anchor| cost(anchor));
    anchors.extend(tag_of(element));
    anchors
}

/// As in `[title=Next]`.
pub fn with_attribute(element: &NodeRef, name: &str) -> Option<String> {
    let value = attribute(element, name)?;
    match is_identifier(&value) {
        true => Some(format!("[{name}={value}]")),
        false => Some(format!("[{name}={}]", quoted(&value)?)),
    }
}

/// `None` for a text that is too long or too odd to stand in a command.
pub fn quoted(text: &str) -> Option<String> {
    let is_plain = !text.is_empty()
        && text.len() < 60
        && !text.contains(|c: char| c.is_control() || "\"\\".contains(c));
    is_plain.then(|| format!("\"{text}\""))
}

/// How little a selector is to be liked. Its length decides among those of one sort.
pub fn cost(selector: &str) -> usize {
    let steps = selector.split([' ', '>']).filter(|step| !step.is_empty());
    let is_only_tag = matches!(selector, "li" | "tr");
    steps.map(cost_of_step).sum::<usize>() + 30 * usize::from(is_only_tag)
}

fn cost_of_step(step: &str) -> usize {
    let first_word = step
        .trim_start_matches('.')
        .split('-')
        .next()
        .unwrap_or(step);
    let is_style = step.starts_with('.') && STYLES.split(' ').any(|style| style == first_word);
    let has_digit = step.len() > 2 && step.contains(|c: char| c.is_ascii_digit());
    let is_made_up = has_digit || step.starts_with(".css-") || step.starts_with(".sc-");
    let is_bare = matches!(step, "div" | "span");
    // As in `card--featured`, which only some cards are.
    let is_variant = step.contains("--");
    let is_noun = NOUNS
        .iter()
        .any(|noun| step.to_ascii_lowercase().ends_with(noun));
    let base = if is_noun { 4 } else { 10 };
    let faults = 30 * usize::from(is_style || is_bare || is_variant) + 40 * usize::from(is_made_up);
    base + step.len().min(40) / 4 + faults
}

fn is_identifier(text: &str) -> bool {
    let starts_well = text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_');
    starts_well
        && text.len() < 80
        && text
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
}
