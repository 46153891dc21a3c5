//! One entry of an allowlist: how it is parsed, printed and matched against a host.

use super::{Host, InvalidHost};
use serde::{Deserialize, Serialize};
use std::fmt;
use std::net::Ipv6Addr;

/// `example.com`, `*.example.com` or an address, with or without a port.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct AllowlistEntry {
    pub host: Host,
    /// Stands for the names below `host`, and not for `host` itself.
    pub subdomains: bool,
    pub port: Option<u16>,
}

impl AllowlistEntry {
    /// Also takes a URL without a path, such as `https://example.com/`, since people paste those.
    pub fn parse(text: &str) -> Result<AllowlistEntry, InvalidHost> {
        let mut text = text.trim();
        if let Some((scheme, rest)) = text.split_once("://") {
            if !scheme.eq_ignore_ascii_case("http") && !scheme.eq_ignore_ascii_case("https") {
                return Err(InvalidHost::Scheme);
            }
            text = rest;
        }
        text = text.strip_suffix('/').unwrap_or(text);
        if text.contains(['/', '?', '#', '@']) {
            return Err(InvalidHost::MoreThanHost);
        }
        let (text, port) = split_port(text)?;
        let below = text.strip_prefix("*.");
        let host = Host::parse(below.unwrap_or(text))?;
        match &host {
            Host::Name(name) if name.contains('*') => Err(InvalidHost::MisplacedStar),
            Host::Name(name) if !name.split('.').all(is_valid_label) => Err(InvalidHost::Name),
            Host::Address(_) if below.is_some() => Err(InvalidHost::BelowAddress),
            _ => Ok(AllowlistEntry {
                host,
                subdomains: below.is_some(),
                port,
            }),
        }
    }

    pub fn allows(&self, host: &Host, port: u16) -> bool {
        self.covers(host) && self.port.is_none_or(|listed| listed == port)
    }

    /// Whether it matches this host, whatever the port.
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

/// Takes `:port` off the end. The colons of an IPv6 address are not a port's.
fn split_port(text: &str) -> Result<(&str, Option<u16>), InvalidHost> {
    let is_ipv6 = text.ends_with(']') || text.parse::<Ipv6Addr>().is_ok();
    let Some((host, port)) = text.rsplit_once(':').filter(|_| !is_ipv6) else {
        return Ok((text, None));
    };
    match port.parse() {
        Ok(0) | Err(_) => Err(InvalidHost::Port),
        Ok(port) => Ok((host, Some(port))),
    }
}

fn is_valid_label(label: &str) -> bool {
    !label.is_empty()
        && label
            .bytes()
            .all(|b| b.is_ascii_alphanumeric() || b"-_".contains(&b))
}

impl fmt::Display for AllowlistEntry {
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

impl TryFrom<String> for AllowlistEntry {
    type Error = InvalidHost;

    fn try_from(text: String) -> Result<AllowlistEntry, InvalidHost> {
        AllowlistEntry::parse(&text)
    }
}

impl From<AllowlistEntry> for String {
    fn from(entry: AllowlistEntry) -> String {
        entry.to_string()
    }
}
