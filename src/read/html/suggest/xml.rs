//! Suggests rows for a feed, or other XML: the elements that repeat, with a field for each of their children.

use super::names::tag_of;
use crate::read::html::page::Page;
use crate::read::inspection::{SuggestedField, Suggestion};
use dom_query::NodeRef;
use std::cmp::Reverse;
use std::collections::BTreeMap;

const MAX_FIELDS: usize = 20;
/// The fields are those that the first few rows have.
const MAX_ROWS: usize = 10;

impl Page {
    pub(super) fn lists_in_xml(&self) -> Vec<Suggestion> {
        let mut by_name = BTreeMap::<String, Vec<NodeRef>>::new();
        for element in self
            .all_elements()
            .skip(1)
            .filter(|it| it.first_element_child().is_some())
        {
            if let Some(name) = tag_of(&element) {
                by_name.entry(name).or_default().push(element);
            }
        }
        let mut lists: Vec<_> = by_name.into_iter().collect();
        // An entry may have several authors, so the outer of the elements that repeat come first.
        lists.sort_by_cached_key(|(name, rows)| {
            let is_entry = matches!(name.as_str(), "item" | "entry");
            (
                !is_entry,
                rows.len() == 1,
                rows[0].ancestors_it(None).count(),
                Reverse(rows.len()),
            )
        });
        lists.retain(|(name, rows)| rows.len() > 1 || matches!(name.as_str(), "item" | "entry"));
        let lists = lists.into_iter().take(super::MAX_LISTS);
        lists
            .map(|(each, rows)| Suggestion::Elements {
                each,
                fields: fields_of(&rows),
            })
            .collect()
    }
}

fn fields_of(rows: &[NodeRef]) -> Vec<SuggestedField> {
    let mut fields = Vec::<SuggestedField>::new();
    for child in rows
        .iter()
        .take(MAX_ROWS)
        .flat_map(NodeRef::element_children)
    {
        let has_text = !child.text().trim().is_empty();
        let attribute = ["href", "url", "term"]
            .into_iter()
            .find(|name| !has_text && child.has_attr(name));
        if let Some(name) = tag_of(&child).filter(|_| has_text || attribute.is_some())
            && fields.len() < MAX_FIELDS
            && fields.iter().all(|field| field.name != name)
        {
            fields.push(SuggestedField {
                selector: name.clone(),
                name,
                attribute,
            });
        }
    }
    fields
}
