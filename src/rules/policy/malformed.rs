//! Why text is not a host or an allowlist's entry.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Malformed {
    Host(url::ParseError),
    Scheme,
    MoreThanHost,
    Port,
    MisplacedStar,
    Name,
    BelowAddress,
}

impl fmt::Display for Malformed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Malformed::Host(why) => return write!(f, "not a host name or address ({why})"),
            Malformed::Scheme => "only an http or https URL can stand for a host",
            Malformed::MoreThanHost => {
                "an entry allows a whole host, so it takes no path, login or address range"
            }
            Malformed::Port => "the port must be from 1 to 65535",
            Malformed::MisplacedStar => "a * stands only at the start, as in *.example.com",
            Malformed::Name => "not a host name; give one host an entry",
            Malformed::BelowAddress => "an address has no subdomains",
        })
    }
}

impl std::error::Error for Malformed {}
