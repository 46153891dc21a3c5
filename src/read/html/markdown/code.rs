//! Makes each code block one plain `pre`: the code alone, line by line, with its language.
//! Highlighters wrap each line and token in elements, and add line numbers and buttons.

use crate::read::html::page::{Edge, Error, Page, attribute, has_class, name_of, walk};
use crate::read::html::text::is_block;
use dom_query::{NodeRef, local_name};

const LINE_CLASSES: [&str; 6] = [
    "line",
    "code-line",
    "token-line",
    "ec-line",
    "cm-line",
    "giallo-l",
];
const NUMBER_CLASSES: [&str; 4] = ["ln", "lnt", "gutter", "blob-num"];
/// A class that starts so goes on with the language.
const LANGUAGE_PREFIXES: [&str; 4] = ["language-", "lang-", "highlight-source-", "highlight-"];
const NO_LANGUAGES: [&str; 4] = ["default", "none", "wrapper", "container"];

/// Code whose lines end at a line feed, a `br` or an element's end, or at several of them at once.
#[derive(Default)]
struct Lines {
    text: String,
    /// An element has ended the line, and no line feed has followed yet.
    is_break_owed: bool,
    /// The length of `text` when the last line element began.
    line_start: usize,
}

impl Page {
    /// Replaces what is inside `block` with its code, and makes it a `pre`.
    pub(super) fn flatten_code(&self, block: &NodeRef) -> Result<(), Error> {
        let mut lines = Lines::default();
        walk(*block, |edge| {
            self.step()?;
            match edge {
                Edge::Enter(node) if node.has_name("button") || is_line_number(&node) => {
                    return Ok(false);
                }
                Edge::Enter(node) if node.has_name("br") => lines.push("\n"),
                Edge::Enter(node) if node.has_name("sup") => lines.push("^"),
                Edge::Enter(node) if node.is_text() && !is_between_cells(&node) => {
                    lines.push(&node.text())
                }
                Edge::Enter(node) if is_line(&node) => lines.begin_line(),
                Edge::Leave(node) if is_line(&node) => lines.end_line(),
                Edge::Enter(_) | Edge::Leave(_) => {}
            }
            Ok(true)
        })?;
        let language = language_of(block);
        block.rename("pre");
        block.remove_all_attrs();
        if let Some(language) = language {
            block.set_attr("data-lang", &language);
        }
        block.remove_children();
        // Highlighters that write no `pre` indent with no-break spaces.
        let code = lines.text.replace('\u{a0}', " ");
        block.append_child(&block.tree.new_text(code));
        Ok(())
    }
}

impl Lines {
    fn push(&mut self, text: &str) {
        if self.is_break_owed && !text.starts_with('\n') {
            self.text.push('\n');
        }
        self.is_break_owed = false;
        self.text += text;
    }

    fn begin_line(&mut self) {
        if self.is_break_owed || !(self.text.is_empty() || self.text.ends_with('\n')) {
            self.push("\n");
        }
        self.line_start = self.text.len();
    }

    fn end_line(&mut self) {
        let is_empty_line = self.text.len() == self.line_start && !self.text.is_empty();
        self.is_break_owed = is_empty_line || !self.text.ends_with('\n') && !self.text.is_empty();
    }
}

/// Whether it is a `code` that has lines of its own, although it stands in no `pre`.
pub fn has_lines(code: &NodeRef) -> bool {
    let mut children = code.children_it(false);
    children.any(|child| child.has_name("br") || is_line(&child))
}

/// Whether a table only puts line numbers beside code.
pub fn is_numbered_code(table: &NodeRef) -> bool {
    let mut cells = table
        .descendants_it()
        .take(10)
        .filter(|it| it.has_name("td"));
    let Some(first) = cells.next() else {
        return false;
    };
    let holds_code = |cell: NodeRef| cell.descendants_it().take(10).any(|it| it.has_name("pre"));
    let are_both_code = holds_code(first) && first.next_element_sibling().is_some_and(holds_code);
    is_line_number(&first) || (are_both_code && has_only_digits(&first))
}

/// Whether it is named as a line number or a column of them, and holds nothing else. Some
/// highlighters give the code itself such a name.
pub fn is_line_number(node: &NodeRef) -> bool {
    let class = attribute(node, "class").map(|it| str::to_ascii_lowercase(&it));
    let is_named = class.is_some_and(|class| {
        let parts = [
            "lineno",
            "linenumber",
            "line-number",
            "line_number",
            "ln-numbers",
            "-gutter",
        ];
        has_class(&class, &NUMBER_CLASSES) || parts.iter().any(|part| class.contains(part))
    });
    let cannot_be_copied = || {
        attribute(node, "style").is_some_and(|it| it.replace(' ', "").contains("user-select:none"))
    };
    (is_named || cannot_be_copied()) && !node.has_name("pre") && has_only_digits(node)
}

fn has_only_digits(element: &NodeRef) -> bool {
    let mut texts = element.descendants_it().filter(NodeRef::is_text);
    texts.all(|it| {
        it.text()
            .chars()
            .all(|c| c.is_ascii_digit() || c.is_whitespace())
    })
}

fn is_line(node: &NodeRef) -> bool {
    match name_of(node) {
        None | Some(local_name!("br") | local_name!("td")) => false,
        Some(name) => {
            is_block(&name)
                || node.has_attr("data-line")
                || attribute(node, "class").is_some_and(|class| has_class(&class, &LINE_CLASSES))
        }
    }
}

/// Whether a text is only the layout of a table's markup.
fn is_between_cells(text: &NodeRef) -> bool {
    let parent = text.parent().and_then(|it| name_of(&it));
    let is_beside_block =
        |it: Option<NodeRef>| it.is_some_and(|it| it.has_name("div") || it.has_name("pre"));
    match parent.as_deref() {
        Some("table" | "tbody" | "tr") => true,
        Some("td")
            if is_beside_block(text.next_sibling()) || is_beside_block(text.prev_sibling()) =>
        {
            text.text().trim().is_empty()
        }
        _ => false,
    }
}

/// It may be named on the block, on a wrapper close around it, or on the `code` inside.
fn language_of(block: &NodeRef) -> Option<String> {
    let inside = block
        .descendants_it()
        .filter(|it| it.has_name("code") || it.has_name("pre"));
    let elements = inside
        .take(4)
        .chain([*block])
        .chain(block.ancestors_it(Some(3)));
    elements
        .filter_map(|it| language_named_on(&it))
        .find(|it| !NO_LANGUAGES.contains(&it.as_str()))
}

fn language_named_on(element: &NodeRef) -> Option<String> {
    if let Some(language) =
        attribute(element, "data-lang").or_else(|| attribute(element, "data-language"))
    {
        return Some(language.into());
    }
    let classes = attribute(element, "class")?;
    let named = |class: &str| {
        LANGUAGE_PREFIXES
            .iter()
            .find_map(|prefix| class.strip_prefix(prefix))
            .map(str::to_owned)
    };
    classes.split_ascii_whitespace().find_map(named)
}
