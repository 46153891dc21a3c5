//! Finds the link to a list's next page, and a selector that also finds it on that page. A link's place or
//! its number would not: the page after 2 is not 2.

use super::names::{anchors_of, names_of, quoted, with_attribute};
use crate::read::html::page::{Error, Page, attribute};
use crate::read::html::text::with_text;
use crate::read::normalized;
use crate::rules::policy::Host;
use dom_query::{NodeRef, local_name};
use url::Url;

const NEXT_WORDS: [&str; 13] = [
    "next",
    "older",
    "weiter",
    "nächste",
    "suivant",
    "suivante",
    "siguiente",
    "successiva",
    "próxima",
    "volgende",
    "далее",
    "次へ",
    "下一页",
];
/// These also stand on links to an article, so they count only if the address is that of a further page.
const WEAK_TEXTS: [&str; 9] = [
    ">",
    "›",
    "»",
    "→",
    ">>",
    "more",
    "load more",
    "show more",
    "view more",
];
/// The pager's own number for the page that is shown.
const CURRENT: [&str; 4] = ["[aria-current]", ".current", ".active", ".selected"];
const RANK_OF_REL: u8 = 4;
const MAX_CANDIDATES: usize = 10;

impl Page {
    pub(super) fn next_link(&self) -> Result<Option<String>, Error> {
        let mut candidates = Vec::new();
        for link in self.elements_among([local_name!("a"), local_name!("link")]) {
            self.step()?;
            let rank = rank_of(&link);
            if let Some(url) = self.target_of(&link, rank > 0)? {
                candidates.push((std::cmp::Reverse(rank), link, url));
            }
        }
        candidates.sort_by_key(|(rank, ..)| *rank);
        for (rank, link, url) in candidates.into_iter().take(MAX_CANDIDATES) {
            // A manual's or a blog's "next" leads to one more text, and is marked with `rel` at least.
            if rank.0 < RANK_OF_REL && !self.is_further_page(&url) {
                continue;
            }
            for selector in selectors_of(&link) {
                if self.sole_target_of(&selector)?.as_ref() == Some(&url) {
                    return Ok(Some(selector));
                }
            }
        }
        for current in CURRENT {
            for selector in [
                format!("{current} + a"),
                format!("{current} + li > a"),
                format!("li:has(> {current}) + li > a"),
            ] {
                let is_number = |link: &NodeRef| link.text().trim().parse::<u32>().is_ok();
                let has_numbers = self.matches_of(&selector)?.iter().all(is_number);
                if has_numbers
                    && self
                        .sole_target_of(&selector)?
                        .is_some_and(|url| self.is_further_page(&url))
                {
                    return Ok(Some(selector));
                }
            }
        }
        Ok(None)
    }

    /// `None` unless the link is wanted, and leads to another page of this site.
    fn target_of(&self, link: &NodeRef, is_wanted: bool) -> Result<Option<Url>, Error> {
        let Some(href) =
            attribute(link, "href").filter(|href| is_wanted && !href.trim().is_empty())
        else {
            return Ok(None);
        };
        let url = self.resolve(&href)?;
        Ok(url.filter(|url| Host::of(url).is_some() && normalized(url) != normalized(&self.url)))
    }

    /// Where all of a selector's matches lead, if that is one page.
    fn sole_target_of(&self, selector: &str) -> Result<Option<Url>, Error> {
        let mut targets = Vec::new();
        for link in self.matches_of(selector)?.iter().take(MAX_CANDIDATES) {
            targets.push(self.target_of(link, true)?);
        }
        targets.dedup();
        Ok(targets.pop().filter(|_| targets.is_empty()).flatten())
    }

    /// Whether an address is this page's with another query, or ends in a small number.
    fn is_further_page(&self, url: &Url) -> bool {
        let is_small_number = |word: &str| word.len() < 5 && word.parse::<u32>().is_ok();
        let last_segment = url
            .path()
            .trim_end_matches('/')
            .rsplit('/')
            .next()
            .unwrap_or("");
        let mut words = last_segment
            .split(['-', '_', '.', '='])
            .flat_map(|it| [it, it.trim_start_matches("page")]);
        let has_query = url.query().is_some_and(|query| {
            url.path() == self.url.path() || query.contains(|c: char| c.is_ascii_digit())
        });
        has_query || (last_segment.len() < 20 && words.any(is_small_number))
    }
}

/// How surely an element says that it leads to the next page, from 0 to 5.
fn rank_of(link: &NodeRef) -> u8 {
    let says_next = |text: &str| words_of(text).any(|word| NEXT_WORDS.contains(&word.as_str()));
    let has = |node: &NodeRef, name| {
        attribute(node, name).is_some_and(|value| value.len() < 200 && says_next(&value))
    };
    let text = short_text_of(link).to_lowercase();
    let has_class = has(link, "class") || link.parent().is_some_and(|parent| has(&parent, "class"));
    let is_weak =
        WEAK_TEXTS.contains(&text.as_str()) || (text.starts_with("more ") && text.len() < 15);
    match (link.has_name("a"), has(link, "rel")) {
        (true, true) => 5,
        (false, true) => RANK_OF_REL,
        (false, false) => 0,
        _ if says_next(&text) || has(link, "aria-label") || has(link, "title") => 3,
        _ if has_class => 2,
        _ => u8::from(is_weak),
    }
}

/// Empty for a link with more text than a button has.
fn short_text_of(link: &NodeRef) -> String {
    let texts = link
        .descendants_it()
        .take(20)
        .filter_map(|it| with_text(&it, |text| text.trim().to_owned()));
    let text = texts
        .filter(|text| !text.is_empty())
        .collect::<Vec<_>>()
        .join(" ");
    if text.len() < 40 { text } else { String::new() }
}

fn words_of(text: &str) -> impl Iterator<Item = String> {
    text.split(|c: char| !c.is_alphabetic())
        .map(str::to_lowercase)
}

/// The most lasting first.
fn selectors_of(link: &NodeRef) -> Vec<String> {
    let tag = if link.has_name("a") { "a" } else { "link" };
    let is_of_next = |name: &String| {
        NEXT_WORDS
            .iter()
            .any(|word| name.to_lowercase().contains(word))
    };
    let attributes = ["rel", "aria-label", "title"]
        .iter()
        .filter_map(|name| with_attribute(link, name));
    // A label such as "Next page, page 2" changes from page to page.
    let lasting = attributes.filter(|it| !it.contains(|c: char| c.is_ascii_digit()));
    let mut selectors: Vec<_> = lasting
        .chain(names_of(link))
        .filter(is_of_next)
        .map(|name| format!("{tag}{name}"))
        .collect();
    let of_parent = link
        .parent()
        .map(|parent| names_of(&parent))
        .unwrap_or_default();
    selectors.extend(
        of_parent
            .into_iter()
            .filter(is_of_next)
            .map(|name| format!("{name} > a")),
    );
    let texts = link
        .descendants_it()
        .take(20)
        .filter_map(|it| with_text(&it, |text| quoted(text.trim()))?);
    selectors.extend(
        texts
            .filter(|it| !it.contains(|c: char| c.is_ascii_digit()))
            .map(|text| format!("a:contains({text})")),
    );
    selectors
        .extend(with_attribute(link, "aria-label").and(Some("a[aria-label*=next i]".to_owned())));
    let around = link
        .ancestors_it(Some(4))
        .filter_map(|it| anchors_of(&it).into_iter().next());
    let scoped: Vec<_> = around
        .flat_map(|anchor| selectors.iter().map(move |it| format!("{anchor} {it}")))
        .collect();
    [selectors, scoped].concat()
}
