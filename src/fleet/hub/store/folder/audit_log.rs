//! A folder's audit log: a file that only grows, with an entry on each line.

use crate::base::cancel::lock;
use crate::fleet::hub::audit::AuditEntry;
use crate::fleet::hub::store::AuditQuery;
use crate::fleet::hub::store::change::json;
use crate::home::files::{self, Lock};
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::path::PathBuf;
use std::sync::Mutex;

const FIRST_WINDOW_BYTES: u64 = 16 * 1024;
/// A search reads ever larger windows up to this, and only a longer line needs more.
const LARGE_WINDOW_BYTES: u64 = 1024 * 1024;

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
        let length = file.metadata()?.len();
        if length == 0 {
            self.path.parent().map_or(Ok(()), files::sync_folder)?;
        } else if last_byte(&mut file)? != b'\n' {
            // A crash tore the last line. It was never acknowledged, and readers skip it.
            file.write_all(b"\n")?;
        }
        if let Err(error) = file.write_all(lines.as_bytes()) {
            // The change is refused, so the lines that did fit must not tell of it.
            let _ = files::private()
                .write(true)
                .open(&self.path)
                .and_then(|it| it.set_len(length));
            return Err(error);
        }
        Ok(file)
    }

    pub fn length(&self) -> io::Result<u64> {
        let facts = files::if_present(self.path.metadata()).map_err(files::about(&self.path))?;
        Ok(facts.map_or(0, |facts| facts.len()))
    }

    /// The entries that are asked for, each with a place, which is a byte's offset.
    pub fn read(&self, query: &AuditQuery) -> io::Result<Vec<(u64, AuditEntry)>> {
        match query.newest_first {
            true => self.read_backward(query),
            false => self.read_forward(query),
        }
    }

    /// Each entry comes with the place at which it ends.
    fn read_forward(&self, query: &AuditQuery) -> io::Result<Vec<(u64, AuditEntry)>> {
        let after = query.after.unwrap_or(0);
        let mut entries = Vec::new();
        if after >= self.length()? {
            return Ok(entries);
        }
        let mut file = BufReader::new(File::open(&self.path).map_err(files::about(&self.path))?);
        let mut place = file.seek(SeekFrom::Start(after))?;
        let mut line = Vec::new();
        while entries.len() < query.limit {
            line.clear();
            place += file.read_until(b'\n', &mut line)? as u64;
            if !line.ends_with(b"\n") {
                break;
            }
            match serde_json::from_slice(&line) {
                Ok(entry) if query.admits(&entry) => entries.push((place, entry)),
                Ok(_) => {}
                Err(_) => log::warn!(
                    "{} has a broken line before byte {place}",
                    self.path.display()
                ),
            }
        }
        Ok(entries)
    }

    /// Each entry comes with the place at which it begins.
    fn read_backward(&self, query: &AuditQuery) -> io::Result<Vec<(u64, AuditEntry)>> {
        let mut entries = Vec::new();
        let mut end = query.after.unwrap_or(u64::MAX).min(self.length()?);
        let mut window_bytes = FIRST_WINDOW_BYTES;
        while end > 0 && entries.len() < query.limit {
            let end_of_window = end;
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
                let entry = entry.filter(|entry| query.admits(entry));
                entries.extend(entry.map(|entry| (begins_at, entry)));
            }
            if window_bytes < LARGE_WINDOW_BYTES || end == end_of_window {
                window_bytes *= 2;
            }
        }
        entries.truncate(query.limit);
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
            let query = AuditQuery {
                after: Some(before),
                newest_first: true,
                ..AuditQuery::first(random.usize(1..9))
            };
            for (place, entry) in log.read(&query).unwrap() {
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
            let [(place, found)] = log.read(&AuditQuery::first(1)).unwrap().try_into().unwrap();
            let rest = AuditQuery {
                after: Some(place),
                ..AuditQuery::first(9)
            };
            let [(_, next)] = log.read(&rest).unwrap().try_into().unwrap();
            assert_eq!([&found, &next], [&first, &last]);
        }
    }
}
