//! Finds the lists of objects in JSON.

use super::Suggestion;
use crate::read::Dataset;
use crate::read::data::{Json, Node};
use std::cmp::Reverse;
use std::collections::BTreeMap;

/// Frameworks wrap a page's data several times, but no more often than this.
const MAX_DEPTH: usize = 10;
/// A list this short may only wrap the real one.
const MAX_WRAPPERS: usize = 3;
const MAX_CANDIDATES: usize = 10;
/// An object with so many members is a table of something, and its members are not searched.
const MAX_MEMBERS: usize = 200;

/// The one with the most objects first.
pub fn lists(data: &BTreeMap<Dataset, Json>) -> Vec<Suggestion> {
    let mut found = Vec::new();
    for (&from, json) in data {
        search(json.root(), &mut Vec::new(), &mut |path, count| {
            // A page's JSON-LD is always a list, of its scripts.
            if count > 1 && !(from == Dataset::JsonLd && path.is_empty()) || from == Dataset::Json {
                found.push((Reverse(count), path.len(), from, path.join(".")));
                found.sort();
                found.truncate(MAX_CANDIDATES);
            }
        });
    }
    let suggestion = |(_, _, from, path): (_, _, _, String)| {
        let each = if path.is_empty() {
            "*".to_owned()
        } else {
            path
        };
        Suggestion::Data { from, each }
    };
    found.into_iter().map(suggestion).collect()
}

/// Shows the path of each list of objects, and how many it has.
fn search(node: Node, path: &mut Vec<String>, found: &mut dyn FnMut(&[String], usize)) {
    let mut members = Vec::new();
    if node.is_array() {
        let count = node.values().filter(|item| item.is_object()).count();
        if count > 0 {
            found(path, count);
        }
        if count <= MAX_WRAPPERS {
            let items = node.values().take(MAX_WRAPPERS).enumerate();
            members.extend(items.map(|(index, item)| (index.to_string(), item)));
        }
    } else if node.is_object() {
        let entries = node.entries().take(MAX_MEMBERS);
        members
            .extend(entries.filter_map(|(key, value)| Some((key.as_str()?.into_owned(), value))));
    }
    // A path has no way to spell such a key.
    members
        .retain(|(key, _)| !key.is_empty() && !key.contains(['.', '*']) && path.len() < MAX_DEPTH);
    for (key, value) in members {
        path.push(key);
        search(value, path, found);
        path.pop();
    }
}
