//! Checks a URL against the allowlist and its origin's robots.txt before it is requested. It
//! fetches each robots.txt when it is first needed. Waiting for the site's turn is left to the
//! `Pace`.

use super::OnRefusal;
use super::retry::{Retries, RetryDecision};
use super::robots_fetch::{self, RobotsError};
use super::robots_store::{RobotsStore, StoredRules};
use crate::base::ItemError;
use crate::base::cancel::lock;
use crate::base::text::excerpt;
use crate::base::{ErrorName, Failure, Halt};
use crate::home::Home;
use crate::net::fetch::{Fetcher, Headers, Hop, RedirectChain};
use crate::net::text::Text;
use crate::net::{self, PermanentError};
use crate::rules::policy::{Access, Host};
use crate::rules::robots::Rules;
use std::collections::HashMap;
use std::io;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use url::{Position, Url};

/// A site that asks for a longer `crawl-delay` is skipped.
const MAX_CRAWL_DELAY: Duration = Duration::from_secs(60);
/// How long a robots.txt is cached. Only a long crawl lasts so long.
const READ_AGAIN_AFTER: Duration = Duration::from_secs(24 * 3600);

/// Each job has its own gate, so robots.txt is read once a job.
pub struct Gate {
    pub fetcher: Fetcher,
    /// How often to try a robots.txt. By default, once.
    pub retries: Retries,
    access: Access,
    on_refusal: OnRefusal,
    store: RobotsStore,
    /// An origin is locked while its robots.txt is read.
    origins: Mutex<HashMap<url::Origin, Arc<Mutex<OriginState>>>>,
    /// Sites that asked to be left alone for longer than a job waits, and until when.
    skipped_sites: Mutex<HashMap<Host, Instant>>,
}

/// Permission to request a URL, once it is the site's turn.
#[derive(Clone, Debug)]
pub struct Admission {
    pub site: Host,
    pub crawl_delay: Duration,
}

pub enum GateDecision {
    Admitted(Admission),
    /// The site's robots.txt could not be read just now. Ask again after this time.
    RetryAfter(Host, Duration),
}

/// The outcome of fetching a robots.txt, which every request to its origin shares.
type RobotsOutcome = Result<StoredRules, Arc<RobotsError>>;

/// What is known of an origin's robots.txt.
#[derive(Default)]
struct OriginState {
    /// The outcome of the last fetch, and until when it is valid.
    last: Option<(RobotsOutcome, Instant)>,
    /// How many tries have failed in a row. It is 0 unless another try is due.
    failed_tries: usize,
    was_sent_credentials: bool,
}

impl Gate {
    pub fn new(fetcher: Fetcher, access: Access, on_refusal: OnRefusal, home: Home) -> Gate {
        Gate {
            fetcher,
            retries: Retries::default(),
            access,
            on_refusal,
            store: RobotsStore::new(home),
            origins: Mutex::default(),
            skipped_sites: Mutex::default(),
        }
    }

    /// Checks a URL, and reports a refused host to `on_refusal`. The first URL of an origin blocks
    /// while its robots.txt is fetched, retries included.
    pub fn admit(&self, url: &Url) -> Result<Admission, ItemError> {
        self.check_with_retries(url, &*self.on_refusal)
    }

    /// Like `admit`, but returns instead of sleeping between two tries. If robots.txt needs a
    /// login, it is fetched with the credentials in `headers`.
    pub fn admit_request(&self, url: &Url, headers: &Headers) -> Result<GateDecision, ItemError> {
        self.check(url, headers, &*self.on_refusal)
    }

    /// Checks a URL that a page fetches by itself. A refused host is not reported.
    pub fn permits(&self, url: &Url) -> Result<bool, Halt> {
        match self.check_with_retries(url, &|_, _| {}) {
            Ok(_) => Ok(true),
            Err(ItemError::Failed(_) | ItemError::Halt(Halt::Stopped(_))) => Ok(false),
            Err(ItemError::Halt(halt)) => Err(halt),
        }
    }

    /// Fetches a file that belongs to a page, if every hop is permitted. Gives its text, and
    /// whether that was cut.
    pub fn fetch_file(
        &self,
        url: &Url,
        max_chars: usize,
        time: Duration,
    ) -> Result<(String, bool), net::Error> {
        let mut chain = RedirectChain::new(
            Hop::get(url.clone(), Headers::default()),
            time,
            robots_fetch::MAX_REDIRECTS,
        );
        let answer = self
            .fetcher
            .follow(&mut chain, |hop| match self.permits(&hop.url) {
                Ok(true) => Ok(()),
                Ok(false) => Err(net::Error::from(PermanentError::NotPermitted)),
                Err(halt) => Err(halt.into()),
            })?;
        if answer.response.status != 200 {
            return Err(PermanentError::Status(answer.response.status).into());
        }
        let mut text = Text::of_response(&answer.content_type(), max_chars);
        text.read_from(answer.bytes()?)?;
        Ok(text.finish())
    }

    /// Refuses this job's further requests to a site for so long.
    pub fn skip_site(&self, site: &Host, time: Duration) {
        lock(&self.skipped_sites).insert(site.clone(), Instant::now() + time);
    }

    /// How much longer the site is skipped, which is zero if it is not.
    pub fn time_skipped(&self, site: &Host) -> Duration {
        let until = lock(&self.skipped_sites).get(site).copied();
        until.map_or(Duration::ZERO, |until| {
            until.saturating_duration_since(Instant::now())
        })
    }

    /// Whether the robots.txt of `url`'s origin last got no answer, a 429 or a 5xx.
    pub fn has_robots_outage(&self, url: &Url) -> bool {
        let origin = lock(&self.origins).get(&origin_of(url)).cloned();
        origin.is_some_and(|origin| lock(&origin).has_outage())
    }

    /// After an outage, lets the next request to `url`'s origin ask for its robots.txt again.
    pub fn forget_outage(&self, url: &Url) {
        let origin = lock(&self.origins).get(&origin_of(url)).cloned();
        if let Some(mut origin) = origin.as_deref().map(lock)
            && origin.has_outage()
            && origin.failed_tries == 0
        {
            *origin = OriginState::default();
        }
    }

    /// Turns the error of a request for `url` into that item's failure, or into a halt.
    pub fn classify_error(&self, url: &Url, error: net::Error) -> ItemError {
        match (error, Host::of(url)) {
            (net::Error::Halt(halt), _) => ItemError::Halt(halt),
            (error @ net::Error::AddressDenied(_), Some((host, port))) => {
                (self.on_refusal)(&host, port);
                address_denied(&host, &error)
            }
            (net::Error::Timeout, _) => deny(
                ErrorName::RequestTimeout,
                "The request took more than 30 seconds.",
            ),
            (error, _) => deny(
                ErrorName::RequestFailed,
                format!("The request failed: {error}."),
            ),
        }
    }

    /// Calls `ask` with the rules of `url`'s origin. `None` if its robots.txt has not been read.
    pub fn with_known_rules<T>(
        &self,
        url: &Url,
        ask: impl FnOnce(Rules) -> T,
    ) -> io::Result<Option<T>> {
        let origin = lock(&self.origins).get(&origin_of(url)).cloned();
        let stored = origin.and_then(|origin| lock(&origin).rules().cloned());
        stored
            .map(|stored| self.store.with_rules(&stored, ask))
            .transpose()
    }

    fn check_with_retries(
        &self,
        url: &Url,
        on_refusal: &dyn Fn(&Host, u16),
    ) -> Result<Admission, ItemError> {
        loop {
            match self.check(url, &Headers::default(), on_refusal)? {
                GateDecision::Admitted(admission) => return Ok(admission),
                GateDecision::RetryAfter(_, time) => self.fetcher.client.cancel().sleep(time)?,
            }
        }
    }

    fn check(
        &self,
        url: &Url,
        headers: &Headers,
        on_refusal: &dyn Fn(&Host, u16),
    ) -> Result<GateDecision, ItemError> {
        let Some((site, port)) = Host::of(url) else {
            return Err(deny(
                ErrorName::NetworkDenied,
                "Only http and https URLs are allowed.",
            ));
        };
        if !self.access.allows(&site, port) {
            on_refusal(&site, port);
            let detail = format!(
                "{site}:{port} is not on the allowlist; `si-agent approve {site}` adds it."
            );
            return Err(deny(ErrorName::NetworkDenied, detail));
        }
        let shared = lock(&self.origins)
            .entry(origin_of(url))
            .or_default()
            .clone();
        let mut origin = lock(&shared);
        let path = &url[Position::BeforePath..Position::AfterQuery];
        // robots.txt itself is always allowed, but is paced like any other request.
        if path == "/robots.txt" {
            let known = origin.rules().map(|stored| stored.crawl_delay);
            let crawl_delay = known
                .filter(|delay| *delay <= MAX_CRAWL_DELAY)
                .unwrap_or_default();
            return Ok(GateDecision::Admitted(Admission { site, crawl_delay }));
        }
        if !self.time_skipped(&site).is_zero() {
            let detail =
                format!("{site} asked with Retry-After to be left alone for more than 60 seconds.");
            return Err(deny(ErrorName::CrawlDelayTooLong, detail));
        }

        let (outcome, until) = self.refresh_robots(&mut origin, url, &site, headers, on_refusal)?;
        if origin.failed_tries > 0 {
            return Ok(GateDecision::RetryAfter(
                site,
                until.saturating_duration_since(Instant::now()),
            ));
        }
        // Matching can take a while, and other threads may need this origin.
        drop(origin);
        let rules = match outcome {
            Ok(rules) => rules,
            Err(why) => {
                if let RobotsError::Exchange(error @ net::Error::AddressDenied(_)) = &*why {
                    on_refusal(&site, port);
                    return Err(address_denied(&site, error));
                }
                let why = format!("could not be read, so the site is skipped: {why}");
                return Err(refused_by_robots(url, ErrorName::RobotsUnavailable, &why));
            }
        };
        self.apply_rules(url, &rules)?;
        let crawl_delay = rules.crawl_delay;
        Ok(GateDecision::Admitted(Admission { site, crawl_delay }))
    }

    /// Refuses `url` if its robots.txt disallows it, or asks for a longer delay than a job waits.
    fn apply_rules(&self, url: &Url, stored: &StoredRules) -> Result<(), ItemError> {
        if stored.crawl_delay > MAX_CRAWL_DELAY {
            let why = "asks for more than 60 seconds between requests";
            return Err(refused_by_robots(url, ErrorName::CrawlDelayTooLong, why));
        }
        let path = &url[Position::BeforePath..Position::AfterQuery];
        let cancel = self.fetcher.client.cancel();
        let matched = self
            .store
            .with_rules(stored, |rules| rules.allows(path, cancel))?;
        let is_allowed = matched?;
        if is_allowed {
            return Ok(());
        }
        let shown = self.fetcher.secrets.mask().text(path.to_owned());
        let why = format!("disallows {}", excerpt(&shown));
        Err(refused_by_robots(url, ErrorName::RobotsDisallowed, &why))
    }

    /// Reads the origin's robots.txt if that is due, and once more with the request's credentials
    /// if it wants some.
    fn refresh_robots(
        &self,
        origin: &mut OriginState,
        url: &Url,
        site: &Host,
        headers: &Headers,
        on_refusal: &dyn Fn(&Host, u16),
    ) -> Result<(RobotsOutcome, Instant), ItemError> {
        let credentials = headers.credentials();
        let last = origin.last.clone();
        let mut outcome = match last.filter(|(_, until)| Instant::now() < *until) {
            Some((outcome, _))
                if credentials_could_help(&outcome, &credentials)
                    && !origin.was_sent_credentials =>
            {
                outcome
            }
            Some(known) => return Ok(known),
            None => self.fetch_robots(url, Headers::default())?,
        };
        let sends_credentials = credentials_could_help(&outcome, &credentials);
        if sends_credentials {
            outcome = self.fetch_robots(url, credentials)?;
        }
        origin.was_sent_credentials = sends_credentials;
        if let Err(error) = &outcome
            && let RobotsError::RedirectNotAllowed(host, port) = &**error
        {
            on_refusal(host, *port);
        }

        let tries = std::mem::take(&mut origin.failed_tries) + 1;
        let transient = outcome.as_ref().err().and_then(|error| error.transient());
        let lasts = match transient.and_then(|transient| self.retries.after(transient, tries)) {
            Some(RetryDecision::TryAgain(time)) => {
                origin.failed_tries = tries;
                time
            }
            Some(RetryDecision::SkipSite(time)) => {
                self.skip_site(site, time);
                time
            }
            Some(RetryDecision::GiveUp(_)) | None => READ_AGAIN_AFTER,
        };
        Ok(origin
            .last
            .insert((outcome, Instant::now() + lasts))
            .clone())
    }

    fn fetch_robots(&self, url: &Url, headers: Headers) -> Result<RobotsOutcome, ItemError> {
        match robots_fetch::fetch(url, headers, &self.fetcher, &self.access, &self.store) {
            Err(RobotsError::Exchange(net::Error::Halt(halt))) => Err(ItemError::Halt(halt)),
            outcome => Ok(outcome.map_err(Arc::new)),
        }
    }
}

impl OriginState {
    fn has_outage(&self) -> bool {
        let Some((Err(error), _)) = &self.last else {
            return false;
        };
        error.transient().is_some() || matches!(**error, RobotsError::Status(500.., _))
    }

    fn rules(&self) -> Option<&StoredRules> {
        self.last.as_ref()?.0.as_ref().ok()
    }
}

/// The origin of `url`, such that `example.com.` and `example.com` share one robots.txt.
fn origin_of(url: &Url) -> url::Origin {
    match (url.origin(), Host::of(url)) {
        (url::Origin::Tuple(scheme, _, port), Some((Host::Name(name), _))) => {
            url::Origin::Tuple(scheme, url::Host::Domain(name), port)
        }
        (origin, _) => origin,
    }
}

fn deny(name: ErrorName, detail: impl Into<String>) -> ItemError {
    ItemError::Failed(Failure::new(name, detail))
}

fn refused_by_robots(url: &Url, name: ErrorName, why: &str) -> ItemError {
    let origin = url.origin().ascii_serialization();
    deny(name, format!("{origin}/robots.txt {why}."))
}

/// Whether the site asked for a login, and the request has one to give.
fn credentials_could_help(outcome: &RobotsOutcome, credentials: &Headers) -> bool {
    !credentials.is_empty() && matches!(outcome, Err(error) if error.wants_credentials())
}

fn address_denied(host: &Host, error: &net::Error) -> ItemError {
    deny(
        ErrorName::NetworkDenied,
        format!("{host} is refused: {error}."),
    )
}
