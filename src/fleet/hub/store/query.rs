//! What can be asked about a store's jobs and its audit log.

use crate::fleet::hub::audit::AuditEntry;
use crate::fleet::queue::{Filter, Record, State};
use crate::job::Kind;
use serde::{Deserialize, Serialize};
use std::time::Duration;

/// A job must meet every condition that is given.
#[derive(Clone, Debug)]
pub struct Query {
    pub filter: Filter,
    /// The start of its id, which is hexadecimal.
    pub id: Option<String>,
    /// The device that it is meant for, and the name of its line.
    pub line: Option<(String, String)>,
    /// It has not been heard of for so long, by the store's own clock.
    pub silent_for: Option<Duration>,
    pub overdue_at: Option<u64>,
    pub ended_by: Option<u64>,
    pub ended_since: Option<u64>,
    /// A part of its name or of its device's, in any letter case.
    pub find: Option<String>,
    /// Leaves out the jobs that were canceled on purpose.
    pub without_canceled: bool,
    /// The sequence number at which the page before ended.
    pub after: Option<u64>,
    pub newest_first: bool,
    pub limit: usize,
}

impl Query {
    pub fn all(filter: Filter) -> Query {
        Query {
            filter,
            id: None,
            line: None,
            silent_for: None,
            overdue_at: None,
            ended_by: None,
            ended_since: None,
            find: None,
            without_canceled: false,
            after: None,
            newest_first: false,
            limit: usize::MAX,
        }
    }

    /// Enough jobs to tell whether the start of an id is unique.
    pub fn id(start: &str) -> Query {
        Query {
            id: Some(start.into()),
            limit: 2,
            ..Query::all(Filter::default())
        }
    }
}

/// An entry must meet every condition that is given.
#[derive(Clone, Debug, Default)]
pub struct AuditQuery {
    pub who: Option<String>,
    pub action: Option<String>,
    pub subject: Option<String>,
    /// A part of any of those three, in any letter case. It never looks at the detail, which not
    /// every reader of the log may see.
    pub find: Option<String>,
    /// The place at which the page before ended.
    pub after: Option<u64>,
    pub newest_first: bool,
    pub limit: usize,
}

impl AuditQuery {
    /// The first entries of the log.
    pub fn first(limit: usize) -> AuditQuery {
        AuditQuery {
            limit,
            ..AuditQuery::default()
        }
    }

    pub fn admits(&self, entry: &AuditEntry) -> bool {
        let is =
            |wanted: &Option<String>, found: &String| wanted.as_ref().is_none_or(|it| it == found);
        let searched = [&entry.who, &entry.action, &entry.subject];
        is(&self.who, &entry.who)
            && is(&self.action, &entry.action)
            && is(&self.subject, &entry.subject)
            && is_found(self.find.as_deref(), searched.map(String::as_str))
    }
}

/// Whether one of the texts has the part in some letter case, or none is sought.
pub fn is_found<'a>(part: Option<&str>, texts: impl IntoIterator<Item = &'a str>) -> bool {
    let Some(part) = part.map(str::to_lowercase) else {
        return true;
    };
    texts
        .into_iter()
        .any(|text| text.to_lowercase().contains(&part))
}

/// How many jobs have one type and state.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Count {
    #[serde(rename = "type")]
    pub kind: Kind,
    pub state: State,
    /// See [`Record::first_end`].
    pub first_end: State,
    pub jobs: u64,
    /// Those that have ended and need attention, or did so before a late result came.
    #[serde(default)]
    pub troubled: u64,
}

impl Count {
    pub fn add(counts: &mut Vec<Count>, record: &Record) {
        let kind = record.demand.kind;
        let state = record.state;
        let first_end = record.first_end();
        let troubled =
            u64::from(record.was_late || (state.has_ended() && record.needs_attention()));
        let is_alike =
            |it: &&mut Count| (it.kind, it.state, it.first_end) == (kind, state, first_end);
        match counts.iter_mut().find(is_alike) {
            Some(count) => {
                count.jobs += 1;
                count.troubled += troubled;
            }
            None => counts.push(Count {
                kind,
                state,
                first_end,
                jobs: 1,
                troubled,
            }),
        }
    }
}

pub const HOUR_MS: u64 = 3_600_000;

/// How many jobs ended in the same way in one hour.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Endings {
    /// In hours since 1970.
    pub hour: u64,
    pub state: State,
    pub needs_attention: bool,
    pub jobs: u64,
}
