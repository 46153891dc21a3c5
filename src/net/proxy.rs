//! The company's proxy settings, and which proxy, if any, a connection goes through. The
//! environment variables mean what they mean to curl. Connecting is left to the dialer.

use super::{ConnectionError, Error, PermanentError};
use crate::rules::policy::{AllowlistEntry, Host};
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
    /// Parses `http://user:password@host:port`. All but the host is optional.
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
        // Under a scheme without a default port, `:80` stays distinct from no port, which curl
        // reads as 1080.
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

    /// The error for a status with which the proxy refused a request.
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
    /// In lower case: `*`, a domain with its subdomains, an address or a range, each with an
    /// optional port.
    pub no_proxy: Vec<String>,
}

impl Proxies {
    /// The environment, as `variable` gives it, wins over the settings.
    pub fn new(
        proxy: Option<Proxy>,
        no_proxy: &[String],
        variable: impl Fn(&str) -> Option<String>,
    ) -> Proxies {
        let listed = match lookup(&variable, "no_proxy") {
            Some((_, value)) => value,
            None => no_proxy.join(","),
        };
        let listed = listed.to_lowercase();
        let entries = listed
            .split([',', ' ', '\t'])
            .filter(|entry| !entry.is_empty());
        Proxies {
            http: from_variable(&variable, "http_proxy").or(proxy.clone().map(Ok)),
            https: from_variable(&variable, "https_proxy").or(proxy.map(Ok)),
            no_proxy: entries.map(str::to_owned).collect(),
        }
    }

    /// The proxy for this host, or `None` to connect directly.
    pub fn choose(&self, secure: bool, host: &Host, port: u16) -> Result<Option<&Proxy>, Error> {
        if self
            .no_proxy
            .iter()
            .any(|entry| bypasses(entry, host, port))
        {
            return Ok(None);
        }
        let setting = if secure { &self.https } else { &self.http };
        match setting {
            None => Ok(None),
            Some(Ok(proxy)) => Ok(Some(proxy)),
            Some(Err(why)) => Err(PermanentError::ProxySetting(why.clone()).into()),
        }
    }
}

/// The proxy in the variable `name`, or else in `all_proxy`.
fn from_variable(
    variable: &impl Fn(&str) -> Option<String>,
    name: &str,
) -> Option<Result<Proxy, InvalidProxy>> {
    let (name, value) = lookup(variable, name).or_else(|| lookup(variable, "all_proxy"))?;
    Some(Proxy::parse(&value).map_err(|why| InvalidProxy {
        variable: Some(name),
        ..why
    }))
}

/// The name and value of a variable that is set and not blank. Lower case wins over upper case.
fn lookup(variable: &impl Fn(&str) -> Option<String>, name: &str) -> Option<(String, String)> {
    for name in [name.to_owned(), name.to_uppercase()] {
        if let Some(value) = variable(&name)
            && !value.trim().is_empty()
        {
            return Some((name, value));
        }
    }
    None
}

/// Whether one entry of `no_proxy` exempts this host.
fn bypasses(entry: &str, host: &Host, port: u16) -> bool {
    if entry == "*" {
        return true;
    }
    if let (Some((network, bits)), Host::Address(address)) = (entry.split_once('/'), host) {
        return match (Host::parse(network), bits.parse()) {
            (Ok(Host::Address(network)), Ok(bits)) => is_in_range(*address, network, bits),
            _ => false,
        };
    }
    let Ok(mut listed) = AllowlistEntry::parse(entry.trim_start_matches('.')) else {
        return false;
    };
    if listed.allows(host, port) {
        return true;
    }
    // Unlike an allowlist's entry, a domain here covers its subdomains too.
    listed.subdomains = true;
    listed.allows(host, port)
}

/// Whether the first `bits` of the two addresses are the same, as in `10.0.0.0/8`.
fn is_in_range(address: IpAddr, network: IpAddr, bits: u32) -> bool {
    let same_bits = match (address, network) {
        (IpAddr::V4(a), IpAddr::V4(b)) => (a.to_bits() ^ b.to_bits()).leading_zeros(),
        (IpAddr::V6(a), IpAddr::V6(b)) => (a.to_bits() ^ b.to_bits()).leading_zeros(),
        _ => return false,
    };
    same_bits >= bits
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
