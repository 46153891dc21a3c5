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

/// The targets in a `Link` header that have `rel="next"`.
pub fn next_links(header: &str) -> Vec<&str> {
    let is_next = |parameter: &str| {
        parameter.split_once('=').is_some_and(|(name, value)| {
            let mut relations = value.split(|c: char| !c.is_ascii_alphabetic() && c != '-');
            name.trim().eq_ignore_ascii_case("rel")
                && relations.any(|relation| relation.eq_ignore_ascii_case("next"))
        })
    };
    let links = header
        .split('<')
        .skip(1)
        .filter_map(|link| link.split_once('>'));
    let next = links.filter(|(_, parameters)| parameters.split(';').any(is_next));
    next.map(|(target, _)| target).collect()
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
    }
}
