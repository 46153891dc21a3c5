//! What `run`, `crawl`, `submit --wait` and `result` share: the flags that shape results, and the
//! exit status that follows from them. `service` writes the results.

use super::{Args, Device, Exit, Flag, Result, print};
use crate::base::json_input::choose;
use crate::base::warnings;
use crate::job::Job;
use crate::results::export::Format;
use crate::service::{Destination, Ending, Presentation, Verdict, Watch};
use std::io::{self, IsTerminal};
use std::path::PathBuf;

pub const FORMAT: Flag = Flag {
    name: "format",
    value: "FORMAT",
    help: "json (the default), ndjson or csv",
};
pub const BOM: Flag = Flag {
    name: "bom",
    value: "",
    help: "Start a CSV with a byte-order mark, for Excel",
};
pub const FILES: Flag = Flag {
    name: "files",
    value: "DIR",
    help: "Save files, Markdown, base64 bodies and screenshots there, and print their paths",
};

pub const CHANGES: Flag = Flag {
    name: "changes",
    value: "FILE",
    help: "Print only what differs from the run that wrote this file, and then renew it",
};
pub const KEY: Flag = Flag {
    name: "key",
    value: "FIELD",
    help: "With --changes, a field by which a row is known; may be repeated",
};

/// With `--changes`, cron is to mail a warning only once. A person at a terminal sees each as it comes.
pub fn holds_warnings(args: &Args) -> bool {
    let has_changes = args.flags.iter().any(|(name, _)| *name == CHANGES.name);
    has_changes && !io::stderr().is_terminal()
}

pub fn hold_warnings(args: &Args) {
    if holds_warnings(args) {
        warnings::begin_holding();
    }
}

/// Reads `--changes` and `--key`, for this job.
pub fn watch(args: &Args, job: &Job) -> Result<Option<Watch>> {
    let Some(path) = args.path(CHANGES.name) else {
        return Ok(None);
    };
    let home = Device::open()?.home;
    Ok(Some(Watch::open(path, args.all(KEY.name), job, &home)?))
}

/// Reads `--format`, `--bom` and `--files`.
pub fn presentation(args: &Args) -> Result<Presentation> {
    let format = args.parsed("format", |text| choose(text, &Format::ALL, Format::name))?;
    if args.has("bom") && format != Some(Format::Csv) {
        return Err(Exit::Usage("--bom needs --format csv".into()));
    }
    if args.has(KEY.name) && !args.has(CHANGES.name) {
        return Err(Exit::Usage("--key needs --changes".into()));
    }
    Ok(Presentation {
        has_bom: args.has("bom"),
        format: format.unwrap_or(Format::Json),
        files: args.path("files").map(PathBuf::from),
    })
}

pub fn stdout(presentation: Presentation) -> Result<Destination> {
    let stream = print::stdout_for_documents()?;
    Ok(Destination::stream(
        stream,
        io::stdout().is_terminal(),
        presentation,
    ))
}

/// Ends a command whose results have been written, and names their gaps. The status of an
/// interrupted run is left to the caller, which knows the signal.
pub fn conclude(verdict: Verdict) -> Result {
    for gap in &verdict.gaps {
        log::warn!("gap {gap}");
    }
    let place = match &verdict.set_aside {
        Some(path) => format!("; its results are in {}", path.display()),
        None => String::new(),
    };
    match verdict.ending {
        Ending::Whole => Ok(()),
        Ending::Incomplete(why) => Err(Exit::Incomplete(why + &place)),
        Ending::Failed(why) => Err(Exit::Failed(why + &place)),
        Ending::Interrupted => {
            if verdict.set_aside.is_some() {
                log::warn!("the job was interrupted{place}");
            }
            Ok(())
        }
    }
}
