//! Resolves the entries of the `writable` setting into the real folders in which a command may
//! write. Enforcing that is left to each mode.
//!
//! An entry may lead through a link, as `/tmp` does on macOS. But a link that lies in a writable
//! folder may be an earlier command's work, and must not open the place that it points to.

use std::path::{Component, Path, PathBuf};
use std::{fmt, fs, io};

/// As many as Linux follows in one path.
const MAX_LINKS: usize = 40;

#[derive(Default)]
pub struct WritableFolders {
    /// Canonical, and none inside another.
    pub folders: Vec<PathBuf>,
    pub skipped: Vec<Skipped>,
}

/// An entry that stays read-only.
pub enum Skipped {
    Unreachable(PathBuf, io::Error),
    ThroughWritableLink(PathBuf),
}

struct Resolved<'a> {
    entry: &'a Path,
    real: PathBuf,
    /// Where the links that were followed lie.
    links: Vec<PathBuf>,
}

/// Resolves every entry, and leaves out those that are missing or lead through a writable link.
pub fn open(entries: &[PathBuf]) -> WritableFolders {
    let mut opened = WritableFolders::default();
    let mut all = Vec::new();
    for entry in entries {
        match resolve(entry) {
            Ok(resolved) => all.push(resolved),
            Err(error) => opened
                .skipped
                .push(Skipped::Unreachable(entry.clone(), error)),
        }
    }
    let is_writable = |link: &PathBuf| all.iter().any(|each| link.starts_with(&each.real));
    let (doubtful, sound): (Vec<_>, Vec<_>) = all
        .iter()
        .partition(|each| each.links.iter().any(is_writable));
    opened.folders = outermost(sound.iter().map(|each| each.real.clone()).collect());
    for Resolved { entry, real, .. } in doubtful {
        if !opened.folders.iter().any(|folder| real.starts_with(folder)) {
            let entry = entry.to_path_buf();
            opened.skipped.push(Skipped::ThroughWritableLink(entry));
        }
    }
    opened
}

/// Sorts the paths, and drops each that is inside another.
pub fn outermost(mut paths: Vec<PathBuf>) -> Vec<PathBuf> {
    // A folder sorts just before those inside it.
    paths.sort();
    paths.dedup_by(|inner, outer| inner.starts_with(outer));
    paths
}

/// Like `canonicalize`, but also records each link that it follows.
fn resolve(entry: &Path) -> io::Result<Resolved<'_>> {
    let mut real = PathBuf::new();
    let mut links = Vec::new();
    let mut rest = entry.to_owned();
    loop {
        let mut components = rest.components();
        let Some(first) = components.next() else {
            return Ok(Resolved { entry, real, links });
        };
        let mut after = components.as_path().to_owned();
        match first {
            Component::ParentDir => _ = real.pop(),
            Component::CurDir => {}
            name => real.push(name),
        }
        if real.symlink_metadata()?.is_symlink() {
            if links.len() == MAX_LINKS {
                return Err(io::Error::from_raw_os_error(libc::ELOOP));
            }
            after = fs::read_link(&real)?.join(after);
            links.push(real.clone());
            real.pop();
        }
        rest = after;
    }
}

impl fmt::Display for Skipped {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Skipped::Unreachable(entry, error) => write!(
                f,
                "commands cannot write in {}, which \"writable\" lists: {error}",
                entry.display()
            ),
            Skipped::ThroughWritableLink(entry) => write!(
                f,
                "commands cannot write in {}: it leads through a link that a command could have \
                 made; list the real folder in \"writable\"",
                entry.display()
            ),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::os::unix::fs::symlink;

    #[test]
    fn only_a_link_that_no_command_could_have_made_is_followed() {
        let temp_folder = tempfile::tempdir().unwrap();
        let top = temp_folder.path().canonicalize().unwrap();
        for folder in ["jobs/deep", "jobs-2", "private"] {
            fs::create_dir_all(top.join(folder)).unwrap();
        }
        symlink("jobs/../jobs-2", top.join("owners")).unwrap();
        symlink(top.join("private"), top.join("jobs/planted")).unwrap();
        symlink("jobs/planted", top.join("roundabout")).unwrap();
        symlink("loop", top.join("loop")).unwrap();
        let entries = [
            "jobs/deep",
            "jobs",
            "owners",
            "jobs/planted",
            "roundabout",
            "loop",
            "absent",
        ];
        let opened = open(&entries.map(|entry| top.join(entry)));
        assert_eq!(opened.folders, [top.join("jobs"), top.join("jobs-2")]);
        assert_eq!(opened.skipped.len(), 4);
    }
}
