//! Fetches one origin's robots.txt.

use super::retry::Setback;
use super::rulebook::{self, Entry, Rulebook};
use crate::net;
use crate::net::fetch::{Fetcher, Headers, Hop, Trip};
use crate::rules::policy::{Access, Host};
use std::time::Duration;
use std::{fmt, io};
use url::Url;

const TIME_LIMIT: Duration = Duration::from_secs(30);
pub(super) const MAX_REDIRECTS: usize = 5;

/// Why a site's robots.txt gave no rules.
#[derive(Clone, Debug)]
pub enum Unread {
    Status(u16, Option<Setback>),
    Exchange(net::Error),
    /// It redirects to a host that the allowlist does not permit.
    LeadsOutside(Host, u16),
}

/// The outer error is this machine's.
pub fn read(
    page: &Url,
    headers: Headers,
    fetcher: &Fetcher,
    access: &Access,
    rulebook: &Rulebook,
) -> io::Result<Result<Entry, Unread>> {
    let mut url = page.clone();
    url.set_path("/robots.txt");
    url.set_query(None);
    let _ = url.set_username("");
    let _ = url.set_password(None);
    let mut trip = Trip::new(Hop::get(url, headers), TIME_LIMIT, MAX_REDIRECTS);
    let answer = fetcher.follow(&mut trip, |hop| match Host::of(&hop.url) {
        Some((host, port)) if !access.allows(&host, port) => Err(Unread::LeadsOutside(host, port)),
        _ => Ok(()),
    });
    let redirected_to = Host::of(&trip.hop.url).filter(|_| !trip.hop.is_first());
    let answer = match (answer, redirected_to) {
        (Ok(answer), _) => answer,
        (Err(Unread::Exchange(error @ net::Error::Machine(_))), _) => return Err(error.into()),
        (Err(Unread::Exchange(net::Error::AddressDenied(_))), Some((host, port))) => {
            return Ok(Err(Unread::LeadsOutside(host, port)));
        }
        (Err(unread), _) => return Ok(Err(unread)),
    };
    match answer.response.status {
        200 => match answer
            .bytes()
            .map_err(rulebook::Error::Site)
            .and_then(|body| rulebook.add(body))
        {
            Ok(entry) => Ok(Ok(entry)),
            Err(rulebook::Error::Site(error)) => Ok(Err(error.into())),
            Err(rulebook::Error::Machine(error)) => Err(error),
        },
        404 | 410 => {
            answer.response.discard();
            Ok(Ok(Entry::allowing_everything()))
        }
        status => Ok(Err(Unread::Status(
            status,
            Setback::of_response(&answer.response),
        ))),
    }
}

impl Unread {
    pub fn setback(&self) -> Option<Setback> {
        match self {
            Unread::Status(_, setback) => *setback,
            Unread::Exchange(error) => Setback::of_error(error),
            Unread::LeadsOutside(..) => None,
        }
    }

    pub fn wants_credentials(&self) -> bool {
        matches!(self, Unread::Status(401 | 403, _))
    }
}

impl From<net::Error> for Unread {
    fn from(error: net::Error) -> Unread {
        Unread::Exchange(error)
    }
}

impl fmt::Display for Unread {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Unread::Status(status, _) => write!(f, "it answered {status}"),
            Unread::Exchange(error) => error.fmt(f),
            Unread::LeadsOutside(host, _) => {
                write!(
                    f,
                    "it redirects to {host}, which the allowlist does not permit"
                )
            }
        }
    }
}
