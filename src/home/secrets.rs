//! Stores the device's secrets in one private file. Where a secret may be sent, and masking it in
//! results, are left to `rules::secret`.

use super::Home;
use super::files::{self, Lock};
use crate::base::Halt;
use crate::rules::secret::{Hidden, Reach, Secret, Secrets};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::{fmt, io};

#[derive(Debug)]
pub enum Error {
    Absent {
        name: String,
    },
    /// The file does not parse. The parser's message is left out, as it may quote a value.
    Damaged(PathBuf),
    Io(io::Error),
}

#[derive(Serialize, Deserialize)]
struct Stored {
    value: String,
    #[serde(flatten)]
    reach: Reach,
}

type File = BTreeMap<String, Stored>;

pub fn path(home: &Home) -> PathBuf {
    home.path().join("secrets.json")
}

/// Each secret's name and where it may go.
pub fn list(home: &Home) -> Result<BTreeMap<String, Reach>, Error> {
    let stored = read(home)?.into_iter();
    Ok(stored.map(|(name, stored)| (name, stored.reach)).collect())
}

/// The name of a secret that commands may not have, if the device holds one.
pub fn first_not_for_commands(home: &Home) -> Result<Option<String>, Error> {
    let mut stored = list(home)?.into_iter();
    Ok(stored.find(|(_, reach)| !reach.exec).map(|(name, _)| name))
}

/// The secrets of one job. All of them must be there.
pub fn load(home: &Home, names: &BTreeSet<String>) -> Result<Secrets, Error> {
    if names.is_empty() {
        return Ok(Secrets::default());
    }
    let mut file = read(home)?;
    let mut by_name = BTreeMap::new();
    for name in names {
        let Some(Stored { value, reach }) = file.remove(name) else {
            return Err(Error::Absent { name: name.clone() });
        };
        let value = Hidden::new(value);
        by_name.insert(name.clone(), Secret { value, reach });
    }
    Ok(Secrets::new(by_name))
}

pub fn set(home: &Home, name: &str, secret: Secret) -> Result<(), Error> {
    let stored = Stored {
        value: secret.value.reveal().to_owned(),
        reach: secret.reach,
    };
    let _lock = lock(home)?;
    let mut file = read(home)?;
    file.insert(name.to_owned(), stored);
    Ok(files::write_json(&path(home), &file)?)
}

pub fn remove(home: &Home, name: &str) -> Result<(), Error> {
    let _lock = lock(home)?;
    let mut file = read(home)?;
    if file.remove(name).is_none() {
        return Err(Error::Absent {
            name: name.to_owned(),
        });
    }
    if file.is_empty() {
        files::remove(&path(home))?;
        return Ok(files::sync_folder(home.path())?);
    }
    Ok(files::write_json(&path(home), &file)?)
}

/// Comes before every change.
fn lock(home: &Home) -> io::Result<Lock> {
    home.migrate()?;
    Lock::wait(&home.path().join("secrets.lock"))
}

fn read(home: &Home) -> Result<File, Error> {
    let Some(bytes) = files::read(&path(home))? else {
        return Ok(File::new());
    };
    serde_json::from_slice(&bytes).map_err(|_| Error::Damaged(path(home)))
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Error::Absent { name } => write!(
                f,
                "this device has no secret {name}; `si-agent secret set {name} --host HOST` stores one"
            ),
            Error::Damaged(path) => write!(
                f,
                "{} is damaged; delete it and set the secrets again",
                path.display()
            ),
            Error::Io(error) => error.fmt(f),
        }
    }
}

impl std::error::Error for Error {}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Error {
        Error::Io(error)
    }
}

impl From<Error> for Halt {
    fn from(error: Error) -> Halt {
        match error {
            Error::Io(error) => Halt::Machine(error),
            other => Halt::Failed(other.into()),
        }
    }
}
