//! A parsed document, and the limits on all that is done with it.

use super::selector::{SCOPE_MARK, Selector};
use super::sink::Sink;
use super::{parser, streamed, xml};
use crate::base::cancel::Cancel;
use crate::base::{ErrorName, Failure, Halt, ItemError, MB};
use crate::read::{Document, MAX_COLUMNS, Syntax};
use crate::sys;
use dom_query::{Document as Dom, LocalName, NodeId, NodeRef, local_name};
use encoding_rs::{Encoding, UTF_8};
use html5ever::ns;
use html5ever::tendril::StrTendril;
use selectors::context::SelectorCaches;
use std::borrow::Cow;
use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::fmt;
use std::time::{Duration, Instant};
use url::Url;

/// The parser's time for a tag grows with the depth, and `:has` recurses.
const MAX_DEPTH: usize = 2000;
const MAX_NODES: usize = 1_000_000;
/// Of the processor, so that a busy machine or a laptop's closed lid is not blamed on the page.
const MAX_TIME: Duration = Duration::from_secs(10);
/// Of links, rows and Markdown together. Nested rows or a long base URL multiply a page's size.
const MAX_OUTPUT_BYTES: usize = 64 * MB;
const STEPS_BETWEEN_CHECKS: u32 = 256;

pub struct Page {
    dom: Dom,
    /// Every element as it was parsed, in document order. A search by name is far quicker here.
    index: Vec<(LocalName, NodeId)>,
    /// For each control, the form that was open when it was parsed.
    pub(super) form_owners: HashMap<NodeId, NodeId>,
    pub(super) url: Url,
    pub(super) refresh_header: Option<String>,
    /// Whether a browser has drawn it. Only then are its routes pages of their own.
    pub(super) is_rendered: bool,
    /// What relative URLs start from.
    base: Url,
    /// Browsers write queries and forms in the document's own encoding.
    pub(super) encoding: &'static Encoding,
    limits: Limits,
    /// What the selector engine has learned of the page, such as each row's place among its siblings.
    /// Without it, `:nth-child` would count all the rows above for each row.
    caches: RefCell<SelectorCaches>,
}

/// Why a page cannot be read. All but the first two name a limit.
#[derive(Debug)]
pub enum Error {
    Halt(Halt),
    /// It is not well-formed after so many bytes.
    BrokenXml(u64),
    TooDeep,
    TooManyNodes,
    TooWide,
    TooSlow,
    TooMuchOutput,
}

/// Counts the time and the output that a page has cost so far.
struct Limits {
    cancel: Cancel,
    began: Instant,
    /// The processor time that this thread had used by then.
    began_at_cpu_time: Duration,
    steps: Cell<u32>,
    output_bytes: Cell<usize>,
}

#[derive(Clone, Copy)]
enum Dialect {
    Html,
    HtmlWithoutScripts,
    Xhtml,
    Xml,
}

/// A step of [`walk`].
pub(super) enum Edge<'a> {
    Enter(NodeRef<'a>),
    Leave(NodeRef<'a>),
}

impl Page {
    pub fn of(document: &Document, cancel: &Cancel) -> Result<Page, Error> {
        let text = document.shown.as_ref().unwrap_or(&document.text);
        let (url, is_rendered) = (&document.url, document.shown.is_some());
        let page = match document.syntax {
            _ if is_rendered => Page::parse_as(text, url, Dialect::Xhtml, cancel)?,
            Syntax::Xml => Page::parse_as(text, url, Dialect::Xml, cancel)?,
            // Much that is served as XHTML is not well-formed, and was only ever read as HTML.
            Syntax::Xhtml => match Page::parse_as(text, url, Dialect::Xhtml, cancel) {
                Err(Error::BrokenXml(_)) => Page::parse(text, url, cancel)?,
                parsed => parsed?,
            },
            _ => Page::parse(text, url, cancel)?,
        };
        let refresh_header = document.header_values("refresh").next().map(str::to_owned);
        Ok(Page {
            refresh_header,
            is_rendered,
            ..page.decoded_from(document.encoding)
        })
    }

    /// Parses as a browser does, broken markup included. A page that has its content only in
    /// `noscript` is parsed as a browser without scripts does.
    pub fn parse(text: &str, url: &Url, cancel: &Cancel) -> Result<Page, Error> {
        let page = Page::parse_as(text, url, Dialect::Html, cancel)?;
        if !page.may_have_content_in_noscript()? {
            return Ok(page);
        }
        let without_scripts = Page::parse_as(text, url, Dialect::HtmlWithoutScripts, cancel)?;
        match without_scripts.show_noscript()? {
            true => Ok(without_scripts),
            false => Ok(page),
        }
    }

    fn parse_as(text: &str, url: &Url, dialect: Dialect, cancel: &Cancel) -> Result<Page, Error> {
        let limits = Limits {
            cancel: cancel.clone(),
            began: Instant::now(),
            began_at_cpu_time: sys::thread_cpu_time(),
            steps: Cell::new(0),
            output_bytes: Cell::new(0),
        };
        let check = &|dom: &Dom| check_growing(dom, &limits);
        let without_forms = |dom| Sink {
            dom,
            ..Sink::default()
        };
        let Sink { dom, form_owners } = match dialect {
            Dialect::Html => parser::parse(text, true, check)?,
            Dialect::HtmlWithoutScripts => parser::parse(text, false, check)?,
            Dialect::Xhtml => without_forms(xml::parse(text, &ns!(html), check)?),
            Dialect::Xml => without_forms(xml::parse(text, &ns!(), check)?),
        };
        let mut page = Page {
            index: index_of(dom.root())?,
            dom,
            form_owners: form_owners.into_inner(),
            url: url.clone(),
            refresh_header: None,
            is_rendered: false,
            base: url.clone(),
            encoding: UTF_8,
            limits,
            caches: RefCell::default(),
        };
        let is_streamed = page
            .elements(local_name!("template"))
            .any(|it| it.has_attr("id"));
        if is_streamed && streamed::move_into_place(page.all_elements()) {
            page.index = index_of(page.root())?;
        }
        let written_base = page
            .elements(local_name!("base"))
            .find_map(|base| attribute(&base, "href"));
        if let Some(base) = written_base.and_then(|href| url.join(&href).ok())
            && !base.cannot_be_a_base()
        {
            page.base = base;
        }
        Ok(page)
    }

    /// Says which encoding the text was decoded from.
    pub fn decoded_from(self, encoding: &'static Encoding) -> Page {
        Page {
            encoding: encoding.output_encoding(),
            ..self
        }
    }

    pub fn has(&self, selector: &Selector) -> Result<bool, Error> {
        Ok(!self.select(self.root(), selector, 1)?.is_empty())
    }

    pub(super) fn root(&self) -> NodeRef<'_> {
        self.dom.root()
    }

    /// In document order, as they were parsed: those that were removed since are among them.
    pub(super) fn elements(&self, name: LocalName) -> impl Iterator<Item = NodeRef<'_>> {
        self.elements_among([name])
    }

    pub(super) fn all_elements(&self) -> impl Iterator<Item = NodeRef<'_>> {
        self.index
            .iter()
            .map(|(_, id)| self.dom.tree.get_unchecked(id))
    }

    /// As [`Page::elements`], for several names.
    pub(super) fn elements_among<const N: usize>(
        &self,
        names: [LocalName; N],
    ) -> impl Iterator<Item = NodeRef<'_>> {
        let entries = self.index.iter();
        let named = entries.filter(move |(name, _)| names.contains(name));
        named.map(|(_, id)| self.dom.tree.get_unchecked(id))
    }

    /// The first `most` matches inside `within`. A selector with `:scope` may also match that itself.
    pub(super) fn select<'a>(
        &self,
        within: NodeRef<'a>,
        selector: &Selector,
        most: usize,
    ) -> Result<Vec<NodeRef<'a>>, Error> {
        // The iterator borrows the tree, so it must not begin before the scope has been marked.
        let descendants = std::iter::once(&within).flat_map(NodeRef::descendants_it);
        let itself = selector.uses_scope.then_some(within);
        let elements = itself
            .into_iter()
            .chain(descendants)
            .filter(NodeRef::is_element);
        self.select_among(within, elements, selector, most)
    }

    /// The first `most` matches among `candidates`, which are inside `within`.
    pub(super) fn select_among<'a>(
        &self,
        within: NodeRef<'a>,
        candidates: impl Iterator<Item = NodeRef<'a>>,
        selector: &Selector,
        most: usize,
    ) -> Result<Vec<NodeRef<'a>>, Error> {
        // Where the whole page is searched, the scope is its outermost element.
        let scope = if within.is_element() {
            Some(within)
        } else {
            within.first_element_child()
        };
        let scope = scope.filter(|_| selector.uses_scope);
        if let Some(scope) = scope {
            scope.set_attr(SCOPE_MARK, "");
        }
        let mut found = Vec::new();
        let (mut shared, mut fresh) = (self.caches.borrow_mut(), SelectorCaches::default());
        let caches = if selector.may_share_caches {
            &mut *shared
        } else {
            &mut fresh
        };
        for element in candidates {
            self.step()?;
            if selector.matcher.match_element_with_caches(&element, caches) {
                found.push(element);
            }
            if found.len() == most {
                break;
            }
        }
        if let Some(scope) = scope {
            scope.remove_attr(SCOPE_MARK);
        }
        Ok(found)
    }

    /// `None` for what is no URL.
    pub(super) fn resolve(&self, written: &str) -> Result<Option<Url>, Error> {
        self.step()?;
        self.count_output(self.base.as_str().len() + written.len())?;
        let encoding = self.encoding;
        let encode: &dyn Fn(&str) -> Cow<[u8]> = &|query| encoding.encode(query).0;
        let options = Url::options().base_url(Some(&self.base));
        Ok(options
            .encoding_override((encoding != UTF_8).then_some(encode))
            .parse(written)
            .ok())
    }

    /// Before a large piece of work.
    pub(super) fn check(&self) -> Result<(), Error> {
        self.limits.check()
    }

    /// Counts a small piece of work.
    pub(super) fn step(&self) -> Result<(), Error> {
        let steps = self.limits.steps.get().wrapping_add(1);
        self.limits.steps.set(steps);
        if steps.is_multiple_of(STEPS_BETWEEN_CHECKS) {
            self.limits.check()
        } else {
            Ok(())
        }
    }

    /// Counts text that is made of the page.
    pub(super) fn count_output(&self, bytes: usize) -> Result<(), Error> {
        let total = self.limits.output_bytes.get() + bytes;
        self.limits.output_bytes.set(total);
        if total > MAX_OUTPUT_BYTES {
            Err(Error::TooMuchOutput)
        } else {
            Ok(())
        }
    }
}

fn check_growing(dom: &Dom, limits: &Limits) -> Result<(), Error> {
    limits.check()?;
    if dom.tree.len() > MAX_NODES {
        return Err(Error::TooManyNodes);
    }
    let open_elements = std::iter::successors(Some(dom.root()), NodeRef::last_child);
    if open_elements.count() > MAX_DEPTH {
        return Err(Error::TooDeep);
    }
    Ok(())
}

/// Also checks the depth: nesting that began and ended between two checks, or before a table, has
/// not been seen yet.
fn index_of(root: NodeRef) -> Result<Vec<(LocalName, NodeId)>, Error> {
    let mut index = Vec::new();
    let mut depth = 0;
    walk(root, |edge| {
        match edge {
            Edge::Enter(_) if depth == MAX_DEPTH => return Err(Error::TooDeep),
            Edge::Enter(node) => {
                depth += 1;
                index.extend(name_of(&node).map(|name| (name, node.id)));
            }
            Edge::Leave(_) => depth -= 1,
        }
        Ok(true)
    })?;
    Ok(index)
}

/// Visits all that is inside `root`, without recursing. A node is entered only if `visit` says so.
pub(super) fn walk<'a>(
    root: NodeRef<'a>,
    mut visit: impl FnMut(Edge<'a>) -> Result<bool, Error>,
) -> Result<(), Error> {
    let mut next = root.first_child();
    while let Some(mut node) = next {
        next = if visit(Edge::Enter(node))? {
            node.first_child()
        } else {
            None
        };
        while next.is_none() {
            visit(Edge::Leave(node))?;
            next = node.next_sibling();
            if next.is_none() {
                match node.parent() {
                    Some(parent) if parent.id != root.id => node = parent,
                    _ => break,
                }
            }
        }
    }
    Ok(())
}

/// `None` for what is no element.
pub(super) fn name_of(node: &NodeRef) -> Option<LocalName> {
    node.qual_name_ref().map(|name| name.local.clone())
}

/// The name may be in any letter case.
pub(super) fn attribute(node: &NodeRef, name: &str) -> Option<StrTendril> {
    let element = node.element_ref()?;
    let found = element
        .attrs
        .iter()
        .find(|attribute| (*attribute.name.local).eq_ignore_ascii_case(name));
    found.map(|attribute| attribute.value.clone())
}

/// Whether the value of a `class` attribute has one of these names.
pub(super) fn has_class(classes: &str, names: &[&str]) -> bool {
    classes
        .split_ascii_whitespace()
        .any(|class| names.contains(&class))
}

impl Limits {
    fn check(&self) -> Result<(), Error> {
        self.cancel
            .check()
            .map_err(|stop| Error::Halt(stop.into()))?;
        // The clock is far cheaper to ask, and no thread uses more time than has passed.
        if self.began.elapsed() > MAX_TIME
            && sys::thread_cpu_time() > self.began_at_cpu_time + MAX_TIME
        {
            Err(Error::TooSlow)
        } else {
            Ok(())
        }
    }
}

impl From<Error> for ItemError {
    fn from(error: Error) -> ItemError {
        match error {
            Error::Halt(halt) => ItemError::Halt(halt),
            limit => {
                let detail = format!("The page was not read: {limit}.");
                ItemError::Failed(Failure::new(ErrorName::TooLarge, detail))
            }
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Error::Halt(halt) => halt.fmt(f),
            Error::BrokenXml(at) => write!(f, "its XML is not well-formed after byte {at}"),
            Error::TooDeep => write!(f, "its elements nest more than {MAX_DEPTH} deep"),
            Error::TooManyNodes => write!(f, "it has more than {MAX_NODES} elements and texts"),
            Error::TooWide => write!(f, "a table of it has more than {MAX_COLUMNS} columns"),
            Error::TooSlow => write!(f, "it takes more than {} seconds", MAX_TIME.as_secs()),
            Error::TooMuchOutput => {
                write!(
                    f,
                    "its links, rows and Markdown come to more than {} MB",
                    MAX_OUTPUT_BYTES / MB
                )
            }
        }
    }
}

#[cfg(test)]
impl Page {
    pub fn example(html: &str) -> Page {
        let url = "https://shop.example/dir/page?q=1".parse().unwrap();
        Page::parse(html, &url, &Cancel::default()).unwrap()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::cancel::Stop;

    fn parse(html: &str, cancel: &Cancel) -> Option<Error> {
        Page::parse(html, &"http://a.example/".parse().unwrap(), cancel).err()
    }

    #[test]
    fn nesting_has_a_limit_wherever_it_stands() {
        let spans = |count| "<span>".repeat(count);
        assert!(parse(&spans(MAX_DEPTH - 5), &Cancel::default()).is_none());
        for html in [spans(100_000), format!("<table>{}", spans(MAX_DEPTH))] {
            let error = parse(&html, &Cancel::default());
            assert!(matches!(error, Some(Error::TooDeep)));
        }
    }

    #[test]
    fn a_long_base_cannot_multiply_a_page() {
        let page = Page::example(&format!("<base href=/{}/>", "a".repeat(MB / 8)));
        let resolved = (0..1000).map(|_| page.resolve("a").map(drop));
        let all = resolved.collect::<Result<(), _>>();
        assert!(matches!(all, Err(Error::TooMuchOutput)));
    }

    #[test]
    fn scope_is_the_element_that_is_searched() {
        let page = Page::example("<ul><li><b>1</b><i><b>2</b></i><li><i><b>3</b></i></ul>");
        for (css, expected) in [(":scope > b", [1, 0]), (":is(:scope):has(> b) b", [2, 0])] {
            let selector = Selector::parse(css).unwrap();
            let count = |row| page.select(row, &selector, usize::MAX).unwrap().len();
            let counts: Vec<_> = page.elements(local_name!("li")).map(count).collect();
            assert_eq!(counts, expected, "{css}");
        }
    }

    #[test]
    fn a_cancel_ends_the_parsing() {
        let cancel = Cancel::default();
        cancel.stop(Stop::Canceled);
        assert!(matches!(parse("<p>", &cancel), Some(Error::Halt(_))));
    }
}
