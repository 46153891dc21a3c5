//! A page's own clock, against which its time limits are measured. It starts when the page is
//! opened, and stands still while a step's navigation waits for its site's pace.

use std::time::{Duration, Instant};

use crate::base::cancel::POLL;

/// A moment on a page's [`Clock`].
pub type PageTime = Duration;

pub struct Clock {
    zero: Instant,
    held_since: Option<Instant>,
}

impl Clock {
    pub fn start() -> Clock {
        Clock {
            zero: Instant::now(),
            held_since: None,
        }
    }

    pub fn now(&self) -> PageTime {
        self.held_since.unwrap_or_else(Instant::now) - self.zero
    }

    /// Gives the page all its time again.
    pub fn renew(&mut self) {
        self.zero = self.held_since.unwrap_or_else(Instant::now);
    }

    /// Stops the clock, or lets it run on.
    pub fn hold(&mut self, is_held: bool) {
        if is_held {
            self.held_since.get_or_insert_with(Instant::now);
        } else if let Some(since) = self.held_since.take() {
            self.zero += since.elapsed();
        }
    }

    /// The moment after so much more `time`, or `latest` if that comes first.
    pub fn after(&self, time: Duration, latest: PageTime) -> PageTime {
        latest.min(self.now() + time)
    }

    /// The real time at which `moment` comes. While the clock is stopped that is unknown, so this
    /// gives a time to ask again.
    pub fn instant_of(&self, moment: PageTime) -> Instant {
        match self.held_since {
            Some(_) => Instant::now() + POLL,
            None => self.zero + moment,
        }
    }
}
