//! Results as a table that a spreadsheet opens safely.

use super::all_columns::AllColumns;
use super::for_each_item;
use crate::base::json::OrderedObject;
use crate::base::text::printable;
use crate::job::{Job, Kind};
use csv_core::{Terminator, WriteResult, WriterBuilder};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, Write};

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
const OF_A_PAGE_CHANGE: [&str; 3] = ["change", "url", "diff"];
/// Stands before the name of a row's field if one of our own columns has that name too.
const OF_THE_ROW: &str = "rows.";
/// Stands before the name of a browser page's field if another column has that name too.
const OF_THE_PAGE: &str = "fields.";
/// The last column of a crawl's items.
const FOUND_ON: &str = "foundOn";
/// Where `--files` puts an item's path. A crawl's file has it in `file`.
const PATHS: [&str; 3] = ["markdownPath", "bodyPath", "screenshotPath"];

/// A job's file says what its table looks like, so the header is there even with no line below it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Columns {
    /// A line for each row, with its own fields and then those of its browser page.
    Rows(Vec<String>),
    /// As `Rows`, but these are only the names that the job gives. The rows bring more.
    #[serde(skip)]
    RowsWithMore(Vec<String>),
    /// A line for each item, with these members of its own and of its `fields`.
    Items {
        members: Vec<String>,
        fields: Vec<String>,
    },
    /// A line for each change of `--changes`: of a row with these fields, or else of a page.
    #[serde(skip)]
    Changes(Option<Vec<String>>),
}

pub struct Table {
    columns: Columns,
    has_path_column: bool,
    is_for_terminal: bool,
    has_header: bool,
    /// The pages whose rows are missing or incomplete.
    failed_pages: usize,
    /// The items so far, while the header cannot be written, and the columns that they have.
    spool: Option<(BufWriter<File>, AllColumns)>,
}

impl Columns {
    pub fn of(job: &Job) -> Columns {
        let mut fields = Vec::new();
        if let Job::Browser(batch) = job {
            let of_pages = batch
                .pages
                .iter()
                .flat_map(|page| page.fields.iter().flatten());
            fields = once_each(of_pages.map(|field| field.name.clone()).collect());
        }
        let Some(mut names) = job.row_fields().map(once_each) else {
            return Columns::of_items(job.kind(), fields);
        };
        for name in fields {
            let prefix = if names.contains(&name) {
                OF_THE_PAGE
            } else {
                ""
            };
            names.push(format!("{prefix}{name}"));
        }
        if job.takes_all_columns() {
            Columns::RowsWithMore(names)
        } else {
            Columns::Rows(names)
        }
    }

    /// For a job that has ended. Its results are read only if its rows bring their own columns, and
    /// `open_results` gives `None` if it has none.
    pub fn of_ended<E: From<io::Error>>(
        job: &Job,
        open_results: impl FnOnce() -> Result<Option<Box<dyn Read>>, E>,
    ) -> Result<Columns, E> {
        let known = match Columns::of(job) {
            Columns::RowsWithMore(known) => known,
            columns => return Ok(columns),
        };
        let mut all = AllColumns::default();
        if let Some(results) = open_results()? {
            for_each_item(results, |item| all.add(item.get()))?;
        }
        Ok(Columns::Rows(all.finish(&known)?))
    }

    /// Of a job without `rows`, whose pages have these `fields`.
    fn of_items(kind: Kind, fields: Vec<String>) -> Columns {
        let named_by = |key| [&[key][..], &OF_A_RESPONSE].concat();
        let members = match kind {
            Kind::Http | Kind::Browser => named_by("id"),
            Kind::Exec => OF_A_COMMAND.into(),
            Kind::Crawl => named_by("url"),
        };
        let members = members.into_iter().map(str::to_owned).collect();
        Columns::Items { members, fields }
    }

    fn are_of_crawl(&self) -> bool {
        matches!(self, Columns::Items { members, .. } if members.iter().any(|it| it == "url"))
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
            spool: None,
        }
    }

    /// Only a line for each item has room for it.
    pub fn add_path_column(&mut self) {
        self.has_path_column = matches!(self.columns, Columns::Items { .. });
    }

    /// Where the rows bring their own columns, the items wait in `scratch` until all have come.
    pub fn spool_in(&mut self, scratch: impl FnOnce() -> io::Result<File>) -> io::Result<()> {
        if let Columns::RowsWithMore(_) = self.columns {
            self.spool = Some((BufWriter::new(scratch()?), AllColumns::default()));
        }
        Ok(())
    }

    pub fn add(&mut self, out: &mut impl Write, json: &str) -> io::Result<()> {
        if let Some((spool, columns)) = &mut self.spool {
            columns.add(json)?;
            return writeln!(spool, "{json}");
        }
        self.write_header(out)?;
        let item = OrderedObject::parse(json)?;
        match &self.columns {
            Columns::Rows(names) | Columns::RowsWithMore(names) => {
                self.failed_pages += usize::from(has_gone_wrong(&item));
                self.add_rows(out, &item, names)
            }
            Columns::Changes(None) => {
                let values = OF_A_PAGE_CHANGE.map(|name| item.get(name));
                self.write_line(out, values.into_iter().map(cell))
            }
            Columns::Changes(Some(names)) => {
                let row = item.object("row");
                let mut values = vec![item.get("change")];
                values.extend(values_of(row.as_ref(), names));
                values.push(item.get("before"));
                self.write_line(out, values.into_iter().map(cell))
            }
            Columns::Items { members, fields } => {
                let found = item.object("fields");
                let file = item.object("file");
                let mut values: Vec<_> = members.iter().map(|name| item.get(name)).collect();
                values.extend(values_of(found.as_ref(), fields));
                if self.has_path_column {
                    let of_file = file.as_ref().and_then(|file| file.get("path"));
                    values.push(of_file.or_else(|| PATHS.iter().find_map(|name| item.get(name))));
                }
                values.extend(self.columns.are_of_crawl().then(|| item.get(FOUND_ON)));
                self.write_line(out, values.into_iter().map(cell))
            }
        }
    }

    fn add_rows(
        &self,
        out: &mut impl Write,
        item: &OrderedObject,
        names: &[String],
    ) -> io::Result<()> {
        let page_fields = item.object("fields");
        let mut of_page = vec![None; names.len()];
        for (name, value) in page_fields.iter().flat_map(OrderedObject::iter) {
            let prefixed = format!("{OF_THE_PAGE}{name}");
            let column = names.iter().position(|it| *it == prefixed);
            if let Some(column) = column.or_else(|| names.iter().position(|it| it == name)) {
                of_page[column] = Some(value).filter(|value| value.get() != "null");
            }
        }
        let rows: Vec<&RawValue> =
            serde_json::from_str(item.get("rows").map_or("[]", RawValue::get))?;
        let mut rows: Vec<&str> = rows.into_iter().map(RawValue::get).collect();
        // A page without rows still gets a line for its fields.
        if rows.is_empty() && page_fields.is_some() {
            rows.push("{}");
        }
        for row in rows {
            let row = OrderedObject::parse(row)?;
            let of_row = values_of(Some(&row), names).into_iter();
            let values = of_row.zip(&of_page).map(|(own, page)| own.or(*page));
            self.write_line(
                out,
                [item.get("finalUrl")].into_iter().chain(values).map(cell),
            )?;
        }
        Ok(())
    }

    pub fn finish(&mut self, out: &mut impl Write, items: usize) -> io::Result<Option<String>> {
        if let (Some((spool, all)), Columns::RowsWithMore(known)) =
            (self.spool.take(), &self.columns)
        {
            self.columns = Columns::Rows(all.finish(known)?);
            let mut file = spool.into_inner()?;
            file.rewind()?;
            for line in BufReader::new(file).lines() {
                self.add(out, &line?)?;
            }
        }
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
        let (mut names, of_job, prefix) = match &self.columns {
            Columns::Rows(names) | Columns::RowsWithMore(names) => {
                (vec!["pageUrl".to_owned()], names, OF_THE_ROW)
            }
            Columns::Items { members, fields } => (members.clone(), fields, OF_THE_PAGE),
            Columns::Changes(Some(names)) => (vec!["change".to_owned()], names, OF_THE_ROW),
            Columns::Changes(None) => {
                return self.write_line(out, OF_A_PAGE_CHANGE.map(str::to_owned).into_iter());
            }
        };
        let place_of_job = names.len();
        names.extend(matches!(self.columns, Columns::Changes(_)).then(|| "before".to_owned()));
        names.extend(self.has_path_column.then(|| "path".to_owned()));
        names.extend(self.columns.are_of_crawl().then(|| FOUND_ON.to_owned()));
        // A reader that goes by the header would keep only one of two columns of the same name.
        let distinct = of_job.iter().map(|name| match names.contains(name) {
            true => format!("{prefix}{name}"),
            false => name.clone(),
        });
        let distinct = Vec::from_iter(distinct);
        names.splice(place_of_job..place_of_job, distinct);
        self.write_line(out, names.into_iter().map(inert))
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

/// The members of these names. They mostly stand in the same order, so the next one is tried first, and
/// a wide table costs no more for a cell than a narrow one.
fn values_of<'a>(object: Option<&'a OrderedObject>, names: &[String]) -> Vec<Option<&'a RawValue>> {
    let Some(object) = object else {
        return vec![None; names.len()];
    };
    let mut members = object.iter().peekable();
    let mut values = Vec::with_capacity(names.len());
    for name in names {
        values.push(match members.next_if(|(key, _)| key == name) {
            Some((_, value)) => Some(value).filter(|value| value.get() != "null"),
            None => object.get(name),
        });
    }
    values
}

fn has_gone_wrong(item: &OrderedObject) -> bool {
    let status = item
        .get("status")
        .and_then(|status| status.get().parse::<u16>().ok());
    // A 404 or 410 behind a link is a dead link, which never had any rows.
    let is_linked = !matches!(item.json("depth"), "null" | "0");
    let is_bad =
        status.is_some_and(|status| status >= 400 && !(is_linked && matches!(status, 404 | 410)));
    (is_bad && item.get("pastEnd").is_none())
        || item.get("error").is_some()
        || item.get("truncated").is_some()
}

fn cell(value: Option<&RawValue>) -> String {
    let json = value.map_or("", RawValue::get);
    serde_json::from_str(json).map_or_else(|_| json.to_owned(), inert)
}

/// A spreadsheet would run text that starts like a formula.
fn inert(text: String) -> String {
    if text.starts_with(['=', '+', '-', '@', '\t', '\r']) && !is_signed_number(&text) {
        return format!("'{text}");
    }
    text
}

/// However it is written, as in `-1,50 €` or `+6.1%`. No formula can be made of these characters.
fn is_signed_number(text: &str) -> bool {
    let is_of_number = |c: char| c.is_ascii_digit() || ".,'’ \u{a0}\u{202f}%$€£¥".contains(c);
    let is_scientific =
        |rest: &str| rest.starts_with(|c: char| c.is_ascii_digit()) && rest.parse::<f64>().is_ok();
    text.strip_prefix(['+', '-']).is_some_and(|rest| {
        (rest.chars().all(is_of_number) && rest.contains(|c: char| c.is_ascii_digit()))
            || is_scientific(rest)
    })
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
    fn a_signed_number_is_no_formula() {
        assert!(
            ["-1,50 €", "+6.1%", "-$5", "-1e-3"]
                .into_iter()
                .all(is_signed_number)
        );
        assert!(
            !["-1+2", "-A1", "-$A$1", "=1", "-"]
                .into_iter()
                .any(is_signed_number)
        );
    }

    #[test]
    fn a_browser_batch_with_rows_keeps_each_pages_fields() {
        let columns = Columns::Rows(vec!["a".into(), "fields.a".into(), "b".into()]);
        let (mut table, mut out) = (Table::new(columns, false), Vec::new());
        for item in [
            r#"{"finalUrl": "u", "rows": [{"a": 1}, {"a": 2}], "fields": {"a": "x"}}"#,
            r#"{"finalUrl": "v", "fields": {"b": "y"}}"#,
            r#"{"finalUrl": "w", "rows": []}"#,
        ] {
            table.add(&mut out, item).unwrap();
        }
        assert_eq!(
            out,
            b"pageUrl,a,fields.a,b\r\nu,1,x,\r\nu,2,x,\r\nv,,,y\r\n"
        );
    }

    #[test]
    fn a_field_that_is_named_like_one_of_our_columns_gets_a_prefix() {
        let of_items = Columns::of_items(Kind::Browser, vec!["status".into()]);
        for (columns, header) in [
            (
                Columns::Rows(vec!["pageUrl".into()]),
                "pageUrl,rows.pageUrl\r\n",
            ),
            (of_items, "id,status,error,errorDetail,fields.status\r\n"),
        ] {
            let mut out = Vec::new();
            Table::new(columns, false).finish(&mut out, 0).unwrap();
            assert_eq!(out, header.as_bytes());
        }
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
