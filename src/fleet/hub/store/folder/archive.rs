//! Exports a folder store while a hub may be serving it, and imports into an empty one. The file's
//! format is left to `backup`.

use super::registry::{FolderRegistry, RESULTS};
use crate::fleet::hub::audit;
use crate::fleet::hub::store::change::json;
use crate::fleet::hub::store::{Archive, AuditQuery, Error, Registry, Result, Table};
use crate::fleet::queue::Record;
use crate::fleet::queue::folder::Folder;
use crate::home::files::{self, Lock};
use std::collections::HashSet;
use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, SeekFrom, Write};

/// Audit entries that are read or written at a time.
const PAGE: usize = 200;

/// All that can change in a folder, copied to a scratch file at one moment. Inputs and results never
/// change, so they can be read afterwards.
struct ExportSnapshot {
    /// A line for each document, and then one for each record.
    lines: BufReader<File>,
    documents: usize,
    /// Each job's sequence number, and where its line starts.
    jobs: Vec<(u64, u64)>,
    audit_length: u64,
}

impl ExportSnapshot {
    fn next_line<T: serde::de::DeserializeOwned>(&mut self) -> io::Result<T> {
        let mut line = String::new();
        self.lines.read_line(&mut line)?;
        Ok(serde_json::from_str(&line)?)
    }
}

impl FolderRegistry {
    pub(super) fn export_to(&self, archive: &mut dyn Archive) -> Result<()> {
        let mut snapshot = self.capture()?;
        for _ in 0..snapshot.documents {
            let (table, key, text): (Table, String, String) = snapshot.next_line()?;
            archive.document(table, &key, &text)?;
        }
        let folder = self.queue();
        for (_, start) in std::mem::take(&mut snapshot.jobs) {
            snapshot.lines.seek(SeekFrom::Start(start))?;
            export_job(&folder, &snapshot.next_line()?, archive)?;
        }
        self.export_audit(snapshot.audit_length, archive)
    }

    /// Copies the documents and records. Commits wait until it is done.
    fn capture(&self) -> Result<ExportSnapshot> {
        let mut out = BufWriter::new(self.home.scratch_file()?);
        let mut length = 0;
        let mut add_line = |line: String| {
            let start = length;
            length += line.len() as u64 + 1;
            writeln!(out, "{line}").map(|()| start)
        };
        let pause = self.pause_writing()?;
        let mut documents = 0;
        for table in Table::ALL {
            for key in self.keys(table)? {
                if let Some(text) = self.document(table, &key)? {
                    add_line(json(&(table, key, text)))?;
                    documents += 1;
                }
            }
        }
        let unfinished: HashSet<_> = self.ids_of_unfinished_groups()?.into_iter().collect();
        let folder = self.queue();
        let mut jobs = Vec::new();
        for id in folder.ids()?.iter().filter(|id| !unfinished.contains(*id)) {
            if let Some(record) = folder.read(id)? {
                jobs.push((record.sequence, add_line(json(&record))?));
            }
        }
        let audit_length = self.audit_log.length()?;
        drop(pause);
        jobs.sort_unstable();
        let mut file = out.into_inner().map_err(|error| error.into_error())?;
        file.rewind()?;
        Ok(ExportSnapshot {
            lines: BufReader::new(file),
            documents,
            jobs,
            audit_length,
        })
    }

    fn export_audit(&self, up_to: u64, archive: &mut dyn Archive) -> Result<()> {
        let mut query = AuditQuery::first(PAGE);
        loop {
            let mut page = self.audit_log.read(&query)?;
            page.retain(|(end, _)| *end <= up_to);
            if page.is_empty() {
                return Ok(());
            }
            for (end, entry) in page {
                archive.audit(&entry)?;
                query.after = Some(end);
            }
        }
    }

    /// Builds the new folder beside the old, and renames it when it is whole.
    pub(super) fn import_from(
        &self,
        source: &mut dyn FnMut(&mut dyn Archive) -> Result<()>,
    ) -> Result<()> {
        let _only_import = Lock::wait(&self.root.with_extension("import.lock"))?;
        let was_there = self.root.exists();
        let mut only_hub = None;
        if was_there {
            self.check_empty()?;
            only_hub = Some(self.exclude_hubs()?);
        }
        let draft = FolderRegistry::at(&self.home, self.root.with_extension("import"));
        files::remove(&draft.root)?;
        let outcome = self
            .fill(&draft, source)
            .and_then(|()| self.replace_with(&draft, only_hub));
        let _ = files::remove(&draft.root);
        outcome
    }

    /// Copies this folder's audit log into the draft, and then all that `source` gives.
    fn fill(
        &self,
        draft: &FolderRegistry,
        source: &mut dyn FnMut(&mut dyn Archive) -> Result<()>,
    ) -> Result<()> {
        // This makes the folder, and the lock file that marks it as a hub's.
        drop(draft.exclude_hubs()?);
        let mut importer = Importer {
            registry: draft,
            folder: draft.queue(),
            entries: Vec::new(),
        };
        self.export_audit(u64::MAX, &mut importer)?;
        source(&mut importer)?;
        Ok(draft.audit_log.append(&importer.entries)?)
    }

    /// Puts the draft in this folder's place, unless the folder has come into use meanwhile.
    fn replace_with(&self, draft: &FolderRegistry, only_hub: Option<Lock>) -> Result<()> {
        self.check_empty()?;
        let only_hub = match only_hub {
            Some(lock) => lock,
            None => self.exclude_hubs()?,
        };
        // Windows deletes no file that is open.
        drop(only_hub);
        files::remove(&self.root)?;
        files::rename(&draft.root, &self.root).map_err(files::about(&self.root))?;
        Ok(files::sync_folder(self.home.path())?)
    }

    fn check_empty(&self) -> Result<()> {
        let mut is_empty = self.queue().ids()?.is_empty();
        for table in Table::LASTING {
            is_empty &= self.keys(table)?.is_empty();
        }
        is_empty.then_some(()).ok_or(Error::NotEmpty)
    }
}

fn export_job(folder: &Folder, record: &Record, archive: &mut dyn Archive) -> Result<()> {
    let open = |path: std::path::PathBuf| {
        files::if_present(File::open(&path)).map_err(files::about(&path))
    };
    let input = open(folder.input(&record.id))?;
    let results = match record.results() {
        Ok(_) => open(folder.file(&record.id, RESULTS))?.map(Some),
        Err(_) => Some(None),
    };
    let (Some(mut input), Some(results)) = (input, results) else {
        log::warn!(
            "job {} is left out, because its files are gone by now",
            record.id
        );
        return Ok(());
    };
    let length = input.metadata()?.len();
    archive.job(record, &mut input, length)?;
    if let Some(mut results) = results {
        let length = results.metadata()?.len();
        archive.results(&record.id, &mut results, length)?;
    }
    Ok(())
}

struct Importer<'a> {
    registry: &'a FolderRegistry,
    folder: Folder,
    /// Those that are not written yet.
    entries: Vec<audit::AuditEntry>,
}

impl Archive for Importer<'_> {
    fn document(&mut self, table: Table, key: &str, text: &str) -> Result<()> {
        Ok(self.registry.replace(table, key, Some(text))?)
    }

    fn job(&mut self, record: &Record, input: &mut dyn Read, _length: u64) -> Result<()> {
        let mut record = record.clone();
        self.folder.create(&mut record, input)?;
        self.folder.retire(&record);
        Ok(())
    }

    fn results(&mut self, id: &str, results: &mut dyn Read, _length: u64) -> Result<()> {
        files::write_in_place(&self.folder.file(id, RESULTS), results)?;
        Ok(files::sync_folder(&self.folder.file(id, ""))?)
    }

    fn audit(&mut self, entry: &audit::AuditEntry) -> Result<()> {
        self.entries.push(entry.clone());
        if self.entries.len() == PAGE {
            self.registry.audit_log.append(&self.entries)?;
            self.entries.clear();
        }
        Ok(())
    }
}
