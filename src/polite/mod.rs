//! Politeness: the gate that every request and navigation passes, and the pace of each site.

mod gate;
mod idleness;
mod pace;
mod reading;
pub mod retry;
mod rulebook;

pub use gate::{Admission, Denial, Gate, Verdict};
pub use idleness::Idleness;
pub use pace::{Pace, Place, Turn};
pub use retry::Retries;

use crate::rules::policy::Host;
use std::sync::Arc;

/// Told of every refused host and port, to file a network request.
pub type OnRefusal = Arc<dyn Fn(&Host, u16) + Send + Sync>;
