//! Whether a browser shows an element, as far as the markup alone says. Style sheets are not read.

use super::page::{attribute, name_of};
use dom_query::{NodeRef, local_name};
use html5ever::ns;

/// A toggle is a short label, so no more of its nodes than this are looked at.
const MAX_TOGGLE_NODES: usize = 30;

/// Whether nothing inside it is shown as text when the page has loaded.
pub fn is_unseen(node: &NodeRef) -> bool {
    holds_no_text(node) || is_hidden(node)
}

/// Whether a reader cannot get to see it by unfolding something either.
pub fn is_never_seen(node: &NodeRef) -> bool {
    holds_no_text(node) || (is_hidden(node) && !is_folded(node))
}

fn holds_no_text(node: &NodeRef) -> bool {
    let Some(name) = node.qual_name_ref() else {
        return false;
    };
    match name.local {
        // In a feed, a `head` or a `style` is data like any other.
        _ if name.ns == ns!() => false,
        local_name!("title") | local_name!("desc") | local_name!("metadata") => name.ns == ns!(svg),
        local_name!("script")
        | local_name!("style")
        | local_name!("template")
        | local_name!("noscript")
        | local_name!("head")
        | local_name!("iframe")
        | local_name!("noembed")
        | local_name!("noframes")
        | local_name!("datalist")
        // What these hold is for browsers that cannot play them.
        | local_name!("video")
        | local_name!("audio") => true,
        _ => false,
    }
}

pub fn is_hidden(node: &NodeRef) -> bool {
    // A page that hides all of itself does so only until a script has run.
    match name_of(node) {
        None | Some(local_name!("html") | local_name!("body")) => return false,
        Some(local_name!("dialog")) if !node.has_attr("open") => return true,
        Some(_) => {}
    }
    attribute(node, "hidden").is_some() || attribute(node, "style").is_some_and(|it| hides(&it))
}

/// Of two declarations of one property, the later counts.
fn hides(style: &str) -> bool {
    let has = |property: &str, hiding_value: &str| {
        let mut declarations = style.rsplit(';').filter_map(|it| it.split_once(':'));
        let last = declarations.find(|(name, _)| name.trim().eq_ignore_ascii_case(property));
        let value = last.and_then(|(_, value)| value.split('!').next());
        value.is_some_and(|value| value.trim().eq_ignore_ascii_case(hiding_value))
    };
    has("display", "none") || has("visibility", "hidden")
}

/// Whether a hidden element opens at a click or a search: a tab's panel, or an answer.
fn is_folded(node: &NodeRef) -> bool {
    let is =
        |name, value: &str| attribute(node, name).is_some_and(|it| it.eq_ignore_ascii_case(value));
    is("hidden", "until-found")
        || is("role", "tabpanel")
        || (is("role", "region") && node.has_attr("aria-labelledby"))
        || node.prev_element_sibling().is_some_and(is_question)
}

fn is_question(element: NodeRef) -> bool {
    let nodes: Vec<_> = element.descendants_it().take(MAX_TOGGLE_NODES).collect();
    let ends_a_question =
        |node: &NodeRef| node.is_text() && node.text().trim_end().ends_with(['?', '？']);
    nodes.len() < MAX_TOGGLE_NODES && nodes.iter().any(ends_a_question)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_last_word_on_display_or_visibility_hides() {
        for style in [
            "display:none",
            "a: b; DISPLAY : None !important;",
            "visibility: hidden",
        ] {
            assert!(hides(style), "{style}");
        }
        for style in [
            "display: none; display: flex",
            "--display: none",
            "overflow: hidden",
            "",
        ] {
            assert!(!hides(style), "{style}");
        }
    }
}
