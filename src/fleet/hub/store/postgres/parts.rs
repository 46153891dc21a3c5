//! Writes and reads job files and results in parts, so that neither is ever whole in memory.

use super::pool::{DatabaseSession, Pool};
use super::statement::{Row, Statement, without_sync};
use crate::fleet::hub::store::{Blob, Result, Upload};
use std::io::{self, Cursor, Read};
use std::sync::Arc;

const PART_BYTES: u64 = 256 * 1024;
/// The name of a job's file among its blobs. Each upload has a name of its own.
pub const INPUT: &str = "input";

pub fn write(
    id: &str,
    name: &str,
    source: &mut dyn Read,
    mut run: impl FnMut(Statement) -> Result<()>,
) -> Result<()> {
    let sql =
        "INSERT INTO si_agent_parts VALUES ($1, $2, $3::text::integer, $4) ON CONFLICT DO NOTHING";
    for part in 0u32.. {
        let mut data = Vec::new();
        if source.take(PART_BYTES).read_to_end(&mut data)? == 0 {
            break;
        }
        run(Statement::of(sql)
            .with(id)
            .with(name)
            .with(part)
            .with_bytes(data))?;
    }
    Ok(())
}

/// A blob that was found.
pub struct Stored {
    id: String,
    name: String,
    pub length: u64,
}

pub fn find(session: &mut DatabaseSession, id: &str, blob: Blob) -> Result<Option<Stored>> {
    let sql = "SELECT blob, sum(length(data))::text FROM si_agent_parts WHERE job = $1
        AND blob = coalesce(nullif($2, ''), (SELECT results FROM si_agent_jobs WHERE id = $1))
        GROUP BY blob";
    let name = match blob {
        Blob::Input => INPUT,
        Blob::Results => "",
    };
    let rows = session.run(&[Statement::of(sql).with(id).with(name)])?;
    Ok(rows.first().map(|row| Stored {
        id: id.into(),
        name: row.text(0),
        length: row.number(1),
    }))
}

impl Stored {
    pub fn reader(self, run: impl FnMut(Statement) -> Result<Vec<Row>>) -> impl Read {
        let length = self.length;
        let parts = Parts {
            blob: self,
            run,
            next: 0,
            part: Cursor::default(),
        };
        parts.take(length)
    }
}

struct Parts<F> {
    blob: Stored,
    run: F,
    next: u32,
    part: Cursor<Vec<u8>>,
}

impl<F: FnMut(Statement) -> Result<Vec<Row>>> Read for Parts<F> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.part.position() == self.part.get_ref().len() as u64 {
            let sql = "SELECT data FROM si_agent_parts
                WHERE job = $1 AND blob = $2 AND part = $3::text::integer";
            let select = Statement::of(sql).with(&self.blob.id).with(&self.blob.name);
            let rows = (self.run)(select.with(self.next)).map_err(io::Error::other)?;
            let row = rows.first().ok_or(io::ErrorKind::UnexpectedEof)?;
            self.part = Cursor::new(row.bytes(0).to_vec());
            self.next += 1;
        }
        self.part.read(buffer)
    }
}

pub struct Uploaded {
    pool: Arc<Pool>,
    id: String,
    name: String,
}

impl Uploaded {
    pub fn new(pool: &Arc<Pool>, id: &str, name: String) -> Uploaded {
        Uploaded {
            pool: pool.clone(),
            id: id.into(),
            name,
        }
    }
}

impl Upload for Uploaded {
    fn name(&self) -> &str {
        &self.name
    }
}

impl Drop for Uploaded {
    /// The lock waits out a commit whose answer was lost, and which may yet adopt it. What is left
    /// after a failure goes when the job gets its results.
    fn drop(&mut self) {
        let sql = "DELETE FROM si_agent_parts WHERE job = $1 AND blob = $2
            AND (SELECT results FROM si_agent_jobs WHERE id = $1 FOR SHARE) <> $2";
        let delete = Statement::of(sql).with(&self.id).with(&self.name);
        let statements = [without_sync(), delete];
        let _ = self
            .pool
            .session()
            .and_then(|mut session| session.run(&statements));
    }
}
