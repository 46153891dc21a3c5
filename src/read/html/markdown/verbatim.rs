//! Text that goes into the Markdown as it is: `<sup>`, `<sub>` and TeX. The library escapes all
//! text, so a numbered mark stands in the page for each such piece until the library is done.

use crate::read::html::formula::Formula;
use dom_query::NodeRef;

/// Unicode keeps this character for a program's own use.
const MARK: char = '\u{fdd0}';

#[derive(Default)]
pub struct Verbatim(Vec<String>);

impl Verbatim {
    /// Puts an element's own tags around what it holds.
    pub fn keep_tags(&mut self, element: &NodeRef, name: &str) {
        element.insert_before(&self.mark(element, format!("<{name}>")));
        element.insert_after(&self.mark(element, format!("</{name}>")));
    }

    /// The text node that stands for a formula.
    pub fn formula<'a>(&mut self, element: &NodeRef<'a>, formula: &Formula) -> NodeRef<'a> {
        if !formula.is_tex || formula.text.is_empty() {
            return element.tree.new_text(formula.text.as_str());
        }
        let fence = if formula.is_display { "$$" } else { "$" };
        let mut tex = inert(&formula.text);
        if element.ancestors_it(None).any(|it| it.has_name("table")) {
            tex = tex.replace("\\|", "\\Vert ").replace('|', "\\vert ");
        }
        self.mark(element, format!("{fence}{}{fence}", tex.trim_end()))
    }

    /// Each piece is used once, so a page that forges marks cannot multiply it.
    pub fn fill_in(mut self, markdown: &str) -> String {
        let mut filled = String::with_capacity(markdown.len());
        for part in markdown.split(MARK) {
            let number = part
                .strip_prefix('\u{fdd1}')
                .and_then(|it| it.parse::<usize>().ok());
            match number.and_then(|number| self.0.get_mut(number)) {
                Some(piece) => filled += &std::mem::take(piece),
                None => filled += part,
            }
        }
        filled
    }

    fn mark<'a>(&mut self, beside: &NodeRef<'a>, piece: String) -> NodeRef<'a> {
        let number = self.0.len();
        self.0.push(piece);
        beside
            .tree
            .new_text(format!("{MARK}\u{fdd1}{number}{MARK}"))
    }
}

/// The same TeX, with nothing that a reader of plain Markdown takes for a tag or a link.
fn inert(tex: &str) -> String {
    tex.replace('<', "\\lt ").replace("](", "] (")
}
