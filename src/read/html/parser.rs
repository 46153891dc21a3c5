//! Parses HTML into a tree, as a browser does. html5gum cuts the text into tokens, and html5ever's
//! tree builder arranges them. html5ever has a tokenizer too, but with it a real page takes a
//! quarter to a half longer to parse. The limits on a page are left to `page`.

use super::page::Error;
use super::sink::Sink;
use dom_query::{Document, NodeId};
use html5ever::tendril::StrTendril;
use html5ever::tokenizer::states::RawKind;
use html5ever::tokenizer::{Doctype, Tag, TagKind, Token, TokenSink, TokenSinkResult};
use html5ever::tree_builder::{TreeBuilder, TreeBuilderOpts};
use html5ever::{Attribute, LocalName, QualName, ns};
use html5gum::{Emitter, State, Tokenizer};
use std::mem;

/// One tag can make the tree builder copy every open element, so the checks stand close together.
pub const STEPS_BETWEEN_CHECKS: u32 = 256;
/// The tree builder wants one, for its error messages.
const LINE: u64 = 1;

/// Looks at the tree so far. Its error ends the parsing.
pub type Check<'a> = &'a dyn Fn(&Document) -> Result<(), Error>;

/// Puts the tree builder's tokens together from the pieces that the tokenizer finds.
struct Bridge<'a> {
    builder: &'a TreeBuilder<NodeId, Sink>,
    check: Check<'a>,
    /// Tokens and attributes since the last check.
    steps: u32,
    text: Vec<u8>,
    comment: Vec<u8>,
    tag: PartialTag,
    attribute_name: Vec<u8>,
    attribute_value: Vec<u8>,
    doctype: PartialDoctype,
    /// Only its end tag ends a script, a style or the like.
    last_start_tag: Option<LocalName>,
}

#[derive(Default)]
struct PartialTag {
    is_end: bool,
    name: Vec<u8>,
    is_self_closing: bool,
    attributes: Vec<Attribute>,
}

#[derive(Default)]
struct PartialDoctype {
    name: Vec<u8>,
    public_id: Option<Vec<u8>>,
    system_id: Option<Vec<u8>>,
    force_quirks: bool,
}

/// With `has_scripting`, what a `noscript` holds stays text, as in a browser that runs scripts.
pub fn parse(text: &str, has_scripting: bool, check: Check) -> Result<Sink, Error> {
    let source = text.strip_prefix('\u{feff}').unwrap_or(text);
    let options = TreeBuilderOpts {
        scripting_enabled: has_scripting,
        ..TreeBuilderOpts::default()
    };
    let builder = TreeBuilder::new(Sink::default(), options);
    let bridge = Bridge {
        builder: &builder,
        check,
        steps: 0,
        text: Vec::new(),
        comment: Vec::new(),
        tag: PartialTag::default(),
        attribute_name: Vec::new(),
        attribute_value: Vec::new(),
        doctype: PartialDoctype::default(),
        last_start_tag: None,
    };
    let mut tokenizer = Tokenizer::new_with_emitter(source, bridge);
    // The bridge keeps every token to itself, and yields only a failed check.
    if let Some(Ok(failure)) = tokenizer.next() {
        return Err(failure);
    }
    let _ = builder.process_token(Token::EOFToken, LINE);
    builder.end();
    check(&builder.sink.dom)?;
    Ok(builder.sink)
}

impl Bridge<'_> {
    fn start_tag(&mut self, is_end: bool) {
        self.tag.is_end = is_end;
        self.tag.name.clear();
        self.tag.is_self_closing = false;
    }

    fn finish_attribute(&mut self) {
        if self.attribute_name.is_empty() {
            return;
        }
        self.steps += 1;
        let name = LocalName::from(as_text(&self.attribute_name));
        self.attribute_name.clear();
        let value = take_text(&mut self.attribute_value);
        // Of two attributes with one name, the first counts. An end tag's are dropped.
        let attributes = &mut self.tag.attributes;
        if !self.tag.is_end && attributes.iter().all(|old| old.name.local != name) {
            let name = QualName::new(None, ns!(), name);
            attributes.push(Attribute { name, value });
        }
    }

    fn pass_text(&mut self) {
        if self.text.is_empty() {
            return;
        }
        let text = take_text(&mut self.text);
        if memchr::memchr(0, text.as_bytes()).is_none() {
            self.pass(Token::CharacterTokens(text));
            return;
        }
        for (index, part) in text.split('\0').enumerate() {
            if index > 0 {
                self.pass(Token::NullCharacterToken);
            }
            self.pass(Token::CharacterTokens(part.into()));
        }
    }

    /// Returns how the text after the token is to be read, if not as markup.
    fn pass(&mut self, token: Token) -> Option<State> {
        self.steps += 1;
        let next_state = self.builder.process_token(token, LINE);
        match next_state {
            TokenSinkResult::Plaintext => Some(State::PlainText),
            TokenSinkResult::RawData(RawKind::Rcdata) => Some(State::RcData),
            TokenSinkResult::RawData(RawKind::Rawtext) => Some(State::RawText),
            TokenSinkResult::RawData(_) => Some(State::ScriptData),
            _ => None,
        }
    }
}

impl Emitter for Bridge<'_> {
    type Token = Error;

    /// The tokenizer asks after each of its steps.
    fn pop_token(&mut self) -> Option<Error> {
        if self.steps < STEPS_BETWEEN_CHECKS {
            return None;
        }
        self.steps = 0;
        (self.check)(&self.builder.sink.dom).err()
    }

    fn emit_string(&mut self, piece: &[u8]) {
        self.text.extend_from_slice(piece);
    }

    fn emit_eof(&mut self) {
        self.pass_text();
    }

    fn init_start_tag(&mut self) {
        self.start_tag(false);
    }

    fn init_end_tag(&mut self) {
        self.start_tag(true);
    }

    fn push_tag_name(&mut self, piece: &[u8]) {
        self.tag.name.extend_from_slice(piece);
    }

    fn set_self_closing(&mut self) {
        self.tag.is_self_closing = !self.tag.is_end;
    }

    fn init_attribute(&mut self) {
        self.finish_attribute();
    }

    fn push_attribute_name(&mut self, piece: &[u8]) {
        self.attribute_name.extend_from_slice(piece);
    }

    fn push_attribute_value(&mut self, piece: &[u8]) {
        self.attribute_value.extend_from_slice(piece);
    }

    fn emit_current_tag(&mut self) -> Option<State> {
        self.pass_text();
        self.finish_attribute();
        let name = LocalName::from(as_text(&self.tag.name));
        let (kind, last_start_tag) = match self.tag.is_end {
            true => (TagKind::EndTag, None),
            false => (TagKind::StartTag, Some(name.clone())),
        };
        self.last_start_tag = last_start_tag;
        // The tree keeps this list, so it gets no spare room.
        let mut attrs = Vec::with_capacity(self.tag.attributes.len());
        attrs.append(&mut self.tag.attributes);
        self.pass(Token::TagToken(Tag {
            kind,
            name,
            self_closing: self.tag.is_self_closing,
            attrs,
            had_duplicate_attributes: false,
        }))
    }

    fn current_is_appropriate_end_tag_token(&mut self) -> bool {
        let open = self.last_start_tag.as_ref();
        self.tag.is_end && open.is_some_and(|name| name.as_bytes() == self.tag.name)
    }

    fn adjusted_current_node_present_but_not_in_html_namespace(&mut self) -> bool {
        self.pass_text();
        self.builder
            .adjusted_current_node_present_but_not_in_html_namespace()
    }

    fn emit_current_comment(&mut self) {
        self.pass_text();
        let comment = take_text(&mut self.comment);
        self.pass(Token::CommentToken(comment));
    }

    fn push_comment(&mut self, piece: &[u8]) {
        self.comment.extend_from_slice(piece);
    }

    fn emit_current_processing_instruction(&mut self) {
        self.emit_current_comment();
    }

    fn push_doctype_name(&mut self, piece: &[u8]) {
        self.doctype.name.extend_from_slice(piece);
    }

    fn set_doctype_public_identifier(&mut self, piece: &[u8]) {
        self.doctype.public_id = Some(piece.to_vec());
    }

    fn push_doctype_public_identifier(&mut self, piece: &[u8]) {
        self.doctype.public_id.get_or_insert_default().extend(piece);
    }

    fn set_doctype_system_identifier(&mut self, piece: &[u8]) {
        self.doctype.system_id = Some(piece.to_vec());
    }

    fn push_doctype_system_identifier(&mut self, piece: &[u8]) {
        self.doctype.system_id.get_or_insert_default().extend(piece);
    }

    fn set_force_quirks(&mut self) {
        self.doctype.force_quirks = true;
    }

    fn emit_current_doctype(&mut self) {
        self.pass_text();
        let doctype = mem::take(&mut self.doctype);
        let tendril = |bytes: Vec<u8>| StrTendril::from(as_text(&bytes));
        let name = Some(doctype.name).filter(|name| !name.is_empty());
        self.pass(Token::DoctypeToken(Doctype {
            name: name.map(tendril),
            public_id: doctype.public_id.map(tendril),
            system_id: doctype.system_id.map(tendril),
            force_quirks: doctype.force_quirks,
        }));
    }

    fn should_emit_errors(&mut self) -> bool {
        false
    }

    // Nothing reads errors, or what processing instructions say. The rest needs no work here.
    fn emit_error(&mut self, _: html5gum::Error) {}
    fn init_comment(&mut self) {}
    fn init_processing_instruction(&mut self) {}
    fn push_processing_instruction_target(&mut self, _: &[u8]) {}
    fn push_processing_instruction_data(&mut self, _: &[u8]) {}
    fn init_doctype(&mut self) {}
    fn set_last_start_tag(&mut self, _: Option<&[u8]>) {}
}

/// Empties a buffer, and keeps its memory for the next token.
fn take_text(buffer: &mut Vec<u8>) -> StrTendril {
    let text = StrTendril::from_slice(as_text(buffer));
    buffer.clear();
    text
}

/// The tokenizer is given UTF-8 and ends a token only at an ASCII byte, so each token is UTF-8.
fn as_text(bytes: &[u8]) -> &str {
    str::from_utf8(bytes).unwrap_or("\u{fffd}")
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each piece puts the tokenizer or the tree builder into another state.
    const PIECES: &str = "<p>|</p>|<b>|</b>|<a href=x>|</a>|<table>|<tr>|<td>|</table>|<select>|\
        <option>|<script>|</script>|<style>|</style>|<textarea>|</textarea>|<title>|</title>|<pre>|\
        <svg>|</svg>|<math>|<![CDATA[|]]>|<template>|</template>|<noscript>|<plaintext>|<frameset>|\
        <!DOCTYPE html>|<!doctype HTML PUBLIC \"-//W3C//DTD HTML 3.2//EN\" 'x'>|<!--c-->|\
        <b title='longer than a small tendril'>|a text that is longer than one|\
        <my-Tag2 data-é=a/B?c=1 aria-hidden>|</my-tag2>|\
        <I A=1 a='2' b=\"&amp;&lt\" c>|<br/>|</br x=y>|<meta charset=utf-8>|<|>|/|=|\
        \"|'|<u |&|&amp|&notit;|&#x80;|&#0;|\0|\r\n|\n|\r| |text|é😀";

    #[test]
    fn the_tree_is_the_one_that_html5evers_own_tokenizer_leads_to() {
        let pieces: Vec<&str> = PIECES.split('|').collect();
        let mut random = fastrand::Rng::with_seed(13);
        let comment = regex::Regex::new("(?s)<!--.*?-->").unwrap();
        let shown = |document: Document| comment.replace_all(&document.html(), "").into_owned();
        for _ in 0..5000 {
            let text: String = (0..random.usize(..14))
                .map(|_| pieces[random.usize(..pieces.len())])
                .collect();
            let ours = parse(&text, true, &|_| Ok(())).unwrap().dom;
            let theirs = html5ever::parse_document(Document::default(), Default::default());
            let theirs = html5ever::tendril::TendrilSink::one(theirs, text.as_str());
            assert_eq!(shown(ours), shown(theirs), "{text:?}");
        }
    }
}
