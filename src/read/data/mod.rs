//! Turns what a page embeds into plain JSON, and selects parts of it. Text in, text out: the browser is elsewhere.
//!
//! Keys keep their order and numbers their spelling. Every step has a limit, so that a small payload cannot take
//! the stack, the memory or the job's time.

pub mod embedded;
mod error;
pub mod flight;
mod json;
pub mod json_ld;
pub mod nuxt;
pub mod output;
pub mod select;

pub use error::Error;
pub use json::{Json, Node, repair_surrogates};

/// The largest payload read, and the most that decoding it or selecting from it may give.
pub const MAX_BYTES: usize = 64 << 20;
/// The deepest nesting. Common JSON readers give up at about twice this.
pub const MAX_DEPTH: usize = 512;
