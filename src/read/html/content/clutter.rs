//! What an element's tag, role, class and id say of it. Whether to believe them is left to `content`.

use crate::read::html::page::{attribute, has_class};
use crate::read::html::text::heading_level;
use dom_query::{LocalName, NodeRef, local_name};

/// From the weakest claim to the strongest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Clutter {
    /// It is for one size of screen, and may repeat what stands elsewhere for another.
    Variant,
    /// Its name is that of a row of links or buttons. Sites also give such names to parts of a text.
    Links,
    /// What others have written below the content, and who they are. In a thread, that is the content.
    Comments,
    /// It stands beside the content: a sidebar, an advertisement, a "related" strip.
    Beside,
    /// It stands around every page of the site: navigation, banner, footer, notices and controls.
    Frame,
    /// It is a word for screen readers or for editors, and no part of the sentence that it stands in.
    Hint,
}

const FRAME_ROLES: [&str; 11] = [
    "alertdialog",
    "banner",
    "complementary",
    "contentinfo",
    "dialog",
    "menu",
    "menubar",
    "navigation",
    "search",
    "toolbar",
    "tooltip",
];
const HINT_CLASSES: [&str; 4] = [
    "sr-only",
    "visually-hidden",
    "visuallyhidden",
    "screen-reader-text",
];

/// Inside an article or a section, a `header`, `footer` or `aside` belongs to that, and not to the site.
pub fn of(element: &NodeRef, name: &LocalName, is_in_section: bool) -> Option<Clutter> {
    let class = attribute(element, "class").unwrap_or_default();
    if has_class(&class, &HINT_CLASSES) && *name != local_name!("h1") {
        return Some(Clutter::Hint);
    }
    if attribute(element, "role").is_some_and(|role| FRAME_ROLES.contains(&&*role)) {
        return Some(Clutter::Frame);
    }
    // Headings and sections get their ids, and even their classes, from their titles.
    if heading_level(name).is_some()
        || *name == local_name!("main")
        || has_class(&class, &["section", "admonition"])
    {
        return None;
    }
    let has_own_id = matches!(
        *name,
        local_name!("div") | local_name!("ul") | local_name!("ol") | local_name!("form")
    );
    let id = attribute(element, "id")
        .filter(|_| has_own_id)
        .unwrap_or_default();
    let names = class.split_ascii_whitespace().chain([&*id]);
    let by_name = names.filter_map(of_name).max().map(|claim| match claim {
        // A bakery's cookies are content.
        Clutter::Frame if is_in_section => Clutter::Beside,
        claim => claim,
    });
    by_name.max(of_tag(element, name, is_in_section))
}

fn of_tag(element: &NodeRef, name: &LocalName, is_in_section: bool) -> Option<Clutter> {
    match *name {
        local_name!("nav") | local_name!("dialog") | local_name!("svg") => Some(Clutter::Frame),
        local_name!("select") => Some(Clutter::Frame),
        // Such a button is the question above an answer, or the title of a tab.
        local_name!("button")
            if element.has_attr("aria-expanded") || element.has_attr("aria-selected") =>
        {
            None
        }
        local_name!("button") => Some(Clutter::Links),
        local_name!("header") | local_name!("footer") if !is_in_section => Some(Clutter::Frame),
        local_name!("aside") if !is_in_section => Some(Clutter::Beside),
        local_name!("aside") | local_name!("footer") => Some(Clutter::Links),
        _ => None,
    }
}

/// For one class, or an id. Its words are set apart by signs or by capitals, as in `siteFooter_a1`.
fn of_name(name: &str) -> Option<Clutter> {
    let mut claim = (name == "d-none").then_some(Clutter::Variant);
    for word in words(name) {
        match word.as_str() {
            // What follows is something that the element has or is filed under, as in `has-sidebar`.
            "has" | "with" | "no" | "is" | "tag" | "category" | "overflow" => break,
            // A card has a footer of its own, with its price or its date.
            "card" => break,
            word => claim = claim.max(of_word(word)),
        }
    }
    // A class such as `md:hidden` or `top-[--nav-height]` is a style, and no name.
    claim.filter(|claim| *claim == Clutter::Variant || !name.contains([':', '[']))
}

fn of_word(word: &str) -> Option<Clutter> {
    Some(match word {
        "editsection" => Clutter::Hint,
        "footer" | "cookie" | "cookies" | "consent" => Clutter::Frame,
        "sidebar" | "modal" | "popup" | "related" | "newsletter" | "subscribe" | "ad" | "ads"
        | "advertisement" | "recent" | "recommended" | "recommendations" | "trending"
        | "popular" | "feedback" | "signup" | "signature" | "disclaimer" => Clutter::Beside,
        "comment" | "comments" | "commentlist" | "reviews" | "author" | "bio" => Clutter::Comments,
        "nav" | "navbar" | "navigation" | "menu" | "breadcrumb" | "breadcrumbs" | "pagination"
        | "share" | "sharing" | "social" | "filter" | "filters" | "actions" | "toolbar" | "btn"
        | "button" | "buttons" => Clutter::Links,
        "mobile" | "desktop" | "hidden" | "hide" | "clone" | "cloned" | "duplicate" => {
            Clutter::Variant
        }
        _ => return None,
    })
}

fn words(name: &str) -> impl Iterator<Item = String> {
    let continues_word = |before: &u8, next: &u8| {
        let starts_word = before.is_ascii_lowercase() && next.is_ascii_uppercase();
        before.is_ascii_alphanumeric() && next.is_ascii_alphanumeric() && !starts_word
    };
    let words = name
        .as_bytes()
        .chunk_by(continues_word)
        .filter(|word| word.len() > 1);
    words.map(|word| String::from_utf8_lossy(word).to_ascii_lowercase())
}
