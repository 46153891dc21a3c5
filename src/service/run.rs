//! Runs one job now, on this device and outside any queue. The work itself is done by `run`.

use super::{Destination, Device, Ending, Error, Result, Verdict};
use crate::base::Halt;
use crate::base::cancel::Cancel;
use crate::base::gaps::Gap;
use crate::base::warnings::has_left_over;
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
        let mut context = context_for(&file.job, device, cancel)?;
        context.secrets = secrets::load(&context.home, &file.needs.secrets)?;
        Ok(Run {
            job: file.job,
            expect: file.expect,
            context,
        })
    }

    /// Runs the job, and writes each item as it is finished. A job that is canceled, or fails
    /// midway, still writes what it has.
    pub fn execute(
        self,
        mut destination: Destination,
        on_progress: &(dyn Fn(Option<Progress>) + Sync),
    ) -> Result<Verdict> {
        let (tally, halt) = self.write_items(&mut destination, on_progress)?;
        let expect = self.expect.as_ref();
        let (ending, gaps) = match halt {
            None => {
                let gaps = tally.gaps(expect);
                (self.judge(&tally, &gaps, destination.is_file()), gaps)
            }
            Some(Halt::Stopped(_)) => (
                Ending::Interrupted,
                gaps_when_stopped(&self.job, expect, &tally, "was interrupted"),
            ),
            Some(halt) => (
                Ending::Failed(as_error(halt).to_string()),
                gaps_when_stopped(&self.job, expect, &tally, "failed"),
            ),
        };
        let warnings = self.context.warnings.kept();
        destination.close(ending, gaps, has_left_over(&warnings), &warnings)
    }

    /// Writes a finished document, and gives what kept the job from its end, if anything did.
    /// `on_progress` is given `None` once the work has ended.
    fn write_items(
        &self,
        destination: &mut Destination,
        on_progress: &(dyn Fn(Option<Progress>) + Sync),
    ) -> Result<(Tally, Option<Halt>)> {
        let Run { job, context, .. } = self;
        let is_file = destination.is_file();
        let export = destination.export(Shape::of(job.kind()), || Ok(Columns::of(job)))?;
        let mut output = Output::new(export, context.home.clone())?;
        let report = |progress| on_progress(Some(progress));
        let results =
            Results::new(&mut output, job, &context.warnings, &report).map_err(io::Error::from)?;
        let halt = run::run(job, context, &results).err();
        let is_worth_finishing = match &halt {
            None | Some(Halt::Stopped(_)) => true,
            // The stream may be what failed, and a document that it has holes in must stay open.
            Some(Halt::Machine(_)) if !is_file => false,
            Some(halt) => {
                results.progress().finished > 0 && run::abandon_failed(job, &results, halt).is_ok()
            }
        };
        let tally = results.tally();
        on_progress(None);
        match halt {
            Some(halt) if !is_worth_finishing => Err(as_error(halt)),
            halt => {
                output.finish().map_err(unfinished)?;
                Ok((tally, halt))
            }
        }
    }

    /// How a job ended that ran to its end.
    fn judge(&self, tally: &Tally, gaps: &[Gap], replaces_file: bool) -> Ending {
        if self.context.cancel.check().is_err() {
            return Ending::Interrupted;
        }
        if let Some(miss) = self.expect.as_ref().and_then(|it| it.check(tally).err()) {
            return Ending::Failed(format!("the job failed: {miss}"));
        }
        if gaps.is_empty() && replaces_file && self.has_only_bad_items(tally) {
            return Ending::Incomplete("every item has an error or a status of 400 or more".into());
        }
        Ending::of_gaps(gaps)
    }

    /// A status that `expect` lists is not bad.
    fn has_only_bad_items(&self, tally: &Tally) -> bool {
        let listed = self.expect.iter().flat_map(|it| &it.statuses).flatten();
        let mut expected = listed.filter_map(|&status| u16::try_from(status).ok());
        tally.is_all_bad() && !expected.any(|status| tally.by_status.contains_key(&status))
    }
}

/// The context of a job outside any queue, without secrets. Fails if the job's capability is off.
pub(super) fn context_for(job: &Job, device: Device, cancel: Cancel) -> Result<Context> {
    let Device { home, settings } = device;
    if let Some(why) = run::capability_off(job.kind(), &home, &settings) {
        return Err(Error::Failed(why));
    }
    Ok(Context::new(home, settings, cancel, None))
}

/// `why` completes "The job …".
pub(super) fn gaps_when_stopped(
    job: &Job,
    expect: Option<&Expect>,
    tally: &Tally,
    why: &str,
) -> Vec<Gap> {
    match job.can_have_gaps() {
        true => tally.gaps_when_stopped(expect, why),
        false => Vec::new(),
    }
}

fn as_error(halt: Halt) -> Error {
    match halt {
        Halt::Machine(error) => unfinished(error).into(),
        other => Error::Failed(other.to_string()),
    }
}

/// Keeps the error's kind, by which a caller knows a closed pipe.
fn unfinished(error: io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("cannot finish the job: {error}"))
}
