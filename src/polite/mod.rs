//! Decides whether and when a request may be sent. The [`Gate`] applies the allowlist and
//! robots.txt, the [`Pace`] spaces out the visits to a site, and [`retry`] says when to try again.
//! Sending requests in the right order is left to `run`.

mod gate;
mod idleness;
mod pace;
pub mod retry;
mod robots_fetch;
mod robots_store;

pub use gate::{Admission, Gate, GateDecision};
pub use idleness::Idleness;
pub use pace::{Pace, QueuePosition, Turn, TurnAttempt};
pub use retry::Retries;

use crate::rules::policy::Host;
use std::sync::Arc;

/// Called with each host and port that the allowlist refuses, so that a network request can be
/// filed for an administrator to approve.
pub type OnRefusal = Arc<dyn Fn(&Host, u16) + Send + Sync>;
