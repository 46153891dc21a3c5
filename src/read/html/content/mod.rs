//! Finds what a reader came for. One pass over the page makes its outline, and a few rules then drop
//! parts of that, in the order of [`Finder::find`]. Losing content is worse than keeping clutter, so
//! a name alone never drops the headline, a code block, a table or the bulk of the text.

mod clutter;
mod landmarks;
mod outline;

use super::page::{Error, Page};
use super::text::is_block;
use dom_query::local_name;
use landmarks::Landmarks;
use outline::Part;
use std::collections::HashMap;

pub use clutter::Clutter;
pub use outline::{Amount, Outline};

/// A page with less text than this keeps all but its frame and its links.
const SHORT_PAGE: usize = 300;
/// So much prose is a text in its own right, whatever the element around it is named.
const A_TEXT: usize = 300;
/// So much prose is an article, however many comments follow it.
const AN_ARTICLE: usize = 1000;
/// A card in a list has a name at least, and is no longer than an article.
const CARD_TEXT: std::ops::Range<usize> = 25..AN_ARTICLE;
/// Shorter texts are often repeated on purpose, as prices are.
const MIN_COPY: usize = 40;

struct Finder<'a> {
    outline: Outline<'a>,
    landmarks: Landmarks,
}

impl Page {
    /// The body's outline, with all but the main content dropped. `None` if there is no body.
    pub(super) fn main_content(&self) -> Result<Option<Outline<'_>>, Error> {
        let Some(body) = self.elements(local_name!("body")).next() else {
            return Ok(None);
        };
        let outline = self.outline(body)?;
        let landmarks = self.landmarks(&outline)?;
        let mut finder = Finder { outline, landmarks };
        finder.find();
        Ok(Some(finder.outline))
    }
}

/// Whether `part` is more than so many percent of `whole`.
fn is_over(part: usize, percent: usize, whole: usize) -> bool {
    part * 100 > whole * percent
}

impl Finder<'_> {
    fn find(&mut self) {
        self.drop_frame();
        self.drop_named_clutter();
        self.drop_tables_of_contents();
        if self.outline.parts[0].total.text < SHORT_PAGE {
            return;
        }
        self.drop_copies();
        self.drop_comments();
        self.weigh_lists();
        let root = self.densest_part();
        self.drop_all_outside(root);
        if !self.landmarks.is_documentation {
            self.drop_teasers(root);
            self.drop_link_blocks(root);
        }
    }

    /// Drops the outermost parts inside `root` that are unwanted. A landmark stays, and so does an
    /// element in the middle of a sentence.
    fn drop_where(
        &mut self,
        root: usize,
        mut is_unwanted: impl FnMut(&Outline, usize, &Part) -> bool,
    ) {
        let outline = &self.outline;
        let unwanted = outline.outermost(root, |index, part| {
            let block = &outline.parts[part.block];
            let is_in_sentence =
                part.block != index && (block.is_paragraph || block.own.headings > 0);
            let must_stay = is_in_sentence || self.landmarks.is_inside(outline, index);
            (!must_stay || part.clutter == Some(Clutter::Hint)) && is_unwanted(outline, index, part)
        });
        self.outline.drop_all(unwanted);
    }

    /// Navigation that is nearly all of a page is its content, as on a site map, or was never closed.
    fn drop_frame(&mut self) {
        let page = self.outline.parts[0].total;
        self.drop_where(0, |_, _, part| {
            part.clutter >= Some(Clutter::Frame) && !is_over(part.total.text, 90, page.text)
        });
    }

    /// A name can be that of a layout, such as `sidebar-left` on the wrapper of the whole text.
    fn drop_named_clutter(&mut self) {
        let page = self.outline.parts[0].total;
        let is_documentation = self.landmarks.is_documentation;
        self.drop_where(0, |_, _, part| {
            let total = part.total;
            let is_bulk =
                is_over(total.prose, 60, page.prose) || is_over(total.text, 90, page.text);
            let is_text =
                is_over(total.prose, 70, total.text) && (total.prose > A_TEXT || is_documentation);
            let is_clutter = match part.clutter {
                Some(Clutter::Beside) => {
                    page.text >= SHORT_PAGE && !(is_documentation && is_text) && !is_card(part)
                }
                Some(Clutter::Links) => {
                    !is_text && !is_question(part) && !(1..=2).contains(&total.prices)
                }
                _ => part.name == local_name!("form") && total.inputs > 0 && total.prose < A_TEXT,
            };
            // In a manual, what stands beside the text is a note or a footnote.
            let is_aside = part.name == local_name!("aside")
                || (part.clutter == Some(Clutter::Beside) && part.name == local_name!("p"));
            let is_note = is_documentation && is_aside && part.around.is_in_section;
            is_clutter && !is_note && !is_bulk && total.exhibits == 0
        });
    }

    /// Pages hold a second copy of a part for phones, and carousels repeat their slides. Any other
    /// repetition is the author's.
    fn drop_copies(&mut self) {
        let mut is_variant = Vec::with_capacity(self.outline.parts.len());
        for part in &self.outline.parts {
            let is_inside_one = is_variant.get(part.parent) == Some(&true);
            is_variant.push(is_inside_one || part.clutter == Some(Clutter::Variant));
        }
        let mut first_by_digest = HashMap::new();
        self.drop_where(0, |outline, index, part| {
            if part.total.text < MIN_COPY
                || part.total.exhibits > 0
                || !is_block(&part.name)
                || part.name == local_name!("td")
            {
                return false;
            }
            let first = *first_by_digest.entry(part.digest).or_insert(index);
            !outline.holds(first, index) && (is_variant[first] || is_variant[index])
        });
    }

    /// Comments are left out below an article, but not where they are all that there is to read.
    fn drop_comments(&mut self) {
        let outline = &self.outline;
        let comments = outline.outermost(0, |index, part| {
            part.clutter == Some(Clutter::Comments) && !self.landmarks.is_inside(outline, index)
        });
        let in_comments: usize = comments
            .iter()
            .map(|&it| outline.parts[it].total.prose)
            .sum();
        let elsewhere = outline.parts[0].total.prose - in_comments;
        if !self.landmarks.is_thread && elsewhere > in_comments.min(AN_ARTICLE) {
            self.drop_where(0, |_, _, part| part.clutter == Some(Clutter::Comments));
        }
    }

    /// A list of products or posts has little prose. Where its cards are a good part of the page, all
    /// of their text counts as content.
    fn weigh_lists(&mut self) {
        let outline = &self.outline;
        let lists = outline.outermost(0, |index, _| cards(outline, index).count() >= 6);
        let all_cards: Vec<_> = lists
            .into_iter()
            .flat_map(|list| cards(outline, list))
            .collect();
        let totals = all_cards.iter().map(|&card| outline.parts[card].total);
        let listed = totals.map(|total| total.text - total.prose).sum();
        if !is_over(listed, 30, outline.parts[0].total.prose) {
            return;
        }
        for card in all_cards {
            let range = self.outline.range(card);
            for part in &mut self.outline.parts[range] {
                part.own.listed = part.own.text - part.own.prose;
            }
        }
        self.outline.add_up();
    }

    /// The smallest part that has nearly all of the prose and the lists. A `main` or the headline's
    /// `article` needs only half of them, since the page itself points there.
    fn densest_part(&self) -> usize {
        let outline = &self.outline;
        let weight =
            |index: usize| outline.parts[index].total.prose + outline.parts[index].total.listed;
        let mut root = 0;
        for hint in [self.landmarks.main, self.landmarks.article]
            .into_iter()
            .flatten()
        {
            if outline.holds(root, hint) && is_over(weight(hint), 50, weight(root)) {
                root = hint;
            }
        }
        let whole = weight(root);
        // In documentation, one long section must not push out the short ones.
        if whole < A_TEXT || (self.landmarks.is_documentation && root > 0) {
            return root;
        }
        let is_densest = |&child: &usize| {
            let part = &outline.parts[child];
            is_over(weight(child), 88, whole)
                && !part.is_paragraph
                && !has_like_sibling(outline, child)
        };
        while let Some(child) = outline.children(root).find(is_densest) {
            root = child;
        }
        root
    }

    /// The headline often stands above the text's wrapper, and so does the introduction. What stands
    /// above the headline is the site's.
    fn drop_all_outside(&mut self, root: usize) {
        let outline = &self.outline;
        let headline = self.landmarks.headline.unwrap_or(root);
        let above_headline = outline.outermost(root, |_, part| part.end <= headline);
        let prose_above: usize = above_headline
            .iter()
            .map(|&it| outline.parts[it].total.prose)
            .sum();
        let starts_at_headline = !is_over(prose_above, 5, outline.parts[root].total.prose)
            && outline.parts[root].total.listed == 0
            && !self.landmarks.is_documentation;
        let outside = outline.outermost(0, |index, part| {
            let is_kept = |kept| outline.holds(index, kept) || outline.holds(kept, index);
            let is_introduction = (headline..root).contains(&index)
                && (is_over(part.total.prose, 50, part.total.text)
                    || outline.parts[part.block].is_paragraph);
            let is_above = part.end <= headline && starts_at_headline;
            is_above || !(is_kept(root) || is_kept(headline) || is_introduction)
        });
        self.outline.drop_all(outside);
    }

    /// A table of contents is a list of links into the page that stands near its top, with a title at
    /// most. Such links in a table, in another list or to names in code are what a manual has to say.
    fn drop_tables_of_contents(&mut self) {
        let page = self.outline.parts[0].total;
        let headings = self.outline.outermost(0, |_, part| part.own.headings > 0);
        let mut from_headline = headings
            .into_iter()
            .filter(|&it| Some(it) >= self.landmarks.headline);
        let end_of_top = from_headline.nth(2).unwrap_or(usize::MAX);
        self.drop_where(0, |_, index, part| {
            let total = part.total;
            let is_list =
                matches!(&*part.name, "ul" | "ol" | "div" | "details") && !part.around.is_in_item;
            let has_only_title = total.prose + total.exhibits == 0 && total.headings <= 1;
            let least = if matches!(&*part.name, "ul" | "ol") {
                90
            } else {
                60
            };
            let leads_within = total.links >= 3 && is_over(total.linked_within, least, total.text);
            index < end_of_top
                && is_list
                && has_only_title
                && leads_within
                && !is_over(total.code, 30, total.text)
                && !is_over(total.text, 50, page.text)
        });
    }

    /// Cards with pictures that come after the text lead to other pages.
    fn drop_teasers(&mut self, root: usize) {
        let page = self.outline.parts[root].total;
        if page.listed > 0 || page.prose < AN_ARTICLE || self.landmarks.is_thread {
            return;
        }
        let mut prose_before = 0;
        self.drop_where(root, |outline, index, part| {
            let is_teaser = |&card: &usize| {
                outline.parts[card].total.pictures > 0
                    && is_over(
                        outline.parts[card].total.linked,
                        15,
                        outline.parts[card].total.text,
                    )
            };
            let teasers: Vec<_> = cards(outline, index).filter(is_teaser).collect();
            let text: usize = teasers.iter().map(|&it| outline.parts[it].total.text).sum();
            prose_before += part.own.prose;
            teasers.len() >= 3
                && is_over(text, 80, part.total.text)
                && is_over(prose_before, 60, page.prose)
        });
    }

    /// Blocks of links are navigation, unless the page is made of links, or they are a list in the text.
    fn drop_link_blocks(&mut self, root: usize) {
        let page = self.outline.parts[root].total;
        if is_over(page.linked, 25, page.text) {
            return;
        }
        self.drop_where(root, |outline, _, part| {
            let total = part.total;
            let parent = &outline.parts[part.parent];
            let is_candidate = match part.name {
                local_name!("div") | local_name!("section") | local_name!("header") => true,
                local_name!("ul") | local_name!("ol") => {
                    parent.name != local_name!("li") && parent.total.prose < A_TEXT
                }
                _ => false,
            };
            is_candidate
                && total.links >= 2
                && is_over(total.linked, 75, total.text)
                && total.exhibits + total.listed + parent.own.listed == 0
        });
    }
}

/// A button that asks something unfolds its answer.
fn is_question(part: &Part) -> bool {
    part.name == local_name!("button") && part.node.text().contains('?')
}

/// One product, such as a "popular" one. A strip of them has more prices.
fn is_card(part: &Part) -> bool {
    (1..=2).contains(&part.total.prices) && part.total.links > 0 && part.total.pictures > 0
}

/// The children that look like items of a list: a link with a picture, a heading or a price.
fn cards(outline: &Outline, list: usize) -> impl Iterator<Item = usize> {
    outline.children(list).filter(|&child| {
        let Part { total, name, .. } = &outline.parts[child];
        let has_more =
            total.pictures + total.headings + total.prices > 0 || *name == local_name!("tr");
        total.links > 0 && has_more && CARD_TEXT.contains(&total.text)
    })
}

/// Whether a sibling with prose looks just like it, as posts and sections do. One may be far longer
/// than the others.
fn has_like_sibling(outline: &Outline, index: usize) -> bool {
    let part = &outline.parts[index];
    outline.children(part.parent).any(|sibling| {
        let other = &outline.parts[sibling];
        sibling != index
            && other.total.prose > 0
            && other.name == part.name
            && other.node.class() == part.node.class()
            && (part.node.class().is_some() || part.name != local_name!("div"))
    })
}

#[cfg(test)]
mod tests;
