//! The version of what a home stores, and its migration. Each format only adds files and optional
//! fields to the one before, so an older home can be read as it is, and a migration changes only
//! the marker. That keeps earlier releases out, which would drop the new fields.

use super::Home;
use super::agent_lock::AgentLock;
use super::files::{self, Lock};
use std::io::{self, Write};
use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

/// The version of everything stored in a home.
const FORMAT: u32 = 3;
const MARKER: &str = "format";
/// In every release, an agent and a hub on a folder hold these for as long as they run.
const AGENT_LOCK: &str = "agent.lock";
const HUB_LOCK: &str = "hub/serve.lock";
/// A process of this release that is migrating holds them for less time than this.
const LOCK_TIMEOUT: Duration = Duration::from_secs(1);

/// Creates a home that is new, and refuses one that a later release has written.
pub(super) fn check(home: &Path) -> io::Result<()> {
    if read(home)?.is_none() {
        files::create_folder(home)?;
        write(home, false)?;
    }
    Ok(())
}

impl Home {
    /// Comes before anything is stored that an earlier release would not understand. It is refused
    /// while such a release is at work here.
    pub fn migrate(&self) -> io::Result<()> {
        self.migrate_without(&[AGENT_LOCK, HUB_LOCK])
    }

    /// Like `migrate`, for the process that is the home's agent.
    pub fn migrate_as_agent(&self, _: &AgentLock) -> io::Result<()> {
        self.migrate_without(&[HUB_LOCK])
    }

    /// Migrates as soon as nobody holds these locks.
    fn migrate_without(&self, locks: &[&str]) -> io::Result<()> {
        let home = self.path();
        let began = Instant::now();
        while let Some(found @ ..FORMAT) = read(home)? {
            if let Some(_locks) = take_all(home, locks)? {
                write(home, true)?;
                log::warn!(
                    "migrated {} from format {found} to {FORMAT}, which earlier releases do not open",
                    home.display()
                );
            } else if began.elapsed() < LOCK_TIMEOUT {
                thread::sleep(Duration::from_millis(10));
            } else {
                return Err(io::Error::other(format!(
                    "an older si-agent is at work in {}, so it cannot be migrated; stop that agent or \
                     hub first, or use its release. Nothing was changed",
                    home.display()
                )));
            }
        }
        Ok(())
    }
}

/// Takes those of the locks that exist, or gives `None` if another process holds one.
fn take_all(home: &Path, names: &[&str]) -> io::Result<Option<Vec<Lock>>> {
    let paths = names.iter().map(|name| home.join(name));
    let existing = paths.filter(|path| path.exists());
    existing.map(|path| Lock::attempt(&path)).collect()
}

/// `None` for a new home, and for an empty marker: its first write was lost, or is still under way.
fn read(home: &Path) -> io::Result<Option<u32>> {
    let found = files::read(&home.join(MARKER))?.unwrap_or_default();
    let found = String::from_utf8_lossy(found.trim_ascii());
    match found.parse() {
        _ if found.is_empty() => Ok(None),
        Ok(format @ 1..=FORMAT) => Ok(Some(format)),
        _ => Err(io::Error::other(format!(
            "{} is in format {found:.20}, and this si-agent reads format {FORMAT}; upgrade \
             si-agent. Nothing was changed",
            home.display()
        ))),
    }
}

/// Writes in place, which works on a full disk and keeps the file's owner.
fn write(home: &Path, is_migration: bool) -> io::Result<()> {
    let path = home.join(MARKER);
    let mut options = files::private();
    let opened = options.write(true).create(true).truncate(false).open(&path);
    let mut file = opened.map_err(files::about(&path))?;
    file.write_all(format!("{FORMAT}\n").as_bytes())
        .map_err(files::about(&path))?;
    if is_migration {
        file.sync_data().map_err(files::about(&path))?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::fs;

    #[test]
    fn an_older_home_is_migrated_only_on_request_and_not_under_an_older_process() {
        for lock in [AGENT_LOCK, HUB_LOCK] {
            let folder = tempfile::tempdir().unwrap();
            let marker = folder.path().join(MARKER);
            fs::write(&marker, "2\n").unwrap();
            fs::create_dir(folder.path().join("hub")).unwrap();
            let home = Home::open(folder.path().into()).unwrap();
            let older = Lock::attempt(&folder.path().join(lock)).unwrap();
            let refusal = home.migrate().unwrap_err().to_string();
            assert!(refusal.contains("an older si-agent"), "{refusal}");
            assert_eq!(fs::read_to_string(&marker).unwrap(), "2\n");
            drop(older);
            home.migrate().unwrap();
            assert_eq!(fs::read_to_string(&marker).unwrap(), "3\n");
        }
    }
}
