//! Finds the heading that a page shows as its own. The main content and the metadata both start there.

use super::page::{Error, Page, name_of};
use super::visibility::is_never_seen;
use dom_query::{NodeRef, local_name};

/// Some pages make an `h1` of every heading. The headline is among the first.
const MAX_CANDIDATES: usize = 20;
const MAX_WORDS: usize = 40;
/// What stands between a headline and the site's name in a title.
pub const SEPARATORS: [&str; 8] = [" | ", " - ", " – ", " — ", " · ", " • ", " :: ", " » "];

impl Page {
    /// The `h1` that is most like the page's title. Where that one is only the site's name, or there is
    /// none, an `h2` that repeats the title is the headline.
    pub(super) fn headline(&self) -> Result<Option<NodeRef<'_>>, Error> {
        let title = self.title()?.unwrap_or_default();
        let parts = SEPARATORS.iter().filter_map(|it| title.split_once(it));
        let first_part = parts
            .map(|(first, _)| first)
            .min_by_key(|it| it.len())
            .unwrap_or(&title);
        let mut best = None;
        for heading in self
            .elements_among([local_name!("h1"), local_name!("h2")])
            .take(MAX_CANDIDATES)
        {
            let text = self.text_of(heading)?;
            let likeness = share_in(&text, first_part).min(share_in(first_part, &text));
            let rank = match heading.has_name("h1") {
                true => (likeness > 50, true, likeness + share_in(&text, &title)),
                false if likeness >= 80 => (true, false, likeness),
                false => continue,
            };
            if !text.is_empty()
                && !is_the_site_s(&heading)
                && best.is_none_or(|(highest, _)| rank > highest)
            {
                best = Some((rank, heading));
            }
        }
        Ok(best.map(|(_, heading)| heading))
    }
}

/// How many percent of the words of `text` also stand in `other`.
pub fn share_in(text: &str, other: &str) -> usize {
    let (own, others) = (words(text), words(other));
    let shared = own.iter().filter(|word| others.contains(word)).count();
    (shared * 100).checked_div(own.len()).unwrap_or(0)
}

fn words(text: &str) -> Vec<String> {
    let words = text
        .split(|c: char| !c.is_alphanumeric())
        .filter(|word| !word.is_empty());
    words.take(MAX_WORDS).map(str::to_lowercase).collect()
}

/// Whether a heading is hidden, stands in the frame, or is the site's name that links to its front page.
fn is_the_site_s(heading: &NodeRef) -> bool {
    let is_frame = |node: NodeRef| {
        matches!(name_of(&node).as_deref(), Some("nav" | "footer" | "dialog"))
            || is_never_seen(&node)
    };
    let leads_home = |node: NodeRef| {
        let href = node.attr("href");
        href.is_some_and(|href| {
            &*href == "/"
                || url::Url::parse(&href).is_ok_and(|url| &url[url::Position::BeforePath..] == "/")
        })
    };
    is_never_seen(heading)
        || heading.ancestors_it(None).any(is_frame)
        || heading
            .descendants_it()
            .take(5)
            .chain(heading.parent())
            .any(leads_home)
}
