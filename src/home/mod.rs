//! The device's state folder, with its settings, secrets and network requests. This module finds
//! the folder and checks its format. What the queue and the hub keep in it is left to `fleet`, and
//! `docs/queue.md` has the layout.

pub mod agent_lock;
pub mod files;
pub mod requests;
pub mod secrets;
mod settings;

pub use settings::{BrowserNetwork, Channel, Settings};

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::{env, fs};

/// The version of everything stored in a home.
const FORMAT: u32 = 3;
/// Each format only adds files and optional fields to the one before, so all that a migration
/// changes is the marker. That keeps earlier releases out, which would drop the new fields.
const EARLIER_FORMATS: [&str; 2] = ["1", "2"];

#[derive(Clone, Debug)]
pub struct Home {
    path: PathBuf,
}

impl Home {
    /// `SI_AGENT_HOME`, or the platform's place for a user's state. `XDG_STATE_HOME` is left out on purpose:
    /// cron does not set it, and would see another queue than the login shell.
    pub fn locate() -> io::Result<PathBuf> {
        let set = |name| {
            env::var_os(name)
                .filter(|value| !value.is_empty())
                .map(PathBuf::from)
        };
        let (base, below) = match env::consts::OS {
            "windows" => ("LOCALAPPDATA", "si-agent"),
            "macos" => ("HOME", "Library/Application Support/si-agent"),
            _ => ("HOME", ".local/state/si-agent"),
        };
        let path = set("SI_AGENT_HOME").or_else(|| Some(set(base)?.join(below)));
        std::path::absolute(
            path.ok_or_else(|| {
                io::Error::other(format!("set SI_AGENT_HOME or {base} to a folder"))
            })?,
        )
    }

    /// Creates the folder on first use, and refuses one that a later release has written.
    pub fn open(path: PathBuf) -> io::Result<Home> {
        let marker = path.join("format");
        let found = files::read(&marker)?.unwrap_or_default();
        let found = String::from_utf8_lossy(found.trim_ascii());
        if found.parse() == Ok(FORMAT) {
            return Ok(Home { path });
        }
        // An empty marker counts as a new home: its first write was lost, or is still under way.
        if !found.is_empty() && !EARLIER_FORMATS.contains(&&*found) {
            return Err(io::Error::other(format!(
                "{} is in format {found:.20}, and this si-agent reads format {FORMAT}; upgrade \
                 si-agent. Nothing was changed",
                path.display()
            )));
        }
        files::create_folder(&path)?;
        write_marker(&marker, !found.is_empty()).map_err(files::about(&marker))?;
        Ok(Home { path })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Whether the machine is meant to have a hub, even if that is set up wrongly.
    pub fn is_enrolled(&self) -> bool {
        let url = env::var("SI_AGENT_HUB");
        url.is_ok_and(|url| !url.trim().is_empty()) || self.path.join("hub.json").exists()
    }

    /// A folder inside the home, created if need be.
    pub fn folder(&self, name: &str) -> io::Result<PathBuf> {
        let folder = self.path.join(name);
        files::create_own_folder(&folder)?;
        Ok(folder)
    }

    /// A file without a name, which is gone once it is closed.
    pub fn scratch_file(&self) -> io::Result<fs::File> {
        let path = self
            .path
            .join(format!("scratch-{}", crate::base::crypto::random(8)?));
        let file = files::private()
            .read(true)
            .write(true)
            .create_new(true)
            .open(&path)
            .map_err(files::about(&path))?;
        fs::remove_file(&path).map(|()| file)
    }
}

/// Writes in place, which works on a full disk and keeps the file's owner.
fn write_marker(path: &Path, is_migration: bool) -> io::Result<()> {
    let mut options = files::private();
    let mut file = options
        .write(true)
        .create(true)
        .truncate(false)
        .open(path)?;
    file.write_all(format!("{FORMAT}\n").as_bytes())?;
    if is_migration {
        file.sync_data()?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_newer_format_is_refused_untouched() {
        let folder = tempfile::tempdir().unwrap();
        Home::open(folder.path().into()).unwrap();
        Home::open(folder.path().into()).unwrap();
        fs::write(folder.path().join("format"), "4\n").unwrap();
        assert!(
            Home::open(folder.path().into())
                .unwrap_err()
                .to_string()
                .contains("upgrade si-agent")
        );
        assert_eq!(
            fs::read_to_string(folder.path().join("format")).unwrap(),
            "4\n"
        );
    }
}
