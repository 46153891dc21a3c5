//! What a user can ask of the agent, whichever interface they use: run a job now, submit it, list
//! jobs, and get results.
//!
//! Nothing here reads arguments, catches signals or prints. The caller passes in checked values, a
//! cancel flag and a [`Destination`] for results, and gets back values or an [`Error`].

mod backend;
mod destination;
#[cfg(feature = "crawl")]
mod model_run;
mod one_page;
mod out_file;
mod results;
mod run;
mod submit;
mod verdict;
#[cfg_attr(not(feature = "crawl"), path = "without_watch.rs")]
mod watch;

pub use backend::Backend;
pub use destination::{Destination, Presentation};
#[cfg(feature = "crawl")]
pub use model_run::{ModelRun, Outcome};
pub use one_page::OnePage;
pub use run::Run;
pub use submit::{Overrides, Target};
pub use verdict::{Ending, Verdict};
pub use watch::Watch;

use crate::base::json_input::Invalid;
use crate::fleet::{client, queue};
use crate::home::{Home, Settings, secrets};
use std::{fmt, io};

/// The home and its checked settings, which nearly every operation starts from.
pub struct Device {
    pub home: Home,
    pub settings: Settings,
}

impl Device {
    pub fn open() -> Result<Device> {
        let home = Home::open(Home::locate()?)?;
        let settings = Settings::load(&home)?;
        Ok(Device { home, settings })
    }
}

#[derive(Debug)]
pub enum Error {
    /// A job file or the settings break a rule.
    Invalid(Invalid),
    /// The operation cannot be done, and the text says why.
    Failed(String),
    Io(io::Error),
    Queue(queue::Error),
    Hub(client::Error),
}

pub type Result<T> = std::result::Result<T, Error>;

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Invalid(error) => error.fmt(f),
            Self::Failed(why) => f.write_str(why),
            Self::Io(error) => error.fmt(f),
            Self::Queue(error) => error.fmt(f),
            Self::Hub(error) => error.fmt(f),
        }
    }
}

impl From<Invalid> for Error {
    fn from(error: Invalid) -> Error {
        Error::Invalid(error)
    }
}

impl From<secrets::Error> for Error {
    fn from(error: secrets::Error) -> Error {
        Error::Failed(error.to_string())
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Error {
        Error::Io(error)
    }
}

impl From<queue::Error> for Error {
    fn from(error: queue::Error) -> Error {
        Error::Queue(error)
    }
}

impl From<client::Error> for Error {
    fn from(error: client::Error) -> Error {
        Error::Hub(error)
    }
}
