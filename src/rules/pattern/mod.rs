//! `capture.urlPattern`: a JavaScript regular expression without flags.
//!
//! One pass decides whether JavaScript accepts the pattern and rewrites it for the `regex` crate,
//! which cannot be made to backtrack. What that crate cannot express is left to the job's browser.

mod syntax;

use regex::bytes::{Regex, RegexBuilder};
use std::fmt;

const MAX_CHARS: usize = 20_000;
const MAX_COMPILED_BYTES: usize = 1 << 20;

/// A pattern that `new RegExp` accepts.
#[derive(Clone, Debug)]
pub struct UrlPattern {
    source: String,
    translation: Option<String>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Error {
    TooLong,
    /// With the rule of JavaScript's that it breaks.
    Syntax(&'static str),
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Error::TooLong => write!(f, "at most {MAX_CHARS} characters"),
            Error::Syntax(rule) => write!(f, "not a JavaScript regular expression: {rule}"),
        }
    }
}

impl UrlPattern {
    pub fn parse(source: &str) -> Result<UrlPattern, Error> {
        if source.chars().count() > MAX_CHARS {
            return Err(Error::TooLong);
        }
        let translation = syntax::translate(source).map_err(Error::Syntax)?;
        Ok(UrlPattern {
            source: source.to_owned(),
            translation,
        })
    }

    pub fn source(&self) -> &str {
        &self.source
    }

    /// Compiles the pattern. Checking a job does not pay for this; only loading its page does.
    pub fn matcher(&self) -> Matcher {
        let Some(translation) = &self.translation else {
            return Matcher(None);
        };
        let mut builder = RegexBuilder::new(translation);
        builder.unicode(false).size_limit(MAX_COMPILED_BYTES);
        // A pattern that compiles to more than the limit is left to the browser too.
        Matcher(builder.build().ok())
    }
}

#[derive(Debug)]
pub struct Matcher(Option<Regex>);

impl Matcher {
    /// What `RegExp.test` would answer, or `None` when only a JavaScript engine can tell.
    pub fn test(&self, url: &str) -> Option<bool> {
        // The translation covers ASCII, which is all that a browser's URLs hold.
        self.0
            .as_ref()
            .filter(|_| url.is_ascii())
            .map(|regex| regex.is_match(url.as_bytes()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn test(pattern: &str, url: &str) -> Option<bool> {
        UrlPattern::parse(pattern).unwrap().matcher().test(url)
    }

    #[test]
    fn patterns_mean_what_they_mean_in_javascript() {
        for (pattern, hit, miss) in [
            (r"/cart\?id=\d+$", "/cart?id=12", "/cart?id=12&"),
            (r"^a(?:b|c){2,3}?d", "abcd", "abd"),
            (r"/{sku}", "/{sku}", "/sku"),
            (r"x{,2}", "x{,2}", "xx"),
            (r"end\z", "endz", "end"),
            (r"\p{N}", "p{N}", "1"),
            (r"\x41\u0042\103", "ABC", "x41"),
            (r"\u{3}", "uuu", "\x03"),
            (r"\c1", r"\c1", "\x11"),
            (r"[\c1]", "\x11", "c"),
            (r"^[\d-z]$", "-", "m"),
            (r"^[x&&y]$", "&", "z"),
            (r"[[:word:]]", "w]", "a"),
            (r"a[]|b", "b", "a"),
            (r"a[^]b", "a\nb", "ab"),
            (r"a.b", "a-b", "a\rb"),
            (r"(a)\2", "a\x02", "aa"),
            (r"\bpan\B", "/pans", "/pan/"),
            (r"(?<n>é)?x", "x", "e"),
        ] {
            assert_eq!(
                (test(pattern, hit), test(pattern, miss)),
                (Some(true), Some(false)),
                "{pattern}"
            );
        }
    }

    #[test]
    fn what_the_regex_crate_cannot_express_is_left_to_the_browser() {
        let deep = format!("{}a{}", "(".repeat(5000), ")".repeat(5000));
        for pattern in [
            "a(?=b)",
            "(?<!a)b",
            r"(a)\1",
            r"\k<n>(?<n>a)",
            "(?i:a)",
            "(?<n>a)|(?<n>b)",
            "(a{999}){999}",
            &deep,
        ] {
            assert_eq!(test(pattern, "ab"), None, "{pattern}");
        }
        assert_eq!(test("^.$", "🔪"), None);
    }

    #[test]
    fn what_javascript_refuses_is_refused() {
        let patterns = r"( ) [a a\ *a a|? a+* a{3,2} {2} $+ \B? (?<!a)? [9-0] (?i)a (?-:a) (?ii:a) (?P<n>a) (?<>a)
            (?<n>a)(?<n>b) (?<n>(?<n>a)|b) (?<n>a)\k<m> (?<n>a)\k (?<n>a)[\k]";
        for pattern in patterns.split_whitespace() {
            assert!(UrlPattern::parse(pattern).is_err(), "{pattern}");
        }
        assert_eq!(
            UrlPattern::parse(&"a".repeat(MAX_CHARS + 1)).unwrap_err(),
            Error::TooLong
        );
    }
}
