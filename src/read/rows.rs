//! Rows of JSON data, found by paths. Rows of elements are left to `html`.

use super::data::select::select;
use super::data::{Error, Json, MAX_BYTES, Node};
use super::{Table, Value};
use std::slice;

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
        for path in fields {
            let json = value_at(node, path)?;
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

fn value_at(root: Node, path: &String) -> Result<String, Error> {
    if path.is_empty() {
        Ok(root.text().to_owned())
    } else {
        select(root, slice::from_ref(path))
    }
}
