//! What a crawl adds to each hop: its headers, its scope, and fetching each URL once.

use super::{Crawler, Route};
use crate::base::cancel::lock;
use crate::base::text::excerpt;
use crate::net::fetch::{Headers, Hop};
use crate::net::http::header::AUTHORIZATION;
use crate::read::request::Purpose;
use crate::run::crawl::frontier::spelling;
use crate::run::web::{Escort, Turnback};
use std::slice;

/// For a request of the frontier.
pub struct OnRoute<'c, 'a, 'r> {
    pub crawler: &'c Crawler<'a, 'r>,
    pub route: &'c mut Route,
}

/// For a file that belongs to a page, which is no page and may be on any allowed host.
pub struct OffRoute<'c, 'a, 'r>(pub &'c Crawler<'a, 'r>);

impl Crawler<'_, '_> {
    /// Gives a hop the job's headers if its host gets them, and says whether it does.
    pub(super) fn set_headers(&self, hop: &mut Hop) -> Result<bool, Turnback> {
        let known = lock(&self.known);
        let gets_headers = known.scope.gets_headers(&hop.url) && !hop.has_left_https;
        hop.headers = Headers::default();
        for header in self.crawl.headers.iter().filter(|_| gets_headers) {
            match Headers::for_url(slice::from_ref(header), &self.web.context.secrets, &hop.url) {
                Ok(one) => hop.headers.extend(one),
                Err(why) if hop.is_first() => return Err(Turnback::Failed(why.into())),
                // At a redirect, a secret stays behind.
                Err(_) => {}
            }
        }
        if let Some(login) = known.scope.login_for(&hop.url) {
            hop.headers.add_default(AUTHORIZATION, login);
        }
        Ok(gets_headers)
    }
}

impl OnRoute<'_, '_, '_> {
    fn is_start(&self) -> bool {
        self.route.number < self.crawler.starts
    }

    /// The URL of a page's redirect, unless this page has been there before.
    fn new_destination(&self, hop: &Hop) -> Option<String> {
        if hop.is_first() || self.route.purpose != Purpose::Page {
            return None;
        }
        let url = self
            .crawler
            .web
            .context
            .secrets
            .mask()
            .text(spelling(&hop.url));
        let is_known = url == spelling(&self.route.url) || self.route.via.contains(&url);
        (!is_known).then_some(url)
    }
}

impl Escort for OnRoute<'_, '_, '_> {
    fn prepare(&mut self, hop: &mut Hop) -> Result<(), Turnback> {
        let destination = self.new_destination(hop);
        if let Some(url) = &destination {
            let known = lock(&self.crawler.known);
            let is_in_scope = self.is_start() || known.scope.has_host_of(&hop.url);
            if !is_in_scope || known.frontier.is_taken(url) {
                return Err(Turnback::NotWanted);
            }
        }
        let gets_headers = self.crawler.set_headers(hop)?;
        let leaves_headers = !gets_headers && !self.crawler.crawl.headers.is_empty();
        if let Some(url) = destination.filter(|_| leaves_headers && self.is_start()) {
            self.crawler.web.context.warnings.add(format!(
                "{} redirects to {}, where the job's headers do not go; start there if they should",
                excerpt(self.route.url.as_str()),
                excerpt(&url),
            ));
        }
        Ok(())
    }

    fn claim(&mut self, hop: &Hop) -> Result<(), Turnback> {
        let destination = self.new_destination(hop);
        let mut known = lock(&self.crawler.known);
        self.route.is_taken = self.route.is_taken || known.frontier.take(self.route.number);
        if !self.route.is_taken {
            return Err(Turnback::NotWanted);
        }
        let Some(url) = destination else {
            return Ok(());
        };
        if !known.frontier.take_for_redirect(&url) {
            return Err(Turnback::NotWanted);
        }
        self.route.via.push(url);
        if self.is_start() {
            known.scope.widen_to(&hop.url);
        }
        Ok(())
    }
}

impl Escort for OffRoute<'_, '_, '_> {
    fn prepare(&mut self, hop: &mut Hop) -> Result<(), Turnback> {
        self.0.set_headers(hop).map(drop)
    }
}
