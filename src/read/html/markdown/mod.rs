//! A page's content as Markdown. dom_query writes it. Before that, the page is edited into what the
//! library can write without changing what the page says. Finding the content is left to `content`.

mod code;
mod table;
mod verbatim;

use super::Selector;
use super::page::{Edge, Error, Page, attribute, name_of, walk};
use super::text::{is_block, is_heading};
use super::visibility::is_never_seen;
use dom_query::{NodeRef, local_name};
use verbatim::Verbatim;

/// A link around a whole card has its heading among its first nodes.
const MAX_CARD_NODES: usize = 100;

impl Page {
    /// Of the first match of `main`, or else of the main content. `None` if `main` has no match. It
    /// takes the page, because it edits the document.
    pub fn into_markdown(self, main: Option<&Selector>) -> Result<Option<String>, Error> {
        self.show_withheld_content()?;
        let content = match main {
            Some(main) => self.first_shown_match(main)?,
            None => self.main_content()?.map(|outline| {
                outline
                    .dropped()
                    .for_each(|element| element.remove_from_parent());
                outline.parts[0].node
            }),
        };
        let Some(content) = content else {
            return Ok(None);
        };
        // Only what is inside an element is written, and the content may itself be a heading.
        let wrapper = content.tree.new_element("div");
        wrapper.append_child(&content);
        let mut verbatim = Verbatim::default();
        self.keep_what_is_shown(wrapper, &mut verbatim)?;
        self.flatten_all_code(wrapper)?;
        self.rewrite_elements(wrapper, &mut verbatim)?;
        self.count_indentation(wrapper)?;
        let markdown = verbatim.fill_in(&wrapper.md(None));
        self.count_output(markdown.len())?;
        Ok(Some(markdown))
    }

    fn first_shown_match(&self, main: &Selector) -> Result<Option<NodeRef<'_>>, Error> {
        for element in self.select(self.root(), main, usize::MAX)? {
            self.check()?;
            if !is_never_seen(&element) && !element.ancestors_it(None).any(|it| is_never_seen(&it))
            {
                return Ok(Some(element));
            }
        }
        Ok(None)
    }

    /// Removes what is hidden, and leaves one spelling of each formula.
    fn keep_what_is_shown(&self, content: NodeRef, verbatim: &mut Verbatim) -> Result<(), Error> {
        let mut formulas = Vec::new();
        let mut hidden = Vec::new();
        walk(content, |edge| {
            self.step()?;
            let Edge::Enter(node) = edge else {
                return Ok(false);
            };
            match self.formula(&node)? {
                Some(formula) => formulas.push((node, formula)),
                None if is_never_seen(&node) => hidden.push(node),
                None => return Ok(true),
            }
            Ok(false)
        })?;
        hidden.iter().for_each(NodeRef::remove_from_parent);
        for (element, formula) in formulas {
            let line = content
                .tree
                .new_element(if formula.is_display { "div" } else { "span" });
            line.append_child(&verbatim.formula(&element, &formula));
            element.replace_with(&line);
        }
        Ok(())
    }

    fn flatten_all_code(&self, content: NodeRef) -> Result<(), Error> {
        let mut blocks = Vec::new();
        let mut numbers = Vec::new();
        walk(content, |edge| {
            self.step()?;
            let Edge::Enter(node) = edge else {
                return Ok(false);
            };
            match name_of(&node) {
                Some(local_name!("pre")) => blocks.push(node),
                Some(local_name!("code")) if code::has_lines(&node) => blocks.push(node),
                Some(local_name!("table")) if code::is_numbered_code(&node) => {
                    let first_cell = node.descendants_it().find(|it| it.has_name("td"));
                    numbers.extend(first_cell);
                    blocks.push(node);
                }
                Some(local_name!("div"))
                    if is_beside_code(&node) && code::is_line_number(&node) =>
                {
                    numbers.push(node)
                }
                _ => return Ok(true),
            }
            Ok(false)
        })?;
        numbers.iter().for_each(NodeRef::remove_from_parent);
        blocks.iter().try_for_each(|block| self.flatten_code(block))
    }

    fn rewrite_elements(&self, content: NodeRef, verbatim: &mut Verbatim) -> Result<(), Error> {
        let elements: Vec<_> = content
            .descendants_it()
            .filter(NodeRef::is_element)
            .collect();
        for element in &elements {
            self.step()?;
            let Some(name) = name_of(element) else {
                continue;
            };
            match name {
                local_name!("a") => self.rewrite_link(element)?,
                local_name!("img") => self.rewrite_picture(element)?,
                local_name!("table") => self.rewrite_table(element)?,
                local_name!("ul") | local_name!("ol") => rewrite_list(element),
                local_name!("sup") | local_name!("sub") => {
                    self.rewrite_script(element, &name, verbatim)?
                }
                // The library would run these blocks into the text around them.
                local_name!("form")
                | local_name!("fieldset")
                | local_name!("center")
                | local_name!("dialog") => element.rename("div"),
                local_name!("button") | local_name!("label") => {
                    element.insert_after(&element.tree.new_text(" "));
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn rewrite_link(&self, link: &NodeRef) -> Result<(), Error> {
        let Some(href) = attribute(link, "href") else {
            return Ok(());
        };
        let heading = link.descendants_it().take(MAX_CARD_NODES).find(is_heading);
        if href.starts_with('#') {
            // Documentation sites put a link such as "¶" beside each heading.
            if !self.text_of(*link)?.contains(char::is_alphanumeric) && !holds_picture(link) {
                link.remove_from_parent();
                return Ok(());
            }
            if heading.is_some() || link.parent().is_some_and(|it| is_heading(&it)) {
                link.remove_attr("href");
                return Ok(());
            }
        }
        link.remove_attr("href");
        // A link that would run a script becomes plain text.
        let url = self.resolve(&href)?;
        let Some(url) =
            url.filter(|url| !matches!(url.scheme(), "javascript" | "vbscript" | "data"))
        else {
            return Ok(());
        };
        // In Markdown a heading can hold a link, but a link cannot hold a heading.
        let Some(heading) = heading else {
            link.set_attr("href", url.as_str());
            return Ok(());
        };
        let inner = link.tree.new_element("a");
        inner.set_attr("href", url.as_str());
        link.tree.reparent_children_of(&heading.id, Some(inner.id));
        heading.append_child(&inner);
        Ok(())
    }

    fn rewrite_picture(&self, image: &NodeRef) -> Result<(), Error> {
        let is_counter =
            attribute(image, "width").is_some_and(|width| matches!(&*width, "0" | "1"));
        match self.picture_url(image)?.filter(|_| !is_counter) {
            Some(url) => {
                image.retain_attrs(&["alt", "title"]);
                image.set_attr("src", url.as_str());
            }
            None => image.remove_from_parent(),
        }
        Ok(())
    }

    /// Outer tables come first, so one that is still around this table holds data.
    fn rewrite_table(&self, table: &NodeRef) -> Result<(), Error> {
        if table.ancestors_it(None).any(|it| it.has_name("table")) {
            table::unravel(table);
            return Ok(());
        }
        self.square_off(table)
    }

    /// Without its tags, `10<sup>6</sup>` would read as 106. A sign such as ® needs none.
    fn rewrite_script(
        &self,
        script: &NodeRef,
        name: &str,
        verbatim: &mut Verbatim,
    ) -> Result<(), Error> {
        let text = self.text_of(*script)?;
        if text.contains(|c: char| c.is_alphanumeric() || "+-−".contains(c)) {
            verbatim.keep_tags(script, name);
        }
        Ok(())
    }

    /// Each line inside a list or a quotation is indented by all those around it, which can make a page
    /// thousands of times larger. The library cannot be stopped midway, so this is counted beforehand.
    fn count_indentation(&self, content: NodeRef) -> Result<(), Error> {
        let mut indent = 0;
        walk(content, |edge| {
            self.step()?;
            match edge {
                Edge::Enter(node) => {
                    indent += indent_of(&node);
                    self.count_output(indent * most_lines_of(&node))?;
                }
                Edge::Leave(node) => indent -= indent_of(&node),
            }
            Ok(true)
        })
    }
}

fn rewrite_list(list: &NodeRef) {
    // Editors write an inner list after its item, where the library would not indent it.
    if let Some(item) = list.prev_element_sibling().filter(|it| it.has_name("li")) {
        item.append_child(list);
    }
    if list.has_attr("reversed") {
        count_down(list);
    }
}

/// The library only counts up, which would turn a ranking around.
fn count_down(list: &NodeRef) {
    let number_in = |element: &NodeRef, name| attribute(element, name)?.trim().parse().ok();
    let mut items = list.element_children();
    items.retain(|item| item.has_name("li"));
    let mut number = number_in(list, "start").unwrap_or(items.len());
    for item in items {
        number = number_in(&item, "value").unwrap_or(number);
        item.set_attr("value", &number.to_string());
        number = number.saturating_sub(1);
    }
}

fn is_beside_code(element: &NodeRef) -> bool {
    let neighbours = [
        element.prev_element_sibling(),
        element.next_element_sibling(),
    ];
    neighbours.iter().flatten().any(|it| it.has_name("pre"))
}

fn holds_picture(link: &NodeRef) -> bool {
    link.children_it(false).any(|it| it.has_name("img"))
}

/// The most that an element indents its lines. A list's number has up to nine digits.
fn indent_of(node: &NodeRef) -> usize {
    match name_of(node) {
        Some(local_name!("ol")) => "999999999. ".len(),
        Some(local_name!("li") | local_name!("dd") | local_name!("blockquote")) => 4,
        _ => 0,
    }
}

/// A block or a `<br>` starts a line. Code keeps its line breaks, and other text does not.
fn most_lines_of(node: &NodeRef) -> usize {
    match name_of(node) {
        Some(local_name!("pre")) => 2 + node.text().matches(['\n', '\r']).count(),
        Some(name) => usize::from(is_block(&name)),
        None => 0,
    }
}

#[cfg(test)]
mod tests;
