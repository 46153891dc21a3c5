//! One request in a redirect chain, and how a redirect changes it. The rules are those of the Fetch
//! standard, except that fewer headers go on to another origin. Pure.

use super::{Headers, basic_login};
use crate::base::{ErrorName, Failure};
use crate::job::http::{Method, Request};
use crate::net::PermanentError;
use crate::net::http::header::{self, HeaderName};
use crate::rules::header::InvalidHeader;
use crate::rules::policy::{AddressSpace, Host};
use crate::rules::secret::{Denied, Hidden, Secrets};

use std::fmt;
use url::Url;

/// Dropped when a redirect turns a POST into a GET.
const BODY_HEADERS: [HeaderName; 5] = [
    header::CONTENT_TYPE,
    header::CONTENT_ENCODING,
    header::CONTENT_LANGUAGE,
    header::CONTENT_LOCATION,
    header::CONTENT_LENGTH,
];
/// The only ones that follow a redirect to another origin. Any other may be a credential.
const CROSS_ORIGIN_HEADERS: [HeaderName; 5] = [
    header::ACCEPT,
    header::ACCEPT_LANGUAGE,
    header::USER_AGENT,
    header::RANGE,
    header::CONTENT_TYPE,
];

#[derive(Clone)]
pub struct Hop {
    /// Without a login or a fragment.
    pub url: Url,
    pub method: Method,
    pub headers: Headers,
    /// Sent only with a POST.
    pub body: Hidden,
    /// How many redirects led here.
    pub redirects: usize,
    /// The status of the last of them, or 0.
    pub redirect_status: u16,
    /// Whether one of them led from https down to http.
    pub has_left_https: bool,
    /// Where the page or the redirect came from that led here.
    pub initiator: AddressSpace,
}

/// What is wrong with a request as the job wrote it.
#[derive(Debug)]
pub enum InvalidRequest {
    Url(url::ParseError),
    NotHttp,
    GetWithBody,
    Header(InvalidHeader),
    Secret(Denied),
}

impl Hop {
    pub fn get(url: Url, headers: Headers, initiator: AddressSpace) -> Hop {
        let mut hop = Hop {
            url,
            method: Method::Get,
            headers,
            body: Hidden::new(String::new()),
            redirects: 0,
            redirect_status: 0,
            has_left_https: false,
            initiator,
        };
        hop.normalize_url();
        hop
    }

    /// Builds the first hop of a job's request, with its secrets filled in.
    pub fn of(request: &Request, secrets: &Secrets) -> Result<Hop, InvalidRequest> {
        let url = Url::parse(&request.url).map_err(InvalidRequest::Url)?;
        if Host::of(&url).is_none() {
            return Err(InvalidRequest::NotHttp);
        }
        let body = request.body.clone().unwrap_or_default();
        if request.method == Method::Get && !body.is_empty() {
            return Err(InvalidRequest::GetWithBody);
        }
        let mut headers = Headers::for_url(&request.headers, secrets, &url)?;
        if request.method == Method::Post && request.body.is_some() {
            headers.add_default(header::CONTENT_TYPE, "text/plain;charset=UTF-8");
        }
        Ok(Hop {
            method: request.method,
            body: Hidden::new(body),
            ..Hop::get(url, headers, AddressSpace::Private)
        })
    }

    pub fn is_first(&self) -> bool {
        self.redirects == 0
    }

    /// Turns this hop into the one that a redirect to `url` asks for.
    pub(super) fn redirect(&mut self, status: u16, url: Url, secrets: &Secrets) {
        if self.method == Method::Post && status <= 303 {
            self.method = Method::Get;
            self.headers.remove(&BODY_HEADERS);
        }
        if !keeps_credentials(&self.url, &url) {
            self.headers.keep_only(&CROSS_ORIGIN_HEADERS);
            if self.method == Method::Get {
                self.headers.remove(&BODY_HEADERS);
            }
        }
        self.headers.keep_secrets_for(&url, secrets);
        self.has_left_https |= self.url.scheme() == "https" && url.scheme() == "http";
        self.redirects += 1;
        self.redirect_status = status;
        self.url = url;
        self.normalize_url();
    }

    /// Drops the fragment, and moves a login from the URL into a header.
    fn normalize_url(&mut self) {
        self.url.set_fragment(None);
        if let Some(login) = basic_login(&self.url) {
            self.headers.add_default(header::AUTHORIZATION, &login);
            let _ = self.url.set_username("");
            let _ = self.url.set_password(None);
        }
    }
}

/// Whether what was meant for the origin of `from` may go to `to`. That is so for the same origin, and
/// for its https form: the same port, or 443 for 80.
pub fn keeps_credentials(from: &Url, to: &Url) -> bool {
    let (Some((from_host, from_port)), Some((host, port))) = (Host::of(from), Host::of(to)) else {
        return false;
    };
    let is_same_service = match (from.scheme(), to.scheme()) {
        ("http", "https") => from_port == port || (from_port, port) == (80, 443),
        (from_scheme, scheme) => from_scheme == scheme && from_port == port,
    };
    is_same_service && from_host == host
}

impl fmt::Display for InvalidRequest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            InvalidRequest::Url(why) => write!(f, "the URL is not valid ({why})"),
            InvalidRequest::NotHttp => PermanentError::NotHttpUrl.fmt(f),
            InvalidRequest::GetWithBody => {
                f.write_str("a GET cannot have a body; set method to POST")
            }
            InvalidRequest::Header(why) => why.fmt(f),
            InvalidRequest::Secret(denied) => denied.fmt(f),
        }
    }
}

impl From<Denied> for InvalidRequest {
    fn from(denied: Denied) -> InvalidRequest {
        InvalidRequest::Secret(denied)
    }
}

impl From<InvalidRequest> for Failure {
    fn from(why: InvalidRequest) -> Failure {
        match why {
            InvalidRequest::Secret(denied) => denied.into(),
            why => Failure::new(
                ErrorName::RequestFailed,
                format!("The request failed: {why}."),
            ),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::job::http::BodyForm;
    use crate::rules::secret::Value;

    fn secrets() -> Secrets {
        Secrets::example("t0ken", &["a.example", "c.example"])
    }

    /// A value of `SECRET` stands for the secret.
    fn post(url: &str, headers: &[(&str, &str)]) -> Result<Hop, InvalidRequest> {
        let value = |text: &str| match text {
            "SECRET" => Value::Secret {
                name: "key".into(),
                prefix: String::new(),
            },
            text => Value::Text(text.into()),
        };
        let request = Request {
            id: String::new(),
            method: Method::Post,
            url: url.into(),
            headers: headers
                .iter()
                .map(|(name, text)| (name.to_string(), value(text)))
                .collect(),
            body: Some("a".into()),
            response: BodyForm::Text,
        };
        Hop::of(&request, &secrets())
    }

    fn after(first: &Hop, status: u16, url: &str) -> Hop {
        let mut next = first.clone();
        next.redirect(status, url.parse().unwrap(), &secrets());
        next
    }

    #[test]
    fn a_redirect_drops_the_body_as_fetch_does_and_the_headers_at_another_origin() {
        let first = post(
            "http://ann:p%40ss@a.example/",
            &[("Cookie", "a=1"), ("X-Key", "k"), ("Accept", "text/csv")],
        )
        .unwrap();
        assert_eq!(first.url.as_str(), "http://a.example/");
        let sent = first.headers.to_map(b"b=2");
        assert_eq!(sent["authorization"], "Basic YW5uOnBAc3M=");
        assert_eq!(sent["cookie"], "a=1; b=2");
        for (status, url, method, headers) in [
            (307, "http://a.example/b", Method::Post, 5),
            (302, "http://a.example/b", Method::Get, 4),
            (308, "https://a.example/", Method::Post, 5),
            (308, "https://a.example:80/", Method::Post, 5),
            (308, "https://a.example:8443/", Method::Post, 2),
            (307, "http://a.example:443/", Method::Post, 2),
            (303, "http://b.example/", Method::Get, 1),
        ] {
            let next = after(&first, status, url);
            assert_eq!(next.method, method, "{status} to {url}");
            assert_eq!(next.headers.to_map(b"").len(), headers, "{status} to {url}");
        }
    }

    #[test]
    fn a_secret_stays_behind_where_it_may_not_go_and_does_not_come_back() {
        let first = post("https://a.example/", &[("X-Key", "SECRET")]).unwrap();
        let has_it = |hop: &Hop| hop.headers.to_map(b"").contains_key("x-key");
        assert!(has_it(&after(&first, 302, "https://c.example/")));
        assert!(!has_it(&after(&first, 302, "http://a.example/")));
        let away = after(&first, 302, "https://b.example/");
        assert!(!has_it(&away) && !has_it(&after(&away, 302, "https://a.example/")));
        let elsewhere = post("https://b.example/", &[("X-Key", "SECRET")]);
        assert!(matches!(elsewhere, Err(InvalidRequest::Secret(_))));
    }

    #[test]
    fn a_header_stays_one_header() {
        for header in [
            ("X-A", "1\r\nX-B: 2"),
            ("X A", "1"),
            ("X-A", "😀"),
            ("", "1"),
        ] {
            assert!(post("http://a.example", &[header]).is_err(), "{header:?}");
        }
        let headers = [
            (" X-A ", " café "),
            ("Host", "b.example"),
            ("Content-Length", "9"),
        ];
        let sent = post("http://a.example", &headers)
            .unwrap()
            .headers
            .to_map(b"");
        assert_eq!(sent["x-a"].as_bytes(), b"caf\xe9");
        assert_eq!(sent.len(), 2);
    }
}
