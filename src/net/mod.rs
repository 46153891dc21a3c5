//! Connections and single HTTP exchanges. Redirects, robots.txt and pace are decided above, in `fetch` and `polite`.

pub mod budget;
mod client;
pub mod coding;
mod dial;
mod error;
pub mod fetch;
pub mod media;
pub mod proxy;
pub mod server;
mod socket;
mod spelling;
pub mod text;
pub mod tidy;
pub mod tls;
mod transport;

pub use client::{Client, Payload, Request, Response};
pub use dial::Dialer;
pub use error::{Defect, Error, Outage};
pub use proxy::{Proxies, Proxy};
#[cfg(feature = "postgres")]
pub use socket::Stream;
pub use socket::{Limit, Wire};
pub use ureq::http;

pub const USER_AGENT: &str = concat!("si-agent/", env!("CARGO_PKG_VERSION"));
