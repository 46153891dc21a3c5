//! The file of `export` and `import`, which is the same for both stores.
//!
//! It is gzip, whose checksum tells a cut or damaged file. Inside, each line is an [`ExportLine`] as JSON,
//! and a job's file or results follow their line byte for byte.

use super::audit::{self, Actor};
use super::store::{Archive, Error, Registry, Result, Table};
use crate::base::{clock, crypto};
use crate::fleet::queue::folder::is_id;
use crate::fleet::queue::{Event, Record};
use flate2::Compression;
use flate2::bufread::GzDecoder;
use flate2::write::GzEncoder;
use serde::{Deserialize, Serialize};
use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};

/// Version 2 only adds optional fields to version 1, so both are read alike. The new number keeps
/// 0.2.0 from importing a file and dropping those fields.
const VERSION: u32 = 2;
/// Far above the largest document, an allowlist of 100,000 entries.
const MAX_LINE_BYTES: u64 = 64 << 20;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
enum ExportLine {
    SiAgentExport {
        version: u32,
        at: String,
    },
    Document {
        table: Table,
        key: String,
        text: String,
    },
    Job {
        record: Box<Record>,
        bytes: u64,
    },
    Results {
        bytes: u64,
    },
    Audit(audit::AuditEntry),
    End,
}

/// What a file held.
#[derive(Debug, Default)]
pub struct Contents {
    pub exported_at: String,
    pub accounts: usize,
    pub jobs: usize,
    /// The open jobs that the import failed.
    pub failed_jobs: usize,
}

pub fn export(registry: &dyn Registry, out: impl Write) -> Result<Contents> {
    let mut writer = Writer {
        out: BufWriter::with_capacity(64 * 1024, GzEncoder::new(out, Compression::fast())),
        contents: Contents::default(),
    };
    let at = clock::iso(clock::now());
    writer.contents.exported_at = at.clone();
    writer.line(&ExportLine::SiAgentExport {
        version: VERSION,
        at,
    })?;
    registry.export(&mut writer)?;
    writer.line(&ExportLine::End)?;
    let encoder = writer
        .out
        .into_inner()
        .map_err(|error| error.into_error())?;
    encoder.finish()?.flush()?;
    Ok(writer.contents)
}

struct Writer<W> {
    out: W,
    contents: Contents,
}

impl<W: Write> Writer<W> {
    fn line(&mut self, line: &ExportLine) -> io::Result<()> {
        serde_json::to_writer(&mut self.out, line)?;
        self.out.write_all(b"\n")
    }

    fn blob(&mut self, blob: &mut dyn Read, length: u64) -> Result<()> {
        if io::copy(&mut blob.take(length), &mut self.out)? != length {
            return Err(Error::Disk(io::ErrorKind::UnexpectedEof.into()));
        }
        Ok(())
    }
}

impl<W: Write> Archive for Writer<W> {
    fn document(&mut self, table: Table, key: &str, text: &str) -> Result<()> {
        self.contents.accounts += usize::from(table == Table::Accounts);
        let (key, text) = (key.into(), text.into());
        Ok(self.line(&ExportLine::Document { table, key, text })?)
    }

    fn job(&mut self, record: &Record, input: &mut dyn Read, bytes: u64) -> Result<()> {
        self.contents.jobs += 1;
        let record = Box::new(record.clone());
        self.line(&ExportLine::Job { record, bytes })?;
        self.blob(input, bytes)
    }

    fn results(&mut self, _id: &str, results: &mut dyn Read, bytes: u64) -> Result<()> {
        self.line(&ExportLine::Results { bytes })?;
        self.blob(results, bytes)
    }

    fn audit(&mut self, entry: &audit::AuditEntry) -> Result<()> {
        Ok(self.line(&ExportLine::Audit(entry.clone()))?)
    }
}

/// Reads an export into an empty store. Unless `keep_open` is set, it fails the open jobs that are
/// not safe to repeat.
pub fn import(
    registry: &dyn Registry,
    actor: &Actor,
    file: impl Read,
    keep_open: bool,
) -> Result<Contents> {
    let mut reader = Reader {
        source: BufReader::new(Decompressor {
            decoder: GzDecoder::new(BufReader::new(file)),
            failure: None,
        }),
        actor,
        keep_open,
        contents: Contents::default(),
    };
    let imported = registry.import(&mut |archive| reader.copy_to(archive));
    // A store cannot tell a failure of what it reads from one of its own.
    if let Some(why) = reader.source.into_inner().failure {
        return Err(Error::BadBackup { why });
    }
    imported.map(|()| reader.contents)
}

struct Decompressor<R> {
    decoder: GzDecoder<BufReader<R>>,
    failure: Option<String>,
}

impl<R: Read> Read for Decompressor<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let outcome = self.decoder.read(buffer);
        outcome.inspect_err(|error| self.failure = Some(error.to_string()))
    }
}

struct Reader<'a, R> {
    source: BufReader<Decompressor<R>>,
    actor: &'a Actor,
    keep_open: bool,
    contents: Contents,
}

impl<R: Read> Reader<'_, R> {
    fn copy_to(&mut self, archive: &mut dyn Archive) -> Result<()> {
        match self.line()? {
            ExportLine::SiAgentExport {
                version: 1..=VERSION,
                at,
            } => self.contents.exported_at = at,
            ExportLine::SiAgentExport { version, .. } => {
                return Err(bad(format!("version {version}")));
            }
            _ => return Err(bad("it starts wrongly")),
        }
        let mut last_job = None;
        let mut failed = Vec::new();
        loop {
            match (self.line()?, last_job.take()) {
                // Keys and ids become paths in a folder, so they are checked first.
                (ExportLine::Document { table, key, text }, _) if crypto::is_hex(&key) => {
                    self.contents.accounts += usize::from(table == Table::Accounts);
                    archive.document(table, &key, &text)?;
                }
                (ExportLine::Job { mut record, bytes }, _) if is_id(&record.id) => {
                    let is_risky = !self.keep_open && !record.repeatable;
                    if is_risky && record.apply(Event::Restore, self.actor.now).is_ok() {
                        failed.push(record.id.clone());
                    }
                    archive.job(&record, &mut self.source.by_ref().take(bytes), bytes)?;
                    self.contents.jobs += 1;
                    last_job = Some(record.id);
                }
                (ExportLine::Results { bytes }, Some(id)) => {
                    archive.results(&id, &mut self.source.by_ref().take(bytes), bytes)?;
                }
                (ExportLine::Audit(entry), _) => archive.audit(&entry)?,
                (ExportLine::End, _) => break,
                _ => return Err(bad("a line is out of place")),
            }
        }
        // The gzip checksum is verified only by a read at the very end.
        let has_more = !self.source.fill_buf()?.is_empty();
        if has_more
            || !self
                .source
                .get_mut()
                .decoder
                .get_mut()
                .fill_buf()?
                .is_empty()
        {
            return Err(bad("there is more after its end"));
        }
        self.contents.failed_jobs = failed.len();
        for id in failed {
            let entry = self.actor.did("job.finish", id);
            archive.audit(&entry.with("failed: it was open in a backup"))?;
        }
        Ok(())
    }

    fn line(&mut self) -> Result<ExportLine> {
        let mut line = Vec::new();
        self.source
            .by_ref()
            .take(MAX_LINE_BYTES)
            .read_until(b'\n', &mut line)?;
        // The parser's message is left out, as it could quote a job.
        serde_json::from_slice(&line).map_err(|_| bad("a line cannot be read"))
    }
}

fn bad(why: impl Into<String>) -> Error {
    Error::BadBackup { why: why.into() }
}
