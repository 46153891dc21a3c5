//! What `http.batch` and `crawl` share.
//!
//! ```text
//! requests --> lanes --> visit ------------> fetch --> bytes --> the job's reader --> item
//!              one for   gate, pace, retry   hops
//!              a site
//! ```

mod exact;
mod lanes;
mod schedule;
mod visit;
#[cfg(feature = "crawl")]
mod whole;

pub use exact::ExactBytes;
pub use lanes::{Lanes, RequestWork, Step};
pub use visit::{Advance, Ending, Escort, Visit};
#[cfg(feature = "crawl")]
pub use {
    visit::{Turnback, Wait},
    whole::Unfetched,
};

use super::Context;
use crate::job::Kind;
use crate::job::http::Manners;
use crate::polite::{Gate, Pace, Retries};
use std::io;

/// One job's way to the web.
pub struct Web<'a> {
    pub context: &'a Context,
    pub gate: Gate,
    pace: Pace,
    manners: Manners,
}

impl<'a> Web<'a> {
    pub fn new(context: &'a Context, manners: Manners) -> io::Result<Web<'a>> {
        let mut gate = context.gate(Kind::Http);
        gate.retries = Retries {
            most: manners.retries,
            pace: manners.delay,
        };
        Ok(Web {
            context,
            gate,
            pace: Pace::new(&context.home, Kind::Http)?,
            manners,
        })
    }
}
