//! The hub, which keeps one queue for many devices. The core build leaves this module out. A
//! [`store`] only keeps data and detects conflicts. What follows from a call is decided once for
//! both stores, in the modules beside it, and the [`server`] turns HTTP into those calls. The other
//! end is `fleet::client`.

pub mod account;
pub mod admin;
pub mod audit;
pub mod backup;
mod claims;
pub mod devices;
mod error;
mod jobs;
mod lease;
mod maintenance;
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

pub use error::Error;
