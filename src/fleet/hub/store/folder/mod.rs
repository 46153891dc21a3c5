//! The store that needs no set-up: the same job folder as a device's, with an index in memory.
//!
//! One hub serves a folder, so its jobs need no locks on disk. Documents are read from disk each
//! time, because `token` and `device` change them from other processes.

mod archive;
mod audit_log;
mod index;
mod registry;
mod reserve;

pub use registry::{FolderRegistry, has_served};

use super::{
    Blob, Change, Count, Endings, Error, JobWrite, Notice, OnNotice, Query, Registry, Result,
};
use super::{Store, Table, Upload};
use crate::base::cancel::lock;
use crate::base::crypto;
use crate::fleet::queue::folder::Folder;
use crate::fleet::queue::{Record, Snapshot};
use crate::home::Home;
use crate::home::files::{self, Lock};
use index::Index;
use registry::{RESULTS, UNFINISHED_GROUPS};
use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::{Condvar, Mutex, PoisonError};

pub struct FolderStore {
    registry: FolderRegistry,
    folder: Folder,
    index: Mutex<Index>,
    busy: Busy,
    on_notice: OnNotice,
    _only_hub: Lock,
}

/// The ids and claims that commits are working on, from their check until the index has the change.
#[derive(Default)]
struct Busy {
    keys: Mutex<HashSet<String>>,
    freed: Condvar,
}

struct BusyKeys<'a> {
    busy: &'a Busy,
    keys: Vec<String>,
}

impl Busy {
    fn take(&self, keys: Vec<String>) -> BusyKeys<'_> {
        let is_taken = |busy: &mut HashSet<String>| keys.iter().any(|key| busy.contains(key));
        let waited = self.freed.wait_while(lock(&self.keys), is_taken);
        let mut busy = waited.unwrap_or_else(PoisonError::into_inner);
        busy.extend(keys.iter().cloned());
        BusyKeys { busy: self, keys }
    }
}

impl Drop for BusyKeys<'_> {
    fn drop(&mut self) {
        let mut busy = lock(&self.busy.keys);
        for key in &self.keys {
            busy.remove(key);
        }
        self.busy.freed.notify_all();
    }
}

impl FolderStore {
    /// Becomes the folder's one hub, and mends what a crash left.
    pub fn open(home: &Home, on_notice: OnNotice) -> Result<FolderStore> {
        let registry = FolderRegistry::new(home);
        let only_hub = registry.exclude_hubs()?;
        let folder = registry.queue();
        for id in registry.ids_of_unfinished_groups()? {
            match folder.read(&id)? {
                Some(record) => folder.remove(&record)?,
                None => files::remove(&folder.file(&id, ""))?,
            }
        }
        files::remove(&registry.path(UNFINISHED_GROUPS))?;
        for marker in folder.open_jobs(&mut None)?.unwrap_or_default() {
            if let Some(record) = folder.follow(&marker)? {
                remove_drafts(&folder.file(&record.id, ""))?;
            }
        }
        if let Err(error) = folder.sweep() {
            log::warn!("cannot delete an old job: {error}");
        }
        if let Err(error) = registry.reserve.fill() {
            log::warn!("the hub takes no jobs or results until there is room: {error}");
        }
        let mut index = Index::default();
        for record in folder.all()? {
            index.put(record);
        }
        Ok(FolderStore {
            registry,
            folder,
            index: Mutex::new(index),
            busy: Busy::default(),
            on_notice,
            _only_hub: only_hub,
        })
    }

    /// Stores all of the jobs or none, and only then lets anyone see them.
    fn create(&self, jobs: &[(&Record, &[u8])], change: &Change) -> Result<()> {
        self.registry.reserve.fill()?;
        let note = match jobs {
            [_] => None,
            _ => Some(self.note_unfinished_group(jobs)?),
        };
        let mut created = Vec::new();
        if let Err(error) = self.write_new_jobs(jobs, change, note.as_deref(), &mut created) {
            // If this fails too, the note is still there at the next start.
            for record in &created {
                self.folder.remove(record)?;
            }
            note.as_deref().map_or(Ok(()), files::remove)?;
            return Err(error.into());
        }
        for record in created {
            self.publish(record);
        }
        Ok(())
    }

    /// Adds each job to `created` once it is stored, and removes the `note` after the last. The
    /// change is written when all that takes room is, so that a refused job leaves no entry, and
    /// before the last job counts, so that a stored one has its entry.
    fn write_new_jobs(
        &self,
        jobs: &[(&Record, &[u8])],
        change: &Change,
        note: Option<&Path>,
        created: &mut Vec<Record>,
    ) -> io::Result<()> {
        for (at, &(record, mut input)) in jobs.iter().enumerate() {
            let mut record = record.clone();
            let log_if_last = || match at + 1 == jobs.len() {
                true => self.registry.write(change).map_err(io::Error::other),
                false => Ok(()),
            };
            self.folder
                .create_unwatched(&mut record, &mut input, log_if_last)?;
            created.push(record);
        }
        if let Some(note) = note {
            files::remove(note)?;
            files::sync_folder(&self.registry.path(UNFINISHED_GROUPS))?;
        }
        Ok(())
    }

    /// Lists the ids of a group, so that after a crash the next start removes those that were stored.
    fn note_unfinished_group(&self, jobs: &[(&Record, &[u8])]) -> Result<PathBuf> {
        let folder = self.registry.path(UNFINISHED_GROUPS);
        files::create_durable_folder(&folder)?;
        let note = folder.join(crypto::random(8)?);
        let ids: Vec<_> = jobs.iter().map(|(record, _)| &record.id).collect();
        files::write_json(&note, &ids)?;
        Ok(note)
    }

    fn update(&self, record: &Record, upload: Option<&str>) -> Result<()> {
        let folder = self.folder.file(&record.id, "");
        if !folder.is_dir() {
            log::warn!("job {} is dropped, because its folder is gone", record.id);
            lock(&self.index).forget(&record.id);
            return Err(Error::Conflict);
        }
        if let Some(upload) = upload {
            let results = folder.join(RESULTS);
            files::rename(&folder.join(upload), &results).map_err(files::about(&results))?;
            files::sync_folder(&folder)?;
        }
        if let Err(error) = self.folder.write(record) {
            // The write may have failed after the new record took its name.
            let earlier = lock(&self.index).record(&record.id).cloned();
            let _ = earlier.map(|earlier| self.folder.write(&earlier));
            return Err(error.into());
        }
        self.publish(record.clone());
        Ok(())
    }

    fn publish(&self, record: Record) {
        let notice = Notice::of(&record);
        lock(&self.index).put(record);
        if let Some(notice) = notice {
            (self.on_notice)(notice);
        }
    }
}

impl Store for FolderStore {
    fn registry(&self) -> &dyn Registry {
        &self.registry
    }

    fn jobs(&self, query: &Query) -> Result<Vec<Record>> {
        Ok(lock(&self.index).select(query))
    }

    fn heads(&self, device: &str, claim: &str, skipped: &[String]) -> Result<Vec<Record>> {
        Ok(lock(&self.index).heads(device, claim, skipped))
    }

    fn all_heads(&self, limit: usize) -> Result<Vec<Record>> {
        Ok(lock(&self.index).all_heads(limit))
    }

    fn count_jobs(&self) -> Result<Vec<Count>> {
        Ok(lock(&self.index).count_jobs())
    }

    fn endings(&self, since: u64) -> Result<Vec<Endings>> {
        Ok(lock(&self.index).endings(since))
    }

    fn blob(&self, id: &str, blob: Blob) -> Result<Option<(Box<dyn Read>, u64)>> {
        let path = match blob {
            Blob::Input => self.folder.input(id),
            Blob::Results => self.folder.file(id, RESULTS),
        };
        let file = files::if_present(File::open(&path)).map_err(files::about(&path))?;
        let Some(file) = file else {
            return Ok(None);
        };
        let length = file.metadata()?.len();
        Ok(Some((Box::new(file), length)))
    }

    fn upload(&self, id: &str, results: &mut dyn Read) -> Result<Box<dyn Upload>> {
        self.registry.reserve.fill()?;
        let name = format!(".{}.part", crypto::random(6)?);
        let path = self.folder.file(id, &name);
        let upload = UploadedFile { name, path };
        files::write_in_place(&upload.path, results)?;
        Ok(Box::new(upload))
    }

    fn commit(&self, writes: Vec<JobWrite>, change: &Change) -> Result<()> {
        let records = writes.iter().map(JobWrite::record);
        let keys = records.flat_map(|record| [Some(record.id.clone()), record.claim.clone()]);
        let _busy = self.busy.take(keys.flatten().collect());
        let index = lock(&self.index);
        if !writes.iter().all(|write| index.admits(write)) {
            return Err(Error::Conflict);
        }
        drop(index);
        let _writing = self.registry.begin_writing(change)?;
        let mut new_jobs = Vec::new();
        for write in &writes {
            if let JobWrite::Create { record, input } = *write {
                new_jobs.push((record, input));
            }
        }
        match new_jobs.is_empty() {
            true => self.registry.write(change)?,
            false => self.create(&new_jobs, change)?,
        }
        for write in writes {
            match write {
                JobWrite::Create { .. } => {}
                JobWrite::Update { record, results } => self.update(record, results)?,
                JobWrite::Remove(record) => {
                    // The job is logged and counted as removed already. It leaves the index even if
                    // its files stay, or it would be counted again at each try.
                    if let Err(error) = self.folder.remove(record) {
                        log::error!("cannot delete the files of job {}: {error}", record.id);
                    }
                    lock(&self.index).forget(&record.id);
                }
            }
        }
        Ok(())
    }

    fn renew(&self, id: &str, claim: &str, snapshot: Option<&Snapshot>) -> Result<Option<Record>> {
        Ok(lock(&self.index).renew(id, claim, snapshot))
    }

    fn put_sighting(&self, key: &str, text: &str) -> Result<()> {
        files::create_durable_folder(&self.registry.path(Table::Sightings.name()))?;
        let path = self.registry.document_path(Table::Sightings, key);
        Ok(files::write_unsynced(&path, text.as_bytes())?)
    }

    fn check(&self) -> Result<()> {
        Ok(files::write_unsynced(
            &self.registry.path("probe"),
            b"ok\n",
        )?)
    }

    fn free_bytes(&self) -> Result<Option<u64>> {
        Ok(Some(crate::sys::free_space(&self.registry.root)?))
    }
}

struct UploadedFile {
    name: String,
    path: PathBuf,
}

impl Upload for UploadedFile {
    fn name(&self) -> &str {
        &self.name
    }
}

impl Drop for UploadedFile {
    fn drop(&mut self) {
        let _ = files::remove(&self.path);
    }
}

/// Removes the drafts that killed writers left in a folder. Nobody may be writing there now.
fn remove_drafts(folder: &Path) -> io::Result<()> {
    for name in files::names(folder)? {
        if name.ends_with(".part") {
            files::remove(&folder.join(name))?;
        }
    }
    Ok(())
}
