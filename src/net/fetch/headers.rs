//! The headers of a request, as the job spells them, and which of them a redirect leaves behind.
//! Pure.

use super::InvalidRequest;
use crate::net::http::header::{self, HeaderMap, HeaderName, HeaderValue};
use crate::rules::header::{latin_1, parse};
use crate::rules::secret::Secrets;
use crate::rules::secret::Value;
use url::Url;

/// These describe the connection, not the request, and a wrong one would break it or reach another
/// site behind the allowed address.
const OURS_TO_SET: [HeaderName; 6] = [
    header::HOST,
    header::CONTENT_LENGTH,
    header::TRANSFER_ENCODING,
    header::CONNECTION,
    header::EXPECT,
    header::UPGRADE,
];

/// It has no `Debug`, as a value may be a secret.
#[derive(Clone, Default)]
pub struct Headers(Vec<Header>);

#[derive(Clone)]
struct Header {
    name: HeaderName,
    /// `None` for one of our own.
    spelling: Option<String>,
    value: HeaderValue,
    /// The job's reference to the secret that `value` holds.
    secret: Option<Value>,
}

impl Headers {
    /// Fails if a secret among them may not go to `url`.
    pub fn for_url(
        written: &[(String, Value)],
        secrets: &Secrets,
        url: &Url,
    ) -> Result<Headers, InvalidRequest> {
        let mut headers = Vec::new();
        for (spelling, written_value) in written {
            let spelling = spelling.trim();
            let text = secrets.for_url(written_value, url)?;
            let (name, value) = parse(spelling, text.reveal()).map_err(InvalidRequest::Header)?;
            if !OURS_TO_SET.contains(&name) {
                headers.push(Header {
                    name,
                    spelling: Some(spelling.to_owned()),
                    value,
                    secret: matches!(written_value, Value::Secret { .. })
                        .then(|| written_value.clone()),
                });
            }
        }
        Ok(Headers(headers))
    }

    pub fn extend(&mut self, more: Headers) {
        self.0.extend(more.0);
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Those that prove who is asking.
    pub fn credentials(&self) -> Headers {
        let proves =
            |header: &&Header| header.name == header::AUTHORIZATION || header.secret.is_some();
        Headers(self.0.iter().filter(proves).cloned().collect())
    }

    /// Does nothing if the job has set that header itself.
    pub fn add_default(&mut self, name: HeaderName, text: &str) {
        if self.0.iter().all(|header| header.name != name)
            && let Some(value) = latin_1(text)
        {
            self.0.push(Header {
                name,
                spelling: None,
                value,
                secret: None,
            });
        }
    }

    /// Each name in lower case, with its value. Secrets are in the clear.
    pub fn as_text(&self) -> Vec<(String, String)> {
        let text = |value: &HeaderValue| value.as_bytes().iter().copied().map(char::from).collect();
        let headers = self.0.iter();
        headers
            .map(|it| (it.name.to_string(), text(&it.value)))
            .collect()
    }

    pub(super) fn remove(&mut self, names: &[HeaderName]) {
        self.0.retain(|header| !names.contains(&header.name));
    }

    /// Drops all but those `names`, and the secrets, which go by their own hosts.
    pub(super) fn keep_only(&mut self, names: &[HeaderName]) {
        self.0
            .retain(|header| header.secret.is_some() || names.contains(&header.name));
    }

    pub(super) fn keep_secrets_for(&mut self, url: &Url, secrets: &Secrets) {
        let may_go = |value: &Value| secrets.for_url(value, url).is_ok();
        self.0
            .retain(|header| header.secret.as_ref().is_none_or(may_go));
    }

    pub(super) fn spellings(&self) -> Vec<String> {
        self.0
            .iter()
            .filter_map(|header| header.spelling.clone())
            .collect()
    }

    /// `cookies` join those that the job wrote, since a request has one `Cookie` at most.
    pub(super) fn to_map(&self, cookies: &[u8]) -> HeaderMap {
        let mut map = HeaderMap::new();
        for header in &self.0 {
            map.append(header.name.clone(), header.value.clone());
        }
        if !cookies.is_empty() {
            let mut all: Vec<_> = map
                .get_all(header::COOKIE)
                .iter()
                .map(HeaderValue::as_bytes)
                .collect();
            all.push(cookies);
            if let Ok(value) = HeaderValue::from_bytes(&all.join(&b"; "[..])) {
                map.insert(header::COOKIE, value);
            }
        }
        map
    }
}
