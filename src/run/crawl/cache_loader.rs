//! The cache as a loader in front of the HTTP client. It is asked at each hop, once the gate has admitted
//! that, so the allowlist and robots.txt bind a stored page too. Its rules are in `freshness`, and its
//! files in `home::cache`.

use super::Crawler;
use super::freshness::{Freshness, Lastmod, conditions, may_be_stored};
use super::hops::FrontierPolicy;
use super::response::{Response, WholeCopy};
use crate::base::cancel::lock;
use crate::base::clock;
use crate::home::cache::{Cache, Entry};
use crate::job::crawl::Crawl;
use crate::net::fetch::{Cookies, Hop};
use crate::read::normalized;
use crate::rules::policy::AddressSpace;
use crate::run::Context;
use crate::run::web::{HopPolicy, HopRefusal, VisitResult};
use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::Mutex;
use url::Url;

/// A little more than a crawl can have pages.
const MAX_LASTMODS: usize = 1_500_000;
const NOT_MODIFIED: u16 = 304;

pub struct CacheLoader {
    pub cache: Cache,
    freshness: Freshness,
    job: Option<String>,
    /// By a hash of the page's URL. They are not in the journal, so a resumed crawl asks the site instead.
    lastmods: Mutex<HashMap<u64, Lastmod>>,
    hasher: RandomState,
}

/// A page's policy, with the cache behind it if the job has one.
pub struct CachePolicy<'c, 'a, 'r> {
    pub frontier: FrontierPolicy<'c, 'a, 'r>,
    /// The stored page that has ended the visit without a request.
    pub fresh: Option<Entry>,
}

/// What the cache makes of a visit that has ended.
pub enum Lookup {
    /// The site has answered by itself.
    Miss,
    Hit(Entry),
    /// The site has confirmed a copy that has left the cache meanwhile.
    Lost,
}

impl CacheLoader {
    /// `None` if the job has no cache, or must not use it: what it is sent is not for the next job.
    pub fn of(crawl: &Crawl, context: &Context) -> Option<CacheLoader> {
        let max_age = crawl.cache?;
        if crawl.has_login() || !crawl.headers.is_empty() || !context.secrets.mask().is_empty() {
            let warning = "the cache is not used, because the job has a login, headers or a secret";
            context.warn("no cache", warning);
            return None;
        }
        Some(CacheLoader {
            cache: Cache::open(&context.home, context.settings.cache_mb),
            freshness: Freshness {
                max_age,
                retry_of: context.retry_of.clone(),
            },
            job: context.job.clone(),
            lastmods: Mutex::default(),
            hasher: RandomState::new(),
        })
    }

    pub fn note_lastmod(&self, url: &Url, written: &str) {
        let mut lastmods = lock(&self.lastmods);
        if let Some(lastmod) = Lastmod::parse(written).filter(|_| lastmods.len() < MAX_LASTMODS) {
            lastmods.insert(self.hasher.hash_one(normalized(url)), lastmod);
        }
    }

    /// `fresh` is the policy's. After a hit, `visit` is as if the site had sent the page.
    pub fn look_up(
        &self,
        asked: &Url,
        visit: &mut VisitResult,
        fresh: Option<Entry>,
        response: &Response,
    ) -> Lookup {
        let url = visit.final_url.as_str();
        let entry = match fresh {
            Some(entry) => self.reuse(url, entry),
            None if visit.status == NOT_MODIFIED && visit.failure.is_none() => {
                match self.cache.get(url) {
                    Some(entry) => self.confirm(asked, visit, entry, response),
                    None => return Lookup::Lost,
                }
            }
            None => return Lookup::Miss,
        };
        visit.status = 200;
        visit.space = AddressSpace::private_if(entry.is_from_private_address);
        Lookup::Hit(entry)
    }

    /// Stores what the site has sent, if there is a whole `copy`. Any other answer but a failure ends
    /// what was stored before.
    pub fn store(&self, asked: &Url, visit: &VisitResult, copy: Option<WholeCopy>) {
        let mut url = visit.final_url.clone();
        url.set_fragment(None);
        if visit.is_redirected && *asked != url {
            self.cache.remove(asked.as_str());
        }
        match copy.filter(|it| {
            visit.status == 200 && visit.failure.is_none() && may_be_stored(&it.headers)
        }) {
            Some(copy) => self.cache.put(
                url.as_str(),
                &self.entry(asked, visit, copy.headers, copy.body),
            ),
            None if matches!(visit.status, 0 | 300..400 | 429 | 500..) => {}
            None => self.cache.remove(url.as_str()),
        }
    }

    fn reuse(&self, url: &str, mut entry: Entry) -> Entry {
        match self.freshness.is_of_retried_job(&entry) {
            // A retry of this retry needs it too.
            true => {
                entry.job = self.job.clone();
                self.cache.put(url, &entry);
            }
            false => self.cache.mark_used(url),
        }
        entry
    }

    /// A 304 renews the headers that it has, but for those that describe the body.
    fn confirm(
        &self,
        asked: &Url,
        visit: &VisitResult,
        earlier: Entry,
        response: &Response,
    ) -> Entry {
        let mut renewed = response.document.headers.clone();
        renewed.retain(|(name, _)| !name.starts_with("content-"));
        let mut headers = earlier.headers;
        headers.retain(|(name, _)| renewed.iter().all(|(other, _)| other != name));
        headers.extend(renewed);
        let mut entry = self.entry(asked, visit, headers, earlier.body);
        entry.lastmod = entry.lastmod.or(earlier.lastmod);
        match may_be_stored(&entry.headers) {
            true => self.cache.put(visit.final_url.as_str(), &entry),
            false => self.cache.remove(visit.final_url.as_str()),
        }
        entry
    }

    fn entry(
        &self,
        asked: &Url,
        visit: &VisitResult,
        mut headers: Vec<(String, String)>,
        body: Vec<u8>,
    ) -> Entry {
        headers.retain(|(name, _)| !name.starts_with("set-cookie"));
        Entry {
            headers,
            vouched_at: clock::now(),
            is_from_private_address: visit.space == AddressSpace::Private,
            lastmod: self.lastmod_of(asked).map(|it| it.digest),
            job: self.job.clone(),
            body,
        }
    }

    fn lastmod_of(&self, url: &Url) -> Option<Lastmod> {
        let key = self.hasher.hash_one(normalized(url));
        lock(&self.lastmods).get(&key).copied()
    }
}

impl Crawler<'_, '_> {
    /// A POST may log in, or leave a search in the session. What its cookies then get is for this job alone.
    pub(super) fn has_session_at(&self, url: &Url) -> bool {
        self.crawl.queries.post.is_some() && !self.cookies.for_url(url).is_empty()
    }

    /// A GET too may leave its search in the session, and redirect to one address for all results.
    fn may_answer_earlier_hop(&self, hop: &Hop) -> bool {
        let is_temporary = matches!(hop.redirect_status, 302 | 303 | 307);
        is_temporary && !self.cookies.for_url(&hop.url).is_empty()
    }
}

impl HopPolicy for CachePolicy<'_, '_, '_> {
    fn prepare(&mut self, hop: &mut Hop) -> Result<(), HopRefusal> {
        self.frontier.prepare(hop)
    }

    fn admitted(&mut self, hop: &mut Hop) -> Result<(), HopRefusal> {
        self.frontier.admitted(hop)?;
        let FrontierPolicy { crawler, claim } = &self.frontier;
        let Some(loader) = crawler.cache_for(claim).filter(|_| !claim.has_lost_copy) else {
            return Ok(());
        };
        if crawler.has_session_at(&hop.url) || crawler.may_answer_earlier_hop(hop) {
            return Ok(());
        }
        let Some(entry) = loader.cache.get(hop.url.as_str()) else {
            return Ok(());
        };
        // Another job may have stored an intranet page to which this one must not be led.
        let space = AddressSpace::private_if(entry.is_from_private_address);
        if !crawler
            .client
            .gate
            .allows_space(&hop.url, space, hop.initiator)
        {
            return Ok(());
        }
        if loader
            .freshness
            .needs_no_request(&entry, loader.lastmod_of(&claim.url), clock::now())
        {
            self.fresh = Some(entry);
            return Err(HopRefusal::NotWanted);
        }
        for (name, value) in conditions(&entry) {
            hop.headers.add_default(name, value);
        }
        Ok(())
    }
}
