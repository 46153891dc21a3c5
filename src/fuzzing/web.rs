//! The targets for what sites send: responses, pages, forms and sitemaps.

use super::{assert_one_line_of_json, halves, text};
use crate::base::cancel::Cancel;
use crate::job::{Job, JobFile};
use crate::net::normalize::{self, Normalizer};
use crate::net::server::{Body, Framing};
use crate::read::html::{Page, Selector, Submission};
use crate::read::{Document, Extract, Purpose, Recipe, Syntax, read, sitemap};
use crate::rules::secret::Hidden;
use quick_xml::escape::escape;
use std::io::Read;
use url::Url;

const CRAWL: &str = r#"{"type": "crawl", "input": {"start": "http://a.example/", "follow": ["a", "ul"],
    "extract": ["markdown", "metadata", "links", "jsonLd", "nextData", "nextFlight", "nuxtData"],
    "rows": {"each": "li, tr", "fields": {"own": "", "link": "a@href", "cells": {"selector": ":scope > *", "all": true}}}}}"#;

const TABLE: &str =
    r#"{"type": "crawl", "input": {"start": "http://a.example/", "rows": {"table": "table"}}}"#;
const FILTERS: &str = r#"{"type": "crawl", "input": {"start": "http://a.example/", "rows": {"each": "li, item",
    "fields": {"price": "* | number", "day": "* | date", "british": "* | date(%d/%m/%Y)", "sizes": "* | all | /\\d+/"}}}}"#;

fn url() -> Url {
    "http://a.example/dir/page".parse().unwrap()
}

/// What comes out does not depend on how the bytes arrive, and a strict parser reads it.
pub fn response(input: &[u8]) {
    let normalized = |piece_size| {
        let (mut normalizer, mut out) = (Normalizer::default(), Vec::new());
        let is_accepted = input
            .chunks(piece_size)
            .all(|piece| normalizer.feed(piece, &mut out).is_ok());
        let is_whole = normalizer.is_done();
        if is_accepted {
            normalizer.close(&mut out);
        }
        (
            is_accepted,
            is_whole,
            normalizer
                .take_head()
                .map(|head| (head.status, head.framing)),
            out,
        )
    };
    let (_, is_whole, head, out) = normalized(usize::MAX);
    assert_eq!(normalized(1), normalized(usize::MAX));
    let Some((status, framing)) = head else {
        return assert!(out.is_empty());
    };
    let mut headers = [httparse::EMPTY_HEADER; 2];
    let mut strict = httparse::Response::new(&mut headers);
    let head_length = strict.parse(&out).unwrap().unwrap();
    assert_eq!(strict.code, Some(status));
    if framing == normalize::Framing::Chunked {
        let read = Body::new(&out[head_length..], Framing::Chunked).read_to_end(&mut Vec::new());
        assert_eq!(read.is_ok(), is_whole);
    }
}

pub fn page(input: &[u8]) {
    let Job::Crawl(crawl) = JobFile::parse(CRAWL.as_bytes()).unwrap().job else {
        unreachable!()
    };
    let (link_header, html) = halves(input);
    let mut document = Document::empty(url(), 200);
    document.syntax = Syntax::Html;
    document.text = text(html);
    document.encoding = encoding_rs::WINDOWS_1252;
    for name in ["link", "x-robots-tag"] {
        document
            .headers
            .push((name.into(), link_header.to_string()));
    }
    let mut reading = read(
        &crawl.recipe,
        &document,
        &Default::default(),
        &Cancel::default(),
    )
    .unwrap();
    for (_, link) in &reading.links {
        assert!(
            link.scheme().starts_with("http") && link.fragment().is_none(),
            "{link}"
        );
    }
    for value in reading.take_members().values() {
        let json = serde_json::to_string(value).unwrap();
        assert_one_line_of_json(&json);
        assert!(
            !json.contains('\t'),
            "a journal keeps its notes after a tab"
        );
    }
}

/// Whatever the form, a value that is filled in arrives as one value.
pub fn form(input: &[u8]) {
    let (selector, html) = halves(input);
    let Ok(page) = Page::parse(&text(html), &url(), &Cancel::default()) else {
        return;
    };
    let Ok(Some(mut form)) = page.form(Selector::parse(&selector).ok().as_ref()) else {
        return;
    };
    let Some(name) = form.names().first().map(ToString::to_string) else {
        return;
    };
    assert!(form.fill(&name, &Hidden::new("a&b=c".into())));
    let pairs = match form.submission(&url(), "boundary") {
        Submission::Get(url) => url.query().unwrap().to_owned(),
        Submission::Post { content_type, .. } if content_type.starts_with("multipart") => return,
        Submission::Post { body, .. } => body.reveal().to_owned(),
    };
    assert!(url::form_urlencoded::parse(pairs.as_bytes()).any(|(_, value)| value == "a&b=c"));
}

/// Whole tables, filters and `inspect`, on HTML, XML and JSON.
pub fn tables(input: &[u8]) {
    let recipe_of = |job: &str| match JobFile::parse(job.as_bytes()).unwrap().job {
        Job::Crawl(crawl) => Recipe::clone(&crawl.recipe),
        _ => unreachable!(),
    };
    let inspection = Recipe {
        extract: vec![Extract::Inspection],
        ..Recipe::default()
    };
    let (media_type, source) = halves(input);
    let mut document = Document::empty(url(), 200);
    document.syntax = Syntax::of(&media_type);
    document.text = text(source);
    for recipe in [recipe_of(TABLE), recipe_of(FILTERS), inspection] {
        let mut reading =
            read(&recipe, &document, &Default::default(), &Cancel::default()).unwrap();
        for value in reading.take_members().values() {
            assert_one_line_of_json(&serde_json::to_string(value).unwrap());
        }
    }
}

pub fn sitemap(input: &[u8]) {
    let source = text(input);
    let _ = sitemap::read(
        &source,
        &mut |_, location| {
            assert_eq!(location, location.trim());
            true
        },
        &mut |_, _| {},
    );
    let mut found = Vec::new();
    let wrapped = format!(
        "<urlset><url><loc>{}</loc></url></urlset>",
        escape(&*source)
    );
    let read = sitemap::read(
        &wrapped,
        &mut |target, location| {
            found.push((target, location.to_owned()));
            true
        },
        &mut |_, _| {},
    );
    assert!(read.is_err() || found == [(Purpose::Page, source.trim().to_owned())]);
}
