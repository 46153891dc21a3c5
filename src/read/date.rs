//! Finds the first date in a text, and writes it as ISO 8601. chrono reads and checks each spelling;
//! this file only says which spellings to try, and where.

use chrono::format::{Fixed, Item, Parsed, StrftimeItems, parse_and_remainder};
use regex::Regex;
use std::sync::LazyLock;

/// Only spellings that nobody reads in two ways. `%B` also takes a month's short name.
const DAYS: [&str; 5] = ["%Y-%m-%d", "%d %B %Y", "%B %d %Y", "%d-%B-%Y", "%d.%m.%Y"];
/// Each of those has a day, and a year of four digits.
const MIN_DIGITS: usize = 5;
/// The longer come first. A space also stands for none.
const TIMES: [&str; 4] = ["%I:%M:%S %p", "%I:%M %p", "%H:%M:%S%.f", "%H:%M"];
/// The zones that RFC 2822 names.
const ZONES: [&str; 11] = [
    "GMT", "UTC", "UT", "EST", "EDT", "CST", "CDT", "MST", "MDT", "PST", "PDT",
];

/// A spelling of dates, in the terms of strftime.
#[derive(Clone, Debug)]
pub struct DateFormat(Vec<Item<'static>>);

impl DateFormat {
    /// `None` unless it is valid and spells a whole day.
    pub fn parse(text: &str) -> Option<DateFormat> {
        let format = DateFormat::of_items(text)?;
        let sample = chrono::DateTime::from_timestamp(1_000_000_000, 0)?;
        let mut written = String::new();
        sample
            .format_with_items(format.0.iter())
            .write_to(&mut written)
            .ok()?;
        format.first_date(&written).map(|_| format)
    }

    fn of_items(text: &str) -> Option<DateFormat> {
        StrftimeItems::new(text)
            .parse_to_owned()
            .ok()
            .map(DateFormat)
    }

    /// The first date in `text` that is spelled so.
    pub fn first_date(&self, text: &str) -> Option<String> {
        word_starts(text).find_map(|start| self.date_at(start))
    }

    fn date_at(&self, text: &str) -> Option<String> {
        let mut parsed = Parsed::new();
        let rest = self.read(&mut parsed, text)?;
        if let Some(seconds) = parsed.timestamp() {
            let moment = chrono::DateTime::from_timestamp(seconds, 0)?;
            return Some(moment.format("%Y-%m-%dT%H:%M:%SZ").to_string());
        }
        // A year of two digits could be of any century, unless the format says that it has two.
        let day = parsed.to_naive_date().ok().filter(|_| {
            parsed
                .year()
                .is_none_or(|year| (1000..=9999).contains(&year))
        })?;
        if parsed.minute().is_none() {
            parsed = time_at(rest).unwrap_or(parsed);
        }
        let Ok(time) = parsed.to_naive_time() else {
            return Some(day.to_string());
        };
        let offset = match parsed.to_fixed_offset() {
            Ok(offset) if offset.local_minus_utc() == 0 => "Z".to_owned(),
            Ok(offset) => offset.to_string(),
            Err(_) => String::new(),
        };
        Some(format!("{day}T{time}{offset}"))
    }

    /// Returns the rest of the text, unless that goes on with the last number.
    fn read<'a>(&self, parsed: &mut Parsed, text: &'a str) -> Option<&'a str> {
        let rest = parse_and_remainder(parsed, text, self.0.iter()).ok()?;
        let has_more_digits = rest
            .trim_start_matches('.')
            .starts_with(|c: char| c.is_ascii_digit());
        (!has_more_digits).then_some(rest)
    }
}

/// The first date in one of the usual spellings, with its time and offset if it has them.
pub fn first_date(text: &str) -> Option<String> {
    static FORMATS: LazyLock<Vec<DateFormat>> = LazyLock::new(|| formats(&DAYS));
    // "Sept. 3rd, 2021" becomes "Sep 3 2021".
    static ORNAMENTS: LazyLock<Option<Regex>> = LazyLock::new(|| {
        Regex::new(r"(?i-u)(\d)(?:st|nd|rd|th)\b(?: of\b)?,?|\b(sep)t\b\.?|([a-z])[.,]|(\d)(?:,|\.( [a-z]))").ok()
    });
    // Most of a page's lines end here, which spares them the slow pattern.
    if text.bytes().filter(u8::is_ascii_digit).count() < MIN_DIGITS {
        return None;
    }
    let plain = ORNAMENTS.as_ref()?.replace_all(text, "$1$2$3$4$5");
    word_starts(&plain).find_map(|start| FORMATS.iter().find_map(|format| format.date_at(start)))
}

fn formats(spellings: &[&str]) -> Vec<DateFormat> {
    spellings
        .iter()
        .filter_map(|it| DateFormat::of_items(it))
        .collect()
}

/// The text from each place on where a word or a number begins.
fn word_starts(text: &str) -> impl Iterator<Item = &str> {
    let starts = text.char_indices().filter(|&(at, c)| {
        let before = text[..at].chars().next_back();
        let is_like_before =
            before.is_some_and(|it| it.is_alphanumeric() && it.is_numeric() == c.is_numeric());
        // In `1.3.1.2021`, no date starts at the 3.
        let is_inside_number = c.is_numeric()
            && text[..at]
                .strip_suffix('.')
                .is_some_and(|it| it.ends_with(char::is_numeric));
        !c.is_whitespace() && !is_like_before && !is_inside_number
    });
    starts.map(|(at, _)| &text[at..])
}

/// The time that directly follows a day, with its offset.
fn time_at(text: &str) -> Option<Parsed> {
    static FORMATS: LazyLock<Vec<DateFormat>> = LazyLock::new(|| formats(&TIMES));
    let text = text
        .strip_prefix('T')
        .or(text.strip_prefix(" at "))
        .unwrap_or(text);
    let (parsed, rest) = FORMATS.iter().find_map(|format| {
        let mut parsed = Parsed::new();
        let rest = format.read(&mut parsed, text)?;
        Some((parsed, rest))
    })?;
    // In `9:00–11:00 pm`, the start may be in either half of the day.
    let written = &text[..text.len() - rest.len()];
    let is_ambiguous = !written.ends_with(['m', 'M']) && ends_span_after_noon(rest);
    (!is_ambiguous).then(|| with_offset(parsed, rest))
}

fn ends_span_after_noon(text: &str) -> bool {
    static END: LazyLock<Option<Regex>> =
        LazyLock::new(|| Regex::new(r"^ ?(?:-|–|to) ?[0-9:]+ ?[pP][mM]").ok());
    END.as_ref().is_some_and(|end| end.is_match(text))
}

fn with_offset(mut parsed: Parsed, text: &str) -> Parsed {
    let word = text
        .trim_start()
        .split(|c: char| !c.is_ascii_alphanumeric() && !"+-:".contains(c))
        .next();
    let word = word.unwrap_or_default();
    // `GMT+0100` says more by its number than by its name.
    let number = word.trim_start_matches(char::is_alphabetic);
    let mut zone = Parsed::new();
    if word == "Z" || word == "UTC" {
        _ = zone.set_offset(0);
    } else if ZONES.contains(&word) {
        let sample = format!("1 Jan 2000 00:00 {word}");
        _ = parse_and_remainder(&mut zone, &sample, [Item::Fixed(Fixed::RFC2822)].iter());
    } else if number.len() >= "+01".len() {
        _ = parse_and_remainder(&mut zone, number, StrftimeItems::new("%#z"));
    }
    // No zone is further from Greenwich. So `14:00-16:00` is a span of time.
    if let Some(seconds) = zone
        .offset()
        .filter(|seconds| (-12 * 3600..=14 * 3600).contains(seconds))
    {
        _ = parsed.set_offset(seconds.into());
    }
    parsed
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_date_is_read_with_its_time_and_offset() {
        for (text, expected) in [
            ("Published 3 January 2021, changed 5 May 2022", "2021-01-03"),
            ("Friday, Sept. 3rd, 2021", "2021-09-03"),
            ("the 3rd of MAY, 2021", "2021-05-03"),
            ("am 3.1.2021.", "2021-01-03"),
            ("3. Jan 2021", "2021-01-03"),
            ("2021-01-03T09:30:00.250Z", "2021-01-03T09:30:00.250Z"),
            ("2021-01-03 09:30+0100", "2021-01-03T09:30:00+01:00"),
            ("Sun, 03 Jan 2021 09:30:00 EST", "2021-01-03T09:30:00-05:00"),
            ("Jan 3, 2021 at 9:30 p.m.", "2021-01-03T21:30:00"),
            ("Jan 3, 2021 9:00–11:00 p.m.", "2021-01-03"),
            ("Jan 3, 2021 9:00 am - 5 pm", "2021-01-03T09:00:00"),
            ("3 Jan 2021 14:00-16:00", "2021-01-03T14:00:00"),
        ] {
            assert_eq!(first_date(text).as_deref(), Some(expected), "{text}");
        }
    }

    #[test]
    fn what_is_ambiguous_or_no_day_is_no_date() {
        for text in [
            "03/01/2021",
            "3.1.21",
            "31 February 2021",
            "May 2021",
            "1.3.1.2021",
            "2021-01-034",
            "é",
        ] {
            assert_eq!(first_date(text), None, "{text}");
        }
    }

    #[test]
    fn a_format_reads_any_other_spelling() {
        let read = |format, text| DateFormat::parse(format)?.first_date(text);
        assert_eq!(read("%m/%d/%y", "on 03/01/21").unwrap(), "2021-03-01");
        assert_eq!(
            read("%d/%m/%Y", "03/01/2021 09:30").unwrap(),
            "2021-01-03T09:30:00"
        );
        assert_eq!(read("%s", "1609666200").unwrap(), "2021-01-03T09:30:00Z");
        assert!(
            ["%Q", "dd/mm/yyyy", "%B %Y"]
                .map(DateFormat::parse)
                .iter()
                .all(Option::is_none)
        );
    }
}
