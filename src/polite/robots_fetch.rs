//! Fetches one origin's robots.txt, in one try. A 404 or 410 allows everything, and any other
//! failure is an error. Caching and retries are left to the gate.

use super::retry::TransientFailure;
use super::robots_store::{RobotsStore, StoredRules};
use crate::net;
use crate::net::fetch::{Fetcher, Headers, Hop, RedirectChain};
use crate::rules::policy::{Access, AddressSpace, Host};
use std::fmt;
use std::time::Duration;
use url::Url;

const TIME_LIMIT: Duration = Duration::from_secs(30);
pub(super) const MAX_REDIRECTS: usize = 5;

/// Why a site's robots.txt gave no rules.
#[derive(Debug)]
pub enum RobotsError {
    /// It was answered with this status, which may be worth another try.
    Status(u16, Option<TransientFailure>),
    Exchange(net::Error),
    /// It redirects to a host that the allowlist does not permit.
    RedirectNotAllowed(Host, u16),
    /// It redirects from a public address to this host, whose address is private.
    RedirectToPrivate(Host, u16),
}

/// An origin's robots.txt.
#[derive(Clone)]
pub struct RobotsFile {
    pub rules: StoredRules,
    /// Where it came from, which makes it the initiator of the sitemaps that it names.
    pub space: AddressSpace,
}

/// Fetches the robots.txt of `page`'s origin, and puts its rules in `store`.
pub fn fetch(
    page: &Url,
    initiator: AddressSpace,
    headers: Headers,
    fetcher: &Fetcher,
    access: &Access,
    store: &RobotsStore,
) -> Result<RobotsFile, RobotsError> {
    let mut url = page.clone();
    url.set_path("/robots.txt");
    url.set_query(None);
    let _ = url.set_username("");
    let _ = url.set_password(None);
    let first = Hop::get(url, headers, initiator);
    let mut chain = RedirectChain::new(first, TIME_LIMIT, MAX_REDIRECTS);
    let answer = fetcher.follow(&mut chain, |hop| match Host::of(&hop.url) {
        Some((host, port)) if !access.allows(&host, port) => {
            Err(RobotsError::RedirectNotAllowed(host, port))
        }
        _ => Ok(()),
    });
    let redirected_to = Host::of(&chain.hop.url).filter(|_| !chain.hop.is_first());
    let answer = match (answer, redirected_to) {
        (Err(RobotsError::Exchange(net::Error::AddressDenied(_))), Some((host, port))) => {
            return Err(RobotsError::RedirectNotAllowed(host, port));
        }
        (Err(RobotsError::Exchange(net::Error::PrivateAddress(_))), Some((host, port))) => {
            return Err(RobotsError::RedirectToPrivate(host, port));
        }
        (answer, _) => answer?,
    };
    let space = answer.response.space;
    let rules = match answer.response.status {
        200 => store.add(answer.bytes()?)?,
        404 | 410 => {
            answer.response.discard();
            StoredRules::allowing_everything()
        }
        status => {
            let transient = TransientFailure::of_response(&answer.response);
            return Err(RobotsError::Status(status, transient));
        }
    };
    Ok(RobotsFile { rules, space })
}

impl RobotsError {
    /// `Some` if another try may succeed.
    pub fn transient(&self) -> Option<TransientFailure> {
        match self {
            RobotsError::Status(_, transient) => *transient,
            RobotsError::Exchange(error) => TransientFailure::of_error(error),
            RobotsError::RedirectNotAllowed(..) | RobotsError::RedirectToPrivate(..) => None,
        }
    }

    pub fn wants_credentials(&self) -> bool {
        matches!(self, RobotsError::Status(401 | 403, _))
    }
}

impl From<net::Error> for RobotsError {
    fn from(error: net::Error) -> RobotsError {
        RobotsError::Exchange(error)
    }
}

impl fmt::Display for RobotsError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            RobotsError::Status(status, _) => write!(f, "it answered {status}"),
            RobotsError::Exchange(error) => error.fmt(f),
            RobotsError::RedirectToPrivate(host, _) => {
                net::Error::PrivateAddress(host.clone()).fmt(f)
            }
            RobotsError::RedirectNotAllowed(host, _) => {
                write!(
                    f,
                    "it redirects to {host}, which the allowlist does not permit"
                )
            }
        }
    }
}
