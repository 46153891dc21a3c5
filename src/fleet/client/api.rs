//! Sends one call to a hub, with its token, and turns the answer into a value or an error. Which
//! calls there are is left to `users` and `device`.

use super::enrollment::Enrollment;
use super::error::{Error, Result};
use crate::base::cancel::Cancel;
use crate::base::crypto;
use crate::fleet::protocol::{Identity, Joined, Joining, is_older_hub};
use crate::home::Settings;
use crate::net::http::{HeaderMap, HeaderName, HeaderValue, Method, header};
use crate::net::{Client, Dialer, Payload, Request, Response};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use std::io::{self, Read};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};
use url::Url;

/// The time limit of a call that moves little data. Uploads and downloads last for as long as data
/// flows.
const CALL_TIME: Duration = Duration::from_secs(20);
const MAX_ANSWER_BYTES: u64 = 256 << 20;

pub struct Api {
    client: Client,
    enrollment: Enrollment,
    /// Whether the hub has been found not to be older than this program.
    is_version_checked: AtomicBool,
}

/// A call that is being put together.
pub(in crate::fleet) struct OutgoingCall<'a> {
    api: &'a Api,
    method: Method,
    path: String,
    query: Vec<(&'static str, String)>,
    time: Option<Duration>,
    is_repeatable: bool,
    /// Whether the hub's version must be checked before the call is sent.
    checks_version: bool,
}

impl Api {
    pub fn new(enrollment: &Enrollment, settings: &Settings, cancel: Cancel) -> Api {
        let mut dialer = Dialer {
            proxies: settings.proxies.clone(),
            ..Dialer::default()
        };
        // Plain http is for loopback only, and a proxy would carry the token off this machine.
        dialer.proxies.http = None;
        Api {
            client: Client::new(dialer, settings.trust.clone(), cancel),
            enrollment: enrollment.clone(),
            is_version_checked: AtomicBool::new(false),
        }
    }

    pub fn url(&self) -> &str {
        &self.enrollment.url
    }

    /// Asks whom the token stands for, and refuses a hub that is older than this program. Every
    /// other call waits for this one to succeed once, so an older hub is never asked to do anything.
    pub fn whoami(&self) -> Result<Identity> {
        let mut call = self.call(Method::GET, "whoami");
        call.checks_version = false;
        let identity: Identity = call.fetch()?;
        if is_older_hub(identity.version.as_deref()) {
            return Err(Error::OlderHub {
                hub: self.url().into(),
            });
        }
        self.is_version_checked.store(true, Relaxed);
        Ok(identity)
    }

    /// Trades the join token for a device's.
    pub fn join(&self, name: String) -> Result<Enrollment> {
        let mut call = self.call(Method::POST, "join");
        // A repeat would find the name taken.
        call.is_repeatable = false;
        // A join token cannot ask for the version. The device's token can, once it is saved.
        call.checks_version = false;
        let joined: Joined = call.send_json(&Joining { name })?;
        Ok(Enrollment {
            url: self.enrollment.url.clone(),
            token: joined.token,
        })
    }

    /// Begins a call. Every call but `join` is safe to repeat, a submission because of its
    /// idempotency key.
    pub(in crate::fleet) fn call(
        &self,
        method: Method,
        path: impl Into<String>,
    ) -> OutgoingCall<'_> {
        OutgoingCall {
            api: self,
            method,
            path: path.into(),
            query: Vec::new(),
            time: Some(CALL_TIME),
            is_repeatable: true,
            checks_version: true,
        }
    }

    pub(super) fn read_all(&self, response: Response) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        let read = response.body.take(MAX_ANSWER_BYTES).read_to_end(&mut bytes);
        read.map_err(|cause| self.unreachable(cause))?;
        Ok(bytes)
    }

    fn read<T: DeserializeOwned>(&self, response: Response) -> Result<T> {
        let status = response.status;
        serde_json::from_slice(&self.read_all(response)?).map_err(|_| self.not_from_hub(status))
    }

    fn refusal(&self, response: Response) -> Error {
        #[derive(Deserialize)]
        struct Refusal {
            error: String,
        }
        let status = response.status;
        match self.read::<Refusal>(response) {
            Ok(refusal) => Error::Refused {
                hub: self.url().into(),
                status,
                message: refusal.error,
            },
            Err(_) => self.not_from_hub(status),
        }
    }

    fn not_from_hub(&self, status: u16) -> Error {
        let hub = self.url().into();
        Error::NotFromHub { hub, status }
    }

    fn unreachable(&self, cause: impl Into<crate::net::Error>) -> Error {
        Error::Unreachable {
            hub: self.url().into(),
            cause: cause.into(),
        }
    }

    fn headers(&self) -> io::Result<HeaderMap> {
        let mut headers = HeaderMap::new();
        for (name, value) in [
            (
                header::AUTHORIZATION,
                format!("Bearer {}", self.enrollment.token),
            ),
            (header::CONTENT_TYPE, "application/json".into()),
            (header::ACCEPT_ENCODING, "identity".into()),
            (
                HeaderName::from_static("idempotency-key"),
                crypto::random(16)?,
            ),
        ] {
            headers.insert(
                name,
                HeaderValue::try_from(value).map_err(io::Error::other)?,
            );
        }
        Ok(headers)
    }
}

impl OutgoingCall<'_> {
    pub fn with(mut self, name: &'static str, value: impl ToString) -> Self {
        self.query.push((name, value.to_string()));
        self
    }

    pub fn with_any(self, name: &'static str, value: Option<impl ToString>) -> Self {
        match value {
            Some(value) => self.with(name, value),
            None => self,
        }
    }

    /// Sets the time limit. With `None`, the call lasts for as long as data flows.
    pub fn within(mut self, time: Option<Duration>) -> Self {
        self.time = time;
        self
    }

    pub fn fetch<T: DeserializeOwned>(self) -> Result<T> {
        let payload = match self.method {
            Method::POST => Payload::Bytes(&[]),
            _ => Payload::None,
        };
        self.send(payload)
    }

    pub fn send_json<T: DeserializeOwned>(self, body: &impl Serialize) -> Result<T> {
        let body = serde_json::to_vec(body).map_err(io::Error::from)?;
        self.send(Payload::Bytes(&body))
    }

    pub fn send<T: DeserializeOwned>(self, payload: Payload) -> Result<T> {
        self.api.read(self.exchange(payload)?)
    }

    pub fn download(self) -> Result<Response> {
        self.within(None).exchange(Payload::None)
    }

    fn exchange(self, payload: Payload) -> Result<Response> {
        let api = self.api;
        if self.checks_version && !api.is_version_checked.load(Relaxed) {
            api.whoami()?;
        }
        let mut url =
            Url::parse(&format!("{}v1/{}", api.url(), self.path)).map_err(io::Error::other)?;
        if !self.query.is_empty() {
            url.query_pairs_mut().extend_pairs(&self.query);
        }
        let response = api.client.send(Request {
            method: self.method,
            headers: api.headers()?,
            repeatable: self.is_repeatable && !matches!(payload, Payload::Stream(..)),
            payload,
            url: &url,
            deadline: self.time.map(|time| Instant::now() + time),
        });
        match response.map_err(|cause| api.unreachable(cause))? {
            response if (200..300).contains(&response.status) => Ok(response),
            response => Err(api.refusal(response)),
        }
    }
}
