//! Keeps the programs that the agent starts within bounds: `process` ends them with the agent,
//! `sandbox` cuts them off from the network and the home, and `egress` is their one way out.
//! Which program runs, and for how long, is left to `run` and `browser`.

pub mod egress;
pub mod process;
pub mod sandbox;
