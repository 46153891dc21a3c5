//! A browser's temporary profile folder. Each has a record in the device's home, which is locked
//! while its owner lives. So the profiles that a killed agent left behind can be found without
//! searching the shared temporary folder.
//!
//! A sandboxed command may read and write in that folder. So where commands are on, the browser's data
//! lies beside the record instead, and only its temporary files do not.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, thread};

use super::Error;
use crate::base::Halt;
use crate::base::crypto;
use crate::home::{Home, Settings};
use crate::rules::policy::Capability;
use crate::sys;

const RECORDS: &str = "browsers";
/// The first line of a record. The second is the folder that holds the profile.
const VERSION: &str = "1\n";
/// With network prediction, the browser connects to hosts before we can refuse them, and prerenders
/// pages that we never see. The rest would tell its vendor about a job's pages, forms and passwords, or
/// offer to save them in a dialog that takes the page's input.
const PREFERENCES: &str = r#"{
    "net": {"network_prediction_options": 2},
    "credentials_enable_service": false,
    "credentials_enable_autosignin": false,
    "profile": {"password_manager_leak_detection": false},
    "autofill": {"profile_enabled": false, "credit_card_enabled": false},
    "safebrowsing": {"enabled": false},
    "alternate_error_pages": {"enabled": false},
    "search": {"suggest_enabled": false},
    "translate": {"enabled": false}
}"#;
/// The browser creates a Unix socket inside its temporary folder, and a socket's path is limited to
/// about 100 bytes. A longer `TMPDIR` is therefore not used.
const MAX_PARENT_BYTES: usize = 40;

/// Below the user's home, the folder that a snap and we can both see.
const SNAP_FOLDER: &str = "snap/chromium/common";

pub struct Profile {
    /// The browser's `TMPDIR`.
    pub folder: PathBuf,
    /// Holds its cookies, settings and caches. It is `folder`, or else in the home.
    pub private: PathBuf,
    record: PathBuf,
    lock: File,
}

impl Profile {
    pub fn create(home: &Home, settings: &Settings, executable: &Path) -> Result<Profile, Error> {
        let parent = parent_folder(executable);
        let mut profile = Profile::record(home, &parent).map_err(Halt::Machine)?;
        // A snap cannot see the home.
        if settings.capabilities.contains(&Capability::Exec) && !is_snap(executable) {
            profile.private = beside(&profile.record);
        }
        match profile.fill(&parent) {
            Ok(()) => Ok(profile),
            Err(error) if sys::is_shortage(&error) => Err(Error::Halt(Halt::Machine(error))),
            Err(error) => Err(Error::NoProfile {
                folder: parent,
                error,
            }),
        }
    }

    /// Writes and locks the record. It comes before the folder, so that no folder is ever without
    /// one.
    fn record(home: &Home, parent: &Path) -> io::Result<Profile> {
        let name = format!("si-agent-{}", crypto::random(5)?);
        let record = home.folder(RECORDS)?.join(&name);
        let lock = File::create_new(&record)?;
        lock.lock()?;
        let mut profile = Profile {
            folder: parent.join(&name),
            private: parent.join(name),
            record,
            lock,
        };
        write!(profile.lock, "{VERSION}{}", parent.display())?;
        Ok(profile)
    }

    /// Creates the folder, with our preferences in it.
    fn fill(&self, parent: &Path) -> io::Result<()> {
        if parent.ends_with(SNAP_FOLDER) {
            fs::create_dir_all(parent)?;
        }
        let builder = &mut fs::DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(builder, 0o700);
        builder.create(&self.folder)?;
        fs::create_dir_all(self.data().join("Default"))?;
        fs::write(self.data().join("Default/Preferences"), PREFERENCES)
    }

    /// Whether the browser has put something of its own beside what we wrote.
    pub fn is_in_use(&self) -> bool {
        let entries = fs::read_dir(self.data());
        entries.is_ok_and(|entries| entries.count() > 1)
    }

    /// The browser's `--user-data-dir`.
    pub fn data(&self) -> PathBuf {
        self.private.join("data")
    }
}

impl Drop for Profile {
    fn drop(&mut self) {
        // A dying process may hold or add a file for a moment. What still stays is left to the next
        // sweep.
        for _ in 0..10 {
            if remove(&self.folder, &self.record).is_ok() {
                return;
            }
            thread::sleep(Duration::from_millis(50));
        }
    }
}

/// Removes the profiles of agents that were killed. With none, it costs one look at an empty
/// folder.
pub fn sweep(home: &Home) {
    let Ok(records) = fs::read_dir(home.path().join(RECORDS)) else {
        return;
    };
    for record in records.flatten() {
        let Some(parent) = abandoned_in(&record.path()) else {
            continue;
        };
        if let Err(error) = remove(&parent.join(record.file_name()), &record.path()) {
            let parent = parent.display();
            log::debug!("cannot remove an old browser profile in {parent}: {error}");
        }
    }
}

/// The folder that holds a record's profile, if its owner has died.
fn abandoned_in(record: &Path) -> Option<PathBuf> {
    let record = File::open(record).ok()?;
    record.try_lock().ok()?;
    let text = io::read_to_string(record).ok()?;
    text.strip_prefix(VERSION).map(PathBuf::from)
}

fn remove(folder: &Path, record: &Path) -> io::Result<()> {
    for folder in [folder, &beside(record)] {
        match fs::remove_dir_all(folder) {
            Err(error) if folder.exists() => return Err(error),
            _ => {}
        }
    }
    fs::remove_file(record)
}

/// The folder in the home that may belong to a record.
fn beside(record: &Path) -> PathBuf {
    record.with_extension("private")
}

fn parent_folder(executable: &Path) -> PathBuf {
    // Not `env::home_dir`, which would ask the name service about a user without `HOME`.
    let user_home = env::var_os("HOME").filter(|home| !home.is_empty());
    // A snap has a /tmp of its own.
    if let Some(user_home) = user_home.filter(|_| is_snap(executable)) {
        return Path::new(&user_home).join(SNAP_FOLDER);
    }
    let temporary = std::path::absolute(env::temp_dir()).unwrap_or("/tmp".into());
    if cfg!(unix) && temporary.as_os_str().len() > MAX_PARENT_BYTES {
        return PathBuf::from("/tmp");
    }
    temporary
}

/// Ubuntu's chromium-browser is a script that starts the snap.
pub fn is_snap(executable: &Path) -> bool {
    let is_ubuntus_script = executable == Path::new("/usr/bin/chromium-browser");
    executable.starts_with("/snap")
        || (is_ubuntus_script && Path::new("/snap/bin/chromium").exists())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sweep_takes_only_what_a_dead_agent_of_this_version_left() {
        let scratch = tempfile::tempdir().unwrap();
        let home = Home::open(scratch.path().to_owned()).unwrap();
        let with_commands = br#"{"capabilities": ["exec"]}"#;
        let settings = Settings::parse(with_commands, home.path(), |_| None).unwrap();
        let live = Profile::create(&home, &settings, Path::new("chromium")).unwrap();
        assert!(live.data().starts_with(home.path()));
        let left = [("dead", VERSION), ("newer", "2\n")].map(|(name, version)| {
            fs::write(
                home.path().join(RECORDS).join(name),
                format!("{version}{}", home.path().display()),
            )
            .unwrap();
            fs::create_dir_all(home.path().join(name).join("data")).unwrap();
            home.path().join(name)
        });
        sweep(&home);
        assert_eq!(
            [&live.folder, &left[0], &left[1]].map(|folder| folder.exists()),
            [true, false, true]
        );

        let folder = live.folder.clone();
        drop(live);
        assert!(!folder.exists());
        assert_eq!(fs::read_dir(home.path().join(RECORDS)).unwrap().count(), 1);
    }
}
