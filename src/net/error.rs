//! Why an exchange failed, and whose fault that is.

use super::proxy::Unusable;
use super::tls;
use crate::base::cancel::Stop;
use crate::rules::policy::Host;
use std::io::ErrorKind;
use std::net::IpAddr;
use std::sync::Arc;
use std::{fmt, io};

#[derive(Clone, Debug)]
pub enum Error {
    /// The name is allowed, but it resolves to an inward address that is not.
    AddressDenied(IpAddr),
    Timeout,
    Stopped(Stop),
    /// Another try may do better.
    Connection(Outage),
    /// Another try would end the same way.
    Failed(Defect),
    /// This machine has no descriptor or thread to spare. Nothing was sent.
    Machine(Arc<io::Error>),
}

/// No connection could be made, or it broke.
#[derive(Clone, Debug)]
pub enum Outage {
    NameNotFound(Host, Arc<io::Error>),
    Unreachable(Host, u16, Arc<io::Error>),
    ClosedEarly,
    Broken(Arc<io::Error>),
    /// The outage is of the connection to the proxy.
    OfProxy(Box<Outage>),
    /// The proxy, by its address, gave no HTTP answer.
    ProxyIsMute(String),
    ProxyCannotReach(String, u16),
}

#[derive(Clone, Debug)]
pub enum Defect {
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
    /// A file that belongs to a page may not be fetched.
    NotPermitted,
    /// Such a file answered with this status.
    Status(u16),
    Tls(rustls::Error),
    NoCertificateFor(Host),
    ProxySetting(Unusable),
    /// The proxy, by its address, answered with this status.
    ProxyRefused(String, u16),
    Unreadable(Arc<io::Error>),
}

impl Error {
    pub(super) fn machine(error: io::Error) -> Error {
        Error::Machine(Arc::new(error))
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
            Error::Timeout => f.write_str("no complete answer came in time"),
            Error::Stopped(_) => f.write_str("it was canceled"),
            Error::Connection(outage) => outage.fmt(f),
            Error::Failed(defect) => defect.fmt(f),
            Error::Machine(cause) => write!(
                f,
                "this machine cannot open a connection ({cause}); raise its limits on open files \
                 and threads"
            ),
        }
    }
}

impl fmt::Display for Outage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Outage::NameNotFound(host, cause) => {
                write!(f, "the name {host} was not found ({cause})")
            }
            Outage::Unreachable(host, port, cause) => {
                write!(f, "cannot connect to {host}:{port} ({cause})")
            }
            Outage::ClosedEarly => f.write_str("the connection closed too early"),
            Outage::Broken(cause) => write!(f, "the connection broke ({cause})"),
            Outage::OfProxy(outage) => write!(f, "the proxy cannot be used: {outage}"),
            Outage::ProxyIsMute(proxy) => write!(f, "the proxy {proxy} gave no HTTP answer"),
            Outage::ProxyCannotReach(proxy, status) => {
                write!(f, "the proxy {proxy} could not reach the site ({status})")
            }
        }
    }
}

impl fmt::Display for Defect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Defect::NotHttpUrl => f.write_str("only http and https URLs can be fetched"),
            Defect::UnsendableUrl => f.write_str(
                "the URL is over 64 KB, or holds a character that must be percent-encoded",
            ),
            Defect::RequestTooLong => f.write_str("a header of the request is over 64 KB"),
            Defect::NotHttp => f.write_str("the server's answer is not valid HTTP"),
            Defect::HeadTooLarge => f.write_str("the response's headers are over 300 KB"),
            Defect::AmbiguousLength => {
                f.write_str("the response's Content-Length does not give one clear length")
            }
            Defect::MalformedChunks => f.write_str("the response's chunks are malformed"),
            Defect::Compression(coding) => {
                write!(
                    f,
                    "the body is labelled {coding}, but is cut off, damaged or something else"
                )
            }
            Defect::UnknownCompression(coding) => {
                write!(
                    f,
                    "the body is compressed with {coding}; ask only for gzip, deflate, br or zstd"
                )
            }
            Defect::TooManyCompressions => {
                f.write_str("the body is compressed more than 3 times over")
            }
            Defect::RedirectLeavesHttp => {
                f.write_str("a redirect leads to something other than an http or https URL")
            }
            Defect::TooManyRedirects(most) => write!(f, "it redirects more than {most} times"),
            Defect::NotPermitted => f.write_str("the allowlist or robots.txt does not permit it"),
            Defect::Status(status) => write!(f, "it answered {status}"),
            Defect::Tls(error) => f.write_str(tls::explain(error)),
            Defect::NoCertificateFor(host) => write!(f, "no certificate can be for {host}"),
            Defect::ProxySetting(why) => why.fmt(f),
            Defect::ProxyRefused(proxy, 407) => write!(
                f,
                "the proxy {proxy} wants a login that it accepts (407); put one in its URL"
            ),
            Defect::ProxyRefused(proxy, status) => {
                write!(f, "the proxy {proxy} refused the connection ({status})")
            }
            Defect::Unreadable(cause) => cause.fmt(f),
        }
    }
}

impl std::error::Error for Error {}

impl From<Outage> for Error {
    fn from(outage: Outage) -> Error {
        Error::Connection(outage)
    }
}

impl From<Defect> for Error {
    fn from(defect: Defect) -> Error {
        Error::Failed(defect)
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
            Ok(inner) => return Defect::Tls(inner).into(),
            Err(error) => error,
        };
        match error.kind() {
            ErrorKind::UnexpectedEof => Outage::ClosedEarly.into(),
            ErrorKind::InvalidInput | ErrorKind::InvalidData => {
                Defect::Unreadable(Arc::new(error)).into()
            }
            _ => Outage::Broken(Arc::new(error)).into(),
        }
    }
}

impl From<ureq::Error> for Error {
    fn from(error: ureq::Error) -> Error {
        match error {
            ureq::Error::Io(error) => error.into(),
            ureq::Error::Timeout(_) => Error::Timeout,
            ureq::Error::BodyStalled => Outage::ClosedEarly.into(),
            ureq::Error::BadUri(_) => Defect::UnsendableUrl.into(),
            _ => Defect::NotHttp.into(),
        }
    }
}

impl From<Error> for io::Error {
    fn from(error: Error) -> io::Error {
        io::Error::other(error)
    }
}
