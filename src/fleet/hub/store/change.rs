//! Describes the writes of one commit: documents, jobs and audit entries. Carrying them out is left
//! to each store.

use crate::fleet::hub::audit;
use crate::fleet::queue::Record;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// Small JSON documents, by a hexadecimal key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Table {
    Accounts,
    Invites,
    Requests,
    Revocations,
    Sightings,
    /// Counts that outlive the jobs counted.
    Totals,
}

impl Table {
    pub const ALL: [Table; 6] = [
        Self::Accounts,
        Self::Invites,
        Self::Requests,
        Self::Revocations,
        Self::Sightings,
        Self::Totals,
    ];
    /// A store with nothing in these, and no job, is empty.
    pub const LASTING: [Table; 3] = [Self::Accounts, Self::Invites, Self::Requests];

    pub fn name(self) -> &'static str {
        match self {
            Self::Accounts => "accounts",
            Self::Invites => "invites",
            Self::Requests => "requests",
            Self::Revocations => "revocations",
            Self::Sightings => "sightings",
            Self::Totals => "totals",
        }
    }
}

/// A document as it was read, or its absence. A change is based on it, and conflicts if the
/// document has changed since.
pub struct Document<T> {
    table: Table,
    key: String,
    text: Option<String>,
    /// A damaged document counts as absent, so that it cannot take the others with it.
    pub value: Option<T>,
}

impl<T: DeserializeOwned> Document<T> {
    pub(super) fn new(table: Table, key: String, text: Option<String>) -> Document<T> {
        let value = match text.as_deref().map(serde_json::from_str) {
            Some(Err(error)) => {
                log::warn!("{key} of the {} is damaged: {error}", table.name());
                None
            }
            Some(Ok(value)) => Some(value),
            None => None,
        };
        Document {
            table,
            key,
            text,
            value,
        }
    }
}

/// In `before` and `after`, `None` means that there is no document.
pub struct DocumentWrite {
    pub table: Table,
    pub key: String,
    pub before: Option<String>,
    pub after: Option<String>,
}

/// PostgreSQL makes all of a change or none. A folder writes the log first and then the documents in
/// order, so a crash can leave an entry without its change, but never a change without its entry.
#[derive(Default)]
pub struct Change {
    pub(super) entries: Vec<audit::AuditEntry>,
    pub(super) documents: Vec<DocumentWrite>,
}

impl Change {
    pub fn logged(entry: audit::AuditEntry) -> Change {
        let mut change = Change::default();
        change.log(entry);
        change
    }

    pub fn log(&mut self, entry: audit::AuditEntry) {
        self.entries.push(entry);
    }

    /// Whether it frees room, stops work or ends someone's access, and so must work on a full disk.
    pub(super) fn is_urgent(&self) -> bool {
        const URGENT: [&str; 8] = [
            "job.remove",
            "job.cancel",
            "token.revoke",
            "token.rotate",
            "device.revoke",
            "device.rotate",
            "device.pause",
            "request.deny",
        ];
        let mut actions = self.entries.iter().map(|entry| entry.action.as_str());
        actions.any(|action| URGENT.contains(&action))
    }

    pub fn put<T: Serialize>(&mut self, place: &Document<T>, value: &T) {
        self.replace(place, Some(json(value)));
    }

    pub fn delete<T>(&mut self, place: &Document<T>) {
        if place.text.is_some() {
            self.replace(place, None);
        }
    }

    fn replace<T>(&mut self, place: &Document<T>, after: Option<String>) {
        self.documents.push(DocumentWrite {
            table: place.table,
            key: place.key.clone(),
            before: place.text.clone(),
            after,
        });
    }
}

pub enum JobWrite<'a> {
    /// The store gives it its sequence number.
    Create {
        record: &'a Record,
        input: &'a [u8],
    },
    /// Replaces the revision before the record's own.
    Update {
        record: &'a Record,
        /// The name of an upload that becomes its results.
        results: Option<&'a str>,
    },
    Remove(&'a Record),
}

impl<'a> JobWrite<'a> {
    pub fn update(record: &'a mut Record) -> JobWrite<'a> {
        record.revision += 1;
        JobWrite::Update {
            record,
            results: None,
        }
    }

    pub fn finish(record: &'a mut Record, upload: &'a str) -> JobWrite<'a> {
        record.revision += 1;
        JobWrite::Update {
            record,
            results: Some(upload),
        }
    }

    pub(super) fn record(&self) -> &'a Record {
        match *self {
            Self::Create { record, .. } | Self::Update { record, .. } | Self::Remove(record) => {
                record
            }
        }
    }
}

/// Serializes one of our own types. Their keys are all text, which is the only way in which this
/// could fail.
pub(super) fn json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("every key is text")
}
