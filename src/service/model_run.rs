//! Runs a job for a model, which is not the device's owner. The job gets no secret and no private
//! address, its browser and its commands have no way around the filtering proxy, and its results are
//! kept in memory. Putting them into words is left to `mcp`.

use super::run::{context_for, gaps_when_stopped};
use super::{Device, Ending, Error, Result, Verdict};
use crate::base::cancel::{Cancel, Stop, lock};
use crate::base::{Halt, MB};
use crate::home::BrowserNetwork;
use crate::job::{Job, JobFile};
use crate::results::export::{Columns, Export, Format};
use crate::results::journal::Shape;
use crate::results::tally::Tally;
use crate::rules::policy::{Allowlist, Host};
use crate::run::{self, Context, Output, Progress, Results};
use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};
use std::{io, mem};

/// A job is stopped once its items are larger than this.
const MAX_RESULT_BYTES: u64 = 16 * MB as u64;

pub struct ModelRun<'a> {
    /// The hosts that the owner lets the model reach although they are private.
    pub private_hosts: &'a Allowlist,
    pub cancel: &'a Cancel,
    /// How far the job is, for other threads to see.
    pub progress: &'a Mutex<Progress>,
}

pub struct Outcome {
    pub verdict: Verdict,
    pub results: String,
    /// It has items, and each has an error or a status from 400 up.
    pub is_all_bad: bool,
    /// Its items are past the limit, at which a job is stopped.
    pub is_too_large: bool,
    pub warnings: Vec<String>,
    /// Each has been filed as a network request.
    pub refused_hosts: BTreeSet<Host>,
}

impl ModelRun<'_> {
    /// Runs the job under the settings as they are now. Its results are CSV, or else NDJSON.
    pub fn execute(&self, file: JobFile, format: Format) -> Result<Outcome> {
        if !file.needs.secrets.is_empty() {
            let why = "no tool may use a secret; give the value as text, or leave it out";
            return Err(Error::Failed(why.into()));
        }
        let refused_hosts = Arc::default();
        let context = self.context(&file.job, &refused_hosts)?;
        let mut results = Vec::new();
        let (tally, halt) = self.write_items(&file.job, &context, format, &mut results)?;
        let gaps_so_far = || gaps_when_stopped(&file.job, None, &tally, "ended early");
        let (ending, gaps) = match halt {
            None => {
                let gaps = tally.gaps(None);
                (Ending::of_gaps(&gaps), gaps)
            }
            Some(Halt::Stopped(_)) => (Ending::Interrupted, gaps_so_far()),
            Some(halt) if tally.items == 0 => return Err(Error::Failed(halt.to_string())),
            Some(halt) => (Ending::Failed(halt.to_string()), gaps_so_far()),
        };
        Ok(Outcome {
            verdict: Verdict {
                ending,
                gaps,
                set_aside: None,
            },
            results: String::from_utf8_lossy(&results).into_owned(),
            is_all_bad: tally.is_all_bad(),
            is_too_large: lock(self.progress).bytes > MAX_RESULT_BYTES,
            warnings: [file.warnings, context.warnings.kept()].concat(),
            refused_hosts: mem::take(&mut lock(&refused_hosts)),
        })
    }

    /// It has no secrets, and adds each host that it files to `refused_hosts`.
    fn context(&self, job: &Job, refused_hosts: &Arc<Mutex<BTreeSet<Host>>>) -> Result<Context> {
        let mut context = context_for(job, Device::open()?, self.cancel.clone())?;
        context.settings.browser_network = BrowserNetwork::Allowlist;
        context.access = context.access.for_model(self.private_hosts.clone());
        let (file_request, refused_hosts) = (context.on_refusal, refused_hosts.clone());
        context.on_refusal = Arc::new(move |host, port| {
            lock(&refused_hosts).insert(host.clone());
            file_request(host, port);
        });
        Ok(context)
    }

    /// Also gives what kept the job from its end, if anything did.
    fn write_items(
        &self,
        job: &Job,
        context: &Context,
        format: Format,
        out: &mut Vec<u8>,
    ) -> io::Result<(Tally, Option<Halt>)> {
        let shape = Shape::of(job.kind());
        let export = match format {
            Format::Csv => Export::csv(out, shape, Columns::of(job), false),
            Format::Json | Format::Ndjson => Export::ndjson(out, shape),
        };
        let mut output = Output::new(export, context.home.clone())?;
        let report = |progress| self.note(progress);
        let results = Results::new(&mut output, job, &context.warnings, &report)?;
        let halt = run::run(job, context, &results).err();
        let tally = results.tally();
        output.finish()?;
        Ok((tally, halt))
    }

    fn note(&self, progress: Progress) {
        *lock(self.progress) = progress;
        if progress.bytes > MAX_RESULT_BYTES && progress.finished < progress.total {
            self.cancel.stop(Stop::Canceled);
        }
    }
}
