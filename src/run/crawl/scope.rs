//! Which URLs belong to a crawl, and which of them get its headers.

use crate::job::crawl::Crawl;
use crate::net::fetch::{basic_login, keeps_credentials};
use crate::rules::policy::Host;
use crate::rules::secret::Value;
use std::collections::{HashMap, HashSet};
use url::Url;

pub struct Scope<'a> {
    crawl: &'a Crawl,
    /// Each host of `start`, with one start URL for each of its origins. That is the last one with a
    /// login, if any has one.
    start_hosts: HashMap<Host, Vec<&'a Url>>,
    /// The sites of `start`, and those that a start URL has redirected to.
    sites: HashSet<Host>,
}

impl<'a> Scope<'a> {
    pub fn new(crawl: &'a Crawl) -> Scope<'a> {
        let mut origins = HashMap::new();
        for url in &crawl.start {
            let chosen = origins.entry(url.origin()).or_insert(url);
            if basic_login(url).is_some() {
                *chosen = url;
            }
        }
        let mut start_hosts: HashMap<Host, Vec<&Url>> = HashMap::new();
        for url in origins.into_values() {
            if let Some((host, _)) = Host::of(url) {
                start_hosts.entry(host).or_default().push(url);
            }
        }
        Scope {
            crawl,
            sites: start_hosts.keys().map(Host::site).collect(),
            start_hosts,
        }
    }

    /// A start URL has redirected there.
    pub fn widen_to(&mut self, url: &Url) {
        self.sites
            .extend(Host::of(url).map(|(host, _)| host.site()));
    }

    /// All that a redirect needs.
    pub fn has_host_of(&self, url: &Url) -> bool {
        Host::of(url).is_some_and(|(host, port)| {
            let site = host.site();
            let is_listed = |host: &Host| self.crawl.hosts.allows(host, port);
            self.sites.contains(&site)
                || is_listed(&site)
                || is_listed(&Host::Name(format!("www.{site}")))
        })
    }

    /// For a page that a link or a sitemap names.
    pub fn has_page(&self, url: &Url) -> bool {
        let Crawl { only, except, .. } = self.crawl;
        (only.is_empty() || only.matches(url)) && !except.matches(url) && self.has_host_of(url)
    }

    /// A header goes to the origins of `start`, and to their https form. A secret has hosts of its own,
    /// which say at which ports it is wanted.
    pub fn gets_header(&self, value: &Value, url: &Url) -> bool {
        let mut starts = self.starts_on_host_of(url);
        match value {
            Value::Text(_) => starts.any(|start| keeps_credentials(start, url)),
            Value::Secret { .. } => {
                starts.any(|start| start.scheme() == "http" || url.scheme() == "https")
            }
        }
    }

    /// The `Authorization` that a start URL's login stands for.
    pub fn login_for(&self, url: &Url) -> Option<String> {
        let starts = self.starts_on_host_of(url);
        let mut starts: Vec<_> = starts.filter(|it| keeps_credentials(it, url)).collect();
        // The login of the origin itself comes before that of its http form.
        starts.sort_by_key(|start| start.scheme() != url.scheme());
        starts.into_iter().find_map(basic_login)
    }

    fn starts_on_host_of(&self, url: &Url) -> impl Iterator<Item = &'a Url> {
        let starts = Host::of(url).and_then(|(host, _)| self.start_hosts.get(&host));
        starts.into_iter().flatten().copied()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::job::{Job, JobFile};

    #[test]
    fn patterns_bind_pages_and_headers_stay_with_the_start_origins() {
        let file =
            br#"{"type": "crawl", "input": {"start": ["https://a.example/", "http://b.example/"],
                        "hosts": "*.c.example", "only": "/docs/", "except": "*.pdf$"}}"#;
        let Job::Crawl(crawl) = JobFile::parse(file).unwrap().job else {
            panic!()
        };
        let mut scope = Scope::new(&crawl);
        scope.widen_to(&"https://www.a.example/".parse().unwrap());
        for (url, expected) in [
            ("https://A.example./docs/a", [true, true, true]),
            ("https://a.example:8/docs/a", [true, true, false]),
            ("http://a.example/docs/a", [true, true, false]),
            ("https://b.example/docs/a.pdf", [true, false, true]),
            ("http://b.example/", [true, false, true]),
            ("https://www.a.example/docs/", [true, true, false]),
            ("http://www.b.example/docs/", [true, true, false]),
            ("https://x.c.example/docs/", [true, true, false]),
            ("https://d.example/docs/", [false, false, false]),
        ] {
            let url = url.parse().unwrap();
            assert_eq!(
                [
                    scope.has_host_of(&url),
                    scope.has_page(&url),
                    scope.gets_header(&Value::Text("k".into()), &url)
                ],
                expected,
                "{url}"
            );
        }
    }
}
