//! Finds the groups of like elements on a page, and rates each as a list that a person came for. Elements
//! are alike if they share a name, wherever they stand, or a parent and a tag. So a list is found that is
//! split into rows, or whose items each have classes of their own.

use super::names::{names_of, tag_of};
use crate::read::html::content::{Amount, Clutter, Outline};
use crate::read::html::page::attribute;
use std::collections::{BTreeMap, HashSet};

const MIN_ITEMS: usize = 2;
/// Past so much text, an item is no better for having more.
const FULL_TEXT: usize = 80;
/// With more text than this, it is a section of the page.
const MAX_TEXT: usize = 1500;

/// The places are those of parts in the outline. No item is inside another.
pub struct Group {
    pub items: Vec<usize>,
    pub score: f64,
}

/// The page's outline, with what is needed to rate its parts.
pub struct Survey<'a> {
    pub outline: Outline<'a>,
    /// Of each part, with what the main content has dropped from it.
    totals: Vec<Amount>,
    /// From 1 in the main content down to nearly 0 in a menu.
    pub weights: Vec<f64>,
}

impl<'a> Survey<'a> {
    /// `outline` has all but the main content dropped.
    pub fn new(mut outline: Outline<'a>) -> Survey<'a> {
        let mut weights = Vec::<f64>::new();
        for part in &mut outline.parts {
            let own = match part.clutter {
                _ if !part.is_dropped => 1.0,
                Some(Clutter::Frame | Clutter::Hint) => 0.02,
                Some(Clutter::Links | Clutter::Comments | Clutter::Beside) => 0.2,
                Some(Clutter::Variant) | None => 0.6,
            };
            weights.push(
                weights
                    .get(part.parent)
                    .map_or(own, |around| around.min(own)),
            );
            part.is_dropped = false;
        }
        outline.add_up();
        let totals = outline.parts.iter().map(|part| part.total).collect();
        Survey {
            outline,
            totals,
            weights,
        }
    }

    /// The best first.
    pub fn groups(&self) -> Vec<Group> {
        let mut by_name = BTreeMap::<String, Vec<usize>>::new();
        let mut by_parent = BTreeMap::<(usize, String), Vec<usize>>::new();
        let names: Vec<_> = self
            .outline
            .parts
            .iter()
            .map(|part| names_of(&part.node))
            .collect();
        for (index, part) in self.outline.parts.iter().enumerate().skip(1) {
            let Some(tag) =
                tag_of(&part.node).filter(|_| part.total.text + part.total.pictures > 0)
            else {
                continue;
            };
            // All the links of a page, say, are no list.
            let of_tag = (!matches!(tag.as_str(), "a" | "div" | "span" | "p")).then(|| tag.clone());
            let of_parent = names[part.parent]
                .iter()
                .map(|name| format!("{name} > {tag}"));
            for name in names[index].iter().cloned().chain(of_parent).chain(of_tag) {
                by_name.entry(name).or_default().push(index);
            }
            for name in names[index].iter().chain([&tag]) {
                by_parent
                    .entry((part.parent, name.clone()))
                    .or_default()
                    .push(index);
            }
        }
        let mut seen = HashSet::new();
        let mut groups = Vec::new();
        for items in by_name.into_values().chain(by_parent.into_values()) {
            let in_content = self.in_best_place(&items);
            for items in [items, in_content] {
                if items.len() >= MIN_ITEMS
                    && self.stand_apart(&items)
                    && seen.insert(items.clone())
                {
                    groups.push(Group {
                        score: self.score(&items),
                        items,
                    });
                }
            }
        }
        groups.retain(|group| group.score > 0.0);
        groups.sort_by(|one, other| {
            other
                .score
                .total_cmp(&one.score)
                .then(one.items.cmp(&other.items))
        });
        groups
    }

    /// The same cards often stand in a menu or a carousel too.
    fn in_best_place(&self, items: &[usize]) -> Vec<usize> {
        let best = items.iter().map(|&it| self.weights[it]).fold(0.0, f64::max);
        items
            .iter()
            .copied()
            .filter(|&it| self.weights[it] >= best)
            .collect()
    }

    fn stand_apart(&self, items: &[usize]) -> bool {
        items
            .windows(2)
            .all(|pair| !self.outline.holds(pair[0], pair[1]))
    }

    /// The worth of the items, by how alike they are. One that repeats another, or that stands in the
    /// page's frame, would be a wrong row, and counts against the group.
    fn score(&self, items: &[usize]) -> f64 {
        let mut digests = HashSet::new();
        let mut links = HashSet::new();
        let mut shapes = BTreeMap::<[bool; 3], usize>::new();
        let (mut sum, mut wrong) = (0.0, 0);
        let best_weight = items.iter().map(|&it| self.weights[it]).fold(0.0, f64::max);
        for &item in items {
            let total = self.totals[item];
            let link = self.first_link(item);
            let has_own_link = link.is_some_and(|link| links.insert(link));
            let is_new = digests.insert(self.outline.parts[item].digest)
                || (has_own_link && total.pictures > 0);
            *shapes
                .entry([total.links > 0, total.pictures > 0, total.headings > 0])
                .or_default() += 1;
            match is_new && self.weights[item] * 2.0 > best_weight {
                true => sum += worth(total, has_own_link) * self.weights[item],
                false => wrong += 1,
            }
        }
        let count = items.len() as f64;
        let alike = shapes.into_values().max().unwrap_or(0) as f64 / count;
        let right = 1.0 - f64::from(wrong) / count;
        sum / count * worth_of_length(items.len()) * alike * right * right
    }

    /// Where its first link to another page leads. That stands near an item's start.
    fn first_link(&self, item: usize) -> Option<String> {
        let parts = self.outline.parts[self.outline.range(item)]
            .iter()
            .take(100);
        let mut hrefs = parts
            .filter(|part| part.own.links > 0)
            .filter_map(|part| attribute(&part.node, "href"));
        hrefs
            .find(|href| !href.starts_with('#') && !href.starts_with("javascript:"))
            .map(String::from)
    }
}

/// What an item of a list has: some text, a page of its own, a picture, a price and a heading. A filter
/// or a menu has only a word and a link.
fn worth(total: Amount, has_own_link: bool) -> f64 {
    let has = |count: usize| f64::from(u8::from(count > 0));
    // A card may be terse.
    let is_card = total.pictures > 0 && total.prices + total.headings > 0;
    let text = match is_card {
        true => 1.0,
        false => total.text.min(FULL_TEXT) as f64 / FULL_TEXT as f64,
    };
    let marks = has(usize::from(has_own_link))
        + has(total.pictures)
        + has(total.prices)
        + has(total.headings);
    let is_section = total.text > MAX_TEXT || total.headings > 4;
    text.powf(0.7) * (0.3 + marks) * if is_section { 0.3 } else { 1.0 }
}

/// On the scale of a group's score.
pub fn score_of_table(rows: usize, columns: usize) -> f64 {
    worth_of_length(rows) * columns.min(4) as f64 * 0.6
}

/// It grows more slowly than the count, or a long menu would outweigh a short list of rich items.
fn worth_of_length(count: usize) -> f64 {
    (count as f64).powf(0.75)
}
