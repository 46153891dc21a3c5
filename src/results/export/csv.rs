//! Results as a table that a spreadsheet opens safely.

use crate::base::json::OrderedObject;
use crate::base::text::printable;
use crate::job::{Job, Kind};
use csv_core::{Terminator, WriteResult, WriterBuilder};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use std::io::{self, Write};

const OF_A_RESPONSE: [&str; 3] = ["status", "error", "errorDetail"];
const OF_A_COMMAND: [&str; 7] = [
    "code",
    "stdout",
    "stderr",
    "timedOut",
    "canceled",
    "deniedHosts",
    "truncated",
];
/// Where `--files` puts an item's path. A crawl's file has it in `file`.
const PATHS: [&str; 3] = ["markdownPath", "bodyPath", "screenshotPath"];

/// A job's file says what its table looks like, so the header is there even with no line below it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Columns {
    /// A line for each row, with these fields.
    Rows(Vec<String>),
    /// A line for each item, with these members of its own and of its `fields`.
    Items {
        members: Vec<String>,
        fields: Vec<String>,
    },
}

pub struct Table {
    columns: Columns,
    has_path_column: bool,
    is_for_terminal: bool,
    has_header: bool,
    /// The pages whose rows are missing or incomplete.
    failed_pages: usize,
}

impl Columns {
    pub fn of(job: &Job) -> Columns {
        let row_fields = job.row_fields();
        if !row_fields.is_empty() {
            return Columns::Rows(once_each(row_fields));
        }
        let mut fields = Vec::new();
        if let Job::Browser(batch) = job {
            let of_pages = batch
                .pages
                .iter()
                .flat_map(|page| page.fields.iter().flatten());
            fields = once_each(of_pages.map(|field| field.name.clone()).collect());
        }
        Columns::of_items(job.kind(), fields)
    }

    /// Of a job without `rows`, whose pages have these `fields`.
    pub fn of_items(kind: Kind, fields: Vec<String>) -> Columns {
        let named_by = |key| [&[key][..], &OF_A_RESPONSE].concat();
        let members = match kind {
            Kind::Http | Kind::Browser => named_by("id"),
            Kind::Exec => OF_A_COMMAND.into(),
            Kind::Crawl => named_by("url"),
        };
        let members = members.into_iter().map(str::to_owned).collect();
        Columns::Items { members, fields }
    }
}

fn once_each(mut names: Vec<String>) -> Vec<String> {
    let mut seen = std::collections::HashSet::new();
    names.retain(|name| seen.insert(name.clone()));
    names
}

impl Table {
    pub fn new(columns: Columns, is_for_terminal: bool) -> Table {
        Table {
            columns,
            has_path_column: false,
            is_for_terminal,
            has_header: false,
            failed_pages: 0,
        }
    }

    /// Only a line for each item has room for it.
    pub fn add_path_column(&mut self) {
        self.has_path_column = matches!(self.columns, Columns::Items { .. });
    }

    pub fn add(&mut self, out: &mut impl Write, json: &str) -> io::Result<()> {
        self.write_header(out)?;
        let item = OrderedObject::parse(json)?;
        match &self.columns {
            Columns::Rows(fields) => {
                self.failed_pages += usize::from(has_gone_wrong(&item));
                let rows = item.get("rows").map_or("[]", RawValue::get);
                for row in serde_json::from_str::<Vec<&RawValue>>(rows)? {
                    let row = OrderedObject::parse(row.get())?;
                    let values = [item.get("finalUrl")]
                        .into_iter()
                        .chain(fields.iter().map(|name| row.get(name)));
                    self.write_line(out, values.map(cell))?;
                }
                Ok(())
            }
            Columns::Items { members, fields } => {
                let found = item.object("fields");
                let file = item.object("file");
                let mut values: Vec<_> = members.iter().map(|name| item.get(name)).collect();
                values.extend(fields.iter().map(|name| found.as_ref()?.get(name)));
                if self.has_path_column {
                    let of_file = file.as_ref().and_then(|file| file.get("path"));
                    values.push(of_file.or_else(|| PATHS.iter().find_map(|name| item.get(name))));
                }
                self.write_line(out, values.into_iter().map(cell))
            }
        }
    }

    pub fn finish(&mut self, out: &mut impl Write, items: usize) -> io::Result<Option<String>> {
        self.write_header(out)?;
        let failed = self.failed_pages;
        Ok((failed > 0).then(|| {
            format!("{failed} of {items} pages failed or were cut, so their rows are missing; --format json shows why")
        }))
    }

    fn write_header(&mut self, out: &mut impl Write) -> io::Result<()> {
        if std::mem::replace(&mut self.has_header, true) {
            return Ok(());
        }
        let (mut names, fields) = match &self.columns {
            Columns::Rows(fields) => (vec!["pageUrl"], fields),
            Columns::Items { members, fields } => {
                (members.iter().map(String::as_str).collect(), fields)
            }
        };
        names.extend(fields.iter().map(String::as_str));
        names.extend(self.has_path_column.then_some("path"));
        self.write_line(out, names.into_iter().map(|name| inert(name.to_owned())))
    }

    fn write_line(
        &self,
        out: &mut impl Write,
        cells: impl Iterator<Item = String>,
    ) -> io::Result<()> {
        let mut writer = WriterBuilder::new().terminator(Terminator::CRLF).build();
        let mut buffer = [0; 4096];
        for (index, cell) in cells.enumerate() {
            if index > 0 {
                let (_, written) = writer.delimiter(&mut buffer);
                out.write_all(&buffer[..written])?;
            }
            let cell = if self.is_for_terminal {
                printable(&cell).into_owned()
            } else {
                cell
            };
            let mut rest = cell.as_bytes();
            loop {
                let (result, read, written) = writer.field(rest, &mut buffer);
                out.write_all(&buffer[..written])?;
                rest = &rest[read..];
                if result == WriteResult::InputEmpty {
                    break;
                }
            }
        }
        let (_, written) = writer.terminator(&mut buffer);
        out.write_all(&buffer[..written])
    }
}

fn has_gone_wrong(item: &OrderedObject) -> bool {
    let status = item
        .get("status")
        .and_then(|status| status.get().parse::<u16>().ok());
    item.get("error").is_some()
        || item.get("truncated").is_some()
        || status.is_some_and(|status| status >= 400)
}

fn cell(value: Option<&RawValue>) -> String {
    let json = value.map_or("", RawValue::get);
    serde_json::from_str(json).map_or_else(|_| json.to_owned(), inert)
}

/// A spreadsheet would run text that starts like a formula.
fn inert(text: String) -> String {
    let is_plain_number = || {
        text.bytes().all(|byte| b"0123456789+-.eE".contains(&byte)) && text.parse::<f64>().is_ok()
    };
    if text.starts_with(['=', '+', '-', '@', '\t', '\r']) && !is_plain_number() {
        return format!("'{text}");
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    fn table(items: &[&str], is_for_terminal: bool) -> (String, Option<String>) {
        let mut table = Table::new(
            Columns::Rows(vec!["a".into(), "=b".into()]),
            is_for_terminal,
        );
        let mut out = Vec::new();
        for item in items {
            table.add(&mut out, item).unwrap();
        }
        let warning = table.finish(&mut out, items.len()).unwrap();
        (String::from_utf8(out).unwrap(), warning)
    }

    #[test]
    fn cells_are_quoted_and_none_is_a_formula() {
        let page = r#"{"finalUrl": "u", "status": 200, "rows": [{"a": "x,\"y\"\n", "=b": null}, {"a": -1.50, "=b": ["c"]},
                       {"a": "-1.5", "=b": "-1+cmd"}, {"a": "@a", "=b": "\t=1"}, {"a": "-inf"}]}"#;
        let (text, warning) = table(&[page, r#"{"status": 404}"#], false);
        assert_eq!(
            text,
            "pageUrl,a,'=b\r\nu,\"x,\"\"y\"\"\n\",\r\nu,-1.50,\"[\"\"c\"\"]\"\r\nu,-1.5,'-1+cmd\r\nu,'@a,'\t=1\r\nu,'-inf,\r\n"
        );
        assert!(warning.unwrap().starts_with("1 of 2 pages"));
    }

    #[test]
    fn a_long_cell_is_quoted_for_a_comma_anywhere_and_a_terminal_gets_no_escape() {
        let long = "x".repeat(10_000);
        let page = format!(r#"{{"rows": [{{"a": "{long},\u001b"}}]}}"#);
        assert!(
            table(&[&page], true)
                .0
                .ends_with(&format!(",\"{long},\\u{{1b}}\",\r\n"))
        );
        assert_eq!(table(&[], false), ("pageUrl,a,'=b\r\n".into(), None));
    }
}
