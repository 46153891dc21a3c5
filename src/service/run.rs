//! Runs one job now, on this device and outside any queue. The work itself is done by `run`.

use super::{Destination, Device, Error, Result, Verdict};
use crate::base::Halt;
use crate::base::cancel::Cancel;
use crate::home::secrets;
use crate::job::{Expect, Job, JobFile};
use crate::results::export::Columns;
use crate::results::journal::Shape;
use crate::results::tally::Tally;
use crate::run::{self, Context, Output, Progress, Results};
use std::io;

/// A job that this device may run, together with its secrets.
pub struct Run {
    job: Job,
    expect: Option<Expect>,
    context: Context,
}

impl Run {
    /// Fails if the job's capability is off, or if the device lacks one of its secrets.
    pub fn prepare(device: Device, file: JobFile, cancel: Cancel) -> Result<Run> {
        let Device { home, settings } = device;
        if let Some(why) = run::capability_off(file.job.kind(), &home, &settings) {
            return Err(Error::Failed(why));
        }
        let secrets = secrets::load(&home, &file.needs.secrets)?;
        let mut context = Context::new(home, settings, cancel, None);
        context.secrets = secrets;
        Ok(Run {
            job: file.job,
            expect: file.expect,
            context,
        })
    }

    /// Runs the job, and writes each item as it is finished. A job that is canceled still writes
    /// what it has.
    pub fn execute(
        self,
        mut destination: Destination,
        on_progress: &(dyn Fn(Option<Progress>) + Sync),
    ) -> Result<Verdict> {
        let tally = self.write_items(&mut destination, on_progress)?;
        let Some(expect) = &self.expect else {
            return destination.close(None, false);
        };
        let miss = expect.check(&tally).err();
        let failure = miss.map(|miss| format!("the job failed: {miss}"));
        destination.close(failure, self.context.cancel.check().is_err())
    }

    /// `on_progress` is given `None` once the work has ended.
    fn write_items(
        &self,
        destination: &mut Destination,
        on_progress: &(dyn Fn(Option<Progress>) + Sync),
    ) -> Result<Tally> {
        let Run { job, context, .. } = self;
        let export = destination.export(Shape::of(job.kind()), || Ok(Columns::of(job)))?;
        let mut output = Output::new(export, context.home.clone());
        let report = |progress| on_progress(Some(progress));
        let results =
            Results::new(&mut output, job, &context.warnings, &report).map_err(io::Error::from)?;
        let outcome = run::run(job, context, &results);
        let tally = results.tally();
        on_progress(None);
        match outcome {
            Ok(()) | Err(Halt::Stopped(_)) => output.finish().map_err(unfinished)?,
            Err(Halt::Failed(why)) => return Err(Error::Failed(why.to_string())),
            Err(Halt::Machine(error)) => return Err(unfinished(error).into()),
        }
        Ok(tally)
    }
}

/// Keeps the error's kind, by which a caller knows a closed pipe.
fn unfinished(error: io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("cannot finish the job: {error}"))
}
