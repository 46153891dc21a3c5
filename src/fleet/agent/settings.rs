//! The settings of a running agent. They are parsed again only when their files have changed,
//! because a long allowlist takes a while.

use crate::base::json_input::Invalid;
use crate::home::{Home, Settings};
use std::fs;
use std::path::Path;
use std::sync::Arc;

pub struct WatchedSettings {
    current: Arc<Settings>,
    /// What `config.json` and the `caFile` held just before they were last parsed. The content is
    /// compared, since a quick edit may leave both the size and the time of a file as they were.
    config: Option<Vec<u8>>,
    authorities: Option<Vec<u8>>,
    problem: Option<Invalid>,
}

impl WatchedSettings {
    pub fn load(home: &Home) -> Result<WatchedSettings, Invalid> {
        let config = content(&Settings::path(home));
        Ok(WatchedSettings {
            current: Arc::new(Settings::load(home)?),
            config,
            // Unknown before the settings name the file, so one with a `caFile` is parsed twice.
            authorities: None,
            problem: None,
        })
    }

    /// The last settings that were usable.
    pub fn current(&self) -> &Arc<Settings> {
        &self.current
    }

    /// Why the files are unusable now, if they are. No job is claimed meanwhile, since the owner
    /// may be in the middle of restricting the device.
    pub fn problem(&self) -> Option<&Invalid> {
        self.problem.as_ref()
    }

    pub fn reload(&mut self, home: &Home) {
        let path = Settings::path(home);
        let config = content(&path);
        let authorities = self.current.ca_file.as_deref().and_then(content);
        // A file that is there but cannot be read is not the same as none.
        let is_unreadable = config.is_none() && path.symlink_metadata().is_ok();
        let is_unchanged = config == self.config && authorities == self.authorities;
        if is_unchanged && !is_unreadable && self.problem.is_none() {
            return;
        }
        self.config = config;
        self.authorities = authorities;
        match Settings::load(home) {
            Ok(settings) => {
                self.current = Arc::new(settings);
                self.problem = None;
            }
            Err(why) => {
                if self.problem.as_ref().is_none_or(|said| said.0 != why.0) {
                    log::warn!("no job starts until the settings are mended: {why}");
                }
                self.problem = Some(why);
            }
        }
    }
}

fn content(path: &Path) -> Option<Vec<u8>> {
    fs::read(path).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn settings_are_parsed_again_when_they_change_and_only_then() {
        let folder = tempfile::tempdir().unwrap();
        let home = Home::open(folder.path().into()).unwrap();
        let save = |text| fs::write(Settings::path(&home), text).unwrap();
        save(r#"{"concurrency": 1}"#);
        let mut watched = WatchedSettings::load(&home).unwrap();
        let first = watched.current().clone();
        watched.reload(&home);
        assert!(Arc::ptr_eq(&first, watched.current()));

        save(r#"{"concurrency": 0}"#);
        watched.reload(&home);
        assert!(watched.problem().is_some());
        save(r#"{"concurrency": 2}"#);
        watched.reload(&home);
        assert!(watched.problem().is_none() && watched.current().concurrency == 2);
    }
}
