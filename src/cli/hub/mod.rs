//! The commands that serve a hub and administer it.

pub mod accounts;
pub mod audit;
pub mod backup;
pub mod serve;
mod store;
