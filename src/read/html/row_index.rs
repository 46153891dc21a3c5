//! Finds the few elements of a row that a field's selector can match. Without it, each field is held
//! against each element, and a row of a thousand cells with a thousand fields costs a million matches.
//! Whether a candidate does match is left to the selector itself.

use super::page::attribute;
use dom_query::NodeRef;
use regex::Regex;
use std::collections::HashMap;
use std::sync::LazyLock;

/// Something that an element must have for a selector to match it. Names are in lower case, which can
/// only add candidates.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Key {
    Class(String),
    Id(String),
    /// Its place among its parent's elements, from 1.
    Position(usize),
}

/// The elements inside a row by each of their keys, in document order.
pub struct RowIndex<'a>(HashMap<Key, Vec<NodeRef<'a>>>);

impl Key {
    /// The key of a selector that ends in `.class`, `#id` or `:nth-child(N)`, and is no list.
    pub fn of_selector(css: &str) -> Option<Key> {
        static ENDING: LazyLock<Option<Regex>> = LazyLock::new(|| {
            Regex::new(r#"^[^,\\"'/]*(?:\.([\w-]+)|#([\w-]+)|:nth-child\((\d+)\))$"#).ok()
        });
        // CSS closes brackets that are left open, and what is inside one says nothing of the element.
        if css.matches(['(', '[']).count() != css.matches([')', ']']).count() {
            return None;
        }
        let found = ENDING.as_ref()?.captures(css.trim())?;
        Some(match (found.get(1), found.get(2)) {
            (Some(class), _) => Key::Class(class.as_str().to_ascii_lowercase()),
            (_, Some(id)) => Key::Id(id.as_str().to_ascii_lowercase()),
            _ => Key::Position(found.get(3)?.as_str().parse().ok()?),
        })
    }
}

impl<'a> RowIndex<'a> {
    pub fn of(row: NodeRef<'a>) -> RowIndex<'a> {
        let mut index: HashMap<Key, Vec<NodeRef>> = HashMap::new();
        let mut children_seen = HashMap::new();
        for element in row.descendants_it().filter(NodeRef::is_element) {
            let position = children_seen
                .entry(element.parent().map(|it| it.id))
                .or_insert(0);
            *position += 1;
            let mut keys = vec![Key::Position(*position)];
            keys.extend(attribute(&element, "id").map(|id| Key::Id(str::to_ascii_lowercase(&id))));
            if let Some(classes) = attribute(&element, "class") {
                let names = classes.split_ascii_whitespace();
                keys.extend(names.map(|name| Key::Class(name.to_ascii_lowercase())));
            }
            for key in keys {
                let elements = index.entry(key).or_default();
                // An element may name a class twice.
                if elements.last().is_none_or(|last| last.id != element.id) {
                    elements.push(element);
                }
            }
        }
        RowIndex(index)
    }

    pub fn candidates(&self, key: &Key) -> impl Iterator<Item = NodeRef<'a>> {
        self.0.get(key).into_iter().flatten().copied()
    }
}

#[cfg(test)]
mod tests {
    use super::super::{Page, Selector};
    use super::*;

    #[test]
    fn the_index_changes_no_selectors_matches() {
        let page = Page::example(
            "<ul id=U><li class='a a B'>1<i class=b>2</i><i id=x>3</i><li class=b data-n=x.b>4</ul>",
        );
        let index = RowIndex::of(page.root());
        let mut indexed = 0;
        for css in [
            ".a",
            ".b",
            ".B",
            "li > i.b",
            "#x",
            "ul#U",
            "i:nth-child(2)",
            "li:not(.a).b",
            "li:not(.a)",
            "li:not(.a",
            ".a, #x",
            "[data-n='x.b']",
            ".a i",
            "li:nth-child(2n)",
            ".none",
        ] {
            let selector = Selector::parse(css).unwrap();
            let Some(key) = Key::of_selector(css) else {
                continue;
            };
            indexed += 1;
            let ids = |found: Vec<NodeRef>| found.iter().map(|it| it.id).collect::<Vec<_>>();
            let all = page.select(page.root(), &selector, usize::MAX).unwrap();
            let few = page.select_among(page.root(), index.candidates(&key), &selector, usize::MAX);
            assert_eq!(ids(few.unwrap()), ids(all), "{css}");
        }
        assert_eq!(indexed, 9);
    }
}
