//! An element's text as a reader sees it.

use super::page::{Edge, Error, Page, attribute, name_of, walk};
use super::visibility::is_unseen;
use crate::rules::route;
use dom_query::{LocalName, NodeData, NodeRef, local_name};
use html5ever::ns;

impl Page {
    /// `None` if there is none, or it is empty.
    pub fn title(&self) -> Result<Option<String>, Error> {
        // An SVG picture may have a title of its own.
        let is_the_page_s = |title: &NodeRef| {
            title
                .qual_name_ref()
                .is_some_and(|name| name.ns != ns!(svg))
        };
        let title = self.elements(local_name!("title")).find(is_the_page_s);
        let text = title.map(|title| self.text_of(title)).transpose()?;
        Ok(text.filter(|text| !text.is_empty()))
    }

    /// What is hidden inside the element is left out. The element itself may be hidden.
    pub(super) fn text_of(&self, element: NodeRef) -> Result<String, Error> {
        if let Some(formula) = self.formula(&element)? {
            return Ok(formula.text);
        }
        let mut collapsed = CollapsedText::default();
        walk(element, |edge| {
            self.step()?;
            let (Edge::Enter(node) | Edge::Leave(node)) = &edge;
            collapsed.is_apart |= stands_apart(node);
            match edge {
                Edge::Enter(node) => self.enter(node, &mut collapsed),
                Edge::Leave(node) => {
                    collapsed.is_raised &= !node.has_name("sup");
                    Ok(false)
                }
            }
        })?;
        self.count_output(collapsed.text.len())?;
        Ok(collapsed.text)
    }

    /// Adds a node's own text, and says whether that of its children follows.
    fn enter(&self, node: NodeRef, collapsed: &mut CollapsedText) -> Result<bool, Error> {
        if !node.is_element() {
            with_text(&node, |text| collapsed.push(text));
            return Ok(false);
        }
        if let Some(formula) = self.formula(&node)? {
            collapsed.push(&formula.text);
            return Ok(false);
        }
        if is_unseen(&node) || self.is_footnote_mark(&node) {
            return Ok(false);
        }
        collapsed.is_raised |= node.has_name("sup");
        Ok(true)
    }

    /// A footnote's mark is a `sup` and a link within the page, one around the other.
    fn is_footnote_mark(&self, element: &NodeRef) -> bool {
        let stays_on_page = |link: NodeRef| {
            let href = attribute(&link, "href");
            href.is_some_and(|href| self.is_link_within_page(&href))
        };
        // A mark is small, and so this stays quick for any nesting.
        element.has_name("sup")
            && (element.descendants_it().take(8).any(stays_on_page)
                || element.ancestors_it(Some(2)).any(stays_on_page))
    }

    pub(super) fn is_link_within_page(&self, href: &str) -> bool {
        let Some((before, fragment)) = href.trim().split_once('#') else {
            return false;
        };
        let is_route = self.is_rendered && fragment.starts_with(['/', '!']);
        if is_route && route::in_fragment(fragment) != route::of(&self.url) {
            return false;
        }
        let own = &self.url[..url::Position::AfterQuery];
        own.strip_suffix(before).is_some_and(|rest| {
            before.is_empty() || rest.is_empty() || before.starts_with('/') || rest.ends_with('/')
        })
    }
}

/// Shows a text node's text to `read`, without copying it. Other nodes have none.
pub(super) fn with_text<T>(node: &NodeRef, read: impl FnOnce(&str) -> T) -> Option<T> {
    node.query(|node| match &node.data {
        NodeData::Text { contents } => Some(read(contents)),
        _ => None,
    })?
}

/// Each element of a feed, or of other XML, is a value of its own.
fn stands_apart(node: &NodeRef) -> bool {
    let name = node.qual_name_ref();
    name.is_some_and(|name| is_block(&name.local) || name.ns == ns!())
}

/// Whether a browser starts it on a line, or in a box, of its own.
pub(super) fn is_block(name: &LocalName) -> bool {
    matches!(
        *name,
        local_name!("address")
            | local_name!("article")
            | local_name!("aside")
            | local_name!("blockquote")
            | local_name!("body")
            | local_name!("br")
            | local_name!("caption")
            | local_name!("center")
            | local_name!("dd")
            | local_name!("details")
            | local_name!("dialog")
            | local_name!("div")
            | local_name!("dl")
            | local_name!("dt")
            | local_name!("fieldset")
            | local_name!("figcaption")
            | local_name!("figure")
            | local_name!("footer")
            | local_name!("form")
            | local_name!("h1")
            | local_name!("h2")
            | local_name!("h3")
            | local_name!("h4")
            | local_name!("h5")
            | local_name!("h6")
            | local_name!("header")
            | local_name!("hgroup")
            | local_name!("hr")
            | local_name!("legend")
            | local_name!("li")
            | local_name!("main")
            | local_name!("menu")
            | local_name!("nav")
            | local_name!("ol")
            | local_name!("optgroup")
            | local_name!("option")
            | local_name!("p")
            | local_name!("pre")
            | local_name!("section")
            | local_name!("summary")
            | local_name!("table")
            | local_name!("td")
            | local_name!("th")
            | local_name!("tr")
            | local_name!("ul")
    )
}

/// From 1 for `h1` to 6.
pub(super) fn heading_level(name: &LocalName) -> Option<u8> {
    match name.as_bytes() {
        [b'h', digit @ b'1'..=b'6'] => Some(digit - b'0'),
        _ => None,
    }
}

pub(super) fn is_heading(node: &NodeRef) -> bool {
    name_of(node).is_some_and(|name| heading_level(&name).is_some())
}

/// Text with its white space collapsed and trimmed.
#[derive(Default)]
struct CollapsedText {
    text: String,
    /// Whether the next word gets a space before it.
    is_apart: bool,
    /// Whether the next word starts a superscript.
    is_raised: bool,
}

impl CollapsedText {
    fn push(&mut self, text: &str) {
        for (index, word) in text.split(char::is_whitespace).enumerate() {
            self.is_apart |= index > 0;
            if word.is_empty() {
                continue;
            }
            if self.is_apart && !self.text.is_empty() {
                self.text.push(' ');
            }
            // Without a sign, 10 to the power of 6 would read as 106. `1st` needs none.
            let starts_number =
                word.starts_with(|c: char| c.is_ascii_digit() || "+-−–".contains(c));
            if self.is_raised && starts_number && !self.text.is_empty() {
                self.text.push('^');
            }
            (self.is_apart, self.is_raised) = (false, false);
            self.text += word;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_stand_apart_and_what_is_unseen_is_left_out() {
        let page = Page::example(
            "<svg><title>icon</title></svg><title> A\n shop </title>\
             <div>A&nbsp; <b>w</b>ok<script>x</script><br>b<i hidden>y</i><table><td>1<td>2</table>z</div>",
        );
        let block = page.elements(local_name!("div")).next().unwrap();
        assert_eq!(page.text_of(block).unwrap(), "A wok b 1 2 z");
        assert_eq!(page.title().unwrap().unwrap(), "A shop");
    }

    #[test]
    fn text_says_what_the_page_says() {
        for (html, expected) in [
            (
                "10<sup>6</sup> 2<sup>−1</sup> H<sub>2</sub>O 1<sup>st</sup>2 $39<sup>99</sup>",
                "10^6 2^−1 H2O 1st2 $39^99",
            ),
            (
                "7<sup><a href=#n>1</a></sup>, 8<a href=page?q=1#n><sup>2</sup></a>, 9<sup><a href=/b#n>3</a></sup>",
                "7, 8, 9^3",
            ),
            (
                "<i style='display:none'>0019</i>19<svg><title>coin</title></svg><dialog>Buy?</dialog>",
                "19",
            ),
            (
                "<span class=katex><math><mn>4</mn><annotation encoding=application/x-tex>2^2</annotation></math><b>22</b></span>",
                "2^2",
            ),
            (
                "<math><mfrac><msup><mi>x</mi><mn>2</mn></msup><mn>3</mn></mfrac></math>",
                "(x^2)/3",
            ),
            (
                "<span class=MathJax_Preview>a</span><span class=MathJax>a</span><script type=math/tex>a</script>",
                "a",
            ),
        ] {
            let page = Page::example(html);
            assert_eq!(page.text_of(page.root()).unwrap(), expected);
        }
    }
}
