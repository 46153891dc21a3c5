//! Takes one claimed job from its stored file to its outcome, and hands that back to the queue. It
//! decides what a crash, a cancel or a shutdown means for the job. The items themselves are left to
//! `run`.

use super::Agent;
use super::crashes::{CrashCounter, DEATHS_TO_FAIL};
use super::error::{AgentError, Recovery};
use super::pool::{CHECK_INTERVAL, Isolation, Pool, RunningJob};
use crate::base::Halt;
use crate::base::cancel::{Cancel, Stop};
use crate::base::gaps::Gap;
use crate::base::panics;
use crate::base::warnings::Warnings;
use crate::base::{ErrorName, Failure};
use crate::fleet::queue::{Claim, History, Missing, Outcome, Queue, State};
use crate::home::{Settings, files, secrets};
use crate::job::{Job, JobFile, Kind, http};
use crate::polite::Idleness;
use crate::results::gaps::stopped;
use crate::results::journal::{self, Journal, Mark};
use crate::run::{self, Context, Results};
use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// How long a job waits to run alone on an agent that is never idle.
const MAX_WAIT_TO_RUN_ALONE: Duration = Duration::from_secs(600);

pub struct JobRunner<'a, Q> {
    agent: &'a Agent<'a, Q>,
    pool: &'a Pool,
    pub claim: Claim,
    settings: Arc<Settings>,
    cancel: Cancel,
    warnings: Warnings,
    idleness: Idleness,
}

/// Why the agent itself fails a job.
#[derive(Debug)]
enum JobFailure {
    CommandCutShort,
    LastClaimLapsed,
    WrongType,
    KeepsKillingTheAgent,
}

impl<'a, Q: Queue> JobRunner<'a, Q>
where
    AgentError: From<Q::Error>,
{
    pub fn new(agent: &'a Agent<Q>, pool: &'a Pool, claim: Claim, settings: Arc<Settings>) -> Self {
        JobRunner {
            agent,
            pool,
            claim,
            settings,
            // A service manager signals commands and browsers too. Through this flag, the job
            // learns that a shutdown is why they died.
            cancel: agent.shutdown.child(),
            warnings: Warnings::default(),
            idleness: Idleness::default(),
        }
    }

    pub fn entry(&self) -> RunningJob {
        RunningJob {
            kind: self.claim.kind,
            cancel: self.cancel.clone(),
            warnings: self.warnings.clone(),
            idleness: self.idleness.clone(),
            progress: None,
            isolation: Isolation::Shared,
        }
    }

    /// Runs the job and hands it back. It never panics.
    pub fn run(&self) -> Result<(), AgentError> {
        let agent = self.agent;
        let Claim { id, kind, .. } = &self.claim;
        let kind = kind.name();
        log::debug!("job {id} ({kind}) is claimed");
        let ended = panics::catch(|| self.outcome());
        let (outcome, error) = match ended.unwrap_or_else(|panic| Err(AgentError::Bug(panic))) {
            Ok(outcome) => (outcome, None),
            Err(error) if error.recovery(agent.until) == Recovery::FailJob => {
                (Some(Outcome::failed(error)), None)
            }
            Err(error) => (None, Some(error)),
        };
        match &outcome {
            _ if matches!(self.claim.history, History::Ended(_)) => {}
            Some(outcome) => self.log_outcome(outcome),
            None => log::info!("job {id} ({kind}) is left unfinished"),
        }
        let handed_back = panics::catch(|| Ok(agent.queue.finish(&self.claim, outcome)?))
            .unwrap_or_else(|panic| Err(AgentError::Bug(panic)));
        match error {
            Some(error) => Err(error),
            None => handed_back,
        }
    }

    /// Runs the job to its outcome, or gives `None` if it stays unfinished.
    fn outcome(&self) -> Result<Option<Outcome>, AgentError> {
        let agent = self.agent;
        if let History::Ended(outcome) = &self.claim.history {
            return Ok(Some(outcome.clone()));
        }
        let mut file = self.read_input()?;
        file.text = String::new();
        let job = &file.job;
        let mut journal = Journal::resume(&self.claim.journal)?;
        let on_progress = |progress| {
            self.pool.set_progress(&self.claim.id, progress);
            (agent.on_progress)(&self.claim.id, Some(progress));
        };
        let results = Results::new(&mut journal, job, &self.warnings, &on_progress)?;
        let Some(mut outcome) = self.run_to_outcome(&file, &results)? else {
            return Ok(None);
        };
        if job.has_rows() {
            outcome.rows = outcome.results.map(|_| results.tally().rows);
        }
        if outcome.item_errors > 0 {
            let unsent_posts = unsent_posts(job, &journal)?;
            if !unsent_posts.is_empty() {
                outcome.missing.get_or_insert_default().unsent_posts = unsent_posts;
            }
        }
        Ok(Some(outcome))
    }

    fn run_to_outcome(
        &self,
        file: &JobFile,
        results: &Results,
    ) -> Result<Option<Outcome>, AgentError> {
        let job = &file.job;
        let ran = panics::catch(|| self.run_remaining(file, results));
        let is_shutting_down = self.agent.shutdown.check().is_err();
        let why = match ran.unwrap_or_else(|panic| Err(panic.into())) {
            Ok(()) => return Ok(Some(self.completed(file, results))),
            Err(Halt::Stopped(Stop::Canceled)) => {
                return Ok(Some(self.cut_short(file, results, None)));
            }
            Err(Halt::Stopped(Stop::Shutdown)) if job.kind() == Kind::Exec => {
                JobFailure::CommandCutShort.into()
            }
            Err(Halt::Stopped(Stop::Shutdown)) => return Ok(None),
            // The same signal may have ended a browser that was starting.
            Err(_) if job.kind() == Kind::Browser && is_shutting_down => return Ok(None),
            Err(halt @ Halt::Machine(_)) => return Err(AgentError::Halt(halt)),
            Err(Halt::Failed(why)) => why,
        };
        // The remaining items are closed, so that what the job had gathered stays readable.
        if results.progress().finished > 0 {
            run::abandon_failed(job, results, &why)
                .map_err(|error| AgentError::Halt(error.into()))?;
        }
        Ok(Some(self.cut_short(file, results, Some(why.to_string()))))
    }

    /// The outcome of a job that ran to its end: done, unless it missed its `expect`.
    fn completed(&self, file: &JobFile, results: &Results) -> Outcome {
        let tally = results.tally();
        let expect = file.expect.as_ref();
        let gaps = tally.gaps(expect);
        if let Some(miss) = expect.and_then(|expect| expect.check(&tally).err()) {
            return self.ended(results, State::Failed, Some(miss.to_string()), gaps);
        }
        if tally.is_all_bad() && gaps.is_empty() {
            log::warn!(
                "every item of job {0} has an error or a status of 400 or more; \
                 `si-agent result {0}` shows why",
                self.claim.id
            );
        }
        self.ended(results, State::Done, None, gaps)
    }

    /// The outcome of a job that failed with `error` before its end, or else was canceled.
    fn cut_short(&self, file: &JobFile, results: &Results, error: Option<String>) -> Outcome {
        let (state, why) = match error {
            Some(_) => (State::Failed, "failed"),
            None => (State::Canceled, "was canceled"),
        };
        let gaps = results.tally().gaps_when_stopped(file.expect.as_ref(), why);
        self.ended(results, state, error, gaps)
    }

    /// A job that is done or canceled, and has no gaps, leaves `once` silent.
    fn log_outcome(&self, outcome: &Outcome) {
        let (id, kind) = (&self.claim.id, self.claim.kind.name());
        match &outcome.error {
            Some(why) => log::error!("job {id} ({kind}) failed: {why}"),
            None => log::info!("job {id} ({kind}) is {}", outcome.state),
        }
        for gap in outcome.gaps() {
            log::warn!("job {id} ({kind}) has the gap {gap}");
        }
    }

    fn read_input(&self) -> Result<JobFile, AgentError> {
        let path = &self.claim.input;
        match files::read(path) {
            Ok(Some(input)) => {
                JobFile::parse(&input).map_err(|why| AgentError::Damaged(why.0.into()))
            }
            Ok(None) => Err(AgentError::Damaged(
                format!("{} is gone", path.display()).into(),
            )),
            Err(error) if files::is_damage(&error) => Err(AgentError::Damaged(error.into())),
            Err(error) => Err(AgentError::Halt(Halt::Machine(error))),
        }
    }

    /// Does whatever the job's history leaves to do.
    fn run_remaining(&self, file: &JobFile, results: &Results) -> Result<(), Halt> {
        let job = &file.job;
        match &self.claim.history {
            _ if job.kind() != self.claim.kind => Err(JobFailure::WrongType.into()),
            History::Canceled => {
                run::abandon(job, results, &Stop::Canceled.into())?;
                Err(Stop::Canceled.into())
            }
            History::Resumed | History::Lapsed if job.kind() == Kind::Exec => {
                // A command is never run again, so it must have ended by itself. One that a
                // shutdown ended has a result too, but without an exit code or a timeout.
                match results.tally().command {
                    Some(end) if end.code.is_some() || end.timed_out => Ok(()),
                    _ => Err(JobFailure::CommandCutShort.into()),
                }
            }
            // This never holds for a crawl. One that had reached its end runs once more, with
            // nothing left to fetch, and so finds again the gaps that show only at the end.
            _ if results.is_complete() => Ok(()),
            // A crawl has no items that could say what is missing.
            History::Lapsed if job.grows() => Err(JobFailure::LastClaimLapsed.into()),
            History::Lapsed => {
                if job.can_have_gaps() {
                    results.report(stopped("was cut short on its device"));
                }
                let why =
                    "The device stopped during the job, and its claim lapsed before it came back.";
                let failure = Failure::new(ErrorName::Interrupted, why);
                Ok(run::abandon(job, results, &failure)?)
            }
            History::Resumed => self.resume(file, results),
            _ => self.start(file, results),
        }
    }

    fn resume(&self, file: &JobFile, results: &Results) -> Result<(), Halt> {
        let mut crashes = CrashCounter::read(&self.claim.journal, results.progress().finished);
        if crashes.must_fail() {
            return Err(JobFailure::KeepsKillingTheAgent.into());
        }
        if crashes.is_worth_a_warning() {
            log::warn!(
                "the agent has died {} times in a row during job {id}; `si-agent cancel {id}` ends it",
                crashes.deaths(),
                id = self.claim.id
            );
        }
        if crashes.must_run_alone() {
            self.await_turn_alone(crashes.deaths());
        }
        crashes.count_run();
        let ran = self.start(file, results);
        crashes.clear();
        ran
    }

    /// Waits until the job may run alone. A cancel or a shutdown ends the wait, and is then handled
    /// by the runner.
    fn await_turn_alone(&self, deaths: u32) {
        let id = &self.claim.id;
        self.pool.set_isolation(id, Isolation::Awaited { deaths });
        let began = Instant::now();
        while !self.pool.take_turn_alone(id) {
            if began.elapsed() > MAX_WAIT_TO_RUN_ALONE || self.cancel.sleep(CHECK_INTERVAL).is_err()
            {
                return self.pool.set_isolation(id, Isolation::Shared);
            }
        }
    }

    /// Runs the job if this machine's own settings allow it, whatever a hub has decided.
    fn start(&self, file: &JobFile, results: &Results) -> Result<(), Halt> {
        let home = self.agent.home;
        let mut context = self.context();
        if let Some(why) =
            run::why_unavailable(file.job.kind(), home, &self.settings, &context.access)
        {
            return Err(Halt::Failed(why.into()));
        }
        context.secrets = secrets::load(home, &file.needs.secrets)?;
        run::run(&file.job, &context, results)
    }

    fn context(&self) -> Context {
        let id = self.claim.id.clone();
        let home = self.agent.home.clone();
        let settings = Settings::clone(&self.settings);
        let mut context = Context::new(home, settings, self.cancel.clone(), Some(id.clone()));
        context.warnings = self.warnings.clone();
        context.idleness = self.idleness.clone();
        context.is_browser_granted = self.claim.is_browser_granted;
        context.retry_of = self.claim.retry_of.clone();
        let machine = context.access.clone();
        context.access = machine.clone().within(self.claim.allowlist.clone());
        let file_here = context.on_refusal;
        let queue = self.agent.queue.clone();
        context.on_refusal = Arc::new(move |host, port| {
            file_here(host, port);
            queue.refused(&id, host, port, !machine.allows(host, port));
        });
        context
    }

    /// `gaps` count only for a job that can have some.
    fn ended(
        &self,
        results: &Results,
        state: State,
        error: Option<String>,
        gaps: Vec<Gap>,
    ) -> Outcome {
        let tally = results.tally();
        let missing = Missing {
            gaps,
            ..Missing::default()
        };
        Outcome {
            state,
            error,
            results: results.is_complete().then_some(tally.items),
            item_errors: tally.errors.count,
            http_errors: tally.http_errors,
            rows: None,
            exit_code: tally.command.and_then(|end| end.code),
            timed_out: tally.command.map(|end| end.timed_out),
            warnings: self.warnings.kept(),
            missing: results.can_have_gaps().then(|| Box::new(missing)),
        }
    }
}

/// The indexes of the POSTs that never left. Each is noted in the journal before it does.
fn unsent_posts(job: &Job, journal: &Journal) -> Result<BTreeSet<usize>, journal::Error> {
    let mut unsent = BTreeSet::new();
    if let Job::Http(batch) = job {
        let is_post = |&index: &usize| batch.requests[index].method == http::Method::Post;
        unsent.extend((0..batch.requests.len()).filter(is_post));
    }
    if !unsent.is_empty() {
        journal.replay(&mut |record: journal::Record| {
            if record.mark == Mark::Sending {
                unsent.remove(&record.index);
            }
        })?;
    }
    Ok(unsent)
}

impl fmt::Display for JobFailure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::CommandCutShort => f.write_str(
                "the agent stopped while the command ran, and a command is never run again",
            ),
            Self::LastClaimLapsed => f.write_str(
                "its device stopped during its last attempt, and came back after the claim had lapsed",
            ),
            Self::WrongType => f.write_str("its input is of another type than its record"),
            Self::KeepsKillingTheAgent => write!(
                f,
                "the agent died {DEATHS_TO_FAIL} times in a row at the same place in this job; it \
                 may need more memory than there is"
            ),
        }
    }
}

impl std::error::Error for JobFailure {}

impl From<JobFailure> for Halt {
    fn from(why: JobFailure) -> Halt {
        Halt::Failed(why.into())
    }
}
