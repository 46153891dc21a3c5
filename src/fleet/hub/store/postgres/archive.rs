//! Exports a database and imports into an empty one, each in one transaction. The file's format is
//! left to `backup`.

use super::pool::DatabaseSession;
use super::statement::Statement;
use super::writes::{self, Transaction};
use super::{parts, reads};
use crate::fleet::hub::audit;
use crate::fleet::hub::store::{Archive, AuditQuery, Blob, Error, Query, Result, Table};
use crate::fleet::queue::{Filter, Record};
use std::io::Read;

const PAGE: usize = 200;
/// Reading or writing the file may be slow, and must not end the transaction.
const NO_IDLE_TIMEOUT: &str = "SET LOCAL idle_in_transaction_session_timeout = 0";
const IMPORTED_RESULTS: &str = "imported";

pub fn export(session: &mut DatabaseSession, archive: &mut dyn Archive) -> Result<()> {
    session.script("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")?;
    session.script(NO_IDLE_TIMEOUT)?;
    for table in Table::ALL {
        export_table(session, table, archive)?;
    }
    let mut query = Query {
        limit: PAGE,
        ..Query::all(Filter::default())
    };
    loop {
        let rows = session.run(&[reads::jobs(&query)])?;
        for record in rows.iter().filter_map(reads::record) {
            export_job(session, &record, archive)?;
        }
        match rows.last() {
            Some(row) => query.after = Some(row.number(0)),
            None => break,
        }
    }
    let mut query = AuditQuery::first(PAGE);
    loop {
        let rows = session.run(&[reads::audit(&query, u64::MAX)])?;
        let Some(last) = rows.last() else {
            return session.script("COMMIT");
        };
        query.after = Some(last.number(0));
        for (_, entry) in reads::entries(rows) {
            archive.audit(&entry)?;
        }
    }
}

fn export_table(
    session: &mut DatabaseSession,
    table: Table,
    archive: &mut dyn Archive,
) -> Result<()> {
    let sql = "SELECT key, document FROM si_agent_documents WHERE shelf = $1 AND key > $2
        ORDER BY key LIMIT $3::text::bigint";
    let mut after = String::new();
    loop {
        let rows = session.run(&[Statement::of(sql)
            .with(table.name())
            .with(&after)
            .with(PAGE)])?;
        if rows.is_empty() {
            return Ok(());
        }
        for row in rows {
            after = row.text(0);
            archive.document(table, &after, &row.text(1))?;
        }
    }
}

fn export_job(
    session: &mut DatabaseSession,
    record: &Record,
    archive: &mut dyn Archive,
) -> Result<()> {
    let id = &record.id;
    let Some(input) = parts::find(session, id, Blob::Input)? else {
        log::warn!("job {id} is left out, because its file is gone");
        return Ok(());
    };
    let length = input.length;
    archive.job(
        record,
        &mut input.reader(|part| session.run(&[part])),
        length,
    )?;
    if let Some(results) = parts::find(session, id, Blob::Results)? {
        let length = results.length;
        archive.results(id, &mut results.reader(|part| session.run(&[part])), length)?;
    }
    Ok(())
}

pub fn import(
    session: DatabaseSession,
    source: &mut dyn FnMut(&mut dyn Archive) -> Result<()>,
) -> Result<()> {
    let mut transaction = Transaction::begin(session);
    transaction.add(Statement::of(NO_IDLE_TIMEOUT))?;
    transaction.add(Statement::of(
        "LOCK si_agent_jobs, si_agent_documents IN EXCLUSIVE MODE",
    ))?;
    let is_empty = "SELECT WHERE NOT EXISTS (SELECT FROM si_agent_jobs)
        AND NOT EXISTS (SELECT FROM si_agent_documents WHERE shelf = ANY (string_to_array($1, ',')))";
    let lasting = Table::LASTING.map(Table::name).join(",");
    transaction.add_checked(Statement::of(is_empty).with(lasting))?;
    match transaction.send() {
        Err(Error::Conflict) => return Err(Error::NotEmpty),
        sent => sent?,
    }
    source(&mut transaction)?;
    transaction.commit()
}

/// After a bulk load, the planner has no statistics, and no count can be made from an index alone.
pub fn settle(mut session: DatabaseSession) -> Result<()> {
    session.allow_long_statements();
    session.script("VACUUM (ANALYZE) si_agent_jobs")
}

impl Archive for Transaction<'_> {
    fn document(&mut self, table: Table, key: &str, text: &str) -> Result<()> {
        self.add(writes::put_document(table, key, text))
    }

    fn job(&mut self, record: &Record, input: &mut dyn Read, _length: u64) -> Result<()> {
        self.create(record, input)
    }

    fn results(&mut self, id: &str, results: &mut dyn Read, _length: u64) -> Result<()> {
        parts::write(id, IMPORTED_RESULTS, results, |part| self.add(part))?;
        self.adopt(id, IMPORTED_RESULTS)
    }

    fn audit(&mut self, entry: &audit::AuditEntry) -> Result<()> {
        Transaction::audit(self, entry)
    }
}
