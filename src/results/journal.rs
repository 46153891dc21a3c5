//! A job's results on disk, an item at a time, in whatever order they finish. A journal does not
//! know how many items its job has, so a job may grow as it runs.
//!
//! Each record is a line, `CHECKSUM KIND INDEX JSON`, perhaps followed by a note and by findings, each
//! after a tab. It is synced before the next is written. So only the last line can be torn, and a bad
//! line with anything after it is damage.

mod record;
mod results;

pub use record::{Mark, Record};
pub use results::{ResultsReader, Shape};

use crate::base::Halt;
use crate::home::files;
use std::fmt;
use std::fs::File;
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::Path;

const READ_BUFFER_BYTES: usize = 64 * 1024;

#[derive(Debug)]
pub enum Error {
    /// There is no journal where one must be.
    Missing,
    /// A record that is not the last fails its checksum.
    Damaged {
        at_byte: u64,
    },
    /// A record passes its checksum, and is not the JSON that it should be.
    Unreadable(serde_json::Error),
    Incomplete {
        found: usize,
        expected: usize,
    },
    /// The machine's trouble; the journal itself may be sound.
    Io(io::Error),
}

/// Where a journal's items stand.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ItemIndex {
    /// By index. An item that has not finished has an empty range.
    places: Vec<Range<u64>>,
    /// The length of the whole records.
    length: u64,
}

pub struct Journal {
    file: File,
    item_index: ItemIndex,
    durable: bool,
}

impl Journal {
    /// Opens or creates a journal to go on with, dropping a torn last record.
    pub fn resume(path: &Path) -> Result<Journal, Error> {
        let mut options = files::private();
        options.read(true).write(true).create(true).truncate(false);
        let journal = Journal::over(options.open(path).map_err(files::about(path))?)?;
        let length = journal.item_index.length;
        journal.file.set_len(length).map_err(files::about(path))?;
        if let Some(folder) = path.parent() {
            files::sync_folder(folder)?;
        }
        Ok(journal)
    }

    /// Opens a journal only to read it.
    pub fn open(path: &Path) -> Result<Journal, Error> {
        let file = files::if_present(File::open(path)).map_err(files::about(path))?;
        Journal::over(file.ok_or(Error::Missing)?)
    }

    /// A journal in an empty file that need not survive a crash.
    pub fn scratch(file: File) -> Journal {
        Journal {
            file,
            item_index: ItemIndex::default(),
            durable: false,
        }
    }

    fn over(file: File) -> Result<Journal, Error> {
        let reader = BufReader::with_capacity(READ_BUFFER_BYTES, &file);
        Ok(Journal {
            item_index: ItemIndex::read(reader, &mut |_| {})?,
            file,
            durable: true,
        })
    }

    /// Shows every record to `visit`, oldest first.
    pub fn replay(&self, visit: &mut dyn FnMut(Record)) -> Result<(), Error> {
        (&self.file).rewind()?;
        let reader = BufReader::with_capacity(READ_BUFFER_BYTES, &self.file);
        ItemIndex::read(reader, visit).map(drop)
    }

    pub fn append(&mut self, record: Record) -> io::Result<()> {
        let written = self.write_at_end(record);
        if written.is_err() {
            // What a full disk let through must not stand before another thread's record.
            let _ = self.file.set_len(self.item_index.length);
        }
        self.item_index.add(record, written?);
        Ok(())
    }

    fn write_at_end(&mut self, record: Record) -> io::Result<usize> {
        self.file.seek(SeekFrom::Start(self.item_index.length))?;
        let line_bytes = record.write(&mut self.file)?;
        if self.durable {
            self.file.sync_data()?;
        }
        Ok(line_bytes)
    }

    /// A finished item's JSON.
    pub fn item(&self, index: usize) -> io::Result<Option<Vec<u8>>> {
        let Some(place) = self.item_index.place(index) else {
            return Ok(None);
        };
        let mut json = vec![0; (place.end - place.start) as usize];
        (&self.file).seek(SeekFrom::Start(place.start))?;
        (&self.file).read_exact(&mut json)?;
        Ok(Some(json))
    }

    /// The results of a job that ended with `items` items, and their length.
    pub fn into_results(self, shape: Shape, items: usize) -> Result<(ResultsReader, u64), Error> {
        let places = self.item_index.places;
        let found = places.iter().filter(|place| !place.is_empty()).count();
        if found != items || places.len() != items {
            return Err(Error::Incomplete {
                found,
                expected: items,
            });
        }
        let document = ResultsReader::new(self.file, shape, places);
        let length = document.length();
        Ok((document, length))
    }
}

impl ItemIndex {
    pub fn read(mut file: impl BufRead, visit: &mut dyn FnMut(Record)) -> Result<ItemIndex, Error> {
        let mut item_index = ItemIndex::default();
        let mut line = Vec::new();
        while file.read_until(b'\n', &mut line)? > 0 {
            match Record::parse(&line) {
                Some(record) => {
                    item_index.add(record, line.len());
                    visit(record);
                }
                None if file.fill_buf()?.is_empty() => break,
                None => {
                    let at_byte = item_index.length;
                    return Err(Error::Damaged { at_byte });
                }
            }
            line.clear();
        }
        Ok(item_index)
    }

    pub fn place(&self, index: usize) -> Option<&Range<u64>> {
        self.places.get(index).filter(|place| !place.is_empty())
    }

    fn add(&mut self, record: Record, line_bytes: usize) {
        self.length += line_bytes as u64;
        if !record.mark.is_item() {
            return;
        }
        if self.places.len() <= record.index {
            self.places.resize(record.index + 1, 0..0);
        }
        let end = self.length - record.bytes_after_json() as u64;
        self.places[record.index] = end - record.json.len() as u64..end;
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Error::Missing => f.write_str("the job's journal is missing"),
            Error::Damaged { at_byte } => {
                write!(f, "the job's journal is damaged at byte {at_byte}")
            }
            Error::Unreadable(why) => write!(f, "the job's journal is damaged: {why}"),
            Error::Incomplete { found, expected } => {
                write!(f, "the job's journal has {found} of {expected} items")
            }
            Error::Io(error) => error.fmt(f),
        }
    }
}

impl std::error::Error for Error {}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Error {
        Error::Io(error)
    }
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Error {
        Error::Unreadable(error)
    }
}

/// For callers that only pass the error on.
impl From<Error> for io::Error {
    fn from(error: Error) -> io::Error {
        match error {
            Error::Io(error) => error,
            damage => io::Error::new(ErrorKind::InvalidData, damage),
        }
    }
}

impl From<Error> for Halt {
    fn from(error: Error) -> Halt {
        match error {
            Error::Io(error) => Halt::Machine(error),
            damage => Halt::Failed(damage.into()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const RECORDS: [Record; 5] = [
        Record::new(Mark::Finished, 2, b"\"c\""),
        Record::new(Mark::Sending, 0, b""),
        Record::new(Mark::Failed, 0, b"{\"a\": 1}").with_note(b"[\"found\"]"),
        Record::new(Mark::Note, 0, b"").with_note(b"[]"),
        Record::new(Mark::Finished, 1, b"2"),
    ];

    /// A journal's bytes, and its index after each record.
    fn written(path: &Path) -> (Vec<u8>, Vec<ItemIndex>) {
        let mut journal = Journal::resume(path).unwrap();
        let mut ledgers = vec![ItemIndex::default()];
        for record in RECORDS {
            journal.append(record).unwrap();
            ledgers.push(journal.item_index.clone());
        }
        (std::fs::read(path).unwrap(), ledgers)
    }

    #[test]
    fn cut_off_at_any_byte_it_resumes_after_its_last_whole_record() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("journal");
        let (bytes, ledgers) = written(&path);
        for (cut, zeros) in (0..=bytes.len()).flat_map(|cut| [(cut, 0), (cut, 40)]) {
            std::fs::write(&path, [&bytes[..cut], &vec![0; zeros]].concat()).unwrap();
            let mut journal = Journal::resume(&path).unwrap();
            journal.durable = false;
            let is_whole = |item_index: &ItemIndex| item_index.length <= cut as u64;
            let whole = ledgers.iter().rposition(is_whole).unwrap();
            assert_eq!(journal.item_index, ledgers[whole], "cut at {cut}");

            let mut expected = RECORDS[..whole].iter().copied();
            let mut compare = |record: Record| assert_eq!(Some(record), expected.next());
            journal.replay(&mut compare).unwrap();
            assert_eq!(expected.next(), None);

            for &record in &RECORDS[whole..] {
                journal.append(record).unwrap();
            }
            let reopened = Journal::open(&path).unwrap();
            let (results, length) = reopened.into_results(Shape::List, 3).unwrap();
            let text = io::read_to_string(results).unwrap();
            assert_eq!(text, "[\n{\"a\": 1},\n2,\n\"c\"\n]\n");
            assert_eq!(length, text.len() as u64);
        }
    }

    #[test]
    fn damage_before_the_last_records_is_never_taken_for_a_torn_end() {
        let folder = tempfile::tempdir().unwrap();
        let (bytes, ledgers) = written(&folder.path().join("journal"));
        for at in 0..ledgers[4].length as usize - 1 {
            let mut damaged = bytes.clone();
            damaged[at] ^= 1;
            let read = ItemIndex::read(&damaged[..], &mut |_| {});
            assert!(matches!(read, Err(Error::Damaged { .. })), "byte {at}");
        }
    }

    #[test]
    fn results_with_an_item_missing_are_refused() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("journal");
        written(&path);
        let results = Journal::open(&path).unwrap().into_results(Shape::List, 4);
        assert!(matches!(results, Err(Error::Incomplete { found: 3, .. })));
    }
}
