//! What can be asked about a store's jobs.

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
}

impl Count {
    pub fn add(counts: &mut Vec<Count>, record: &Record) {
        let kind = record.demand.kind;
        let state = record.state;
        let first_end = record.first_end();
        let is_alike =
            |it: &&mut Count| (it.kind, it.state, it.first_end) == (kind, state, first_end);
        match counts.iter_mut().find(is_alike) {
            Some(count) => count.jobs += 1,
            None => counts.push(Count {
                kind,
                state,
                first_end,
                jobs: 1,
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
    pub has_trouble: bool,
    pub jobs: u64,
}
