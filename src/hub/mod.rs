//! One queue for many devices: the server, its stores, and the client that makes it a `Queue` and a `Desk`.

pub mod account;
pub mod client;
mod protocol;
pub mod server;
pub mod store;
