//! Rows of JSON data, found by paths. Rows of elements are left to `html`.

use super::data::select::select;
use super::data::{Error, Json, MAX_BYTES, Node};
use super::{Table, Value};
use std::borrow::Cow;
use std::collections::HashMap;
use std::slice;

/// With more fields than this, a row is indexed once, and not searched anew for each field.
pub const MAX_UNINDEXED_FIELDS: usize = 16;

/// `each` leads to the rows, and each of `fields` from a row to a value. If `each` gives an array,
/// its items are the rows.
pub fn of_data(
    data: &Json,
    each: Option<&String>,
    names: Vec<String>,
    fields: &[String],
) -> Result<Table, Error> {
    let Some(each) = each else {
        return table_of([data.root()].into_iter(), names, fields);
    };
    let selected = Json::parse(&value_at(data.root(), each)?)?;
    match selected.root() {
        list if list.is_array() => table_of(list.values(), names, fields),
        none if none.text() == "null" => Ok(Table::new(names)),
        one => table_of([one].into_iter(), names, fields),
    }
}

fn table_of<'a>(
    nodes: impl Iterator<Item = Node<'a>>,
    names: Vec<String>,
    fields: &[String],
) -> Result<Table, Error> {
    let bytes_of_names: usize = names.iter().map(String::len).sum();
    let mut table = Table::new(names);
    let mut bytes = 0;
    for node in nodes {
        let mut row = Vec::with_capacity(fields.len());
        bytes += bytes_of_names;
        let members = (fields.len() > MAX_UNINDEXED_FIELDS).then(|| members_of(node));
        for path in fields {
            let json = match &members {
                Some(members) if node.is_object() => member_at(node, members, path)?,
                _ => value_at(node, path)?,
            };
            bytes += json.len();
            if bytes > MAX_BYTES {
                return Err(Error::ExpandsTooFar);
            }
            row.push(Value::Json(json));
        }
        table.add(row);
    }
    Ok(table)
}

/// Of two equal keys the last counts, as in `Node::get`.
fn members_of(object: Node<'_>) -> HashMap<Cow<'_, str>, Node<'_>> {
    let entries = object.entries();
    entries
        .filter_map(|(key, value)| Some((key.as_str()?, value)))
        .collect()
}

/// What `value_at` gives, with the path's first key looked up in the object's `members`.
fn member_at(
    object: Node,
    members: &HashMap<Cow<str>, Node>,
    path: &String,
) -> Result<String, Error> {
    let (key, rest) = path.split_once('.').unwrap_or((path, ""));
    if matches!(key, "" | "*" | "**") || path.ends_with('.') {
        return value_at(object, path);
    }
    match members.get(key) {
        Some(&member) => value_at(member, &rest.to_owned()),
        None => Ok("null".to_owned()),
    }
}

fn value_at(root: Node, path: &String) -> Result<String, Error> {
    if path.is_empty() {
        Ok(root.text().to_owned())
    } else {
        select(root, slice::from_ref(path))
    }
}
