//! The entries of a sitemap: XML, an XML index, or plain text.

use super::Purpose;
use quick_xml::Reader;
use quick_xml::escape::unescape;
use quick_xml::events::Event;
use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Error {
    NotASitemap,
    /// What came before this place was read.
    Broken {
        at_byte: u64,
    },
}

/// Shows each location, as it is written, to `found`, for as long as that says `true`.
pub fn read(text: &str, found: &mut dyn FnMut(Purpose, &str) -> bool) -> Result<(), Error> {
    let text = text.trim();
    if text.starts_with('<') {
        return read_xml(text, found);
    }
    let is_url = |line: &&str| {
        line.get(..4)
            .is_some_and(|start| start.eq_ignore_ascii_case("http"))
    };
    let mut urls = text
        .split(['\r', '\n'])
        .map(str::trim)
        .filter(is_url)
        .peekable();
    if urls.peek().is_none() && !text.is_empty() {
        return Err(Error::NotASitemap);
    }
    urls.all(|url| found(Purpose::Page, url));
    Ok(())
}

fn read_xml(text: &str, found: &mut dyn FnMut(Purpose, &str) -> bool) -> Result<(), Error> {
    let mut reader = Reader::from_str(text);
    // Many generators forget to escape the `&` of a query.
    reader.config_mut().allow_dangling_amp = true;
    let mut purpose = None;
    let mut depth = 0;
    let mut location = None::<String>;
    loop {
        let broken = match purpose {
            Some(_) => Error::Broken {
                at_byte: reader.buffer_position(),
            },
            None => Error::NotASitemap,
        };
        match (reader.read_event().map_err(|_| broken)?, &mut location) {
            (Event::Start(root) | Event::Empty(root), _) if purpose.is_none() => {
                purpose = match root.local_name().into_inner() {
                    "urlset" => Some(Purpose::Page),
                    "sitemapindex" => Some(Purpose::Sitemap),
                    _ => return Err(Error::NotASitemap),
                };
                depth = usize::from(!text[..reader.buffer_position() as usize].ends_with("/>"));
            }
            (Event::Start(element), _) => {
                depth += 1;
                // A picture's `loc` stands deeper. No sitemap stands much deeper than that.
                location =
                    (depth == 3 && element.local_name().into_inner() == "loc").then(String::new);
                if depth > 32 {
                    return Err(broken);
                }
            }
            (Event::End(_), _) => {
                depth = depth.saturating_sub(1);
                if let (Some(purpose), Some(url)) = (purpose, location.take())
                    && !found(purpose, url.trim())
                {
                    return Ok(());
                }
            }
            (Event::Text(part), Some(url)) => *url += &part.into_inner(),
            (Event::CData(part), Some(url)) => *url += &part.into_inner(),
            (Event::GeneralRef(name), Some(url)) => {
                let written = format!("&{};", name.into_inner());
                *url += &unescape(&written).unwrap_or(written.as_str().into());
            }
            (Event::Eof, _) if purpose.is_some() && depth == 0 => return Ok(()),
            (Event::Eof, _) => return Err(broken),
            _ => {}
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Error::NotASitemap => {
                f.write_str("it is neither a urlset, a sitemapindex nor a list of URLs")
            }
            Error::Broken { at_byte } => write!(f, "its XML breaks off after byte {at_byte}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entries(text: &str) -> (Vec<String>, Result<(), Error>) {
        let mut found = Vec::new();
        let read = read(text, &mut |purpose, url| {
            found.push(format!("{purpose:?} {url}"));
            true
        });
        (found, read)
    }

    #[test]
    fn sitemaps_are_read_as_generators_write_them() {
        let pages = "\n<?xml version='1.0'?><s:urlset xmlns:s='x'><url><loc>\n /a?b&amp;c&#38;d&e=1 </loc>\
                     <image:image><image:loc>/picture</image:loc></image:image></url><url><loc><![CDATA[/f&g]]></loc></url></s:urlset>";
        assert_eq!(
            entries(pages),
            (vec!["Page /a?b&c&d&e=1".into(), "Page /f&g".into()], Ok(()))
        );
        let index = "<sitemapindex><sitemap><loc>/a</loc></sitemap></sitemapindex>";
        assert_eq!(entries(index).0, ["Sitemap /a"]);
        assert_eq!(
            entries("http://a \r\n\r\nhttps://b").0,
            ["Page http://a", "Page https://b"]
        );
        assert_eq!(entries("<urlset/>"), (vec![], Ok(())));
    }

    #[test]
    fn what_is_cut_off_or_no_sitemap_says_so() {
        let (found, read) = entries("<urlset><url><loc>/a</loc></url><url><loc>/b");
        assert!(found == ["Page /a"] && matches!(read, Err(Error::Broken { .. })));
        for text in ["<!doctype html><html><body>Not found", "Not found"] {
            assert_eq!(entries(text).1, Err(Error::NotASitemap));
        }
    }
}
