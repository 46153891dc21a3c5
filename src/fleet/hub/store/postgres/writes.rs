//! Turns a commit into the statements of one transaction, and detects conflicts by counting the
//! rows that come back.

use super::parts;
use super::pool::DatabaseSession;
use super::statement::Statement;
use crate::fleet::hub::audit;
use crate::fleet::hub::store::change::{DocumentWrite, json};
use crate::fleet::hub::store::{Error, JobWrite, Notice, Result, Table};
use crate::fleet::queue::{Record, State};
use std::io::Read;

/// Statements are sent together up to these bounds. The server's answers to them must fit in the
/// socket's buffer, since none is read before all are sent.
const MAX_UNSENT: usize = 200;
const MAX_UNSENT_BYTES: usize = 256 * 1024;
/// PostgreSQL's limit on a notification is 8,000.
const MAX_NOTICE_BYTES: usize = 7000;

/// Holds a name until the transaction ends, for things that have no row to lock.
pub fn lock_name(name: &str) -> Statement {
    let sql = "SELECT WHERE pg_advisory_xact_lock(hashtextextended('si-agent ' || $1, 0)) IS NULL";
    Statement::of(sql).with(name)
}

/// Entries are numbered before they are committed, so a reader that did not wait for the writers
/// under way could pass a number that appears only later.
pub fn await_audit_writers() -> Statement {
    lock_name("audit")
}

fn join_audit_writers() -> Statement {
    Statement::of(
        "SELECT WHERE pg_advisory_xact_lock_shared(hashtextextended('si-agent audit', 0)) IS NULL",
    )
}

pub fn put_document(table: Table, key: &str, text: &str) -> Statement {
    let sql = "INSERT INTO si_agent_documents VALUES ($1, $2, $3)
        ON CONFLICT (shelf, key) DO UPDATE SET document = $3";
    Statement::of(sql).with(table.name()).with(key).with(text)
}

pub struct Transaction<'a> {
    session: DatabaseSession<'a>,
    unsent: Vec<Statement>,
    /// Each write that depends on what is stored returns one row if that is still so.
    rows_expected: usize,
}

impl<'a> Transaction<'a> {
    pub fn begin(session: DatabaseSession<'a>) -> Transaction<'a> {
        Transaction {
            session,
            // This lock is taken before any row's, so that waiting for a reader of the log cannot
            // deadlock.
            unsent: vec![Statement::of("BEGIN"), join_audit_writers()],
            rows_expected: 0,
        }
    }

    pub fn document(&mut self, write: &DocumentWrite) -> Result<()> {
        let sql = match (&write.before, &write.after) {
            (None, None) => return Ok(()),
            (None, Some(_)) => {
                "INSERT INTO si_agent_documents VALUES ($1, $2, $3) ON CONFLICT DO NOTHING RETURNING key"
            }
            (Some(_), Some(_)) => {
                "UPDATE si_agent_documents SET document = $4
                WHERE shelf = $1 AND key = $2 AND document = $3 RETURNING key"
            }
            (Some(_), None) => {
                "DELETE FROM si_agent_documents WHERE shelf = $1 AND key = $2 AND document = $3
                RETURNING key"
            }
        };
        let mut statement = Statement::of(sql).with(write.table.name()).with(&write.key);
        for text in write.before.iter().chain(&write.after) {
            statement = statement.with(text);
        }
        self.add_checked(statement)
    }

    pub fn job(&mut self, write: &JobWrite) -> Result<()> {
        match *write {
            JobWrite::Create { record, mut input } => self.create(record, &mut input)?,
            JobWrite::Update { record, results } => self.update(record, results)?,
            JobWrite::Remove(record) => {
                let sql = "DELETE FROM si_agent_jobs
                    WHERE sequence = $1::text::bigint AND revision = $2::text::bigint RETURNING id";
                return self.add_checked(
                    Statement::of(sql)
                        .with(record.sequence)
                        .with(record.revision),
                );
            }
        }
        let Some(notice) = Notice::of(write.record()) else {
            return Ok(());
        };
        // A job without a notice is found by the next poll.
        let notice = json(&notice);
        if notice.len() <= MAX_NOTICE_BYTES {
            self.add(Statement::of("SELECT WHERE pg_notify('si_agent', $1) IS NULL").with(notice))?;
        }
        Ok(())
    }

    pub fn create(&mut self, record: &Record, input: &mut dyn Read) -> Result<()> {
        let sql =
            "INSERT INTO si_agent_jobs (record, revision, state, device, claim, trouble, was_late,
                deadline, ended_at, id, kind, target, line, name, job_group, heard_at)
            VALUES ($1, $2::text::bigint, $3, $4, $5, $6::text::boolean, $7::text::boolean,
                nullif($8, '')::bigint, to_timestamp(nullif($9, '')::bigint / 1000.0),
                $10, $11, $12, $13, $14, $15, now())
            ON CONFLICT (id) DO NOTHING RETURNING id";
        let insert = with_changing_columns(sql, record)
            .with(&record.id)
            .with(record.demand.kind.name())
            .with_or_empty(record.target.as_ref())
            .with(record.demand.line())
            .with_or_empty(record.name.as_ref())
            .with_or_empty(record.group.as_ref());
        self.add_checked(insert)?;
        parts::write(&record.id, parts::INPUT, input, |part| self.add(part))
    }

    fn update(&mut self, record: &Record, results: Option<&str>) -> Result<()> {
        if let (State::Running, Some(claim)) = (record.state, &record.claim) {
            self.add(lock_name(claim))?;
            let sql = "SELECT WHERE coalesce((SELECT id FROM si_agent_jobs WHERE state = 'running'
                AND claim BETWEEN $1 AND $1 ORDER BY claim LIMIT 1), $2) = $2";
            self.add_checked(Statement::of(sql).with(claim).with(&record.id))?;
        }
        let sql = "UPDATE si_agent_jobs SET record = $1, revision = $2::text::bigint, state = $3,
                device = $4, claim = $5, trouble = $6::text::boolean, was_late = $7::text::boolean,
                deadline = nullif($8, '')::bigint, ended_at = to_timestamp(nullif($9, '')::bigint / 1000.0),
                heard_at = now(), snapshot = CASE WHEN $3 = 'running' THEN snapshot ELSE '' END
            WHERE sequence = $10::text::bigint AND revision = $2::text::bigint - 1 RETURNING id";
        self.add_checked(with_changing_columns(sql, record).with(record.sequence))?;
        results.map_or(Ok(()), |upload| self.adopt(&record.id, upload))
    }

    /// Makes an upload the job's results, and drops all others, which can no longer count.
    pub fn adopt(&mut self, id: &str, upload: &str) -> Result<()> {
        for sql in [
            "UPDATE si_agent_jobs SET results = $2 WHERE id = $1",
            "DELETE FROM si_agent_parts WHERE job = $1 AND blob NOT IN ('input', $2)",
        ] {
            self.add(Statement::of(sql).with(id).with(upload))?;
        }
        Ok(())
    }

    pub fn audit(&mut self, entry: &audit::AuditEntry) -> Result<()> {
        self.add(Statement::of("INSERT INTO si_agent_audit (entry) VALUES ($1)").with(json(entry)))
    }

    pub fn commit(mut self) -> Result<()> {
        self.send()?;
        self.session.script("COMMIT")
    }

    /// Adds a statement that returns no row.
    pub fn add(&mut self, statement: Statement) -> Result<()> {
        self.unsent.push(statement);
        let bytes: usize = self.unsent.iter().map(Statement::size).sum();
        if self.unsent.len() >= MAX_UNSENT || bytes >= MAX_UNSENT_BYTES {
            self.send()?;
        }
        Ok(())
    }

    /// Adds a statement that returns one row, or none if there is a conflict.
    pub fn add_checked(&mut self, statement: Statement) -> Result<()> {
        self.rows_expected += 1;
        self.add(statement)
    }

    /// After an error the session rolls back.
    pub fn send(&mut self) -> Result<()> {
        let rows = self.session.run(&std::mem::take(&mut self.unsent))?;
        if rows.len() != std::mem::take(&mut self.rows_expected) {
            return Err(Error::Conflict);
        }
        Ok(())
    }
}

/// Gives a statement its first nine parameters.
fn with_changing_columns(sql: &'static str, record: &Record) -> Statement {
    Statement::of(sql)
        .with(json(record))
        .with(record.revision)
        .with(record.state)
        .with_or_empty(record.shown_device())
        .with_or_empty(record.claim.as_ref())
        .with(record.has_trouble())
        .with(record.was_late)
        .with_or_empty(record.deadline())
        .with_or_empty(record.ended_at)
}
