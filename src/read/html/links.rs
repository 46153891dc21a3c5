//! A page's links: all of them, or those that a crawl follows.

use super::Selector;
use super::page::{Edge, Error, Page, attribute, name_of, walk};
use crate::base::gaps::Search;
use crate::read::directives;
use crate::read::recipe::Follow;
use crate::rules::route;
use dom_query::{LocalName, NodeRef, local_name};
use html5ever::tendril::StrTendril;
use std::collections::HashSet;
use url::Url;

const LINKS: [LocalName; 3] = [local_name!("a"), local_name!("area"), local_name!("frame")];
/// A page that waits longer before it refreshes is meant to be read, or ends a session.
const MAX_REFRESH_SECONDS: u32 = 15;

impl Page {
    /// Its http and https links: absolute, once each, in document order. Of a fragment, only a
    /// rendered page's route stays.
    pub fn links(&self) -> Result<Vec<Url>, Error> {
        let written = self.elements_among(LINKS).filter_map(|node| link_of(&node));
        self.resolve_all(self.refresh_link().into_iter().chain(written))
    }

    pub fn has_links(&self) -> bool {
        self.elements_among(LINKS)
            .any(|node| link_of(&node).is_some())
            || self.refresh_link().is_some()
    }

    /// Where the page leads, if it has no content and refreshes at once.
    pub fn only_refreshes_to(&self) -> Result<Option<Url>, Error> {
        match self.refresh() {
            Some((seconds, target)) if seconds <= MAX_REFRESH_SECONDS && !self.has_content()? => {
                Ok(self.resolve_all([target].into_iter())?.pop())
            }
            _ => Ok(None),
        }
    }

    fn refresh_link(&self) -> Option<StrTendril> {
        self.refresh().map(|(_, target)| target)
    }

    /// The wait and the target of its `Refresh` header, or else of its first such `<meta>`.
    fn refresh(&self) -> Option<(u32, StrTendril)> {
        let is_refresh = |meta: &NodeRef| {
            attribute(meta, "http-equiv")
                .is_some_and(|it| it.trim().eq_ignore_ascii_case("refresh"))
        };
        let in_meta = || {
            attribute(
                &self.elements(local_name!("meta")).find(is_refresh)?,
                "content",
            )
        };
        let written = self
            .refresh_header
            .as_deref()
            .map(StrTendril::from)
            .or_else(in_meta)?;
        directives::refresh(&written).map(|(seconds, target)| (seconds, target.into()))
    }

    /// In the form of [`Page::links`]. Whether each selector led to a link is added to `searches`. What
    /// the page's robots `<meta>` says is left to the caller.
    pub fn links_to_follow(
        &self,
        follow: &Follow,
        searches: &mut Vec<(Search, bool)>,
    ) -> Result<Vec<Url>, Error> {
        match follow {
            Follow::Nothing => Ok(Vec::new()),
            Follow::Everything => {
                let wanted = |node: NodeRef| link_of(&node).filter(|_| !is_nofollow(&node));
                let written = self.elements_among(LINKS).filter_map(wanted);
                self.resolve_all(self.refresh_link().into_iter().chain(written))
            }
            Follow::Matches(selectors) => {
                self.resolve_all(self.links_of_matches(selectors, searches)?.into_iter())
            }
        }
    }

    /// Whether a `<meta>` that speaks to all robots, or to us, says not to follow the page's links.
    pub fn is_nofollow(&self) -> bool {
        let metas = self.elements(local_name!("meta")).filter(is_for_us);
        let mut contents = metas.filter_map(|meta| attribute(&meta, "content"));
        contents.any(|content| directives::says_nofollow(&content))
    }

    fn links_of_matches(
        &self,
        selectors: &[Selector],
        searches: &mut Vec<(Search, bool)>,
    ) -> Result<Vec<StrTendril>, Error> {
        let mut matches = HashSet::new();
        for selector in selectors {
            let found = self.select(self.root(), selector, usize::MAX)?;
            let search = Search::Follow(selector.as_str().to_owned());
            searches.push((search, found.iter().any(holds_link)));
            matches.extend(found.iter().map(|element| element.id));
        }
        let mut links = Vec::new();
        let mut open_matches = 0;
        walk(self.root(), |edge| {
            match edge {
                Edge::Enter(node) if matches.contains(&node.id) => {
                    open_matches += 1;
                    links.extend(attribute(&node, "href").or_else(|| attribute(&node, "src")));
                }
                Edge::Enter(node) if open_matches > 0 => links.extend(link_of(&node)),
                Edge::Leave(node) if matches.contains(&node.id) => open_matches -= 1,
                Edge::Enter(_) | Edge::Leave(_) => {}
            }
            Ok(true)
        })?;
        Ok(links)
    }

    fn resolve_all(&self, written: impl Iterator<Item = StrTendril>) -> Result<Vec<Url>, Error> {
        // Most links of a long page differ only in their fragment, and resolving is what costs.
        let mut seen_written = HashSet::new();
        let mut seen = HashSet::new();
        let mut links = Vec::new();
        for href in written {
            self.step()?;
            self.count_output(href.len())?;
            // With its `#`, or else a space before that would be trimmed.
            let without_fragment = href.split_inclusive('#').next().unwrap_or_default();
            let fragment = href[without_fragment.len()..].trim_end();
            let route = route::in_fragment(fragment).filter(|_| self.is_rendered);
            if route.is_none() {
                if seen_written.contains(without_fragment) {
                    continue;
                }
                seen_written.insert(without_fragment.to_owned());
            }
            let Some(mut url) = self.resolve(without_fragment)? else {
                continue;
            };
            url.set_fragment(route.as_deref());
            if matches!(url.scheme(), "http" | "https") && seen.insert(url.clone()) {
                links.push(url);
            }
        }
        Ok(links)
    }
}

/// A "next" button that a script works is a match, but gives nothing to follow.
fn holds_link(element: &NodeRef) -> bool {
    let mut inside = element.descendants_it();
    element.has_attr("href") || element.has_attr("src") || inside.any(|it| link_of(&it).is_some())
}

fn link_of(node: &NodeRef) -> Option<StrTendril> {
    match name_of(node)? {
        local_name!("a") | local_name!("area") => attribute(node, "href"),
        local_name!("frame") => attribute(node, "src"),
        _ => None,
    }
}

fn is_for_us(meta: &NodeRef) -> bool {
    let name = attribute(meta, "name").map(|name| name.trim().to_ascii_lowercase());
    matches!(name.as_deref(), Some("robots" | "si-agent"))
}

fn is_nofollow(link: &NodeRef) -> bool {
    let rel = attribute(link, "rel").unwrap_or_default();
    let mut words = rel.split(|c: char| c.is_ascii_whitespace() || c == ',');
    words.any(|word| word.eq_ignore_ascii_case("nofollow"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn paths(links: Result<Vec<Url>, Error>) -> Vec<String> {
        let links = links.unwrap().into_iter();
        links
            .map(|url| url.as_str().replace("https://shop.example", ""))
            .collect()
    }

    #[test]
    fn links_are_absolute_and_come_once_in_document_order() {
        let page = Page::example(
            "<base href=/base/><a href=' b#1 '></a><map><area href=/a></map><a href=x/../b></a>\
             <a href=mailto:a@b.example></a><a rel='ugc NoFollow' href=/no></a><a href=http://[></a>\
             <ul><li><a href=/in></a><img src=/not></ul><img class=photo src=/photo>",
        );
        assert_eq!(paths(page.links()), ["/base/b", "/a", "/no", "/in"]);
        assert_eq!(
            paths(page.links_to_follow(&Follow::Everything, &mut Vec::new())),
            ["/base/b", "/a", "/in"]
        );
        let selectors = [".photo", "ul", "[rel]"].map(|text| Selector::parse(text).unwrap());
        let matched = page.links_to_follow(&Follow::Matches(selectors.into()), &mut Vec::new());
        assert_eq!(paths(matched), ["/no", "/in", "/photo"]);
    }

    #[test]
    fn a_query_is_written_in_the_page_s_encoding() {
        let page = Page::example("<a href=/é?é>").decoded_from(encoding_rs::WINDOWS_1252);
        assert_eq!(paths(page.links()), ["/%C3%A9?%E9"]);
    }

    #[test]
    fn a_refresh_and_a_frame_are_links() {
        let page = Page::example(
            "<meta http-equiv=Refresh content='0;url=/new'><frameset><frame src=/menu>",
        );
        assert_eq!(paths(page.links()), ["/new", "/menu"]);
        assert_eq!(page.only_refreshes_to().unwrap().unwrap().path(), "/new");
        let with_text = format!(
            "<meta http-equiv=refresh content='0;url=/new'>{}",
            "word ".repeat(50)
        );
        for html in [
            with_text.as_str(),
            "<meta http-equiv=refresh content='900;url=/logout'>",
        ] {
            assert_eq!(Page::example(html).only_refreshes_to().unwrap(), None);
        }
    }
}
