//! The entries of a sitemap: XML, an XML index, an RSS or Atom feed, or plain text.

use super::Purpose;
use quick_xml::Reader;
use quick_xml::escape::unescape;
use quick_xml::events::{BytesStart, Event};
use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Error {
    NotASitemap,
    /// What came before this place was read.
    Broken {
        at_byte: u64,
    },
}

/// Shows each location, as it is written, to `found`, for as long as that says `true`. One that has a
/// `lastmod` is then shown to `dated` with it.
pub fn read(
    text: &str,
    found: &mut dyn FnMut(Purpose, &str) -> bool,
    dated: &mut dyn FnMut(&str, &str),
) -> Result<(), Error> {
    let text = text.trim();
    if text.starts_with('<') {
        return read_xml(text, found, dated);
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

fn read_xml(
    text: &str,
    found: &mut dyn FnMut(Purpose, &str) -> bool,
    dated: &mut dyn FnMut(&str, &str),
) -> Result<(), Error> {
    let mut reader = Reader::from_str(text);
    // Many generators forget to escape the `&` of a query.
    reader.config_mut().allow_dangling_amp = true;
    reader.config_mut().expand_empty_elements = true;
    let mut layout = None::<Layout>;
    let mut open = Vec::<String>::new();
    let mut location = None::<String>;
    // Of the entry that is open. The two come in either order.
    let (mut last_url, mut lastmod) = (None::<String>, String::new());
    loop {
        let broken = match layout {
            Some(_) => Error::Broken {
                at_byte: reader.buffer_position(),
            },
            None => Error::NotASitemap,
        };
        match (reader.read_event().map_err(|_| broken)?, &mut location) {
            (Event::Start(element), _) => {
                let name = element.local_name().into_inner();
                let known = layout.or_else(|| Layout::of(name)).ok_or(broken)?;
                layout = Some(known);
                location = known.location_in(&element, &open);
                open.push(name.to_owned());
                // No sitemap stands anywhere near so deep.
                if open.len() > 100 {
                    return Err(broken);
                }
            }
            (Event::End(_), _) => {
                let name = open.pop();
                if let (Some(layout), Some(url)) = (layout, location.take()) {
                    if !found(layout.purpose, url.trim()) {
                        return Ok(());
                    }
                    last_url = Some(url);
                } else if name.as_deref() == Some("url") {
                    if let Some(url) = last_url.take().filter(|_| !lastmod.is_empty()) {
                        dated(url.trim(), lastmod.trim());
                    }
                    lastmod.clear();
                }
            }
            (Event::Text(part), None) if is_in_lastmod(&open) => lastmod += &part.into_inner(),
            (Event::CData(part), None) if is_in_lastmod(&open) => lastmod += &part.into_inner(),
            (Event::Text(part), Some(url)) => *url += &part.into_inner(),
            (Event::CData(part), Some(url)) => *url += &part.into_inner(),
            (Event::GeneralRef(name), Some(url)) => {
                *url += &unescaped(&format!("&{};", name.into_inner()))
            }
            (Event::Eof, _) if layout.is_some() && open.is_empty() => return Ok(()),
            (Event::Eof, _) => return Err(broken),
            _ => {}
        }
    }
}

fn is_in_lastmod(open: &[String]) -> bool {
    matches!(open, [_, entry, element] if entry == "url" && element == "lastmod")
}

/// Where a kind of document has its URLs.
#[derive(Clone, Copy)]
struct Layout {
    purpose: Purpose,
    /// The element for each page, and the one inside it that has the URL.
    entry: &'static str,
    location: &'static str,
}

impl Layout {
    fn of(root: &str) -> Option<Layout> {
        let (purpose, entry, location) = match root {
            "urlset" => (Purpose::Page, "url", "loc"),
            "sitemapindex" => (Purpose::Sitemap, "sitemap", "loc"),
            "rss" | "RDF" => (Purpose::Page, "item", "link"),
            "feed" => (Purpose::Page, "entry", "link"),
            _ => return None,
        };
        Some(Layout {
            purpose,
            entry,
            location,
        })
    }

    /// The start of the URL, if the element has an entry's. Atom has all of it in an attribute.
    fn location_in(self, element: &BytesStart, open: &[String]) -> Option<String> {
        if element.local_name().into_inner() != self.location || open.last()? != self.entry {
            return None;
        }
        let attribute = |name| {
            element
                .try_get_attribute(name)
                .ok()
                .flatten()
                .map(|it| unescaped(&it.value))
        };
        // Other relations lead to comments, attachments and editors.
        let is_the_page = attribute("rel").is_none_or(|relation| relation == "alternate");
        is_the_page.then(|| attribute("href").unwrap_or_default())
    }
}

fn unescaped(written: &str) -> String {
    unescape(written).unwrap_or(written.into()).into_owned()
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Error::NotASitemap => {
                f.write_str("it is neither a urlset, a sitemapindex, a feed nor a list of URLs")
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
        let mut note = |purpose, url: &str| {
            found.push(format!("{purpose:?} {url}"));
            true
        };
        let read = read(text, &mut note, &mut |_, _| {});
        (found, read)
    }

    #[test]
    fn a_lastmod_belongs_to_its_own_entry_wherever_it_stands_in_it() {
        let text = "<urlset><url><lastmod> 1 </lastmod><loc>/a</loc></url><url><loc>/b</loc></url>\
                    <url><lastmod>2</lastmod></url><url><loc>/c</loc><lastmod>3</lastmod></url></urlset>";
        let mut dated = Vec::new();
        read(text, &mut |_, _| true, &mut |url, at| {
            dated.push(format!("{url} {at}"))
        })
        .unwrap();
        assert_eq!(dated, ["/a 1", "/c 3"]);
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
        for feed in [
            "<rss><channel><link>/</link><item><link>/a?b&amp;c</link></item></channel></rss>",
            "<feed><link href='/'/><entry><link rel='edit' href='/e'/><link href='/a?b&amp;c'/></entry></feed>",
        ] {
            assert_eq!(entries(feed), (vec!["Page /a?b&c".into()], Ok(())));
        }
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
