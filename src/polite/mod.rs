//! Politeness: the gate that every request and navigation passes, and the pace of each site.

mod gate;
mod idleness;
mod pace;
pub mod retry;
mod robots_fetch;
mod robots_store;

pub use gate::{Admission, Gate, GateDecision, GateError};
pub use idleness::Idleness;
pub use pace::{Pace, QueuePosition, Turn, TurnAttempt};
pub use retry::Retries;

use crate::rules::policy::Host;
use std::sync::Arc;

/// Told of every refused host and port, to file a network request.
pub type OnRefusal = Arc<dyn Fn(&Host, u16) + Send + Sync>;
