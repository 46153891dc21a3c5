//! An element's text as a reader sees it.

use super::page::{Edge, Error, Page, attribute, name_of, walk};
use dom_query::{NodeData, NodeRef, local_name};

/// What a browser starts on a line, or in a box, of its own.
const BLOCKS: [&str; 45] = [
    "address",
    "article",
    "aside",
    "blockquote",
    "body",
    "br",
    "caption",
    "center",
    "dd",
    "details",
    "dialog",
    "div",
    "dl",
    "dt",
    "fieldset",
    "figcaption",
    "figure",
    "footer",
    "form",
    "h1",
    "h2",
    "h3",
    "h4",
    "h5",
    "h6",
    "header",
    "hgroup",
    "hr",
    "legend",
    "li",
    "main",
    "menu",
    "nav",
    "ol",
    "optgroup",
    "option",
    "p",
    "pre",
    "section",
    "summary",
    "table",
    "td",
    "th",
    "tr",
    "ul",
];

impl Page {
    /// `None` if there is none, or it is empty.
    pub fn title(&self) -> Result<Option<String>, Error> {
        // An SVG picture may have a title of its own.
        let is_the_page_s = |title: &NodeRef| {
            title
                .qual_name_ref()
                .is_some_and(|name| name.ns == html5ever::ns!(html))
        };
        let title = self.elements(local_name!("title")).find(is_the_page_s);
        let text = title.map(|title| self.text_of(title)).transpose()?;
        Ok(text.filter(|text| !text.is_empty()))
    }

    pub(super) fn text_of(&self, element: NodeRef) -> Result<String, Error> {
        let mut collapsed = CollapsedText::default();
        walk(element, |edge| {
            self.step()?;
            let (Edge::Enter(node) | Edge::Leave(node)) = &edge;
            if name_of(node).is_some_and(|name| is_block(&name)) {
                collapsed.is_apart = true;
            }
            let Edge::Enter(node) = edge else {
                return Ok(false);
            };
            node.query(|node| {
                if let NodeData::Text { contents } = &node.data {
                    collapsed.push(contents);
                }
            });
            Ok(!is_unseen(&node))
        })?;
        self.count_output(collapsed.text.len())?;
        Ok(collapsed.text)
    }
}

pub(super) fn is_block(name: &str) -> bool {
    BLOCKS.binary_search(&name).is_ok()
}

/// Whether nothing inside it is ever shown as text.
pub(super) fn is_unseen(node: &NodeRef) -> bool {
    let Some(name) = name_of(node) else {
        return false;
    };
    let holds_no_text = matches!(
        &*name,
        "script" | "style" | "template" | "noscript" | "head" | "iframe" | "noembed" | "noframes"
    );
    holds_no_text || attribute(node, "hidden").is_some()
}

/// Text with its white space collapsed and trimmed.
#[derive(Default)]
struct CollapsedText {
    text: String,
    /// Whether the next word gets a space before it.
    is_apart: bool,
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
            self.is_apart = false;
            self.text += word;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_stand_apart_and_what_is_unseen_is_left_out() {
        assert!(BLOCKS.is_sorted());
        let page = Page::example(
            "<svg><title>icon</title></svg><title> A\n shop </title>\
             <div>A&nbsp; <b>w</b>ok<script>x</script><br>b<i hidden>y</i><table><td>1<td>2</table>z</div>",
        );
        let block = page.elements(local_name!("div")).next().unwrap();
        assert_eq!(page.text_of(block).unwrap(), "A wok b 1 2 z");
        assert_eq!(page.title().unwrap().unwrap(), "A shop");
    }
}
