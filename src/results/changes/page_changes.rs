//! Tells which pages were added, changed or removed, and has their files kept up to date. A job with rows
//! has its pages compared too, for their files, but its news is of the rows alone.

use super::folder::Folder;
use super::index::{Digest, Index};
use super::page::Page;
use super::pairing::{Fate, pair};
use super::state::StateWriter;
use super::subject::Subject;
use super::{Change, News};
use crate::base::json::OrderedObject;
use similar::TextDiff;
use std::io;
use std::time::Duration;

/// After this, a diff is still right, but may not be the shortest.
const TIME_FOR_DIFF: Duration = Duration::from_secs(2);

pub struct PageChanges<'a> {
    pub subject: &'a Subject,
    pub old: &'a mut Index,
    pub new: &'a mut Index,
    pub has_gaps: bool,
    pub folder: Option<Folder>,
}

impl PageChanges<'_> {
    /// `is_removed` says by its key whether a page that was not found is known to be gone.
    pub fn write(
        mut self,
        is_removed: impl Fn(&Digest) -> bool,
        news: &mut News,
        state: &mut StateWriter,
    ) -> io::Result<()> {
        let pairing = pair(&self.old.pages, &self.new.pages);
        let (removed, kept): (Vec<_>, Vec<_>) = pairing
            .unfound()
            .partition(|&it| is_removed(&self.old.pages[it].key));
        // The files of removed pages go first, since a page that has moved may need one of their names.
        for number in 0..self.old.pages.len() {
            let page = self.old_page(number)?;
            match &mut self.folder {
                Some(folder) if removed.binary_search(&number).is_ok() => {
                    folder.delete(&page.files)?
                }
                Some(folder) => folder.reserve(&page.files),
                None => break,
            }
        }
        for (number, fate) in pairing.fates.into_iter().enumerate() {
            if let Some(page) = self.take_in(number, fate, news)? {
                state.add(&serde_json::to_string(&page)?)?;
            }
        }
        for number in kept {
            state.add(&self.old.lines.read(self.old.pages[number].span)?)?;
        }
        for number in removed {
            let url = self.old_page(number)?.url;
            self.tell(news, Change::Removed, &url, None, "{}")?;
        }
        Ok(())
    }

    /// Returns the page as the next state has it.
    fn take_in(&mut self, number: usize, fate: Fate, news: &mut News) -> io::Result<Option<Page>> {
        let (change, earlier) = match fate {
            Fate::Ignored => return Ok(None),
            Fate::Added => (Some(Change::Added), None),
            Fate::Changed(earlier) => (
                Some(Change::Changed),
                Some(self.old_page(earlier as usize)?),
            ),
            Fate::Same(earlier) => (None, Some(self.old_page(earlier as usize)?)),
        };
        let lacks_files = |earlier: &Page| {
            self.folder
                .as_ref()
                .is_some_and(|folder| !folder.has_files_of(earlier))
        };
        if change.is_none() && !earlier.as_ref().is_some_and(lacks_files) {
            return Ok(earlier);
        }
        let mut item = self.new.lines.read(self.new.pages[number].span)?;
        let mut page = Page::of(&OrderedObject::parse(&item)?, self.subject);
        if self.has_gaps
            && earlier
                .as_ref()
                .is_some_and(|earlier| page.has_less_than(earlier))
        {
            return Ok(earlier);
        }
        let diff = earlier.as_ref().and_then(|earlier| diff(earlier, &page));
        page.files = earlier.map(|earlier| earlier.files).unwrap_or_default();
        if let Some(folder) = &mut self.folder {
            item = folder.save(&item, &mut page)?;
        }
        if let Some(change) = change {
            self.tell(news, change, &page.url, diff, &item)?;
        }
        Ok(Some(page))
    }

    fn tell(
        &self,
        news: &mut News,
        change: Change,
        url: &str,
        diff: Option<String>,
        item: &str,
    ) -> io::Result<()> {
        if self.subject.fields.is_some() {
            return Ok(());
        }
        let mut told = OrderedObject::default();
        told.push("change", &change)?;
        told.push("url", &url)?;
        if let Some(diff) = diff {
            told.push("diff", &diff)?;
        }
        for (name, value) in OrderedObject::parse(item)?
            .iter()
            .filter(|(name, _)| *name != "url")
        {
            told.push(name, &value)?;
        }
        news.add(&told)
    }

    fn old_page(&mut self, number: usize) -> io::Result<Page> {
        Page::at(self.old.pages[number].span, &mut self.old.lines)
    }
}

/// `None` if their Markdown is the same.
fn diff(earlier: &Page, page: &Page) -> Option<String> {
    let [before, now] = [earlier, page].map(|it| it.markdown.as_deref().unwrap_or_default());
    if before == now {
        return None;
    }
    let [before, now] =
        [before, now].map(|text| String::from_iter(text.lines().flat_map(|line| [line, "\n"])));
    let lines = TextDiff::configure()
        .timeout(TIME_FOR_DIFF)
        .diff_lines(&before, &now);
    Some(lines.unified_diff().header("before", "now").to_string())
}
