//! Where a job's results go, and in which format. A job that runs now and a job that has ended in a
//! queue both write through a [`Destination`]. The formats themselves are in `results::export`.

use super::out_file::OutFile;
use super::{Ending, Result, Verdict, Watch};
use crate::base::gaps::{Gap, GapKind};
use crate::home::Home;
use crate::home::files;
use crate::results::export::{Columns, Export, Format};
use crate::results::journal::Shape;
use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, IsTerminal, Read, Seek, Write};
use std::path::{Path, PathBuf};

const BUFFER_BYTES: usize = 64 * 1024;

type Stream = Box<dyn Write + Send>;

/// How results are to look.
pub struct Presentation {
    pub format: Format,
    /// A folder in which to save the items' content. The results then have its paths instead.
    pub files: Option<PathBuf>,
    /// Whether a CSV starts with a byte-order mark, by which Excel knows UTF-8.
    pub has_bom: bool,
}

pub struct Destination {
    presentation: Presentation,
    place: Place,
    /// On a terminal, control characters in a CSV cell are spelled out.
    is_terminal: bool,
    /// If it is there, it takes the items, and the place gets only what has changed.
    watch: Option<Watch>,
}

/// What has changed, and the state that takes it as told.
pub(super) struct News {
    /// A line for each change.
    pub lines: File,
    pub count: usize,
    pub columns: Columns,
    pub next_state: OutFile,
}

enum Place {
    Stream(Stream),
    /// The results gather in a scratch file, and go to the stream at the end.
    Deferred {
        scratch: File,
        stream: Stream,
    },
    File(OutFile),
}

impl Destination {
    pub fn stream(stream: Stream, is_terminal: bool, presentation: Presentation) -> Destination {
        Destination {
            presentation,
            place: Place::Stream(stream),
            is_terminal,
            watch: None,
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
            watch: None,
        })
    }

    /// A file that only whole results replace.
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
        Ok(Destination {
            presentation,
            place: Place::File(OutFile::create(path, File::options())?),
            is_terminal: false,
            watch: None,
        })
    }

    pub fn watched_by(self, watch: Option<Watch>) -> Destination {
        Destination { watch, ..self }
    }

    /// Whether the results are to replace a file.
    pub(super) fn is_file(&self) -> bool {
        matches!(self.place, Place::File(_))
    }

    /// Begins to write items. `columns` may cost a call to the hub, so it is called only for CSV.
    pub(super) fn export(
        &mut self,
        shape: Shape,
        columns: impl FnOnce() -> Result<Columns>,
    ) -> Result<Export<impl Write + Send>> {
        if let Some(watch) = &mut self.watch {
            return Ok(Export::ndjson(buffered(watch.items()), shape));
        }
        let mut out = self.place.writer();
        if self.presentation.has_bom {
            out.write_all("\u{feff}".as_bytes())?;
        }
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
        let Presentation { format, files, .. } = &self.presentation;
        if *format == Format::Json && files.is_none() && self.watch.is_none() {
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

    /// Makes the results final. Unless they are whole, a file stays as it was. `is_part` says that the job
    /// has left pages out on purpose.
    pub(super) fn close(
        mut self,
        ending: Ending,
        gaps: Vec<Gap>,
        is_part: bool,
        warnings: &[String],
    ) -> Result<Verdict> {
        let has_run_to_its_end = matches!(ending, Ending::Whole | Ending::Incomplete(_))
            && gaps.iter().all(|gap| gap.kind != GapKind::Stopped);
        let renews_state = has_run_to_its_end && (ending == Ending::Whole || !self.is_file());
        let mut next_state = None;
        if let Some(watch) = self.watch.take() {
            // No later run would mend or delete a file of which the state knows nothing.
            let folder = self.presentation.files.take().filter(|_| renews_state);
            let is_part = is_part || ending != Ending::Whole;
            let news = watch.compare(&gaps, is_part, warnings, folder.as_deref())?;
            next_state = Some(self.write_news(news)?);
        }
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
            Place::File(out) if ending == Ending::Whole => out.commit()?,
            Place::File(out) => set_aside = Some(out.set_aside()?),
        }
        // This comes last, so a crash may repeat news, and never loses any.
        if let Some(state) = next_state.filter(|_| renews_state) {
            state.draft.commit()?;
        }
        Ok(Verdict {
            ending,
            gaps,
            set_aside,
        })
    }

    /// Without any, a stream gets not even a header, so that cron mails nothing.
    fn write_news(&mut self, news: News) -> Result<OutFile> {
        if news.count > 0 || self.is_file() {
            let mut export = self.export(Shape::List, || Ok(news.columns))?;
            for line in BufReader::new(news.lines).split(b'\n') {
                export.add(&line?)?;
            }
            export.finish()?;
        }
        Ok(news.next_state)
    }
}

impl Place {
    fn writer(&mut self) -> BufWriter<&mut (dyn Write + Send)> {
        buffered(match self {
            Place::Stream(stream) => stream,
            Place::Deferred { scratch, .. } => scratch,
            Place::File(out) => &mut out.draft.file,
        })
    }
}

fn buffered(out: &mut (dyn Write + Send)) -> BufWriter<&mut (dyn Write + Send)> {
    BufWriter::with_capacity(BUFFER_BYTES, out)
}
