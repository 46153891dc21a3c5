//! Creates the tables of a new database, and migrates those of an earlier release.

use super::connection::APPLICATION_NAME;
use super::pool::{DatabaseSession, LISTEN};
use super::statement::Statement;
use super::target::Target;
use super::writes;
use crate::fleet::hub::store::{Error, Purpose, Result};
use std::thread;
use std::time::Duration;

/// The first migration leads from version 1 to version 2, and so on.
const MIGRATIONS: [&str; 2] = [include_str!("schema_2.sql"), include_str!("schema_3.sql")];
const VERSION: usize = MIGRATIONS.len() + 1;
/// The tables have had today's columns since this version.
const OLDEST_READABLE: usize = 2;

pub fn prepare(mut session: DatabaseSession, target: &Target, purpose: Purpose) -> Result<()> {
    session.allow_long_statements();
    session.run(&[Statement::of("BEGIN"), writes::lock_name("schema")])?;
    let exists = "SELECT WHERE to_regclass('si_agent_version') IS NOT NULL";
    if session.run(&[Statement::of(exists)])?.is_empty() {
        session.script("CREATE TABLE si_agent_version (version integer)")?;
        session.script(include_str!("schema_1.sql"))?;
        return migrate(&mut session, 1);
    }
    match (version(&mut session)?, purpose) {
        (VERSION, _) | (OLDEST_READABLE.., Purpose::Read) => Ok(()),
        (found, Purpose::Read) => Err(Error::NeedsMigration { found }),
        (found, Purpose::Write) => {
            if has_older_hub(&mut session)? {
                let place = target.to_string();
                return Err(Error::OlderHub { place });
            }
            migrate(&mut session, found)?;
            log::warn!(
                "migrated the tables of {target} from version {found} to {VERSION}, which earlier \
                 releases do not open"
            );
            Ok(())
        }
    }
}

/// Refuses the version of a later release.
fn version(session: &mut DatabaseSession) -> Result<usize> {
    let rows = session.run(&[Statement::of(
        "SELECT max(version)::text FROM si_agent_version",
    )])?;
    let found = rows.first().map(|row| row.text(0)).unwrap_or_default();
    match found.parse() {
        Ok(version @ 1..=VERSION) => Ok(version),
        _ => Err(Error::UnknownSchema {
            found,
            supported: VERSION,
        }),
    }
}

fn migrate(session: &mut DatabaseSession, from: usize) -> Result<()> {
    for migration in &MIGRATIONS[from - 1..] {
        session.script(migration)?;
    }
    session.script("COMMIT")
}

/// Another release is known by its connections' name. If its URL gave it another name, it is known
/// by listening, which no hub of this release does before the tables are migrated.
fn has_older_hub(session: &mut DatabaseSession) -> Result<bool> {
    let others = "SELECT FROM pg_stat_activity WHERE datname = current_database()
        AND (query = $1 OR (application_name ~ '^si-agent($| [0-9])' AND application_name <> $2))";
    // The connections of a process that has just ended are listed for a moment longer.
    for _ in 0..10 {
        let statements = [
            Statement::of("SELECT WHERE pg_stat_clear_snapshot() IS NULL"),
            Statement::of(others).with(LISTEN).with(APPLICATION_NAME),
        ];
        if session.run(&statements)?.is_empty() {
            return Ok(false);
        }
        thread::sleep(Duration::from_millis(100));
    }
    Ok(true)
}
