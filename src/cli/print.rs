//! Writes to standard output and standard error, and sets up the log. Whatever a page or a command
//! wrote reaches a terminal as plain text, never as escape sequences.

use super::terminal::{Escaping, is_screen};
use super::{Flag, Result, progress};
use crate::base::text::printable;
use crate::base::warnings;
use log::{Level, LevelFilter};
use serde::Serialize;
use std::env;
use std::io::{self, BufWriter, IsTerminal, Read, Write};

pub const JSON: Flag = Flag {
    name: "json",
    value: "",
    help: "Print JSON instead of a table",
};

/// Starts the log. Other crates' messages are left out, as they could show a token or a proxy
/// login.
pub fn start_log() {
    let level = env::var("SI_AGENT_LOG")
        .ok()
        .and_then(|level| level.trim().parse().ok());
    let usual = if io::stderr().is_terminal() {
        LevelFilter::Info
    } else {
        LevelFilter::Warn
    };
    let mut builder = env_logger::Builder::new();
    builder.filter_module("si_agent", level.unwrap_or(usual));
    builder.format(|out, record| {
        if record.level() == Level::Warn && warnings::hold(record.args()) {
            return Ok(());
        }
        writeln!(out, "{}", line(record.level(), &record.args().to_string()))
    });
    let _ = builder.try_init();
}

/// Prints why the command failed, whatever the log's level.
pub fn error(message: &str) {
    let _ = writeln!(io::stderr(), "{}", line(Level::Error, message));
}

/// Prints something that a person is waiting to read, whatever the log's level.
pub fn status(message: &str) {
    let _ = writeln!(io::stderr(), "{}", line(Level::Info, message));
}

fn line(level: Level, message: &str) -> String {
    let label = match level {
        Level::Error => paint("error: ", RED, &io::stderr()),
        Level::Warn => paint("warning: ", YELLOW, &io::stderr()),
        _ => String::new(),
    };
    format!(
        "{}si-agent: {label}{}",
        progress::erase(),
        printable(message)
    )
}

const RED: u8 = 31;
const YELLOW: u8 = 33;

fn paint(text: &str, colour: u8, stream: &impl IsTerminal) -> String {
    let wanted = is_screen(stream) && env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    if wanted {
        format!("\x1b[{colour}m{text}\x1b[0m")
    } else {
        text.to_owned()
    }
}

/// Prints text as it is. Text from a page, a command or a user must go through `printable` first.
pub fn text(text: &str) -> Result {
    let mut out = io::stdout().lock();
    Ok(out.write_all(text.as_bytes()).and_then(|()| out.flush())?)
}

/// Prints a page's text. A pipe gets it as it is, and a terminal with its control characters spelled out.
pub fn lines(lines: &str) -> Result {
    if !io::stdout().is_terminal() {
        return text(lines);
    }
    let harmless = |line: &str| {
        line.split('\t')
            .map(printable)
            .collect::<Vec<_>>()
            .join("\t")
            + "\n"
    };
    text(&lines.lines().map(harmless).collect::<String>())
}

pub fn json(value: &impl Serialize) -> Result {
    document(
        serde_json::to_vec_pretty(value)
            .map_err(io::Error::from)?
            .chain(&b"\n"[..]),
    )
}

/// Copies JSON to standard output.
pub fn document(mut json: impl Read) -> Result {
    let mut out = BufWriter::with_capacity(128 * 1024, stdout_for_documents()?);
    io::copy(&mut json, &mut out)?;
    Ok(out.flush()?)
}

/// Standard output for JSON, or for text whose ASCII control characters are escaped already. On a
/// terminal it escapes the other control characters.
pub fn stdout_for_documents() -> io::Result<Box<dyn Write + Send>> {
    let out = raw_stdout()?;
    Ok(match io::stdout().is_terminal() {
        true => Box::new(Escaping::new(out)),
        false => out,
    })
}

/// Standard output without std's line buffer, which would search every body for a line break.
pub fn raw_stdout() -> io::Result<Box<dyn Write + Send>> {
    #[cfg(unix)]
    return Ok(Box::new(std::fs::File::from(
        std::os::fd::AsFd::as_fd(&io::stdout()).try_clone_to_owned()?,
    )));
    #[cfg(not(unix))]
    Ok(Box::new(io::stdout()))
}

/// Aligned columns under their titles. A column that is empty throughout is left out.
pub fn table<const N: usize>(
    titles: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> Result {
    let mut rows: Vec<_> = rows
        .into_iter()
        .map(|row| row.map(|cell| printable(&cell).into_owned()))
        .collect();
    let used: Vec<_> = (0..N)
        .filter(|&column| rows.is_empty() || rows.iter().any(|row| !row[column].is_empty()))
        .collect();
    rows.insert(0, titles.map(str::to_owned));
    let widths: [usize; N] = std::array::from_fn(|column| {
        rows.iter()
            .map(|row| row[column].chars().count())
            .max()
            .unwrap_or(0)
    });
    let mut table = String::new();
    for row in &rows {
        let mut line = String::new();
        for &column in &used {
            line += &format!("{:1$}  ", row[column], widths[column].min(200));
        }
        table += line.trim_end();
        table.push('\n');
    }
    text(&table)
}

/// A stored time, to the minute.
pub fn minute(iso: &str) -> String {
    iso.get(..16).unwrap_or(iso).replace('T', " ")
}

pub fn yes_or_no(is: bool) -> String {
    String::from(if is { "yes" } else { "no" })
}
