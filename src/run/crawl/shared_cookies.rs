//! Keeps the browser's cookies and the HTTP client's the same. Pages are fetched while another is in the
//! browser, so each side is given only what the other has changed.

use super::cookies::CookieJar;
use crate::browser::{Browser, Cookie};
use std::collections::HashMap;

/// By domain, path and name.
type Cookies = HashMap<(String, String, String), Cookie>;

/// In seconds since 1970. A cookie that is set with this is removed.
const EXPIRED: f64 = 1.0;

/// What each side had when the two were last made the same.
#[derive(Default)]
pub struct SharedCookies {
    in_jar: Cookies,
    in_browser: Cookies,
}

impl SharedCookies {
    /// Before a page is loaded.
    pub fn give_to_browser(&mut self, jar: &CookieJar, browser: &mut Browser) {
        let in_jar = by_key(jar.all());
        let changed = changes(&self.in_jar, &in_jar);
        self.in_jar = in_jar;
        if changed.is_empty() {
            return;
        }
        browser.set_cookies(changed.into_values().collect());
        if let Some(cookies) = browser.cookies() {
            self.in_browser = by_key(cookies);
        }
    }

    /// After a page has been loaded.
    pub fn take_from_browser(&mut self, jar: &CookieJar, browser: &mut Browser) {
        let Some(in_browser) = browser.cookies().map(by_key) else {
            return;
        };
        let changed = changes(&self.in_browser, &in_browser);
        self.in_browser = in_browser;
        if changed.is_empty() {
            return;
        }
        changed.values().for_each(|cookie| jar.adopt(cookie));
        // The jar may have refused some. Those must not count as removed by a site.
        let mut in_jar = by_key(jar.all());
        for key in changed.into_keys() {
            match in_jar.remove(&key) {
                Some(cookie) => self.in_jar.insert(key, cookie),
                None => self.in_jar.remove(&key),
            };
        }
    }
}

fn by_key(cookies: Vec<Cookie>) -> Cookies {
    let key = |it: &Cookie| (it.domain.clone(), it.path.clone(), it.name.clone());
    cookies.into_iter().map(|it| (key(&it), it)).collect()
}

/// The cookies that turn `before` into `after` when they are set.
fn changes(before: &Cookies, after: &Cookies) -> Cookies {
    let mut changed = after.clone();
    changed.retain(|key, cookie| before.get(key) != Some(cookie));
    for (key, cookie) in before.iter().filter(|(key, _)| !after.contains_key(key)) {
        let removal = Cookie {
            expires: EXPIRED,
            ..cookie.clone()
        };
        changed.insert(key.clone(), removal);
    }
    changed
}
