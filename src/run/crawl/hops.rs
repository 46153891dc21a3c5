//! What a crawl does at each hop of a visit: it sets the job's headers, keeps redirects in scope,
//! and fetches each URL once. The allowlist and robots.txt are left to the gate.

use super::frontier::Kind;
use super::{Claim, Crawler, State};
use crate::base::cancel::lock;
use crate::job::http::Method;
use crate::net::fetch::{Headers, Hop};
use crate::net::http::header::{AUTHORIZATION, CONTENT_TYPE};
use crate::read::{Purpose, normalized, page_identity};
use crate::rules::route;
use crate::run::web::{HopPolicy, HopRefusal};
use std::slice;
use url::Url;

/// For a request of the frontier.
pub struct FrontierPolicy<'c, 'a, 'r> {
    pub crawler: &'c Crawler<'a, 'r>,
    pub claim: &'c mut Claim,
}

/// For a request that is no page, such as the login's. It may go to any allowed host.
pub struct HeadersOnly<'c, 'a, 'r>(pub &'c Crawler<'a, 'r>);

impl Crawler<'_, '_> {
    /// Gives a hop those of the job's headers that may go there, and says whether all may.
    pub(super) fn set_headers(&self, hop: &mut Hop) -> Result<bool, HopRefusal> {
        let scope = &lock(&self.state).scope;
        let mut gets_headers = true;
        hop.headers = Headers::default();
        for header @ (_, value) in &self.crawl.headers {
            if hop.has_left_https || !scope.gets_header(value, &hop.url) {
                gets_headers = false;
                continue;
            }
            match Headers::for_url(slice::from_ref(header), &self.context.secrets, &hop.url) {
                Ok(one) => hop.headers.extend(one),
                Err(why) if hop.is_first() => return Err(HopRefusal::Failed(why.into())),
                // At a redirect, a secret stays behind.
                Err(_) => {}
            }
        }
        if let Some(login) = scope.login_for(&hop.url) {
            hop.headers.add_default(AUTHORIZATION, &login);
        }
        Ok(gets_headers)
    }
}

impl Claim {
    pub fn kind(&self) -> Kind<'_> {
        Kind::of(&self.request)
    }

    pub fn is_start_page(&self) -> bool {
        self.request.purpose == Purpose::Page && self.request.source.is_start()
    }

    /// The URL of a page's redirect, unless this page has been there before.
    fn new_destination(&self, hop: &Hop) -> Option<String> {
        if hop.is_first() || !self.request.purpose.is_item() {
            return None;
        }
        let url = normalized(&hop.url) + &route::suffix(&self.url);
        let is_known = *url == *self.request.url || self.redirects.contains(&url);
        (!is_known).then_some(url)
    }

    /// Takes the URL that a redirect or a script leads to, so that it gets no item of its own. False if it
    /// has one already. `url` is `destination` as the frontier spells it.
    pub fn take_destination(&mut self, state: &mut State, url: String, destination: &Url) -> bool {
        if state.frontier.is_taken(self.kind(), &url) && !self.has_taken(&url) {
            return false;
        }
        let displaced = state.frontier.take_for_redirect(self.kind(), &url);
        self.displaced.extend(displaced);
        self.redirects.push(url);
        if self.is_start_page() {
            state.scope.widen_to(destination);
        }
        true
    }

    /// Whether `url` is only another spelling of a URL that this page has taken.
    fn has_taken(&self, url: &str) -> bool {
        let identity = page_identity(url);
        let mut own = self
            .redirects
            .iter()
            .map(String::as_str)
            .chain([&*self.request.url]);
        own.any(|own| page_identity(own) == identity)
    }
}

impl HopPolicy for FrontierPolicy<'_, '_, '_> {
    fn prepare(&mut self, hop: &mut Hop) -> Result<(), HopRefusal> {
        let FrontierPolicy { crawler, claim } = self;
        let destination = claim.new_destination(hop);
        if let Some(url) = &destination {
            let state = lock(&crawler.state);
            let is_in_scope = claim.is_start_page() || state.scope.has_host_of(&hop.url);
            if !is_in_scope || (state.frontier.is_taken(claim.kind(), url) && !claim.has_taken(url))
            {
                return Err(HopRefusal::NotWanted);
            }
        }
        let leaves_headers = !crawler.set_headers(hop)?;
        if let Some(post) = crawler
            .crawl
            .queries
            .post
            .as_ref()
            .filter(|_| hop.method == Method::Post)
        {
            hop.headers.add_default(CONTENT_TYPE, post.content_type());
        }
        if let Some(url) = destination.filter(|_| leaves_headers && claim.is_start_page()) {
            let context = crawler.context;
            context.warn("headers left behind", format!(
                "{} redirects to {}, where the job's headers do not go; start there if they should",
                context.shown(&claim.request.url),
                context.shown(&url),
            ));
        }
        Ok(())
    }

    fn admitted(&mut self, hop: &mut Hop) -> Result<(), HopRefusal> {
        let FrontierPolicy { crawler, claim } = self;
        let destination = claim.new_destination(hop);
        let mut state = lock(&crawler.state);
        claim.is_taken = claim.is_taken || state.frontier.take(claim.number);
        if !claim.is_taken {
            return Err(HopRefusal::NotWanted);
        }
        let Some(url) = destination else {
            return Ok(());
        };
        match claim.take_destination(&mut state, url, &hop.url) {
            true => Ok(()),
            false => Err(HopRefusal::NotWanted),
        }
    }
}

impl HopPolicy for HeadersOnly<'_, '_, '_> {
    fn prepare(&mut self, hop: &mut Hop) -> Result<(), HopRefusal> {
        self.0.set_headers(hop).map(drop)
    }
}
