//! `run`: one job, now.

use super::presentation::{FILES, FORMAT, Presentation};
use super::{Args, Command, Device, Exit, Flag, Interruption, Result, print, progress};
use crate::base::Halt;
use crate::base::cancel::Stop;
use crate::home::files::{self, Draft};
use crate::home::secrets;
use crate::job::{self, Expect, Job, JobFile};
use crate::results::export::Columns;
use crate::results::journal::Shape;
use crate::results::tally::Tally;
use crate::run::{self, Context, Output, Results};
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, BufWriter, IsTerminal, Read, Seek, Write};
use std::path::{Path, PathBuf};

pub const OUT: Flag = Flag {
    name: "out",
    value: "FILE",
    help: "Write the results to a file, which appears whole or not at all",
};
pub const FAIL: Flag = Flag {
    name: "fail",
    value: "",
    help: "Fail the job if an item has an error or a status of 400 or more, or its command fails",
};

pub const RUN: Command = Command {
    name: "run",
    operands: "FILE",
    count: 1..=1,
    summary: "Run one job now and print its results",
    about: "The job runs on this device, under its settings, and is not queued. A FILE of - is \
            standard input. Ctrl-C cancels the job and prints the results so far. If the job misses \
            what it is expected to do, the results for --out go to FILE.failed instead.",
    flags: &[FORMAT, FILES, OUT, FAIL],
    examples: &[
        "si-agent run job.json --out results.json",
        "si-agent run prices.json --format csv --fail --out prices.csv",
    ],
    run: |args| run_job(read_job(&args.operands[0])?, args),
};

/// A job that is ready to run, wherever its results go.
struct Run<'a> {
    job: &'a Job,
    context: Context,
    presentation: Presentation,
}

/// `args` has the flags of `run`.
pub fn run_job(file: JobFile, args: &Args) -> Result {
    let JobFile {
        job,
        expect,
        needs,
        text,
        ..
    } = file;
    drop(text);
    let expect = expect.or_else(|| args.has("fail").then(Expect::default));
    let presentation = Presentation::of(args)?;
    let Device { home, settings } = Device::open()?;
    if let Some(why) = run::capability_off(job.kind(), &home, &settings) {
        return Err(Exit::Failed(why));
    }
    let secrets = secrets::load(&home, &needs.secrets)?;
    let interruption = Interruption::watch(Stop::Canceled)?;
    let context = Context {
        secrets,
        ..Context::new(home, settings, interruption.cancel.clone(), None)
    };
    let run = Run {
        job: &job,
        context,
        presentation,
    };

    let (tally, draft) = match args.path("out") {
        // A rename would replace a device or a pipe, not write to it.
        Some(path) if path.exists() && !path.is_file() => {
            let device = File::options()
                .write(true)
                .open(path)
                .map_err(files::about(path))?;
            let is_terminal = device.is_terminal();
            (run.write_to(device, is_terminal)?, None)
        }
        Some(path) => {
            let draft = draft_for(path)?;
            (run.write_to(&draft.file, false)?, Some((draft, path)))
        }
        None => (run.print()?, None),
    };
    let miss = expect
        .as_ref()
        .and_then(|expect| expect.check(&tally).err());
    let falls_short = miss.is_some() || (expect.is_some() && interruption.check().is_err());
    let mut whereabouts = String::new();
    match draft {
        Some((draft, path)) if falls_short => {
            let aside = beside(path, ".failed");
            draft.commit_as(&aside)?;
            whereabouts = format!("; its results are in {}", aside.display());
        }
        Some((draft, _)) => draft.commit()?,
        None => {}
    }
    interruption.check()?;
    miss.map_or(Ok(()), |miss| {
        Err(Exit::Failed(format!("the job failed: {miss}{whereabouts}")))
    })
}

fn draft_for(path: &Path) -> io::Result<Draft> {
    let draft = Draft::new(
        &fs::canonicalize(path).unwrap_or(path.into()),
        File::options(),
    )?;
    // A private file stays private. Some file systems have no permissions to set.
    if let Ok(earlier) = path.metadata() {
        let _ = draft.file.set_permissions(earlier.permissions());
    }
    Ok(draft)
}

fn beside(path: &Path, ending: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(ending);
    name.into()
}

impl Run<'_> {
    fn print(&self) -> Result<Tally> {
        if !io::stdout().is_terminal() {
            return self.write_to(print::raw_stdout()?, false);
        }
        // The results would run into the progress line, so they come at the end.
        let mut held = self.context.home.scratch_file()?;
        let tally = self.write_to(&held, true)?;
        held.rewind()?;
        print::document(held)?;
        Ok(tally)
    }

    fn write_to(&self, out: impl Write + Send, is_for_terminal: bool) -> Result<Tally> {
        let Run {
            job,
            context,
            presentation,
        } = self;
        let out = BufWriter::with_capacity(64 * 1024, out);
        let export = presentation.export(
            out,
            Shape::of(job.kind()),
            || Ok(Columns::of(job)),
            is_for_terminal,
        )?;
        let mut output = Output::new(export, context.home.clone());
        let on_progress = |now| progress::show("job", Some(now));
        let results = Results::new(&mut output, job, &context.warnings, &on_progress)
            .map_err(io::Error::from)?;
        let ran = run::run(job, context, &results);
        let tally = results.tally();
        progress::show("job", None);
        let unfinished = |error: io::Error| {
            io::Error::new(error.kind(), format!("cannot finish the job: {error}"))
        };
        match ran {
            Ok(()) | Err(Halt::Stopped(_)) => output.finish().map_err(unfinished)?,
            Err(Halt::Failed(why)) => return Err(Exit::Failed(why.to_string())),
            Err(Halt::Machine(error)) => return Err(unfinished(error).into()),
        }
        Ok(tally)
    }
}

/// Reads and checks a job file, and shows its warnings.
pub fn read_job(operand: &OsStr) -> Result<JobFile> {
    let name = if operand == "-" {
        "standard input".into()
    } else {
        Path::new(operand).display().to_string()
    };
    let refuse = |why: &dyn std::fmt::Display| Exit::Usage(format!("{name}: {why}"));
    let source: Box<dyn Read> = if operand == "-" {
        Box::new(io::stdin())
    } else {
        Box::new(File::open(operand).map_err(|error| refuse(&error))?)
    };
    let mut bytes = Vec::new();
    source
        .take(job::MAX_FILE_BYTES as u64 + 1)
        .read_to_end(&mut bytes)
        .map_err(|error| refuse(&error))?;
    let file = JobFile::parse(&bytes).map_err(|why| refuse(&why))?;
    file.warnings
        .iter()
        .for_each(|warning| log::warn!("{name}: {warning}"));
    Ok(file)
}
