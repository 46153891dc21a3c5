//! Puts the content that React streams where its script would. The server first sends a
//! `<template id="B:0">` and a fallback such as "Loading", and at the page's end the real content in
//! a `<div hidden id="S:0">`. A `<template id="P:1">` stands for a part of that which came later still.

use super::page::attribute;
use dom_query::{NodeData, NodeRef};
use std::collections::HashMap;

/// Where a proxy has stripped the comments, no end is found, and the fallback stays.
const MAX_FALLBACK_NODES: usize = 200;

/// `elements` are the page's, in document order. Returns whether anything was moved.
pub fn move_into_place<'a>(elements: impl Iterator<Item = NodeRef<'a>>) -> bool {
    let mut places = HashMap::new();
    let mut has_moved = false;
    for element in elements {
        let Some(id) = attribute(&element, "id") else {
            continue;
        };
        let Some((kind, number)) = id.rsplit_once(':') else {
            continue;
        };
        if kind.ends_with(['B', 'P']) && element.has_name("template") {
            places.insert(number.to_owned(), (element, kind.ends_with('B')));
        } else if kind.ends_with('S')
            && let Some((place, has_fallback)) = places.remove(number)
        {
            // A place comes before its content and is empty, so it cannot be inside that content.
            if has_fallback {
                remove_fallback(&place);
            }
            for child in element.children() {
                place.insert_before(&child);
            }
            has_moved = true;
        }
    }
    has_moved
}

/// The fallback ends at the comment `/$`, and may hold further such pairs of comments.
fn remove_fallback(place: &NodeRef) {
    let mut open_pairs = 1;
    let mut fallback = Vec::new();
    let following = std::iter::successors(place.next_sibling(), NodeRef::next_sibling);
    for node in following.take(MAX_FALLBACK_NODES) {
        node.query(|node| match &node.data {
            NodeData::Comment { contents } if contents.starts_with('$') => open_pairs += 1,
            NodeData::Comment { contents } if contents.starts_with("/$") => open_pairs -= 1,
            _ => {}
        });
        if open_pairs == 0 {
            return fallback.iter().for_each(NodeRef::remove_from_parent);
        }
        fallback.push(node);
    }
}

#[cfg(test)]
mod tests {
    use crate::read::html::Page;

    #[test]
    fn content_takes_the_place_of_its_fallback() {
        let page = Page::example(
            "<p>a</p><!--$?--><template id=B:0></template><!--$-->wait<!--/$-->ing<!--/$--><p>d</p>\
             <div hidden id=S:0><p>b</p><template id=P:1></template></div>\
             <div hidden id=S:1><p>c</p></div><div hidden id=S:2>never</div>",
        );
        assert_eq!(page.text_of(page.root()).unwrap(), "a b c d");
    }
}
