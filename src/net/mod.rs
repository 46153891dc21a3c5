//! Network connections and HTTP: dialing, proxies, TLS, one exchange ([`Client`]), the loop over
//! redirects ([`fetch`]) and decoding. Whether a request may be sent, and when, is left to
//! `polite`.

pub mod budget;
mod client;
pub mod compression;
mod dial;
mod error;
pub mod fetch;
mod header_case;
pub mod media;
pub mod normalize;
pub mod proxy;
pub mod server;
mod socket;
pub mod text;
pub mod tls;
mod transport;

pub use client::{Client, Payload, Request, Response};
pub use dial::Dialer;
pub use error::{ConnectionError, Error, PermanentError};
pub use proxy::{Proxies, Proxy};
#[cfg(feature = "postgres")]
pub use socket::Stream;
pub use socket::{MaybeTlsStream, TimeLimit};
pub use ureq::http;

pub const USER_AGENT: &str = concat!("si-agent/", env!("CARGO_PKG_VERSION"));
