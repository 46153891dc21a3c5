//! Reads a page between its clicks and scrolls, since each may take away what the page showed before.
//! Putting those views together is left to `read`.

use super::clock::PageTime;
use super::devtools::CallError;
use super::settle::Digest;
use super::tab::Tab;
use super::{PageContext, shown};
use crate::read::{Extract, Motion, Recipe, Views};

pub struct ViewCollector<'a> {
    /// What is gathered: the rows of elements, and the links.
    recipe: Recipe,
    context: &'a PageContext<'a>,
    views: Option<Views>,
    last_digest: Option<Digest>,
}

impl<'a> ViewCollector<'a> {
    /// `None` if the recipe reads nothing of a page's elements.
    pub fn new(recipe: &Recipe, context: &'a PageContext<'a>) -> Option<ViewCollector<'a>> {
        let gathered = Recipe {
            rows: recipe.rows.clone().filter(|rows| rows.dataset().is_none()),
            follow: recipe.follow.clone(),
            extract: Vec::from_iter(recipe.has(Extract::Links).then_some(Extract::Links)),
            ..Recipe::default()
        };
        recipe.uses_elements().then_some(ViewCollector {
            recipe: gathered,
            context,
            views: None,
            last_digest: None,
        })
    }

    /// Reads what the page shows after `motion`, and says whether that adds anything. Without rows to
    /// go by, any change counts.
    pub fn take(
        &mut self,
        tab: &mut Tab,
        motion: Motion,
        end: PageTime,
    ) -> Result<bool, CallError> {
        let digest = Digest::take(tab, end)?;
        let has_changed = self.last_digest.replace(digest) != Some(digest);
        // A long page is scrolled a screen at a time, and mostly stays as it is.
        if !has_changed && motion == Motion::Scroll {
            return Ok(false);
        }
        let reading = shown::read_now(tab, &self.recipe, self.context, end)?;
        let has_rows = reading.row_count() > 0;
        let has_added = self.views.get_or_insert_default().add(reading, motion);
        Ok(has_added || (has_changed && !has_rows))
    }

    /// Whether the page shows something else than when it was last read.
    pub fn has_changed(&self, tab: &mut Tab, end: PageTime) -> Result<bool, CallError> {
        Ok(self.last_digest != Some(Digest::take(tab, end)?))
    }

    pub fn is_full(&self) -> bool {
        self.views.as_ref().is_some_and(Views::is_full)
    }

    pub fn finish(self) -> Option<Views> {
        self.views
    }
}
