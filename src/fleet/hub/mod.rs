//! One queue for many devices.
//!
//! A [`store`] only keeps and locks. What follows from a call is decided once for both stores, in
//! the modules beside it; the [`server`] turns HTTP into those calls, and the [`client`] makes them.

pub mod account;
pub mod admin;
pub mod audit;
pub mod backup;
mod claims;
mod error;
pub mod fleet;
mod jobs;
mod lease;
mod matching;
mod metrics;
mod overview;
mod presence;
mod record;
mod requests;
pub mod server;
pub mod store;
#[cfg(test)]
mod tests;
mod upkeep;

pub use error::Error;
