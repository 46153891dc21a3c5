//! `crawl`, which gives its rows as CSV, or else each page under its URL.

use super::{job_file, page};
use crate::base::json::OrderedObject;
use crate::base::json_input::Invalid;
use crate::job::{Job, JobFile};
use crate::mcp::answer::Tag;
use crate::results::export::{Format, markdown_file};
use crate::service::Outcome;

const DEFAULT_MAX_PAGES: usize = 20;
/// The members of an item that are shown as JSON below its Markdown, if the job asked for them.
const FURTHER_MEMBERS: [&str; 8] = [
    "links",
    "body",
    "json",
    "jsonLd",
    "nextData",
    "nextFlight",
    "nuxtData",
    "file",
];

pub fn job(input: OrderedObject) -> Result<JobFile, Invalid> {
    let mut file = job_file("crawl", &input)?;
    // It stays a default, so that the pages that it leaves over are a gap.
    if let Job::Crawl(crawl) = &mut file.job
        && crawl.is_max_pages_default
    {
        crawl.max_pages = crawl.start.len().max(DEFAULT_MAX_PAGES);
    }
    Ok(file)
}

pub fn format_of(file: &JobFile) -> Format {
    match file.job.has_rows() {
        true => Format::Csv,
        false => Format::Ndjson,
    }
}

/// Fails if the crawl has nothing to show but failures. The notes then say why.
pub fn content(outcome: Outcome, format: Format, tag: &Tag) -> Result<String, String> {
    if outcome.is_all_bad {
        return Err("Error: the crawl got no page.".into());
    }
    if format == Format::Csv {
        return Ok(outcome.results);
    }
    let mut content = String::new();
    for item in outcome.results.lines() {
        let item = OrderedObject::parse(item).map_err(|why| why.to_string())?;
        content += &page_text(&item, tag);
    }
    Ok(content)
}

fn page_text(item: &OrderedObject, tag: &Tag) -> String {
    let heading = |member| tag.line("page", &item.text(member).unwrap_or_default());
    // The `finalUrl` of a redirect that was not followed names a page that this item knows nothing of.
    if let Some(trouble) = page::trouble(item) {
        return heading("url") + &tag.line("error", &trouble) + "\n";
    }
    let mut text = heading("finalUrl");
    let heading_length = text.len();
    match (markdown_file(item), item.get("metadata")) {
        (Some(markdown), _) => text += &markdown,
        (None, Some(metadata)) => text += &format!("metadata: {metadata}\n"),
        (None, None) => {}
    }
    for name in FURTHER_MEMBERS {
        match (item.text(name), item.get(name)) {
            (Some(plain), _) => text += &format!("{name}:\n{plain}\n"),
            (None, Some(json)) => text += &format!("{name}: {json}\n"),
            (None, None) => {}
        }
    }
    if text.len() == heading_length {
        let kind = item.text("contentType").unwrap_or("an unknown type".into());
        text += &tag.line(
            "empty",
            &format!("this page of {kind} has none of what \"extract\" names"),
        );
    }
    text + "\n"
}
