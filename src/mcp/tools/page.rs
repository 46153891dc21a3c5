//! `read` and `inspect`, which look at one page.

use super::{known_arguments, last_item};
use crate::base::json::OrderedObject;
use crate::base::json_input::{Invalid, Node, Object};
use crate::job::{self, JobFile};
use crate::service::{OnePage, Outcome, Result};
use url::Url;

pub fn reading_job(node: &Node) -> Result<JobFile> {
    let arguments = known_arguments(node, &["url", "main", "render", "offset", "maxChars"])?;
    let main = arguments.get("main", Node::string)?;
    let main = main.as_deref().filter(|main| !main.trim().is_empty());
    let render = arguments.get("render", Node::boolean)?;
    OnePage::reading_job(url(&arguments)?.as_str(), main, render)
}

pub fn inspection_job(node: &Node) -> Result<JobFile> {
    let arguments = known_arguments(node, &["url", "render", "offset", "maxChars"])?;
    let render = arguments.get("render", Node::boolean)?;
    OnePage::inspection_job(url(&arguments)?.as_str(), render)
}

pub fn markdown(outcome: Outcome) -> std::result::Result<String, String> {
    let page = loaded_page(outcome)?;
    page.markdown().ok_or_else(|| {
        if !page.verdict.gaps.is_empty() {
            return "Error: nothing of the page was read.".into();
        }
        let kind = page.kind();
        format!(
            "Error: the page is {kind}, which cannot be read as text; look for an HTML version."
        )
    })
}

pub fn inspection(outcome: Outcome) -> std::result::Result<String, String> {
    let page = loaded_page(outcome)?;
    let Some(inspection) = page.inspection() else {
        let kind = page.kind();
        return Err(format!(
            "Error: the page is {kind}, and lists are found only in HTML, XML and JSON."
        ));
    };
    serde_json::to_string(&inspection).map_err(|why| why.to_string())
}

/// What went wrong with a crawl's item, if anything did.
pub fn trouble(item: &OrderedObject) -> Option<String> {
    if let Some(error) = item.text("error") {
        let detail = item.text("errorDetail").unwrap_or_default();
        return Some(format!("{error}: {detail}"));
    }
    let status: u16 = item.json("status").parse().ok()?;
    let advice = match status {
        0..=299 => return None,
        300..=399 => return Some(unfollowed_redirect(item, status)),
        401 | 403 | 451 => "The site withholds this page; look for another source.",
        408 | 429 | 500.. => "The site is busy or broken; try again later.",
        _ => "Check the URL.",
    };
    Some(format!("the site answered with status {status}. {advice}"))
}

fn unfollowed_redirect(item: &OrderedObject, status: u16) -> String {
    let target = item
        .text("finalUrl")
        .filter(|it| Some(it) != item.text("url").as_ref());
    match target {
        Some(target) => format!(
            "the site answered with status {status}, and the redirect ended at {target}. Read that URL if it is not in this answer."
        ),
        None => format!("the site answered with status {status}, but gave no page. Check the URL."),
    }
}

fn url(arguments: &Object) -> std::result::Result<Url, Invalid> {
    job::crawl::url(arguments.require("url")?)
}

fn loaded_page(outcome: Outcome) -> std::result::Result<OnePage, String> {
    let item = last_item(&outcome).ok_or("Error: the page was not loaded.")?;
    let members = OrderedObject::parse(item).map_err(|why| why.to_string())?;
    if let Some(trouble) = trouble(&members) {
        return Err(format!("Error: {trouble}"));
    }
    Ok(OnePage {
        item: Some(item.to_owned()),
        verdict: outcome.verdict,
    })
}
