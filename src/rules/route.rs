//! The routes of a page that scripts draw. A fragment that starts with `/` or `!` names a page of its
//! own, as in `https://docs.example/#/guide`. Any other only names a place on a page.

use url::Url;

/// The route that a fragment names, without what in it only names a heading. `None` for the page itself.
pub fn in_fragment(fragment: &str) -> Option<String> {
    if !fragment.starts_with(['/', '!']) {
        return None;
    }
    let route = fragment
        .split_once('#')
        .map_or(fragment, |(route, _)| route);
    let (path, query) = route.split_once('?').unwrap_or((route, ""));
    let names_page = |parameter: &&str| !parameter.is_empty() && !parameter.starts_with("id=");
    let parameters: Vec<&str> = query.split('&').filter(names_page).collect();
    if !parameters.is_empty() {
        return Some(format!("{path}?{}", parameters.join("&")));
    }
    (!matches!(path, "/" | "!" | "!/")).then(|| path.to_owned())
}

pub fn of(url: &Url) -> Option<String> {
    in_fragment(url.fragment()?)
}

/// The route without its query.
pub fn path_of(url: &Url) -> Option<String> {
    let route = of(url)?;
    route.split('?').next().map(str::to_owned)
}

/// The route with its `#`, or nothing.
pub fn suffix(url: &Url) -> String {
    of(url).map_or(String::new(), |route| format!("#{route}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_route_is_what_names_a_page() {
        for (fragment, route) in [
            ("/guide", Some("/guide")),
            ("!oil", Some("!oil")),
            ("/guide?id=install", Some("/guide")),
            ("/list?id=top&page=2#end", Some("/list?page=2")),
            ("/?page=2", Some("/?page=2")),
            ("/?id=top", None),
            ("/", None),
            ("!/", None),
            ("top", None),
        ] {
            assert_eq!(in_fragment(fragment).as_deref(), route, "{fragment}");
        }
    }
}
