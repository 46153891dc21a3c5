//! Finds the shortest selector that gives a set of elements, by trying a few against the page.

use super::names::{anchors_of, cost, names_of, tag_of};
use crate::read::html::Selector;
use crate::read::html::page::{Error, Page};
use dom_query::{NodeId, NodeRef};
use std::collections::HashSet;

/// Each try is a pass over the page.
const MAX_TRIES: usize = 40;
const MAX_ANCESTORS: usize = 6;
/// Of an element's names, only the best few are tried.
const BEST_NAMES: usize = 3;

impl Page {
    /// `elements` are in document order. Where no selector is exact, the one with the fewest others is taken,
    /// of which empty ones matter least.
    pub(super) fn selector_for(&self, elements: &[NodeRef]) -> Result<Option<String>, Error> {
        let wanted: HashSet<NodeId> = elements.iter().map(|it| it.id).collect();
        let mut tries = candidates(elements);
        tries.sort_by_key(|it| cost(it));
        tries.truncate(MAX_TRIES);
        // That leaves out the rows that only space or head a list.
        let with_link = Vec::from_iter(
            tries
                .iter()
                .take(BEST_NAMES)
                .map(|it| format!("{it}:has(a)")),
        );
        tries.extend(with_link);
        tries.extend(by_position(elements));
        let mut best: Option<((usize, usize), String)> = None;
        for candidate in tries {
            let matches = self.matches_of(&candidate)?;
            let others = Vec::from_iter(matches.iter().filter(|it| !wanted.contains(&it.id)));
            let is_complete = matches.len() - others.len() == wanted.len();
            let excess = (
                others.iter().filter(|it| has_anything(it)).count(),
                others.len(),
            );
            if is_complete && best.as_ref().is_none_or(|(least, _)| excess < *least) {
                best = Some((excess, candidate));
                if others.is_empty() {
                    break;
                }
            }
        }
        Ok(best.map(|(_, selector)| selector))
    }

    /// A selector that is not valid matches nothing.
    pub(super) fn matches_of(&self, css: &str) -> Result<Vec<NodeRef<'_>>, Error> {
        match Selector::parse(css) {
            Ok(selector) => {
                self.select_among(self.root(), self.all_elements(), &selector, usize::MAX)
            }
            Err(_) => Ok(Vec::new()),
        }
    }
}

/// What the elements have in common: alone, below what their parents have, and inside what is around all.
fn candidates(elements: &[NodeRef]) -> Vec<String> {
    let own = in_common(elements, elements.len() == 1);
    let parents: Vec<_> = elements.iter().filter_map(NodeRef::parent).collect();
    let has_one_parent = parents.windows(2).all(|pair| pair[0].id == pair[1].id);
    let mut steps = own.clone();
    for parent in in_common(&parents, has_one_parent) {
        steps.extend(best_and_tag(&own).map(|own| format!("{parent} > {own}")));
    }
    let mut candidates = steps.clone();
    steps.sort_by_key(|it| cost(it));
    let with_parent = steps.iter().filter(|step| step.contains('>')).take(1);
    let steps: Vec<_> = steps.iter().take(2).chain(with_parent).collect();
    for around in around_all(elements).take(MAX_ANCESTORS) {
        for anchor in anchors_of(&around).into_iter().take(2) {
            candidates.extend(steps.iter().map(|step| format!("{anchor} {step}")));
        }
    }
    candidates.sort();
    candidates.dedup();
    candidates
}

/// Their names, and last their tag. An id serves only for one element.
fn in_common(elements: &[NodeRef], is_one: bool) -> Vec<String> {
    let of_element = |it: &NodeRef| {
        if is_one {
            anchors_of(it)
        } else {
            [names_of(it), Vec::from_iter(tag_of(it))].concat()
        }
    };
    let mut common = elements.first().map(of_element).unwrap_or_default();
    for element in elements.iter().skip(1).filter(|_| !is_one) {
        let names = of_element(element);
        common.retain(|name| names.contains(name));
    }
    common
}

fn best_and_tag(names: &[String]) -> impl Iterator<Item = &String> {
    names.iter().take(BEST_NAMES).chain(names.last())
}

/// The elements that hold all of them, the nearest first.
fn around_all<'a>(elements: &[NodeRef<'a>]) -> impl Iterator<Item = NodeRef<'a>> {
    let around =
        |element: Option<&NodeRef<'a>>| element.map(|it| it.ancestors(None)).unwrap_or_default();
    let around_last: HashSet<_> = around(elements.last()).iter().map(|it| it.id).collect();
    around(elements.first())
        .into_iter()
        .filter(move |it| it.is_element() && around_last.contains(&it.id))
}

/// The last resort: the way down by places, from the nearest element with an id or else from the top.
fn by_position(elements: &[NodeRef]) -> Option<String> {
    let own = in_common(elements, false).into_iter().next()?;
    let mut path = Vec::new();
    let mut around = around_all(elements).peekable();
    let is_parent = around.peek()?.id == elements.first()?.parent()?.id;
    for element in around {
        let anchor = anchors_of(&element)
            .into_iter()
            .find(|it| it.starts_with('#') || it == "body");
        if let Some(anchor) = anchor {
            path.push(anchor);
            break;
        }
        let place = std::iter::successors(Some(element), NodeRef::prev_element_sibling).count();
        path.push(format!("{}:nth-child({place})", tag_of(&element)?));
    }
    path.reverse();
    Some(format!(
        "{}{}{own}",
        path.join(" > "),
        if is_parent { " > " } else { " " }
    ))
}

fn has_anything(element: &NodeRef) -> bool {
    element
        .descendants_it()
        .take(200)
        .any(|it| it.is_nonempty_text() || it.has_name("img"))
}
