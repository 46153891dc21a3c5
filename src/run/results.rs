//! Takes a running job's items, one at a time and from any of its threads, counts them, and hands
//! them to a sink: the journal of a queued job, or the output of `run`.

use crate::base::Halt;
use crate::base::cancel::lock;
use crate::base::gaps::{Finding, Gap};
use crate::base::text::excerpt;
use crate::base::warnings::Warnings;
use crate::job::Job;
use crate::results::gaps::{failed_page_detail, is_failure_status};
use crate::results::journal::{self, Journal, Mark, Record};
use crate::results::tally::{Facts, Tally};
use serde::Serialize;
use std::collections::BTreeSet;
use std::io;
use std::sync::Mutex;

pub trait Sink: Send {
    fn append(&mut self, record: Record) -> io::Result<()>;

    /// Shows what earlier runs of the job appended.
    fn replay(&self, _visit: &mut dyn FnMut(Record)) -> Result<(), journal::Error> {
        Ok(())
    }
}

impl Sink for Journal {
    fn append(&mut self, record: Record) -> io::Result<()> {
        Journal::append(self, record)
    }

    fn replay(&self, visit: &mut dyn FnMut(Record)) -> Result<(), journal::Error> {
        Journal::replay(self, visit)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Progress {
    /// The items that are known so far.
    pub total: usize,
    pub finished: usize,
    pub errors: usize,
    /// Items with a status of 400 or more.
    pub http_errors: usize,
    /// The size of the finished items' JSON.
    pub bytes: u64,
}

pub struct Results<'a> {
    state: Mutex<State<'a>>,
    /// Serves one item after another. New memory for each large body would cost as much as fetching it.
    item_json: Mutex<Vec<u8>>,
    /// The items that an earlier run had begun to send, and that must not be sent twice.
    sent_before: BTreeSet<usize>,
    warnings: Warnings,
    on_progress: &'a (dyn Fn(Progress) + Sync),
}

struct State<'a> {
    sink: &'a mut dyn Sink,
    /// The unfinished items of a job whose items are known from the start.
    pending: BTreeSet<usize>,
    /// For a job that learns its items as it runs, how many it knows to be still ahead.
    ahead: Option<usize>,
    tally: Tally,
    bytes: u64,
    stored_warnings: usize,
    can_have_gaps: bool,
}

impl<'a> Results<'a> {
    /// Goes on from what `sink` holds of earlier runs, their warnings included.
    pub fn new(
        sink: &'a mut dyn Sink,
        job: &Job,
        warnings: &Warnings,
        on_progress: &'a (dyn Fn(Progress) + Sync),
    ) -> Result<Self, journal::Error> {
        let listed = if job.grows() { 0 } else { job.items() };
        let mut pending: BTreeSet<_> = (0..listed).collect();
        let mut sent_before = BTreeSet::new();
        let mut tally = Tally::default();
        let mut bytes = 0;
        replay::<journal::Error>(sink, |record| {
            match record.mark {
                Mark::Finished | Mark::Failed => {
                    pending.remove(&record.index);
                    count_stored(&mut tally, record, job)?;
                    bytes += record.json.len() as u64;
                }
                Mark::Sending => _ = sent_before.insert(record.index),
                Mark::Warning => warnings.restore(serde_json::from_slice(record.json)?),
                Mark::Note if record.findings.is_empty() => {}
                Mark::Note => tally
                    .findings
                    .add_gap(serde_json::from_slice(record.findings)?),
            }
            Ok(())
        })?;
        let state = State {
            sink,
            pending,
            ahead: job.grows().then(|| job.items().saturating_sub(tally.items)),
            tally,
            bytes,
            stored_warnings: warnings.kept().len(),
            can_have_gaps: job.can_have_gaps(),
        };
        on_progress(state.progress());
        Ok(Results {
            state: Mutex::new(state),
            item_json: Mutex::default(),
            sent_before,
            warnings: warnings.clone(),
            on_progress,
        })
    }

    /// The unfinished items of a batch, in order.
    pub fn pending(&self) -> Vec<usize> {
        lock(&self.state).pending.iter().copied().collect()
    }

    /// Whether the job has all the items that it will ever have.
    pub fn is_complete(&self) -> bool {
        let state = lock(&self.state);
        state.pending.is_empty() && state.ahead.is_none()
    }

    pub fn can_have_gaps(&self) -> bool {
        lock(&self.state).can_have_gaps
    }

    pub fn progress(&self) -> Progress {
        lock(&self.state).progress()
    }

    pub fn tally(&self) -> Tally {
        lock(&self.state).tally.clone()
    }

    pub fn was_sent_before(&self, index: usize) -> bool {
        self.sent_before.contains(&index)
    }

    /// Must succeed before a POST leaves, so that no later run sends it again.
    pub fn sending(&self, index: usize) -> io::Result<()> {
        let record = Record::new(Mark::Sending, index, b"");
        lock(&self.state).sink.append(record)
    }

    /// Stores the item of a batch. Its `facts` are what is counted.
    pub fn put(&self, index: usize, facts: &Facts, item: &impl Serialize) -> io::Result<()> {
        let mut json = lock(&self.item_json);
        json.clear();
        serde_json::to_writer(&mut *json, item)?;
        self.store(&mut lock(&self.state), index, facts, &json, b"")
    }

    /// Adds a gap that belongs to no record. It is not stored, so it must be one that a resumed job
    /// finds again.
    pub fn report(&self, gap: Gap) {
        lock(&self.state).tally.findings.add_gap(gap);
    }

    /// Ends a job that grows with the items that it has.
    pub fn stop_growing(&self) {
        let mut state = lock(&self.state);
        state.ahead = None;
        (self.on_progress)(state.progress());
    }

    fn store(
        &self,
        state: &mut State,
        index: usize,
        facts: &Facts,
        json: &[u8],
        note: &[u8],
    ) -> io::Result<()> {
        debug_assert!(!json.contains(&b'\n'), "an item is one line");
        self.store_warnings(state)?;
        let findings = state.findings_to_store(facts)?;
        let mark = if facts.error.is_some() {
            Mark::Failed
        } else {
            Mark::Finished
        };
        state.sink.append(
            Record::new(mark, index, json)
                .with_note(note)
                .with_findings(&findings),
        )?;
        state.pending.remove(&index);
        state.tally.add(index, facts);
        state.bytes += json.len() as u64;
        (self.on_progress)(state.progress());
        Ok(())
    }

    fn store_warnings(&self, state: &mut State) -> io::Result<()> {
        for warning in self.warnings.kept_after(state.stored_warnings) {
            let text = serde_json::to_vec(&warning)?;
            state.sink.append(Record::new(Mark::Warning, 0, &text))?;
            state.stored_warnings += 1;
        }
        Ok(())
    }
}

/// For a job that learns its items as it runs.
impl Results<'_> {
    /// Adds an item after the last, with a note for a later run. So many are known to be `ahead`.
    pub fn push(&self, facts: &Facts, json: &[u8], note: &[u8], ahead: usize) -> io::Result<()> {
        let mut state = lock(&self.state);
        state.ahead = Some(ahead);
        let index = state.tally.items;
        self.store(&mut state, index, facts, json, note)
    }

    /// Keeps a note that belongs to no item, and the gap that came with it.
    pub fn note(&self, note: &[u8], gap: Option<Gap>, ahead: usize) -> io::Result<()> {
        let mut state = lock(&self.state);
        self.store_warnings(&mut state)?;
        let findings = match &gap {
            Some(gap) => serde_json::to_vec(gap)?,
            None => Vec::new(),
        };
        let record = Record::new(Mark::Note, 0, b"").with_note(note);
        state.sink.append(record.with_findings(&findings))?;
        if let Some(gap) = gap {
            state.tally.findings.add_gap(gap);
        }
        state.ahead = Some(ahead);
        (self.on_progress)(state.progress());
        Ok(())
    }

    /// Shows the notes of earlier runs, oldest first, until `visit` fails.
    pub fn replay_notes(
        &self,
        mut visit: impl FnMut(&[u8]) -> Result<(), Halt>,
    ) -> Result<(), Halt> {
        replay(lock(&self.state).sink, |record| match record.note {
            [] => Ok(()),
            note => visit(note),
        })
    }
}

/// Shows the records of earlier runs, oldest first, until `visit` fails.
fn replay<E: From<journal::Error>>(
    sink: &dyn Sink,
    mut visit: impl FnMut(Record) -> Result<(), E>,
) -> Result<(), E> {
    let mut outcome = Ok(());
    sink.replay(&mut |record| {
        if outcome.is_ok() {
            outcome = visit(record);
        }
    })?;
    outcome
}

/// Counts an item of an earlier run. One from a home of format 2 has no findings, so it is judged by
/// its error and its status.
fn count_stored(tally: &mut Tally, record: Record, job: &Job) -> serde_json::Result<()> {
    let mut facts = Facts::of(record.json)?;
    if !record.findings.is_empty() {
        facts.findings = serde_json::from_slice(record.findings)?;
    } else if job.can_have_gaps() {
        tally.findings.note_unrecorded_item(&facts);
        if facts.error.is_some() || is_failure_status(facts.status) {
            let error = facts.error.as_ref().map(|name| format!("{name}."));
            let detail = failed_page_detail(&excerpt(&facts.name), facts.status, error.as_deref());
            facts.findings.push(Finding::FailedPage(detail));
        }
    }
    tally.add(record.index, &facts);
    Ok(())
}

impl State<'_> {
    /// Those of an item's findings that are news, as JSON.
    fn findings_to_store(&self, facts: &Facts) -> serde_json::Result<Vec<u8>> {
        if !self.can_have_gaps {
            return Ok(Vec::new());
        }
        let news = facts
            .findings
            .iter()
            .filter(|it| self.tally.findings.is_news(it));
        serde_json::to_vec(&news.collect::<Vec<_>>())
    }

    fn progress(&self) -> Progress {
        Progress {
            total: self.tally.items + self.pending.len() + self.ahead.unwrap_or(0),
            finished: self.tally.items,
            errors: self.tally.errors.count,
            http_errors: self.tally.http_errors,
            bytes: self.bytes,
        }
    }
}
