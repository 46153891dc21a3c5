//! Reads the `rows` of a crawl or of a browser page. Each field is left to `field`.

use super::field::Field;
use super::recipe::{patterns, selector};
use super::{Notes, needs};
use crate::base::json_input::{Invalid, Node, Object};
use crate::read::Dataset;
use crate::read::html::Selector;
use crate::read::recipe::{CssField, RowSource, Rows, TableField};

/// What messages call the link of `open`.
const LINK: &str = "open.link";

pub fn parse(node: &Node, notes: &mut Notes) -> Result<Rows, Invalid> {
    let written = notes.object(node, &["on", "from", "each", "table", "fields", "open"])?;
    let table = written.get("table", selector)?;
    let from = written.get("from", dataset)?;
    let mut rows = Rows::without_fields(match (from, table) {
        (_, Some(_)) if from.is_some() || written.given("each").is_some() => {
            return Err(written
                .require("table")?
                .invalid("takes whole tables, so it goes with neither each nor from"));
        }
        (_, Some(tables)) => {
            notes.needs(needs::TABLE);
            RowSource::Tables {
                tables,
                fields: Vec::new(),
            }
        }
        (Some(from), None) => in_data(from, written.get("each", Node::string)?),
        (None, None) => in_elements(written.get("each", selector)?),
    });
    rows.on = written.get("on", patterns)?;
    let open = written.get("open", |node| {
        notes.object(node, &["link", "fields", "from"])
    })?;
    // A list may give nothing but the links to its pages.
    let may_lack_fields = open.is_some() && written.given("fields").is_none();
    if !(may_lack_fields && matches!(rows.source, RowSource::Elements { .. })) {
        add_fields(&mut rows, &written, notes)?;
    }
    if let Some(open) = open {
        add_open(&mut rows, &open, notes)?;
    }
    Ok(rows)
}

fn add_open(rows: &mut Rows, open: &Object, notes: &mut Notes) -> Result<(), Invalid> {
    notes.needs(needs::OPEN);
    let mut opened = Rows::without_fields(match open.get("from", dataset)? {
        Some(from) => in_data(from, None),
        None => in_elements(None),
    });
    let written_fields = open.require("fields")?;
    if written_fields.is_null() {
        return Err(written_fields.invalid("at least 1 field"));
    }
    add_fields(&mut opened, open, notes)?;
    let own_names = rows.names();
    for (name, node) in written_fields.entries()? {
        if own_names.contains(&name) {
            return Err(node.invalid("is a field of the list too; give one of them another name"));
        }
        rows.reserved.push(name);
    }
    let link = open.require("link")?;
    let field = Field::parse(LINK, link, rows.dataset().is_some(), notes)?;
    if field.all || field.column.filters.conversion.is_some() {
        return Err(link.invalid("must give one URL, so it takes neither all, number nor date"));
    }
    add_field(rows, field, true).map_err(|why| link.invalid(why))?;
    rows.open = Some(Box::new(opened));
    Ok(())
}

/// Without `fields`, a table gives all its columns and JSON all its keys.
fn add_fields(rows: &mut Rows, written: &Object, notes: &mut Notes) -> Result<(), Invalid> {
    if written.given("fields").is_none() && !matches!(rows.source, RowSource::Elements { .. }) {
        notes.needs(needs::ALL_COLUMNS);
        rows.takes_all = true;
        return Ok(());
    }
    let fields = written.require("fields")?;
    let entries = fields.entries()?;
    if entries.is_empty() {
        return Err(fields.invalid("at least 1 field"));
    }
    for (name, node) in entries {
        let field = Field::parse(&name, &node, rows.dataset().is_some(), notes)?;
        add_field(rows, field, false).map_err(|why| node.invalid(why))?;
    }
    Ok(())
}

fn add_field(rows: &mut Rows, field: Field, is_link: bool) -> Result<(), String> {
    let Field {
        column,
        target,
        attribute,
        all,
    } = field;
    rows.columns.push(column);
    match &mut rows.source {
        RowSource::Data { fields, .. } => fields.push(target),
        RowSource::Elements { fields, .. } => fields.push(CssField {
            selector: match target.as_str() {
                "" => None,
                css => Some(Selector::parse(css).map_err(|why| why.to_string())?),
            },
            is_link: is_link && attribute.is_none(),
            attribute,
            all,
        }),
        RowSource::Tables { .. } if target.is_empty() || all => {
            return Err("names one column of the table, by its header or its number".into());
        }
        RowSource::Tables { fields, .. } => fields.push(TableField {
            selector: Selector::parse(&target).ok().filter(|_| is_link),
            header: target,
            attribute: attribute.or(is_link.then(|| "href".to_owned())),
        }),
    }
    Ok(())
}

fn in_data(from: Dataset, each: Option<String>) -> RowSource {
    let fields = Vec::new();
    RowSource::Data { from, each, fields }
}

fn in_elements(each: Option<Selector>) -> RowSource {
    let fields = Vec::new();
    RowSource::Elements { each, fields }
}

fn dataset(node: &Node) -> Result<Dataset, Invalid> {
    node.choice(&Dataset::ALL, Dataset::name)
}
