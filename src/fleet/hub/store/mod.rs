//! Where a hub keeps things: its own folder, or PostgreSQL.
//!
//! A store decides nothing. Callers read, decide, and commit their writes together with the entries
//! for the audit log. A commit is refused as a [`Error::Conflict`] if anything that it replaces has
//! changed since it was read, and the caller then starts again.

mod change;
mod error;
mod folder;
#[cfg(feature = "postgres")]
pub mod postgres;
mod query;

pub use change::{Change, Document, JobWrite, Table};
pub use error::{Error, Result};
pub use folder::has_served;
pub use query::{AuditQuery, Count, Endings, HOUR_MS, Query};

use super::audit;
use crate::fleet::queue::{Record, Requirements, Snapshot, State};
use crate::home::Home;
use crate::net::tls::Trust;
use crate::rules::policy::AllowlistEntry;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::fmt;
use std::io::Read;
use std::sync::Arc;

/// All that a hub keeps beside its jobs. Any process may use it, while a hub serves or not.
pub trait Registry: Send + Sync {
    fn document(&self, table: Table, key: &str) -> Result<Option<String>>;
    /// All documents of a table, each with its key.
    fn documents(&self, table: Table) -> Result<Vec<(String, String)>>;
    /// The entries of the log that are asked for, each with the place from which the next page goes on.
    fn audit(&self, query: &AuditQuery) -> Result<Vec<(u64, audit::AuditEntry)>>;
    /// Durable once it returns.
    fn commit(&self, change: &Change) -> Result<()>;
    /// Gives everything as it was at one moment, jobs oldest first.
    fn export(&self, archive: &mut dyn Archive) -> Result<()>;
    /// Fills an empty store with what `source` gives, all or nothing.
    fn import(&self, source: &mut dyn FnMut(&mut dyn Archive) -> Result<()>) -> Result<()>;
}

/// The jobs, as a serving hub works them.
pub trait Store: Send + Sync {
    fn registry(&self) -> &dyn Registry;
    fn jobs(&self, query: &Query) -> Result<Vec<Record>>;
    /// The running job that has this claim, and the oldest job, `skipped` aside, of each line that is
    /// open to any device or meant for one of this name.
    fn heads(&self, device: &str, claim: &str, skipped: &[String]) -> Result<Vec<Record>>;
    /// The oldest queued job of each line, up to `limit`. The lines for any device come first.
    fn all_heads(&self, limit: usize) -> Result<Vec<Record>>;
    /// Counts the stored jobs by type and state.
    fn count_jobs(&self) -> Result<Vec<Count>>;
    /// Counts the jobs that ended at `since` or later.
    fn endings(&self, since: u64) -> Result<Vec<Endings>>;
    /// Opens a job's file or its results, and gives the length too.
    fn blob(&self, id: &str, blob: Blob) -> Result<Option<(Box<dyn Read>, u64)>>;
    /// Stores results that a commit may then make the job's.
    fn upload(&self, id: &str, results: &mut dyn Read) -> Result<Box<dyn Upload>>;
    /// Durable once it returns. It is a conflict too if two running jobs would have one claim.
    fn commit(&self, writes: Vec<JobWrite>, change: &Change) -> Result<()>;
    /// Notes that a job was heard of, if it runs under this claim, and gives its record either way.
    /// Like a sighting, a crash may lose this.
    fn renew(&self, id: &str, claim: &str, snapshot: Option<&Snapshot>) -> Result<Option<Record>>;
    fn put_sighting(&self, key: &str, text: &str) -> Result<()>;
    /// Checks that the store can be written to now.
    fn check(&self) -> Result<()>;
    /// The room that is left on its disk, if it can tell.
    fn free_bytes(&self) -> Result<Option<u64>>;
}

/// Deleted when it is dropped, unless a commit has adopted it.
pub trait Upload {
    fn name(&self) -> &str;
}

#[derive(Clone, Copy)]
pub enum Blob {
    Input,
    Results,
}

/// Takes in the whole content of a store, a piece at a time. A length is that of its reader.
pub trait Archive {
    fn document(&mut self, table: Table, key: &str, text: &str) -> Result<()>;
    fn job(&mut self, record: &Record, input: &mut dyn Read, length: u64) -> Result<()>;
    /// Is called right after `job`, for that job.
    fn results(&mut self, id: &str, results: &mut dyn Read, length: u64) -> Result<()>;
    fn audit(&mut self, entry: &audit::AuditEntry) -> Result<()>;
}

/// A change that calls may be waiting for, on this hub or on another.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Notice {
    Claimable(ClaimableJob),
    /// The job of this id has ended.
    Ended(String),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ClaimableJob {
    pub id: String,
    pub demand: Requirements,
    pub target: Option<String>,
    /// The first of the hosts that it starts at.
    pub starts: Vec<AllowlistEntry>,
}

pub type OnNotice = Arc<dyn Fn(Notice) + Send + Sync>;

impl Notice {
    /// Few enough for a notice to stay within PostgreSQL's limit.
    const MAX_STARTS: usize = 16;

    fn of(record: &Record) -> Option<Notice> {
        match record.state {
            State::Queued => Some(Notice::Claimable(ClaimableJob {
                id: record.id.clone(),
                demand: record.demand.clone(),
                target: record.target.clone(),
                starts: Vec::from_iter(record.starts.iter().take(Notice::MAX_STARTS).cloned()),
            })),
            State::Running => None,
            State::Done | State::Failed | State::Canceled => Some(Notice::Ended(record.id.clone())),
        }
    }
}

impl dyn Registry + '_ {
    pub fn get<T: DeserializeOwned>(&self, table: Table, key: &str) -> Result<Document<T>> {
        Ok(Document::new(table, key.into(), self.document(table, key)?))
    }

    pub fn find_all<T: DeserializeOwned>(&self, table: Table) -> Result<Vec<Document<T>>> {
        let documents = self.documents(table)?.into_iter();
        let found = documents.map(|(key, text)| Document::new(table, key, Some(text)));
        Ok(found.collect())
    }

    pub fn list<T: DeserializeOwned>(&self, table: Table) -> Result<Vec<T>> {
        let found = self.find_all(table)?.into_iter();
        Ok(found.filter_map(|found| found.value).collect())
    }
}

/// Says which store to open.
pub enum Location {
    Folder(Home),
    #[cfg(feature = "postgres")]
    Database(Box<postgres::Target>, Trust),
}

/// What a store is opened for. Only writing migrates one that an earlier release stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    Read,
    Write,
}

/// Why a database URL cannot be used at all.
pub enum BadUrl {
    #[cfg(feature = "postgres")]
    Malformed(postgres::UrlError),
    #[cfg(not(feature = "postgres"))]
    NotBuilt,
}

impl Location {
    #[cfg(feature = "postgres")]
    pub fn database(url: &str, trust: &Trust) -> std::result::Result<Location, BadUrl> {
        let target = postgres::Target::parse(url).map_err(BadUrl::Malformed)?;
        Ok(Location::Database(Box::new(target), trust.clone()))
    }

    #[cfg(not(feature = "postgres"))]
    pub fn database(_: &str, _: &Trust) -> std::result::Result<Location, BadUrl> {
        Err(BadUrl::NotBuilt)
    }

    pub fn registry(&self, purpose: Purpose) -> Result<Box<dyn Registry>> {
        Ok(match self {
            Self::Folder(home) => {
                if purpose == Purpose::Write {
                    home.migrate()?;
                }
                Box::new(folder::FolderRegistry::new(home))
            }
            #[cfg(feature = "postgres")]
            Self::Database(target, trust) => {
                Box::new(postgres::Postgres::open(target, trust, purpose)?)
            }
        })
    }

    pub fn serve(&self, on_notice: OnNotice) -> Result<Box<dyn Store>> {
        Ok(match self {
            Self::Folder(home) => {
                home.migrate()?;
                Box::new(folder::FolderStore::open(home, on_notice)?)
            }
            #[cfg(feature = "postgres")]
            Self::Database(target, trust) => {
                let store = postgres::Postgres::open(target, trust, Purpose::Write)?;
                store.listen(on_notice)?;
                Box::new(store)
            }
        })
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Folder(home) => write!(f, "the folder {}", home.path().join("hub").display()),
            #[cfg(feature = "postgres")]
            Self::Database(target, _) => target.fmt(f),
        }
    }
}

impl fmt::Display for BadUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            #[cfg(feature = "postgres")]
            Self::Malformed(error) => error.fmt(f),
            #[cfg(not(feature = "postgres"))]
            Self::NotBuilt => f.write_str(
                "this build has no PostgreSQL support; build one with `make dist FEATURES=postgres`, \
                 or add `--features postgres` to `cargo install`",
            ),
        }
    }
}
