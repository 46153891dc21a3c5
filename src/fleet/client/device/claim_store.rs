//! Stores a device's claims on disk. Each has a folder in `claims/` until the hub has its results.
//! When to write what is decided by `HubQueue`.

use crate::base::clock::DAY_MS;
use crate::base::crypto;
use crate::fleet::protocol::{Lease, RefusedHost};
use crate::fleet::queue::Outcome;
use crate::fleet::queue::folder::is_id;
use crate::home::{Home, files};
use crate::rules::policy::Host;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::path::PathBuf;

/// The most refused hosts that one job reports, since a command could make up hosts without end.
const MAX_REFUSED_HOSTS: usize = 2000;
const MAX_PORTS: usize = 100;
const REMEMBERED_DAYS: u64 = 30;

pub struct ClaimStore {
    folder: PathBuf,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct StoredLease {
    #[serde(flatten)]
    pub lease: Lease,
    /// Each run that takes the job up asks the hub for a key of its own, and notes it here first.
    #[serde(default)]
    pub new_keys: Vec<String>,
    /// The name under which it is remembered as run, if it is not safe to repeat.
    pub memo: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct StoredOutcome {
    #[serde(flatten)]
    pub outcome: Outcome,
    /// The key under which the job ran. An outcome that 0.1.0 stored has none, and ran under that
    /// of the lease.
    pub claim: Option<String>,
}

impl ClaimStore {
    pub fn open(home: &Home) -> io::Result<ClaimStore> {
        let folder = home.path().join("claims");
        files::create_durable_folder(&folder)?;
        Ok(ClaimStore { folder })
    }

    pub fn file(&self, id: &str, name: &str) -> PathBuf {
        self.folder.join(id).join(name)
    }

    pub fn waiting_path(&self) -> PathBuf {
        self.folder.join("waiting.json")
    }

    pub fn ids(&self) -> io::Result<Vec<String>> {
        let mut names = files::names(&self.folder)?;
        names.retain(|name| is_id(name));
        Ok(names)
    }

    /// The key for the next poll. It outlives a crash, so that a job whose answer was lost is handed
    /// out again.
    pub fn poll_key(&self) -> io::Result<String> {
        let path = self.folder.join("next");
        let stored = files::read(&path)?.and_then(|key| String::from_utf8(key).ok());
        if let Some(key) = stored.filter(|key| crypto::is_hex(key)) {
            return Ok(key);
        }
        let key = crypto::random(16)?;
        files::create_durable_folder(&self.folder)?;
        files::write(&path, key.as_bytes())?;
        Ok(key)
    }

    pub fn retire_poll_key(&self, key: &str) -> io::Result<()> {
        let path = self.folder.join("next");
        if files::read(&path)?.is_some_and(|stored| stored == key.as_bytes()) {
            files::remove(&path)?;
            files::sync_folder(&self.folder)?;
        }
        Ok(())
    }

    /// Begins a job's folder. Nothing in it counts until it has a lease.
    pub fn put_input(&self, id: &str, input: &[u8]) -> io::Result<()> {
        self.forget(id)?;
        files::create_folder(&self.folder.join(id))?;
        files::write_in_place(&self.file(id, "job.json"), &mut &*input)
    }

    pub fn put_lease(&self, stored: &StoredLease) -> io::Result<()> {
        files::write_json(&self.file(&stored.lease.id, "lease.json"), stored)
    }

    pub fn lease(&self, id: &str) -> io::Result<Option<StoredLease>> {
        let stored: Option<StoredLease> = self.read_unless_damaged(id, "lease.json")?;
        Ok(stored.filter(|stored| stored.lease.id == id))
    }

    pub fn put_outcome(&self, lease: &Lease, outcome: &Outcome) -> io::Result<()> {
        let stored = StoredOutcome {
            outcome: outcome.clone(),
            claim: Some(lease.claim.clone()),
        };
        files::write_json(&self.file(&lease.id, "outcome.json"), &stored)
    }

    pub fn outcome(&self, id: &str) -> io::Result<Option<StoredOutcome>> {
        self.read_unless_damaged(id, "outcome.json")
    }

    fn read_unless_damaged<T: DeserializeOwned>(
        &self,
        id: &str,
        name: &str,
    ) -> io::Result<Option<T>> {
        match files::read_json(&self.file(id, name)) {
            Err(error) if files::is_damage(&error) => {
                log::warn!("job {id}: {error}");
                Ok(None)
            }
            read => read,
        }
    }

    /// Deletes a claim. The lease goes first, because a folder without one is known to be waste if
    /// a crash comes between.
    pub fn forget(&self, id: &str) -> io::Result<()> {
        files::remove(&self.file(id, "lease.json"))?;
        files::remove(&self.folder.join(id))
    }

    pub fn note_refusal(
        &self,
        id: &str,
        host: &Host,
        port: u16,
        by_machine: bool,
    ) -> io::Result<()> {
        let line = format!("{}\n", serde_json::json!([host, port, by_machine]));
        let mut file = files::private()
            .append(true)
            .create(true)
            .open(self.file(id, "refused"))?;
        file.write_all(line.as_bytes())
    }

    pub fn refusals(&self, id: &str) -> io::Result<Vec<RefusedHost>> {
        let Some(file) = files::if_present(File::open(self.file(id, "refused")))? else {
            return Ok(Vec::new());
        };
        let mut hosts = BTreeMap::new();
        for line in BufReader::new(file).split(b'\n') {
            let Ok((host, port, by_machine)) = serde_json::from_slice::<(Host, u16, bool)>(&line?)
            else {
                continue;
            };
            let has_room = hosts.len() < MAX_REFUSED_HOSTS || hosts.contains_key(&host);
            // There is nothing to decide about a name that the DNS cannot have.
            if !has_room || host.to_string().len() > Host::MAX_BYTES {
                continue;
            }
            let refused = hosts.entry(host.clone()).or_insert(RefusedHost {
                host,
                ports: Vec::new(),
                count: 0,
                by_machine,
            });
            if refused.ports.len() < MAX_PORTS && !refused.ports.contains(&port) {
                refused.ports.push(port);
            }
            refused.count += 1;
            refused.by_machine |= by_machine;
        }
        Ok(hosts.into_values().collect())
    }

    /// Remembers for 30 days that a job was run, in a folder for each day. `job` is hexadecimal.
    pub fn remember(&self, job: &str, now: u64) -> io::Result<()> {
        let today = now / DAY_MS;
        let folder = self.folder.join("ran").join(today.to_string());
        if !folder.is_dir() {
            files::create_own_folder(&self.folder.join("ran"))?;
            files::create_durable_folder(&folder)?;
            for day in files::names(&self.folder.join("ran"))? {
                if day
                    .parse()
                    .is_ok_and(|day: u64| day.saturating_add(REMEMBERED_DAYS) < today)
                {
                    let _ = files::remove(&folder.with_file_name(day));
                }
            }
        }
        File::create(folder.join(job)).map_err(files::about(&folder))?;
        files::sync_folder(&folder)
    }

    pub fn remembers(&self, job: &str) -> io::Result<bool> {
        let days = self.folder.join("ran");
        let names = files::names(&days)?;
        Ok(names.iter().any(|day| days.join(day).join(job).exists()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_job_is_remembered_for_30_days() {
        let folder = tempfile::tempdir().unwrap();
        let store = ClaimStore::open(&Home::open(folder.path().into()).unwrap()).unwrap();
        store.remember("a", DAY_MS - 1).unwrap();
        store.remember("b", 31 * DAY_MS - 1).unwrap();
        assert!(store.remembers("a").unwrap() && !store.remembers("c").unwrap());
        store.remember("c", 31 * DAY_MS).unwrap();
        assert!(!store.remembers("a").unwrap() && store.remembers("b").unwrap());
    }
}
