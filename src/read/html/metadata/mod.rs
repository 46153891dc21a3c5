//! The extract `metadata`. Each value comes from the first source that has it: JSON-LD, `<meta>`,
//! microdata, and last what the page shows. What none of them gives stays `None`.

mod byline;
mod json_ld;

use super::headline::{SEPARATORS, share_in};
use super::page::{Error, Page, attribute};
use crate::read::Metadata;
use crate::read::data::embedded;
use crate::read::date::{DateFormat, first_date};
use byline::{Byline, person};
use dom_query::{NodeRef, local_name};
use json_ld::JsonLd;

const AUTHOR: [&str; 5] = [
    "author",
    "citation_author",
    "dc.creator",
    "parsely-author",
    "article:author",
];
const PUBLISHED: [&str; 10] = [
    "article:published_time",
    "citation_publication_date",
    "citation_date",
    "dcterms.issued",
    "dcterms.created",
    "dc.date",
    "published",
    "pubdate",
    "publishdate",
    "date",
];
const MODIFIED: [&str; 3] = [
    "article:modified_time",
    "og:updated_time",
    "dcterms.modified",
];

/// The page's `<meta>` elements: the name in lower case, and the content.
struct Metas(Vec<(String, String)>);

impl Page {
    pub fn metadata(&self) -> Result<Metadata, Error> {
        let scripts =
            embedded::json_ld(&self.json_ld_scripts().collect::<Vec<_>>(), &mut Vec::new());
        let json_ld = JsonLd::new(&scripts);
        let metas = self.metas();
        let headline = self.headline()?;
        let byline = headline
            .map(|it| self.byline(it))
            .transpose()?
            .unwrap_or_default();
        let Byline {
            author,
            published,
            modified,
        } = byline;
        let site_name = metas
            .first(&["og:site_name"])
            .or_else(|| tidy(&json_ld.site_name()?));
        let description = metas.first(&["description", "og:description", "twitter:description"]);
        let image = metas
            .first(&["og:image", "twitter:image"])
            .or_else(|| json_ld.texts("image").next());
        Ok(Metadata {
            title: self.title_without_site(headline, &json_ld, &metas, site_name.as_deref())?,
            author: self.declared_author(&json_ld, &metas)?.or(author),
            published: self
                .declared_date("datePublished", &json_ld, metas.all(&PUBLISHED))?
                .or(published),
            modified: self
                .declared_date("dateModified", &json_ld, metas.all(&MODIFIED))?
                .or(modified),
            description: description.or_else(|| tidy(&json_ld.texts("description").next()?)),
            language: self
                .language()
                .or_else(|| metas.first(&["content-language"])),
            site_name,
            canonical: self.web_address(self.canonical().or_else(|| metas.first(&["og:url"])))?,
            image: self.web_address(image)?,
        })
    }

    /// As its `html` element names it, such as `en-GB`.
    pub fn language(&self) -> Option<String> {
        let html = self.elements(local_name!("html")).next()?;
        tidy(&attribute(&html, "lang")?)
    }

    fn metas(&self) -> Metas {
        let entry = |meta: NodeRef| {
            let name = ["property", "name", "http-equiv"]
                .iter()
                .find_map(|it| attribute(&meta, it))?;
            Some((
                name.trim().to_ascii_lowercase(),
                attribute(&meta, "content")?.into(),
            ))
        };
        Metas(
            self.elements(local_name!("meta"))
                .filter_map(entry)
                .collect(),
        )
    }

    /// The heading that the page shows, unless that is a slogan or the site's name. A title for search
    /// engines often says more than the headline, but has most of its words.
    fn title_without_site(
        &self,
        headline: Option<NodeRef>,
        json_ld: &JsonLd,
        metas: &Metas,
        site_name: Option<&str>,
    ) -> Result<Option<String>, Error> {
        let declared = [
            json_ld.texts("headline").find_map(|it| tidy(&it)),
            metas.first(&["og:title", "twitter:title"]),
            self.title()?,
        ];
        let titles: Vec<_> = declared
            .iter()
            .flatten()
            .map(|it| without_site(it, site_name))
            .collect();
        let best_declared = titles
            .iter()
            .find(|it| Some(**it) != site_name)
            .map(|it| it.to_string());
        let Some(headline) = headline else {
            return Ok(best_declared.or(titles.first().map(|it| it.to_string())));
        };
        let text = self.text_of(headline)?;
        let shown = text
            .trim_end_matches(['¶', '\u{200b}', ' '])
            .trim_end_matches(" #");
        // A site may give all its pages one short title.
        let is_one_word_or_two = matches!(titles[..], [only] if only.split(' ').count() < 3)
            && declared[2].as_deref() == titles.first().copied();
        let is_confirmed = titles.iter().any(|title| share_in(shown, title) >= 50);
        let is_headline = (is_confirmed || is_one_word_or_two) && Some(shown) != site_name;
        Ok(best_declared
            .filter(|_| !is_headline)
            .or(Some(shown.to_owned())))
    }

    fn declared_author(&self, json_ld: &JsonLd, metas: &Metas) -> Result<Option<String>, Error> {
        let joined = |names: Vec<String>| {
            let mut names: Vec<_> = names.iter().filter_map(|it| person(&tidy(it)?)).collect();
            names.dedup();
            (!names.is_empty()).then(|| names.join(", "))
        };
        let in_metas = || {
            AUTHOR.iter().find_map(|name| {
                joined(
                    metas
                        .all(&[name])
                        .map(|it| given_name_first(name, it))
                        .collect(),
                )
            })
        };
        if let Some(names) = joined(json_ld.names("author")).or_else(in_metas) {
            return Ok(Some(names));
        }
        let Some(author) = self.item_property(self.all_elements(), "author") else {
            return Ok(None);
        };
        let name = self.item_property(author.descendants_it(), "name");
        Ok(joined(vec![self.item_value(name.unwrap_or(author))?]))
    }

    fn declared_date(
        &self,
        property: &str,
        json_ld: &JsonLd,
        in_metas: impl Iterator<Item = String>,
    ) -> Result<Option<String>, Error> {
        // Scholarly pages write the year first, with slashes.
        let read = |text: String| {
            first_date(&text).or_else(|| DateFormat::parse("%Y/%m/%d")?.first_date(&text))
        };
        if let Some(date) = json_ld.texts(property).chain(in_metas).find_map(read) {
            return Ok(Some(date));
        }
        let element = self.item_property(self.all_elements(), property);
        Ok(element
            .map(|it| self.item_value(it))
            .transpose()?
            .and_then(read))
    }

    /// The first element with this property of microdata, unless that is a comment's or a review's.
    fn item_property<'a>(
        &self,
        mut elements: impl Iterator<Item = NodeRef<'a>>,
        property: &str,
    ) -> Option<NodeRef<'a>> {
        let has_property = |it: &NodeRef| {
            attribute(it, "itemprop").is_some_and(|all| all.split(' ').any(|it| it == property))
        };
        let first = elements.find(has_property)?;
        let is_reply = |it: NodeRef| {
            attribute(&it, "itemtype")
                .is_some_and(|kind| kind.ends_with("Comment") || kind.ends_with("Review"))
        };
        (!first.ancestors_it(None).any(is_reply)).then_some(first)
    }

    fn item_value(&self, element: NodeRef) -> Result<String, Error> {
        match attribute(&element, "content").or_else(|| attribute(&element, "datetime")) {
            Some(value) => Ok(value.into()),
            None => self.text_of(element),
        }
    }

    fn canonical(&self) -> Option<String> {
        let is_canonical = |link: &NodeRef| {
            attribute(link, "rel").is_some_and(|it| it.trim().eq_ignore_ascii_case("canonical"))
        };
        let link = self.elements(local_name!("link")).find(is_canonical)?;
        tidy(&attribute(&link, "href")?)
    }

    fn web_address(&self, written: Option<String>) -> Result<Option<String>, Error> {
        let url = written.map(|it| self.resolve(&it)).transpose()?.flatten();
        Ok(url
            .filter(|url| matches!(url.scheme(), "http" | "https"))
            .map(String::from))
    }
}

impl Metas {
    /// In the order of `names`.
    fn all(&self, names: &[&str]) -> impl Iterator<Item = String> {
        let with_name = |name| self.0.iter().filter(move |(key, _)| key == name);
        names
            .iter()
            .flat_map(with_name)
            .map(|(_, content)| content.clone())
    }

    fn first(&self, names: &[&str]) -> Option<String> {
        self.all(names).find_map(|it| tidy(&it))
    }
}

/// With its white space collapsed, and `None` if that is all. Generators put `&amp;` into JSON-LD
/// and escape attributes twice, so character references are resolved.
fn tidy(text: &str) -> Option<String> {
    let unescaped = quick_xml::escape::unescape(text).unwrap_or(text.into());
    let words: Vec<_> = unescaped.split_whitespace().collect();
    (!words.is_empty()).then(|| words.join(" "))
}

/// Scholarly pages write "Lee, Ann", which would read as two authors.
fn given_name_first(meta: &str, name: String) -> String {
    match name.split_once(", ") {
        Some((family, given)) if meta == "citation_author" => format!("{given} {family}"),
        _ => name,
    }
}

/// A site's name stands last in a title, unless the page says that it is the first part.
fn without_site<'a>(title: &'a str, site_name: Option<&str>) -> &'a str {
    for separator in SEPARATORS {
        if let Some((first, rest)) = title.split_once(separator)
            && Some(first) == site_name
        {
            return rest;
        }
        if let Some((rest, last)) = title.rsplit_once(separator) {
            let is_site = site_name.is_some_and(|name| name.contains(last) || last.contains(name));
            if is_site || separator == " | " || (site_name.is_none() && last.len() < rest.len()) {
                return rest;
            }
        }
    }
    title
}

#[cfg(test)]
mod tests;
