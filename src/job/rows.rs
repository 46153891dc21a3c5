//! Reads the `rows` of a crawl or of a browser page.

use super::recipe::{patterns, selector};
use super::{Notes, needs};
use crate::base::json_input::{Invalid, Node, Object};
use crate::read::Dataset;
use crate::read::html::Selector;
use crate::read::recipe::{Column, CssField, RowSource, Rows};

const CSS_KEYS: &[&str] = &["selector", "attribute", "all", "optional"];
const PATH_KEYS: &[&str] = &["path", "optional"];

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
        let keys = if from.is_some() { PATH_KEYS } else { CSS_KEYS };
        let object = node
            .is_object()
            .then(|| notes.object(&node, keys))
            .transpose()?;
        match (from, &object) {
            (Some(_), Some(object)) => paths.push(object.require("path")?.string()?),
            (Some(_), None) => paths.push(node.string()?),
            (None, Some(object)) => css_fields.push(long_css_field(object)?),
            (None, None) => css_fields.push(short_css_field(&node)?),
        }
        let optional = object.as_ref().and_then(|it| it.given("optional"));
        if optional.is_some() || (from.is_some() && object.is_some()) {
            notes.needs(needs::OPTIONAL);
        }
        let is_optional = optional.map(Node::boolean).transpose()? == Some(true);
        columns.push(Column { name, is_optional });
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

fn long_css_field(field: &Object) -> Result<CssField, Invalid> {
    let attribute = field.get("attribute", Node::string)?;
    Ok(CssField {
        selector: field.get("selector", selector)?,
        attribute: attribute.map(|name| name.trim().to_owned()),
        all: field.get("all", Node::boolean)?.unwrap_or(false),
    })
}

/// It is `"CSS"` or `"CSS@attribute"`.
fn short_css_field(node: &Node) -> Result<CssField, Invalid> {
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
