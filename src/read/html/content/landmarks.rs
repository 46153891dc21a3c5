//! What a page says of itself: where its headline and its `main` are, and what kind of page it is.

use super::outline::Outline;
use crate::read::html::page::{Error, Page, attribute};
use dom_query::local_name;

/// A `main` with less text than this stands around a logo or a dialog.
const MIN_MAIN: usize = 200;
const THREAD_TYPES: [&str; 2] = ["DiscussionForumPosting", "QAPage"];
const THREAD_PATHS: [&str; 8] = [
    "comments",
    "discussion",
    "discussions",
    "forum",
    "forums",
    "issues",
    "questions",
    "threads",
];
const DOCUMENTATION_PATHS: [&str; 6] =
    ["api", "doc", "docs", "documentation", "manual", "reference"];

/// The places are those of parts in the outline.
pub struct Landmarks {
    pub headline: Option<usize>,
    pub main: Option<usize>,
    /// The `article` around the headline.
    pub article: Option<usize>,
    pub is_thread: bool,
    pub is_documentation: bool,
}

impl Page {
    pub(super) fn landmarks(&self, outline: &Outline) -> Result<Landmarks, Error> {
        let parts = &outline.parts;
        let headline = self
            .headline()?
            .and_then(|it| parts.iter().position(|part| part.node.id == it.id));
        let mains =
            (0..parts.len()).filter(|&it| parts[it].is_main() && parts[it].total.text >= MIN_MAIN);
        let is_article = |index: &usize| parts[*index].name == local_name!("article");
        Ok(Landmarks {
            headline,
            main: mains.max_by_key(|&it| parts[it].total.text),
            article: headline.and_then(|it| outline.ancestors(it).find(is_article)),
            is_thread: self.url_has_word(&THREAD_PATHS) || self.declares_thread(),
            is_documentation: self.url_has_word(&DOCUMENTATION_PATHS)
                || self.looks_like_documentation(outline),
        })
    }

    fn url_has_word(&self, words: &[&str]) -> bool {
        let subdomain = self.url.host_str().and_then(|host| host.split('.').next());
        let mut names = self.url.path().split('/').chain(subdomain);
        names.any(|name| words.contains(&name))
    }

    /// In JSON-LD or in microdata.
    fn declares_thread(&self) -> bool {
        let names_thread = |text: &str| THREAD_TYPES.iter().any(|kind| text.contains(kind));
        let mut item_types = self
            .all_elements()
            .filter_map(|it| attribute(&it, "itemtype"));
        self.json_ld_scripts().any(|script| names_thread(&script))
            || item_types.any(|it| names_thread(&it))
    }

    /// Manuals have code blocks, or put a link to itself beside each heading.
    fn looks_like_documentation(&self, outline: &Outline) -> bool {
        outline.parts.iter().any(|part| {
            let is_in_heading = outline.parts[part.block].own.headings > 0;
            let is_permalink =
                || attribute(&part.node, "href").is_some_and(|it| it.starts_with('#'));
            part.name == local_name!("pre")
                || (is_in_heading && part.total.text < 4 && is_permalink())
        })
    }
}

impl Landmarks {
    /// Whether the headline or the `main` is the part, or is inside it.
    pub fn is_inside(&self, outline: &Outline, index: usize) -> bool {
        let mut landmarks = [self.headline, self.main].into_iter().flatten();
        landmarks.any(|landmark| outline.holds(index, landmark))
    }
}
