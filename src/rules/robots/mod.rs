//! Parses robots.txt and matches paths against it, as RFC 9309 and Google's matcher do. There are
//! two differences: the `*` group and the `si-agent` group both apply, and `crawl-delay` is a rule
//! of its group. Pure; fetching the file is left to `polite`.

mod line;
mod rule;

pub use rule::Path;

use crate::base::cancel::{Cancel, Stop};
use line::Key;
use percent_encoding::{AsciiSet, CONTROLS, percent_encode};
use rule::Rule;
use std::cmp::Reverse;
use std::time::Duration;

/// The rest of a longer file is ignored, as RFC 9309 permits.
pub const MAX_BYTES: usize = 500 * 1024;
const OUR_NAME: &[u8] = b"si-agent";
/// How many rules are tried between two checks for a cancel. Against a path of megabytes, this many
/// take a noticeable time.
const RULES_BETWEEN_CHECKS: usize = 64;

/// The first byte of a rule's line in [`Rules`], as `[disallow, allow]`: upper case for the `*`
/// group, and lower case for ours.
const LETTERS: [[u8; 2]; 2] = [*b"DA", *b"da"];
const SITEMAP: u8 = b'S';

/// The characters that a URL always percent-encodes. Rules get the same encoding, so that one
/// written with a plain space still matches the path that we request.
const ESCAPED: &AsciiSet = &CONTROLS
    .add(b' ')
    .add(b'"')
    .add(b'<')
    .add(b'>')
    .add(b'\'')
    .add(b'`')
    .add(b'{')
    .add(b'}');

/// A parsed robots.txt.
pub struct Robots {
    /// The text of [`Rules`].
    pub rules: Vec<u8>,
    /// The longest that either group asks for.
    pub crawl_delay: Duration,
}

/// The rules that apply to us, as plain bytes so that they can be kept on disk. There is a line for
/// each rule of the `*` group, then for each of ours, then for each sitemap. Within a group the
/// rules are sorted by priority, so the first that matches decides.
#[derive(Clone, Copy)]
pub struct Rules<'a>(pub &'a [u8]);

impl Robots {
    pub fn parse(file: &[u8]) -> Robots {
        // In `groups` and `addressed`, index 0 is the `*` group and index 1 is ours.
        let mut groups = [Vec::new(), Vec::new()];
        let mut sitemaps = Vec::new();
        let mut crawl_delay = Duration::ZERO;
        let mut addressed = [false; 2];
        let mut in_rules = false;
        for (key, value) in line::directives(&file[..file.len().min(MAX_BYTES)]) {
            match key {
                // It belongs to no group, and ends none.
                Key::Sitemap => {
                    sitemaps.push(value);
                    continue;
                }
                Key::UserAgent => {
                    // A `User-agent` line after a rule starts a new group.
                    if in_rules {
                        addressed = [false; 2];
                    }
                    addressed[0] |= names_everyone(value);
                    addressed[1] |= names_us(value);
                }
                Key::CrawlDelay if addressed.contains(&true) => {
                    crawl_delay = crawl_delay.max(seconds(value))
                }
                Key::Allow | Key::Disallow if !value.is_empty() => {
                    for group in (0..2).filter(|&group| addressed[group]) {
                        groups[group].push(Rule::new(key == Key::Allow, value));
                        if key == Key::Allow {
                            groups[group].extend(Rule::for_folder_of_index(value));
                        }
                    }
                }
                _ => {}
            }
            in_rules = key != Key::UserAgent;
        }
        Robots {
            rules: as_lines(groups, &sitemaps),
            crawl_delay,
        }
    }
}

fn as_lines(groups: [Vec<Rule>; 2], sitemaps: &[&[u8]]) -> Vec<u8> {
    let mut lines = Vec::new();

    for (mut group, letters) in groups.into_iter().zip(LETTERS) {
        group.sort_by_key(|rule| Reverse(rule.priority()));
        for rule in group {
            push_line(
                &mut lines,
                letters[usize::from(rule.allows)],
                rule.pattern.as_bytes(),
            );
        }
    }
    for sitemap in sitemaps {
        push_line(&mut lines, SITEMAP, sitemap);
    }
    lines
}

fn push_line(lines: &mut Vec<u8>, letter: u8, text: &[u8]) {
    lines.push(letter);
    lines.extend_from_slice(text);
    lines.push(b'\n');
}

impl<'a> Rules<'a> {
    /// Whether both groups allow `path`, which is as a URL spells it, with its query.
    pub fn allows(self, path: &str, cancel: &Cancel) -> Result<bool, Stop> {
        if self.0.is_empty() {
            return Ok(true);
        }
        let path = Path::new(path);
        let mut has_allowed = [false; 2];
        for (count, (letter, pattern)) in self.lines().enumerate() {
            if count % RULES_BETWEEN_CHECKS == 0 {
                cancel.check()?;
            }
            let Some(group) = LETTERS
                .iter()
                .position(|[disallow, allow]| letter == *disallow || letter == *allow)
            else {
                break;
            };
            if has_allowed[group] || !path.matches(pattern) {
                continue;
            }
            if letter == LETTERS[group][0] {
                return Ok(false);
            }
            has_allowed[group] = true;
        }
        Ok(true)
    }

    /// The values of the `Sitemap` lines, as written.
    pub fn sitemaps(self) -> Vec<String> {
        let named = self.lines().filter(|(letter, _)| *letter == SITEMAP);
        named
            .map(|(_, url)| String::from_utf8_lossy(url).into_owned())
            .collect()
    }

    fn lines(self) -> impl Iterator<Item = (u8, &'a [u8])> {
        let mut start = 0;
        memchr::memchr_iter(b'\n', self.0).filter_map(move |end| {
            let line = &self.0[start..end];
            start = end + 1;
            line.split_first().map(|(letter, text)| (*letter, text))
        })
    }
}

/// Normalizes a rule or a path for comparison: ASCII only, with upper-case percent escapes.
pub fn escaped(text: &[u8]) -> String {
    let mut text = percent_encode(text, ESCAPED).to_string();
    for at in 0..text.len() {
        if text.as_bytes()[at] == b'%'
            && let Some(digits) = text.get_mut(at + 1..at + 3)
            && digits.bytes().all(|b| b.is_ascii_hexdigit())
        {
            digits.make_ascii_uppercase();
        }
    }
    text
}

fn names_everyone(user_agent: &[u8]) -> bool {
    user_agent.split(u8::is_ascii_whitespace).next() == Some(b"*")
}

fn names_us(user_agent: &[u8]) -> bool {
    // The name ends at the first other character, so that `si-agent/1.0` counts too.
    let mut parts = user_agent.split(|byte| !byte.is_ascii_alphabetic() && !b"-_".contains(byte));
    parts
        .next()
        .is_some_and(|name| name.eq_ignore_ascii_case(OUR_NAME))
}

/// Parses a `crawl-delay`. A unit after the number is ignored, so that `10s` still slows us down. A
/// value without a number means no delay.
fn seconds(value: &[u8]) -> Duration {
    let text = String::from_utf8_lossy(value);
    let word = text.split_whitespace().next().unwrap_or_default();
    let seconds = word
        .trim_end_matches(|c: char| !c.is_ascii_digit())
        .parse::<f64>()
        .unwrap_or(0.0);
    Duration::try_from_secs_f64(seconds.max(0.0)).unwrap_or(Duration::MAX)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn verdicts<const N: usize>(file: &str, paths: [&str; N]) -> [bool; N] {
        let robots = Robots::parse(file.as_bytes());
        paths.map(|path| {
            Rules(&robots.rules)
                .allows(path, &Cancel::default())
                .unwrap()
        })
    }

    #[test]
    fn both_groups_apply_and_no_other() {
        let file = "User-agent: *\nDisallow: /a\nAllow: /b\nUser-agent: SI-Agent/2\nAllow: /a\nDisallow: /b\n\
                    User-agent: si-agents\nDisallow: /c";
        assert_eq!(verdicts(file, ["/a", "/b", "/c"]), [false, false, true]);
    }

    #[test]
    fn files_are_read_as_people_write_them() {
        let file = "\u{feff}useragent *\r# note\r\n Dissallow : /a # why\rSitemap: /s\ndisallow /b\nDisallow:\nDisallow /c d";
        assert_eq!(
            verdicts(file, ["/a", "/b", "/c", "/"]),
            [false, false, true, true]
        );
    }

    #[test]
    fn escapes_match_in_either_case_and_an_encoded_slash_is_no_slash() {
        let file = "User-agent: *\nDisallow: /é\nDisallow: /*%2f\nDisallow: /a b";
        assert_eq!(
            verdicts(file, ["/%C3%A9", "/%c3%a9", "/x%2Fy", "/a%20b", "/x/y"]),
            [false, false, false, false, true]
        );
    }

    #[test]
    fn a_crawl_delay_belongs_to_its_group_and_the_longest_counts() {
        let delay = |file: &str| Robots::parse(file.as_bytes()).crawl_delay.as_secs_f64();
        assert_eq!(
            delay("User-agent: *\nCrawl-delay: 1.5\nUser-agent: other\nCrawl-delay: 90"),
            1.5
        );
        assert_eq!(
            delay("User-agent: *\nCrawl-delay: 1\nUser-agent: si-agent\nCrawl-delay: 2s"),
            2.0
        );
        assert_eq!(
            delay(
                "Crawl-delay: 9\nUser-agent: *\nCrawl-delay: -1\nCrawl-delay: nan\nCrawl-delay: inf"
            ),
            0.0
        );
        assert!(delay("User-agent: *\nCrawl-delay: 1e999") > 60.0);
    }

    #[test]
    fn allowing_an_index_page_allows_its_folder_and_nothing_else_in_it() {
        let file =
            "User-agent: *\nDisallow: /\nAllow: /a/index.html\nAllow: /b\nDisallow: /b/index.html";
        assert_eq!(
            verdicts(file, ["/a/", "/a/x", "/", "/b/"]),
            [true, false, false, true]
        );
    }

    #[test]
    fn only_the_first_500_kb_count() {
        let file = format!(
            "User-agent: *\nDisallow: /in\n{}Disallow: /out",
            "\n".repeat(MAX_BYTES)
        );
        assert_eq!(verdicts(&file, ["/in", "/out"]), [false, true]);
    }

    fn naive_match(pattern: &[u8], path: &[u8]) -> bool {
        match pattern {
            [] => true,
            [b'$'] => path.is_empty(),
            [b'*', rest @ ..] => (0..=path.len()).any(|skip| naive_match(rest, &path[skip..])),
            [first, rest @ ..] => path.first() == Some(first) && naive_match(rest, &path[1..]),
        }
    }

    #[test]
    fn the_matcher_agrees_with_a_naive_one() {
        let mut random = fastrand::Rng::with_seed(9309);
        let mut word = |letters: &[u8]| -> String {
            (0..random.usize(1..6))
                .map(|_| char::from(letters[random.usize(..letters.len())]))
                .collect()
        };
        for _ in 0..5000 {
            let rules: Vec<_> = (0..4).map(|n| (n % 2 == 0, word(b"//ab**$"))).collect();
            let path = format!("/{}", word(b"/ab$"));
            let matching = rules
                .iter()
                .filter(|(_, pattern)| naive_match(pattern.as_bytes(), path.as_bytes()));
            let expected = matching
                .map(|(allows, pattern)| (pattern.len(), *allows))
                .max()
                .is_none_or(|best| best.1);
            let lines = rules.iter().map(|(allows, pattern)| {
                format!("{}llow: {pattern}\n", if *allows { "A" } else { "Disa" })
            });
            let file = format!("User-agent: *\n{}", lines.collect::<String>());
            assert_eq!(verdicts(&file, [&path]), [expected], "{path} under {file}");
        }
    }
}
