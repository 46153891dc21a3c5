//! Reads the `rows` of a crawl or of a browser page.

use super::Notes;
use super::recipe::{patterns, selector};
use crate::base::json_input::{Invalid, Node};
use crate::read::Dataset;
use crate::read::html::Selector;
use crate::read::recipe::{Column, CssField, RowSource, Rows};

pub fn parse(node: &Node, notes: &mut Notes) -> Result<Rows, Invalid> {
    let rows = notes.object(node, &["on", "from", "each", "fields"])?;
    let written_fields = rows.require("fields")?;
    let entries = written_fields.entries()?;
    if entries.is_empty() {
        return Err(written_fields.invalid("at least 1 field"));
    }
    let from = rows.get("from", |node| node.choice(&Dataset::ALL, Dataset::name))?;
    let mut columns = Vec::new();
    let mut paths = Vec::new();
    let mut css_fields = Vec::new();
    for (name, node) in entries {
        match from {
            Some(_) => paths.push(node.string()?),
            None => css_fields.push(css_field(&node, notes)?),
        }
        columns.push(Column { name });
    }
    let source = match from {
        Some(from) => RowSource::Data {
            from,
            each: rows.get("each", Node::string)?,
            fields: paths,
        },
        None => RowSource::Elements {
            each: rows.get("each", selector)?,
            fields: css_fields,
        },
    };
    Ok(Rows {
        on: rows.get("on", patterns)?,
        columns,
        source,
    })
}

/// A field is `"CSS"`, `"CSS@attribute"` or an object.
fn css_field(node: &Node, notes: &mut Notes) -> Result<CssField, Invalid> {
    if node.is_object() {
        let field = notes.object(node, &["selector", "attribute", "all"])?;
        let attribute = field.get("attribute", Node::string)?;
        return Ok(CssField {
            selector: field.get("selector", selector)?,
            attribute: attribute.map(|name| name.trim().to_owned()),
            all: field.get("all", Node::boolean)?.unwrap_or(false),
        });
    }
    let text = node.string()?;
    let (css, attribute) = match text.trim().rsplit_once('@') {
        // An `@` may also be part of the selector: in quotes, or after a backslash.
        Some((css, name)) if is_attribute_name(name) && !css.ends_with('\\') => {
            (css.trim(), Some(name.to_owned()))
        }
        _ => (text.trim(), None),
    };
    let selector = match css {
        "" => None,
        css => Some(Selector::parse(css).map_err(|why| node.invalid(why))?),
    };
    Ok(CssField {
        selector,
        attribute,
        all: false,
    })
}

fn is_attribute_name(text: &str) -> bool {
    let mut chars = text.chars();
    !text.is_empty() && chars.all(|c| c.is_alphanumeric() || "-_:.".contains(c))
}
