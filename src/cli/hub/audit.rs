//! `audit`: prints the hub's log a page at a time, since it only grows.

use super::store::{self, DATABASE};
use crate::base::cancel::Cancel;
use crate::base::text::printable;
use crate::cli::{Args, Command, Device, Result, print};
use crate::fleet::client::{Api, Enrollment};
use crate::fleet::hub::audit::AuditEntry;
use crate::fleet::hub::store::{AuditQuery, Registry};
use std::io::{self, BufWriter, Write};

const PAGE: usize = 500;

pub const AUDIT: Command = Command {
    name: "audit",
    operands: "",
    count: 0..=0,
    summary: "Print who did what on a hub, oldest first",
    about: "In the hub's home it reads the store. On an enrolled machine it asks the hub, with a token \
            that has agents:write.",
    flags: &[print::JSON, DATABASE],
    examples: &["si-agent audit | grep job.submit"],
    run: audit,
};

const TITLES: [&str; 6] = [
    "TIME (UTC)",
    "WHO",
    "ADDRESS",
    "ACTION",
    "SUBJECT",
    "DETAIL",
];

/// Gives the next page of the log, and an empty one at its end.
type NextPage = Box<dyn FnMut() -> Result<Vec<AuditEntry>>>;

fn audit(args: &Args) -> Result {
    let Device { home, settings } = Device::open()?;
    let next_page = if store::hub_is_elsewhere(&home, args)
        && let Some(enrollment) = Enrollment::find(&home)?
    {
        pages_from_hub(Api::new(&enrollment, &settings, Cancel::default()))
    } else {
        pages_from_store(store::open_to_read(args)?)
    };
    if args.has("json") {
        print_json(next_page)
    } else {
        print_table(next_page)
    }
}

fn pages_from_hub(api: Api) -> NextPage {
    let mut after = None;
    let mut has_more = true;
    Box::new(move || {
        if !has_more {
            return Ok(Vec::new());
        }
        let page = api.audit(after.take())?;
        after = page.next;
        has_more = after.is_some();
        Ok(page.entries)
    })
}

fn pages_from_store(registry: Box<dyn Registry>) -> NextPage {
    let mut query = AuditQuery::first(PAGE);
    Box::new(move || {
        let mut entries = Vec::new();
        for (position, entry) in registry.audit(&query)? {
            query.after = Some(position);
            entries.push(entry);
        }
        Ok(entries)
    })
}

fn print_json(mut next_page: NextPage) -> Result {
    // If the log cannot be read at all, nothing is printed.
    let mut page = next_page()?;
    let mut out = BufWriter::new(print::stdout_for_documents()?);
    // Each entry has a line of its own, so that grep finds whole ones.
    let mut separator = "\n";
    write!(out, "[")?;
    while !page.is_empty() {
        for entry in &page {
            write!(out, "{separator}")?;
            serde_json::to_writer(&mut out, entry).map_err(io::Error::from)?;
            separator = ",\n";
        }
        page = next_page()?;
    }
    writeln!(out, "\n]")?;
    Ok(out.flush()?)
}

fn print_table(mut next_page: NextPage) -> Result {
    let mut page = next_page()?;
    let mut text = line(TITLES);
    while !page.is_empty() {
        for entry in &page {
            let address = entry
                .address
                .map_or(String::new(), |address| address.to_string());
            let detail = entry.detail.as_deref().unwrap_or("");
            text += &line([
                &entry.at,
                &entry.who,
                &address,
                &entry.action,
                &entry.subject,
                detail,
            ]);
        }
        print::text(&text)?;
        text.clear();
        page = next_page()?;
    }
    Ok(())
}

/// The widths are fixed, so that all pages line up.
fn line(cells: [&str; 6]) -> String {
    let [at, who, address, action, subject, detail] = cells.map(printable);
    let line = format!("{at:20}  {who:16}  {address:15}  {action:15}  {subject:16}  {detail}");
    format!("{}\n", line.trim_end())
}
