//! The queries, and what their rows mean.

use super::pool::DatabaseSession;
use super::statement::{Row, Statement};
use crate::fleet::hub::audit;
use crate::fleet::hub::store::change::json;
use crate::fleet::hub::store::{AuditQuery, Count, Endings, Query, Result};
use crate::fleet::queue::{Record, State};
use crate::job::Kind;

/// The columns that [`records`] reads.
const SELECT: &str = "SELECT j.sequence::text, record, snapshot FROM si_agent_jobs j";
/// As `Record::is_canceled_on_purpose`. Inside a string of the record, the quotes would be escaped.
const CANCELED_ON_PURPOSE: &str =
    r#"(state = 'canceled' AND strpos(record, '"hasExpired":true') = 0)"#;

pub fn job(id: &str) -> Statement {
    Statement::of(format!("{SELECT} WHERE id = $1")).with(id)
}

/// Only the conditions that are given are in the SQL, so that each kind of query gets its own plan.
/// A condition repeats that of its partial index, which a plan made for any value needs.
pub fn jobs(query: &Query) -> Statement {
    let mut select = Statement::of(format!("{SELECT} WHERE state <> 'damaged'"));
    let mut require = |condition: &str, value: Option<String>| {
        if let Some(value) = value {
            select.append(" AND ");
            select.append_with(condition, value);
        }
    };
    let filter = &query.filter;
    let number = |number: u64| number.min(i64::MAX as u64).to_string();
    require("id >= $ AND id < $ || 'g'", query.id.clone());
    require("name = $ AND name <> ''", filter.name.clone());
    require("job_group = $ AND job_group <> ''", filter.group.clone());
    require("device = $ AND device <> ''", filter.device.clone());
    let (target, line) = query.line.clone().unzip();
    require("target = $", target);
    require("line = $", line);
    require("deadline <= $::text::bigint", query.overdue_at.map(number));
    require(
        "ended_at <= to_timestamp($::text::bigint / 1000.0)",
        query.ended_by.map(number),
    );
    require(
        "ended_at >= to_timestamp($::text::bigint / 1000.0)",
        query.ended_since.map(number),
    );
    let pattern = query.find.as_deref().map(in_any_case);
    require("(name ~ $ OR device ~ $)", pattern);
    let silence = query
        .silent_for
        .map(|time| format!("{} ms", time.as_millis()));
    require("heard_at <= now() - $::text::interval", silence);
    let (beyond, order) = match query.newest_first {
        true => ("sequence < $::text::bigint", " ORDER BY j.sequence DESC"),
        false => ("sequence > $::text::bigint", " ORDER BY j.sequence"),
    };
    require(beyond, query.after.map(number));
    // Written out, so that the plan is made for how rare this very value is.
    if let Some(kind) = filter.kind {
        select.append(&format!(" AND kind = '{}'", kind.name()));
    }
    if let Some(state) = filter.state {
        select.append(&format!(" AND state = '{state}'"));
    }
    if filter.only_trouble {
        select.append(" AND trouble");
    }
    if query.without_canceled {
        select.append(&format!(" AND NOT {CANCELED_ON_PURPOSE}"));
    }
    // These have an index of their own, which an order by sequence would keep the planner from using.
    select.append(match query {
        Query { id: Some(_), .. } => " ORDER BY id",
        Query {
            overdue_at: Some(_),
            ..
        } => " ORDER BY deadline",
        Query {
            ended_by: Some(_), ..
        } => " ORDER BY ended_at",
        _ => order,
    });
    select.append_with(" LIMIT $::text::bigint", number(query.limit as u64));
    select
}

/// A regular expression for this text in any letter case. The database's own `lower` knows only
/// ASCII in some locales.
fn in_any_case(text: &str) -> String {
    let mut pattern = String::new();
    for character in text.chars() {
        if character.is_ascii_punctuation() {
            pattern.extend(['\\', character]);
        } else {
            let (lower, upper) = (character.to_lowercase(), character.to_uppercase());
            pattern += &format!("(?:{character}|{lower}|{upper})");
        }
    }
    pattern
}

/// Hops from each line to the next in the index, so that the jobs behind the heads cost nothing.
pub fn heads(device: &str, claim: &str, skipped: &[String]) -> Statement {
    let sql = "WITH RECURSIVE heads AS (
            SELECT head.* FROM unnest(ARRAY['', $1]) t, LATERAL (
                SELECT target, line, sequence, record FROM si_agent_jobs
                WHERE state = 'queued' AND target = t AND id <> ALL (string_to_array($3, ','))
                ORDER BY line, sequence LIMIT 1) head
        UNION ALL
            SELECT head.* FROM heads before, LATERAL (
                SELECT target, line, sequence, record FROM si_agent_jobs
                WHERE state = 'queued' AND target = before.target AND line > before.line
                    AND id <> ALL (string_to_array($3, ','))
                ORDER BY line, sequence LIMIT 1) head)
        SELECT sequence::text, record, '' FROM heads
        UNION ALL (SELECT sequence::text, record, snapshot FROM si_agent_jobs
            WHERE state = 'running' AND claim BETWEEN $2 AND $2 ORDER BY claim LIMIT 1)";
    Statement::of(sql)
        .with(device)
        .with(claim)
        .with(skipped.join(","))
}

/// Hops as [`heads`] does, through the lines of every device.
pub fn all_heads(limit: usize) -> Statement {
    let sql = "WITH RECURSIVE heads AS (
            (SELECT target, line, sequence, record FROM si_agent_jobs WHERE state = 'queued'
                ORDER BY target, line, sequence LIMIT 1)
        UNION ALL
            SELECT head.* FROM heads before, LATERAL (
                SELECT target, line, sequence, record FROM si_agent_jobs
                WHERE state = 'queued' AND (target, line) > (before.target, before.line)
                ORDER BY target, line, sequence LIMIT 1) head)
        SELECT sequence::text, record, '' FROM heads LIMIT $1::text::bigint";
    Statement::of(sql).with(limit)
}

/// Runs statements that give a sequence number, a record and a snapshot. A damaged job is set aside,
/// since it would hold up all those behind it in its line.
pub fn records(session: &mut DatabaseSession, statements: &[Statement]) -> Result<Vec<Record>> {
    loop {
        let rows = session.run(statements)?;
        let mut records = Vec::new();
        let mut has_set_aside = false;
        for row in &rows {
            match record(row) {
                Some(record) => records.push(record),
                None => has_set_aside |= set_aside(session, row)?,
            }
        }
        if !has_set_aside {
            return Ok(records);
        }
    }
}

pub fn record(row: &Row) -> Option<Record> {
    let sequence = row.number(0);
    let parsed = serde_json::from_slice::<Record>(row.bytes(1));
    let mut record = parsed
        .inspect_err(|error| log::warn!("job number {sequence} is damaged: {error}"))
        .ok()?;
    record.sequence = sequence;
    record.snapshot = serde_json::from_slice(row.bytes(2)).ok();
    Some(record)
}

fn set_aside(session: &mut DatabaseSession, row: &Row) -> Result<bool> {
    let sql = "UPDATE si_agent_jobs SET state = 'damaged'
        WHERE sequence = $1::text::bigint AND state <> 'damaged' RETURNING id";
    let rows = session.run(&[Statement::of(sql).with(row.number(0))])?;
    Ok(!rows.is_empty())
}

pub fn count_jobs(session: &mut DatabaseSession) -> Result<Vec<Count>> {
    // The jobs in trouble are counted apart, so that the others can be counted from an index alone.
    let sql = format!(
        "SELECT kind, state, was_late::text, count(*)::text, (count(*) FILTER (WHERE was_late))::text
            FROM si_agent_jobs GROUP BY kind, state, was_late
        UNION ALL SELECT kind, state, 'false', '0', count(*)::text FROM si_agent_jobs
            WHERE trouble AND ended_at IS NOT NULL AND NOT was_late AND NOT {CANCELED_ON_PURPOSE}
            GROUP BY kind, state"
    );
    // Until the table has been vacuumed, reading every row is quickest without an index.
    let allow_scan = "SELECT WHERE set_config('enable_seqscan', 'on', true) IS NULL";
    let rows = session.run(&[Statement::of(allow_scan), Statement::of(sql)])?;
    Ok(rows.iter().filter_map(count_of).collect())
}

/// Gives `None` for the jobs that were set aside as damaged.
fn count_of(row: &Row) -> Option<Count> {
    let kind = Kind::ALL
        .into_iter()
        .find(|kind| kind.name() == row.text(0))?;
    let state = State::ALL
        .into_iter()
        .find(|state| state.name() == row.text(1))?;
    let was_late = row.text(2) == "true";
    let first_end = if was_late { State::Failed } else { state };
    Some(Count {
        kind,
        state,
        first_end,
        jobs: row.number(3),
        troubled: row.number(4),
    })
}

pub fn endings(session: &mut DatabaseSession, since: u64) -> Result<Vec<Endings>> {
    let sql = format!(
        "SELECT floor(extract(epoch FROM ended_at) / 3600)::bigint::text, state,
            (trouble AND NOT {CANCELED_ON_PURPOSE})::text, count(*)::text
        FROM si_agent_jobs WHERE ended_at >= to_timestamp($1::text::bigint / 1000.0) GROUP BY 1, 2, 3"
    );
    let rows = session.run(&[Statement::of(sql).with(since)])?;
    Ok(rows.iter().filter_map(endings_of).collect())
}

fn endings_of(row: &Row) -> Option<Endings> {
    let state = State::ENDED
        .into_iter()
        .find(|state| state.name() == row.text(1))?;
    Some(Endings {
        hour: row.number(0),
        state,
        needs_attention: row.text(2) == "true",
        jobs: row.number(3),
    })
}

pub fn end_of_audit() -> Statement {
    Statement::of("SELECT max(sequence)::text FROM si_agent_audit")
}

/// The entries that are asked for, among those up to `end`. They are searched as text, since
/// PostgreSQL's JSON refuses a NUL. A key in quotes is always a key: a string has its quotes escaped.
pub fn audit(query: &AuditQuery, end: u64) -> Statement {
    let number = |number: u64| number.min(i64::MAX as u64).to_string();
    let mut select = Statement::of("SELECT a.sequence::text, entry FROM si_agent_audit a");
    select.append_with(" WHERE sequence <= $::text::bigint", number(end));
    let exact = [
        ("who", &query.who),
        ("action", &query.action),
        ("subject", &query.subject),
    ];
    for (key, value) in exact {
        if let Some(value) = value {
            select.append_with(
                " AND strpos(entry, $) > 0",
                format!("\"{key}\":{}", json(value)),
            );
        }
    }
    if let Some(part) = &query.find {
        let quoted = json(part);
        let part = in_any_case(&quoted[1..quoted.len() - 1]);
        let pattern = format!(r#""(?:who|action|subject)":"(?:[^"\\]|\\.)*{part}"#);
        select.append_with(" AND entry ~ $", pattern);
    }
    let (beyond, order) = match query.newest_first {
        true => (
            " AND sequence < $::text::bigint",
            " ORDER BY a.sequence DESC",
        ),
        false => (" AND sequence > $::text::bigint", " ORDER BY a.sequence"),
    };
    if let Some(after) = query.after {
        select.append_with(beyond, number(after));
    }
    select.append(order);
    select.append_with(" LIMIT $::text::bigint", number(query.limit as u64));
    select
}

pub fn entries(rows: Vec<Row>) -> Vec<(u64, audit::AuditEntry)> {
    let mut entries = Vec::new();
    for row in rows {
        match serde_json::from_slice(row.bytes(1)) {
            Ok(entry) => entries.push((row.number(0), entry)),
            Err(error) => log::warn!("audit entry {} is damaged: {error}", row.number(0)),
        }
    }
    entries
}
