//! Why text is not a valid host or allowlist entry.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InvalidHost {
    Host(url::ParseError),
    Scheme,
    /// It has a path, a query, a login or an address range.
    MoreThanHost,
    Port,
    MisplacedStar,
    Name,
    /// It has `*.` in front of an address.
    BelowAddress,
}

impl fmt::Display for InvalidHost {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            InvalidHost::Host(why) => return write!(f, "not a host name or address ({why})"),
            InvalidHost::Scheme => "only an http or https URL can stand for a host",
            InvalidHost::MoreThanHost => {
                "an entry allows a whole host, so it takes no path, login or address range"
            }
            InvalidHost::Port => "the port must be from 1 to 65535",
            InvalidHost::MisplacedStar => "a * stands only at the start, as in *.example.com",
            InvalidHost::Name => "not a host name; give one host an entry",
            InvalidHost::BelowAddress => "an address has no subdomains",
        })
    }
}

impl std::error::Error for InvalidHost {}
