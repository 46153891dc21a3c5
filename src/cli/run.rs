//! `run`: reads a job file, and has `service` run it now, with a progress line and Ctrl-C.

use super::results::{self, BOM, CHANGES, FILES, FORMAT, KEY};
use super::{Args, Command, Device, Exit, Flag, Interruption, Result, print, progress};
use crate::base::cancel::Stop;
use crate::job::{self, Expect, JobFile};
use crate::service::{Destination, Run};
use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::path::Path;

pub const OUT: Flag = Flag {
    name: "out",
    value: "FILE",
    help: "Replace a file with whole results; any others go to FILE.failed",
};
pub const FAIL: Flag = Flag {
    name: "fail",
    value: "",
    help: "Fail the job if it has a gap, an item with an error or a status of 400 or more, or a command that fails",
};

pub const RUN: Command = Command {
    name: "run",
    operands: "FILE",
    count: 1..=1,
    summary: "Run one job now and print its results",
    about: "The job runs on this device, under its settings, and is not queued. A FILE of - is \
            standard input. Ctrl-C cancels the job and prints the results so far. If the results \
            have gaps, it names them and exits with 3. Then, and if the job fails, is interrupted \
            or has only bad items, the file of --out stays as it was.",
    flags: &[FORMAT, BOM, FILES, CHANGES, KEY, OUT, FAIL],
    examples: &[
        "si-agent run job.json --out results.json",
        "si-agent run prices.json --format csv --fail --out prices.csv",
        "si-agent run prices.json --changes prices.state --key link",
    ],
    run: |args| run_job(read_job(&args.operands[0])?, args),
};

/// Runs a job for `run` or `crawl`, which have the same flags for its results.
pub fn run_job(mut file: JobFile, args: &Args) -> Result {
    if args.has("fail") && file.expect.is_none() {
        file.expect = Some(Expect::default());
    }
    let presentation = results::presentation(args)?;
    if args.has(OUT.name) && args.path(OUT.name) == args.path(CHANGES.name) {
        return Err(Exit::Usage("--changes and --out need a file each".into()));
    }
    let watch = results::watch(args, &file.job)?;
    let device = Device::open()?;
    let home = device.home.clone();
    let interruption = Interruption::watch(Stop::Canceled)?;
    let run = Run::prepare(device, file, interruption.cancel.clone())?;
    let destination = match args.path("out") {
        Some(path) => Destination::file(path, presentation)?,
        // The results would run into the progress line, so they come at the end.
        None if io::stdout().is_terminal() => {
            Destination::terminal_at_end(print::stdout_for_documents()?, &home, presentation)?
        }
        None => results::stdout(presentation)?,
    };
    let verdict = run.execute(destination.watched_by(watch), &|now| {
        progress::show("job", now)
    })?;
    let concluded = results::conclude(verdict);
    interruption.check().and(concluded)
}

/// Reads and checks a job file, and shows its warnings.
pub fn read_job(operand: &OsStr) -> Result<JobFile> {
    let name = if operand == "-" {
        "standard input".into()
    } else {
        Path::new(operand).display().to_string()
    };
    let bytes = read_bytes(operand).map_err(|why| Exit::Usage(format!("{name}: {why}")))?;
    let file = JobFile::parse(&bytes).map_err(|why| Exit::Usage(format!("{name}: {why}")))?;
    for warning in &file.warnings {
        log::warn!("{name}: {warning}");
    }
    Ok(file)
}

/// Reads one byte more than a job file may have, so that the parser sees when it is too long.
pub fn read_bytes(operand: &OsStr) -> io::Result<Vec<u8>> {
    let source: Box<dyn Read> = if operand == "-" {
        Box::new(io::stdin())
    } else {
        Box::new(File::open(operand)?)
    };
    let mut bytes = Vec::new();
    source
        .take(job::MAX_FILE_BYTES as u64 + 1)
        .read_to_end(&mut bytes)?;
    Ok(bytes)
}
