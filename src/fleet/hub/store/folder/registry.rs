//! A folder's documents and audit log, which several processes share.

use super::audit_log::AuditLog;
use super::reserve::Reserve;
use crate::base::cancel::lock;
use crate::base::crypto;
use crate::fleet::hub::audit;
use crate::fleet::hub::store::{Archive, AuditQuery, Change, Error, Registry, Result, Table};
use crate::fleet::queue::folder::{Folder, is_id};
use crate::home::Home;
use crate::home::files::{self, Lock};
use std::io;
use std::path::PathBuf;
use std::sync::Mutex;

/// A job's file of results.
pub const RESULTS: &str = "results.json";
/// Holds a list of ids for each group that is being stored.
pub const UNFINISHED_GROUPS: &str = "unfinished";
const ROOT: &str = "hub";
const SERVE_LOCK: &str = "serve.lock";

pub struct FolderRegistry {
    pub(super) home: Home,
    pub(super) root: PathBuf,
    pub(super) audit_log: AuditLog,
    pub(super) reserve: Reserve,
    /// Threads wait here for their turn, which is quicker than at the lock.
    documents_turn: Mutex<()>,
}

/// Whether a hub has ever served this home's folder, or was imported into it.
pub fn has_served(home: &Home) -> bool {
    home.path().join(ROOT).join(SERVE_LOCK).exists()
}

impl FolderRegistry {
    pub fn new(home: &Home) -> FolderRegistry {
        FolderRegistry::at(home, home.path().join(ROOT))
    }

    pub(super) fn at(home: &Home, root: PathBuf) -> FolderRegistry {
        FolderRegistry {
            home: home.clone(),
            audit_log: AuditLog::new(root.join("audit.jsonl")),
            reserve: Reserve::new(home, root.join("reserve")),
            root,
            documents_turn: Mutex::default(),
        }
    }

    pub(super) fn path(&self, name: &str) -> PathBuf {
        self.root.join(name)
    }

    pub(super) fn queue(&self) -> Folder {
        Folder::new(self.path("queue"))
    }

    pub(super) fn document_path(&self, table: Table, key: &str) -> PathBuf {
        self.path(table.name()).join(format!("{key}.json"))
    }

    pub(super) fn keys(&self, table: Table) -> io::Result<Vec<String>> {
        let names = files::names(&self.path(table.name()))?;
        let keys = names.iter().filter_map(|name| name.strip_suffix(".json"));
        Ok(keys
            .filter(|key| crypto::is_hex(key))
            .map(str::to_owned)
            .collect())
    }

    pub(super) fn exclude_hubs(&self) -> Result<Lock> {
        files::create_durable_folder(&self.root)?;
        Lock::attempt(&self.path(SERVE_LOCK))?.ok_or_else(|| Error::AnotherHub {
            folder: self.root.clone(),
        })
    }

    /// Every commit holds these locks: one so that an export can find a moment with none under way,
    /// and on a full disk one for the room that an urgent change is given.
    pub(super) fn begin_writing(&self, change: &Change) -> io::Result<(Lock, Option<Lock>)> {
        files::create_durable_folder(&self.root)?;
        let turnstile = Lock::share(&self.path("turnstile.lock"))?;
        let writing = Lock::share(&self.path("writing.lock"))?;
        drop(turnstile);
        let room = match change.is_urgent() {
            true => self.reserve.make_room()?,
            false => None,
        };
        Ok((writing, room))
    }

    /// Waits for the commits under way. The first lock holds new ones back, which could otherwise
    /// overlap for ever.
    pub(super) fn pause_writing(&self) -> io::Result<[Lock; 2]> {
        files::create_durable_folder(&self.root)?;
        let turnstile = Lock::wait(&self.path("turnstile.lock"))?;
        Ok([Lock::wait(&self.path("writing.lock"))?, turnstile])
    }

    /// The jobs of groups that a crash cut short.
    pub(super) fn ids_of_unfinished_groups(&self) -> io::Result<Vec<String>> {
        let folder = self.path(UNFINISHED_GROUPS);
        let mut ids = Vec::new();
        for name in files::names(&folder)?.iter().filter(|name| is_id(name)) {
            match files::read_json::<Vec<String>>(&folder.join(name)) {
                Err(error) if files::is_damage(&error) => log::warn!("{error}"),
                listed => ids.extend(listed?.unwrap_or_default()),
            }
        }
        ids.retain(|id| is_id(id));
        Ok(ids)
    }

    /// Writes a change. The caller holds the locks of `begin_writing`.
    pub(super) fn write(&self, change: &Change) -> Result<()> {
        if change.documents.is_empty() {
            return Ok(self.audit_log.append(&change.entries)?);
        }
        let _turn = lock(&self.documents_turn);
        let _lock = Lock::wait(&self.path("documents.lock"))?;
        for write in &change.documents {
            if self.document(write.table, &write.key)? != write.before {
                return Err(Error::Conflict);
            }
        }
        self.audit_log.append(&change.entries)?;
        for write in &change.documents {
            self.replace(write.table, &write.key, write.after.as_deref())?;
        }
        Ok(())
    }

    pub(super) fn replace(&self, table: Table, key: &str, text: Option<&str>) -> io::Result<()> {
        let folder = self.path(table.name());
        files::create_durable_folder(&folder)?;
        let path = self.document_path(table, key);
        match text {
            Some(text) => files::write(&path, text.as_bytes()),
            None => {
                files::remove(&path)?;
                files::sync_folder(&folder)
            }
        }
    }
}

impl Registry for FolderRegistry {
    fn document(&self, table: Table, key: &str) -> Result<Option<String>> {
        match files::read(&self.document_path(table, key)) {
            Err(error) if files::is_damage(&error) => Ok(None),
            bytes => Ok(bytes?.map(|bytes| String::from_utf8_lossy(&bytes).into_owned())),
        }
    }

    fn documents(&self, table: Table) -> Result<Vec<(String, String)>> {
        let mut documents = Vec::new();
        for key in self.keys(table)? {
            if let Some(text) = self.document(table, &key)? {
                documents.push((key, text));
            }
        }
        Ok(documents)
    }

    fn audit(&self, query: &AuditQuery) -> Result<Vec<(u64, audit::AuditEntry)>> {
        Ok(self.audit_log.read(query)?)
    }

    fn commit(&self, change: &Change) -> Result<()> {
        let _writing = self.begin_writing(change)?;
        self.write(change)
    }

    fn export(&self, archive: &mut dyn Archive) -> Result<()> {
        self.export_to(archive)
    }

    fn import(&self, source: &mut dyn FnMut(&mut dyn Archive) -> Result<()>) -> Result<()> {
        self.import_from(source)
    }
}
