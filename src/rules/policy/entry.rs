//! One entry of an allowlist.

use super::{Host, Malformed};
use serde::{Deserialize, Serialize};
use std::fmt;
use std::net::Ipv6Addr;

/// `example.com`, `*.example.com` or an address, with or without a port.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Entry {
    pub host: Host,
    /// Stands for the names below `host`, and not for `host` itself.
    pub subdomains: bool,
    pub port: Option<u16>,
}

impl Entry {
    pub fn parse(text: &str) -> Result<Entry, Malformed> {
        let mut text = text.trim();
        if let Some((scheme, rest)) = text.split_once("://") {
            if !scheme.eq_ignore_ascii_case("http") && !scheme.eq_ignore_ascii_case("https") {
                return Err(Malformed::Scheme);
            }
            text = rest;
        }
        text = text.strip_suffix('/').unwrap_or(text);
        if text.contains(['/', '?', '#', '@']) {
            return Err(Malformed::MoreThanHost);
        }
        let (text, port) = match text.rsplit_once(':') {
            Some((host, port)) if !text.ends_with(']') && text.parse::<Ipv6Addr>().is_err() => (
                host,
                Some(
                    port.parse()
                        .ok()
                        .filter(|&port| port != 0)
                        .ok_or(Malformed::Port)?,
                ),
            ),
            _ => (text, None),
        };
        let below = text.strip_prefix("*.");
        let host = Host::parse(below.unwrap_or(text))?;
        let plain = |label: &str| {
            !label.is_empty()
                && label
                    .bytes()
                    .all(|b| b.is_ascii_alphanumeric() || b"-_".contains(&b))
        };
        match &host {
            Host::Name(name) if name.contains('*') => Err(Malformed::MisplacedStar),
            Host::Name(name) if !name.split('.').all(plain) => Err(Malformed::Name),
            Host::Address(_) if below.is_some() => Err(Malformed::BelowAddress),
            _ => Ok(Entry {
                host,
                subdomains: below.is_some(),
                port,
            }),
        }
    }

    pub fn allows(&self, host: &Host, port: u16) -> bool {
        self.covers(host) && self.port.is_none_or(|listed| listed == port)
    }

    /// Whether it is about this host, on some port.
    pub fn covers(&self, host: &Host) -> bool {
        match (self.subdomains, &self.host, host) {
            (false, listed, host) => listed == host,
            (true, Host::Name(parent), Host::Name(name)) => name
                .strip_suffix(parent)
                .is_some_and(|front| front.len() > 1 && front.ends_with('.')),
            (true, ..) => false,
        }
    }
}

impl fmt::Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{}{}",
            if self.subdomains { "*." } else { "" },
            self.host
        )?;
        self.port.map_or(Ok(()), |port| write!(f, ":{port}"))
    }
}

impl TryFrom<String> for Entry {
    type Error = Malformed;

    fn try_from(text: String) -> Result<Entry, Malformed> {
        Entry::parse(&text)
    }
}

impl From<Entry> for String {
    fn from(entry: Entry) -> String {
        entry.to_string()
    }
}
