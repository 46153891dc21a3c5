//! Reads the first number in a text, in the spellings that people use, and keeps its digits.

use regex::Regex;
use std::sync::LazyLock;

/// The languages that write a decimal comma, and the regions in which they do not.
const COMMA_LANGUAGES: &str = "af az be bg bs ca cs da de el es et eu fi fr gl hr hu id is it kk lt lv mk nb nl nn no \
                               pl pt ro ru sk sl sq sr sv tr uk vi";
const POINT_REGIONS: &str = "ch li mx us 419 do gt hn ni pa pe pr sv";

/// These only say where a line may break or must not, so they do not end a number.
const INVISIBLE: [char; 4] = ['\u{ad}', '\u{200b}', '\u{2060}', '\u{feff}'];

/// A space or an apostrophe joins only groups of three digits, since it also stands between two numbers.
const NUMBER: &str = r"(?x)
    (?: (?:^|[^\p{L}\p{N}]) (?<minus>[-−–]) )?
    (?<currency>\p{Sc}\s?)?
    (?<digits> [0-9]{1,3} (?:[\ \u00a0\u2009\u202f'’][0-9]{3})+ (?:[.,][0-9]+|\b) | [0-9]+ (?:[.,][0-9]+)* | \B\.[0-9]+ )
    (?: (?<exponent>[eE][-+]?[0-9]{1,3})\b
      | [.,]?\ ?\^ (?<raised>[^\s\p{Sc}]*) (?<currency_after>\s?\p{Sc})?
      | (?<no_cents>[.,])[-–]\B
      | (?<power>\ ?[×x*·]\ ?10\^) )?";

/// The decimal sign of a language such as `de-AT`.
pub fn decimal_sign_of(language: &str) -> char {
    let language = language.to_ascii_lowercase();
    let mut tags = language.split(['-', '_']);
    let is_among = |list: &str, tag: &str| list.split(' ').any(|it| it == tag);
    let has_comma = tags
        .next()
        .is_some_and(|tag| is_among(COMMA_LANGUAGES, tag));
    if has_comma && !tags.any(|tag| is_among(POINT_REGIONS, tag)) {
        ','
    } else {
        '.'
    }
}

/// As JSON. `decimal_sign` decides only where one separator stands before three digits.
pub fn first_number(text: &str, decimal_sign: char) -> Option<String> {
    static PATTERN: LazyLock<Option<Regex>> = LazyLock::new(|| Regex::new(NUMBER).ok());
    let shown = text.replace(INVISIBLE, "");
    let found = PATTERN.as_ref()?.captures(&shown)?;
    let part = |name| found.name(name).map(|it| it.as_str());
    if part("power").is_some() {
        return None;
    }
    let digits = part("digits")?;
    // A price such as `1.299,-` shows its decimal sign.
    let shown_sign = part("no_cents").and_then(|sign| sign.chars().next());
    let decimal_sign = shown_sign.unwrap_or(decimal_sign);
    let (whole, fraction) = match part("raised")
        .map(|it| it.trim_end_matches(['*', '.', ',']).split('/').next())
    {
        None => split(digits, decimal_sign)?,
        // Shops raise the cents of a price. Anything else that is raised is a power or a note.
        Some(cents) => {
            let is_price = part("currency").or(part("currency_after")).is_some();
            let cents = cents
                .filter(|it| is_price && it.len() == 2 && it.bytes().all(|b| b.is_ascii_digit()))?;
            (ungrouped(digits)?, cents)
        }
    };
    let whole = Some(whole.trim_start_matches('0'))
        .filter(|it| !it.is_empty())
        .unwrap_or("0");
    let sign = if part("minus").is_some() { "-" } else { "" };
    let point = if fraction.is_empty() { "" } else { "." };
    Some(format!(
        "{sign}{whole}{point}{fraction}{}",
        part("exponent").unwrap_or("")
    ))
}

/// The digits before the decimal sign, and those after it.
fn split(digits: &str, decimal_sign: char) -> Option<(String, &str)> {
    let Some(at) = digits.rfind(['.', ',']) else {
        return Some((ungrouped(digits)?, ""));
    };
    let (before, sign, after) = (
        &digits[..at],
        digits[at..].chars().next()?,
        &digits[at + 1..],
    );
    let could_be_group =
        after.len() == 3 && (1..=3).contains(&before.len()) && !before.starts_with('0');
    if before.contains(sign) || (could_be_group && sign != decimal_sign) {
        return Some((ungrouped(digits)?, ""));
    }
    Some((ungrouped(before)?, after))
}

/// `None` if the groups are not those of a number, as in a date. India groups by two above the thousands.
fn ungrouped(digits: &str) -> Option<String> {
    let groups: Vec<_> = digits.split(|c: char| !c.is_ascii_digit()).collect();
    let is_number = match &groups[..] {
        [first, middle @ .., last] => {
            first.len() <= 3
                && last.len() == 3
                && middle.iter().all(|it| (2..=3).contains(&it.len()))
        }
        _ => true,
    };
    is_number.then(|| groups.concat())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_number_keeps_its_digits() {
        for (text, expected) in [
            ("$1,299.00", "1299.00"),
            ("1.299,00 €", "1299.00"),
            ("down −6,1 %", "-6.1"),
            ("-$5", "-5"),
            ("item A-5, 10-20", "5"),
            ("1 234,5", "1234.5"),
            ("1'234", "1234"),
            ("12 3456", "12"),
            ("1,\u{200b}234\u{ad}.50", "1234.50"),
            ("1,23,456", "123456"),
            ("0,125", "0.125"),
            ("about .5", "0.5"),
            ("No.007.", "7"),
            ("1.5e-3 g", "1.5e-3"),
            ("$1,039^99", "1039.99"),
            ("39,^99 €", "39.99"),
            ("25 m^2", "25"),
            ("€ 1.299,-", "1299"),
            ("1.299,– €", "1299"),
            ("1.125,-0.5", "1.125"),
        ] {
            assert_eq!(first_number(text, '.').as_deref(), Some(expected), "{text}");
        }
        for text in ["none", "10^21", "$39.50^12", "3 × 10^8", "3.1.2021", "٣"] {
            assert_eq!(first_number(text, '.'), None, "{text}");
        }
    }

    #[test]
    fn the_language_decides_what_is_ambiguous() {
        let read = |language| {
            ["1.299", "1,299"].map(|it| first_number(it, decimal_sign_of(language)).unwrap())
        };
        assert_eq!(read("de-AT"), ["1299", "1.299"]);
        assert_eq!(
            [read("de-CH"), read("")],
            [["1.299", "1299"], ["1.299", "1299"]]
        );
    }
}
