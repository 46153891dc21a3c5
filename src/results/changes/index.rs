//! Where the pages and rows of a file stand, each with digests of its key and of its values.

use ring::digest::{Context, SHA256};
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek};

/// Of pages, and of rows. This bounds the state file, and the memory of a comparison.
pub const MAX_RECORDS: usize = 5_000_000;

pub type Digest = [u8; 16];

pub struct Index {
    pub lines: Lines,
    pub pages: Vec<Record>,
    pub rows: Vec<Record>,
}

pub struct Record {
    pub key: Digest,
    pub value: Digest,
    pub span: Span,
}

/// A place in a file, in bytes.
#[derive(Clone, Copy, Default)]
pub struct Span {
    pub start: u64,
    pub length: u64,
}

/// A file of lines, which is read once from its start, and then by spans.
pub struct Lines {
    reader: BufReader<File>,
    position: u64,
}

impl Index {
    pub fn empty(lines: Lines) -> Index {
        Index {
            lines,
            pages: Vec::new(),
            rows: Vec::new(),
        }
    }
}

impl Lines {
    pub fn new(mut file: File) -> io::Result<Lines> {
        file.rewind()?;
        Ok(Lines {
            reader: BufReader::new(file),
            position: 0,
        })
    }

    /// The next line without its break, or `None` at the end. One that is longer than `most` is cut.
    pub fn next_within(&mut self, most: u64) -> io::Result<Option<(Span, String)>> {
        let mut line = String::new();
        let read = self.reader.by_ref().take(most).read_line(&mut line)?;
        let start = self.position;
        self.position += read as u64;
        line.truncate(line.trim_end_matches(['\r', '\n']).len());
        let length = line.len() as u64;
        Ok((read > 0).then_some((Span { start, length }, line)))
    }

    /// Spans that follow one another come from the buffer.
    pub fn read(&mut self, span: Span) -> io::Result<String> {
        self.reader
            .seek_relative(span.start as i64 - self.position as i64)?;
        let mut text = vec![0; span.length as usize];
        self.reader.read_exact(&mut text)?;
        self.position = span.start + span.length;
        String::from_utf8(text).map_err(io::Error::other)
    }
}

/// Refuses a record beyond the limit.
pub fn add(records: &mut Vec<Record>, record: Record) -> io::Result<()> {
    check_count(records.len() + 1)?;
    records.push(record);
    Ok(())
}

pub fn check_count(count: usize) -> io::Result<()> {
    match count <= MAX_RECORDS {
        true => Ok(()),
        false => Err(io::Error::other(
            "--changes takes at most 5,000,000 rows or pages; split the job",
        )),
    }
}

/// No two lists of texts share one.
pub fn digest<'a>(texts: impl IntoIterator<Item = &'a str>) -> Digest {
    let mut context = Context::new(&SHA256);
    for text in texts {
        context.update(&(text.len() as u64).to_le_bytes());
        context.update(text.as_bytes());
    }
    context
        .finish()
        .as_ref()
        .first_chunk()
        .copied()
        .unwrap_or_default()
}
