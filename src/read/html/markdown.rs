//! A page's main content as Markdown.

use super::Selector;
use super::page::{Edge, Error, Page, attribute, name_of, walk};
use super::text::{is_block, is_unseen};
use dom_query::{LocalName, NodeRef, local_name};

/// Left out when the whole body has to serve as the main content.
const PAGE_FRAME: [&str; 4] = ["nav", "header", "footer", "aside"];
/// The whole text of the links that documentation sites put beside each heading.
const PERMALINK_SIGNS: [&str; 5] = ["¶", "#", "§", "🔗", "\u{200b}"];
/// Wider spans are decoration, and would multiply a page's size.
const MAX_SPAN: usize = 64;

impl Page {
    /// `None` if `main` has no match. It takes the page, because it edits the document.
    pub fn into_markdown(self, main: Option<&Selector>) -> Result<Option<String>, Error> {
        self.remove_within(self.root(), is_unseen)?;
        self.forget_matches();
        let content = match main {
            Some(main) => self.select(self.root(), main, 1)?.pop(),
            None => self.main_content()?,
        };
        let Some(content) = content else {
            return Ok(None);
        };
        let elements: Vec<_> = content
            .descendants_it()
            .filter(NodeRef::is_element)
            .collect();
        for element in [content].iter().chain(&elements) {
            match name_of(element) {
                Some(local_name!("a")) => self.make_link_absolute(element)?,
                Some(local_name!("img")) => self.make_image_absolute(element)?,
                Some(local_name!("table")) => self.square_off(element)?,
                _ => {}
            }
        }
        // Only what is inside an element is written, and the content may itself be a heading.
        let wrapper = content.tree.new_element("div");
        content.remove_from_parent();
        wrapper.append_child(&content);
        self.count_indentation(wrapper)?;
        let markdown = wrapper.md(None);
        self.count_output(markdown.len())?;
        Ok(Some(markdown.into()))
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

    fn main_content(&self) -> Result<Option<NodeRef<'_>>, Error> {
        let is_main = |node: &NodeRef| {
            let role = attribute(node, "role").unwrap_or_default();
            name_of(node) == Some(local_name!("main")) || role.trim().eq_ignore_ascii_case("main")
        };
        if let Some(main) = self.root().descendants_it().find(is_main) {
            return Ok(Some(main));
        }
        let root = self.root();
        let remaining = |name: LocalName| {
            let nodes = root.descendants_it();
            nodes.filter(move |node| name_of(node).as_ref() == Some(&name))
        };
        let articles: Vec<_> = remaining(local_name!("article")).take(2).collect();
        if let [only] = articles[..] {
            return Ok(Some(only));
        }
        let Some(body) = remaining(local_name!("body")).next() else {
            return Ok(None);
        };
        self.remove_within(body, |node| {
            name_of(node).is_some_and(|name| PAGE_FRAME.contains(&&*name))
        })?;
        Ok(Some(body))
    }

    fn remove_within(
        &self,
        root: NodeRef,
        is_unwanted: impl Fn(&NodeRef) -> bool,
    ) -> Result<(), Error> {
        let mut unwanted = Vec::new();
        walk(root, |edge| {
            self.step()?;
            match edge {
                Edge::Enter(node) if is_unwanted(&node) => {
                    unwanted.push(node);
                    Ok(false)
                }
                Edge::Enter(_) | Edge::Leave(_) => Ok(true),
            }
        })?;
        unwanted.iter().for_each(NodeRef::remove_from_parent);
        Ok(())
    }

    /// A link that would run a script becomes plain text.
    fn make_link_absolute(&self, link: &NodeRef) -> Result<(), Error> {
        let Some(href) = attribute(link, "href") else {
            return Ok(());
        };
        if href.starts_with('#') && PERMALINK_SIGNS.contains(&self.text_of(*link)?.as_str()) {
            link.remove_from_parent();
            return Ok(());
        }
        match self.resolve(&href)? {
            Some(url) if !matches!(url.scheme(), "javascript" | "vbscript" | "data") => {
                link.set_attr("href", url.as_str())
            }
            _ => link.remove_attr("href"),
        }
        Ok(())
    }

    /// A picture that loads lazily has a stand-in as its `src`, or none.
    fn make_image_absolute(&self, image: &NodeRef) -> Result<(), Error> {
        let sources = ["src", "data-src", "srcset"];
        let written = sources.map(|name| attribute(image, name).unwrap_or_default());
        image.remove_attrs(&sources);
        let [source, lazy_source, set] = &written;
        let first_of_set = set.split_whitespace().next().unwrap_or_default();
        for written in [
            source.trim(),
            lazy_source.trim(),
            first_of_set.trim_end_matches(','),
        ] {
            if let Some(url) = self.resolve(written)?
                && !written.is_empty()
                && matches!(url.scheme(), "http" | "https")
            {
                image.set_attr("src", url.as_str());
                break;
            }
        }
        Ok(())
    }

    /// A GitHub table has no spans, and as many cells in each row as in its first. Empty cells fill
    /// the gaps, so that each value stays in its column.
    fn square_off(&self, table: &NodeRef) -> Result<(), Error> {
        let sections = table.element_children();
        let rows = sections
            .iter()
            .flat_map(NodeRef::element_children)
            .filter(|row| row.has_name("tr"));
        // For each column, how many further rows a cell above still covers.
        let mut covered: Vec<usize> = Vec::new();
        let mut widths = Vec::new();
        for row in rows {
            let mut column = 0;
            for cell in cells_of(&row) {
                while covered.get(column).is_some_and(|&rows| rows > 0) {
                    cell.insert_before(&self.empty_cell_like(&cell)?);
                    column += 1;
                }
                let end = column + span(&cell, "colspan");
                covered.resize(covered.len().max(end), 0);
                covered[column..end].fill(span(&cell, "rowspan"));
                for _ in column + 1..end {
                    cell.insert_after(&self.empty_cell_like(&cell)?);
                }
                column = end;
            }
            self.count_output(covered.len())?;
            covered
                .iter_mut()
                .for_each(|rows| *rows = rows.saturating_sub(1));
            widths.push((row, column));
        }
        for (row, width) in widths {
            let Some(last) = cells_of(&row).pop() else {
                row.remove_from_parent();
                continue;
            };
            for _ in width..covered.len() {
                row.append_child(&self.empty_cell_like(&last)?);
            }
        }
        Ok(())
    }

    fn empty_cell_like<'a>(&self, cell: &NodeRef<'a>) -> Result<NodeRef<'a>, Error> {
        self.step()?;
        self.count_output(size_of::<dom_query::TreeNode>())?;
        Ok(cell
            .tree
            .new_element(if cell.has_name("th") { "th" } else { "td" }))
    }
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

fn cells_of<'a>(row: &NodeRef<'a>) -> Vec<NodeRef<'a>> {
    let mut cells = row.element_children();
    cells.retain(|cell| cell.has_name("td") || cell.has_name("th"));
    cells
}

fn span(cell: &NodeRef, name: &str) -> usize {
    let written = attribute(cell, name).and_then(|span| span.trim().parse().ok());
    written.unwrap_or(1).clamp(1, MAX_SPAN)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn markdown(html: &str, main: Option<&str>) -> Option<String> {
        let main = main.map(|text| Selector::parse(text).unwrap());
        Page::example(html).into_markdown(main.as_ref()).unwrap()
    }

    #[test]
    fn the_main_content_is_chosen_in_order() {
        for (html, main, expected) in [
            (
                "<article>a</article><main hidden>b</main><div role=main>c<script>d</script></div>",
                None,
                Some("c"),
            ),
            (
                "<p>a<article>b<footer>c</footer></article>",
                None,
                Some("b\n\nc"),
            ),
            (
                "<nav>a</nav><article>b</article><article>c</article>",
                None,
                Some("b\n\nc"),
            ),
            ("<main>a</main><h2>b</h2>", Some("h2"), Some("## b")),
            ("<main>a</main>", Some("h2"), None),
        ] {
            assert_eq!(markdown(html, main).as_deref(), expected, "{html}");
        }
    }

    #[test]
    fn targets_are_absolute_and_text_stays_text() {
        let html = "<a href=b#c>link</a> <a href=javascript:go()>go</a> <img src=data:, data-src=/i.png alt=i>\
                    <p># a *b* &lt;script&gt; [c](d)";
        let text = markdown(html, None).unwrap();
        let (first, second) = text.split_once("\n\n").unwrap();
        assert_eq!(
            first,
            "[link](https://shop.example/dir/b#c) go ![i](https://shop.example/i.png)"
        );
        assert!(
            second.starts_with("\\# a \\*b\\* \\<script") && second.contains("\\[c"),
            "{second}"
        );
    }

    #[test]
    fn a_heading_s_permalink_is_left_out() {
        assert_eq!(markdown("<h1>a<a href=#a>¶</a></h1>", None).unwrap(), "# a");
    }

    #[test]
    fn each_value_of_a_table_with_spans_stays_in_its_column() {
        let html =
            "<table><tr><th colspan=2>a<th>b<tr><td rowspan=2>c<td>d<td>e<tr><td>f<tr></table>";
        let text = markdown(html, None).unwrap().replace(' ', "");
        let rows: Vec<_> = text.lines().filter(|line| !line.contains('-')).collect();
        assert_eq!(rows, ["|a||b|", "|c|d|e|", "||f||"]);
    }
}
