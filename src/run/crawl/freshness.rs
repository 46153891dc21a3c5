//! Decides which responses the cache may keep, and whether one may serve without a request. Pure.

use crate::base::clock::DAY_MS;
use crate::home::cache::Entry;
use crate::net::http::header::{self, HeaderName};
use chrono::NaiveDate;
use ring::digest::{SHA256, digest};
use std::time::Duration;

/// A day ends last in the zone that is so far behind UTC.
const LATEST_ZONE_MS: u64 = DAY_MS / 2;

/// When a page last changed, as its sitemap says.
#[derive(Clone, Copy)]
pub struct Lastmod {
    pub digest: u64,
    /// A copy from before this time may be out of date although the sitemap says the same.
    holds_from: u64,
}

/// What a job takes as proof that a stored page is still good.
pub struct Freshness {
    pub max_age: Duration,
    /// The job that this one tries again.
    pub retry_of: Option<String>,
}

impl Lastmod {
    /// `None` unless it names a day.
    pub fn parse(written: &str) -> Option<Lastmod> {
        let (day, rest) = NaiveDate::parse_and_remainder(written, "%Y-%m-%d").ok()?;
        let start = u64::try_from(day.and_hms_opt(0, 0, 0)?.and_utc().timestamp_millis()).ok()?;
        // Generators that know only the day often write its midnight.
        let has_time = rest.starts_with(['T', ' ']) && !rest[1..].starts_with("00:00");
        let hash = digest(&SHA256, written.as_bytes());
        Some(Lastmod {
            digest: u64::from_le_bytes(*hash.as_ref().first_chunk()?),
            holds_from: if has_time {
                0
            } else {
                start + DAY_MS + LATEST_ZONE_MS
            },
        })
    }
}

impl Freshness {
    pub fn needs_no_request(&self, entry: &Entry, lastmod: Option<Lastmod>, now: u64) -> bool {
        // After the clock was set back, no age is known.
        let age = now.checked_sub(entry.vouched_at).map(Duration::from_millis);
        let is_as_listed =
            |it: Lastmod| entry.lastmod == Some(it.digest) && entry.vouched_at >= it.holds_from;
        age.is_some_and(|age| age < self.max_age)
            || lastmod.is_some_and(is_as_listed)
            || self.is_of_retried_job(entry)
    }

    pub fn is_of_retried_job(&self, entry: &Entry) -> bool {
        self.retry_of.is_some() && entry.job == self.retry_of
    }
}

/// The headers that ask for a page only if it differs from the stored one.
pub fn conditions(entry: &Entry) -> impl Iterator<Item = (HeaderName, &str)> {
    // A page may change again within the second in which it was sent.
    let modified = entry
        .header("last-modified")
        .filter(|&it| Some(it) != entry.header("date"));
    let both = [
        (header::IF_NONE_MATCH, entry.header("etag")),
        (header::IF_MODIFIED_SINCE, modified),
    ];
    both.into_iter()
        .filter_map(|(name, value)| Some((name, value?)))
}

pub fn may_be_stored(headers: &[(String, String)]) -> bool {
    let controls = headers.iter().filter(|(name, _)| name == "cache-control");
    let mut directives = controls.flat_map(|(_, value)| value.split(','));
    !directives.any(|directive| directive.trim().eq_ignore_ascii_case("no-store"))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// 2024-05-06 at midnight, in UTC.
    const MAY_6: u64 = 1_714_953_600_000;

    fn entry(vouched_at: u64, lastmod: &str) -> Entry {
        Entry {
            headers: Vec::new(),
            vouched_at,
            is_from_private_address: false,
            lastmod: Lastmod::parse(lastmod).map(|it| it.digest),
            job: None,
            body: Vec::new(),
        }
    }

    #[test]
    fn a_lastmod_without_a_time_counts_once_its_day_has_ended_everywhere() {
        let freshness = Freshness {
            max_age: Duration::ZERO,
            retry_of: None,
        };
        for (stored, listed, hours, is_fresh) in [
            ("2024-05-06T07:08:09Z", "2024-05-06T07:08:09Z", 8, true),
            ("2024-05-06T07:08:09Z", "2024-05-06T07:08:10Z", 8, false),
            ("2024-05-06", "2024-05-06", 35, false),
            ("2024-05-06", "2024-05-06", 36, true),
            (
                "2024-05-06T00:00:00+00:00",
                "2024-05-06T00:00:00+00:00",
                8,
                false,
            ),
            ("2024-05", "2024-05", 9000, false),
            ("", "", 9000, false),
        ] {
            let entry = entry(MAY_6 + hours * 3_600_000, stored);
            assert_eq!(
                freshness.needs_no_request(&entry, Lastmod::parse(listed), u64::MAX),
                is_fresh,
                "{listed} {hours}"
            );
        }
    }

    #[test]
    fn a_page_from_the_future_is_not_young() {
        let freshness = Freshness {
            max_age: Duration::from_millis(10),
            retry_of: None,
        };
        let is_fresh =
            [99, 100, 109, 110].map(|now| freshness.needs_no_request(&entry(100, ""), None, now));
        assert_eq!(is_fresh, [false, true, true, false]);
    }
}
