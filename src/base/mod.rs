//! What every other room needs: cancellation, time, text for people, JSON and the two kinds of
//! error. Nothing here knows of jobs, sockets or files.

pub mod cancel;
pub mod clock;
pub mod crypto;
mod failure;
pub mod gaps;
mod halt;
pub mod json;
pub mod json_input;
pub mod panics;
pub mod text;
pub mod warnings;

pub use failure::{ErrorName, Failure, ItemError};
pub use halt::Halt;

pub const KB: usize = 1024;
pub const MB: usize = KB * KB;
