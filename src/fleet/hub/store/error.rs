//! Why a store did not do what it was asked to.

use std::path::PathBuf;
use std::{fmt, io};

/// A `place` names a database without its password.
#[derive(Debug)]
#[cfg_attr(not(feature = "postgres"), allow(dead_code))]
pub enum Error {
    /// Someone else changed what the commit was based on, and nothing was written.
    Conflict,
    Disk(io::Error),
    AnotherHub {
        folder: PathBuf,
    },
    /// An import needs a store without accounts, invites, jobs or requests.
    NotEmpty,
    /// What was given to import is not a whole export.
    BadBackup {
        why: String,
    },
    /// No connection could be made or kept. A later try may work.
    Unreachable {
        place: String,
        cause: io::Error,
    },
    /// Every connection stayed in use.
    Busy {
        place: String,
    },
    /// The database answered a statement with an error.
    Sql {
        place: String,
        code: String,
        message: String,
    },
    UnknownSchema {
        found: String,
        supported: usize,
    },
    /// A command that only reads has met tables that it would have to migrate.
    NeedsMigration {
        found: usize,
    },
    /// The tables must be migrated, and an earlier release is connected.
    OlderHub {
        place: String,
    },
    /// A pooler gives each transaction whichever connection is free.
    TransactionPooler {
        place: String,
    },
}

pub type Result<T> = std::result::Result<T, Error>;

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Conflict => f.write_str("others keep changing the same thing; try again"),
            Self::Disk(error) => error.fmt(f),
            Self::AnotherHub { folder } => write!(
                f,
                "another hub serves {}; several need --database-url",
                folder.display()
            ),
            Self::NotEmpty => f.write_str(
                "the store is in use; import needs one without tokens, devices or jobs. Nothing was \
                 changed",
            ),
            Self::BadBackup { why } => write!(
                f,
                "the file is not a whole export of this or an earlier si-agent ({why}). Nothing was \
                 imported"
            ),
            Self::Unreachable { place, cause } => write!(f, "{place}: {cause}"),
            Self::Busy { place } => write!(f, "{place} is too busy"),
            Self::Sql { place, code, message } => {
                write!(f, "{place} refused a statement: {message} (SQLSTATE {code})")
            }
            Self::UnknownSchema { found, supported } => write!(
                f,
                "the database has schema version {found}, and this si-agent reads version \
                 {supported}; upgrade si-agent. Nothing was changed"
            ),
            Self::NeedsMigration { found } => write!(
                f,
                "the database has schema version {found}, which this command does not read; stop the \
                 older hub, and `si-agent serve` migrates it. Nothing was changed"
            ),
            Self::OlderHub { place } => write!(
                f,
                "an older si-agent is connected to {place}, so its tables cannot be migrated; stop \
                 every older hub first, or use that release. Nothing was changed"
            ),
            Self::TransactionPooler { place } => write!(
                f,
                "{place} is behind a pooler in transaction mode, where LISTEN and prepared statements \
                 cannot work; use session mode (pool_mode = session in PgBouncer), or connect directly"
            ),
        }
    }
}

impl std::error::Error for Error {}

/// A store's error may have travelled through a reader.
impl From<io::Error> for Error {
    fn from(error: io::Error) -> Error {
        error.downcast().unwrap_or_else(Error::Disk)
    }
}
