//! The way to the web that `http.batch` and `crawl` share. What is made of a response is left to them.
//!
//! ```text
//! requests --> lanes -----> visit -------------> fetch -----> response
//!              one for      gate, pace, retry    redirects
//!              each site
//! ```

mod blocking;
mod exact_bytes;
mod lanes;
mod schedule;
mod visit;

pub use blocking::{FetchError, Fetched};
pub use exact_bytes::ExactBytes;
pub use lanes::{LaneWork, Lanes};
pub use visit::{HopPolicy, HopRefusal, Step, Visit, VisitResult, Wait};

use super::Context;
use crate::job::Kind;
use crate::job::http::Politeness;
use crate::polite::{Gate, Pace, Retries};
use crate::rules::policy::Allowlist;
use std::io;
use std::sync::Arc;

/// One job's HTTP client, with the gate and the pace that each of its requests passes.
pub struct PoliteClient<'a> {
    pub context: &'a Context,
    pub gate: Arc<Gate>,
    pace: Pace,
    politeness: Politeness,
}

impl<'a> PoliteClient<'a> {
    /// `names` has the hosts that the job names.
    pub fn new(
        context: &'a Context,
        politeness: Politeness,
        names: Allowlist,
    ) -> io::Result<PoliteClient<'a>> {
        let mut gate = context.gate(Kind::Http, names);
        gate.retries = Retries {
            most: politeness.retries,
            pace: politeness.delay,
        };
        Ok(PoliteClient {
            context,
            gate: Arc::new(gate),
            pace: Pace::new(&context.home, Kind::Http)?,
            politeness,
        })
    }
}
