//! The two Linux modes, as the init process sets them up.

pub mod connect_broker;
mod filter;
pub mod landlock;
mod mounts;
pub mod namespaces;
