//! Splits a robots.txt into keys and values, and tolerates the same typos as Google's parser.
//! Groups and rules are left to the parent module.

/// Google's parser ignores the rest of a longer line.
const MAX_LINE_BYTES: usize = 2083 * 8 - 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Key {
    UserAgent,
    Allow,
    Disallow,
    CrawlDelay,
    Sitemap,
}

/// A key counts if it starts with one of these.
const SPELLINGS: [(Key, &[&str]); 5] = [
    (Key::Sitemap, &["sitemap", "site-map"]),
    (Key::UserAgent, &["user-agent", "useragent", "user agent"]),
    (Key::Allow, &["allow"]),
    (
        Key::Disallow,
        &[
            "disallow",
            "dissallow",
            "dissalow",
            "disalow",
            "diasllow",
            "disallaw",
        ],
    ),
    (
        Key::CrawlDelay,
        &["crawl-delay", "crawldelay", "crawl delay"],
    ),
];

/// The lines that have a known key, in order.
pub fn directives(file: &[u8]) -> impl Iterator<Item = (Key, &[u8])> {
    // As in Google's parser, a partial byte-order mark is skipped too.
    let byte_order_mark = file
        .iter()
        .zip(b"\xef\xbb\xbf")
        .take_while(|(a, b)| a == b)
        .count();
    file[byte_order_mark..]
        .split(|b| b"\r\n".contains(b))
        .filter_map(directive)
}

fn directive(line: &[u8]) -> Option<(Key, &[u8])> {
    let line = line[..line.len().min(MAX_LINE_BYTES)]
        .split(|b| b"#\0".contains(b))
        .next()?
        .trim_ascii();
    let (key, value) = match line.iter().position(|&b| b == b':') {
        Some(colon) => (&line[..colon], line[colon + 1..].trim_ascii()),
        None => {
            // A forgotten colon is forgiven only between exactly two words.
            let mut words = line
                .split(|b| b" \t".contains(b))
                .filter(|word| !word.is_empty());
            let pair = (words.next()?, words.next()?);
            words.next().is_none().then_some(pair)?
        }
    };
    for (known, spellings) in SPELLINGS {
        if spellings.iter().any(|spelling| starts_with(key, spelling)) {
            return Some((known, value));
        }
    }
    None
}

/// Ignores letter case.
fn starts_with(key: &[u8], prefix: &str) -> bool {
    key.get(..prefix.len())
        .is_some_and(|start| start.eq_ignore_ascii_case(prefix.as_bytes()))
}
