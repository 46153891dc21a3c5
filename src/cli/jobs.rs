//! `jobs`, `job`, `result`, `retry`, `cancel` and `remove`: their flags and their tables. The work
//! is done by `service`.

use super::print::JSON;
use super::results::{self, BOM, CHANGES, FILES, FORMAT, KEY};
use super::{Args, Command, Exit, Flag, Result, print};
use crate::base::json_input::choose;
use crate::base::text::printable;
use crate::fleet::queue::{Filter, State, Summary};
use crate::job::{JobFile, Kind, options};
use crate::service::Backend;

pub const JOBS: Command = Command {
    name: "jobs",
    operands: "",
    count: 0..=0,
    summary: "List jobs, oldest first",
    about: "The last column says what went wrong with a job, or what it waits for. Wherever a command \
            takes an id, any unique start of it will do.",
    flags: &[
        Flag {
            name: "state",
            value: "STATE",
            help: "Only queued, running, done, failed or canceled jobs",
        },
        Flag {
            name: "name",
            value: "NAME",
            help: "Only jobs of this name",
        },
        Flag {
            name: "trouble",
            value: "",
            help: "Only jobs that failed, expired, or have a gap, a bad item or a bad exit code",
        },
        Flag {
            name: "group",
            value: "GROUP",
            help: "On a hub, only the jobs of this group",
        },
        JSON,
    ],
    examples: &["si-agent jobs --name prices --trouble"],
    run: list,
};

pub const JOB: Command = Command {
    name: "job",
    operands: "ID",
    count: 1..=1,
    summary: "Show one job",
    about: "On a hub, a job's file may hold credentials, so --input needs a token that could submit it.",
    flags: &[
        JSON,
        Flag {
            name: "input",
            value: "",
            help: "Print its file as it was submitted",
        },
    ],
    examples: &["si-agent job 3f9a", "si-agent job 3f9a --input > job.json"],
    run: show,
};

pub const RESULT: Command = Command {
    name: "result",
    operands: "[ID]",
    count: 0..=1,
    summary: "Print a job's results",
    about: "A job has results once it is done, or if it had gathered some when it failed or was \
            canceled. If they have gaps, or are those of a crawl that is not done, it exits with 3.",
    flags: &[
        Flag {
            name: "name",
            value: "NAME",
            help: "Instead of an ID, the newest done job of this name that has no gaps",
        },
        FORMAT,
        BOM,
        FILES,
        CHANGES,
        KEY,
    ],
    examples: &[
        "si-agent result 3f9a > results.json",
        "si-agent result --name prices --format csv",
    ],
    run: result,
};

pub const RETRY: Command = Command {
    name: "retry",
    operands: "ID",
    count: 1..=1,
    summary: "Queue what went wrong in a job again",
    about: "A crawl with gaps is queued again as it is. Of a batch, the new job has the items that had \
            an error, a 429 or a 5xx, but no page with steps and no POST that was sent. It prints \
            the new id, or nothing if there is nothing to retry.",
    flags: &[Flag {
        name: "all",
        value: "",
        help: "Queue the whole job again, as a command needs",
    }],
    examples: &["si-agent retry 3f9a"],
    run: retry,
};

pub const CANCEL: Command = Command {
    name: "cancel",
    operands: "[ID]",
    count: 0..=1,
    summary: "Cancel a queued or running job",
    about: "A running job stops within seconds and keeps what it has gathered.",
    flags: &[Flag {
        name: "group",
        value: "GROUP",
        help: "On a hub, instead of an ID, every open job of this group",
    }],
    examples: &["si-agent cancel 3f9a"],
    run: cancel,
};

pub const REMOVE: Command = Command {
    name: "remove",
    operands: "ID",
    count: 1..=1,
    summary: "Delete an ended job and its results",
    about: "The keepDays setting does this by itself for old jobs.",
    flags: &[],
    examples: &["si-agent remove 3f9a"],
    run: |args| Ok(Backend::open()?.remove(&args.operand(0))?),
};

fn list(args: &Args) -> Result {
    let filter = Filter {
        state: args.parsed("state", |text| choose(text, &State::ALL, State::name))?,
        name: args.parsed("name", options::name)?,
        group: group(args)?,
        only_trouble: args.has("trouble"),
        ..Filter::default()
    };
    let jobs = Backend::open()?.jobs(&filter)?;
    if args.has("json") {
        return print::json(&jobs);
    }
    let titles = [
        "ID",
        "NAME",
        "TYPE",
        "STATE",
        "ITEMS",
        "SUBMITTED (UTC)",
        "DEVICE",
        "NOTE",
    ];
    print::table(titles, jobs.into_iter().map(row))
}

/// Reads `--group`. An empty value is refused, since it would otherwise select every job.
fn group(args: &Args) -> Result<Option<String>> {
    args.parsed("group", |text| {
        let id = text.trim().to_ascii_lowercase();
        crate::base::crypto::is_hex(&id)
            .then_some(id)
            .ok_or("give the id that `submit` named")
    })
}

fn row(job: Summary) -> [String; 8] {
    let (items, note) = (items(&job), note(&job));
    [
        job.id,
        job.name.unwrap_or_default(),
        job.kind.name().into(),
        job.state.name().into(),
        items,
        print::minute(&job.created_at),
        job.device.unwrap_or_default(),
        note,
    ]
}

fn items(job: &Summary) -> String {
    match job.items_done {
        Some(done) if job.state == State::Running => format!("{done}/{}", job.items),
        _ => job.items.to_string(),
    }
}

/// What is wrong with a job, or else what it waits for.
fn note(job: &Summary) -> String {
    if let Some(error) = &job.error {
        return error.clone();
    }
    let mut parts = Vec::new();
    parts.extend(job.cancel_requested.then(|| "being canceled".into()));
    parts.extend(job.gaps.iter().map(|gap| format!("gap {}", gap.kind)));
    parts.extend(job.item_errors.map(|count| format!("{count} with errors")));
    parts.extend(
        job.http_errors
            .map(|count| format!("{count} with a status of 400 or more")),
    );
    match (job.timed_out, job.exit_code) {
        (Some(true), _) => parts.push("timed out".into()),
        (_, Some(0)) | (None, _) => {}
        (_, Some(code)) => parts.push(format!("exit code {code}")),
        (Some(false), None) => parts.push("ended by a signal".into()),
    }
    parts.extend(
        job.waiting_for
            .as_ref()
            .map(|why| format!("waiting: {why}")),
    );
    parts.join("; ")
}

fn show(args: &Args) -> Result {
    if args.has("json") && args.has("input") {
        return Err(Exit::Usage("give either --json or --input".into()));
    }
    let backend = Backend::open()?;
    if args.has("input") {
        return print::document(&backend.input(&args.operand(0))?[..]);
    }
    let job = backend.job(&args.operand(0))?;
    if args.has("json") {
        return print::json(&job);
    }
    let facts = [
        ("note", Some(note(&job))),
        ("items", (job.kind != Kind::Exec).then(|| items(&job))),
        ("exit code", job.exit_code.map(|code| code.to_string())),
        ("device", job.device),
        ("labels", Some(Vec::from_iter(job.labels).join(","))),
        ("group", job.group),
        ("retry of", job.retry_of),
        ("submitted", Some(job.created_at)),
        ("by", job.submitted_by),
        ("expires", job.expires_at),
        ("started", job.started_at),
        ("ended", job.ended_at),
        (
            "attempts",
            (job.attempts > 1).then(|| job.attempts.to_string()),
        ),
    ];
    let identity = [
        ("id", Some(job.id)),
        ("name", job.name),
        ("type", Some(job.kind.name().into())),
        ("state", Some(job.state.name().into())),
    ];
    let gaps = job.gaps.iter().map(|gap| ("gap", Some(gap.to_string())));
    let warnings = job.warnings.into_iter().map(|text| ("warning", Some(text)));
    let mut text = String::new();
    let remarks = gaps.chain(warnings);
    for (label, value) in identity.into_iter().chain(facts).chain(remarks) {
        if let Some(value) = value.filter(|value| !value.is_empty()) {
            text += &format!("{label:9}  {}\n", printable(&value));
        }
    }
    print::text(&text)
}

fn result(args: &Args) -> Result {
    let name = args.parsed("name", options::name)?;
    if name.is_some() != args.operands.is_empty() {
        return Err(args.misused());
    }
    let presentation = results::presentation(args)?;
    let backend = Backend::open()?;
    let job = match name {
        Some(name) => backend.newest_of_name(&name)?,
        None => backend.job(&args.operand(0))?,
    };
    let mut destination = results::stdout(presentation)?;
    if args.has(CHANGES.name) {
        let file = JobFile::parse(&backend.input(&job.id)?)?;
        destination = destination.watched_by(results::watch(args, &file.job)?);
    }
    let verdict = backend.write_results(&job, destination)?;
    results::conclude(verdict)
}

fn retry(args: &Args) -> Result {
    let queued = Backend::open()?.retry(&args.operand(0), args.has("all"))?;
    for warning in &queued.warnings {
        log::warn!("{warning}");
    }
    let Some(id) = queued.id else {
        log::info!("there is nothing to retry");
        return Ok(());
    };
    print::text(&format!("{id}\n"))
}

fn cancel(args: &Args) -> Result {
    let group = group(args)?;
    if group.is_some() != args.operands.is_empty() {
        return Err(args.misused());
    }
    let backend = Backend::open()?;
    if let Some(group) = group {
        return Ok(backend.cancel_group(group)?);
    }
    let job = backend.cancel(&args.operand(0))?;
    if job.state == State::Running && !backend.has_agent()? {
        log::warn!(
            "no agent is running; the next one will close job {} with what it has",
            job.id
        );
    }
    Ok(())
}
