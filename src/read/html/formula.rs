//! Formulas. MathML, KaTeX and MathJax each put one formula into a page two or three times: drawn,
//! as MathML for screen readers, and as TeX. This finds the one spelling to keep.

use super::page::{Edge, Error, Page, attribute, has_class, name_of, walk};
use dom_query::{NodeRef, local_name};

pub struct Formula {
    /// TeX if the page has that, or else MathML as a line of text. Empty for a copy of another.
    pub text: String,
    pub is_tex: bool,
    /// Whether it stands on a line of its own.
    pub is_display: bool,
}

impl Page {
    /// `None` unless the element is a formula, or the wrapper of one.
    pub(super) fn formula(&self, element: &NodeRef) -> Result<Option<Formula>, Error> {
        let math = match name_of(element) {
            Some(local_name!("math")) => Some(*element),
            Some(local_name!("script")) => return Ok(of_script(element)),
            Some(local_name!("span") | local_name!("div")) => match attribute(element, "class") {
                Some(class) if class.starts_with("MathJax") || class.starts_with("mjx-") => {
                    if stands_before_its_script(element) {
                        return Ok(Some(tex("", false)));
                    }
                    self.math_inside(element)?
                }
                Some(class) if has_class(&class, &["katex", "mwe-math-element"]) => {
                    self.math_inside(element)?
                }
                Some(class) if has_class(&class, &["math", "arithmatex"]) => {
                    return Ok(of_source(element));
                }
                _ => None,
            },
            Some(name) if &*name == "mjx-container" => self.math_inside(element)?,
            _ => None,
        };
        math.map(|math| self.of_mathml(math)).transpose()
    }

    fn math_inside<'a>(&self, wrapper: &NodeRef<'a>) -> Result<Option<NodeRef<'a>>, Error> {
        for node in wrapper.descendants_it() {
            self.step()?;
            if node.has_name("math") {
                return Ok(Some(node));
            }
        }
        Ok(None)
    }

    fn of_mathml(&self, math: NodeRef) -> Result<Formula, Error> {
        let is_display = attribute(&math, "display").is_some_and(|it| &*it == "block");
        let is_tex =
            |node: &NodeRef| attribute(node, "encoding").is_some_and(|it| it.ends_with("tex"));
        let annotation = math.descendants_it().find(is_tex).map(|it| it.text());
        if let Some(source) = annotation.or_else(|| attribute(&math, "alttext")) {
            return Ok(tex(&source, is_display));
        }
        let mut text = String::new();
        walk(math, |edge| {
            self.step()?;
            match edge {
                Edge::Enter(node) if node.is_text() => text += node.text().trim(),
                Edge::Enter(node)
                    if node.has_name("annotation") || node.has_name("annotation-xml") =>
                {
                    return Ok(false);
                }
                Edge::Enter(node) if node.is_element() => {
                    text += sign_before(&node);
                    text += if needs_brackets(&node) { "(" } else { "" };
                }
                Edge::Leave(node) if needs_brackets(&node) => text += ")",
                Edge::Enter(_) | Edge::Leave(_) => {}
            }
            Ok(true)
        })?;
        Ok(Formula {
            text,
            is_tex: false,
            is_display,
        })
    }
}

fn tex(source: &str, is_display: bool) -> Formula {
    let words: Vec<_> = source.split_whitespace().collect();
    Formula {
        text: words.join(" "),
        is_tex: true,
        is_display,
    }
}

/// MathJax 2 keeps the source in a script.
fn of_script(script: &NodeRef) -> Option<Formula> {
    let kind = attribute(script, "type").filter(|kind| kind.starts_with("math/tex"))?;
    Some(tex(&script.text(), kind.contains("display")))
}

/// MathJax 2 puts a preview and the drawn formula before the script.
fn stands_before_its_script(element: &NodeRef) -> bool {
    let following = std::iter::successors(
        element.next_element_sibling(),
        NodeRef::next_element_sibling,
    );
    following
        .take(2)
        .any(|it| it.has_name("script") && of_script(&it).is_some())
}

/// Sphinx and MkDocs serve the source between `\(` and `\)`, for a script to draw.
fn of_source(element: &NodeRef) -> Option<Formula> {
    let written = element.immediate_text();
    let between = |open, close| written.trim().strip_prefix(open)?.strip_suffix(close);
    let inline = between("\\(", "\\)").map(|source| tex(source, false));
    inline.or_else(|| between("\\[", "\\]").map(|source| tex(source, true)))
}

/// What a line of text needs to keep a MathML element apart from the one before it.
fn sign_before(element: &NodeRef) -> &'static str {
    if element.has_name("msqrt") {
        return "√";
    }
    let Some(previous) = element.prev_element_sibling() else {
        return "";
    };
    let is_third = previous.prev_element_sibling().is_some();
    match element.parent().and_then(|it| name_of(&it)).as_deref() {
        Some("msubsup" | "munderover") if is_third => "^",
        Some("msup" | "mover") => "^",
        Some("msub" | "munder" | "msubsup" | "munderover") => "_",
        Some("mfrac") => "/",
        Some("mtr") => ", ",
        Some("mtable") => "; ",
        _ => "",
    }
}

fn needs_brackets(element: &NodeRef) -> bool {
    let is_operand = || {
        let parent = element.parent().and_then(|it| name_of(&it));
        matches!(
            parent.as_deref(),
            Some("mfrac" | "msup" | "msub" | "msubsup")
        )
    };
    let has_parts = || {
        element
            .first_element_child()
            .and_then(|it| it.next_element_sibling())
            .is_some()
    };
    element.has_name("msqrt") || (has_parts() && is_operand())
}
