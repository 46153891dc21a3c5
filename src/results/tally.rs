//! Counts how a job's items ended, for its summary and for `expect`. Pure.

use super::gaps::Findings;
use crate::base::Failure;
use crate::base::gaps::Finding;
use crate::base::text::excerpt;
use serde::Deserialize;
use serde::de::IgnoredAny;
use std::collections::BTreeMap;

/// The page after the last of `paging` counts as good, whatever it answered.
pub const PAST_END_STATUS: u16 = 200;

/// The parts of an item that are counted.
#[derive(Debug, Default)]
pub struct Facts {
    /// Its id, or else its URL.
    pub name: String,
    pub status: u16,
    /// The name of its error.
    pub error: Option<String>,
    pub rows: usize,
    pub command: Option<CommandEnd>,
    /// Only the items of a job that can have gaps have any.
    pub findings: Vec<Finding>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CommandEnd {
    pub code: Option<i32>,
    pub timed_out: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Tally {
    pub items: usize,
    pub errors: Group,
    /// The items without an error.
    pub by_status: BTreeMap<u16, Group>,
    /// Items with a status of 400 or more, with an error or without.
    pub http_errors: usize,
    pub rows: usize,
    pub command: Option<CommandEnd>,
    pub findings: Findings,
}

/// Items that ended alike.
#[derive(Clone, Debug, Default)]
pub struct Group {
    pub count: usize,
    /// The lowest index among them, and that item in words.
    pub first: Option<(usize, String)>,
}

impl Facts {
    pub fn of_response(name: &str, status: u16, failure: Option<&Failure>) -> Facts {
        Facts {
            name: excerpt(name),
            status,
            error: failure.map(|failure| failure.name.to_string()),
            ..Facts::default()
        }
    }

    pub fn of_command(end: CommandEnd) -> Facts {
        Facts {
            command: Some(end),
            ..Facts::default()
        }
    }

    /// Reads the stored item of any type of job.
    pub fn of(json: &[u8]) -> serde_json::Result<Facts> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Item {
            id: Option<String>,
            url: Option<String>,
            status: Option<u16>,
            error: Option<String>,
            rows: Option<Vec<IgnoredAny>>,
            code: Option<i32>,
            timed_out: Option<bool>,
            past_end: Option<bool>,
        }
        let item: Item = serde_json::from_slice(json)?;
        let code = item.code;
        Ok(Facts {
            name: item.id.or(item.url).unwrap_or_default(),
            status: match item.past_end {
                Some(true) => PAST_END_STATUS,
                _ => item.status.unwrap_or(0),
            },
            error: item.error,
            rows: item.rows.map_or(0, |rows| rows.len()),
            command: item
                .timed_out
                .map(|timed_out| CommandEnd { code, timed_out }),
            findings: Vec::new(),
        })
    }

    fn describe(&self) -> String {
        let name = excerpt(&self.name);
        match &self.error {
            Some(error) => format!("{name} ({error})"),
            None => format!("{name} (status {})", self.status),
        }
    }
}

impl Tally {
    pub fn add(&mut self, index: usize, facts: &Facts) {
        self.items += 1;
        if facts.command.is_some() {
            self.command = facts.command;
            return;
        }
        self.rows += facts.rows;
        self.http_errors += usize::from(facts.status >= 400);
        let group = match facts.error {
            Some(_) => &mut self.errors,
            None => self.by_status.entry(facts.status).or_default(),
        };
        group.add(index, || facts.describe());
        self.findings.add_item(index, facts);
    }

    /// Whether there are items, and each has an error or a status of 400 or more.
    pub fn is_all_bad(&self) -> bool {
        let has_good = self.by_status.range(..400).next().is_some();
        self.items > 0 && self.command.is_none() && !has_good
    }
}

impl Group {
    /// Counts the item at `index`, which is described only if it is the first.
    pub fn add(&mut self, index: usize, describe: impl FnOnce() -> String) {
        self.count += 1;
        if self.first.as_ref().is_none_or(|(first, _)| index < *first) {
            self.first = Some((index, describe()));
        }
    }

    pub fn sum<'a>(groups: impl Iterator<Item = &'a Group>) -> Group {
        let mut sum = Group::default();
        for group in groups {
            sum.count += group.count;
            sum.first = [sum.first, group.first.clone()].into_iter().flatten().min();
        }
        sum
    }
}
