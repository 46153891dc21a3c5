//! Job records in a folder, for a device's own queue and for a hub without a database.
//!
//! `jobs/ID/` holds a job. An empty marker file stands in `open/` while it has not ended and in
//! `ended/DAY/` afterwards, so that neither finding work nor `keepDays` has to read the history.

use super::error::{Error, JobError};
use super::record::Record;
use super::requirements::{BASE_KINDS, Requirements};
use crate::base::cancel::lock;
use crate::base::clock::DAY_MS;
use crate::base::crypto;
use crate::home::files::{self, Draft, Lock};
use crate::job::{Kind, Needs};
use std::fs::{self, File};
use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard};

pub const ID_BYTES: usize = 8;
/// In a marker's name, for a job that cannot be judged without reading its record.
const SEE_RECORD: &str = "record";

pub struct Folder {
    root: PathBuf,
    /// Threads wait here for their turn at the counter, which is quicker than at its lock.
    counter_turn: Mutex<()>,
}

/// A job that has not ended, as its marker's name tells it.
#[derive(Clone, Debug)]
pub struct Marker {
    pub sequence: u64,
    /// The job's type, if it needs nothing else and never expires. Its record then need not be
    /// read.
    pub plain_kind: Option<Kind>,
    pub id: String,
}

impl Folder {
    pub fn new(root: PathBuf) -> Folder {
        Folder {
            root,
            counter_turn: Mutex::default(),
        }
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// A file of the job's own.
    pub fn file(&self, id: &str, name: &str) -> PathBuf {
        self.job(id).join(name)
    }

    pub fn input(&self, id: &str) -> PathBuf {
        self.file(id, "job.json")
    }

    /// Stores a new job so that it survives a power cut, and gives it its sequence number. The
    /// caller sees to it that its id is not in use.
    pub fn create(&self, record: &mut Record, input: &mut dyn Read) -> io::Result<()> {
        // Held to the end, so that nobody meets the marker of a job that is still being written.
        let _counter = self.number(record)?;
        self.store_or_undo(record, input, || Ok(()))
    }

    /// Like `create`, for a folder whose markers no other process reads. Many jobs can then be
    /// written at once. `last_step` runs when only a rename is left, and its failure undoes the job.
    pub fn create_unwatched(
        &self,
        record: &mut Record,
        input: &mut dyn Read,
        last_step: impl FnOnce() -> io::Result<()>,
    ) -> io::Result<()> {
        drop(self.number(record)?);
        self.store_or_undo(record, input, last_step)
    }

    /// Gives a job the next sequence number, and leaves the counter locked.
    fn number(&self, record: &mut Record) -> io::Result<(Lock, MutexGuard<'_, ()>)> {
        let turn = lock(&self.counter_turn);
        let counter = self.lock_counter()?;
        // Under the lock, so that nobody relies on a folder whose maker has yet to sync it.
        files::create_durable_folder(&self.root.join("open"))?;
        files::create_durable_folder(&self.root.join("jobs"))?;
        // The counter is not synced: should a power cut set it back, the clock still orders the jobs.
        let by_clock = record.created_at.saturating_mul(1000);
        record.sequence = (last_sequence(&counter.0)? + 1).max(by_clock);
        set_sequence(&counter.0, record.sequence).map_err(files::about(&self.root))?;
        Ok((counter, turn))
    }

    fn store_or_undo(
        &self,
        record: &Record,
        input: &mut dyn Read,
        last_step: impl FnOnce() -> io::Result<()>,
    ) -> io::Result<()> {
        let stored = self.store_new(record, input, last_step);
        if stored.is_err() && files::remove(&self.job(&record.id)).is_ok() {
            let _ = files::remove(&self.open_marker(&Marker::of(record)));
        }
        stored
    }

    fn store_new(
        &self,
        record: &Record,
        input: &mut dyn Read,
        last_step: impl FnOnce() -> io::Result<()>,
    ) -> io::Result<()> {
        files::create_own_folder(&self.job(&record.id))?;
        // The marker comes first and the record last, so that no record is ever without its marker.
        let marker = self.open_marker(&Marker::of(record));
        fs::write(&marker, "").map_err(files::about(&marker))?;
        files::sync_folder(&self.root.join("open"))?;
        files::write_in_place(&self.input(&record.id), input)?;
        let path = self.file(&record.id, "record.json");
        let mut draft = Draft::new(&path, files::private())?;
        let text = serde_json::to_vec(record)?;
        draft.file.write_all(&text).map_err(files::about(&path))?;
        last_step()?;
        draft.commit()?;
        files::sync_folder(&self.root.join("jobs"))
    }

    /// `None` if there is no such job. A damaged record is set aside, with a message.
    pub fn read(&self, id: &str) -> io::Result<Option<Record>> {
        let why = match files::read_json::<Record>(&self.file(id, "record.json")) {
            Ok(Some(record)) if record.id != id => "its record is another job's",
            Err(error) if files::is_damage(&error) => "its record is damaged",
            sound => return sound,
        };
        self.set_aside(id, why)?;
        Ok(None)
    }

    /// Changes a record durably, under its lock.
    pub fn update(
        &self,
        id: &str,
        change: impl FnOnce(&mut Record) -> Result<(), JobError>,
    ) -> Result<Record, Error> {
        let _lock = files::if_present(Lock::wait(&self.file(id, "lock")))?;
        let before = self.read(id)?.ok_or_else(|| JobError::unknown(id))?;
        let mut record = before.clone();
        change(&mut record)?;
        if record != before {
            self.write(&record)?;
        }
        Ok(record)
    }

    /// Replaces a record durably. The caller keeps other writers away.
    pub fn write(&self, record: &Record) -> io::Result<()> {
        files::write_json(&self.file(&record.id, "record.json"), record)?;
        self.retire(record);
        Ok(())
    }

    /// Moves an ended job's marker. If that fails, or a crash comes first, whoever next meets the
    /// marker tries again.
    pub fn retire(&self, record: &Record) {
        let Some(at) = record.ended_at else {
            return;
        };
        let open = self.open_marker(&Marker::of(record));
        if let Err(error) = self.move_marker(&open, &record.id, at) {
            log::warn!("cannot move {}: {error}", open.display());
        }
    }

    fn move_marker(&self, open: &Path, id: &str, ended_at: u64) -> io::Result<()> {
        files::create_own_folder(&self.root.join("ended"))?;
        files::create_own_folder(&self.day_folder(ended_at))?;
        files::if_present(files::rename(open, &self.ended_marker(id, ended_at)))?;
        Ok(())
    }

    /// Deletes a job and its markers.
    pub fn remove(&self, record: &Record) -> io::Result<()> {
        self.remove_files(&record.id)?;
        files::remove(&self.open_marker(&Marker::of(record)))?;
        match record.ended_at {
            Some(at) => files::remove(&self.ended_marker(&record.id, at)),
            None => Ok(()),
        }
    }

    /// Renames the job's folder before deleting it, so that what a crash leaves is known to be
    /// waste.
    fn remove_files(&self, id: &str) -> io::Result<()> {
        let waste = self.move_job(id, "removed")?;
        waste.map_or(Ok(()), |waste| files::remove(&waste))
    }

    /// Deletes what a crash left of removed jobs.
    pub fn sweep(&self) -> io::Result<()> {
        let waste = self.root.join("removed");
        for name in files::names(&waste)? {
            files::remove(&waste.join(name))?;
        }
        Ok(())
    }

    /// Deletes the jobs that ended by `cutoff`. One that cannot be deleted holds up no other.
    pub fn remove_ended_by(&self, cutoff: u64) -> io::Result<()> {
        let mut outcome = self.sweep();
        for day in files::names(&self.root.join("ended"))? {
            let Some(number) = day.parse().ok().filter(|day: &u64| *day <= cutoff / DAY_MS) else {
                continue;
            };
            let folder = self.root.join("ended").join(day);
            for name in files::names(&folder)? {
                let Some((at, id)) = name.split_once('.') else {
                    continue;
                };
                if is_id(id) && at.parse().is_ok_and(|at: u64| at <= cutoff) {
                    let removed = self.remove_files(id);
                    outcome =
                        outcome.and(removed.and_then(|()| files::remove(&folder.join(&name))));
                }
            }
            if number < cutoff / DAY_MS {
                // It stays if anything is left in it.
                let _ = fs::remove_dir(folder);
            }
        }
        outcome
    }

    /// The full id of the one job that starts with `typed`.
    pub fn find(&self, typed: &str) -> Result<String, Error> {
        let typed = typed.trim().to_ascii_lowercase();
        if is_id(&typed) {
            return Ok(typed);
        }
        let found = self.ids()?.into_iter().filter(|id| id.starts_with(&typed));
        Ok(JobError::only(&typed, found)?)
    }

    pub fn ids(&self) -> io::Result<Vec<String>> {
        let mut names = files::names(&self.root.join("jobs"))?;
        names.retain(|name| is_id(name));
        Ok(names)
    }

    /// Every job, oldest first.
    pub fn all(&self) -> io::Result<Vec<Record>> {
        let mut records = Vec::new();
        for id in self.ids()? {
            records.extend(self.read(&id)?);
        }
        records.sort_by_key(|record| record.sequence);
        Ok(records)
    }

    /// The jobs that have not ended, oldest first; `None` if none was added since `seen`, which this
    /// updates.
    pub fn open_jobs(&self, seen: &mut Option<u64>) -> io::Result<Option<Vec<Marker>>> {
        // Only a submission needs to make the folder and its counter.
        if seen.is_none() && !self.root.try_exists()? {
            return Ok(None);
        }
        let Lock(counter) = &self.lock_counter()?;
        let last = Some(last_sequence(counter)?);
        if *seen == last {
            return Ok(None);
        }
        let names = files::names(&self.root.join("open"))?;
        *seen = last;
        if names.is_empty() {
            // A folder that once held many names stays slow to list.
            let _ = fs::remove_dir(self.root.join("open"));
        }
        let markers = names.iter().filter_map(|name| Marker::parse(name));
        Ok(Some(markers.collect()))
    }

    /// Reads the record behind a marker, if its job is still open. A stale marker is moved or
    /// deleted.
    pub fn follow(&self, marker: &Marker) -> io::Result<Option<Record>> {
        match self.read(&marker.id)? {
            // The id was used again after a submission that a crash cut short.
            Some(record) if record.sequence != marker.sequence => {}
            Some(record) if record.state.has_ended() => {
                self.retire(&record);
                return Ok(None);
            }
            Some(record) => return Ok(Some(record)),
            None if self.input(&marker.id).exists() => {
                self.set_aside(&marker.id, "it has no record")?;
            }
            None => _ = fs::remove_dir(self.job(&marker.id)),
        }
        files::remove(&self.open_marker(marker))?;
        Ok(None)
    }

    fn set_aside(&self, id: &str, why: &str) -> io::Result<()> {
        if let Some(place) = self.move_job(id, "damaged")? {
            log::warn!(
                "job {id} is set aside in {}, because {why}; submit it again if you need it",
                place.display()
            );
        }
        Ok(())
    }

    /// Moves a job's folder into another, and gives its new path unless it was gone already.
    fn move_job(&self, id: &str, into: &str) -> io::Result<Option<PathBuf>> {
        let folder = self.root.join(into);
        // Deleting jobs is how a full disk is mended, so it must work without a new folder too.
        let mut place = match files::create_own_folder(&folder) {
            Ok(()) => folder.join(id),
            Err(_) => self.root.join(format!("{into}-{id}")),
        };
        // An idempotency key gives the same id again and again.
        if place.symlink_metadata().is_ok() {
            place.set_extension(crypto::random(4)?);
        }
        let moved = files::if_present(files::rename(&self.job(id), &place));
        Ok(moved.map_err(files::about(&place))?.map(|()| place))
    }

    fn lock_counter(&self) -> io::Result<Lock> {
        files::create_own_folder(&self.root)?;
        Lock::wait(&self.root.join("sequence"))
    }

    fn job(&self, id: &str) -> PathBuf {
        self.root.join("jobs").join(id)
    }

    fn open_marker(&self, marker: &Marker) -> PathBuf {
        let Marker { sequence, id, .. } = marker;
        let kind = marker.plain_kind;
        let kind = kind.map_or(SEE_RECORD, |kind| kind.capability().name());
        self.root.join(format!("open/{sequence:020}.{kind}.{id}"))
    }

    fn day_folder(&self, at: u64) -> PathBuf {
        self.root.join(format!("ended/{}", at / DAY_MS))
    }

    fn ended_marker(&self, id: &str, at: u64) -> PathBuf {
        self.day_folder(at).join(format!("{at}.{id}"))
    }
}

impl Marker {
    fn of(record: &Record) -> Marker {
        let Requirements { kind, needs, .. } = &record.demand;
        let is_plain = *needs == Needs::default() && record.expires_at.is_none();
        Marker {
            sequence: record.sequence,
            plain_kind: is_plain.then_some(*kind),
            id: record.id.clone(),
        }
    }

    fn parse(name: &str) -> Option<Marker> {
        let [sequence, kind, id] = name.split('.').collect::<Vec<_>>()[..] else {
            return None;
        };
        let is_named = |known: &Kind| known.capability().name() == kind;
        let plain_kind = BASE_KINDS.into_iter().find(is_named);
        if !is_id(id) || (plain_kind.is_none() && kind != SEE_RECORD) {
            return None;
        }
        Some(Marker {
            sequence: sequence.parse().ok()?,
            plain_kind,
            id: id.to_owned(),
        })
    }
}

/// Whether the text is a whole job id. Only such a name is ever joined to a path.
pub fn is_id(text: &str) -> bool {
    text.len() == ID_BYTES * 2 && crypto::is_hex(text)
}

fn last_sequence(counter: &File) -> io::Result<u64> {
    let mut digits = Vec::new();
    counter.take(20).read_to_end(&mut digits)?;
    let last = String::from_utf8_lossy(&digits).parse().ok();
    Ok(last.filter(|&last| last < i64::MAX as u64).unwrap_or(0))
}

fn set_sequence(mut counter: &File, sequence: u64) -> io::Result<()> {
    counter.rewind()?;
    counter.write_all(format!("{sequence:020}").as_bytes())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fleet::queue::Event;

    const COMMAND: &str = r#"{"type": "exec", "input": {"command": "true"}}"#;

    fn new_folder() -> (tempfile::TempDir, Folder) {
        let root = tempfile::tempdir().unwrap();
        let folder = Folder::new(root.path().join("queue"));
        (root, folder)
    }

    fn add(folder: &Folder, id: &str, now: u64) -> String {
        let mut record = Record::sample(id, COMMAND);
        record.created_at = now;
        folder.create(&mut record, &mut COMMAND.as_bytes()).unwrap();
        record.id
    }

    fn ids(folder: &Folder) -> Vec<String> {
        let records = folder.all().unwrap();
        records.into_iter().map(|record| record.id).collect()
    }

    #[test]
    fn jobs_keep_their_order_when_the_clock_jumps() {
        let (_root, folder) = new_folder();
        let added = [("c", 5000), ("b", 9_000_000), ("a", 10)].map(|(id, at)| add(&folder, id, at));
        let mut seen = None;
        let open = folder.open_jobs(&mut seen).unwrap().unwrap();
        let open: Vec<_> = open.into_iter().map(|marker| marker.id).collect();
        assert_eq!(open, added);
        assert_eq!(ids(&folder), added);
        assert!(folder.open_jobs(&mut seen).unwrap().is_none());
    }

    #[test]
    fn only_jobs_that_ended_long_enough_ago_are_deleted_whatever_strays_lie_about() {
        let (root, folder) = new_folder();
        let [old, recent, open] = ["a", "b", "c"].map(|id| add(&folder, id, 0));
        fs::create_dir(root.path().join("queue/ended")).unwrap();
        for stray in ["ended/0", "ended/1", "removed", "jobs/dddddddddddddddd"] {
            fs::write(root.path().join("queue").join(stray), "").unwrap();
        }
        for (id, at) in [(&old, DAY_MS), (&recent, DAY_MS + 2)] {
            let cancel = |record: &mut Record| record.apply(Event::Cancel, at);
            folder.update(id, cancel).unwrap();
        }
        folder.remove_ended_by(DAY_MS + 1).unwrap();
        assert_eq!(ids(&folder), [recent, open]);
    }

    #[test]
    fn one_id_can_be_set_aside_again_and_again() {
        let (root, folder) = new_folder();
        for _ in 0..3 {
            let id = add(&folder, "a", 0);
            fs::remove_file(folder.file(&id, "record.json")).unwrap();
            let open = folder.open_jobs(&mut None).unwrap().unwrap();
            assert_eq!(folder.follow(&open[0]).unwrap(), None);
        }
        let aside = files::names(&root.path().join("queue/damaged")).unwrap();
        assert_eq!(aside.len(), 3);
    }

    #[test]
    fn an_id_may_be_cut_to_a_unique_start() {
        let (_root, folder) = new_folder();
        let [first, _] = ["ab1", "ab2"].map(|id| add(&folder, id, 0));
        assert_eq!(folder.find(" AB1").unwrap(), first);
        let refusal = |typed| folder.find(typed).unwrap_err().to_string();
        assert!(refusal("ab").starts_with("several jobs"));
        for typed in ["", "c", "../jobs"] {
            assert!(refusal(typed).starts_with("there is no job"));
        }
    }
}
