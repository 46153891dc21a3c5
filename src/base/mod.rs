//! What every other room needs: cancellation, time, text for people, JSON and the two kinds of
//! error. Nothing here knows of jobs, sockets or files.

pub mod cancel;
pub mod clock;
mod failure;
mod halt;
pub mod json;
pub mod json_input;
pub mod panics;
pub mod crypto;
pub mod warnings;
pub mod text;

pub use failure::{ErrorName, Failure};
pub use halt::Halt;

pub const KB: usize = 1024;
pub const MB: usize = KB * KB;
