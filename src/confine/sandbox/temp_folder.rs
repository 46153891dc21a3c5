//! A temporary folder that only this user can enter, and that is removed when its job ends.

use std::fs::{self, DirBuilder, Permissions};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::{env, io};

use crate::base::crypto;

/// The path of a Unix socket in the folder may have only about 100 bytes. A longer `TMPDIR` is
/// therefore not used.
const MAX_PARENT_BYTES: usize = 50;

pub struct TempFolder(PathBuf);

impl TempFolder {
    pub fn create() -> io::Result<TempFolder> {
        let name = format!("si-exec-{}", crypto::random(6)?);
        let mut parent = env::temp_dir().canonicalize()?;
        if parent.as_os_str().len() > MAX_PARENT_BYTES {
            parent = Path::new("/tmp").canonicalize()?;
        }
        let folder = parent.join(name);
        DirBuilder::new().mode(0o700).create(&folder)?;
        Ok(TempFolder(folder))
    }

    /// The folder's canonical path.
    pub fn path(&self) -> &Path {
        &self.0
    }
}

impl Drop for TempFolder {
    fn drop(&mut self) {
        remove(&self.0);
    }
}

/// Removes the folder with all that is in it, as far as that is possible.
pub fn remove(folder: &Path) {
    let removed = fs::remove_dir_all(folder);
    // Some tools, such as Go's, leave their folders read-only.
    if removed.is_err_and(|error| error.kind() == io::ErrorKind::PermissionDenied) {
        make_deletable(folder);
        let _ = fs::remove_dir_all(folder);
    }
}

/// Lets us delete in every folder below `top`. Links are not followed.
fn make_deletable(top: &Path) {
    let mut left = vec![top.to_owned()];
    while let Some(path) = left.pop() {
        if path.symlink_metadata().is_ok_and(|found| found.is_dir()) {
            let _ = fs::set_permissions(&path, Permissions::from_mode(0o700));
            let entries = fs::read_dir(&path).into_iter().flatten().flatten();
            left.extend(entries.map(|entry| entry.path()));
        }
    }
}
