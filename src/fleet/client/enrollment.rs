//! Finds and saves the URL of a machine's hub and its token, and checks that the token may be sent
//! there.

use crate::base::json_input::Invalid;
use crate::fleet::protocol::JOIN_TOKEN_PREFIX;
use crate::home::{Home, files};
use crate::rules::policy::Host;
use serde::{Deserialize, Serialize};
use std::io;
use std::path::PathBuf;
use url::Url;

/// A hub's URL and a token for it. It has no `Debug`, so that the token cannot slip into a log.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Enrollment {
    /// It ends with a slash.
    pub(super) url: String,
    pub(super) token: String,
}

impl Enrollment {
    pub fn new(url: &str, token: &str) -> Result<Enrollment, Invalid> {
        let url = checked_url(url)?;
        let token = token.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}');
        if token.is_empty() || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(Invalid(
                "the hub needs a token, as `si-agent device add` or `token create` printed it, in \
                 SI_AGENT_TOKEN"
                    .into(),
            ));
        }
        let token = token.into();
        Ok(Enrollment { url, token })
    }

    /// Reads the enrollment from the environment, or else as `enroll` saved it. Gives `None` if the
    /// machine has no hub.
    pub fn find(home: &Home) -> Result<Option<Enrollment>, Invalid> {
        // The parser's message is left out, as it could quote the token.
        let unreadable = |error: io::Error| {
            Invalid(format!(
                "cannot read hub.json ({}); enroll again",
                error.kind()
            ))
        };
        let saved = files::read_json::<Enrollment>(&path(home)).map_err(unreadable)?;
        let saved_url = saved.as_ref().map(|saved| saved.url.clone());
        let Some(url) = variable("SI_AGENT_HUB").or(saved_url) else {
            return Ok(None);
        };
        let url = checked_url(&url)?;
        // A saved token goes only to the hub that it was saved for.
        let saved_token = saved
            .filter(|saved| saved.url == url)
            .map(|saved| saved.token);
        let token = variable("SI_AGENT_TOKEN").or(saved_token);
        Enrollment::new(&url, &token.unwrap_or_default()).map(Some)
    }

    pub fn has_join_token(&self) -> bool {
        self.token.starts_with(JOIN_TOKEN_PREFIX)
    }

    pub fn save(&self, home: &Home) -> io::Result<()> {
        files::write_json(&path(home), self)
    }
}

fn path(home: &Home) -> PathBuf {
    home.path().join("hub.json")
}

fn variable(name: &str) -> Option<String> {
    let value = std::env::var(name).ok();
    value.filter(|value| !value.trim().is_empty())
}

fn checked_url(text: &str) -> Result<String, Invalid> {
    let refuse = |why: &str| Err(Invalid(why.into()));
    let parsed = Url::parse(&format!("{}/", text.trim().trim_end_matches('/'))).ok();
    let host = parsed.as_ref().and_then(Host::of);
    let (Some(url), Some((host, _))) = (parsed, host) else {
        return refuse("the hub's URL must look like https://hub.example:8470");
    };
    if url.scheme() == "http" && !host.is_loopback() {
        return refuse(
            "a token travels over plain http only to a loopback address; give the hub TLS and use https",
        );
    }
    let has_login = !url.username().is_empty() || url.password().is_some();
    if has_login || url.query().is_some() || url.fragment().is_some() {
        return refuse("the hub's URL takes no login or query; the token goes in SI_AGENT_TOKEN");
    }
    Ok(url.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_goes_in_the_clear_only_to_loopback() {
        for url in [
            " https://hub.example/base/ ",
            "http://localhost:8470",
            "HTTP://127.0.0.9",
            "http://[::1]:1/",
        ] {
            let enrollment = Enrollment::new(url, "\u{feff}t\r\n").ok();
            assert_eq!(enrollment.unwrap().token, "t", "{url}");
        }
        for url in [
            "http://hub.example",
            "http://10.0.0.1",
            "http://localhost.example",
            "hub.example:8470",
            "https://a:b@hub",
        ] {
            assert!(Enrollment::new(url, "t").is_err(), "{url}");
        }
    }
}
