//! `inspect`: shows a page's lists, each with the command that gives it as a table.

use super::crawl::{NO_RENDER, RENDER, render_option, with_scheme};
use super::{Args, Command, Device, Exit, Flag, Interruption, Result, print, results};
use crate::base::cancel::Stop;
use crate::base::json::OrderedObject;
use crate::base::text::printable;
use crate::service::OnePage;
use serde::Deserialize;
use serde_json::value::RawValue;
use std::io;

/// Of a value in a sample, so that a row fits on a few lines.
const MAX_SHOWN_CHARS: usize = 100;

pub const INSPECT: Command = Command {
    name: "inspect",
    operands: "URL",
    count: 1..=1,
    summary: "Find a page's lists, and the command that gives each as a table",
    about: "Shows the best few lists and tables of an HTML page, a feed or JSON. Each comes with its \
            count, three rows, and a crawl command that also follows the link to the next page. It \
            loads one page, obeys robots.txt and the allowlist, and exits with 3 if the page could \
            not be had.",
    flags: &[
        RENDER,
        NO_RENDER,
        Flag {
            name: "json",
            value: "",
            help: "Print JSON, with each list's rows as a job file has them",
        },
    ],
    examples: &["si-agent inspect shop.example/pans"],
    run: inspect,
};

#[derive(Deserialize)]
struct Inspection {
    url: String,
    rendered: bool,
    lists: Vec<List>,
    follow: Option<String>,
    data: Vec<String>,
}

/// Its objects stay text until they are shown, which keeps their members in order.
#[derive(Deserialize)]
struct List {
    rows: Box<RawValue>,
    count: usize,
    sample: Vec<Box<RawValue>>,
}

impl List {
    fn is_of_json(&self) -> bool {
        OrderedObject::parse(self.rows.get()).is_ok_and(|rows| rows.json("from") == "\"json\"")
    }
}

fn inspect(args: &Args) -> Result {
    let url = with_scheme(args.operand(0).trim());
    let file = OnePage::inspection_job(&url, render_option(args)?)?;
    let device = Device::open()?;
    let interruption = Interruption::watch(Stop::Canceled)?;
    let page = OnePage::load(device, file, interruption.cancel.clone())?;
    let printed = match page.inspection() {
        Some(inspection) if args.has("json") => print::json(&inspection),
        Some(inspection) => print::text(&report(&inspection).map_err(io::Error::from)?),
        None => {
            let kind = page.kind();
            Err(Exit::Incomplete(format!(
                "the page is {kind}, and lists are found only in HTML, XML and JSON"
            )))
        }
    };
    interruption
        .check()
        .and(results::conclude(page.verdict))
        .and(printed)
}

fn report(inspection: &OrderedObject) -> serde_json::Result<String> {
    let page: Inspection = serde_json::from_str(&serde_json::to_string(inspection)?)?;
    let mut lines = Vec::new();
    for (number, list) in (1..).zip(&page.lists) {
        let rows = if list.count == 1 { "row" } else { "rows" };
        lines.push(format!("List {number}: {} {rows}", list.count));
        for row in &list.sample {
            lines.push(String::new());
            lines.extend(lines_of_row(&OrderedObject::parse(row.get())?));
        }
        lines.extend([String::new(), command(&page, list)?, String::new()]);
    }
    if page.lists.is_empty() {
        lines.push("No list was found. `si-agent read URL` shows what the page says.".into());
    }
    if page.rendered {
        lines.push("The page was read in the browser, since scripts draw it.".into());
    }
    let is_json = page.lists.iter().any(List::is_of_json);
    lines.push(match &page.follow {
        Some(follow) => format!("Next page: {follow}"),
        None if is_json => {
            "If the API has more pages, put {page} in the URL, and add --pages or --cursor.".into()
        }
        None => "No link to a next page was found.".into(),
    });
    if !page.data.is_empty() {
        lines.push(format!(
            "Embedded data, for --from or --extract: {}",
            page.data.join(", ")
        ));
    }
    Ok(lines
        .iter()
        .map(|line| format!("{}\n", printable(line)))
        .collect())
}

fn lines_of_row(row: &OrderedObject) -> Vec<String> {
    let width = row
        .iter()
        .map(|(name, _)| name.chars().count())
        .max()
        .unwrap_or(0);
    let width = width.min(MAX_SHOWN_CHARS);
    let line = |(name, value): (&str, &RawValue)| {
        let text = row.text(name).unwrap_or_else(|| value.get().to_owned());
        let shown: String = text.chars().take(MAX_SHOWN_CHARS).collect();
        let more = if shown.len() < text.len() { "..." } else { "" };
        format!("  {name:width$}  {shown}{more}")
    };
    row.iter().map(line).collect()
}

/// On one line, which every shell reads alike.
fn command(page: &Inspection, list: &List) -> serde_json::Result<String> {
    let rows = OrderedObject::parse(list.rows.get())?;
    let mut words = ["si-agent", "crawl", &page.url].map(str::to_owned).to_vec();
    words.extend(page.rendered.then(|| "--render".to_owned()));
    words.extend(["--follow", page.follow.as_deref().unwrap_or("false")].map(str::to_owned));
    for name in ["table", "from", "each"] {
        if let Some(value) = rows.text(name) {
            words.extend([format!("--{name}"), value]);
        }
    }
    if let Some(fields) = rows.get("fields") {
        let fields = OrderedObject::parse(fields.get())?;
        for (name, _) in fields.iter() {
            let target = fields.text(name).unwrap_or_default();
            words.extend(["--field".to_owned(), format!("{name}={target}")]);
        }
    }
    words.extend(["--format", "csv"].map(str::to_owned));
    let words: Vec<_> = words.iter().map(|word| for_shell(word)).collect();
    Ok(words.join(" "))
}

/// The page chose these words, so none may mean anything to a shell. A backslash stands outside the
/// quotes, since fish reads one inside them.
fn for_shell(word: &str) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_./:=@".contains(c);
    if !word.is_empty() && word.chars().all(is_plain) && !word.starts_with('=') {
        return word.to_owned();
    }
    let escaped = word.chars().map(|c| match c {
        '\'' | '\\' => format!("'\\{c}'"),
        _ => c.to_string(),
    });
    format!("'{}'", escaped.collect::<String>())
}

#[cfg(all(test, unix))]
mod tests {
    use super::for_shell;
    use std::process::Command;

    #[test]
    fn a_shell_reads_each_word_as_it_was() {
        for word in [
            "a@href",
            "",
            "it's",
            "$(exit 1)",
            "`x` \\' !y",
            "a > b; *",
            "#id",
            "~",
        ] {
            let script = format!("printf %s {}", for_shell(word));
            let output = Command::new("sh").args(["-c", &script]).output().unwrap();
            assert_eq!(String::from_utf8_lossy(&output.stdout), word);
        }
    }
}
