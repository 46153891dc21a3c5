//! Suggests how to get a page's data, for `inspect`.
//!
//! ```text
//! outline --groups--> like elements, rated --the best few--> fields --> a selector --> Suggestion
//! ```

mod fields;
mod groups;
mod names;
mod next_link;
mod selectors;
mod xml;

use super::page::{Error, Page};
use crate::read::inspection::{SuggestedField, Suggestion, Suggestions};
use dom_query::{NodeRef, local_name};
use groups::{Group, Survey};

/// So many different lists are looked at closely, and the best of them get a selector.
const MAX_LISTS: usize = 10;
const MAX_SUGGESTIONS: usize = 4;
/// A list that rates so far below the best is a menu or a row of icons.
const MIN_SHARE_OF_BEST: f64 = 0.05;

/// A list that is worth suggesting.
struct Candidate {
    group: Group,
    shape: Shape,
}

enum Shape {
    /// The place of the table, whose header names the columns.
    Table(usize),
    Items(Vec<SuggestedField>),
}

impl Page {
    pub fn suggestions(&self) -> Result<Suggestions, Error> {
        let lists = match self.is_xml() {
            true => self.lists_in_xml(),
            false => self.lists_in_html()?,
        };
        let follow = self.next_link()?;
        Ok(Suggestions { lists, follow })
    }

    fn lists_in_html(&self) -> Result<Vec<Suggestion>, Error> {
        self.show_withheld_content()?;
        let Some(survey) = self.main_content()?.map(Survey::new) else {
            return Ok(Vec::new());
        };
        let mut candidates = self.candidates(&survey)?;
        candidates.sort_by(|one, other| other.group.score.total_cmp(&one.group.score));
        candidates.truncate(MAX_SUGGESTIONS);
        let best = candidates.first().map_or(0.0, |best| best.group.score);
        candidates.retain(|it| it.group.score >= best * MIN_SHARE_OF_BEST);
        let mut lists = Vec::new();
        for Candidate { group, shape } in candidates {
            lists.extend(match shape {
                Shape::Table(table) => {
                    let selector = self.selector_for(&elements_of(&survey, &[table]))?;
                    selector.map(|table| Suggestion::Table { table })
                }
                Shape::Items(fields) => {
                    let selector = self.selector_for(&elements_of(&survey, &group.items))?;
                    selector.map(|each| Suggestion::Elements { each, fields })
                }
            });
        }
        Ok(lists)
    }

    /// The tables, and the best groups that are no other's list once more.
    fn candidates(&self, survey: &Survey) -> Result<Vec<Candidate>, Error> {
        let mut candidates = self.tables(survey)?;
        let mut looks = 0;
        for mut group in survey.groups() {
            self.check()?;
            if candidates
                .iter()
                .any(|it| is_same_list(survey, &it.group, &group))
            {
                continue;
            }
            let (fields, share_with_title) = self.fields_for(&elements_of(survey, &group.items))?;
            // What a person came for has a name.
            group.score *= 0.3 + 0.7 * share_with_title;
            if !fields.is_empty() {
                let shape = Shape::Items(fields);
                candidates.push(Candidate { group, shape });
            }
            looks += 1;
            if looks == MAX_LISTS {
                break;
            }
        }
        Ok(candidates)
    }

    /// The largest tables that have a header. Each of their rows is worth as much as a good item of a list.
    fn tables(&self, survey: &Survey) -> Result<Vec<Candidate>, Error> {
        let outline = &survey.outline;
        let mut tables = Vec::new();
        for table in outline.outermost(0, |_, part| {
            part.name == local_name!("table") && part.total.exhibits > 0
        }) {
            let grid = self.grid(&outline.parts[table].node)?;
            let header_rows = grid.header_rows();
            let rows = outline.outermost(table, |_, part| part.name == local_name!("tr"));
            if header_rows > 0 && rows.len() > header_rows && grid.width > 1 {
                let items = rows[header_rows..].to_vec();
                let score = groups::score_of_table(items.len(), grid.width) * survey.weights[table];
                tables.push(Candidate {
                    group: Group { items, score },
                    shape: Shape::Table(table),
                });
            }
        }
        tables.sort_by(|one, other| other.group.score.total_cmp(&one.group.score));
        tables.truncate(MAX_SUGGESTIONS);
        Ok(tables)
    }
}

fn elements_of<'a>(survey: &Survey<'a>, parts: &[usize]) -> Vec<NodeRef<'a>> {
    parts
        .iter()
        .map(|&it| survey.outline.parts[it].node)
        .collect()
}

/// Whether two groups are about as long, and most items of one are inside or around those of the other.
fn is_same_list(survey: &Survey, known: &Group, other: &Group) -> bool {
    let outline = &survey.outline;
    let touches_known = |&&item: &&usize| {
        let after = known.items.partition_point(|&it| it <= item);
        let is_inside = after > 0 && outline.holds(known.items[after - 1], item);
        is_inside
            || known
                .items
                .get(after)
                .is_some_and(|&next| outline.holds(item, next))
    };
    let shared = other.items.iter().filter(touches_known).count();
    let few = known.items.len().min(other.items.len());
    let many = known.items.len().max(other.items.len());
    shared * 2 > other.items.len() && few * 8 > many * 7
}

#[cfg(test)]
mod tests;
