//! Jobs that wait for their turn: the queue, the agent that works it, and the hub that keeps one
//! queue for many devices. Running a job is left to `run`.

pub mod agent;
pub mod client;
#[cfg(feature = "hub")]
pub mod hub;
pub mod protocol;
pub mod queue;
