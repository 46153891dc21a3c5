//! Where a job's results go, and in which format. A job that runs now and a job that has ended in a
//! queue both write through a [`Destination`]. The formats themselves are in `results::export`.

use super::Result;
use crate::home::Home;
use crate::home::files::{self, Draft};
use crate::results::export::{Columns, Export, Format};
use crate::results::journal::Shape;
use std::fs::{self, File};
use std::io::{self, BufWriter, IsTerminal, Read, Seek, Write};
use std::path::{Path, PathBuf};

const BUFFER_BYTES: usize = 64 * 1024;

type Stream = Box<dyn Write + Send>;

/// How results are to look.
pub struct Presentation {
    pub format: Format,
    /// A folder in which to save the items' content. The results then have its paths instead.
    pub files: Option<PathBuf>,
}

pub struct Destination {
    presentation: Presentation,
    place: Place,
    /// On a terminal, control characters in a CSV cell are spelled out.
    is_terminal: bool,
}

enum Place {
    Stream(Stream),
    /// The results gather in a scratch file, and go to the stream at the end.
    Deferred {
        scratch: File,
        stream: Stream,
    },
    /// The results gather in a draft, which replaces the file at the end.
    File {
        draft: Draft,
        path: PathBuf,
    },
}

/// What the user must be told about results that have been written.
#[must_use]
pub struct Verdict {
    /// A sentence that says why the job does not count as a success, if it does not.
    pub failure: Option<String>,
    /// Where the results went, if they were not fit to replace the file that was asked for.
    pub set_aside: Option<PathBuf>,
}

impl Destination {
    pub fn stream(stream: Stream, is_terminal: bool, presentation: Presentation) -> Destination {
        Destination {
            presentation,
            place: Place::Stream(stream),
            is_terminal,
        }
    }

    /// A terminal that gets the results only once the job has ended.
    pub fn terminal_at_end(
        stream: Stream,
        home: &Home,
        presentation: Presentation,
    ) -> io::Result<Destination> {
        let scratch = home.scratch_file()?;
        Ok(Destination {
            presentation,
            place: Place::Deferred { scratch, stream },
            is_terminal: true,
        })
    }

    /// A file that appears whole or not at all.
    pub fn file(path: &Path, presentation: Presentation) -> io::Result<Destination> {
        // A rename would replace a device or a pipe instead of writing to it.
        if path.exists() && !path.is_file() {
            let opened = File::options().write(true).open(path);
            let device = opened.map_err(files::about(path))?;
            let is_terminal = device.is_terminal();
            return Ok(Destination::stream(
                Box::new(device),
                is_terminal,
                presentation,
            ));
        }
        // If the path is a link, the file behind it is the one to replace.
        let real_path = fs::canonicalize(path).unwrap_or(path.into());
        let draft = Draft::new(&real_path, File::options())?;
        // A private file stays private. Some file systems have no permissions to set.
        if let Ok(earlier) = path.metadata() {
            let _ = draft.file.set_permissions(earlier.permissions());
        }
        let path = path.into();
        Ok(Destination {
            presentation,
            place: Place::File { draft, path },
            is_terminal: false,
        })
    }

    /// Begins to write items. `columns` may cost a call to the hub, so it is called only for CSV.
    pub(super) fn export(
        &mut self,
        shape: Shape,
        columns: impl FnOnce() -> Result<Columns>,
    ) -> Result<Export<impl Write + Send>> {
        let out = self.place.writer();
        let export = match self.presentation.format {
            Format::Json => Export::json(out, shape),
            Format::Ndjson => Export::ndjson(out, shape),
            Format::Csv => Export::csv(out, shape, columns()?, self.is_terminal),
        };
        match &self.presentation.files {
            Some(folder) => Ok(export.saving_files_in(folder)?),
            None => Ok(export),
        }
    }

    /// Writes all the items of a stored results document.
    pub(super) fn copy(
        &mut self,
        mut document: impl Read,
        shape: Shape,
        columns: impl FnOnce() -> Result<Columns>,
    ) -> Result<()> {
        // The document is JSON already, so it need not be parsed.
        if self.presentation.format == Format::Json && self.presentation.files.is_none() {
            let mut out = self.place.writer();
            io::copy(&mut document, &mut out)?;
            return Ok(out.flush()?);
        }
        let mut export = self.export(shape, columns)?;
        export.add_all(document)?;
        if let Some(warning) = export.finish()? {
            log::warn!("{warning}");
        }
        Ok(())
    }

    /// Makes the results final. If the job has a `failure`, or was cut short, an existing file stays
    /// as it was, and the results go to `FILE.failed`.
    pub(super) fn close(self, failure: Option<String>, is_cut_short: bool) -> Result<Verdict> {
        let mut set_aside = None;
        match self.place {
            Place::Stream(_) => {}
            Place::Deferred {
                mut scratch,
                mut stream,
            } => {
                scratch.rewind()?;
                io::copy(&mut scratch, &mut stream)?;
                stream.flush()?;
            }
            Place::File { draft, path } if failure.is_some() || is_cut_short => {
                let mut name = path.into_os_string();
                name.push(".failed");
                draft.commit_as(name.as_ref())?;
                set_aside = Some(name.into());
            }
            Place::File { draft, .. } => draft.commit()?,
        }
        Ok(Verdict { failure, set_aside })
    }
}

impl Place {
    fn writer(&mut self) -> BufWriter<&mut (dyn Write + Send)> {
        let out: &mut (dyn Write + Send) = match self {
            Place::Stream(stream) => stream,
            Place::Deferred { scratch, .. } => scratch,
            Place::File { draft, .. } => &mut draft.file,
        };
        BufWriter::with_capacity(BUFFER_BYTES, out)
    }
}
