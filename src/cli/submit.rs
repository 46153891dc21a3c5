//! `submit`: checks jobs, then queues them.

use super::backend::Backend;
use super::presentation::{FILES, FORMAT, Presentation};
use super::{Args, Command, Exit, Flag, Result, print, run};
use crate::base::clock;
use crate::fleet::client::Api;
use crate::fleet::queue::{self, Local, State, Summary};
use crate::job::{JobFile, options};
use std::io;
use std::time::Duration;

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
        FILES,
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
    let is_several =
        args.operands.len() > 1 || args.all("device").len() > 1 || args.has("all-devices");
    if args.has("wait") && is_several {
        return Err(Exit::Usage(
            "--wait follows one job: give one file and at most one device".into(),
        ));
    }
    if !args.has("wait") && (args.has(FORMAT.name) || args.has(FILES.name)) {
        return Err(Exit::Usage(
            "--format and --files go with --wait, or later with `si-agent result`".into(),
        ));
    }
    let presentation = Presentation::of(args)?;
    let mut files = Vec::new();
    for operand in &args.operands {
        files.push(with_flags(run::read_job(operand)?, args)?);
    }
    let backend = Backend::open()?;
    let mut on_queued = |id: &str| {
        if args.has("wait") {
            return wait(&backend, id, &presentation);
        }
        // A closed pipe must not leave half of the files unqueued.
        match print::text(&format!("{id}\n")) {
            Err(Exit::Status(0)) => Ok(()),
            printed => printed,
        }
    };
    match &backend {
        Backend::Local(queue) => submit_here(queue, &files, args, &mut on_queued),
        Backend::Hub(api) => submit_to_hub(api, &files, args, &mut on_queued),
    }
}

/// Writes the flags into the file, so that the job is the same wherever it is run, shown or retried.
fn with_flags(file: JobFile, args: &Args) -> Result<JobFile> {
    let name = args.parsed("name", options::name)?;
    let expires = args.parsed("expires", clock::duration)?;
    let labels = args.list("label", options::label)?;
    let must_expect = args.has("fail") && file.expect.is_none();
    if expires.is_some_and(|time| time.is_zero()) {
        return Err(Exit::Usage("--expires: at least 1s".into()));
    }
    // An empty variable in a script must not send a job to every device.
    if labels.as_ref().is_some_and(Vec::is_empty) {
        return Err(Exit::Usage(format!("--label: {}", options::BadWord::Label)));
    }
    if name.is_none() && expires.is_none() && labels.is_none() && !must_expect {
        return Ok(file);
    }
    let edit = || {
        let mut members = OrderedObject::parse(&file.text)?;
        if let Some(name) = &name {
            members.set("name", name)?;
        }
        if let Some(time) = expires {
            members.set("expiresInMs", &time.as_millis())?;
        }
        if let Some(mut labels) = labels {
            labels.extend(file.options.labels.iter().cloned());
            members.set("labels", &options::Labels::from_iter(labels))?;
        }
        if must_expect {
            members.set("expect", &OrderedObject::default())?;
        }
        members.to_pretty()
    };
    Ok(JobFile::parse(edit().map_err(io::Error::from)?.as_bytes())?)
}

type OnQueued<'a> = &'a mut dyn FnMut(&str) -> Result;

fn submit_here(queue: &Local, files: &[JobFile], args: &Args, on_queued: OnQueued) -> Result {
    let chooses_device =
        |file: &JobFile| file.options.device.is_some() || !file.options.labels.is_empty();
    if args.has("device") || args.has("all-devices") || files.iter().any(chooses_device) {
        return Err(queue::Error::NeedsHub.into());
    }
    for file in files {
        on_queued(&queue.submit(file)?)?;
    }
    Ok(())
}

fn submit_to_hub(api: &Api, files: &[JobFile], args: &Args, on_queued: OnQueued) -> Result {
    if args.has("all-devices") {
        for file in files {
            let queued = api.submit_group(file)?;
            let (group, jobs) = (queued.group.unwrap_or_default(), queued.ids.len());
            print::status(&format!("the group is {group}, with {jobs} job(s)"));
            queued.ids.iter().try_for_each(|id| on_queued(id))?;
        }
        return Ok(());
    }
    let named = devices_named(api, args)?;
    for file in files {
        let devices = match named.is_empty() {
            true => vec![file.options.device.as_deref()],
            false => named.iter().map(|name| Some(name.as_str())).collect(),
        };
        for device in devices {
            on_queued(&api.submit(file, device)?.id.unwrap_or_default())?;
        }
    }
    Ok(())
}

fn devices_named(api: &Api, args: &Args) -> Result<Vec<String>> {
    let named = args.all("device");
    // So that a slip in the last name does not leave jobs queued for the others. A token that may
    // not list devices goes without.
    if named.len() > 1
        && let Ok(known) = api.devices()
        && let Some(name) = named
            .iter()
            .find(|name| known.iter().all(|it| it.name != **name))
    {
        return Err(Exit::Failed(format!(
            "the hub has no device {name:?}; nothing was queued"
        )));
    }
    Ok(named)
}

fn wait(backend: &Backend, id: &str, presentation: &Presentation) -> Result {
    if !backend.is_attended()? {
        log::warn!(
            "job {id} is queued, but no agent is running; it waits for `si-agent once` or `si-agent start`"
        );
    }
    log::info!("waiting for job {id}");
    let job = await_end(backend, id)?;
    backend.print_results(id, presentation)?;
    if job.state == State::Done {
        return Ok(());
    }
    let why = job.error.map(|why| format!(": {why}")).unwrap_or_default();
    Err(Exit::Failed(format!("job {id} is {}{why}", job.state)))
}

/// Waits out a hub that is away, and says each new reason for the wait.
fn await_end(backend: &Backend, id: &str) -> Result<Summary> {
    let mut pause = Duration::from_millis(10);
    let mut said = None;
    loop {
        let found = match backend {
            Backend::Local(queue) => Ok(queue.job(id)?),
            Backend::Hub(api) => api.job(id),
        };
        let reason = match found {
            Ok(job) if job.state.has_ended() => return Ok(job),
            Ok(job) => job.waiting_for,
            Err(error) if error.may_pass() => Some(error.to_string()),
            Err(error) => return Err(error.into()),
        };
        if let Some(why) = reason.filter(|why| said.as_ref() != Some(why)) {
            log::warn!("job {id} must wait: {why}");
            said = Some(why);
        }
        std::thread::sleep(pause);
        pause = (pause * 2).min(Duration::from_millis(400));
    }
}
