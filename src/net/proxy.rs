//! Which company proxy, if any, a connection goes through. Variables mean what they mean to curl.

use super::{ConnectionError, Error, PermanentError};
use crate::rules::policy::Host;
use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::percent_decode_str;
use std::fmt;
use std::net::IpAddr;
use url::Url;

/// Prints as `host:port`, never with its login.
#[derive(Clone, PartialEq, Eq)]
pub struct Proxy {
    pub host: Host,
    pub port: u16,
    /// User and password, decoded.
    pub login: Option<(String, String)>,
}

/// Why a proxy's URL cannot be used. It does not quote the URL, which may hold a password.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct InvalidProxy {
    /// The variable that it came from.
    variable: Option<String>,
    is_other_scheme: bool,
}

impl fmt::Display for InvalidProxy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(variable) = &self.variable {
            write!(f, "{variable}: ")?;
        }
        f.write_str(match self.is_other_scheme {
            true => "only an http:// proxy can be used (it carries https too)",
            false => "not a URL like http://user:password@host:port; percent-encode the login",
        })
    }
}

impl std::error::Error for InvalidProxy {}

impl Proxy {
    pub fn parse(text: &str) -> Result<Proxy, InvalidProxy> {
        let (scheme, rest) = text
            .trim()
            .split_once("://")
            .unwrap_or(("http", text.trim()));
        if !scheme.eq_ignore_ascii_case("http") {
            return Err(InvalidProxy {
                variable: None,
                is_other_scheme: true,
            });
        }
        // Under a scheme without a default port, `:80` stays distinct from no port, which curl reads as 1080.
        let url = Url::parse(&format!("proxy://{rest}"))
            .ok()
            .filter(|url| !url[url::Position::BeforePath..].contains('@'));
        let parts = url.and_then(|url| Some((Host::parse(url.host_str()?).ok()?, url)));
        let (host, url) = parts.ok_or(InvalidProxy {
            variable: None,
            is_other_scheme: false,
        })?;
        let decoded = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let login = (
            decoded(url.username()),
            decoded(url.password().unwrap_or_default()),
        );
        Ok(Proxy {
            host,
            port: url.port().unwrap_or(1080),
            login: Some(login).filter(|login| *login != Default::default()),
        })
    }

    /// The value of `Proxy-Authorization`.
    pub fn authorization(&self) -> Option<String> {
        self.login.as_ref().map(|(user, password)| {
            format!(
                "Basic {}",
                BASE64_STANDARD.encode(format!("{user}:{password}"))
            )
        })
    }

    pub(super) fn refusal(&self, status: u16) -> Error {
        match status {
            502..=504 => ConnectionError::ProxyCannotReach(self.to_string(), status).into(),
            _ => PermanentError::ProxyRefused(self.to_string(), status).into(),
        }
    }
}

impl fmt::Display for Proxy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

impl fmt::Debug for Proxy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// An `Err` is a proxy that is set but unusable: what should go through it fails.
#[derive(Clone, Debug, Default)]
pub struct Proxies {
    pub http: Option<Result<Proxy, InvalidProxy>>,
    pub https: Option<Result<Proxy, InvalidProxy>>,
    /// In lower case: `*`, a domain with its subdomains, an address or a range, each with an optional port.
    pub no_proxy: Vec<String>,
}

impl Proxies {
    /// The environment, as `variable` gives it, wins over the settings.
    pub fn new(
        proxy: Option<Proxy>,
        no_proxy: &[String],
        variable: impl Fn(&str) -> Option<String>,
    ) -> Proxies {
        let either_case = |name: &str| {
            let set = |name: String| {
                variable(&name)
                    .filter(|value| !value.trim().is_empty())
                    .map(|value| (name, value))
            };
            set(name.to_owned()).or_else(|| set(name.to_uppercase()))
        };
        let choose = |name| match either_case(name).or_else(|| either_case("all_proxy")) {
            Some((name, value)) => Some(Proxy::parse(&value).map_err(|why| InvalidProxy {
                variable: Some(name),
                ..why
            })),
            None => proxy.clone().map(Ok),
        };
        let listed = either_case("no_proxy")
            .map_or_else(|| no_proxy.join(","), |(_, value)| value)
            .to_lowercase();
        let no_proxy = listed
            .split([',', ' ', '\t'])
            .filter(|entry| !entry.is_empty())
            .map(str::to_owned)
            .collect();
        Proxies {
            http: choose("http_proxy"),
            https: choose("https_proxy"),
            no_proxy,
        }
    }

    pub fn choose(&self, secure: bool, host: &Host, port: u16) -> Result<Option<&Proxy>, Error> {
        match if secure { &self.https } else { &self.http } {
            None => Ok(None),
            Some(_)
                if self
                    .no_proxy
                    .iter()
                    .any(|entry| bypasses(entry, host, port)) =>
            {
                Ok(None)
            }
            Some(Ok(proxy)) => Ok(Some(proxy)),
            Some(Err(why)) => Err(PermanentError::ProxySetting(why.clone()).into()),
        }
    }
}

fn bypasses(entry: &str, host: &Host, port: u16) -> bool {
    if let (Some((network, bits)), Host::Address(address)) = (entry.split_once('/'), host) {
        let wide = |address: &IpAddr| match address {
            IpAddr::V4(address) => (u128::from(address.to_bits()) << 96, 32),
            IpAddr::V6(address) => (address.to_bits(), 128),
        };
        let (Ok(Host::Address(network)), Ok(bits)) = (Host::parse(network), bits.parse::<u32>())
        else {
            return false;
        };
        let ((network, width), (address, own_width)) = (wide(&network), wide(address));
        return width == own_width && bits <= width && (network ^ address).leading_zeros() >= bits;
    }
    let covers = |listed: crate::rules::policy::AllowlistEntry| {
        listed.allows(host, port)
            || crate::rules::policy::AllowlistEntry {
                subdomains: true,
                ..listed
            }
            .allows(host, port)
    };
    entry == "*"
        || crate::rules::policy::AllowlistEntry::parse(entry.trim_start_matches('.'))
            .is_ok_and(covers)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn proxies(variables: &[(&str, &str)]) -> Proxies {
        let variable = |name: &str| {
            variables
                .iter()
                .find(|(key, _)| *key == name)
                .map(|(_, value)| value.to_string())
        };
        Proxies::new(
            Proxy::parse("settings:1").ok(),
            &["settings.example".into()],
            variable,
        )
    }

    fn chosen(proxies: &Proxies, secure: bool, host: &str) -> Result<Option<String>, String> {
        let choice = proxies.choose(secure, &Host::parse(host).unwrap(), 80);
        choice
            .map(|proxy| proxy.map(Proxy::to_string))
            .map_err(|error| error.to_string())
    }

    #[test]
    fn each_scheme_has_its_variable_and_the_settings_come_last() {
        let set = proxies(&[
            ("HTTP_PROXY", "upper"),
            ("http_proxy", "http://lower:80/"),
            ("https_proxy", ""),
        ]);
        assert_eq!(
            chosen(&set, false, "a.example"),
            Ok(Some("lower:80".into()))
        );
        assert_eq!(
            chosen(&set, true, "a.example"),
            Ok(Some("settings:1".into()))
        );
        assert_eq!(chosen(&set, true, "settings.example"), Ok(None));
        assert_eq!(
            chosen(&proxies(&[("ALL_PROXY", "all")]), true, "a.example"),
            Ok(Some("all:1080".into()))
        );
    }

    #[test]
    fn no_proxy_takes_domains_addresses_and_ranges() {
        let set = proxies(&[(
            "NO_PROXY",
            "A.example, .b.example 10.0.0.0/9,::1,c.example:81",
        )]);
        for host in [
            "a.example",
            "x.a.example",
            "b.example",
            "x.b.example.",
            "10.127.0.1",
            "[::1]",
        ] {
            assert_eq!(chosen(&set, false, host), Ok(None), "{host}");
        }
        for host in [
            "xa.example",
            "10.128.0.1",
            "c.example",
            "settings.example",
            "[a00::1]",
        ] {
            assert!(chosen(&set, false, host).unwrap().is_some(), "{host}");
        }
        assert_eq!(
            chosen(&proxies(&[("no_proxy", "*")]), false, "a.example"),
            Ok(None)
        );
    }

    #[test]
    fn an_unusable_proxy_is_an_error_that_keeps_the_login_secret() {
        for url in [
            "socks5://ann:secret@proxy:1",
            "http://ann:secret@proxy:port",
            "http://secret:12/34@proxy",
        ] {
            let error = chosen(&proxies(&[("http_proxy", url)]), false, "a.example").unwrap_err();
            assert!(
                error.starts_with("http_proxy: ") && !error.contains("secret"),
                "{error}"
            );
        }
        let proxy = Proxy::parse("http://ann:p%40ss@proxy:1").unwrap();
        assert_eq!(
            (format!("{proxy:?}"), proxy.login),
            ("proxy:1".into(), Some(("ann".into(), "p@ss".into())))
        );
    }
}
