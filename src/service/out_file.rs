//! The file of `--out`. Results gather in a draft beside it. Whole ones then replace it, and any
//! others go to `FILE.failed`, so that good data is never replaced by worse.
//!
//! A run holds a lock on its draft. That is how the next run tells the draft of a killed run, which
//! it deletes, from that of one which is still at work.

use crate::base::crypto;
use crate::home::files::{self, Draft};
use std::fs::{self, File, OpenOptions};
use std::io::{self, Seek};
use std::path::{Path, PathBuf};

pub struct OutFile {
    pub draft: Draft,
    /// As the user named it.
    path: PathBuf,
}

impl OutFile {
    pub fn create(path: &Path, options: OpenOptions) -> io::Result<OutFile> {
        // If the path is a link, the file behind it is the one to replace.
        let real_path = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
        if let Err(error) = remove_abandoned_drafts(&real_path) {
            log::debug!("cannot remove an old draft: {error}");
        }
        let draft = locked_draft(&real_path, path, &options)?;
        let path = path.into();
        Ok(OutFile { draft, path })
    }

    /// Replaces the file, and removes what an earlier run had set aside.
    pub fn commit(self) -> io::Result<()> {
        let failed = self.failed_path();
        self.draft.commit()?;
        if failed.is_file()
            && let Err(error) = files::if_present(fs::remove_file(&failed))
        {
            log::warn!("cannot remove the outdated {}: {error}", failed.display());
        }
        Ok(())
    }

    /// Leaves the file as it was, and gives the path that the results have instead.
    pub fn set_aside(mut self) -> io::Result<PathBuf> {
        let failed = self.failed_path();
        if self.path.is_symlink() {
            // The draft is beside the link's target, which may be on another file system.
            let mut copy = locked_draft(&failed, &self.path, &File::options())?;
            self.draft.file.rewind()?;
            io::copy(&mut self.draft.file, &mut copy.file).map_err(files::about(&failed))?;
            copy.commit()?;
        } else {
            self.draft.commit_as(&failed)?;
        }
        Ok(failed)
    }

    fn failed_path(&self) -> PathBuf {
        let mut name = self.path.clone().into_os_string();
        name.push(".failed");
        name.into()
    }
}

/// A draft for `path`, with the permissions of `model` if that exists.
fn locked_draft(path: &Path, model: &Path, options: &OpenOptions) -> io::Result<Draft> {
    loop {
        let draft = Draft::with_prefix(path, &draft_prefix(path), options.clone())?;
        // On a file system without locks, no other run gets one either, and so none deletes this.
        let _ = draft.file.lock();
        // Another run may have deleted it in the moment before it was locked.
        if !draft.exists()? {
            continue;
        }
        // A private file stays private. Some file systems have no permissions to set.
        if let Ok(earlier) = model.metadata() {
            let _ = draft.file.set_permissions(earlier.permissions());
        }
        return Ok(draft);
    }
}

/// How the names of a file's drafts begin. Its own name might make theirs too long.
fn draft_prefix(path: &Path) -> String {
    let name = path.file_name().unwrap_or_default();
    format!(".si-agent-{:.12}-", crypto::sha256(name.as_encoded_bytes()))
}

fn remove_abandoned_drafts(path: &Path) -> io::Result<()> {
    let Some(folder) = path.parent() else {
        return Ok(());
    };
    let prefix = draft_prefix(path);
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let is_draft = entry.file_name().to_string_lossy().starts_with(&prefix);
        if is_draft
            && entry.file_type()?.is_file()
            && let Ok(draft) = File::open(entry.path())
            && draft.try_lock().is_ok()
        {
            files::if_present(fs::remove_file(entry.path()))?;
        }
    }
    Ok(())
}
