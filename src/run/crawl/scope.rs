//! Which URLs belong to a crawl, and which of them get its headers.

use crate::job::crawl::Crawl;
use crate::net::fetch::basic_login;
use crate::rules::policy::Host;
use std::collections::{HashMap, HashSet};
use url::{Origin, Url};

pub struct Scope<'a> {
    crawl: &'a Crawl,
    /// Each host of `start`, and whether one of its start URLs is plain http.
    start_hosts: HashMap<Host, bool>,
    redirected_to: HashSet<Host>,
    /// The `Authorization` that a start URL's login stands for.
    logins: HashMap<Origin, String>,
}

impl<'a> Scope<'a> {
    pub fn new(crawl: &'a Crawl) -> Scope<'a> {
        let mut start_hosts = HashMap::new();
        let mut logins = HashMap::new();
        for url in &crawl.start {
            if let Some((host, _)) = Host::of(url) {
                *start_hosts.entry(host).or_default() |= url.scheme() == "http";
            }
            if let Some(login) = basic_login(url) {
                logins.insert(url.origin(), login);
            }
        }
        Scope {
            crawl,
            start_hosts,
            redirected_to: HashSet::new(),
            logins,
        }
    }

    /// A start URL has redirected there.
    pub fn widen_to(&mut self, url: &Url) {
        self.redirected_to
            .extend(Host::of(url).map(|(host, _)| host));
    }

    /// All that a redirect needs.
    pub fn has_host_of(&self, url: &Url) -> bool {
        Host::of(url).is_some_and(|(host, port)| {
            self.start_hosts.contains_key(&host)
                || self.redirected_to.contains(&host)
                || self.crawl.hosts.allows(&host, port)
        })
    }

    /// For a page that a link or a sitemap names.
    pub fn has_page(&self, url: &Url) -> bool {
        let Crawl { only, except, .. } = self.crawl;
        (only.is_empty() || only.matches(url)) && !except.matches(url) && self.has_host_of(url)
    }

    pub fn gets_headers(&self, url: &Url) -> bool {
        let has_plain_start =
            Host::of(url).and_then(|(host, _)| self.start_hosts.get(&host).copied());
        has_plain_start.is_some_and(|has_plain_start| has_plain_start || url.scheme() == "https")
    }

    pub fn login_for(&self, url: &Url) -> Option<&str> {
        if self.logins.is_empty() {
            return None;
        }
        self.logins.get(&url.origin()).map(String::as_str)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::job::{Job, JobFile};

    #[test]
    fn patterns_bind_pages_and_headers_stay_with_the_start_hosts() {
        let file =
            br#"{"type": "crawl", "input": {"start": ["https://a.example/", "http://b.example/"],
                        "hosts": "*.c.example", "only": "/docs/", "except": "*.pdf$"}}"#;
        let Job::Crawl(crawl) = JobFile::parse(file).unwrap().job else {
            panic!()
        };
        let mut scope = Scope::new(&crawl);
        scope.widen_to(&"https://www.a.example/".parse().unwrap());
        for (url, expected) in [
            ("https://A.example.:8/docs/a", [true, true, true]),
            ("http://a.example/docs/a", [true, true, false]),
            ("https://b.example/docs/a.pdf", [true, false, true]),
            ("http://b.example/", [true, false, true]),
            ("https://www.a.example/docs/", [true, true, false]),
            ("https://x.c.example/docs/", [true, true, false]),
            ("https://c.example/docs/", [false, false, false]),
        ] {
            let url = url.parse().unwrap();
            assert_eq!(
                [
                    scope.has_host_of(&url),
                    scope.has_page(&url),
                    scope.gets_headers(&url)
                ],
                expected,
                "{url}"
            );
        }
    }
}
