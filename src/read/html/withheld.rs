//! Pages that show next to nothing until a script has run. Some keep their content in `noscript`,
//! and some send it hidden, for the script to show.

use super::page::{Edge, Error, Page, name_of, walk};
use super::text::with_text;
use super::visibility::{is_hidden, is_unseen};
use dom_query::{NodeRef, local_name};

/// A page with no more characters than this has no content of its own.
const NEXT_TO_NOTHING: usize = 200;
/// A notice that asks for scripts is no longer than this.
const MAX_NOTICE_BYTES: usize = 500;

impl Page {
    /// Whether it shows more than next to nothing, its navigation aside.
    pub fn has_content(&self) -> Result<bool, Error> {
        let mut chars = 0;
        walk(self.root(), |edge| {
            self.step()?;
            let Edge::Enter(node) = edge else {
                return Ok(false);
            };
            chars += with_text(&node, |text| text.trim().chars().count()).unwrap_or(0);
            let is_navigation = matches!(
                name_of(&node),
                Some(local_name!("nav") | local_name!("header") | local_name!("footer"))
            );
            Ok(chars <= NEXT_TO_NOTHING && !is_navigation && !is_unseen(&node))
        })?;
        Ok(chars > NEXT_TO_NOTHING)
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
