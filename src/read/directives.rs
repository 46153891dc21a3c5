//! What a response says about following its links.

/// Directives that take a value after a colon. Any other word before one names a robot.
const WITH_A_VALUE: [&str; 4] = [
    "unavailable_after",
    "max-snippet",
    "max-image-preview",
    "max-video-preview",
];

/// For one `X-Robots-Tag`, or the content of one robots `<meta>`.
pub fn says_nofollow(directives: &str) -> bool {
    let mut is_for_us = true;
    for mut directive in directives.to_ascii_lowercase().split([',', ';']) {
        if let Some((name, rest)) = directive.split_once(':') {
            let name = name.trim();
            // The second is the rest of a date.
            if WITH_A_VALUE.contains(&name) || name.contains(' ') {
                continue;
            }
            is_for_us = matches!(name, "si-agent" | "*");
            directive = if rest.contains(':') { "" } else { rest };
        }
        if is_for_us
            && directive
                .split_whitespace()
                .any(|word| matches!(word, "nofollow" | "none"))
        {
            return true;
        }
    }
    false
}

/// The targets in a `Link` header that have `rel="next"`, as RFC 8288 reads it.
pub fn next_links(header: &str) -> Vec<&str> {
    let mut links = Vec::new();
    let mut rest = header;
    while let Some((target, after)) = rest
        .split_once('<')
        .and_then(|(_, link)| link.split_once('>'))
    {
        let parameters;
        (parameters, rest) = split_outside_quotes(after, ',');
        let relations = parameter(parameters, "rel").unwrap_or("");
        let is_next = relations
            .split_whitespace()
            .any(|it| it.eq_ignore_ascii_case("next"));
        // With an anchor, it is the next page of something else.
        if is_next && parameter(parameters, "anchor").is_none_or(str::is_empty) {
            links.push(target);
        }
    }
    links
}

/// The value of a link's first parameter of this name.
fn parameter<'a>(mut parameters: &'a str, name: &str) -> Option<&'a str> {
    while !parameters.is_empty() {
        let first;
        (first, parameters) = split_outside_quotes(parameters, ';');
        if let Some((key, value)) = first.split_once('=')
            && key.trim().eq_ignore_ascii_case(name)
        {
            return Some(value.trim().trim_matches(['"', '\'']));
        }
    }
    None
}

/// What stands before the first `separator` that is in no quoted string, and what stands after it.
fn split_outside_quotes(text: &str, separator: char) -> (&str, &str) {
    let (mut is_quoted, mut is_escaped) = (false, false);
    for (at, c) in text.char_indices() {
        match c {
            _ if is_escaped => is_escaped = false,
            '\\' => is_escaped = is_quoted,
            '"' => is_quoted = !is_quoted,
            _ if c == separator && !is_quoted => return (&text[..at], &text[at + 1..]),
            _ => {}
        }
    }
    (text, "")
}

/// The seconds and the target in a value such as `0; url=/new`. `None` if the page only reloads itself.
pub fn refresh(value: &str) -> Option<(u32, &str)> {
    let value = value.trim();
    let (wait, rest) = value.split_at(value.find([';', ',', ' '])?);
    let seconds = wait.parse::<f64>().ok()? as u32;
    let mut target = rest.trim_start_matches([';', ',', ' ']);
    if let Some((key, url)) = target.split_once('=')
        && key.trim().eq_ignore_ascii_case("url")
    {
        target = url.trim_start();
    }
    for quote in ['"', '\''] {
        if let Some(quoted) = target.strip_prefix(quote) {
            target = quoted.split(quote).next()?;
        }
    }
    (!target.is_empty()).then_some((seconds, target))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_directive_for_everyone_or_for_us_counts() {
        for text in [
            "NONE",
            "noindex nofollow",
            "max-snippet:5, nofollow",
            "si-agent: noindex, nofollow",
        ] {
            assert!(says_nofollow(text), "{text}");
        }
        for text in [
            "noindex",
            "max-image-preview: none",
            "otherbot: noindex, nofollow",
            "",
        ] {
            assert!(!says_nofollow(text), "{text}");
        }
    }

    #[test]
    fn a_link_header_may_hold_several_links_and_relations() {
        let header = r#"</a,b;c>; title="next"; REL="last Next", </prev>; rel=prev, </d>;rel=next, </e>; rel="next-archive""#;
        assert_eq!(next_links(header), ["/a,b;c", "/d"]);
        let header = r##"</a>; rel="x:/next", </b>; title="\";rel=next, <c>"; rel=prev; rel=next, </d>; rel=next; anchor="#e""##;
        assert_eq!(next_links(header), [""; 0]);
    }

    #[test]
    fn a_refresh_is_read_as_browsers_read_it() {
        for value in ["0; url=/a?b=c", " 0.5,URL = '/a?b=c' x", "0 /a?b=c"] {
            assert_eq!(refresh(value), Some((0, "/a?b=c")), "{value}");
        }
        assert_eq!(["30", "30;", "soon; url=/a"].map(refresh), [None; 3]);
    }
}
