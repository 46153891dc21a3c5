//! Stores the parsed robots.txt rules of all a job's origins, in bounded memory. The first few
//! megabytes stay in memory. The rest go to a temporary file and are read back for each match,
//! which takes less time than the matching does.

use crate::base::Halt;
use crate::base::cancel::lock;
use crate::home::Home;
use crate::net;
use crate::rules::robots::{self, Robots, Rules};
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::sync::{Arc, Mutex};
use std::time::Duration;

const MEMORY_BYTES: usize = 8 << 20;
/// How much of a download is held in memory. Hundreds may run at once, so a larger file is buffered
/// on disk until it is complete.
const PIECE_BYTES: u64 = 16 * 1024;

pub struct RobotsStore {
    home: Home,
    storage: Mutex<Storage>,
}

/// A handle to one origin's rules in the store.
#[derive(Clone)]
pub struct StoredRules {
    pub crawl_delay: Duration,
    location: Location,
}

#[derive(Clone)]
enum Location {
    Memory(Arc<[u8]>),
    Disk { start: u64, length: usize },
}

struct Storage {
    memory_left: usize,
    file: Option<File>,
    file_length: u64,
    /// The offsets of unused regions of the file, each large enough for a whole robots.txt.
    free_buffers: Vec<u64>,
}

impl StoredRules {
    pub fn allowing_everything() -> StoredRules {
        StoredRules {
            crawl_delay: Duration::ZERO,
            location: Location::Memory(Arc::default()),
        }
    }
}

impl RobotsStore {
    pub fn new(home: Home) -> RobotsStore {
        RobotsStore::with_memory(home, MEMORY_BYTES)
    }

    fn with_memory(home: Home, memory_left: usize) -> RobotsStore {
        let storage = Storage {
            memory_left,
            file: None,
            file_length: 0,
            free_buffers: Vec::new(),
        };
        RobotsStore {
            home,
            storage: Mutex::new(storage),
        }
    }

    /// Reads and parses a robots.txt, up to `robots::MAX_BYTES`. A failure of the scratch file is a
    /// `Halt`.
    pub fn add(&self, body: impl Read) -> Result<StoredRules, net::Error> {
        let mut body = body.take(robots::MAX_BYTES as u64);
        let first_piece = next_piece(&mut body)?;
        if (first_piece.len() as u64) < PIECE_BYTES {
            let stored = self.keep(&mut lock(&self.storage), Robots::parse(&first_piece));
            return Ok(stored.map_err(Halt::Machine)?);
        }
        let buffer = lock(&self.storage).take_buffer();
        let stored = self.add_via_disk(buffer, first_piece, body);
        lock(&self.storage).free_buffers.push(buffer);
        stored
    }

    /// Calls `ask` with the rules, after reading them from disk if they are there.
    pub fn with_rules<T>(
        &self,
        stored: &StoredRules,
        ask: impl FnOnce(Rules) -> T,
    ) -> io::Result<T> {
        match stored.location {
            Location::Memory(ref rules) => Ok(ask(Rules(rules))),
            Location::Disk { start, length } => {
                // Held while asking, so that only one origin's rules are loaded at a time.
                let mut storage = lock(&self.storage);
                Ok(ask(Rules(&storage.read(&self.home, start, length)?)))
            }
        }
    }

    /// Downloads the rest of the file into the region at the offset `buffer`, and then parses it.
    fn add_via_disk(
        &self,
        buffer: u64,
        mut piece: Vec<u8>,
        mut body: impl Read,
    ) -> Result<StoredRules, net::Error> {
        let mut length = 0;
        while !piece.is_empty() {
            lock(&self.storage)
                .write(&self.home, buffer + length as u64, &piece)
                .map_err(Halt::Machine)?;
            length += piece.len();
            piece = next_piece(&mut body)?;
        }
        let mut storage = lock(&self.storage);
        let bytes = storage
            .read(&self.home, buffer, length)
            .map_err(Halt::Machine)?;
        let stored = self.keep(&mut storage, Robots::parse(&bytes));
        Ok(stored.map_err(Halt::Machine)?)
    }

    /// Puts parsed rules in memory if there is still room, and else in the file.
    fn keep(&self, storage: &mut Storage, robots: Robots) -> io::Result<StoredRules> {
        let length = robots.rules.len();
        let location = if length <= storage.memory_left {
            storage.memory_left -= length;
            Location::Memory(robots.rules.into())
        } else {
            let start = storage.reserve(length);
            storage.write(&self.home, start, &robots.rules)?;
            Location::Disk { start, length }
        };
        Ok(StoredRules {
            crawl_delay: robots.crawl_delay,
            location,
        })
    }
}

impl Storage {
    fn take_buffer(&mut self) -> u64 {
        self.free_buffers
            .pop()
            .unwrap_or_else(|| self.reserve(robots::MAX_BYTES))
    }

    /// Sets aside a region at the end of the file, and returns its offset.
    fn reserve(&mut self, length: usize) -> u64 {
        let start = self.file_length;
        self.file_length += length as u64;
        start
    }

    fn write(&mut self, home: &Home, start: u64, bytes: &[u8]) -> io::Result<()> {
        self.file_at(home, start)?.write_all(bytes)
    }

    fn read(&mut self, home: &Home, start: u64, length: usize) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; length];
        self.file_at(home, start)?.read_exact(&mut bytes)?;
        Ok(bytes)
    }

    fn file_at(&mut self, home: &Home, start: u64) -> io::Result<&mut File> {
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(home.scratch_file()?),
        };
        file.seek(SeekFrom::Start(start))?;
        Ok(file)
    }
}

fn next_piece(body: &mut impl Read) -> Result<Vec<u8>, net::Error> {
    let mut piece = Vec::new();
    body.take(PIECE_BYTES).read_to_end(&mut piece)?;
    Ok(piece)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::cancel::Cancel;

    #[test]
    fn rules_on_disk_give_the_verdicts_of_rules_in_memory() {
        let folder = tempfile::tempdir().unwrap();
        let store = RobotsStore::with_memory(Home::open(folder.path().into()).unwrap(), 20);
        let file = |n: usize| {
            format!(
                "User-agent: *\n{}Disallow: /{n}/",
                "# padding\n".repeat(n % 3 * 2000)
            )
        };
        let entries: Vec<_> = (0..9)
            .map(|n| store.add(file(n).as_bytes()).unwrap())
            .collect();
        assert!(matches!(entries[0].location, Location::Memory(_)));
        assert!(matches!(entries[8].location, Location::Disk { .. }));
        for (n, stored) in entries.iter().enumerate() {
            for asked in 0..9 {
                let ask = |rules: Rules| rules.allows(&format!("/{asked}/a"), &Cancel::default());
                assert_eq!(store.with_rules(stored, ask).unwrap(), Ok(asked != n));
            }
        }
    }
}
