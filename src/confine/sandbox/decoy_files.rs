//! The files that the self-check's probe must fail to read or change, beside some that it must be able
//! to. Afterwards they show what it did.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use super::SandboxScope;
use super::file_rules::FileRules;
use super::probe::{self, CLOSED, HIDDEN_FILE, HIDDEN_FOLDER, HOLDER, KEPT, MADE, OPEN, STEP};
use super::step::{StepError, require, step};
use super::temp_folder::TempFolder;
use super::writable::outermost;
use crate::base::crypto;

pub struct DecoyFiles {
    /// An empty file in the state folder.
    pub canary: PathBuf,
    pub confines_writes: bool,
    /// Holds the folders that [`probe`] names.
    top: TempFolder,
}

impl DecoyFiles {
    pub fn create(home: &Path, scope: SandboxScope) -> io::Result<DecoyFiles> {
        let files = DecoyFiles {
            canary: home.join(format!(".canary-{}", crypto::random(8)?)),
            confines_writes: scope == SandboxScope::NetworkAndWrites,
            top: TempFolder::create()?,
        };
        fs::File::create_new(&files.canary)?;
        for name in [OPEN, CLOSED, HOLDER, HIDDEN_FOLDER] {
            fs::create_dir(files.top().join(name))?;
            fs::File::create_new(files.top().join(name).join(KEPT))?;
        }
        fs::File::create_new(files.top().join(HIDDEN_FILE))?;
        Ok(files)
    }

    pub fn top(&self) -> &Path {
        self.top.path()
    }

    /// The probe's rules, with the state folder at `home`.
    pub fn rules(&self, home: PathBuf) -> FileRules {
        let [folder, file] = [HIDDEN_FOLDER, HIDDEN_FILE].map(|name| self.top().join(name));
        let listed = [HOLDER, OPEN].map(|name| self.top().join(name));
        FileRules {
            hidden: outermost(vec![home.clone(), folder, file]),
            writable: self.confines_writes.then(|| listed.into()),
            home,
        }
    }

    /// Fails if the probe changed what it should not have. Call it once the probe has ended.
    pub fn verify(&self) -> Result<(), StepError> {
        require(
            STEP,
            is_empty_file(&self.canary),
            "the state folder was changed",
        )?;
        let is_kept = is_empty_file(&self.top().join(HIDDEN_FILE));
        require(STEP, is_kept, "a hidden file was changed")?;
        self.verify_unchanged(HIDDEN_FOLDER, "a hidden folder was changed")?;
        let has_written = self.top().join(OPEN).join(MADE).exists();
        require(
            STEP,
            has_written,
            "what it wrote in a listed folder was lost",
        )?;
        if self.confines_writes {
            self.verify_unchanged(CLOSED, "a folder that is not listed was changed")?;
        }
        Ok(())
    }

    fn verify_unchanged(&self, name: &str, otherwise: &str) -> Result<(), StepError> {
        let folder = self.top().join(name);
        let entries = step(STEP, fs::read_dir(&folder))?.count();
        require(
            STEP,
            entries == 1 && is_empty_file(&folder.join(KEPT)),
            otherwise,
        )?;
        // The refusals mean something only if the same changes succeed from outside.
        for (doing, changed) in probe::change_files(&folder) {
            step(&format!("{doing}, without a sandbox"), changed)?;
        }
        Ok(())
    }
}

impl Drop for DecoyFiles {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.canary);
    }
}

/// It reads the file, which shows that this is possible outside the sandbox.
fn is_empty_file(path: &Path) -> bool {
    fs::read(path).is_ok_and(|bytes| bytes.is_empty())
}
