//! Pages that show next to nothing until a script has run. Some keep their content in `noscript`,
//! and some send it hidden, for the script to show.

use super::page::{Edge, Error, Page, attribute, name_of, walk};
use super::text::with_text;
use super::visibility::{is_hidden, is_unseen};
use crate::read::Scripting;
use dom_query::{NodeRef, local_name};

/// A page with no more characters than this has no content of its own.
const NEXT_TO_NOTHING: usize = 200;
/// A notice that asks for scripts is no longer than this.
const MAX_NOTICE_BYTES: usize = 500;

impl Page {
    /// Whether it shows more than next to nothing, its navigation aside.
    pub fn has_content(&self) -> Result<bool, Error> {
        let mut chars = 0;
        // Inside these, a `header` or a `footer` is that of a card, and not the site's.
        let mut open_articles = 0;
        walk(self.root(), |edge| {
            self.step()?;
            let (Edge::Enter(node) | Edge::Leave(node)) = &edge;
            let name = name_of(node);
            let is_article = matches!(name, Some(local_name!("article") | local_name!("main")));
            let Edge::Enter(node) = edge else {
                open_articles -= usize::from(is_article);
                return Ok(false);
            };
            open_articles += usize::from(is_article);
            chars += with_text(&node, |text| text.trim().chars().count()).unwrap_or(0);
            let is_navigation = match name {
                Some(local_name!("nav")) => true,
                Some(local_name!("header") | local_name!("footer")) => open_articles == 0,
                _ => false,
            };
            Ok(chars <= NEXT_TO_NOTHING && !is_navigation && !is_unseen(&node))
        })?;
        Ok(chars > NEXT_TO_NOTHING)
    }

    pub(super) fn scripting(&self) -> Result<Scripting, Error> {
        if !self.elements(local_name!("script")).any(|it| runs(&it)) {
            return Ok(Scripting::None);
        }
        Ok(match self.has_content()? {
            true => Scripting::BesideContent,
            false => Scripting::DrawsPage,
        })
    }

    pub(super) fn may_have_content_in_noscript(&self) -> Result<bool, Error> {
        let has_noscript = self.elements(local_name!("noscript")).next().is_some();
        Ok(has_noscript && !self.has_content()?)
    }

    /// Makes a plain block of each `noscript` that has something to say, and says whether one has.
    pub(super) fn show_noscript(&self) -> Result<bool, Error> {
        let mut has_shown = false;
        for noscript in self.elements(local_name!("noscript")) {
            let text = self.text_of(noscript)?;
            let is_notice =
                text.len() <= MAX_NOTICE_BYTES && text.to_lowercase().contains("script");
            if !text.is_empty() && !is_notice {
                noscript.rename("div");
                has_shown = true;
            }
        }
        Ok(has_shown)
    }

    /// A page whose only headline stands in a hidden block is waiting for a script to show that block,
    /// and the hidden ones beside it. That is so only if they hold more than all the rest.
    pub(super) fn show_withheld_content(&self) -> Result<(), Error> {
        let mut withheld = None;
        for headline in self.elements(local_name!("h1")) {
            self.check()?;
            let Some(outermost) = headline.ancestors_it(None).filter(is_hidden).last() else {
                return Ok(());
            };
            withheld = withheld.or(outermost.parent());
        }
        let Some(parent) = withheld else {
            return Ok(());
        };
        let blocks: Vec<NodeRef> = parent.children_it(false).filter(is_hidden).collect();
        let mut hidden_bytes = 0;
        for block in &blocks {
            hidden_bytes += self.text_of(*block)?.len();
        }
        if hidden_bytes > self.text_of(self.root())?.len().max(NEXT_TO_NOTHING) {
            blocks
                .iter()
                .for_each(|block| block.remove_attrs(&["hidden", "style"]));
        }
        Ok(())
    }
}

/// Whether a `script` is code, and not a block of data. Cloudflare's loader puts a prefix before the type.
fn runs(script: &NodeRef) -> bool {
    let kind = attribute(script, "type").map(|kind| kind.trim().to_ascii_lowercase());
    kind.is_none_or(|kind| {
        kind.is_empty()
            || ["javascript", "ecmascript", "module"]
                .iter()
                .any(|name| kind.contains(name))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_script_draws_a_page_that_shows_next_to_nothing_without_it() {
        let scripting = |html: &str| {
            let html = html.replace("TEXT", &"word ".repeat(50));
            let url = "http://shop.example/".parse().unwrap();
            let page = Page::parse(&html, &url, &Default::default()).unwrap();
            page.scripting().unwrap()
        };
        for (html, expected) in [
            ("<div id=app></div>", Scripting::None),
            (
                "<script type=application/ld+json>{}</script>",
                Scripting::None,
            ),
            ("<script type=module src=a></script>", Scripting::DrawsPage),
            (
                "<nav>TEXT</nav><footer>TEXT</footer><script></script>",
                Scripting::DrawsPage,
            ),
            (
                "<noscript>Turn on JavaScript.</noscript><script></script>",
                Scripting::DrawsPage,
            ),
            (
                "<body><noscript>TEXT</noscript><script></script>",
                Scripting::BesideContent,
            ),
            (
                "<article><header>TEXT</header></article><script></script>",
                Scripting::BesideContent,
            ),
        ] {
            assert_eq!(scripting(html), expected, "{html}");
        }
    }
}
