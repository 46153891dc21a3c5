//! The store that several hubs can share. A commit is a transaction, `NOTIFY` wakes the polls of
//! every hub, and the database's clock times the leases.

mod archive;
mod certificate;
mod connection;
mod parts;
mod pool;
mod reads;
mod schema;
mod sign_in;
mod statement;
mod target;
mod tls;
mod writes;

pub use target::{Target, UrlError};

use super::change::json;
use super::{
    Archive, AuditQuery, Blob, Change, Count, Endings, JobWrite, OnNotice, Query, Registry, Result,
};
use super::{Purpose, Store, Table, Upload};
use crate::base::crypto;
use crate::fleet::hub::audit;
use crate::fleet::queue::{Record, Snapshot};
use crate::net::tls::Trust;
use pool::Pool;
use statement::{Statement, without_sync};
use std::io::Read;
use std::sync::Arc;
use writes::Transaction;

pub struct Postgres {
    pool: Arc<Pool>,
}

impl Postgres {
    /// Connects, and sees to it that the tables are there and fit for the purpose.
    pub fn open(target: &Target, trust: &Trust, purpose: Purpose) -> Result<Postgres> {
        let pool = Arc::new(Pool::open(target, trust)?);
        schema::prepare(pool.session()?, target, purpose)?;
        Ok(Postgres { pool })
    }

    pub fn listen(&self, on_notice: OnNotice) -> Result<()> {
        let pool = self.pool.clone();
        std::thread::Builder::new().spawn(move || pool.listen(&on_notice))?;
        Ok(())
    }
}

impl Registry for Postgres {
    fn document(&self, table: Table, key: &str) -> Result<Option<String>> {
        let sql = "SELECT document FROM si_agent_documents WHERE shelf = $1 AND key = $2";
        let rows = self
            .pool
            .run(Statement::of(sql).with(table.name()).with(key))?;
        Ok(rows.first().map(|row| row.text(0)))
    }

    fn documents(&self, table: Table) -> Result<Vec<(String, String)>> {
        let sql = "SELECT key, document FROM si_agent_documents WHERE shelf = $1";
        let rows = self.pool.run(Statement::of(sql).with(table.name()))?;
        Ok(rows.iter().map(|row| (row.text(0), row.text(1))).collect())
    }

    fn audit(&self, query: &AuditQuery) -> Result<Vec<(u64, audit::AuditEntry)>> {
        let mut session = self.pool.session()?;
        // Writers wait only while the log's end is found, and not for a search through it.
        let end = session.run(&[writes::await_audit_writers(), reads::end_of_audit()])?;
        let end = end.first().map_or(0, |row| row.number(0));
        Ok(reads::entries(session.run(&[reads::audit(query, end)])?))
    }

    fn commit(&self, change: &Change) -> Result<()> {
        Store::commit(self, Vec::new(), change)
    }

    fn export(&self, archive: &mut dyn Archive) -> Result<()> {
        archive::export(&mut self.pool.session()?, archive)
    }

    fn import(&self, source: &mut dyn FnMut(&mut dyn Archive) -> Result<()>) -> Result<()> {
        archive::import(self.pool.session()?, source)?;
        if let Err(error) = self.pool.session().and_then(archive::settle) {
            log::warn!(
                "all is imported, but the hub may be slow until autovacuum has run: {error}"
            );
        }
        Ok(())
    }
}

impl Store for Postgres {
    fn registry(&self) -> &dyn Registry {
        self
    }

    fn jobs(&self, query: &Query) -> Result<Vec<Record>> {
        reads::records(&mut self.pool.session()?, &[reads::jobs(query)])
    }

    fn heads(&self, device: &str, claim: &str, skipped: &[String]) -> Result<Vec<Record>> {
        reads::records(
            &mut self.pool.session()?,
            &[reads::heads(device, claim, skipped)],
        )
    }

    fn all_heads(&self, limit: usize) -> Result<Vec<Record>> {
        reads::records(&mut self.pool.session()?, &[reads::all_heads(limit)])
    }

    fn count_jobs(&self) -> Result<Vec<Count>> {
        reads::count_jobs(&mut self.pool.session()?)
    }

    fn endings(&self, since: u64) -> Result<Vec<Endings>> {
        reads::endings(&mut self.pool.session()?, since)
    }

    fn blob(&self, id: &str, blob: Blob) -> Result<Option<(Box<dyn Read>, u64)>> {
        let Some(stored) = parts::find(&mut self.pool.session()?, id, blob)? else {
            return Ok(None);
        };
        // Each part takes a connection only for a moment, so a slow client holds none up.
        let pool = self.pool.clone();
        let length = stored.length;
        let reader = stored.reader(move |statement| pool.run(statement));
        Ok(Some((Box::new(reader), length)))
    }

    fn upload(&self, id: &str, results: &mut dyn Read) -> Result<Box<dyn Upload>> {
        let upload = parts::Uploaded::new(&self.pool, id, crypto::random(8)?);
        parts::write(id, upload.name(), results, |part| {
            self.pool.run(part).map(drop)
        })?;
        Ok(Box::new(upload))
    }

    fn commit(&self, writes: Vec<JobWrite>, change: &Change) -> Result<()> {
        let mut transaction = Transaction::begin(self.pool.session()?);
        for write in &change.documents {
            transaction.document(write)?;
        }
        for write in &writes {
            transaction.job(write)?;
        }
        for entry in &change.entries {
            transaction.audit(entry)?;
        }
        transaction.commit()
    }

    fn renew(&self, id: &str, claim: &str, snapshot: Option<&Snapshot>) -> Result<Option<Record>> {
        let sql = "UPDATE si_agent_jobs SET heard_at = now(),
            snapshot = coalesce(nullif($3, ''), snapshot), trouble = trouble OR $4::text::boolean
            WHERE id = $1 AND claim || '' = $2 AND state || '' = 'running'";
        let has_trouble = snapshot.is_some_and(|it| it.item_errors > 0 || it.http_errors > 0);
        let snapshot = snapshot.map(json).unwrap_or_default();
        let update = Statement::of(sql)
            .with(id)
            .with(claim)
            .with(snapshot)
            .with(has_trouble);
        let statements = [without_sync(), update, reads::job(id)];
        Ok(reads::records(&mut self.pool.session()?, &statements)?.pop())
    }

    fn put_sighting(&self, key: &str, text: &str) -> Result<()> {
        let put = writes::put_document(Table::Sightings, key, text);
        self.pool.session()?.run(&[without_sync(), put])?;
        Ok(())
    }

    fn check(&self) -> Result<()> {
        // It changes nothing, but a standby refuses it.
        let sql = "UPDATE si_agent_version SET version = version WHERE false";
        self.pool.run(Statement::of(sql))?;
        Ok(())
    }

    fn free_bytes(&self) -> Result<Option<u64>> {
        Ok(None)
    }
}
