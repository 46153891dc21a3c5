//! Why an HTTP exchange failed, grouped by what the caller should do about it. Whether to try again
//! is decided in `polite::retry`.

use super::proxy::InvalidProxy;
use super::tls;
use crate::base::Halt;
use crate::rules::policy::Host;
use std::io::ErrorKind;
use std::net::IpAddr;
use std::{fmt, io};

#[derive(Debug)]
pub enum Error {
    /// The name is on the allowlist, but it resolves to a loopback or link-local address that is
    /// not.
    AddressDenied(IpAddr),
    /// A public site has led to this host, whose address is private.
    PrivateAddress(Host),
    /// The exchange did not end by its deadline.
    Timeout,

    /// The connection failed. Another try may succeed.
    Connection(ConnectionError),
    /// Another try would end the same way.
    Permanent(PermanentError),
    /// The job was stopped, or this machine has no descriptor or thread to spare.
    Halt(Halt),
}

/// No connection could be made, or it broke.
#[derive(Debug)]
pub enum ConnectionError {
    NameNotFound(Host, io::Error),
    Unreachable(Host, u16, io::Error),
    ClosedEarly,
    Broken(io::Error),
    /// The connection to the proxy failed, not the one to the site.
    OfProxy(Box<ConnectionError>),
    /// The proxy at this address gave no HTTP response.
    ProxyGaveNoResponse(String),
    /// The proxy at this address answered with this status, from 502 to 504.
    ProxyCannotReach(String, u16),
}

/// A fault in the request, the response or the settings.
#[derive(Debug)]
pub enum PermanentError {
    NotHttpUrl,
    UnsendableUrl,
    RequestTooLong,
    NotHttp,
    HeadTooLarge,
    AmbiguousLength,
    MalformedChunks,
    Compression(&'static str),
    UnknownCompression(&'static str),
    TooManyCompressions,
    RedirectLeavesHttp,
    TooManyRedirects(usize),
    /// The allowlist or robots.txt forbids a file that a page refers to.
    NotPermitted,
    /// A file that a page refers to was answered with this status instead of 200.
    Status(u16),
    Tls(rustls::Error),
    NoCertificateFor(Host),
    ProxySetting(InvalidProxy),
    /// The proxy at this address answered with this status.
    ProxyRefused(String, u16),
    Unreadable(io::Error),
}

impl Error {
    /// For a failure to get a descriptor or a thread. Nothing was sent.
    pub(super) fn shortage(cause: io::Error) -> Error {
        Error::Halt(Halt::Machine(io::Error::other(format!(
            "this machine cannot open a connection ({cause}); raise its limits on open files and \
             threads"
        ))))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Error::AddressDenied(ip) => {
                write!(
                    f,
                    "the name resolves to {ip}, which must be on the allowlist too"
                )
            }
            Error::PrivateAddress(host) => write!(
                f,
                "a public site led to {host}, whose address is private; to allow that, name the host \
                 in a URL of the job, or exactly in a crawl's hosts"
            ),
            Error::Timeout => f.write_str("no complete answer came in time"),
            Error::Halt(halt) => halt.fmt(f),
            Error::Connection(error) => error.fmt(f),
            Error::Permanent(error) => error.fmt(f),
        }
    }
}

impl fmt::Display for ConnectionError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            ConnectionError::NameNotFound(host, cause) => {
                write!(f, "the name {host} was not found ({cause})")
            }
            ConnectionError::Unreachable(host, port, cause) => {
                write!(f, "cannot connect to {host}:{port} ({cause})")
            }
            ConnectionError::ClosedEarly => f.write_str("the connection closed too early"),
            ConnectionError::Broken(cause) => write!(f, "the connection broke ({cause})"),
            ConnectionError::OfProxy(error) => write!(f, "the proxy cannot be used: {error}"),
            ConnectionError::ProxyGaveNoResponse(proxy) => {
                write!(f, "the proxy {proxy} gave no HTTP answer")
            }
            ConnectionError::ProxyCannotReach(proxy, status) => {
                write!(f, "the proxy {proxy} could not reach the site ({status})")
            }
        }
    }
}

impl fmt::Display for PermanentError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            PermanentError::NotHttpUrl => f.write_str("only http and https URLs can be fetched"),
            PermanentError::UnsendableUrl => f.write_str(
                "the URL is over 64 KB, or holds a character that must be percent-encoded",
            ),
            PermanentError::RequestTooLong => f.write_str("a header of the request is over 64 KB"),
            PermanentError::NotHttp => f.write_str("the server's answer is not valid HTTP"),
            PermanentError::HeadTooLarge => f.write_str("the response's headers are over 300 KB"),
            PermanentError::AmbiguousLength => {
                f.write_str("the response's Content-Length does not give one clear length")
            }
            PermanentError::MalformedChunks => f.write_str("the response's chunks are malformed"),
            PermanentError::Compression(coding) => {
                write!(
                    f,
                    "the body is labelled {coding}, but is cut off, damaged or something else"
                )
            }
            PermanentError::UnknownCompression(coding) => {
                write!(
                    f,
                    "the body is compressed with {coding}; ask only for gzip, deflate, br or zstd"
                )
            }
            PermanentError::TooManyCompressions => {
                f.write_str("the body is compressed more than 3 times over")
            }
            PermanentError::RedirectLeavesHttp => {
                f.write_str("a redirect leads to something other than an http or https URL")
            }
            PermanentError::TooManyRedirects(most) => {
                write!(f, "it redirects more than {most} times")
            }
            PermanentError::NotPermitted => {
                f.write_str("the allowlist or robots.txt does not permit it")
            }
            PermanentError::Status(status) => write!(f, "it answered {status}"),
            PermanentError::Tls(error) => f.write_str(tls::explain(error)),
            PermanentError::NoCertificateFor(host) => write!(f, "no certificate can be for {host}"),
            PermanentError::ProxySetting(why) => why.fmt(f),
            PermanentError::ProxyRefused(proxy, 407) => write!(
                f,
                "the proxy {proxy} wants a login that it accepts (407); put one in its URL"
            ),
            PermanentError::ProxyRefused(proxy, status) => {
                write!(f, "the proxy {proxy} refused the connection ({status})")
            }
            PermanentError::Unreadable(cause) => cause.fmt(f),
        }
    }
}

impl std::error::Error for Error {}

impl From<Halt> for Error {
    fn from(halt: Halt) -> Error {
        Error::Halt(halt)
    }
}

impl From<ConnectionError> for Error {
    fn from(error: ConnectionError) -> Error {
        Error::Connection(error)
    }
}

impl From<PermanentError> for Error {
    fn from(error: PermanentError) -> Error {
        Error::Permanent(error)
    }
}

/// Our errors travel inside `io::Error` through rustls, ureq and the decoders, and are taken out
/// again here.
impl From<io::Error> for Error {
    fn from(error: io::Error) -> Error {
        let error = match error.downcast::<Error>() {
            Ok(ours) => return ours,
            Err(error) => error,
        };
        let error = match error.downcast::<ureq::Error>() {
            Ok(inner) => return inner.into(),
            Err(error) => error,
        };
        let error = match error.downcast::<rustls::Error>() {
            Ok(inner) => return PermanentError::Tls(inner).into(),
            Err(error) => error,
        };
        match error.kind() {
            ErrorKind::UnexpectedEof => ConnectionError::ClosedEarly.into(),
            ErrorKind::InvalidInput | ErrorKind::InvalidData => {
                PermanentError::Unreadable(error).into()
            }
            _ => ConnectionError::Broken(error).into(),
        }
    }
}

impl From<ureq::Error> for Error {
    fn from(error: ureq::Error) -> Error {
        match error {
            ureq::Error::Io(error) => error.into(),
            ureq::Error::Timeout(_) => Error::Timeout,
            ureq::Error::BodyStalled => ConnectionError::ClosedEarly.into(),
            ureq::Error::BadUri(_) => PermanentError::UnsendableUrl.into(),
            _ => PermanentError::NotHttp.into(),
        }
    }
}

impl From<Error> for io::Error {
    fn from(error: Error) -> io::Error {
        io::Error::other(error)
    }
}
