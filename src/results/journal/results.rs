//! A journal's items, joined into the results document.

use crate::job::Kind;
use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek, SeekFrom};
use std::ops::Range;

/// How items are joined.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    /// An array, with a line for each item.
    List,
    /// A command's one item alone.
    Single,
}

impl Shape {
    pub fn of(kind: Kind) -> Shape {
        if kind == Kind::Exec {
            Shape::Single
        } else {
            Shape::List
        }
    }

    pub fn before(self, index: usize) -> &'static str {
        match (self, index) {
            (Shape::Single, _) => "",
            (Shape::List, 0) => "[\n",
            (Shape::List, _) => ",\n",
        }
    }

    pub fn end(self, items: usize) -> &'static str {
        match (self, items) {
            (Shape::Single, _) => "\n",
            (Shape::List, 0) => "[]\n",
            (Shape::List, _) => "\n]\n",
        }
    }
}

/// Reads as the results document, straight from the journal's file.
pub struct ResultsReader {
    file: File,
    shape: Shape,
    /// What is still to be read of each item.
    places: Vec<Range<u64>>,
    index: usize,
    /// What is still to be read of the text before the item at `index`.
    punctuation: &'static [u8],
}

impl ResultsReader {
    pub(super) fn new(file: File, shape: Shape, places: Vec<Range<u64>>) -> ResultsReader {
        let mut document = ResultsReader {
            file,
            shape,
            places,
            index: 0,
            punctuation: b"",
        };
        document.punctuation = document.punctuation_at(0);
        document
    }

    /// Before anything is read.
    pub(super) fn length(&self) -> u64 {
        let items: u64 = self
            .places
            .iter()
            .map(|place| place.end - place.start)
            .sum();
        let between = (0..=self.places.len()).map(|index| self.punctuation_at(index).len());
        items + between.sum::<usize>() as u64
    }

    fn punctuation_at(&self, index: usize) -> &'static [u8] {
        if index < self.places.len() {
            self.shape.before(index).as_bytes()
        } else {
            self.shape.end(index).as_bytes()
        }
    }
}

impl Read for ResultsReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if !self.punctuation.is_empty() || buffer.is_empty() {
            return self.punctuation.read(buffer);
        }
        let Some(place) = self.places.get_mut(self.index) else {
            return Ok(0);
        };
        self.file.seek(SeekFrom::Start(place.start))?;
        let amount = (&self.file).take(place.end - place.start).read(buffer)?;
        if amount == 0 {
            return Err(ErrorKind::UnexpectedEof.into());
        }
        place.start += amount as u64;
        if place.is_empty() {
            self.index += 1;
            self.punctuation = self.punctuation_at(self.index);
        }
        Ok(amount)
    }
}
