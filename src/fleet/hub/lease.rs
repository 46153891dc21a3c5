//! A claim is a lease: it holds for as long as its device is heard from. Pure.
//!
//! ```text
//!           poll                      upload
//! queued ---------> Held ---------------------------------> done, failed or canceled
//!   ^              | ^  '-- cancel --> Canceled -- upload or silence --> canceled
//!   |    heartbeat '-'  |
//!   |                   | silence for a whole lease
//!   |   safe to repeat  v   not safe, or its third attempt
//!   '------------------ * ------------------------------> failed: Lapsed -- late upload --> done
//!
//! While it is queued again, its device gets back to Held with its next heartbeat, after a restart
//! too, and that spends no attempt. Once the job was claimed again, the device is told Lost.
//! ```

use crate::fleet::protocol::LeaseStatus;
use crate::fleet::queue::{Record, State};
use std::collections::VecDeque;
use std::time::{Duration, Instant};

/// A check that comes later than this after the one before shows that the hub was stalled.
const MAX_ROUND: Duration = Duration::from_secs(2);

pub fn standing(record: &Record, claim: &str) -> LeaseStatus {
    if !record.is_claimed_by(Some(claim)) || record.outcome.is_some() {
        return LeaseStatus::Lost;
    }
    match record.state {
        State::Running if !record.cancel_requested => LeaseStatus::Held,
        State::Running | State::Canceled => LeaseStatus::Canceled,
        State::Failed => LeaseStatus::Lapsed,
        State::Queued | State::Done => LeaseStatus::Lost,
    }
}

/// The periods in which this hub could have received a heartbeat. Only they count against a silent
/// device: not the time before the hub started, nor while it was stalled or its store was away.
pub struct Uptime {
    lease: Duration,
    last_round: Instant,
    /// The latest periods, oldest first, and no more of them than make up a lease.
    periods: VecDeque<Period>,
    total: Duration,
}

struct Period {
    began: Instant,
    length: Duration,
}

impl Uptime {
    pub fn new(lease: Duration, now: Instant) -> Uptime {
        Uptime {
            lease,
            last_round: now,
            periods: VecDeque::new(),
            total: Duration::ZERO,
        }
    }

    /// Notes the time since the last round, in which the store did or did not work.
    pub fn add_check(&mut self, now: Instant, store_worked: bool) {
        let began = self.last_round;
        let length = now - began;
        self.last_round = now;
        if !store_worked || length > MAX_ROUND {
            return;
        }
        self.periods.push_back(Period { began, length });
        self.total += length;
        while let Some(oldest) = self.periods.front()
            && self.total - oldest.length >= self.lease
        {
            self.total -= oldest.length;
            self.periods.pop_front();
        }
    }

    /// For how long a device must have been silent to have missed a whole lease of the hub's
    /// uptime; `None` until the hub has been up that long.
    pub fn silence_to_lapse(&self, now: Instant) -> Option<Duration> {
        let surplus = self.total.checked_sub(self.lease)?;
        let since = self.periods.front()?.began + surplus;
        Some(now - since)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// After rounds at these seconds, with a lease of 3; a negative one found the store away.
    fn silence_to_lapse(rounds: &[i64]) -> Option<u64> {
        let start = Instant::now();
        let mut uptime = Uptime::new(Duration::from_secs(3), start);
        for round in rounds {
            uptime.add_check(
                start + Duration::from_secs(round.unsigned_abs()),
                *round > 0,
            );
        }
        let silence = uptime.silence_to_lapse(uptime.last_round);
        silence.map(|silence| silence.as_secs())
    }

    #[test]
    fn silence_counts_only_while_the_hub_could_hear() {
        assert_eq!(silence_to_lapse(&[1, 2]), None, "it has just started");
        assert_eq!(silence_to_lapse(&[1, 2, 3, 4, 6]), Some(3));
        assert_eq!(silence_to_lapse(&[1, 2, 3, 23, 24]), Some(23), "a stall");
        assert_eq!(
            silence_to_lapse(&[1, 2, 3, -4, -5, 6]),
            Some(5),
            "an outage"
        );
        assert_eq!(silence_to_lapse(&[1, 21, 22, 23, 24]), Some(3));
    }
}
