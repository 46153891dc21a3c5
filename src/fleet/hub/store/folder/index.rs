//! A folder's records in memory, and when each running job was last heard of.

use crate::fleet::hub::store::query::is_found;
use crate::fleet::hub::store::{Count, Endings, HOUR_MS, JobWrite, Query};
use crate::fleet::queue::{Record, Snapshot, State};
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Bound;
use std::time::Instant;

/// Sequence numbers.
type Jobs = BTreeSet<u64>;

#[derive(Default)]
pub struct Index {
    entries: BTreeMap<u64, Box<IndexedJob>>,
    sequences: BTreeMap<String, u64>,
    by_state: HashMap<State, Jobs>,
    /// The queued jobs, by the device that they are meant for (empty for any) and by line.
    lines: HashMap<String, HashMap<String, Jobs>>,
    /// The running jobs.
    by_claim: HashMap<String, u64>,
}

struct IndexedJob {
    record: Record,
    heard_at: Instant,
}

impl Index {
    pub fn record(&self, id: &str) -> Option<&Record> {
        Some(&self.entries.get(self.sequences.get(id)?)?.record)
    }

    pub fn put(&mut self, mut record: Record) {
        self.forget(&record.id);
        // Two jobs have one number only if the counter was lost and the clock set back.
        while self.entries.contains_key(&record.sequence) {
            record.sequence += 1;
        }
        let sequence = record.sequence;
        match (record.state, &record.claim) {
            (State::Running, Some(claim)) => _ = self.by_claim.insert(claim.clone(), sequence),
            _ => record.snapshot = None,
        }
        if record.state == State::Queued {
            let lines = self.lines.entry(record.target.clone().unwrap_or_default());
            let line = lines.or_default().entry(record.demand.line());
            line.or_default().insert(sequence);
        }
        self.by_state
            .entry(record.state)
            .or_default()
            .insert(sequence);
        self.sequences.insert(record.id.clone(), sequence);
        let heard_at = Instant::now();
        self.entries
            .insert(sequence, Box::new(IndexedJob { record, heard_at }));
    }

    pub fn forget(&mut self, id: &str) {
        let sequence = self.sequences.remove(id);
        let Some(entry) = sequence.and_then(|sequence| self.entries.remove(&sequence)) else {
            return;
        };
        let record = entry.record;
        self.by_state
            .entry(record.state)
            .or_default()
            .remove(&record.sequence);
        match (record.state, &record.claim) {
            (State::Running, Some(claim)) => _ = self.by_claim.remove(claim),
            (State::Queued, _) => self.leave_line(&record),
            _ => {}
        }
    }

    fn leave_line(&mut self, record: &Record) {
        let target = record.target.as_deref().unwrap_or_default();
        let Some(lines) = self.lines.get_mut(target) else {
            return;
        };
        if let Some(line) = lines.get_mut(&record.demand.line()) {
            line.remove(&record.sequence);
        }
        lines.retain(|_, line| !line.is_empty());
        if lines.is_empty() {
            self.lines.remove(target);
        }
    }

    /// Whether a write is based on the job's current revision, and gives no two running jobs one
    /// claim.
    pub fn admits(&self, write: &JobWrite) -> bool {
        let record = write.record();
        let stored = self.record(&record.id).map(|it| (it.sequence, it.revision));
        match write {
            JobWrite::Create { .. } => stored.is_none(),
            JobWrite::Remove(_) => stored == Some((record.sequence, record.revision)),
            JobWrite::Update { .. } => {
                let claim = record
                    .claim
                    .as_ref()
                    .filter(|_| record.state == State::Running);
                let holder = claim.and_then(|claim| self.by_claim.get(claim));
                stored == Some((record.sequence, record.revision - 1))
                    && holder.is_none_or(|holder| *holder == record.sequence)
            }
        }
    }

    pub fn select(&self, query: &Query) -> Vec<Record> {
        let entries = self.candidates(query);
        let wanted = entries.filter(|entry| entry.meets(query)).take(query.limit);
        wanted.map(|entry| entry.record.clone()).collect()
    }

    /// In the order asked for, the fewest jobs that are known to include all the wanted.
    fn candidates<'a>(&'a self, query: &'a Query) -> Box<dyn Iterator<Item = &'a IndexedJob> + 'a> {
        let entry = |sequence| self.entries.get(sequence).map(Box::as_ref);
        if let Some(start) = &query.id {
            let onward = self.sequences.range(start.clone()..);
            let found = onward.take_while(move |(id, _)| id.starts_with(start));
            return Box::new(found.filter_map(move |(_, sequence)| entry(sequence)));
        }
        let after = query.after.map_or(Bound::Unbounded, Bound::Excluded);
        let page = match query.newest_first {
            true => (Bound::Unbounded, after),
            false => (after, Bound::Unbounded),
        };
        let among = |jobs: Option<&'a Jobs>| {
            let sequences = jobs.into_iter().flat_map(move |jobs| jobs.range(page));
            Box::new(sequences.filter_map(entry))
        };
        let entries: Box<dyn DoubleEndedIterator<Item = &IndexedJob>> =
            match (&query.line, query.filter.state) {
                (Some((target, line)), _) => {
                    among(self.lines.get(target).and_then(|it| it.get(line)))
                }
                (None, Some(state)) => among(self.by_state.get(&state)),
                (None, None) => Box::new(self.entries.range(page).map(|(_, entry)| &**entry)),
            };
        match query.newest_first {
            true => Box::new(entries.rev()),
            false => entries,
        }
    }

    pub fn heads(&self, device: &str, claim: &str, skipped: &[String]) -> Vec<Record> {
        let record = |sequence| self.entries.get(sequence).map(|entry| &entry.record);
        let mut heads = Vec::from_iter(self.by_claim.get(claim).and_then(record));
        for lines in ["", device].iter().filter_map(|it| self.lines.get(*it)) {
            for line in lines.values() {
                let mut jobs = line.iter().filter_map(record);
                heads.extend(jobs.find(|job| !skipped.contains(&job.id)));
            }
        }
        heads.into_iter().cloned().collect()
    }

    pub fn all_heads(&self, limit: usize) -> Vec<Record> {
        let mut targets = Vec::from_iter(self.lines.keys());
        targets.sort_unstable();
        let lines = targets.into_iter().flat_map(|it| self.lines[it].values());
        let heads = lines.filter_map(|line| self.entries.get(line.first()?));
        heads.take(limit).map(|it| it.record.clone()).collect()
    }

    pub fn count_jobs(&self) -> Vec<Count> {
        let mut counts = Vec::new();
        for entry in self.entries.values() {
            Count::add(&mut counts, &entry.record);
        }
        counts
    }

    pub fn endings(&self, since: u64) -> Vec<Endings> {
        let mut counts = HashMap::new();
        for IndexedJob { record, .. } in self.entries.values().map(Box::as_ref) {
            if let Some(at) = record.ended_at.filter(|at| *at >= since) {
                let alike = (at / HOUR_MS, record.state, record.needs_attention());
                *counts.entry(alike).or_default() += 1;
            }
        }
        let endings = |((hour, state, needs_attention), jobs)| Endings {
            hour,
            state,
            needs_attention,
            jobs,
        };
        counts.into_iter().map(endings).collect()
    }

    pub fn renew(&mut self, id: &str, claim: &str, snapshot: Option<&Snapshot>) -> Option<Record> {
        let entry = self.entries.get_mut(self.sequences.get(id)?)?;
        if entry.record.state == State::Running && entry.record.is_claimed_by(Some(claim)) {
            entry.heard_at = Instant::now();
            if let Some(snapshot) = snapshot {
                entry.record.snapshot = Some(Box::new(snapshot.clone()));
            }
        }
        Some(entry.record.clone())
    }
}

impl IndexedJob {
    fn meets(&self, query: &Query) -> bool {
        let record = &self.record;
        let has_ended_by = |time| record.ended_at.is_some_and(|at| at <= time);
        let has_ended_since = |time| record.ended_at.is_some_and(|at| at >= time);
        let names = [record.name.as_deref(), record.shown_device()];
        query.filter.admits(record)
            && is_found(query.find.as_deref(), names.into_iter().flatten())
            && !(query.without_canceled && record.is_canceled_on_purpose())
            && query.ended_since.is_none_or(has_ended_since)
            && query.overdue_at.is_none_or(|now| record.is_overdue(now))
            && query.ended_by.is_none_or(has_ended_by)
            && query
                .silent_for
                .is_none_or(|time| self.heard_at.elapsed() >= time)
    }
}
