//! The device's state folder, with its settings, secrets and network requests. This module finds
//! the folder and checks its format. What the queue and the hub keep in it is left to `fleet`, and
//! `README.md` here has the layout.

pub mod agent_lock;
#[cfg(feature = "crawl")]
pub mod cache;
pub mod files;
mod format;
pub mod requests;
pub mod secrets;
mod settings;

pub use settings::{BrowserNetwork, Channel, Settings};

use std::path::{Path, PathBuf};
use std::{env, fs, io};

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

    /// Creates the folder on first use, and refuses one that a later release has written. An older
    /// one stays as it is until [`Home::migrate`].
    pub fn open(path: PathBuf) -> io::Result<Home> {
        format::check(&path)?;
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
