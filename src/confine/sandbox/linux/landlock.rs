//! The file rules of the Landlock mode. Landlock can only grant, so keeping a command out of a
//! hidden path means granting everything beside each folder on the way there, and nothing on those
//! folders themselves. The namespace mode uses Landlock too, for Unix sockets alone.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use super::mounts::Mounts;
use crate::confine::sandbox::file_rules::FileRules;
use crate::confine::sandbox::step::{StepError, require, step};
use crate::sys::landlock::{
    self, ALL_RIGHTS, EXECUTE, FILE_RIGHTS, READ_DIR, READ_FILE, REFER, RESOLVE_UNIX, Ruleset,
};

/// The first version that covers truncation (Linux 6.2).
const OLDEST: u32 = 3;
/// The first version that covers signals (Linux 6.12).
const WITH_SIGNALS: u32 = 6;
/// The first version that covers Unix sockets with a path (Linux 7.1).
const WITH_UNIX_SOCKETS: u32 = 9;

const READ_RIGHTS: u64 = READ_FILE | EXECUTE;
/// What stays open for writing when all else is closed.
const DEVICES: [&str; 8] = [
    "null", "zero", "full", "random", "urandom", "tty", "ptmx", "pts",
];

/// Whether the kernel can keep a command from the Unix sockets of others, and leave it its own.
pub fn guards_unix_sockets() -> bool {
    landlock::version().is_ok_and(|version| version >= WITH_UNIX_SOCKETS)
}

/// Does that for this process and all that it starts, and restricts nothing else.
pub fn close_others_unix_sockets() -> io::Result<()> {
    let rules = Ruleset::new(RESOLVE_UNIX | REFER, false)?;
    rules.grant(&locate(Path::new("/"), 0)?, REFER)?;
    rules.enforce()
}

pub fn rules(files: &FileRules) -> Result<Ruleset, StepError> {
    let asking = "asking the kernel for Landlock";
    let version = step(asking, landlock::version())?;
    let too_old = format!("it has version {version}, and {OLDEST} (Linux 6.2) is needed");
    require(asking, version >= OLDEST, &too_old)?;
    let hidden = step("reading the mount table", Mounts::read())?.paths_to(&files.hidden);
    step(
        "making the Landlock rules",
        make(&hidden, files.writable.as_deref(), version),
    )
}

fn make(hidden: &[PathBuf], writable: Option<&[PathBuf]>, version: u32) -> io::Result<Ruleset> {
    let rules = Ruleset::new(ALL_RIGHTS, version >= WITH_SIGNALS)?;
    let root = Path::new("/");
    // `ls ~` needs this, and it reaches all the way down: names in hidden folders stay visible.
    rules.grant(&locate(root, 0)?, READ_DIR)?;
    // The self-check runs this binary, wherever it is installed.
    rules.grant(&locate(Path::new("/proc/self/exe"), 0)?, READ_RIGHTS)?;

    let grants = Grants::around(hidden, &rules);
    let Some(writable) = writable else {
        grants.give(root, ALL_RIGHTS);
        return Ok(rules);
    };
    grants.give(root, READ_RIGHTS);
    for folder in writable {
        grants.give(folder, ALL_RIGHTS);
    }
    for device in DEVICES {
        grants.give(&Path::new("/dev").join(device), FILE_RIGHTS);
    }
    Ok(rules)
}

/// Grants rights on a tree of files, except for the hidden paths in it.
struct Grants<'a> {
    rules: &'a Ruleset,
    hidden: &'a [PathBuf],
    /// The folders on the way to those, which get no rule themselves.
    parents: BTreeSet<&'a Path>,
}

impl<'a> Grants<'a> {
    fn around(hidden: &'a [PathBuf], rules: &'a Ruleset) -> Grants<'a> {
        let parents = hidden.iter().flat_map(|path| path.ancestors().skip(1));
        Grants {
            rules,
            hidden,
            parents: parents.collect(),
        }
    }

    /// Grants `rights` on `path` and all below it that is not hidden. Errors are ignored, because a
    /// path without a rule simply stays closed.
    fn give(&self, path: &Path, rights: u64) {
        if self.hidden.iter().any(|hidden| path.starts_with(hidden)) {
            return;
        }
        if self.parents.contains(path) {
            for child in self.children(path) {
                self.give(&child, rights);
            }
            return;
        }
        // An entry may vanish while we look. A link needs no rule: its target's counts.
        let Ok(found) = locate(path, libc::O_NOFOLLOW) else {
            return;
        };
        let most = match found.metadata().map(|facts| facts.file_type()) {
            // Root could have the kernel run a program outside by writing here.
            Ok(_) if path.starts_with("/proc") || path.starts_with("/sys") => READ_FILE,
            Ok(kind) if kind.is_dir() => ALL_RIGHTS,
            Ok(kind) if !kind.is_symlink() => FILE_RIGHTS,
            _ => return,
        };
        // The kernel takes no rule on a few special files.
        let _ = self.rules.grant(&found, rights & most);
    }

    /// The entries of `parent`. If we may enter it but not list it, only those on the way to a
    /// hidden path are known.
    fn children(&self, parent: &Path) -> Vec<PathBuf> {
        if let Ok(entries) = fs::read_dir(parent) {
            return entries.flatten().map(|entry| entry.path()).collect();
        }
        let known = self.parents.iter();
        let known = known.filter(|child| child.parent() == Some(parent));
        known.map(PathBuf::from).collect()
    }
}

/// Opens a path with `O_PATH`, which has no effect on a FIFO or a device.
fn locate(path: &Path, flags: i32) -> io::Result<File> {
    File::options()
        .read(true)
        .custom_flags(libc::O_PATH | flags)
        .open(path)
}
