//! Opens the filtering proxy's outgoing connections, if the allowlist permits them.

use std::net::TcpStream;
use std::time::Duration;

use crate::base::cancel::Cancel;
use crate::net::{self, Dialer, TimeLimit};
use crate::rules::policy::Host;

const CONNECT_TIME: Duration = Duration::from_secs(30);

/// Decides whether a destination is allowed, and connects to it. It must return soon after the
/// cancel.
pub type Gateway<'a> = dyn Fn(&Destination, &Cancel) -> Result<Upstream, DialError> + Sync + 'a;

pub struct Destination {
    pub host: Host,
    pub port: u16,
    pub purpose: Purpose,
}

#[derive(Clone, Copy)]
pub enum Purpose {
    Tunnel,
    PlainHttp,
}

/// An open connection toward a destination.
pub struct Upstream {
    pub stream: TcpStream,
    /// The machine's own proxy, if plain http goes there instead of to the site.
    pub via: Option<net::Proxy>,
}

pub enum DialError {
    /// The allowlist forbids the name, or the address behind it.
    Denied,
    Unreachable(net::Error),
}

/// The usual [`Gateway`]: it applies the dialer's allowlist, and goes through the dialer's proxies.
pub fn dial(dialer: &Dialer, to: &Destination, ended: &Cancel) -> Result<Upstream, DialError> {
    if !dialer.access.allows(&to.host, to.port) {
        return Err(DialError::Denied);
    }
    let limit = TimeLimit::new(CONNECT_TIME, ended);
    let (stream, via) = match to.purpose {
        Purpose::Tunnel => (dialer.tunnel(&to.host, to.port, &limit)?, None),
        Purpose::PlainHttp => dialer.plain(&to.host, to.port, &limit)?,
    };
    let via = via.cloned();
    Ok(Upstream { stream, via })
}

impl From<net::Error> for DialError {
    fn from(error: net::Error) -> DialError {
        match error {
            net::Error::AddressDenied(_) | net::Error::PrivateAddress(_) => DialError::Denied,
            other => DialError::Unreachable(other),
        }
    }
}
