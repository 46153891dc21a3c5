//! A job as people and their programs see it.

use super::outcome::State;
use super::record::Record;
use crate::base::clock;
use crate::base::gaps::Gap;
use crate::job::Kind;
use crate::job::options::Labels;
use crate::rules::policy::Host;
use serde::{Deserialize, Serialize};
use std::ops::Not;

/// A bound against a hostile device. An honest one keeps its first 20 warnings and the first of each
/// further kind, which is far fewer, with those of the job file too.
pub const MAX_WARNINGS: usize = 200;

/// What `jobs --json` and the hub's routes give. `docs/openapi.json` describes each field.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    pub id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    #[serde(rename = "type")]
    pub kind: Kind,
    pub state: State,
    #[serde(default, skip_serializing_if = "Not::not")]
    pub trouble: bool,
    #[serde(default, skip_serializing_if = "Not::not")]
    pub expired: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub gaps: Vec<Gap>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retry_of: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub retried_by: Vec<String>,
    #[serde(default, skip_serializing_if = "Not::not")]
    pub partial: bool,
    pub items: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub items_done: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub item_errors: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub http_errors: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rows: Option<usize>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub denied_hosts: Vec<Host>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exit_code: Option<i32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timed_out: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub device: Option<String>,
    #[serde(default, skip_serializing_if = "Labels::is_empty")]
    pub labels: Labels,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub group: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub submitted_by: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub waiting_for: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    pub has_results: bool,
    #[serde(default, skip_serializing_if = "Not::not")]
    pub cancel_requested: bool,
    pub attempts: u32,
    pub created_at: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expires_at: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub started_at: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ended_at: Option<String>,
}

impl Summary {
    pub fn of(record: &Record) -> Summary {
        let mut summary = Summary {
            id: record.id.clone(),
            name: record.name.clone(),
            kind: record.demand.kind,
            state: record.state,
            trouble: record.has_trouble(),
            expired: record.has_expired,
            gaps: record.gaps(),
            retry_of: record.retry_of.as_ref().map(|earlier| earlier.id.clone()),
            retried_by: record.retried_by.clone(),
            partial: record.retry_of.as_ref().is_some_and(|it| it.is_partial),
            items: record.items,
            items_done: None,
            item_errors: None,
            http_errors: None,
            rows: None,
            denied_hosts: record.denied_hosts.clone(),
            exit_code: None,
            timed_out: None,
            device: record.shown_device().map(str::to_owned),
            labels: record.demand.labels.clone(),
            group: record.group.clone(),
            submitted_by: record.submitted_by.clone(),
            error: record.error().map(str::to_owned),
            waiting_for: None,
            warnings: record.warnings.clone(),
            has_results: false,
            cancel_requested: record.cancel_requested && record.state == State::Running,
            attempts: record.attempts,
            created_at: clock::iso(record.created_at),
            expires_at: record.expires_at.map(clock::iso),
            started_at: record.started_at.map(clock::iso),
            ended_at: record.ended_at.map(clock::iso),
        };
        if let Some(snapshot) = record.running_snapshot() {
            summary.items = snapshot.items.max(snapshot.items_done);
            summary.items_done = Some(snapshot.items_done);
            summary.item_errors = unless_zero(snapshot.item_errors);
            summary.http_errors = unless_zero(snapshot.http_errors);
            summary.waiting_for = snapshot.waiting_for.clone();
            add_warnings(&mut summary.warnings, &snapshot.warnings);
        }
        if let Some(outcome) = &record.outcome {
            summary.items = outcome.results.unwrap_or(record.items);
            summary.items_done = outcome.results;
            summary.has_results = outcome.results.is_some();
            summary.item_errors = unless_zero(outcome.item_errors);
            summary.http_errors = unless_zero(outcome.http_errors);
            summary.rows = outcome.rows;
            summary.exit_code = outcome.exit_code;
            summary.timed_out = outcome.timed_out;
            add_warnings(&mut summary.warnings, &outcome.warnings);
        }
        summary.warnings.truncate(MAX_WARNINGS);
        summary
    }
}

/// Adds those that are new, for as long as there is room.
pub fn add_warnings(warnings: &mut Vec<String>, more: &[String]) {
    for warning in more {
        if warnings.len() < MAX_WARNINGS && !warnings.contains(warning) {
            warnings.push(warning.clone());
        }
    }
}

fn unless_zero(count: usize) -> Option<usize> {
    (count > 0).then_some(count)
}
