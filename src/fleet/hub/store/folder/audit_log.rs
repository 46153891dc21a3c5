//! A folder's audit log: a file that only grows, with an entry on each line.

use crate::base::cancel::lock;
use crate::fleet::hub::audit::AuditEntry;
use crate::fleet::hub::store::change::json;
use crate::home::files::{self, Lock};
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::path::PathBuf;
use std::sync::Mutex;

const FIRST_WINDOW_BYTES: u64 = 16 * 1024;

pub struct AuditLog {
    path: PathBuf,
    /// Threads wait here for their turn, which is quicker than at the lock.
    turn: Mutex<()>,
}

impl AuditLog {
    pub fn new(path: PathBuf) -> AuditLog {
        AuditLog {
            path,
            turn: Mutex::default(),
        }
    }

    /// Durable once it returns.
    pub fn append(&self, entries: &[AuditEntry]) -> io::Result<()> {
        if entries.is_empty() {
            return Ok(());
        }
        let lines: String = entries.iter().map(|entry| json(entry) + "\n").collect();
        let file = self.write(&lines).map_err(files::about(&self.path))?;
        // Outside the lock, so that one sync can serve several writers.
        file.sync_data().map_err(files::about(&self.path))
    }

    fn write(&self, lines: &str) -> io::Result<File> {
        let _turn = lock(&self.turn);
        let _lock = Lock::wait(&self.path.with_extension("lock"))?;
        let mut options = files::private();
        let mut file = options
            .read(true)
            .append(true)
            .create(true)
            .open(&self.path)?;
        if file.metadata()?.len() == 0 {
            self.path.parent().map_or(Ok(()), files::sync_folder)?;
        } else if last_byte(&mut file)? != b'\n' {
            // A crash tore the last line. It was never acknowledged, and readers skip it.
            file.write_all(b"\n")?;
        }
        file.write_all(lines.as_bytes())?;
        Ok(file)
    }

    pub fn length(&self) -> io::Result<u64> {
        let facts = files::if_present(self.path.metadata()).map_err(files::about(&self.path))?;
        Ok(facts.map_or(0, |facts| facts.len()))
    }

    /// The entries after a place, each with the place at which it ends. A place is a byte's offset.
    pub fn read(&self, after: u64, limit: usize) -> io::Result<Vec<(u64, AuditEntry)>> {
        let mut entries = Vec::new();
        if after >= self.length()? {
            return Ok(entries);
        }
        let mut file = BufReader::new(File::open(&self.path).map_err(files::about(&self.path))?);
        let mut place = file.seek(SeekFrom::Start(after))?;
        let mut line = Vec::new();
        while entries.len() < limit {
            line.clear();
            place += file.read_until(b'\n', &mut line)? as u64;
            if !line.ends_with(b"\n") {
                break;
            }
            match serde_json::from_slice(&line) {
                Ok(entry) => entries.push((place, entry)),
                Err(_) => log::warn!(
                    "{} has a broken line before byte {place}",
                    self.path.display()
                ),
            }
        }
        Ok(entries)
    }

    /// The entries before a place, newest first, each with the place at which it begins.
    pub fn read_before(&self, before: u64, limit: usize) -> io::Result<Vec<(u64, AuditEntry)>> {
        let mut entries = Vec::new();
        let mut end = before.min(self.length()?);
        let mut window_bytes = FIRST_WINDOW_BYTES;
        while end > 0 && entries.len() < limit {
            let start = end.saturating_sub(window_bytes);
            let window = self.bytes(start, end).map_err(files::about(&self.path))?;
            for line in window.split_inclusive(|&byte| byte == b'\n').rev() {
                let begins_at = end - line.len() as u64;
                // The window may have cut its first line, which the next one then has whole.
                if begins_at == start && start > 0 {
                    break;
                }
                end = begins_at;
                let entry = serde_json::from_slice(line).ok();
                entries.extend(entry.map(|entry| (begins_at, entry)));
            }
            window_bytes *= 2;
        }
        entries.truncate(limit);
        Ok(entries)
    }

    fn bytes(&self, start: u64, end: u64) -> io::Result<Vec<u8>> {
        let mut file = File::open(&self.path)?;
        file.seek(SeekFrom::Start(start))?;
        let mut bytes = vec![0; (end - start) as usize];
        file.read_exact(&mut bytes)?;
        Ok(bytes)
    }
}

fn last_byte(file: &mut File) -> io::Result<u8> {
    let mut byte = [0];
    file.seek(SeekFrom::End(-1))?;
    file.read_exact(&mut byte)?;
    Ok(byte[0])
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fleet::hub::audit::Actor;

    #[test]
    fn pages_from_the_end_give_every_entry_once_however_long_it_is() {
        let mut random = fastrand::Rng::with_seed(20);
        let folder = tempfile::tempdir().unwrap();
        let log = AuditLog::new(folder.path().join("audit.jsonl"));
        let mut entry = |number: usize| {
            let mut entry = Actor::hub(0).did("x", number);
            entry.detail = Some("d".repeat(random.usize(..40).pow(3)));
            entry
        };
        let written: Vec<_> = (0..60).map(&mut entry).collect();
        log.append(&written).unwrap();
        let (mut found, mut before) = (Vec::new(), u64::MAX);
        while before > 0 {
            for (place, entry) in log.read_before(before, random.usize(1..9)).unwrap() {
                found.insert(0, entry);
                before = place;
            }
        }
        assert_eq!(found, written);
    }

    #[test]
    fn a_line_torn_at_any_byte_costs_no_other_entry() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("audit.jsonl");
        let log = AuditLog::new(path.clone());
        let [first, torn, last] = ["a", "b", "c"].map(|subject| Actor::hub(0).did("x", subject));
        let torn = json(&torn);
        for cut in 0..torn.len() {
            std::fs::write(&path, format!("{}\n{}", json(&first), &torn[..cut])).unwrap();
            log.append(std::slice::from_ref(&last)).unwrap();
            let [(place, found)] = log.read(0, 1).unwrap().try_into().unwrap();
            let [(_, next)] = log.read(place, 9).unwrap().try_into().unwrap();
            assert_eq!([&found, &next], [&first, &last]);
        }
    }
}
