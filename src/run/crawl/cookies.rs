//! A crawl's cookies, in memory only. A cookie is bytes, and the store takes text, so each byte above
//! ASCII is kept as a character of Unicode's private area, which the store takes for no white space.

use crate::base::cancel::lock;
use crate::base::clock;
use crate::browser;
use crate::net::Response;
use crate::net::fetch::Cookies;
use crate::net::http::header::SET_COOKIE;
use cookie_store::{Cookie, CookieDomain, CookieStore};
use encoding_rs::X_USER_DEFINED;
use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::Mutex;
use url::Url;

/// As in browsers.
const MAX_COOKIE_BYTES: usize = 4096;
const MAX_FOR_A_URL: usize = 180;
const MAX_FOR_A_DOMAIN: usize = 3000;
/// Under a country's ending, these are usually registries, as in `co.uk`.
const SECOND_LEVELS: [&str; 10] = [
    "ac", "co", "com", "edu", "go", "gov", "ne", "net", "or", "org",
];

/// A store for each registered domain. So a request's cost does not grow with the sites.
#[derive(Default)]
pub struct CookieJar(Mutex<Stores>);

type Stores = HashMap<String, CookieStore>;

impl Cookies for CookieJar {
    fn for_url(&self, url: &Url) -> Vec<u8> {
        let stores = lock(&self.0);
        let Some(store) = stores.get(registered_domain(url)) else {
            return Vec::new();
        };
        let mut cookies = store.matches(url);
        cookies.sort_by_key(|cookie| (Reverse(cookie.path.len()), cookie.name()));
        let pairs: Vec<_> = cookies
            .iter()
            .map(|cookie| format!("{}={}", cookie.name(), cookie.value()))
            .collect();
        X_USER_DEFINED.encode(&pairs.join("; ")).0.into_owned()
    }

    fn keep(&self, url: &Url, response: &Response) {
        for header in response
            .headers
            .get_all(SET_COOKIE)
            .iter()
            .take(MAX_FOR_A_URL)
        {
            self.set(
                url,
                &X_USER_DEFINED
                    .decode_without_bom_handling(header.as_bytes())
                    .0,
            );
        }
    }
}

impl CookieJar {
    /// Empties the jar, and returns what [`CookieJar::restore`] takes.
    pub fn take(&self) -> Stores {
        std::mem::take(&mut lock(&self.0))
    }

    pub fn restore(&self, stores: Stores) {
        *lock(&self.0) = stores;
    }

    /// As a browser takes them. Each lasts there until the jar no longer has it.
    pub fn all(&self) -> Vec<browser::Cookie> {
        let stores = lock(&self.0);
        let cookies = stores.values().flat_map(CookieStore::iter_unexpired);
        cookies.filter_map(for_the_browser).collect()
    }

    /// Keeps a browser's cookie, or removes it if it has expired.
    pub fn adopt(&self, cookie: &browser::Cookie) {
        let host = cookie.domain.trim_start_matches('.');
        let Ok(url) = Url::parse(&format!("https://{host}/")) else {
            return;
        };
        let mut parts = vec![
            format!("{}={}", cookie.name, cookie.value),
            format!("Path={}", cookie.path),
        ];
        parts.extend((host != cookie.domain).then(|| format!("Domain={host}")));
        parts.extend(cookie.secure.then(|| "Secure".to_owned()));
        parts.extend(cookie.http_only.then(|| "HttpOnly".to_owned()));
        parts.extend(cookie.same_site.as_ref().map(|it| format!("SameSite={it}")));
        if cookie.expires >= 0.0 {
            let ms = (cookie.expires * 1000.0) as u64;
            parts.push(format!("Expires={}", clock::for_http(ms)));
        }
        let header = parts.join("; ");
        let (header, _) = X_USER_DEFINED.decode_without_bom_handling(header.as_bytes());
        self.set(&url, &header);
    }

    fn set(&self, url: &Url, header: &str) {
        let Ok(cookie) = Cookie::parse(for_the_store(header), url) else {
            return;
        };
        if cookie.name().chars().count() + cookie.value().chars().count() > MAX_COOKIE_BYTES {
            return;
        }
        let domain = cookie.domain.as_cow().unwrap_or_default();
        // One for `com` or `co.uk` would go to every site there.
        if domain.len() < registered_domain(url).len() {
            return;
        }
        let mut stores = lock(&self.0);
        let store = stores.entry(registered_domain(url).to_owned()).or_default();
        // Removed first, so that one which the server deletes takes up no room.
        store.remove(&domain, &cookie.path, cookie.name());
        if store.matches(url).len() < MAX_FOR_A_URL && store.iter_any().count() < MAX_FOR_A_DOMAIN {
            // One for another domain is refused, and one that has expired is not kept.
            let _ = store.insert(cookie, url);
        }
    }
}

fn for_the_browser(cookie: &Cookie) -> Option<browser::Cookie> {
    let as_text = |kept| String::from_utf8_lossy(&X_USER_DEFINED.encode(kept).0).into_owned();
    Some(browser::Cookie {
        name: as_text(cookie.name()),
        value: as_text(cookie.value()),
        domain: match &cookie.domain {
            CookieDomain::HostOnly(host) => host.clone(),
            CookieDomain::Suffix(domain) => format!(".{domain}"),
            CookieDomain::NotPresent | CookieDomain::Empty => return None,
        },
        path: String::from(&cookie.path),
        secure: cookie.secure() == Some(true),
        http_only: cookie.http_only() == Some(true),
        same_site: cookie.same_site().map(|it| it.to_string()),
        expires: -1.0,
    })
}

/// The store knows only some spellings of a date, so `Expires` is written in the usual one.
fn for_the_store(header: &str) -> String {
    let mut parts: Vec<_> = header.split(';').map(str::to_owned).collect();
    for part in &mut parts[1..] {
        if let Some((name, date)) = part.split_once('=')
            && name.trim().eq_ignore_ascii_case("expires")
            && let Some(ms) = clock::http_date(date)
        {
            *part = format!("Expires={}", clock::for_http(ms));
        }
    }
    parts.join(";")
}

/// A guess without the public suffix list, which is larger than all our cookie code.
fn registered_domain(url: &Url) -> &str {
    let Some(name) = url.domain() else {
        return url.host_str().unwrap_or_default();
    };
    let name = name.trim_end_matches('.');
    let mut labels = name.rsplit('.');
    let is_under_registry = labels.next().is_some_and(|ending| ending.len() == 2)
        && labels
            .next()
            .is_some_and(|second| SECOND_LEVELS.contains(&second));
    let kept_dots = if is_under_registry { 2 } else { 1 };
    name.rmatch_indices('.')
        .nth(kept_dots)
        .map_or(name, |(dot, _)| &name[dot + 1..])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cookie_goes_where_a_browser_sends_it() {
        let jar = CookieJar::default();
        let from = "https://www.shop.co.uk/in/page".parse().unwrap();
        for header in [
            "host=1; Path=/",
            "wide=\"2\"; Domain=shop.co.uk; Path=/; Secure",
            "below=3",
            "registry=4; Domain=co.uk; Path=/",
            "foreign=5; Domain=other.co.uk; Path=/",
            "old=7; Path=/; expires=Thursday, 1-January-1970 00:00:01 UTC",
            "gone=6; Path=/",
            "gone=; Path=/; Max-Age=0",
        ] {
            jar.set(&from, header);
        }
        for (url, expected) in [
            (
                "https://www.shop.co.uk:8/in/",
                "below=3; host=1; wide=\"2\"",
            ),
            ("http://www.shop.co.uk/", "host=1"),
            ("https://api.shop.co.uk/", "wide=\"2\""),
            ("https://other.co.uk/other", ""),
        ] {
            assert_eq!(
                jar.for_url(&url.parse().unwrap()),
                expected.as_bytes(),
                "{url}"
            );
        }
    }

    #[test]
    fn a_flood_of_cookies_pushes_out_no_session() {
        let (jar, url) = (CookieJar::default(), "http://a.example/".parse().unwrap());
        jar.set(&url, "session=old");
        for n in 0..300 {
            jar.set(&url, &format!("c{n}=1"));
        }
        jar.set(&url, "session=new");
        let sent = String::from_utf8(jar.for_url(&url)).unwrap();
        assert!(sent.ends_with("session=new") && sent.split("; ").count() == MAX_FOR_A_URL);
    }

    #[test]
    fn a_cookie_keeps_its_bytes() {
        let (jar, url) = (CookieJar::default(), "http://a.example/".parse().unwrap());
        let bytes = b"town=K\xf6ln-\xc3\xa0";
        jar.set(&url, &X_USER_DEFINED.decode_without_bom_handling(bytes).0);
        assert_eq!(jar.for_url(&url), bytes);
    }
}
