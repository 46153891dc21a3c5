//! `--format` and `--files`, for every command that prints results.

use super::{Args, Flag, Result};
use crate::base::json_input::choose;
use crate::results::export::{Columns, Export, Format};
use crate::results::journal::Shape;
use std::io::Write;
use std::path::PathBuf;

pub const FORMAT: Flag = Flag {
    name: "format",
    value: "FORMAT",
    help: "json (the default), ndjson or csv",
};
pub const FILES: Flag = Flag {
    name: "files",
    value: "DIR",
    help: "Save files, Markdown, base64 bodies and screenshots there, and print their paths",
};

pub struct Presentation {
    pub format: Format,
    pub files: Option<PathBuf>,
}

impl Presentation {
    pub fn of(args: &Args) -> Result<Presentation> {
        let format = args.parsed("format", |text| {
            choose(text, &Format::ALL, Format::name).map_err(|why| why.0)
        })?;
        Ok(Presentation {
            format: format.unwrap_or(Format::Json),
            files: args.path("files").map(PathBuf::from),
        })
    }

    /// `columns` is asked only for CSV.
    pub fn export<W: Write>(
        &self,
        out: W,
        shape: Shape,
        columns: impl FnOnce() -> Result<Columns>,
        is_for_terminal: bool,
    ) -> Result<Export<W>> {
        let export = match self.format {
            Format::Json => Export::json(out, shape),
            Format::Ndjson => Export::ndjson(out, shape),
            Format::Csv => Export::csv(out, shape, columns()?, is_for_terminal),
        };
        Ok(match &self.files {
            Some(folder) => export.saving_files_in(folder)?,
            None => export,
        })
    }
}
