//! Jobs that wait for their turn. `queue` has a job's states and a device's own queue, and `agent`
//! claims jobs and runs them. `hub` keeps one queue for many devices, which reach it through
//! `client` in the terms of `protocol`. Running a job is left to `run`.

pub mod agent;
pub mod client;
#[cfg(feature = "hub")]
pub mod hub;
pub mod protocol;
pub mod queue;
