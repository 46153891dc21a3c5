//! The two Linux modes, as the warden sets them up.

mod filter;
pub mod landlock;
mod mounts;
pub mod namespaces;
pub mod supervisor;
