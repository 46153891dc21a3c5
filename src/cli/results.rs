//! What `run`, `crawl`, `submit --wait` and `result` share: the flags that shape results, and the
//! exit status that follows from them. `service` writes the results.

use super::{Args, Exit, Flag, Result, print};
use crate::base::json_input::choose;
use crate::results::export::Format;
use crate::service::{Destination, Ending, Presentation, Verdict};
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

/// Reads `--format`, `--bom` and `--files`.
pub fn presentation(args: &Args) -> Result<Presentation> {
    let format = args.parsed("format", |text| choose(text, &Format::ALL, Format::name))?;
    if args.has("bom") && format != Some(Format::Csv) {
        return Err(Exit::Usage("--bom needs --format csv".into()));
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
