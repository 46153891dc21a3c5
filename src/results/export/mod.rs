//! A job's items as JSON, NDJSON or CSV, with their content perhaps saved as files. Items pass
//! through one at a time, whether they come from a running job or from stored results.

mod all_columns;
mod csv;
mod front_matter;
mod names;
mod saving;

pub use all_columns::AllColumns;
pub use csv::Columns;
pub use front_matter::markdown_file;
pub use saving::Saver;

use crate::home::files;
use crate::results::journal::Shape;
use serde::de::{self, Deserializer, SeqAccess, Visitor};
use serde_json::value::RawValue;
use std::fmt;
use std::fs::File;
use std::io::{self, BufReader, Read, Write};
use std::path::Path;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Json,
    Ndjson,
    Csv,
}

pub struct Export<W> {
    out: W,
    shape: Shape,
    writer: Writer,
    saver: Option<saving::Saver>,
    items: usize,
}

enum Writer {
    Json,
    Ndjson,
    Csv(csv::Table),
}

impl Format {
    pub const ALL: [Format; 3] = [Self::Json, Self::Ndjson, Self::Csv];

    pub fn name(self) -> &'static str {
        match self {
            Self::Json => "json",
            Self::Ndjson => "ndjson",
            Self::Csv => "csv",
        }
    }
}

impl<W: Write> Export<W> {
    pub fn json(out: W, shape: Shape) -> Export<W> {
        Export {
            out,
            shape,
            writer: Writer::Json,
            saver: None,
            items: 0,
        }
    }

    pub fn ndjson(out: W, shape: Shape) -> Export<W> {
        Export {
            writer: Writer::Ndjson,
            ..Export::json(out, shape)
        }
    }

    /// For a terminal, control characters in a cell are spelled out.
    pub fn csv(out: W, shape: Shape, columns: Columns, is_for_terminal: bool) -> Export<W> {
        let table = csv::Table::new(columns, is_for_terminal);
        Export {
            writer: Writer::Csv(table),
            ..Export::json(out, shape)
        }
    }

    /// Writes each item's content under `folder`, and puts its path in the content's place.
    pub fn saving_files_in(mut self, folder: &Path) -> io::Result<Export<W>> {
        self.saver = Some(saving::Saver::new(folder)?);
        if let Writer::Csv(table) = &mut self.writer {
            table.add_path_column();
        }
        Ok(self)
    }

    /// For a job that is still running. A CSV whose header depends on all the rows waits in a file.
    pub fn spooling_in(
        mut self,
        scratch: impl FnOnce() -> io::Result<File>,
    ) -> io::Result<Export<W>> {
        if let Writer::Csv(table) = &mut self.writer {
            table.spool_in(scratch)?;
        }
        Ok(self)
    }

    pub fn items(&self) -> usize {
        self.items
    }

    /// `json` is on one line.
    pub fn add(&mut self, json: &[u8]) -> io::Result<()> {
        let with_paths = match &mut self.saver {
            Some(saver) => Some(saver.save(as_text(json)?)?.0),
            None => None,
        };
        let json = with_paths.as_ref().map_or(json, String::as_bytes);
        match &mut self.writer {
            Writer::Json => {
                self.out
                    .write_all(self.shape.before(self.items).as_bytes())?;
                files::write_in_pieces(&mut self.out, json)?;
            }
            Writer::Ndjson => {
                files::write_in_pieces(&mut self.out, json)?;
                self.out.write_all(b"\n")?;
            }
            Writer::Csv(table) => table.add(&mut self.out, as_text(json)?)?,
        }
        self.items += 1;
        Ok(())
    }

    /// Adds every item of a results document.
    pub fn add_all(&mut self, results: impl Read) -> io::Result<()> {
        match self.shape {
            Shape::Single => self.add_raw(&serde_json::from_reader::<_, Box<RawValue>>(
                BufReader::new(results),
            )?),
            Shape::List => for_each_item(results, |item| self.add_raw(item)),
        }
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }

    /// Gives a warning if the format hides that some pages went wrong.
    pub fn finish(mut self) -> io::Result<Option<String>> {
        let mut warning = None;
        match &mut self.writer {
            Writer::Json => self.out.write_all(self.shape.end(self.items).as_bytes())?,
            Writer::Ndjson => {}
            Writer::Csv(table) => warning = table.finish(&mut self.out, self.items)?,
        }
        self.out.flush()?;
        Ok(warning)
    }

    /// A hub stores what its devices upload, however that is laid out.
    fn add_raw(&mut self, item: &RawValue) -> io::Result<()> {
        let json = item.get();
        match memchr::memchr2(b'\n', b'\r', json.as_bytes()) {
            None => self.add(json.as_bytes()),
            Some(_) => self.add(json.replace(['\n', '\r'], " ").as_bytes()),
        }
    }
}

fn as_text(json: &[u8]) -> io::Result<&str> {
    str::from_utf8(json).map_err(|why| io::Error::new(io::ErrorKind::InvalidData, why))
}

/// Shows each item of a results document that is a list.
fn for_each_item(
    results: impl Read,
    mut visit: impl FnMut(&RawValue) -> io::Result<()>,
) -> io::Result<()> {
    let mut reader =
        serde_json::Deserializer::from_reader(BufReader::with_capacity(64 * 1024, results));
    let mut failure = None;
    let read = reader.deserialize_seq(EachItem {
        visit: &mut visit,
        failure: &mut failure,
    });
    failure.map_or(Ok(()), Err)?;
    read?;
    Ok(reader.end()?)
}

struct EachItem<'a> {
    visit: &'a mut dyn FnMut(&RawValue) -> io::Result<()>,
    /// Kept apart, so that a closed pipe or a full disk does not read as bad JSON.
    failure: &'a mut Option<io::Error>,
}

impl<'de> Visitor<'de> for EachItem<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list of results")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        while let Some(item) = items.next_element::<Box<RawValue>>()? {
            if let Err(error) = (self.visit)(&item) {
                *self.failure = Some(error);
                return Err(de::Error::custom("the output failed"));
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn results_that_are_cut_off_are_an_error_in_every_format() {
        let convert = |results: &str| {
            let mut out = Vec::new();
            let mut export = Export::ndjson(&mut out, Shape::List);
            export.add_all(results.as_bytes())?;
            export.finish()?;
            io::Result::Ok(String::from_utf8(out).unwrap())
        };
        assert_eq!(
            convert("[\n{\"a\":\n1.10},\n{}\n]\n").unwrap(),
            "{\"a\": 1.10}\n{}\n"
        );
        assert_eq!(convert("[]").unwrap(), "");
        assert!(convert("[\n{},\n{}").is_err());
    }
}
