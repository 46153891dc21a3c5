//! Takes the tree builder's orders. dom_query's document carries out all of them but one: it ignores
//! which form an input belongs to, and the tree alone does not show that.

use dom_query::{Document, NodeId};
use html5ever::interface::{ElementFlags, NodeOrText, QuirksMode, TreeSink};
use html5ever::tendril::StrTendril;
use html5ever::{Attribute, QualName};
use std::borrow::Cow;
use std::cell::{Ref, RefCell};
use std::collections::HashMap;

#[derive(Default)]
pub struct Sink {
    pub dom: Document,
    /// For each control, the form that was open when it was parsed.
    pub form_owners: RefCell<HashMap<NodeId, NodeId>>,
}

impl TreeSink for Sink {
    type Handle = NodeId;
    type Output = Sink;
    type ElemName<'a> = Ref<'a, QualName>;

    fn associate_with_form(&self, control: &NodeId, form: &NodeId, _: (&NodeId, Option<&NodeId>)) {
        self.form_owners.borrow_mut().insert(*control, *form);
    }

    /// Nobody reads them, and a broken page has millions.
    fn parse_error(&self, _: Cow<'static, str>) {}

    fn finish(self) -> Sink {
        self
    }

    fn get_document(&self) -> NodeId {
        self.dom.get_document()
    }

    fn elem_name<'a>(&'a self, element: &'a NodeId) -> Ref<'a, QualName> {
        self.dom.elem_name(element)
    }

    fn create_element(&self, name: QualName, attrs: Vec<Attribute>, flags: ElementFlags) -> NodeId {
        self.dom.create_element(name, attrs, flags)
    }

    fn create_comment(&self, text: StrTendril) -> NodeId {
        self.dom.create_comment(text)
    }

    fn create_pi(&self, target: StrTendril, data: StrTendril) -> NodeId {
        self.dom.create_pi(target, data)
    }

    fn append(&self, parent: &NodeId, child: NodeOrText<NodeId>) {
        self.dom.append(parent, child);
    }

    fn append_based_on_parent_node(&self, table: &NodeId, open: &NodeId, new: NodeOrText<NodeId>) {
        self.dom.append_based_on_parent_node(table, open, new);
    }

    fn append_doctype_to_document(&self, name: StrTendril, public: StrTendril, system: StrTendril) {
        self.dom.append_doctype_to_document(name, public, system);
    }

    fn get_template_contents(&self, template: &NodeId) -> NodeId {
        self.dom.get_template_contents(template)
    }

    fn same_node(&self, one: &NodeId, other: &NodeId) -> bool {
        one == other
    }

    fn set_quirks_mode(&self, mode: QuirksMode) {
        self.dom.set_quirks_mode(mode);
    }

    fn append_before_sibling(&self, sibling: &NodeId, new: NodeOrText<NodeId>) {
        self.dom.append_before_sibling(sibling, new);
    }

    fn add_attrs_if_missing(&self, element: &NodeId, attrs: Vec<Attribute>) {
        self.dom.add_attrs_if_missing(element, attrs);
    }

    fn remove_from_parent(&self, node: &NodeId) {
        self.dom.remove_from_parent(node);
    }

    fn reparent_children(&self, node: &NodeId, new_parent: &NodeId) {
        self.dom.reparent_children(node, new_parent);
    }

    fn is_mathml_annotation_xml_integration_point(&self, node: &NodeId) -> bool {
        self.dom.is_mathml_annotation_xml_integration_point(node)
    }
}
