//! Why a payload gives no JSON. Each costs one extract, and none is worth another try.

use super::{MAX_BYTES, MAX_DEPTH};
use std::{fmt, io};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Error {
    /// With the parser's account of where it went wrong.
    NotJson(String),
    NotNuxt,
    NoFlightRow,
    TooLarge,
    TooDeep,
    /// A small payload would give more than may be returned.
    ExpandsTooFar,
    TooMany {
        what: &'static str,
        most: usize,
    },
    /// The machine could not start the decoder's thread.
    NoThread(io::ErrorKind),
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let megabytes = MAX_BYTES >> 20;
        match self {
            Error::NotJson(why) => write!(f, "it is not JSON: {why}"),
            Error::NotNuxt => f.write_str("it is not a Nuxt payload"),
            Error::NoFlightRow => f.write_str("none of its rows parses"),
            Error::TooLarge => write!(f, "it is larger than {megabytes} MB"),
            Error::TooDeep => write!(f, "it nests deeper than {MAX_DEPTH} levels"),
            Error::ExpandsTooFar => write!(f, "it expands to more than {megabytes} MB"),
            Error::TooMany { what, most } => write!(f, "it takes more than {most} {what}"),
            Error::NoThread(why) => write!(f, "this machine cannot start its decoder ({why})"),
        }
    }
}

impl std::error::Error for Error {}
