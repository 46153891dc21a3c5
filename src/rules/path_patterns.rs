//! The patterns of `only`, `except`, `files` and `rows.on`. They are written and matched as the
//! rules of robots.txt are.

use super::{robots, route};
use url::{Position, Url};

/// The default matches nothing.
#[derive(Clone, Debug, Default)]
pub struct PathPatterns(Vec<String>);

impl PathPatterns {
    pub fn new(written: &[String]) -> PathPatterns {
        let escaped = written.iter().map(|text| robots::escaped(text.as_bytes()));
        PathPatterns(escaped.collect())
    }

    pub fn everything() -> PathPatterns {
        PathPatterns(vec!["*".to_owned()])
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether one of them matches the URL's path, query and route.
    pub fn matches(&self, url: &Url) -> bool {
        if self.is_empty() {
            return false;
        }
        let text = url[Position::BeforePath..Position::AfterQuery].to_owned() + &route::suffix(url);
        let path = robots::Path::new(&text);
        let mut patterns = self.0.iter();
        patterns.any(|pattern| path.matches(pattern.as_bytes()))
    }
}
