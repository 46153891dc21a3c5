//! Makes the job file that tries again what went wrong in an ended job. Pure.

use super::error::JobError;
use super::items::{self, ItemEnd};
use super::record::Record;
use crate::base::json::OrderedObject;
use crate::job::{Job, JobFile, Kind, http};
use crate::rules::policy::Host;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;
use std::collections::BTreeSet;
use std::io::Read;
use url::Url;

const MAX_START_URLS: usize = 100_000;

#[derive(Debug, Default)]
pub struct Plan {
    /// `None` if there is nothing to try again.
    pub file: Option<JobFile>,
    pub warnings: Vec<String>,
}

/// The whole job again.
pub fn whole(record: &Record, input: &[u8]) -> Result<Plan, JobError> {
    record.check_ended()?;
    let file = record.parse(input)?;
    Ok(Plan {
        file: Some(file),
        warnings: Vec::new(),
    })
}

/// Whether [`of_items`] can be used for this job.
pub fn check_items(record: &Record) -> Result<(), JobError> {
    if !record.state.has_ended() {
        record.results()?;
    }
    if record.demand.kind == Kind::Exec || record.results().is_err() {
        let id = record.id.clone();
        return Err(JobError::NoItemsToRetry { id });
    }
    Ok(())
}

/// The same job, with only the items that may go better and are safe to repeat.
pub fn of_items(record: &Record, input: &[u8], results: impl Read) -> Result<Plan, JobError> {
    let file = record.parse(input)?;
    let ends = items::read(results).map_err(|why| record.damaged(why))?;
    let mut warnings = Vec::new();
    let text = narrow(&file, &ends, &mut warnings).map_err(|why| record.damaged(why))?;
    let file = text.map(|text| JobFile::parse(text.as_bytes())).transpose();
    Ok(Plan {
        file: file.map_err(|why| record.damaged(why))?,
        warnings,
    })
}

fn narrow(
    file: &JobFile,
    ends: &[ItemEnd],
    warnings: &mut Vec<String>,
) -> serde_json::Result<Option<String>> {
    let mut top = OrderedObject::parse(&file.text)?;
    let written_input = top.json("input").to_owned();
    let mut input = OrderedObject::parse(&written_input)?;
    let kept = match &file.job {
        Job::Http(batch) => {
            let is_get = |at: usize, _: &RawValue| {
                let request = batch.requests.get(at);
                request.is_some_and(|request| request.method == http::Method::Get)
            };
            narrow_list(&mut input, "requests", ends, is_get, warnings)?
        }
        Job::Browser(_) => {
            let has_no_steps = |_, page: &RawValue| !has_steps(page);
            narrow_list(&mut input, "pages", ends, has_no_steps, warnings)?
        }
        _ => narrow_crawl(&mut input, ends, warnings)?,
    };
    if kept == 0 {
        return Ok(None);
    }
    top.set("input", &input)?;
    top.to_pretty().map(Some)
}

fn may_go_better(end: &ItemEnd) -> bool {
    end.error.is_some() || end.status == 429 || end.status >= 500
}

/// Gives the number of items that stay.
fn narrow_list(
    input: &mut OrderedObject,
    key: &str,
    ends: &[ItemEnd],
    is_safe: impl Fn(usize, &RawValue) -> bool,
    warnings: &mut Vec<String>,
) -> serde_json::Result<usize> {
    let listed: Vec<Box<RawValue>> = serde_json::from_str(input.json(key))?;
    let mut kept = Vec::new();
    let mut left_out = 0;
    for (at, (item, end)) in listed.into_iter().zip(ends).enumerate() {
        match may_go_better(end) {
            true if is_safe(at, &item) => kept.push(item),
            true => left_out += 1,
            false => {}
        }
    }
    if left_out > 0 {
        warnings.push(format!(
            "{left_out} of the failed {key} left out, because a POST or a page with steps may have \
             taken effect; --all queues the whole job again"
        ));
    }
    input.set(key, &kept)?;
    Ok(kept.len())
}

fn has_steps(page: &RawValue) -> bool {
    #[derive(Deserialize)]
    struct Page {
        steps: Option<Vec<IgnoredAny>>,
    }
    let page = serde_json::from_str::<Page>(page.get());
    page.is_ok_and(|page| page.steps.is_some_and(|steps| !steps.is_empty()))
}

/// The failed pages become the start, and nothing is followed. Gives their number.
fn narrow_crawl(
    input: &mut OrderedObject,
    ends: &[ItemEnd],
    warnings: &mut Vec<String>,
) -> serde_json::Result<usize> {
    let failed = ends.iter().filter(|end| may_go_better(end));
    let mut start: Vec<_> = failed.filter_map(|end| end.url.as_deref()).collect();
    let failed_pages = start.len();
    // A crawl's headers go to the hosts of its start, so a new host there would get them too.
    if input.json("headers") != "null" {
        let trusted = start_hosts(input)?;
        start.retain(|url| host_of(url).is_some_and(|host| trusted.contains(&host)));
    }
    if start.len() < failed_pages {
        warnings.push(format!(
            "{} of the failed pages left out, because they are on hosts that the job's headers \
             were not meant for",
            failed_pages - start.len()
        ));
    }
    if start.len() > MAX_START_URLS {
        warnings.push(format!(
            "only the first {MAX_START_URLS} of {} failed pages are tried again",
            start.len()
        ));
        start.truncate(MAX_START_URLS);
    }
    input.set("start", &start)?;
    input.set("follow", &false)?;
    for key in ["followJson", "sitemaps", "maxPages"] {
        input.remove(key);
    }
    Ok(start.len())
}

fn start_hosts(input: &OrderedObject) -> serde_json::Result<BTreeSet<Host>> {
    let written = input.json("start");
    let urls: Vec<String> = match serde_json::from_str(written) {
        Ok(one) => vec![one],
        Err(_) => serde_json::from_str(written)?,
    };
    Ok(urls.iter().filter_map(|url| host_of(url)).collect())
}

fn host_of(url: &str) -> Option<Host> {
    let (host, _port) = Host::of(&Url::parse(url).ok()?)?;
    Some(host)
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::{Value, json};

    fn ends(results: Value) -> Vec<ItemEnd> {
        serde_json::from_value(results).unwrap()
    }

    #[test]
    fn a_crawl_starts_from_its_failed_pages_and_keeps_its_headers_from_new_hosts() {
        let written = json!({"start": "https://a.test/", "sitemaps": true, "headers": {"K": "v"}});
        let written = written.to_string();
        let mut input = OrderedObject::parse(&written).unwrap();
        let results = ends(json!([
            {"url": "https://a.test/", "status": 200},
            {"url": "https://a.test/gone", "status": 404},
            {"url": "https://a.test/busy", "status": 503},
            {"url": "https://b.test/", "status": 0, "error": "TypeError"},
        ]));
        let mut warnings = Vec::new();
        narrow_crawl(&mut input, &results, &mut warnings).unwrap();
        assert_eq!(
            serde_json::from_str::<Value>(&input.to_pretty().unwrap()).unwrap(),
            json!({"start": ["https://a.test/busy"], "follow": false, "headers": {"K": "v"}})
        );
        assert!(warnings[0].starts_with("1 of the failed pages left out"));
    }

    #[test]
    fn a_page_with_steps_is_left_out() {
        let pages = r#"{"pages": [{"id": 1, "steps": [{}]}, {"id": 2, "steps": []}, {"id": 3}]}"#;
        let mut input = OrderedObject::parse(pages).unwrap();
        let results = ends(json!([{"status": 500}, {"status": 429}, {"status": 403}]));
        let mut warnings = Vec::new();
        let is_safe = |_, page: &RawValue| !has_steps(page);
        narrow_list(&mut input, "pages", &results, is_safe, &mut warnings).unwrap();
        assert_eq!(input.json("pages"), r#"[{"id": 2, "steps": []}]"#);
        assert_eq!(warnings.len(), 1);
    }
}
