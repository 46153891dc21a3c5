//! Decides whether a failed request is worth another try, and how long its site is left alone
//! before that. Pure; the waiting and the sending are left to the callers.

use crate::base::clock;
use crate::net::http::header::{DATE, RETRY_AFTER};
use crate::net::{self, Response};
use std::time::Duration;

const MAX_WAIT: Duration = Duration::from_secs(60);

/// A failure that is worth another try.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TransientFailure {
    /// What `Retry-After` asked for.
    asked: Option<Duration>,
}

/// A job's `retries`. The default is none.
#[derive(Clone, Copy, Debug, Default)]
pub struct Retries {
    /// How many tries may follow the first.
    pub most: usize,
    /// The site's pace. Without `Retry-After`, the wait is twice this, and doubles with each try.
    pub pace: Duration,
}

/// What to do after a transient failure. Each variant has the time for which the site is left
/// alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RetryDecision {
    TryAgain(Duration),
    GiveUp(Duration),
    /// The site asks for longer than a job waits.
    SkipSite(Duration),
}

impl TransientFailure {
    pub fn of_response(response: &Response) -> Option<TransientFailure> {
        let header = |name| response.headers.get(name)?.to_str().ok();
        TransientFailure::of_status(
            response.status,
            header(RETRY_AFTER),
            header(DATE),
            clock::now(),
        )
    }

    pub fn of_error(error: &net::Error) -> Option<TransientFailure> {
        let may_pass = matches!(error, net::Error::Timeout | net::Error::Connection(_));
        may_pass.then_some(TransientFailure { asked: None })
    }

    /// `date` is the response's own, so that a wrong clock here does not matter; `now` stands in
    /// for it.
    fn of_status(
        status: u16,
        retry_after: Option<&str>,
        date: Option<&str>,
        now: u64,
    ) -> Option<TransientFailure> {
        if !matches!(status, 429 | 502..=504) {
            return None;
        }
        let now = date.and_then(clock::http_date).unwrap_or(now);
        let asked = retry_after.and_then(|value| parse_retry_after(value, now));
        Some(TransientFailure { asked })
    }
}

/// `Retry-After` holds either a number of seconds or a date. `now` is in milliseconds since 1970.
fn parse_retry_after(value: &str, now: u64) -> Option<Duration> {
    if let Ok(seconds) = value.trim().parse::<f64>() {
        // The cap keeps a huge number from overflowing a `Duration`.
        return (seconds >= 0.0).then(|| Duration::from_secs_f64(seconds.min(1e9)));
    }
    let then = clock::http_date(value)?;
    Some(Duration::from_millis(then.saturating_sub(now)))
}

impl Retries {
    /// The decision once `tries` tries have failed. `None` for a job without retries, which ignores
    /// `Retry-After` and keeps only its own pace.
    pub fn after(self, transient: TransientFailure, tries: usize) -> Option<RetryDecision> {
        Some(match transient.asked {
            _ if self.most == 0 => return None,
            Some(asked) if asked > MAX_WAIT => RetryDecision::SkipSite(asked),
            asked if tries > self.most => RetryDecision::GiveUp(asked.unwrap_or_default()),
            Some(asked) => RetryDecision::TryAgain(asked),
            None => RetryDecision::TryAgain((self.pace * (1 << tries)).min(MAX_WAIT)),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::RetryDecision::*;
    use super::*;

    #[test]
    fn the_wait_is_what_the_site_asks_or_else_doubles() {
        let s = Duration::from_secs;
        let retries = Retries {
            most: 5,
            pace: s(2),
        };
        for (status, retry_after, tries, expected) in [
            (503, None, 1, Some(TryAgain(s(4)))),
            (503, None, 2, Some(TryAgain(s(8)))),
            (503, None, 5, Some(TryAgain(s(60)))),
            (503, None, 6, Some(GiveUp(s(0)))),
            (503, Some("9"), 6, Some(GiveUp(s(9)))),
            (429, Some("60"), 1, Some(TryAgain(s(60)))),
            (429, Some("61"), 1, Some(SkipSite(s(61)))),
            (429, Some("1e400"), 6, Some(SkipSite(s(1_000_000_000)))),
            (429, Some("NaN"), 1, Some(TryAgain(s(4)))),
            (429, Some("soon"), 1, Some(TryAgain(s(4)))),
            (
                502,
                Some("Thu, 29 Feb 2024 23:59:07 GMT"),
                1,
                Some(TryAgain(s(7))),
            ),
            (
                504,
                Some("Thu, 01 Feb 2024 00:00:00 GMT"),
                1,
                Some(TryAgain(s(0))),
            ),
            (500, Some("1"), 1, None),
        ] {
            let transient = TransientFailure::of_status(
                status,
                retry_after,
                Some("Thu, 29 Feb 2024 23:59:00 GMT"),
                0,
            );
            let next = transient.and_then(|transient| retries.after(transient, tries));
            assert_eq!(next, expected, "{status} {retry_after:?}");
        }
    }
}
