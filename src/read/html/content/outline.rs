//! The page's shown elements as one list, each with how much text it holds and of what sort. The
//! rules in `content` work on these numbers, and drop parts from the list.

use super::clutter::{self, Clutter};
use crate::read::html::page::{Edge, Error, Page, attribute, name_of, walk};
use crate::read::html::text::{heading_level, is_block, with_text};
use crate::read::html::visibility::is_never_seen;
use dom_query::{LocalName, NodeRef, local_name};
use std::hash::{DefaultHasher, Hasher};
use std::ops::Range;

/// A block with so much text outside its links is a sentence, and not a label.
const MIN_PROSE: usize = 40;
const CURRENCY_SIGNS: [char; 5] = ['$', '€', '£', '¥', '₹'];

/// In document order, so that all that is inside a part directly follows it. The first is the body.
pub struct Outline<'a> {
    pub parts: Vec<Part<'a>>,
}

pub struct Part<'a> {
    pub node: NodeRef<'a>,
    pub name: LocalName,
    /// The body is its own parent.
    pub parent: usize,
    /// Where the parts inside it end.
    pub end: usize,
    /// The nearest block around it, or itself if it is one.
    pub block: usize,
    pub clutter: Option<Clutter>,
    /// Of the text and pictures that are its own children.
    pub own: Amount,
    /// Of all that is inside it and has not been dropped.
    pub total: Amount,
    /// Whether it is a block whose own lines are prose.
    pub is_paragraph: bool,
    /// Two parts with the same text have the same digest.
    pub digest: u64,
    pub is_dropped: bool,
    pub around: Surroundings,
}

/// Text is counted in bytes without white space. That weighs a Chinese character as three letters,
/// which is about what it says.
#[derive(Clone, Copy, Default)]
pub struct Amount {
    pub text: usize,
    /// The text of links.
    pub linked: usize,
    /// The text of links that stay within the page.
    pub linked_within: usize,
    /// The text of paragraphs, without their links.
    pub prose: usize,
    /// The text of a list's cards that is no prose: names, prices and dates.
    pub listed: usize,
    /// The text that is set as code.
    pub code: usize,
    pub links: usize,
    /// Code blocks, and the header cells of tables.
    pub exhibits: usize,
    pub headings: usize,
    pub pictures: usize,
    pub prices: usize,
    /// The inputs that a person types into.
    pub inputs: usize,
}

/// What a part is, or is inside of.
#[derive(Clone, Copy, Default)]
pub struct Surroundings {
    is_in_link: bool,
    is_in_link_within: bool,
    is_in_heading: bool,
    is_in_code: bool,
    /// An `article`, a `section` or a `main`.
    pub is_in_section: bool,
    /// An item of a list, or a cell of a table.
    pub is_in_item: bool,
}

impl Page {
    pub(super) fn outline<'a>(&self, body: NodeRef<'a>) -> Result<Outline<'a>, Error> {
        let mut parts = vec![Part::new(body, local_name!("body"), 0)];
        let mut current = 0;
        walk(body, |edge| {
            self.step()?;
            match edge {
                Edge::Enter(node) => match name_of(&node) {
                    Some(name) if !is_never_seen(&node) => {
                        let part = self.part_inside(&parts, current, node, name);
                        current = parts.len();
                        parts.push(part);
                        return Ok(true);
                    }
                    _ => _ = with_text(&node, |text| parts[current].add_text(text)),
                },
                Edge::Leave(node) if node.id == parts[current].node.id => {
                    parts[current].end = parts.len();
                    current = parts[current].parent;
                }
                Edge::Leave(_) => {}
            }
            Ok(false)
        })?;
        parts[0].end = parts.len();
        let mut outline = Outline { parts };
        outline.find_paragraphs();
        outline.add_up_digests();
        outline.add_up();
        Ok(outline)
    }

    /// The part that comes next in `parts`.
    fn part_inside<'a>(
        &self,
        parts: &[Part<'a>],
        parent: usize,
        node: NodeRef<'a>,
        name: LocalName,
    ) -> Part<'a> {
        let mut around = parts[parent].around;
        let mut part = Part::new(node, name.clone(), parent);
        let starts_block = is_block(&name) && name != local_name!("br");
        part.block = if starts_block {
            parts.len()
        } else {
            parts[parent].block
        };
        // Highlighters name tokens `comment` and the like.
        if !around.is_in_code {
            part.clutter = clutter::of(&node, &name, around.is_in_section);
        }
        match name {
            local_name!("a") => {
                let href = attribute(&node, "href");
                let is_within = href.as_ref().is_some_and(|it| self.is_link_within_page(it));
                // A heading often links to itself.
                if href.is_some() && !(is_within && around.is_in_heading) {
                    part.own.links = 1;
                    (around.is_in_link, around.is_in_link_within) = (true, is_within);
                }
            }
            local_name!("img") => part.own.pictures = 1,
            local_name!("th") | local_name!("pre") => part.own.exhibits = 1,
            local_name!("input") | local_name!("textarea") => {
                part.own.inputs = usize::from(takes_text(&node))
            }
            _ => part.own.headings = usize::from(heading_level(&name).is_some()),
        }
        around.is_in_heading |= part.own.headings > 0;
        around.is_in_code |= matches!(name, local_name!("pre") | local_name!("code"));
        around.is_in_section |=
            matches!(name, local_name!("article") | local_name!("section")) || part.is_main();
        around.is_in_item |= matches!(
            name,
            local_name!("li") | local_name!("dd") | local_name!("td")
        );
        part.around = around;
        part
    }
}

fn takes_text(control: &NodeRef) -> bool {
    let kind = attribute(control, "type");
    kind.is_none_or(|kind| matches!(&*kind, "text" | "email" | "password" | "search" | "tel"))
}

impl<'a> Part<'a> {
    fn new(node: NodeRef<'a>, name: LocalName, parent: usize) -> Part<'a> {
        Part {
            node,
            name,
            parent,
            end: 0,
            block: 0,
            clutter: None,
            own: Amount::default(),
            total: Amount::default(),
            is_paragraph: false,
            digest: 0,
            is_dropped: false,
            around: Surroundings::default(),
        }
    }

    pub fn is_main(&self) -> bool {
        self.name == local_name!("main")
            || attribute(&self.node, "role").is_some_and(|role| &*role == "main")
    }

    fn add_text(&mut self, text: &str) {
        let text = text.trim();
        let bytes = text
            .bytes()
            .filter(|byte| !byte.is_ascii_whitespace())
            .count();
        if bytes == 0 {
            return;
        }
        self.own.text += bytes;
        self.own.linked += if self.around.is_in_link { bytes } else { 0 };
        self.own.linked_within += if self.around.is_in_link_within {
            bytes
        } else {
            0
        };
        self.own.code += if self.around.is_in_code { bytes } else { 0 };
        self.own.prices += usize::from(bytes < MIN_PROSE && text.contains(CURRENCY_SIGNS));
        let mut hasher = DefaultHasher::new();
        hasher.write(text.as_bytes());
        self.digest = self.digest.wrapping_add(hasher.finish());
    }
}

impl<'a> Outline<'a> {
    /// The part and all that is inside it.
    pub fn range(&self, index: usize) -> Range<usize> {
        index..self.parts[index].end
    }

    /// Whether `other` is the part, or is inside it.
    pub fn holds(&self, index: usize, other: usize) -> bool {
        self.range(index).contains(&other)
    }

    /// Those that have not been dropped.
    pub fn children(&self, index: usize) -> impl Iterator<Item = usize> {
        let is_inside = move |child: &usize| self.holds(index, *child);
        let next = move |child: &usize| Some(self.parts[*child].end).filter(is_inside);
        let all = std::iter::successors(Some(index + 1).filter(is_inside), next);
        all.filter(|&child| !self.parts[child].is_dropped)
    }

    /// From its parent up to the body.
    pub fn ancestors(&self, index: usize) -> impl Iterator<Item = usize> {
        let parent = |index: &usize| (*index > 0).then(|| self.parts[*index].parent);
        std::iter::successors(parent(&index), parent)
    }

    /// The outermost parts inside `root` that are left and meet the condition.
    pub fn outermost(
        &self,
        root: usize,
        mut condition: impl FnMut(usize, &Part) -> bool,
    ) -> Vec<usize> {
        let mut found = Vec::new();
        let mut index = root + 1;
        while self.holds(root, index) {
            let part = &self.parts[index];
            let is_match = !part.is_dropped && condition(index, part);
            found.extend(is_match.then_some(index));
            index = if is_match || part.is_dropped {
                part.end
            } else {
                index + 1
            };
        }
        found
    }

    pub fn drop_all(&mut self, unwanted: Vec<usize>) {
        if unwanted.is_empty() {
            return;
        }
        for index in unwanted {
            let range = self.range(index);
            self.parts[range]
                .iter_mut()
                .for_each(|part| part.is_dropped = true);
        }
        self.add_up();
    }

    /// The outermost elements that have been dropped.
    pub fn dropped(&self) -> impl Iterator<Item = NodeRef<'a>> {
        let is_outermost = |part: &&Part| part.is_dropped && !self.parts[part.parent].is_dropped;
        self.parts.iter().filter(is_outermost).map(|part| part.node)
    }

    /// Must follow any change of a part's `own`.
    pub fn add_up(&mut self) {
        self.parts.iter_mut().for_each(|part| part.total = part.own);
        for index in (1..self.parts.len()).rev() {
            let part = &self.parts[index];
            if !part.is_dropped {
                let (parent, total) = (part.parent, part.total);
                self.parts[parent].total.add(total);
            }
        }
    }

    /// Code and a table's cells are content at any length.
    fn find_paragraphs(&mut self) {
        let mut unlinked = vec![0; self.parts.len()];
        for part in &self.parts {
            unlinked[part.block] += part.own.text - part.own.linked;
        }
        for index in 0..self.parts.len() {
            let block = self.parts[index].block;
            let is_exhibit = matches!(
                self.parts[block].name,
                local_name!("pre") | local_name!("td")
            );
            if unlinked[block] >= MIN_PROSE || is_exhibit {
                let part = &mut self.parts[index];
                part.own.prose = part.own.text - part.own.linked;
                part.is_paragraph = index == block && unlinked[block] >= MIN_PROSE;
            }
        }
    }

    fn add_up_digests(&mut self) {
        for index in (1..self.parts.len()).rev() {
            let (parent, digest) = (self.parts[index].parent, self.parts[index].digest);
            self.parts[parent].digest = self.parts[parent].digest.wrapping_add(digest);
        }
    }
}

impl Amount {
    fn add(&mut self, other: Amount) {
        self.text += other.text;
        self.linked += other.linked;
        self.linked_within += other.linked_within;
        self.prose += other.prose;
        self.listed += other.listed;
        self.code += other.code;
        self.links += other.links;
        self.exhibits += other.exhibits;
        self.headings += other.headings;
        self.pictures += other.pictures;
        self.prices += other.prices;
        self.inputs += other.inputs;
    }
}
