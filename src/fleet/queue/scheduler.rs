//! The agent's side of a device's own queue: it picks the next job, expires overdue ones, and
//! stores outcomes. Jobs with the same requirements wait in one line, so a job that cannot run
//! holds up only its like.

use super::error::Error;
use super::folder::Marker;
use super::local::{JOURNAL, LocalQueue, SNAPSHOT};
use super::requirements::Requirements;
use super::waiting::{self, BlockedJob};
use super::{Claim, ClaimRequest, Event, History, Outcome, Queue, Record, Snapshot, State};
use crate::base::cancel::{Stop, lock};
use crate::base::clock;
use crate::home::files;
use crate::job::Kind;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};
use std::sync::Mutex;
use std::time::{Duration, Instant};

const DELETE_OLD_EVERY: Duration = Duration::from_secs(60);
const SNAPSHOT_EVERY: Duration = Duration::from_secs(1);

pub struct LocalScheduler {
    queue: LocalQueue,
    known: Mutex<OpenJobs>,
    /// The last snapshot written of each running job, and when.
    written: Mutex<HashMap<String, (Snapshot, Instant)>>,
}

/// What the agent knows of the open jobs, so that a claim does not read them all again.
#[derive(Default)]
struct OpenJobs {
    lines: BTreeMap<String, Line>,
    /// The jobs that stand in a line, or that this process has claimed.
    ids: HashSet<String>,
    /// When jobs expire, and their ids.
    deadlines: BTreeSet<(u64, String)>,
    last_sequence: Option<u64>,
    deleted_old_at: Option<Instant>,
}

struct Line {
    demand: Requirements,
    jobs: VecDeque<Marker>,
}

/// For each line that cannot move, by its name, the reason.
type BlockedLines = BTreeMap<String, String>;

impl OpenJobs {
    fn keep_in_lines(&mut self, stays: impl Fn(&Marker) -> bool) {
        for line in self.lines.values_mut() {
            for gone in line.jobs.iter().filter(|job| !stays(job)) {
                self.ids.remove(&gone.id);
            }
            line.jobs.retain(&stays);
        }
        self.lines.retain(|_, line| !line.jobs.is_empty());
    }
}

impl LocalScheduler {
    pub fn new(queue: LocalQueue) -> LocalScheduler {
        LocalScheduler {
            queue,
            known: Mutex::default(),
            written: Mutex::default(),
        }
    }

    /// Puts the jobs that have arrived into their lines; `false` if there are none.
    fn look_for_arrivals(&self, known: &mut OpenJobs) -> Result<bool, Error> {
        let folder = &self.queue.folder;
        let Some(markers) = folder.open_jobs(&mut known.last_sequence)? else {
            return Ok(false);
        };
        // Jobs that were canceled while their line stood still have left the list.
        let open: HashSet<_> = markers.iter().map(|marker| marker.sequence).collect();
        known.keep_in_lines(|job| open.contains(&job.sequence));
        for marker in markers {
            if known.ids.contains(&marker.id) {
                continue;
            }
            let demand = match marker.plain_kind {
                Some(kind) => Requirements::plain(kind),
                None => {
                    let Some(record) = folder.follow(&marker)? else {
                        continue;
                    };
                    let deadline = record.deadline().map(|at| (at, record.id));
                    known.deadlines.extend(deadline);
                    record.demand
                }
            };
            known.ids.insert(marker.id.clone());
            let jobs = VecDeque::new();
            let line = known.lines.entry(demand.local_line());
            line.or_insert(Line { demand, jobs }).jobs.push_back(marker);
        }
        Ok(true)
    }

    fn expire_overdue(&self, known: &mut OpenJobs) -> Result<(), Error> {
        let now = clock::now();
        let mut expired = HashSet::new();
        while let Some((_, id)) = known.deadlines.first().filter(|(at, _)| *at <= now) {
            if self.expire(id)? {
                expired.insert(id.clone());
            }
            known.deadlines.pop_first();
        }
        if !expired.is_empty() {
            known.keep_in_lines(|job| !expired.contains(&job.id));
        }
        Ok(())
    }

    /// Cancels the job if it is overdue, and says whether it was.
    fn expire(&self, id: &str) -> Result<bool, Error> {
        let Some(record) = self.apply_if_it_fits(id, Event::Expire)? else {
            return Ok(false);
        };
        let why = record.error().unwrap_or_default();
        log::warn!(
            "job {id} ({}) is canceled: {why}",
            record.demand.kind.name()
        );
        Ok(true)
    }

    /// Deletes the jobs that `keepDays` no longer keeps. A failure is only logged, so that work
    /// goes on.
    fn delete_old_jobs(&self, known: &mut OpenJobs, keep: Duration) {
        if known
            .deleted_old_at
            .is_some_and(|at| at.elapsed() < DELETE_OLD_EVERY)
        {
            return;
        }
        known.deleted_old_at = Some(Instant::now());
        let cutoff = clock::now().saturating_sub(keep.as_millis() as u64);
        if let Err(error) = self.queue.folder.remove_ended_by(cutoff) {
            log::warn!("cannot delete an old job: {error}");
        }
    }

    /// Claims the oldest runnable job among those known so far, and notes the lines that must wait.
    fn take(
        &self,
        known: &mut OpenJobs,
        request: &ClaimRequest,
        blocked_lines: &mut BlockedLines,
    ) -> Result<Option<Claim>, Error> {
        loop {
            let can_move = |name: &String, line: &Line| {
                let must_take_turns = line.demand.kind == Kind::Browser && request.browser_is_busy;
                !line.jobs.is_empty() && !must_take_turns && !blocked_lines.contains_key(name)
            };
            let lines = known.lines.iter_mut();
            let oldest = lines
                .filter(|(name, line)| can_move(name, line))
                .min_by_key(|(_, line)| line.jobs[0].sequence);
            let Some((name, line)) = oldest else {
                return Ok(None);
            };
            let Some(record) = self.queue.folder.follow(&line.jobs[0])? else {
                known.ids.remove(&line.jobs[0].id);
                line.jobs.pop_front();
                continue;
            };
            if !only_needs_closing(&record)
                && let Some(why) = (request.why_not_runnable)(&line.demand)
            {
                blocked_lines.insert(name.clone(), why);
                continue;
            }
            let deadline = record.deadline();
            // Without a claim the job has ended this very moment, and the next look drops it.
            if let Some(claim) = self.claim_job(record)? {
                line.jobs.pop_front();
                if let Some(at) = deadline {
                    known.deadlines.remove(&(at, claim.id.clone()));
                }
                if let Err(error) = waiting::clear(&self.queue.waiting_path(), name) {
                    log::warn!("{error}");
                }
                return Ok(Some(claim));
            }
        }
    }

    fn claim_job(&self, record: Record) -> Result<Option<Claim>, Error> {
        let history = match record.state {
            State::Running if record.cancel_requested => History::Canceled,
            State::Running => History::Resumed,
            _ => {
                let claim = Event::Claim {
                    device: None,
                    claim: None,
                };
                if self.apply_if_it_fits(&record.id, claim)?.is_none() {
                    self.expire(&record.id)?;
                    return Ok(None);
                }
                History::Fresh
            }
        };
        Ok(Some(Claim {
            kind: record.demand.kind,
            input: self.queue.folder.input(&record.id),
            journal: self.queue.folder.file(&record.id, JOURNAL),
            id: record.id,
            history,
            allowlist: None,
            is_browser_granted: true,
            retry_of: record.retry_of.map(|earlier| earlier.id),
        }))
    }

    /// Records why jobs wait, and says it once for each job and reason.
    fn explain(&self, known: &OpenJobs, blocked_lines: BlockedLines) -> Result<(), Error> {
        let mut blocked = Vec::new();
        for (name, why) in blocked_lines {
            if let Some(line) = known.lines.get(&name)
                && let Some(newest) = line.jobs.back()
            {
                blocked.push(BlockedJob {
                    id: newest.id.clone(),
                    kind: line.demand.kind,
                    line: name,
                    sequence: newest.sequence,
                    has_others: line.jobs.len() > 1,
                    why,
                });
            }
        }
        Ok(waiting::explain(&self.queue.waiting_path(), blocked)?)
    }

    /// Applies an event to a stored job. Gives `None` if the job is gone, or refuses the event.
    fn apply_if_it_fits(&self, id: &str, event: Event) -> Result<Option<Record>, Error> {
        let apply = |record: &mut Record| record.apply(event, clock::now());
        match self.queue.folder.update(id, apply) {
            Ok(record) => Ok(Some(record)),
            Err(Error::Job(_)) => Ok(None),
            Err(error) => Err(error),
        }
    }

    fn write_snapshot(&self, id: &str, snapshot: &Snapshot) {
        let mut written = lock(&self.written);
        let is_recent =
            |(last, at): &(Snapshot, Instant)| last == snapshot || at.elapsed() < SNAPSHOT_EVERY;
        if written.get(id).is_some_and(is_recent) {
            return;
        }
        written.insert(id.into(), (snapshot.clone(), Instant::now()));
        let path = self.queue.folder.file(id, SNAPSHOT);
        if let Err(error) = files::write_json_unsynced(&path, snapshot) {
            log::debug!("{error}");
        }
    }
}

/// Whether the job will make no further request, and so can be claimed on any device: a command
/// that was cut short, or a batch that was canceled since.
fn only_needs_closing(record: &Record) -> bool {
    record.state == State::Running && (record.demand.kind == Kind::Exec || record.cancel_requested)
}

impl Queue for LocalScheduler {
    type Error = Error;

    fn claim(&self, request: &ClaimRequest) -> Result<Option<Claim>, Error> {
        if request.is_draining {
            return Ok(None);
        }
        let known = &mut *lock(&self.known);
        if let Some(keep) = request.settings.keep {
            self.delete_old_jobs(known, keep);
        }
        loop {
            self.expire_overdue(known)?;
            let mut blocked_lines = BlockedLines::new();
            if let Some(claim) = self.take(known, request, &mut blocked_lines)? {
                return Ok(Some(claim));
            }
            // Jobs that arrived since are younger than all those known, so they could wait until now.
            if !self.look_for_arrivals(known)? {
                self.explain(known, blocked_lines)?;
                return Ok(None);
            }
        }
    }

    fn heartbeat(&self, running: &[(String, Snapshot)]) -> Vec<(String, Stop)> {
        lock(&self.written).retain(|id, _| running.iter().any(|(other, _)| other == id));
        let mut stops = Vec::new();
        for (id, snapshot) in running {
            match self.queue.folder.read(id) {
                Ok(Some(record)) if record.cancel_requested => {
                    stops.push((id.clone(), Stop::Canceled));
                }
                Ok(Some(_)) => self.write_snapshot(id, snapshot),
                Ok(None) => stops.push((id.clone(), Stop::Shutdown)),
                Err(error) => log::debug!("{error}"),
            }
        }
        stops
    }

    fn finish(&self, claim: &Claim, outcome: Option<Outcome>) -> Result<(), Error> {
        let Some(outcome) = &outcome else {
            return Ok(());
        };
        let finish = Event::Finish {
            claim: None,
            outcome,
        };
        self.apply_if_it_fits(&claim.id, finish)?;
        lock(&self.known).ids.remove(&claim.id);
        let _ = files::remove(&self.queue.folder.file(&claim.id, SNAPSHOT));
        Ok(())
    }

    fn interval(&self) -> Duration {
        Duration::from_millis(200)
    }
}
