//! The patterns of `Allow` and `Disallow`, in which `*` stands for any text and a final `$` for the
//! end of the path. Matching never backtracks, so no pattern can make it take exponential time.

use super::escaped;
use memchr::memmem;

pub struct Rule {
    pub allows: bool,
    pub pattern: String,
    /// As Google's matcher counts it: only bytes beyond ASCII are escaped first.
    length: usize,
}

impl Rule {
    pub fn new(allows: bool, pattern: &[u8]) -> Rule {
        let width = |byte: &u8| if byte.is_ascii() { 1 } else { 3 };
        Rule {
            allows,
            pattern: escaped(pattern),
            length: pattern.iter().map(width).sum(),
        }
    }

    /// As in Google's matcher, `Allow: /a/index.html` also allows `/a/` itself.
    pub fn for_folder_of_index(pattern: &[u8]) -> Option<Rule> {
        let (folder, page) = pattern.split_at(memchr::memrchr(b'/', pattern)? + 1);
        page.starts_with(b"index.htm")
            .then(|| Rule::new(true, &[folder, b"$"].concat()))
    }

    /// The longer rule wins, and between equals the one that allows.
    pub fn priority(&self) -> (usize, bool) {
        (self.length, self.allows)
    }
}

/// A URL's path and query, prepared for matching against many patterns.
pub struct Path {
    text: String,
    /// Bit `b` of `pairs[a]` is set if the path has the character `a` followed by `b`. Most
    /// patterns contain a pair that the path lacks, so they are rejected without a search. That
    /// keeps thousands of rules quick against a very long path.
    pairs: [u128; 128],
}

impl Path {
    pub fn new(path: &str) -> Path {
        let text = escaped(path.as_bytes());
        let mut pairs = [0; 128];
        for pair in text.as_bytes().windows(2) {
            pairs[usize::from(pair[0] % 128)] |= 1 << (pair[1] % 128);
        }
        Path { text, pairs }
    }

    /// `pattern` has been through [`escaped`].
    pub fn matches(&self, pattern: &[u8]) -> bool {
        let anchored = pattern.strip_suffix(b"$");
        let pattern = anchored.unwrap_or(pattern);
        if !pattern
            .windows(2)
            .all(|pair| self.may_hold(pair[0], pair[1]))
        {
            return false;
        }
        let mut parts = pattern.split(|&byte| byte == b'*');
        let start = parts.next().unwrap_or_default();
        let Some(mut rest) = self.text.as_bytes().strip_prefix(start) else {
            return false;
        };
        if anchored.is_some() {
            let Some(end) = parts.next_back() else {
                return rest.is_empty();
            };
            let Some(middle) = rest.strip_suffix(end) else {
                return false;
            };
            rest = middle;
        }
        // The earliest place for each part leaves the most room for those after it.
        for part in parts {
            let Some(at) = memmem::find(rest, part) else {
                return false;
            };
            rest = &rest[at + part.len()..];
        }
        true
    }

    /// False only if a pattern with these two neighbouring bytes cannot match.
    fn may_hold(&self, first: u8, second: u8) -> bool {
        first == b'*'
            || second == b'*'
            || self.pairs[usize::from(first % 128)] >> (second % 128) & 1 == 1
    }
}
