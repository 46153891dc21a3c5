//! A job's turn at a site, which a page's steps hand on from one document to the next.

use crate::base::ItemError;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use crate::base::cancel::{Cancel, Stop, lock};
use crate::browser::Pacer;
use crate::polite::{Admission, Pace, Turn};

/// Dropping it ends the turn, and any wait for another.
pub struct SiteTurn(Arc<Shared>);

struct Shared {
    pace: Arc<Pace>,
    delay: Duration,
    cancel: Cancel,
    turn: Mutex<Option<Turn>>,
}

impl SiteTurn {
    pub fn new(turn: Option<Turn>, pace: &Arc<Pace>, delay: Duration, cancel: &Cancel) -> SiteTurn {
        SiteTurn(Arc::new(Shared {
            pace: Arc::clone(pace),
            delay,
            cancel: cancel.child(),
            turn: Mutex::new(turn),
        }))
    }

    pub fn pacer(&self) -> Pacer {
        let shared = Arc::clone(&self.0);
        Arc::new(move |next| shared.move_on(next))
    }

    /// Keeps the turn from lapsing while a page goes on for longer than its usual time.
    pub fn renew(&self) {
        if let Some(Err(error)) = lock(&self.0.turn).as_mut().map(Turn::renew) {
            log::debug!("the turn at a site was not renewed: {error}");
        }
    }
}

impl Drop for SiteTurn {
    fn drop(&mut self) {
        self.0.cancel.stop(Stop::Shutdown);
        *lock(&self.0.turn) = None;
    }
}

impl Shared {
    /// Waits as between two pages of the job.
    fn move_on(&self, next: &Admission) -> Result<(), ItemError> {
        *lock(&self.turn) = None;
        let delay = self.delay.max(next.crawl_delay);
        self.cancel.sleep(delay)?;
        let turn = self.pace.wait(&next.site, delay, &self.cancel);
        *lock(&self.turn) = turn?;
        Ok(self.cancel.check()?)
    }
}
