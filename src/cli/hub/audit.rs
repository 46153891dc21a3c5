//! `audit`: prints the hub's log a page at a time, since it only grows.

use super::store::{self, DATABASE};
use crate::base::cancel::Cancel;
use crate::base::text::printable;
use crate::cli::{Args, Command, Device, Flag, Result, print};
use crate::fleet::client::{Api, Enrollment};
use crate::fleet::hub::audit::Entry;
use std::io;

const PAGE: usize = 500;

pub const AUDIT: Command = Command {
    name: "audit",
    operands: "",
    count: 0..=0,
    summary: "Print who did what on a hub, oldest first",
    about: "In the hub's home it reads the store. On an enrolled machine it asks the hub, with a token \
            that has agents:write.",
    flags: &[
        Flag {
            name: "json",
            value: "",
            help: "Print JSON instead of a table",
        },
        DATABASE,
    ],
    examples: &["si-agent audit | grep job.submit"],
    run: audit,
};

fn audit(args: &Args) -> Result {
    let mut printer = Printer {
        is_json: args.has("json"),
        has_begun: false,
    };
    let Device { home, settings } = Device::open()?;
    if store::is_elsewhere(&home, args)
        && let Some(enrollment) = Enrollment::find(&home)?
    {
        let api = Api::new(&enrollment, &settings, Cancel::default());
        let mut after = None;
        loop {
            let (entries, next) = api.audit(after)?;
            printer.page(&entries)?;
            after = next;
            if after.is_none() {
                return printer.end();
            }
        }
    }
    let registry = store::open(args)?;
    let mut after = 0;
    loop {
        let (places, entries): (Vec<_>, Vec<_>) = registry.audit(after, PAGE)?.into_iter().unzip();
        let Some(&last) = places.last() else {
            return printer.end();
        };
        printer.page(&entries)?;
        after = last;
    }
}

struct Printer {
    is_json: bool,
    has_begun: bool,
}

impl Printer {
    fn page(&mut self, entries: &[Entry]) -> Result {
        let mut text = String::new();
        for entry in entries {
            if self.is_json {
                text += if self.has_begun { ",\n" } else { "[\n" };
                text += &serde_json::to_string(entry).map_err(io::Error::from)?;
            } else {
                if !self.has_begun {
                    text += &line([
                        "TIME (UTC)",
                        "WHO",
                        "ADDRESS",
                        "ACTION",
                        "SUBJECT",
                        "DETAIL",
                    ]);
                }
                let address = entry.address.map(|it| it.to_string()).unwrap_or_default();
                let detail = entry.detail.as_deref().unwrap_or_default();
                text += &line([
                    &entry.at,
                    &entry.who,
                    &address,
                    &entry.action,
                    &entry.subject,
                    detail,
                ]);
            }
            self.has_begun = true;
        }
        print::document(text.as_bytes())
    }

    fn end(self) -> Result {
        match (self.is_json, self.has_begun) {
            (true, true) => print::text("\n]\n"),
            (true, false) => print::text("[]\n"),
            (false, _) => Ok(()),
        }
    }
}

/// The widths are fixed, so that all pages line up.
fn line(cells: [&str; 6]) -> String {
    let [at, who, address, action, subject, detail] = cells.map(printable);
    let line = format!("{at:20}  {who:16}  {address:15}  {action:15}  {subject:16}  {detail}");
    format!("{}\n", line.trim_end())
}
