//! Follows redirects. Batches, crawls, robots.txt, sitemaps and logins all use this one loop, which
//! ends with a response whose body is a stream of bytes. The caller decides whether each hop may be
//! sent, and what to do with the bytes.

mod headers;
mod hop;

pub use headers::Headers;

pub use hop::{Hop, InvalidRequest, keeps_credentials};

use crate::job::http::Method;
use crate::net::http::{self, header};
use crate::net::{
    self, Client, Payload, PermanentError, Request, Response, TimeLimit, compression,
};
use crate::rules::secret::Secrets;
use base64::prelude::{BASE64_STANDARD, Engine};
use std::io::Read;
use std::sync::Arc;
use std::time::{Duration, Instant};
use url::Url;

/// A job's client, and the secrets that its requests may carry.
pub struct Fetcher {
    pub client: Client,
    pub secrets: Secrets,
}

/// The progress of one request through its redirects.
pub struct RedirectChain {
    /// The request that goes out next, or that went out last.
    pub hop: Hop,
    pub cookies: Option<Arc<dyn Cookies>>,
    /// The time that the exchanges may still take. Waits between them do not count.
    time_left: Duration,
    max_redirects: usize,
}

/// A cookie jar, which is consulted and updated at every hop.
pub trait Cookies: Send + Sync {
    /// The value of the `Cookie` header, which is empty for none.
    fn for_url(&self, url: &Url) -> Vec<u8>;

    /// Stores the cookies that a response sets.
    fn keep(&self, url: &Url, response: &Response);
}

/// The response that a redirect chain ended with. Its body has not been read yet.
pub struct FinalResponse {
    pub url: Url,
    pub response: Response,
    pub limit: TimeLimit,
}

impl RedirectChain {
    pub fn new(hop: Hop, time: Duration, max_redirects: usize) -> RedirectChain {
        RedirectChain {
            hop,
            cookies: None,
            time_left: time,
            max_redirects,
        }
    }
}

impl Fetcher {
    /// Sends the request and follows its redirects. `before_hop` is called before every hop, and
    /// may change or refuse it. After an error the chain stays at that hop, so the call can be
    /// repeated.
    pub fn follow<E: From<net::Error>>(
        &self,
        chain: &mut RedirectChain,
        mut before_hop: impl FnMut(&mut Hop) -> Result<(), E>,
    ) -> Result<FinalResponse, E> {
        loop {
            before_hop(&mut chain.hop)?;
            let limit = self.client.limit(chain.time_left);
            let response = self.send(chain, &limit)?;
            let Some(location) = response.redirect(&chain.hop.url) else {
                let url = chain.hop.url.clone();
                return Ok(FinalResponse {
                    url,
                    response,
                    limit,
                });
            };
            let (status, space) = (response.status, response.space);
            response.discard();
            if chain.hop.redirects == chain.max_redirects {
                return Err(net::Error::from(PermanentError::TooManyRedirects(
                    chain.max_redirects,
                ))
                .into());
            }
            chain.hop.redirect(status, location?, &self.secrets);
            chain.hop.initiator = space;
            chain.time_left = limit.deadline.saturating_duration_since(Instant::now());
        }
    }

    fn send(&self, chain: &RedirectChain, limit: &TimeLimit) -> Result<Response, net::Error> {
        let hop = &chain.hop;
        let cookies = chain.cookies.as_ref().map(|jar| jar.for_url(&hop.url));
        let (method, payload) = match hop.method {
            Method::Get => (http::Method::GET, Payload::None),
            Method::Post => (
                http::Method::POST,
                Payload::Bytes(hop.body.reveal().as_bytes()),
            ),
        };
        let request = Request {
            method,
            url: &hop.url,
            headers: hop.headers.to_map(&cookies.unwrap_or_default()),
            payload,
            repeatable: hop.method == Method::Get,
            deadline: Some(limit.deadline),
        };
        let response = self
            .client
            .send_for(hop.initiator, request, &hop.headers.spellings())?;
        if let Some(jar) = &chain.cookies {
            jar.keep(&hop.url, &response);
        }
        Ok(response)
    }
}

impl FinalResponse {
    /// The `Content-Type` header, or an empty string if there is none.
    pub fn content_type(&self) -> String {
        self.response
            .header(&header::CONTENT_TYPE)
            .unwrap_or_default()
    }

    /// The body, decompressed.
    pub fn bytes(self) -> Result<Box<dyn Read>, net::Error> {
        compression::decoded(self.response, &self.limit)
    }
}

/// The value of `Authorization` for the login in a URL.
pub fn basic_login(url: &Url) -> Option<String> {
    if url.username().is_empty() && url.password().is_none() {
        return None;
    }
    let login = format!("{}:{}", url.username(), url.password().unwrap_or_default());
    let login: Vec<u8> = percent_encoding::percent_decode_str(&login).collect();
    Some(format!("Basic {}", BASE64_STANDARD.encode(login)))
}
