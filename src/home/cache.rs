//! The crawls' cache: a file for each URL, in a folder of bounded size. Nothing here fails, since a file
//! that is missing, damaged or cannot be written only costs a request. Which responses are stored, and
//! when they serve, is left to `run::crawl`.
//!
//! A file has its entry as a line of JSON, then the body, and last the CRC-32 of both. Its time of
//! change says when it was last used. Files are replaced whole, so several jobs need no lock.

use super::{Home, files};
use crate::base::cancel::lock;
use crate::base::{MB, crypto};
use flate2::Crc;
use serde::{Deserialize, Serialize};
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Mutex;
use std::time::SystemTime;

/// Each format has a folder of its own, so no release touches the files of a newer one.
const FOLDER: &str = "cache-1";
/// What even the smallest file takes of a disk.
const BLOCK_BYTES: u64 = 4096;
/// The folder is measured whenever a job has added this share of its limit, and then cut to leave as much
/// room again.
const SHARES: u64 = 16;

pub struct Cache {
    folder: PathBuf,
    max_bytes: u64,
    /// Since the folder was last measured.
    added_bytes: Mutex<u64>,
}

/// A response with status 200.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    /// Their names are in lower case.
    pub headers: Vec<(String, String)>,
    /// When the site last sent or confirmed it, in milliseconds.
    pub vouched_at: u64,
    pub is_from_private_address: bool,
    /// A digest of the `lastmod` that a sitemap gave for it then.
    pub lastmod: Option<u64>,
    /// The queued job that stored it.
    pub job: Option<String>,
    /// Without its compression.
    #[serde(skip)]
    pub body: Vec<u8>,
}

impl Cache {
    pub fn open(home: &Home, max_mb: usize) -> Cache {
        let folder = home.folder(FOLDER);
        Cache {
            folder: folder.unwrap_or_else(|_| home.path().join(FOLDER)),
            max_bytes: max_mb as u64 * MB as u64,
            added_bytes: Mutex::new(0),
        }
    }

    pub fn get(&self, url: &str) -> Option<Entry> {
        decode(fs::read(self.path_of(url)).ok()?)
    }

    pub fn put(&self, url: &str, entry: &Entry) {
        let bytes = entry.body.len() as u64 + BLOCK_BYTES;
        if bytes > self.bytes_after_trim() {
            return self.remove(url);
        }
        if let Err(why) = self.write(url, entry) {
            log::debug!("cannot store a page in the cache: {why}");
            // An older version must not pass for this one.
            self.remove(url);
        }
        let mut added = lock(&self.added_bytes);
        *added += bytes;
        if *added > self.max_bytes / SHARES {
            *added = 0;
            self.trim();
        }
    }

    pub fn mark_used(&self, url: &str) {
        let file = File::options().write(true).open(self.path_of(url));
        let _ = file.and_then(|file| file.set_modified(SystemTime::now()));
    }

    pub fn remove(&self, url: &str) {
        let _ = fs::remove_file(self.path_of(url));
    }

    /// Deletes the files that were used longest ago, until the rest fit.
    pub fn trim(&self) {
        let mut found = Vec::new();
        for file in fs::read_dir(&self.folder).into_iter().flatten().flatten() {
            if let Ok(facts) = file.metadata() {
                let bytes = facts.len().next_multiple_of(BLOCK_BYTES).max(BLOCK_BYTES);
                found.push((facts.modified().ok(), bytes, file.file_name()));
            }
        }
        found.sort_unstable();
        let mut total: u64 = found.iter().map(|(_, bytes, _)| bytes).sum();
        for (_, bytes, name) in found {
            if total <= self.bytes_after_trim() {
                break;
            }
            let _ = fs::remove_file(self.folder.join(name));
            total -= bytes;
        }
    }

    fn bytes_after_trim(&self) -> u64 {
        self.max_bytes - self.max_bytes / SHARES
    }

    fn write(&self, url: &str, entry: &Entry) -> io::Result<()> {
        let mut head = serde_json::to_vec(entry)?;
        head.push(b'\n');
        let mut draft = files::Draft::new(&self.path_of(url), files::private())?;
        draft.file.write_all(&head)?;
        files::write_in_pieces(&mut draft.file, &entry.body)?;
        draft.file.write_all(&checksum(&[&head, &entry.body]))?;
        draft.publish()
    }

    fn path_of(&self, url: &str) -> PathBuf {
        self.folder.join(crypto::sha256(url.as_bytes()))
    }
}

impl Entry {
    pub fn header(&self, name: &str) -> Option<&str> {
        let (_, value) = self.headers.iter().find(|(own, _)| own == name)?;
        Some(value)
    }
}

fn decode(mut file: Vec<u8>) -> Option<Entry> {
    let (content, stored) = file.split_last_chunk::<4>()?;
    if checksum(&[content]) != *stored {
        return None;
    }
    let end_of_head = memchr::memchr(b'\n', content)?;
    let entry = serde_json::from_slice(&content[..end_of_head]).ok()?;
    file.truncate(content.len());
    file.drain(..=end_of_head);
    Some(Entry {
        body: file,
        ..entry
    })
}

fn checksum(parts: &[&[u8]]) -> [u8; 4] {
    let mut crc = Crc::new();
    parts.iter().for_each(|part| crc.update(part));
    crc.sum().to_le_bytes()
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::time::Duration;

    fn entry(body: Vec<u8>) -> Entry {
        Entry {
            headers: Vec::new(),
            vouched_at: 1,
            is_from_private_address: false,
            lastmod: None,
            job: None,
            body,
        }
    }

    fn cache_of_one_mb() -> (Cache, tempfile::TempDir) {
        let folder = tempfile::tempdir().unwrap();
        (
            Cache::open(&Home::open(folder.path().into()).unwrap(), 1),
            folder,
        )
    }

    #[test]
    fn a_file_that_is_cut_or_has_a_flipped_bit_is_no_entry() {
        let (cache, _folder) = cache_of_one_mb();
        cache.put("u", &entry(b"a\nbody".into()));
        assert_eq!(cache.get("u").unwrap().body, b"a\nbody");
        let file = fs::read(cache.path_of("u")).unwrap();
        for at in 0..file.len() {
            let mut flipped = file.clone();
            flipped[at] ^= 1;
            assert!(
                decode(flipped).is_none() && decode(file[..at].into()).is_none(),
                "{at}"
            );
        }
    }

    #[test]
    fn what_was_used_longest_ago_makes_room() {
        let (cache, _folder) = cache_of_one_mb();
        for (url, seconds) in [("a", 1), ("b", 2), ("c", 3)] {
            cache.put(url, &entry(vec![0; 300_000]));
            let file = File::options()
                .write(true)
                .open(cache.path_of(url))
                .unwrap();
            file.set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(seconds))
                .unwrap();
        }
        cache.mark_used("a");
        cache.put("d", &entry(vec![0; 300_000]));
        cache.put("too large", &entry(vec![0; MB]));
        let kept = ["a", "b", "c", "d", "too large"].map(|url| cache.get(url).is_some());
        assert_eq!(kept, [true, false, true, true, false]);
    }
}
