//! The allowlist and robots.txt, asked before any request leaves.

use super::OnRefusal;
use super::reading::{self, Unread};
use super::retry::{self, Retries};
use super::rulebook::{Entry, Rulebook};
use crate::base::cancel::{Stop, lock};
use crate::base::words::excerpt;
use crate::base::{ErrorName, Failure};
use crate::home::Home;
use crate::net::fetch::{Fetcher, Headers, Hop, Trip};
use crate::net::text::Text;
use crate::net::{self, Defect};
use crate::rules::policy::{Access, Host};
use crate::rules::robots::Rules;
use std::collections::HashMap;
use std::io;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use url::{Position, Url};

const MAX_CRAWL_DELAY: Duration = Duration::from_secs(60);
/// Only a long crawl lasts so long.
const READ_AGAIN_AFTER: Duration = Duration::from_secs(24 * 3600);

/// One for each job, since robots.txt is read once a job.
pub struct Gate {
    pub fetcher: Fetcher,
    /// How often to try a robots.txt. By default, once.
    pub retries: Retries,
    access: Access,
    on_refusal: OnRefusal,
    rulebook: Rulebook,
    /// An origin is locked while its robots.txt is read.
    origins: Mutex<HashMap<url::Origin, Arc<Mutex<Origin>>>>,
    /// Sites that asked to be left alone for longer than a job waits, and until when.
    closed: Mutex<HashMap<Host, Instant>>,
}

/// Leave to request a URL, once it is the site's turn.
#[derive(Clone, Debug)]
pub struct Admission {
    pub site: Host,
    pub crawl_delay: Duration,
}

pub enum Verdict {
    Admitted(Admission),
    /// The site's robots.txt is to be tried again after this time.
    Later(Host, Duration),
}

#[derive(Debug)]
pub enum Denial {
    Item(Failure),
    Stopped(Stop),
    Machine(io::Error),
}

/// What is known of an origin's robots.txt.
#[derive(Default)]
struct Origin {
    /// What the last reading gave, and until when that holds.
    last: Option<(Result<Entry, Unread>, Instant)>,
    /// While another try is due: the tries so far.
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
            rulebook: Rulebook::new(home),
            origins: Mutex::default(),
            closed: Mutex::default(),
        }
    }

    /// Judges a navigation, and files a refused host. The first URL of an origin waits for its
    /// robots.txt.
    pub fn admit(&self, url: &Url) -> Result<Admission, Denial> {
        self.judge_patiently(url, &*self.on_refusal)
    }

    /// As `admit`, for a request with these headers, and without sleeping between two tries.
    pub fn admit_request(&self, url: &Url, headers: &Headers) -> Result<Verdict, Denial> {
        self.judge(url, headers, &*self.on_refusal)
    }

    /// Judges what a page fetches by itself, for which no network request is filed. An error is
    /// this machine's trouble.
    pub fn permits(&self, url: &Url) -> io::Result<bool> {
        match self.judge_patiently(url, &|_, _| {}) {
            Ok(_) => Ok(true),
            Err(Denial::Machine(error)) => Err(error),
            Err(Denial::Item(_) | Denial::Stopped(_)) => Ok(false),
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
        let mut trip = Trip::new(
            Hop::get(url.clone(), Headers::default()),
            time,
            reading::MAX_REDIRECTS,
        );
        let answer = self
            .fetcher
            .follow(&mut trip, |hop| match self.permits(&hop.url) {
                Ok(true) => Ok(()),
                Ok(false) => Err(net::Error::from(Defect::NotPermitted)),
                Err(error) => Err(net::Error::Machine(Arc::new(error))),
            })?;
        if answer.response.status != 200 {
            return Err(Defect::Status(answer.response.status).into());
        }
        let mut text = Text::of_response(&answer.content_type(), max_chars);
        text.read_from(answer.bytes()?)?;
        Ok(text.finish())
    }

    /// Skips the job's further requests to a site for so long.
    pub fn close(&self, site: &Host, time: Duration) {
        lock(&self.closed).insert(site.clone(), Instant::now() + time);
    }

    /// What a failed exchange with an admitted URL means.
    pub fn denial(&self, url: &Url, error: net::Error) -> Denial {
        match (&error, Host::of(url)) {
            (net::Error::Stopped(stop), _) => Denial::Stopped(*stop),
            (net::Error::Machine(_), _) => Denial::Machine(error.into()),
            (net::Error::AddressDenied(_), Some((host, port))) => {
                (self.on_refusal)(&host, port);
                address_denied(&host, &error)
            }
            (net::Error::Timeout, _) => deny(
                ErrorName::RequestTimeout,
                "The request took more than 30 seconds.",
            ),
            _ => deny(
                ErrorName::RequestFailed,
                format!("The request failed: {error}."),
            ),
        }
    }

    /// Asks the robots.txt of `url`'s origin, if that has been read.
    #[cfg(feature = "crawl")]
    pub fn consult_known<T>(
        &self,
        url: &Url,
        ask: impl FnOnce(Rules) -> T,
    ) -> io::Result<Option<T>> {
        let origin = lock(&self.origins).get(&origin_of(url)).cloned();
        let entry = origin.and_then(|origin| lock(&origin).entry().cloned());
        entry
            .map(|entry| self.rulebook.consult(&entry, ask))
            .transpose()
    }

    fn judge_patiently(
        &self,
        url: &Url,
        on_refusal: &dyn Fn(&Host, u16),
    ) -> Result<Admission, Denial> {
        loop {
            match self.judge(url, &Headers::default(), on_refusal)? {
                Verdict::Admitted(admission) => return Ok(admission),
                Verdict::Later(_, time) => self.fetcher.client.cancel().sleep(time)?,
            }
        }
    }

    fn judge(
        &self,
        url: &Url,
        headers: &Headers,
        on_refusal: &dyn Fn(&Host, u16),
    ) -> Result<Verdict, Denial> {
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
        if path == "/robots.txt" {
            let known = origin.entry().map(|entry| entry.crawl_delay);
            let crawl_delay = known
                .filter(|delay| *delay <= MAX_CRAWL_DELAY)
                .unwrap_or_default();
            return Ok(Verdict::Admitted(Admission { site, crawl_delay }));
        }
        if lock(&self.closed)
            .get(&site)
            .is_some_and(|until| Instant::now() < *until)
        {
            let detail =
                format!("{site} asked with Retry-After to be left alone for more than 60 seconds.");
            return Err(deny(ErrorName::CrawlDelayTooLong, detail));
        }

        let (read, until) = self.bring_up_to_date(&mut origin, url, &site, headers, on_refusal)?;
        if origin.failed_tries > 0 {
            return Ok(Verdict::Later(
                site,
                until.saturating_duration_since(Instant::now()),
            ));
        }
        drop(origin);
        let refuse = |name, why: &str| {
            let origin = url.origin().ascii_serialization();
            Err(deny(name, format!("{origin}/robots.txt {why}.")))
        };
        match read {
            Err(Unread::Exchange(error @ net::Error::AddressDenied(_))) => {
                on_refusal(&site, port);
                Err(address_denied(&site, &error))
            }
            Err(why) => refuse(
                ErrorName::RobotsUnavailable,
                &format!("could not be read, so the site is skipped: {why}"),
            ),
            Ok(entry) if entry.crawl_delay > MAX_CRAWL_DELAY => refuse(
                ErrorName::CrawlDelayTooLong,
                "asks for more than 60 seconds between requests",
            ),
            Ok(entry) if !self.rules_allow(&entry, path)? => {
                let shown = self.fetcher.secrets.mask().text(path.to_owned());
                refuse(
                    ErrorName::RobotsDisallowed,
                    &format!("disallows {}", excerpt(&shown)),
                )
            }
            Ok(Entry { crawl_delay, .. }) => Ok(Verdict::Admitted(Admission { site, crawl_delay })),
        }
    }

    fn rules_allow(&self, entry: &Entry, path: &str) -> Result<bool, Denial> {
        let ask = |rules: Rules| rules.allows(path, self.fetcher.client.cancel());
        Ok(self.rulebook.consult(entry, ask)??)
    }

    /// Reads the origin's robots.txt if that is due, and once more with the request's credentials
    /// if it wants some.
    fn bring_up_to_date(
        &self,
        origin: &mut Origin,
        url: &Url,
        site: &Host,
        headers: &Headers,
        on_refusal: &dyn Fn(&Host, u16),
    ) -> Result<(Result<Entry, Unread>, Instant), Denial> {
        let read_with = |headers| match reading::read(
            url,
            headers,
            &self.fetcher,
            &self.access,
            &self.rulebook,
        )? {
            Err(Unread::Exchange(net::Error::Stopped(stop))) => Err(Denial::Stopped(stop)),
            read => Ok(read),
        };
        let credentials = headers.credentials();
        let can_do_better = |read: &Result<Entry, Unread>| {
            !credentials.is_empty() && read.as_ref().is_err_and(Unread::wants_credentials)
        };
        let mut read = match origin
            .last
            .clone()
            .filter(|(_, until)| Instant::now() < *until)
        {
            Some((read, _)) if can_do_better(&read) && !origin.was_sent_credentials => read,
            Some(known) => return Ok(known),
            None => read_with(Headers::default())?,
        };
        let sends_credentials = can_do_better(&read);
        if sends_credentials {
            read = read_with(credentials)?;
        }
        origin.was_sent_credentials = sends_credentials;
        if let Err(Unread::LeadsOutside(host, port)) = &read {
            on_refusal(host, *port);
        }

        let tries = std::mem::take(&mut origin.failed_tries) + 1;
        let setback = read.as_ref().err().and_then(Unread::setback);
        let lasts = match setback.and_then(|setback| self.retries.after(setback, tries)) {
            Some(retry::Next::TryAgain(time)) => {
                origin.failed_tries = tries;
                time
            }
            Some(retry::Next::SkipSite(time)) => {
                self.close(site, time);
                time
            }
            Some(retry::Next::GiveUp(_)) | None => READ_AGAIN_AFTER,
        };
        Ok(origin.last.insert((read, Instant::now() + lasts)).clone())
    }
}

impl Origin {
    fn entry(&self) -> Option<&Entry> {
        self.last.as_ref()?.0.as_ref().ok()
    }
}

/// With its host in our one spelling, which has no trailing dot.
fn origin_of(url: &Url) -> url::Origin {
    match (url.origin(), Host::of(url)) {
        (url::Origin::Tuple(scheme, _, port), Some((Host::Name(name), _))) => {
            url::Origin::Tuple(scheme, url::Host::Domain(name), port)
        }
        (origin, _) => origin,
    }
}

fn deny(name: ErrorName, detail: impl Into<String>) -> Denial {
    Denial::Item(Failure::new(name, detail))
}

fn address_denied(host: &Host, error: &net::Error) -> Denial {
    deny(
        ErrorName::NetworkDenied,
        format!("{host} is refused: {error}."),
    )
}

impl From<Stop> for Denial {
    fn from(stop: Stop) -> Denial {
        Denial::Stopped(stop)
    }
}

impl From<io::Error> for Denial {
    fn from(error: io::Error) -> Denial {
        Denial::Machine(error)
    }
}
