//! Checks a URL against the allowlist, the rule on private addresses and its origin's robots.txt
//! before it is requested. It fetches each robots.txt when it is first needed. The address behind a
//! name is judged by the dialer, and waiting for the site's turn is left to the `Pace`.

use super::OnRefusal;
use super::retry::{Retries, RetryDecision};
use super::robots_fetch::{self, RobotsError, RobotsFile};
use super::robots_store::{RobotsStore, StoredRules};
use crate::base::ItemError;
use crate::base::cancel::lock;
use crate::base::text::excerpt;
use crate::base::{ErrorName, Failure, Halt};
use crate::home::Home;
use crate::net::fetch::{Fetcher, Headers, Hop, RedirectChain};
use crate::net::text::Text;
use crate::net::{self, PermanentError};
use crate::rules::policy::{Access, AddressSpace, Host};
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
const LOOK_UP_TIME: Duration = Duration::from_secs(30);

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

/// What the gate is asked about.
#[derive(Clone, Copy)]
struct Query<'a> {
    url: &'a Url,
    initiator: AddressSpace,
    headers: &'a Headers,
    on_refusal: &'a dyn Fn(&Host, u16),
}

pub enum GateDecision {
    Admitted(Admission),
    /// The site's robots.txt could not be read just now. Ask again after this time.
    RetryAfter(Host, Duration),
}

/// The outcome of fetching a robots.txt, which every request to its origin shares.
type RobotsOutcome = Result<RobotsFile, Arc<RobotsError>>;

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

    /// Checks a URL that the job names, and reports a refused host to `on_refusal`. The first URL of
    /// an origin blocks while its robots.txt is fetched, retries included.
    pub fn admit(&self, url: &Url) -> Result<Admission, ItemError> {
        self.check_with_retries(url, AddressSpace::Private, &*self.on_refusal)
    }

    /// Like `admit`, for a browser that `initiator` leads to `url`. A browser does not use our dialer,
    /// so the name is looked up here. Also says where the host lies.
    pub fn admit_navigation(
        &self,
        url: &Url,
        initiator: AddressSpace,
    ) -> Result<(Admission, AddressSpace), ItemError> {
        let admission = self.check_with_retries(url, initiator, &*self.on_refusal)?;
        // The browser may choose any of the addresses. So each must be allowed, and one public address
        // makes the host a public initiator.
        let spaces = self.locate(url, initiator)?;
        for &space in &spaces {
            self.check_space(url, space, initiator)?;
        }
        let is_private = !spaces.is_empty() && !spaces.contains(&AddressSpace::Public);
        Ok((admission, AddressSpace::private_if(is_private)))
    }

    /// As [`Gate::check_space`], but only says so.
    pub fn allows_space(&self, url: &Url, space: AddressSpace, initiator: AddressSpace) -> bool {
        Host::of(url)
            .is_some_and(|(host, port)| self.access.allows_space(&host, port, space, initiator))
    }

    /// Refuses `url` if its address, which lies in `space`, is not for `initiator` to lead to.
    pub fn check_space(
        &self,
        url: &Url,
        space: AddressSpace,
        initiator: AddressSpace,
    ) -> Result<(), ItemError> {
        match Host::of(url) {
            Some((host, port)) if !self.access.allows_space(&host, port, space, initiator) => {
                Err(self.refuse_private(&host, port, &*self.on_refusal))
            }
            _ => Ok(()),
        }
    }

    /// Only a model's refusal is reported, since any other job can name the host itself.
    fn refuse_private(&self, host: &Host, port: u16, on_refusal: &dyn Fn(&Host, u16)) -> ItemError {
        if !self.access.is_for_model() {
            let why = net::Error::PrivateAddress(host.clone());
            return deny(ErrorName::NetworkDenied, format!("It is refused: {why}."));
        }
        on_refusal(host, port);
        let detail = format!(
            "{host} has a private address; the owner can allow it with `si-agent mcp --private {host}:{port}`."
        );
        deny(ErrorName::NetworkDenied, detail)
    }

    /// Like `admit`, but returns instead of sleeping between two tries. If robots.txt needs a
    /// login, it is fetched with the credentials among the hop's headers.
    pub fn admit_request(&self, hop: &Hop) -> Result<GateDecision, ItemError> {
        self.check(Query {
            url: &hop.url,
            initiator: hop.initiator,
            headers: &hop.headers,
            on_refusal: &*self.on_refusal,
        })
    }

    /// Checks a URL that a page from `initiator` fetches by itself. A refused host is not reported.
    pub fn permits(&self, url: &Url, initiator: AddressSpace) -> Result<bool, Halt> {
        match self.check_with_retries(url, initiator, &|_, _| {}) {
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
        initiator: AddressSpace,
        max_chars: usize,
        time: Duration,
    ) -> Result<(String, bool), net::Error> {
        let mut chain = RedirectChain::new(
            Hop::get(url.clone(), Headers::default(), initiator),
            time,
            robots_fetch::MAX_REDIRECTS,
        );
        let answer = self.fetcher.follow(&mut chain, |hop| {
            match self.permits(&hop.url, hop.initiator) {
                Ok(true) => Ok(()),
                Ok(false) => Err(net::Error::from(PermanentError::NotPermitted)),
                Err(halt) => Err(halt.into()),
            }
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
            (net::Error::PrivateAddress(_), Some((host, port))) => {
                self.refuse_private(&host, port, &*self.on_refusal)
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

    /// Calls `ask` with the rules of `url`'s origin, and with where they came from. `None` if its
    /// robots.txt has not been read.
    pub fn with_known_rules<T>(
        &self,
        url: &Url,
        ask: impl FnOnce(Rules, AddressSpace) -> T,
    ) -> io::Result<Option<T>> {
        let origin = lock(&self.origins).get(&origin_of(url)).cloned();
        let Some(file) = origin.and_then(|origin| lock(&origin).file().cloned()) else {
            return Ok(None);
        };
        let answer = self
            .store
            .with_rules(&file.rules, |rules| ask(rules, file.space))?;
        Ok(Some(answer))
    }

    /// Where the addresses of `url`'s host lie, if that matters. A failed look-up is an error, since the
    /// browser's may succeed, unless `initiator` may lead there wherever it lies.
    fn locate(&self, url: &Url, initiator: AddressSpace) -> Result<Vec<AddressSpace>, ItemError> {
        let Some((host, port)) = Host::of(url).filter(|_| self.access.is_full()) else {
            return Ok(Vec::new());
        };
        let client = &self.fetcher.client;
        let limit = client.limit(LOOK_UP_TIME);
        let secure = url.scheme() == "https";
        let may_be_private = self
            .check_space(url, AddressSpace::Private, initiator)
            .is_ok();
        match client.dialer().locate(secure, &host, port, &limit) {
            Ok(spaces) => Ok(spaces),
            Err(net::Error::Halt(halt)) => Err(ItemError::Halt(halt)),
            Err(_) if may_be_private => Ok(Vec::new()),
            Err(error) => {
                let detail = format!("The page went to a host that cannot be checked: {error}.");
                Err(deny(ErrorName::NavigationFailed, detail))
            }
        }
    }

    fn check_with_retries(
        &self,
        url: &Url,
        initiator: AddressSpace,
        on_refusal: &dyn Fn(&Host, u16),
    ) -> Result<Admission, ItemError> {
        let query = Query {
            url,
            initiator,
            headers: &Headers::default(),
            on_refusal,
        };
        loop {
            match self.check(query)? {
                GateDecision::Admitted(admission) => return Ok(admission),
                GateDecision::RetryAfter(_, time) => self.fetcher.client.cancel().sleep(time)?,
            }
        }
    }

    fn check(&self, query: Query) -> Result<GateDecision, ItemError> {
        let Query {
            url, on_refusal, ..
        } = query;
        let Some((site, port)) = Host::of(url) else {
            return Err(deny(
                ErrorName::NetworkDenied,
                "Only http and https URLs are allowed.",
            ));
        };
        if !self.access.allows(&site, port) {
            on_refusal(&site, port);
            // A host alone opens every port. That is advised only for the web's two, which lead to each other.
            let entry = match port {
                80 | 443 => site.to_string(),
                _ => format!("{site}:{port}"),
            };
            let detail = format!(
                "{site}:{port} is not on the allowlist; `si-agent approve {entry}` adds it."
            );
            return Err(deny(ErrorName::NetworkDenied, detail));
        }
        let space = AddressSpace::of_host(&site);
        if !self
            .access
            .allows_space(&site, port, space, query.initiator)
        {
            return Err(self.refuse_private(&site, port, on_refusal));
        }
        let shared = lock(&self.origins)
            .entry(origin_of(url))
            .or_default()
            .clone();
        let mut origin = lock(&shared);
        let path = &url[Position::BeforePath..Position::AfterQuery];
        // robots.txt itself is always allowed, but is paced like any other request.
        if path == "/robots.txt" {
            let known = origin.file().map(|file| file.rules.crawl_delay);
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

        let (outcome, until) = self.refresh_robots(&mut origin, &site, query)?;
        if origin.failed_tries > 0 {
            return Ok(GateDecision::RetryAfter(
                site,
                until.saturating_duration_since(Instant::now()),
            ));
        }
        // Matching can take a while, and other threads may need this origin.
        drop(origin);
        let rules = match outcome {
            Ok(file) => file.rules,
            Err(why) => {
                if let RobotsError::RedirectToPrivate(host, port) = &*why {
                    if self.access.is_for_model() {
                        return Err(self.refuse_private(host, *port, on_refusal));
                    }
                    let why = format!("could not be read: {why}");
                    return Err(refused_by_robots(url, ErrorName::NetworkDenied, &why));
                }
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
        site: &Host,
        query: Query,
    ) -> Result<(RobotsOutcome, Instant), ItemError> {
        let credentials = query.headers.credentials();
        let last = origin.last.clone();
        let mut outcome = match last.filter(|(_, until)| Instant::now() < *until) {
            Some((outcome, _))
                if credentials_could_help(&outcome, &credentials)
                    && !origin.was_sent_credentials =>
            {
                outcome
            }
            Some(known) => return Ok(known),
            None => self.fetch_robots(query, Headers::default())?,
        };
        let sends_credentials = credentials_could_help(&outcome, &credentials);
        if sends_credentials {
            outcome = self.fetch_robots(query, credentials)?;
        }
        origin.was_sent_credentials = sends_credentials;
        if let Err(error) = &outcome
            && let RobotsError::RedirectNotAllowed(host, port) = &**error
        {
            (query.on_refusal)(host, *port);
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

    fn fetch_robots(&self, query: Query, headers: Headers) -> Result<RobotsOutcome, ItemError> {
        let Gate {
            fetcher,
            access,
            store,
            ..
        } = self;
        match robots_fetch::fetch(query.url, query.initiator, headers, fetcher, access, store) {
            // This is no outcome to share, since another initiator may lead to the same origin.
            Err(RobotsError::Exchange(net::Error::PrivateAddress(host))) => {
                let port = query.url.port_or_known_default().unwrap_or_default();
                Err(self.refuse_private(&host, port, query.on_refusal))
            }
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

    fn file(&self) -> Option<&RobotsFile> {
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
