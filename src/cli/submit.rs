//! `submit`: reads and checks every file, has `service` queue the jobs, and prints their ids or
//! waits for the results.

use super::results::{self, BOM, CHANGES, FILES, FORMAT, KEY};
use super::{Args, Command, Exit, Flag, Result, print, run};
use crate::base::clock;
use crate::job::options;
use crate::service::{Backend, Destination, Overrides, Target};
use log::Level;

pub const SUBMIT: Command = Command {
    name: "submit",
    operands: "FILE...",
    count: 1..=usize::MAX,
    summary: "Queue jobs and print their ids",
    about: "Every file is checked before any is queued, and an id is printed only once its job is safe \
            on disk. `once` or `start` runs the jobs. A FILE of - is standard input.",
    flags: &[
        Flag {
            name: "name",
            value: "NAME",
            help: "A name to know the jobs by; many may share one",
        },
        Flag {
            name: "expires",
            value: "TIME",
            help: "Cancel a job that is not claimed within 90s, 10m, 2h or 7d, say",
        },
        run::FAIL,
        Flag {
            name: "wait",
            value: "",
            help: "Wait for the one job and print its results instead",
        },
        FORMAT,
        BOM,
        FILES,
        CHANGES,
        KEY,
        Flag {
            name: "device",
            value: "NAME",
            help: "On a hub, queue a job for this device; may be repeated",
        },
        Flag {
            name: "label",
            value: "LABEL",
            help: "On a hub, only a device with this label will do; may be repeated",
        },
        Flag {
            name: "all-devices",
            value: "",
            help: "On a hub, queue a group: a job for every device that has the labels",
        },
    ],
    examples: &[
        "si-agent submit prices.json stock.json",
        "si-agent submit prices.json --name prices --expires 2h --fail",
        "si-agent submit --wait prices.json > results.json",
    ],
    run: submit,
};

fn submit(args: &Args) -> Result {
    let targets = targets(args);
    let is_several = args.operands.len() > 1 || targets.len() > 1 || args.has("all-devices");
    if args.has("wait") && is_several {
        return Err(Exit::Usage(
            "--wait follows one job: give one file and at most one device".into(),
        ));
    }
    if !args.has("wait")
        && [FORMAT, FILES, CHANGES]
            .iter()
            .any(|flag| args.has(flag.name))
    {
        return Err(Exit::Usage(
            "--format, --files and --changes go with --wait, or later with `si-agent result`"
                .into(),
        ));
    }
    let presentation = results::presentation(args)?;
    let overrides = overrides(args)?;
    let mut files = Vec::new();
    for operand in &args.operands {
        files.push(overrides.apply(run::read_job(operand)?)?);
    }
    let backend = Backend::open()?;
    backend.check_submissions(&files, &targets)?;
    for file in &files {
        let watch = results::watch(args, &file.job)?;
        for target in &targets {
            let submitted = backend.submit(file, target)?;
            if args.has("wait") {
                let destination = results::stdout(presentation)?.watched_by(watch);
                return wait(&backend, &submitted.ids[0], destination, wait_level(args));
            }
            if let Some(group) = &submitted.group {
                let jobs = submitted.ids.len();
                print::status(&format!("the group is {group}, with {jobs} job(s)"));
            }
            match print::text(&(submitted.ids.join("\n") + "\n")) {
                // A closed pipe must not leave half of the files unqueued.
                Ok(()) | Err(Exit::Status(0)) => {}
                Err(error) => return Err(error),
            }
        }
    }
    Ok(())
}

/// Each file is submitted once for each target.
fn targets(args: &Args) -> Vec<Target> {
    if args.has("all-devices") {
        vec![Target::EveryDevice]
    } else if args.has("device") {
        args.all("device").into_iter().map(Target::Device).collect()
    } else {
        vec![Target::AsInFile]
    }
}

fn overrides(args: &Args) -> Result<Overrides> {
    let name = args.parsed("name", options::name)?;
    let expires_in = args.parsed("expires", clock::duration)?;
    let labels = args.list("label", options::label)?;
    if expires_in.is_some_and(|time| time.is_zero()) {
        return Err(Exit::Usage("--expires: at least 1s".into()));
    }
    // An empty variable in a script must not send a job to every device.
    if labels.as_ref().is_some_and(Vec::is_empty) {
        return Err(Exit::Usage(format!("--label: {}", options::BadWord::Label)));
    }
    Ok(Overrides {
        name,
        expires_in,
        labels: labels.into_iter().flatten().collect(),
        must_succeed: args.has("fail"),
    })
}

/// How to tell that the job has to wait. With `--changes`, cron is to mail only news, and a wait that
/// has ended is none.
fn wait_level(args: &Args) -> Level {
    match results::holds_warnings(args) {
        true => Level::Info,
        false => Level::Warn,
    }
}

fn wait(backend: &Backend, id: &str, destination: Destination, level: Level) -> Result {
    if !backend.has_agent()? {
        log::log!(
            level,
            "the job is queued, but no agent is running; it waits for `si-agent once` or `si-agent start`"
        );
    }
    log::info!("waiting for job {id}");
    let verdict = backend.await_results(id, destination, &|why| {
        log::log!(level, "job {id} must wait: {why}")
    })?;
    results::conclude(verdict)
}
