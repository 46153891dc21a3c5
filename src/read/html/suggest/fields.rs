//! Chooses the fields of a list. Each name inside its items is a column, with the text of its first match
//! in each item. The columns that most items fill, and that differ between them, are worth having.

use super::names::{cost, names_of, tag_of};
use crate::read::date::first_date;
use crate::read::html::page::{Error, Page, attribute};
use crate::read::html::text::is_heading;
use crate::read::html::visibility::is_unseen;
use crate::read::inspection::SuggestedField;
use dom_query::NodeRef;
use std::collections::{BTreeMap, HashSet};

const MAX_ITEMS: usize = 40;
const MAX_NODES_OF_ITEM: usize = 400;
/// An element with more nodes than this holds several fields.
const MAX_NODES_OF_FIELD: usize = 25;
const MAX_FURTHER_FIELDS: usize = 3;
/// No further field is named so, since these are taken or say nothing.
const NO_NAMES: [&str; 10] = [
    "title",
    "link",
    "price",
    "date",
    "image",
    "wrap",
    "wrapper",
    "container",
    "inner",
    "only",
];

/// One selector and what it gives.
struct Column<'a> {
    selector: String,
    /// For each item, its first match and that one's text.
    cells: Vec<Option<(NodeRef<'a>, String)>>,
}

impl Page {
    /// Also says in which share of the items there is a title of their own.
    pub(super) fn fields_for(
        &self,
        all_items: &[NodeRef],
    ) -> Result<(Vec<SuggestedField>, f64), Error> {
        let items: Vec<_> = all_items
            .iter()
            .copied()
            .step_by(all_items.len().div_ceil(MAX_ITEMS))
            .collect();
        let columns = self.columns_of(&items)?;
        let title = best(&columns, |it| it.fitness_as_title());
        let price = best(&columns, |it| it.fitness_as_price());
        let date = best(&columns, |it| {
            it.share(|_, text| text.len() < 50 && first_date(text).is_some())
                * it.bonus_for(&["date", "time"])
        });
        let link = best(&columns, |it| {
            it.distinct(|cell, _| address(cell, "href")) * it.nearness_to(title)
        });
        let image = best(&columns, |it| {
            it.distinct(|cell, _| {
                self.picture_url(cell)
                    .ok()?
                    .filter(|_| cell.has_name("img"))
                    .map(String::from)
            })
        });
        let mut fields = Vec::new();
        let alt = image.filter(|image| title.is_none() && image.distinct_alts() > 0.5);
        for (name, column, attribute) in [
            ("title", title, None),
            ("title", alt, Some("alt")),
            ("link", link, Some("href")),
            ("price", price, None),
            ("date", date, None),
            ("image", image, Some("src")),
        ] {
            fields.extend(column.map(|it| it.field(name.to_owned(), attribute)));
        }
        let mut taken: Vec<_> = [title, price, date].into_iter().flatten().collect();
        for _ in 0..MAX_FURTHER_FIELDS {
            let is_news = |column: &Column| !taken.iter().any(|it| it.overlaps(column));
            let Some(column) = best(&columns, |it| {
                if is_news(it) {
                    it.distinct_texts() * it.share(|_, text| text.len() > 3)
                } else {
                    0.0
                }
            }) else {
                break;
            };
            fields.push(column.field(column.plain_name(&fields), None));
            taken.push(column);
        }
        let share_with_title = alt.map_or(
            title.map_or(0.0, Column::distinct_texts),
            Column::distinct_alts,
        );
        Ok((fields, share_with_title))
    }

    /// The most lasting selectors come first. The empty one is the item itself.
    fn columns_of<'a>(&self, items: &[NodeRef<'a>]) -> Result<Vec<Column<'a>>, Error> {
        let mut cells_by_selector = BTreeMap::<String, Vec<_>>::new();
        for (row, item) in items.iter().enumerate() {
            let inside = item
                .descendants_it()
                .take(MAX_NODES_OF_ITEM)
                .filter(NodeRef::is_element);
            for element in [*item].into_iter().chain(inside) {
                let is_small = element.descendants_it().nth(MAX_NODES_OF_FIELD).is_none();
                let is_plain = is_small && !is_unseen(&element) && element.text().len() < 5000;
                let text = if is_plain {
                    self.text_of(element)?
                } else {
                    String::new()
                };
                let selectors = if element.id == item.id {
                    vec![String::new()]
                } else {
                    selectors_of(&element, item)
                };
                for selector in selectors {
                    let cells = cells_by_selector
                        .entry(selector)
                        .or_insert_with(|| vec![None; items.len()]);
                    cells[row].get_or_insert_with(|| (element, text.clone()));
                }
            }
        }
        let mut columns: Vec<_> = cells_by_selector
            .into_iter()
            .map(|(selector, cells)| Column { selector, cells })
            .collect();
        columns.sort_by_cached_key(|it| {
            if it.selector.is_empty() {
                usize::MAX
            } else {
                cost(&it.selector)
            }
        });
        Ok(columns)
    }
}

/// Its tag and its names, and where it has no name, its place in a row or its parent's name.
fn selectors_of(element: &NodeRef, item: &NodeRef) -> Vec<String> {
    let mut selectors = names_of(element);
    let Some(tag) = tag_of(element) else {
        return selectors;
    };
    match element.parent() {
        Some(parent) if parent.id == item.id => {
            let place =
                std::iter::successors(Some(*element), NodeRef::prev_element_sibling).count();
            selectors.push(format!(":scope > {tag}:nth-child({place})"));
        }
        Some(parent) => {
            let names = names_of(&parent)
                .into_iter()
                .take(2)
                .chain(tag_of(&parent).filter(|_| is_heading(&parent)));
            selectors.extend(names.map(|name| format!("{name} > {tag}")));
        }
        None => {}
    }
    selectors.push(tag);
    selectors
}

/// The first of the columns that rate best, if that is in at least half of the items.
fn best<'c, 'a>(
    columns: &'c [Column<'a>],
    rate: impl Fn(&Column) -> f64,
) -> Option<&'c Column<'a>> {
    let mut best = (0.49, None);
    for column in columns {
        let rating = rate(column);
        if rating > best.0 {
            best = (rating, Some(column));
        }
    }
    best.1
}

impl Column<'_> {
    /// A title differs for each item, and is a few words long. It is mostly a heading or a link.
    fn fitness_as_title(&self) -> f64 {
        let fits = self.share(|_, text| {
            (3..=250).contains(&text.len()) && text.contains(char::is_alphabetic) && !is_price(text)
        });
        let is_one_line = self.share(|cell, _| {
            cell.descendants_it()
                .filter(NodeRef::is_nonempty_text)
                .count()
                <= 2
        });
        let heading = self
            .share(|cell, _| is_heading(cell) || cell.parent().is_some_and(|it| is_heading(&it)));
        let link = self.share(|cell, _| {
            cell.has_name("a") || cell.parent().is_some_and(|it| it.has_name("a"))
        });
        let varies = (1.0 + self.distinct_texts()) / 2.0;
        let kind = 0.6 + 0.5 * is_one_line + 0.6 * heading + 0.3 * link;
        let named = self.bonus_for(&["title", "name", "headline"])
            / self.bonus_for(&["author", "brand", "company", "user"]);
        if self.distinct_texts() < 0.3 {
            0.0
        } else {
            fits * fits * varies * kind * named
        }
    }

    /// A number without a currency is a price only where its name says so.
    fn fitness_as_price(&self) -> f64 {
        let bonus = self.bonus_for(&["price"]);
        let is_number = |text: &str| text.replace(',', "").parse::<f64>().is_ok();
        self.share(|_, text| is_price(text) || (bonus > 1.0 && is_number(text))) * bonus
    }

    /// The share of the items whose cell meets the condition.
    fn share(&self, condition: impl Fn(&NodeRef, &str) -> bool) -> f64 {
        let cells = self.cells.iter().flatten();
        cells.filter(|(cell, text)| condition(cell, text)).count() as f64 / self.cells.len() as f64
    }

    /// The share of the items that have a value of their own.
    fn distinct(&self, value_of: impl Fn(&NodeRef, &str) -> Option<String>) -> f64 {
        let values: HashSet<_> = self
            .cells
            .iter()
            .flatten()
            .filter_map(|(cell, text)| value_of(cell, text))
            .collect();
        values.len() as f64 / self.cells.len() as f64
    }

    fn distinct_texts(&self) -> f64 {
        self.distinct(|_, text| (!text.is_empty()).then(|| text.to_owned()))
    }

    fn distinct_alts(&self) -> f64 {
        self.distinct(|cell, _| address(cell, "alt"))
    }

    fn bonus_for(&self, words: &[&str]) -> f64 {
        let selector = self.selector.to_ascii_lowercase();
        if words.iter().any(|word| selector.contains(word)) {
            1.3
        } else {
            1.0
        }
    }

    /// An item's own link is the one on its title, and not one to its author or its category.
    fn nearness_to(&self, title: Option<&Column>) -> f64 {
        if title.is_some_and(|title| self.overlaps(title)) {
            1.5
        } else {
            1.0
        }
    }

    /// Whether, in most items, the text of one is part of the other's.
    fn overlaps(&self, other: &Column) -> bool {
        let pairs = self
            .cells
            .iter()
            .zip(&other.cells)
            .filter_map(|(one, other)| Some((&one.as_ref()?.1, &other.as_ref()?.1)));
        let shared = pairs.filter(|(one, other)| {
            !one.is_empty() && !other.is_empty() && (one.contains(*other) || other.contains(*one))
        });
        shared.count() * 3 > self.cells.len()
    }

    /// The last word of its class, as `summary` of `.card__summary`, or else `text`.
    fn plain_name(&self, fields: &[SuggestedField]) -> String {
        let last_step = self.selector.split(" > ").next().unwrap_or("");
        let word = last_step
            .rsplit(|c: char| !c.is_ascii_alphanumeric())
            .find(|word| !word.is_empty());
        let is_plain = |word: &&str| {
            cost(last_step) < 30
                && word.len() > 3
                && word.bytes().all(|byte| byte.is_ascii_lowercase())
                && !NO_NAMES.contains(word)
        };
        let word = word
            .filter(|_| last_step.starts_with(['.', '[']))
            .filter(is_plain)
            .unwrap_or("text");
        let is_free = |name: &String| fields.iter().all(|field| field.name != *name);
        let mut names = [word.to_owned()]
            .into_iter()
            .chain((2..).map(|number| format!("{word}{number}")));
        names.find(is_free).unwrap_or_default()
    }

    fn field(&self, name: String, attribute: Option<&'static str>) -> SuggestedField {
        let selector = self.selector.clone();
        SuggestedField {
            name,
            selector,
            attribute,
        }
    }
}

fn address(element: &NodeRef, name: &str) -> Option<String> {
    let value = attribute(element, name)
        .filter(|it| !it.is_empty() && !it.starts_with('#') && !it.starts_with("javascript:"));
    value.map(String::from)
}

fn is_price(text: &str) -> bool {
    let has_currency = text.contains(['$', '€', '£', '¥', '₹'])
        || ["USD", "EUR", "CHF", " kr", "zł"]
            .iter()
            .any(|it| text.contains(it));
    let letters = text.chars().filter(|c| c.is_alphabetic()).count();
    has_currency && text.contains(|c: char| c.is_ascii_digit()) && letters < 16
}
