//! Parses XML into the same kind of tree as HTML, so that one set of selectors and readers serves
//! both. quick-xml cuts the text into events. It loads no DTD and expands no entity of one.

use super::page::Error;
use super::parser::{Check, STEPS_BETWEEN_CHECKS};
use dom_query::{Document, Element, NodeData, NodeRef};
use html5ever::data::NAMED_ENTITIES;
use html5ever::{Attribute, Namespace, QualName, ns};
use quick_xml::Reader;
use quick_xml::escape::unescape;
use quick_xml::events::{BytesStart, Event};
use std::borrow::Cow;

/// Elements get `namespace`, whatever the document declares: that of HTML for XHTML, or else none.
pub fn parse(text: &str, namespace: &Namespace, check: Check) -> Result<Document, Error> {
    let dom = Document::default();
    let mut reader = Reader::from_str(text);
    // Many generators forget to escape the `&` of a query.
    reader.config_mut().allow_dangling_amp = true;
    let mut parent = dom.root();
    let mut pending_text = String::new();
    for step in 1u32.. {
        if step.is_multiple_of(STEPS_BETWEEN_CHECKS) {
            check(&dom)?;
        }
        let broken = Error::BrokenXml(reader.buffer_position());
        let Ok(event) = reader.read_event() else {
            return Err(broken);
        };
        if matches!(event, Event::Start(_) | Event::Empty(_) | Event::End(_))
            && !pending_text.is_empty()
        {
            parent.append_child(&dom.tree.new_text(pending_text.as_str()));
            pending_text.clear();
        }
        match event {
            Event::Start(tag) => parent = append_element(parent, &tag, namespace),
            Event::Empty(tag) => _ = append_element(parent, &tag, namespace),
            Event::End(_) => parent = parent.parent().ok_or(broken)?,
            Event::Text(part) => pending_text += &part.into_inner(),
            Event::CData(part) => pending_text += &part.into_inner(),
            Event::GeneralRef(name) => pending_text += &entity(&name.into_inner()),
            Event::Eof if parent.is_element() => return Err(broken),
            Event::Eof => break,
            _ => {}
        }
    }
    check(&dom)?;
    Ok(dom)
}

fn append_element<'a>(parent: NodeRef<'a>, tag: &BytesStart, namespace: &Namespace) -> NodeRef<'a> {
    let mut attributes = Vec::new();
    for attribute in tag.attributes().with_checks(false).flatten() {
        let value = unescape(&attribute.value).unwrap_or(Cow::Borrowed(&attribute.value));
        let written = attribute.key.into_inner();
        // In HTML, `:href` and `x-bind:href` are names of their own, and not the link.
        let name = match *namespace == ns!(html) && !written.starts_with("xml:") {
            true => QualName::new(None, ns!(), written.into()),
            false => qualified(written, ns!()),
        };
        attributes.push(Attribute {
            name,
            value: (&*value).into(),
        });
    }
    let name = qualified(tag.name().into_inner(), namespace.clone());
    let element = Element::new(name, attributes, None, false);
    let id = parent.tree.create_node(NodeData::Element(element));
    parent.append_child(&id);
    parent.tree.get_unchecked(&id)
}

fn qualified(written: &str, namespace: Namespace) -> QualName {
    match written.split_once(':') {
        Some((prefix, local)) => QualName::new(Some(prefix.into()), namespace, local.into()),
        None => QualName::new(None, namespace, written.into()),
    }
}

/// XHTML and many feeds use HTML's names, such as `&nbsp;`. An unknown one stays as it is written.
fn entity(name: &str) -> String {
    let written = format!("&{name};");
    if let Some(&(first, second)) = NAMED_ENTITIES.get(&written[1..]) {
        let codes = [first, second].into_iter().filter(|&code| code != 0);
        return codes.filter_map(char::from_u32).collect();
    }
    unescape(&written).map_or(written.clone(), Cow::into_owned)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tags_close_themselves_and_what_breaks_off_is_an_error() {
        let parsed = |text| parse(text, &ns!(html), &|_| Ok(()));
        let page = parsed("<p><script/>a&nbsp;&#98;&c;<![CDATA[<d>]]><x:e f='&lt;'/></p>").unwrap();
        assert_eq!(&*page.text(), "a\u{a0}b&c;<d>");
        assert_eq!(&*page.select("p > e").attr("f").unwrap(), "<");
        for text in ["<a><b></a>", "<a>", "</a>", "<a"] {
            assert!(matches!(parsed(text), Err(Error::BrokenXml(_))), "{text}");
        }
    }
}
