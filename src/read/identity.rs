//! Which URLs are one page. Sites link to a page with and without `www.`, and add parameters that only
//! say where a visitor came from, or who they are.

use std::borrow::Cow;

const IGNORED_PARAMETERS: [&str; 5] = ["gclid", "fbclid", "msclkid", "phpsessid", "jsessionid"];
/// Java's servers put it into the path.
const SESSION_IN_PATH: &str = ";jsessionid=";

/// The same text for all the spellings of a page. `url` is normalized. The result is never fetched.
pub fn page_identity(url: &str) -> Cow<'_, str> {
    if let Some((page, route)) = url.split_once('#') {
        return format!("{}#{route}", page_identity(page)).into();
    }
    if !url.contains(['?', ';']) && !url.contains("://www.") {
        return url.into();
    }
    let (before_query, query) = url.split_once('?').unwrap_or((url, ""));
    let mut identity = match before_query.split_once("://") {
        Some((scheme, rest)) => format!("{scheme}://{}", without_www(rest)),
        None => before_query.to_owned(),
    };
    if let Some(start) = identity.to_ascii_lowercase().find(SESSION_IN_PATH) {
        let length = identity[start + 1..].find(['/', ';']);
        identity.replace_range(
            start..length.map_or(identity.len(), |it| start + 1 + it),
            "",
        );
    }
    let parameters: Vec<_> = query.split('&').filter(|it| !is_ignored(it)).collect();
    if url.contains('?') && !parameters.is_empty() {
        identity += "?";
        identity += &parameters.join("&");
    }
    identity.into()
}

/// As `Host::site` has it, `www.com` is a name of its own.
fn without_www(host_and_path: &str) -> &str {
    let has_domain = |rest: &&str| {
        rest.split(['/', ':'])
            .next()
            .is_some_and(|host| host.contains('.'))
    };
    host_and_path
        .strip_prefix("www.")
        .filter(has_domain)
        .unwrap_or(host_and_path)
}

fn is_ignored(parameter: &str) -> bool {
    let (name, _) = parameter.split_once('=').unwrap_or((parameter, ""));
    let name = name.to_ascii_lowercase();
    name.starts_with("utm_") || IGNORED_PARAMETERS.contains(&name.as_str())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_www_tracking_and_sessions_make_no_difference() {
        for (url, expected) in [
            (
                "https://www.a.example/b?utm_source=c&id=1&gclid=2",
                "https://a.example/b?id=1",
            ),
            (
                "https://a.example/b;JSESSIONID=1f/c?PHPSESSID=2",
                "https://a.example/b/c",
            ),
            ("https://a.example/b;jsessionid=1f", "https://a.example/b"),
        ] {
            assert_eq!(page_identity(url), expected);
        }
        for url in [
            "http://www.com/",
            "http://a.example/?to=http://www.b.example/&utm=1",
            "http://a.example/a;b?",
        ] {
            assert_eq!(page_identity(url), url);
        }
    }
}
