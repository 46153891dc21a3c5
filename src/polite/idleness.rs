//! Records that a job is doing nothing but wait for a site's pace. The job sets it. The agent reads
//! it to decide whether to start another job, and to say why this one is slow.

use crate::base::cancel::lock;
use crate::rules::policy::Host;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

#[derive(Clone, Debug, Default)]
pub struct Idleness(Arc<Mutex<Option<(Host, Instant)>>>);

impl Idleness {
    /// The site that the job waits for, and how long ago it last did anything else.
    pub fn waiting_for(&self) -> Option<(Host, Duration)> {
        let (site, since) = lock(&self.0).clone()?;
        Some((site, since.elapsed()))
    }

    /// Notes that the job now waits for `site`. Changes nothing if it is waiting already.
    pub fn begin(&self, site: &Host) {
        lock(&self.0).get_or_insert_with(|| (site.clone(), Instant::now()));
    }

    /// Notes that the job is at work again.
    pub fn end(&self) {
        *lock(&self.0) = None;
    }
}
