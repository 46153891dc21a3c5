//! Calendar time in UTC, for records and for people: reading the clock, and formatting and parsing
//! dates and durations. Waits use `Instant` instead, because this clock can be set.

use std::fmt;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

pub const DAY_MS: u64 = 86_400_000;
/// The longest time that anyone may ask for. It keeps sums of times far from overflowing.
pub const MAX_DURATION: Duration = Duration::from_millis(3650 * DAY_MS);

const MONTHS: [&str; 12] = [
    "Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec",
];

/// Milliseconds since 1970.
pub fn now() -> u64 {
    SystemTime::now()
        .duration_since(UNIX_EPOCH)
        .map_or(0, |since| since.as_millis() as u64)
}

/// Formats milliseconds since 1970 as `2026-01-31T08:00:00Z`.
pub fn iso(ms: u64) -> String {
    let Date { year, month, day } = Date::of(ms);
    format!("{year}-{:02}-{day:02}T{}Z", month + 1, time_of_day(ms))
}

/// Formats milliseconds since 1970 as `Sat, 31 Jan 2026 08:00:00 GMT`.
pub fn for_http(ms: u64) -> String {
    // 1 January 1970 was a Thursday.
    const FROM_THURSDAY: [&str; 7] = ["Thu", "Fri", "Sat", "Sun", "Mon", "Tue", "Wed"];
    let Date { year, month, day } = Date::of(ms);
    let weekday = FROM_THURSDAY[(ms / DAY_MS % 7) as usize];
    let month = MONTHS[month];
    format!("{weekday}, {day:02} {month} {year} {} GMT", time_of_day(ms))
}

struct Date {
    year: u64,
    /// Counts from 0.
    month: usize,
    day: u64,
}

impl Date {
    fn of(ms: u64) -> Date {
        let days = ms / DAY_MS;
        // No year has more than 366 days, so this first guess is never too late.
        let mut year = 1970 + days / 366;
        while days_before(year + 1, 0) <= days {
            year += 1;
        }
        let mut month = 11;
        while days_before(year, month) > days {
            month -= 1;
        }
        let day = days - days_before(year, month) + 1;
        Date { year, month, day }
    }
}

fn time_of_day(ms: u64) -> String {
    let second = ms % DAY_MS / 1000;
    format!(
        "{:02}:{:02}:{:02}",
        second / 3600,
        second / 60 % 60,
        second % 60
    )
}

#[derive(Debug, PartialEq, Eq)]
pub enum BadDuration {
    Malformed,
    TooLong,
}

/// Reads `90s`, `10m`, `2h` or `7d`.
pub fn duration(text: &str) -> Result<Duration, BadDuration> {
    let text = text.trim().to_ascii_lowercase();
    let digits = text.bytes().take_while(u8::is_ascii_digit).count();
    let (number, unit) = text.split_at(digits);
    let seconds_each = match unit.trim_start() {
        _ if number.is_empty() => return Err(BadDuration::Malformed),
        "s" => 1,
        "m" => 60,
        "h" => 3600,
        "d" => 86_400,
        _ => return Err(BadDuration::Malformed),
    };
    let number: u64 = number.parse().map_err(|_| BadDuration::TooLong)?;
    match Duration::from_secs(number.saturating_mul(seconds_each)) {
        duration if duration > MAX_DURATION => Err(BadDuration::TooLong),
        duration => Ok(duration),
    }
}

impl fmt::Display for BadDuration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Malformed => "give a whole number and a unit, such as 90s, 10m, 2h or 7d",
            Self::TooLong => "at most 3650d",
        })
    }
}

/// Parses any of HTTP's three date formats, or a cookie's, into milliseconds since 1970. In each of them the day
/// comes before the year, so the parts are found by their kind and not by their position.
pub fn http_date(text: &str) -> Option<u64> {
    let words: Vec<&str> = text.split([' ', ',', '-', '/']).collect();
    let month = words.iter().find_map(|word| {
        MONTHS.iter().position(|month| {
            word.get(..3)
                .is_some_and(|it| month.eq_ignore_ascii_case(it))
        })
    })?;
    let mut numbers = words
        .iter()
        .filter_map(|word| word.parse::<u16>().ok())
        .map(u64::from);
    let (day, year) = (numbers.next()?, numbers.next()?);
    // The oldest format has only two digits for the year.
    let year = if year < 70 {
        year + 2000
    } else {
        year.max(1970)
    };
    let mut time = words
        .iter()
        .find(|word| word.contains(':'))?
        .split(':')
        .take(3);
    let second = time.try_fold(0, |sum, part| {
        Some(sum * 60 + u64::from(part.parse::<u8>().ok()?))
    })?;
    Some(((days_before(year, month) + day.checked_sub(1)?) * 86_400 + second) * 1000)
}

/// Days from 1970 to the first of a month, which counts from 0.
fn days_before(year: u64, month: usize) -> u64 {
    let in_year = [0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334][month];
    // This year's leap day, if it has one, counts only once February is over.
    let last_february = if month > 1 { year } else { year - 1 };
    (year - 1970) * 365 + leap_years_through(last_february) - leap_years_through(1969) + in_year
}

fn leap_years_through(year: u64) -> u64 {
    year / 4 - year / 100 + year / 400
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dates_are_read_and_written() {
        for text in [
            "Thu, 29 Feb 2024 23:59:07 GMT",
            "Thursday, 29-Feb-24 23:59:07 GMT",
            "Thu Feb 29 23:59:07 2024",
        ] {
            assert_eq!(http_date(text), Some(1_709_251_147_000), "{text}");
        }
        assert_eq!(http_date("soon"), None);
        assert_eq!(for_http(1_709_251_147_000), "Thu, 29 Feb 2024 23:59:07 GMT");
        assert_eq!(iso(1_709_251_147_000), "2024-02-29T23:59:07Z");
        assert_eq!(
            [iso(0), iso(4_107_542_400_000)],
            ["1970-01-01T00:00:00Z", "2100-03-01T00:00:00Z"]
        );
    }

    #[test]
    fn a_duration_has_a_number_and_a_unit() {
        for (text, seconds) in [("0s", 0), (" 10 M", 600), ("2h", 7200), ("7d", 604_800)] {
            assert_eq!(duration(text), Ok(Duration::from_secs(seconds)));
        }
        for text in ["", "10", "h", "-1s", "1.5h", "1ms", "soon"] {
            assert_eq!(duration(text), Err(BadDuration::Malformed), "{text}");
        }
        for text in ["3651d", "99999999999999999999999s"] {
            assert_eq!(duration(text), Err(BadDuration::TooLong));
        }
    }
}
