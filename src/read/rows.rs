//! Rows of JSON data, found by paths. Rows of elements are left to `html`.

use super::column_names::{ColumnNames, MAX_COLUMNS};
use super::data::select::select;
use super::data::{Error, Json, MAX_BYTES, Node};
use super::recipe::Rows;
use super::{Row, Table, Value};
use std::borrow::Cow;
use std::collections::HashMap;
use std::slice;
use std::sync::Arc;

/// With more fields than this, a row is indexed once, and not searched anew for each field.
pub const MAX_UNINDEXED_FIELDS: usize = 16;

/// `each` leads to the rows, and each of `fields` from a row to a value. If `each` gives an array,
/// its items are the rows.
pub fn of_data(
    data: &Json,
    each: Option<&String>,
    asked: &Rows,
    fields: &[String],
) -> Result<Table, Error> {
    let Some(each) = each else {
        return table_of([data.root()].into_iter(), asked, fields);
    };
    let selected = Json::parse(&value_at(data.root(), each)?)?;
    match selected.root() {
        list if list.is_array() => table_of(list.values(), asked, fields),
        none if none.text() == "null" => Ok(Table::default()),
        one => table_of([one].into_iter(), asked, fields),
    }
}

fn table_of<'a>(
    nodes: impl Iterator<Item = Node<'a>>,
    asked: &Rows,
    fields: &[String],
) -> Result<Table, Error> {
    let mut table = Table::default();
    let mut bytes = 0;
    for node in nodes {
        let mut row = if asked.takes_all {
            all_keys(node, &asked.reserved)?
        } else {
            Vec::new()
        };
        bytes += row.iter().map(|(name, _)| name.len()).sum::<usize>();
        let members = (fields.len() > MAX_UNINDEXED_FIELDS).then(|| members_of(node));
        for (path, column) in fields.iter().zip(&asked.columns) {
            let json = match &members {
                Some(members) if node.is_object() => member_at(node, members, path)?,
                _ => value_at(node, path)?,
            };
            bytes += column.name.len() + json.len();
            if bytes > MAX_BYTES {
                return Err(Error::ExpandsTooFar);
            }
            row.push((column.name.clone(), Value::Json(json)));
        }
        if bytes > MAX_BYTES {
            return Err(Error::ExpandsTooFar);
        }
        table.add(Row(row));
    }
    Ok(table)
}

/// The keys of objects inside the row are joined to theirs by a dot, and a list stays one value. A row
/// that is no object has the one column `value`.
fn all_keys(row: Node, reserved: &[String]) -> Result<Vec<(Arc<str>, Value)>, Error> {
    if !row.is_object() {
        let name = ColumnNames::new(reserved).assign("value");
        return Ok(Vec::from_iter(
            name.map(|name| (name, Value::Json(row.text().to_owned()))),
        ));
    }
    let mut names = ColumnNames::new(reserved);
    let mut cells = Vec::new();
    let mut path = String::new();
    // For each object that is open: its remaining members, and the length of its own path.
    let mut open = vec![(row.entries(), 0)];
    let mut bytes = 0;
    while let Some((members, length)) = open.last_mut() {
        let Some((key, value)) = members.next() else {
            open.pop();
            continue;
        };
        path.truncate(*length);
        path.extend(key.as_str());
        if value.is_object() && value.text() != "{}" {
            path.push('.');
            open.push((value.entries(), path.len()));
            continue;
        }
        bytes += path.len();
        if bytes > MAX_BYTES {
            return Err(Error::ExpandsTooFar);
        }
        let too_many = Error::TooMany {
            what: "columns for a row; name the fields that you want",
            most: MAX_COLUMNS,
        };
        cells.push((
            names.assign(&path).ok_or(too_many)?,
            Value::Json(value.text().to_owned()),
        ));
    }
    Ok(cells)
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

pub fn value_at(root: Node, path: &String) -> Result<String, Error> {
    if path.is_empty() {
        Ok(root.text().to_owned())
    } else {
        select(root, slice::from_ref(path))
    }
}
