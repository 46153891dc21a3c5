//! Translates the agent's proxy settings into the browser's flags, and finds the login when a proxy
//! asks for one.

use std::net::IpAddr;

use url::Url;

use crate::net::{Proxies, Proxy};
use crate::rules::policy::{AllowlistEntry, Host};

/// Stands in for a proxy that is set but unusable, so that what should go through it fails.
const NOWHERE: &str = "unusable-proxy.invalid:80";

/// The flags for these settings. Logins are not among them: the browser refuses them there, and any
/// user could read them.
pub fn flags(proxies: &Proxies) -> Vec<String> {
    let mut servers = Vec::new();
    for (scheme, proxy) in [("http", &proxies.http), ("https", &proxies.https)] {
        match proxy {
            Some(Ok(proxy)) => servers.push(format!("{scheme}={proxy}")),
            Some(Err(_)) => servers.push(format!("{scheme}={NOWHERE}")),
            None => {}
        }
    }
    if servers.is_empty() {
        return vec!["--no-proxy-server".to_owned()];
    }
    // The browser exempts loopback addresses unless told otherwise. A later rule wins over an
    // earlier one.
    let bypassed: String = proxies
        .no_proxy
        .iter()
        .filter_map(|entry| bypass_rules(entry))
        .collect();
    vec![
        format!("--proxy-server={}", servers.join(";")),
        format!("--proxy-bypass-list=<-loopback>{bypassed}"),
    ]
}

/// One entry of `no_proxy` as rules for `--proxy-bypass-list`, each after a `;`.
fn bypass_rules(entry: &str) -> Option<String> {
    if entry == "*" || is_address_range(entry) {
        return Some(format!(";{entry}"));
    }
    let AllowlistEntry { host, port, .. } =
        AllowlistEntry::parse(entry.trim_start_matches('.')).ok()?;
    let rule = port.map_or_else(|| host.to_string(), |port| format!("{host}:{port}"));
    Some(if matches!(host, Host::Address(_)) {
        format!(";{rule}")
    } else {
        format!(";{rule};*.{rule}")
    })
}

fn is_address_range(entry: &str) -> bool {
    let Some((network, bits)) = entry.split_once('/') else {
        return false;
    };
    network.parse::<IpAddr>().is_ok() && bits.parse::<u8>().is_ok()
}

pub fn has_login(proxies: &Proxies) -> bool {
    usable(proxies).any(|proxy| proxy.login.is_some())
}

/// The login of the proxy at `origin`, and of no other host.
pub fn login<'a>(proxies: &'a Proxies, origin: &str) -> Option<&'a (String, String)> {
    let (host, port) = Host::of(&Url::parse(origin).ok()?)?;
    usable(proxies)
        .filter(|proxy| proxy.host == host && proxy.port == port)
        .find_map(|proxy| proxy.login.as_ref())
}

fn usable(proxies: &Proxies) -> impl Iterator<Item = &Proxy> {
    [&proxies.http, &proxies.https]
        .into_iter()
        .flatten()
        .flatten()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn settings_become_flags_without_the_login() {
        let proxies = Proxies {
            http: Some(Proxy::parse("http://ann:secret@proxy.example:3128")),
            https: Some(Proxy::parse("socks5://other.example")),
            no_proxy: [".corp.example:81", "10.0.0.0/8", "::1", "a;<local>"]
                .map(String::from)
                .into(),
        };
        assert_eq!(
            flags(&proxies),
            [
                "--proxy-server=http=proxy.example:3128;https=unusable-proxy.invalid:80",
                "--proxy-bypass-list=<-loopback>;corp.example:81;*.corp.example:81;10.0.0.0/8;[::1]"
            ]
        );
        assert_eq!(
            login(&proxies, "http://proxy.example:3128"),
            Some(&("ann".into(), "secret".into()))
        );
        assert_eq!(login(&proxies, "http://proxy.example"), None);
        assert_eq!(flags(&Proxies::default()), ["--no-proxy-server"]);
    }
}
