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

/// Neither `json` nor `note` holds a tab or a line break.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Record<'a> {
    pub mark: Mark,
    pub index: usize,
    pub json: &'a [u8],
    /// What the job must know to resume, such as the links that a page had. It shares the item's
    /// line, so that a crash keeps both or neither.
    pub note: &'a [u8],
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
        }
    }

    pub const fn with_note(self, note: &'a [u8]) -> Record<'a> {
        Record { note, ..self }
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
        let (json, note) = match memchr::memchr(b'\t', payload) {
            Some(tab) if tab + 1 < payload.len() => (&payload[..tab], &payload[tab + 1..]),
            Some(_) => return None,
            None => (payload, &b""[..]),
        };
        (index < MAX_ITEMS).then_some(Record {
            mark,
            index,
            json,
            note,
        })
    }

    /// Gives the length of the line.
    pub(super) fn write(self, out: &mut impl Write) -> io::Result<usize> {
        let label = format!("{} {} ", self.mark.name(), self.index);
        let sum = checksum(&[label.as_bytes(), self.json, self.separator(), self.note]);
        let head = sum + &label;
        let tail = [self.separator(), self.note, b"\n"].concat();
        for part in [head.as_bytes(), self.json, &tail] {
            files::write_in_pieces(out, part)?;
        }
        Ok(head.len() + self.json.len() + tail.len())
    }

    pub(super) fn bytes_after_json(self) -> usize {
        self.separator().len() + self.note.len() + 1
    }

    fn separator(self) -> &'static [u8] {
        if self.note.is_empty() { b"" } else { b"\t" }
    }
}

fn checksum(parts: &[&[u8]]) -> String {
    let mut crc = flate2::Crc::new();
    for part in parts {
        crc.update(part);
    }
    format!("{:08x} ", crc.sum())
}
