//! One line of a journal.

use crate::home::files;
use crate::job::MAX_ITEMS;
use std::io::{self, Write};

/// What a record says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mark {
    /// The item's POST, or a page's steps, are about to go out.
    Sending,
    Finished,
    /// The item finished with an error.
    Failed,
    /// There is no item, only a note.
    Note,
    /// The JSON is a warning's text.
    Warning,
}

/// None of its parts holds a tab or a line break.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Record<'a> {
    pub mark: Mark,
    pub index: usize,
    pub json: &'a [u8],
    /// What the job must know to resume, such as the links that a page had. It shares the item's
    /// line, so that a crash keeps both or neither.
    pub note: &'a [u8],
    /// What the item or the note means for the job's gaps. A home of format 2 has none.
    pub findings: &'a [u8],
}

impl Mark {
    const ALL: [Mark; 5] = [
        Self::Sending,
        Self::Finished,
        Self::Failed,
        Self::Note,
        Self::Warning,
    ];

    pub fn is_item(self) -> bool {
        matches!(self, Mark::Finished | Mark::Failed)
    }

    fn name(self) -> &'static str {
        match self {
            Mark::Sending => "post",
            Mark::Finished => "item",
            Mark::Failed => "fail",
            Mark::Note => "note",
            Mark::Warning => "warn",
        }
    }
}

impl<'a> Record<'a> {
    pub const fn new(mark: Mark, index: usize, json: &'a [u8]) -> Record<'a> {
        Record {
            mark,
            index,
            json,
            note: b"",
            findings: b"",
        }
    }

    pub const fn with_note(self, note: &'a [u8]) -> Record<'a> {
        Record { note, ..self }
    }

    pub const fn with_findings(self, findings: &'a [u8]) -> Record<'a> {
        Record { findings, ..self }
    }

    pub(super) fn parse(line: &'a [u8]) -> Option<Record<'a>> {
        let (sum, rest) = line.strip_suffix(b"\n")?.split_at_checked(9)?;
        if sum != checksum(&[rest]).as_bytes() {
            return None;
        }
        let mut words = rest.splitn(3, |&byte| byte == b' ');
        let kind = words.next()?;
        let mark = Mark::ALL
            .into_iter()
            .find(|mark| mark.name().as_bytes() == kind)?;
        let index = std::str::from_utf8(words.next()?).ok()?.parse().ok()?;
        let payload = words.next()?;
        let (json, after_json) = split_at_tab(payload);
        let (note, findings) = split_at_tab(after_json);
        // A part that is empty and last is written without its tab.
        if payload.ends_with(b"\t") {
            return None;
        }
        (index < MAX_ITEMS).then_some(Record {
            mark,
            index,
            json,
            note,
            findings,
        })
    }

    /// Gives the length of the line.
    pub(super) fn write(self, out: &mut impl Write) -> io::Result<usize> {
        let label = format!("{} {} ", self.mark.name(), self.index);
        let mut tail = self.after_json();
        let head = checksum(&[label.as_bytes(), self.json, &tail]) + &label;
        tail.push(b'\n');
        for part in [head.as_bytes(), self.json, &tail] {
            files::write_in_pieces(out, part)?;
        }
        Ok(head.len() + self.json.len() + tail.len())
    }

    pub(super) fn bytes_after_json(self) -> usize {
        self.after_json().len() + 1
    }

    /// The note and the findings, each after a tab.
    fn after_json(self) -> Vec<u8> {
        match (self.note, self.findings) {
            ([], []) => Vec::new(),
            (note, []) => [b"\t", note].concat(),
            (note, findings) => [b"\t", note, b"\t", findings].concat(),
        }
    }
}

/// What stands before the first tab, and what after it.
fn split_at_tab(bytes: &[u8]) -> (&[u8], &[u8]) {
    match memchr::memchr(b'\t', bytes) {
        Some(tab) => (&bytes[..tab], &bytes[tab + 1..]),
        None => (bytes, b""),
    }
}

fn checksum(parts: &[&[u8]]) -> String {
    let mut crc = flate2::Crc::new();
    for part in parts {
        crc.update(part);
    }
    format!("{:08x} ", crc.sum())
}
