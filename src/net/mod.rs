//! Connections and single HTTP exchanges. Redirects, robots.txt and pace are decided above, in `fetch` and `polite`.

pub mod budget;
mod client;
pub mod compression;
mod dial;
mod error;
pub mod fetch;
pub mod media;
pub mod proxy;
pub mod server;
mod socket;
mod header_case;
pub mod text;
pub mod normalize;
pub mod tls;
mod transport;

pub use client::{Client, Payload, Request, Response};
pub use dial::Dialer;
pub use error::{PermanentError, Error, ConnectionError};
pub use proxy::{Proxies, Proxy};
#[cfg(feature = "postgres")]
pub use socket::Stream;
pub use socket::{TimeLimit, MaybeTlsStream};
pub use ureq::http;

pub const USER_AGENT: &str = concat!("si-agent/", env!("CARGO_PKG_VERSION"));
