//! Reads the mount table to find every path that leads to a hidden one. If its disk is mounted
//! a second time, that path must be hidden too.

use std::ffi::OsString;
use std::io;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::confine::sandbox::writable::outermost;

pub struct Mounts(Vec<Mount>);

struct Mount {
    device: Vec<u8>,
    /// The folder of the file system that shows at `point`.
    root: PathBuf,
    point: PathBuf,
}

impl Mounts {
    pub fn read() -> io::Result<Self> {
        Ok(Self::parse(&std::fs::read("/proc/self/mountinfo")?))
    }

    fn parse(table: &[u8]) -> Self {
        let lines = table.split(|byte| *byte == b'\n');
        Self(lines.filter_map(Mount::parse).collect())
    }

    pub fn points(&self) -> impl Iterator<Item = &Path> {
        self.0.iter().map(|mount| mount.point.as_path())
    }

    /// The `hidden` paths, which are canonical, and each other path that shows one or a part of one.
    /// None is inside another.
    pub fn paths_to(&self, hidden: &[PathBuf]) -> Vec<PathBuf> {
        let mut paths = hidden.to_vec();
        for (alias, original) in hidden.iter().flat_map(|path| self.candidates(path)) {
            // A later mount may hide the alias. Where we cannot look, a command of the same user
            // cannot either.
            let real = identity(&alias).is_some_and(|found| Some(found) == identity(&original));
            if real {
                paths.push(alias);
            }
        }
        outermost(paths)
    }

    /// Each possible alias, with the path in `home` that it would show.
    fn candidates(&self, home: &Path) -> Vec<(PathBuf, PathBuf)> {
        let mut found = Vec::new();
        for holder in &self.0 {
            let Ok(rest) = home.strip_prefix(&holder.point) else {
                continue;
            };
            let on_disk = join(&holder.root, rest);
            for other in self.0.iter().filter(|other| other.device == holder.device) {
                if let Ok(rest) = on_disk.strip_prefix(&other.root) {
                    found.push((join(&other.point, rest), home.to_owned()));
                } else if let Ok(part) = other.root.strip_prefix(&on_disk) {
                    found.push((other.point.clone(), join(home, part)));
                }
            }
        }
        found
    }
}

impl Mount {
    /// A line is `id parent device root point ...`; see `proc_pid_mountinfo(5)`.
    fn parse(line: &[u8]) -> Option<Mount> {
        let mut fields = line.split(|byte| *byte == b' ').skip(2);
        Some(Mount {
            device: fields.next()?.into(),
            root: unescape(fields.next()?),
            point: unescape(fields.next()?),
        })
    }
}

/// The device and inode, which are the same by whichever path a file is reached.
fn identity(path: &Path) -> Option<(u64, u64)> {
    let found = path.metadata().ok()?;
    Some((found.dev(), found.ino()))
}

/// Unlike `Path::join`, adds no trailing slash when `rest` is empty.
fn join(folder: &Path, rest: &Path) -> PathBuf {
    folder.components().chain(rest.components()).collect()
}

/// The table writes a space, a tab, a newline and a backslash as `\` and three octal digits.
fn unescape(mut field: &[u8]) -> PathBuf {
    let mut bytes = Vec::new();
    loop {
        let (byte, rest) = match field {
            [b'\\', a, b, c, rest @ ..] => ((a & 3) << 6 | (b & 7) << 3 | (c & 7), rest),
            [byte, rest @ ..] => (*byte, rest),
            [] => return OsString::from_vec(bytes).into(),
        };
        bytes.push(byte);
        field = rest;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn other_mounts_of_the_folder_its_parents_and_its_parts_are_candidates() {
        let mounts = Mounts::parse(
            b"1 0 8:1 / / rw\n2 1 8:2 /@home /home rw\n3 1 8:2 / /mnt/whole\\040disk rw\n\
              4 1 8:2 /@home/ann/state/jobs /srv/jobs rw\n5 1 8:2 /@home/ann/statement /srv/other rw\n6 1 8:3 / /data rw\n",
        );
        let mut found: Vec<_> = mounts
            .candidates(Path::new("/home/ann/state"))
            .into_iter()
            .map(|pair| pair.0)
            .collect();
        found.dedup();
        assert_eq!(
            found,
            [
                "/home/ann/state",
                "/mnt/whole disk/@home/ann/state",
                "/srv/jobs"
            ]
            .map(PathBuf::from)
        );
    }
}
