//! A host name or address in normalized form, so that two spellings of one host compare equal.

use super::InvalidHost;
use serde::{Deserialize, Serialize};
use std::fmt;
use std::net::IpAddr;
use url::Url;

/// A name (lower case, Punycode, no trailing dot) or an address. It prints as it stands in a URL.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum Host {
    Name(String),
    Address(IpAddr),
}

impl Host {
    /// The longest name that DNS allows.
    pub const MAX_BYTES: usize = 253;

    /// Reads a host without a port; an IPv6 address may lack its brackets.
    pub fn parse(text: &str) -> Result<Host, InvalidHost> {
        if let Ok(address) = text.parse::<IpAddr>() {
            return Ok(Host::Address(address.to_canonical()));
        }
        url::Host::parse(text)
            .map(Host::normal)
            .map_err(InvalidHost::Host)
    }

    /// The host and port of an http or https URL.
    pub fn of(url: &Url) -> Option<(Host, u16)> {
        if !matches!(url.scheme(), "http" | "https") {
            return None;
        }
        Some((
            Host::normal(url.host()?.to_owned()),
            url.port_or_known_default()?,
        ))
    }

    /// A name and the same name with `www.` are one site, which this names.
    pub fn site(&self) -> Host {
        match self {
            Host::Name(name) => {
                let bare = name.strip_prefix("www.").filter(|rest| rest.contains('.'));
                Host::Name(bare.unwrap_or(name).to_owned())
            }
            Host::Address(_) => self.clone(),
        }
    }

    /// Whether this host can only be the machine itself.
    pub fn is_loopback(&self) -> bool {
        match self {
            Host::Name(name) => name == "localhost",
            Host::Address(address) => address.is_loopback(),
        }
    }

    fn normal(host: url::Host) -> Host {
        match host {
            url::Host::Domain(mut name) => {
                if name.ends_with('.') && !name.ends_with("..") && name.len() > 1 {
                    name.pop();
                }
                Host::Name(name)
            }
            url::Host::Ipv4(address) => Host::Address(address.into()),
            url::Host::Ipv6(address) => Host::Address(address.to_canonical()),
        }
    }
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Host::Name(name) => f.write_str(name),
            Host::Address(IpAddr::V4(address)) => write!(f, "{address}"),
            Host::Address(IpAddr::V6(address)) => write!(f, "[{address}]"),
        }
    }
}

impl TryFrom<String> for Host {
    type Error = InvalidHost;

    fn try_from(text: String) -> Result<Host, InvalidHost> {
        Host::parse(&text)
    }
}

impl From<Host> for String {
    fn from(host: Host) -> String {
        host.to_string()
    }
}
