//! The sink of `run`: puts items in order, and hands them to their format as they finish.

use super::Sink;
use crate::home::Home;
use crate::results::export::Export;
use crate::results::journal::{Journal, Record};
use std::io::{self, Write};

pub struct Output<W> {
    export: Export<W>,
    home: Home,
    /// Items that finished before an earlier one wait on disk, so that memory stays flat.
    early: Option<Journal>,
}

impl<W: Write> Output<W> {
    pub fn new(export: Export<W>, home: Home) -> io::Result<Output<W>> {
        Ok(Output {
            export: export.spooling_in(|| home.scratch_file())?,
            home,
            early: None,
        })
    }

    pub fn finish(self) -> io::Result<()> {
        if let Some(warning) = self.export.finish()? {
            log::warn!("{warning}");
        }
        Ok(())
    }
}

impl<W: Write + Send> Sink for Output<W> {
    fn append(&mut self, record: Record) -> io::Result<()> {
        if !record.mark.is_item() {
            return Ok(());
        }
        if record.index != self.export.items() {
            let early = match &mut self.early {
                Some(early) => early,
                none => none.insert(Journal::scratch(self.home.scratch_file()?)),
            };
            return early.append(record);
        }
        self.export.add(record.json)?;
        while let Some(early) = &self.early
            && let Some(item) = early.item(self.export.items())?
        {
            self.export.add(&item)?;
        }
        self.export.flush()
    }
}
