//! Decides what trying an ended job again means, and makes the job file for it. A batch is narrowed
//! to the items that went wrong. A crawl's file is never edited: its pages lead to each other, and
//! its start URLs decide where its headers and logins go. Queuing is left to the caller.

use super::error::JobError;
use super::items::{self, ItemEnd};
use super::outcome::State;
use super::record::{Record, RetryOf};
use crate::base::json::OrderedObject;
use crate::job::{Job, JobFile, Kind, http};
use serde_json::value::RawValue;
use std::io::Read;

#[derive(Debug, Default)]
pub struct Plan {
    /// `None` if there is nothing to try again.
    pub job: Option<(JobFile, RetryOf)>,
    pub warnings: Vec<String>,
}

/// `open_results` is called only for a batch that is to be narrowed.
pub fn plan<E: From<JobError>>(
    record: &Record,
    input: &[u8],
    is_whole: bool,
    open_results: impl FnOnce() -> Result<Box<dyn Read>, E>,
) -> Result<Plan, E> {
    if is_whole {
        return Ok(whole(record, input)?);
    }
    if !record.state.has_ended() {
        record.results()?;
    }
    if record.demand.kind == Kind::Crawl {
        return Ok(of_crawl(record, input)?);
    }
    if record.demand.kind == Kind::Exec || record.results().is_err() {
        let id = record.id.clone();
        return Err(JobError::NoItemsToRetry { id }.into());
    }
    Ok(of_batch(record, input, open_results()?)?)
}

fn whole(record: &Record, input: &[u8]) -> Result<Plan, JobError> {
    record.check_ended()?;
    let retry_of = RetryOf {
        id: record.id.clone(),
        is_partial: record.retry_of.as_ref().is_some_and(|it| it.is_partial),
    };
    Ok(Plan {
        job: Some((record.parse(input)?, retry_of)),
        warnings: Vec::new(),
    })
}

fn of_crawl(record: &Record, input: &[u8]) -> Result<Plan, JobError> {
    // Where the device reported no gaps because it is too old, any bad item may be one.
    let may_hide_gaps = !record.was_judged() && record.has_trouble();
    if may_hide_gaps || !record.gaps().is_empty() {
        return whole(record, input);
    }
    let why = match record.state {
        _ if !record.was_judged() => "has no bad item, but the release that ran it knew no gaps",
        State::Failed => "missed its expect, but has no gaps",
        _ => return Ok(Plan::default()),
    };
    Ok(Plan {
        job: None,
        warnings: vec![format!("the crawl {why}; --all queues it again")],
    })
}

/// The same job, with only the items that may go better and are safe to repeat.
fn of_batch(record: &Record, input: &[u8], results: impl Read) -> Result<Plan, JobError> {
    let file = record.parse(input)?;
    let ends = items::read(results).map_err(|why| record.damaged(why))?;
    let failed = (0..file.job.items()).filter(|&at| ends.get(at).is_some_and(may_go_better));
    let (kept, left_out): (Vec<_>, Vec<_>) =
        failed.partition(|&at| is_safe_to_repeat(record, &file.job, at));
    let key = match file.job.kind() {
        Kind::Browser => "pages",
        _ => "requests",
    };
    let mut plan = Plan::default();
    if !left_out.is_empty() {
        plan.warnings.push(format!(
            "{} of the failed {key} left out, because a POST or a page with steps may have taken \
             effect; --all queues the whole job again",
            left_out.len()
        ));
    } else if kept.is_empty() && !record.gaps().is_empty() {
        let warning = "the job has gaps, but no page with an error, a 429 or a 5xx; --all queues \
                       the whole job again";
        plan.warnings.push(warning.into());
    }
    if !kept.is_empty() {
        let text = narrow(&file, key, &kept).map_err(|why| record.damaged(why))?;
        let retry_of = RetryOf {
            id: record.id.clone(),
            is_partial: true,
        };
        plan.job = Some((record.parse(text.as_bytes())?, retry_of));
    }
    Ok(plan)
}

fn may_go_better(end: &ItemEnd) -> bool {
    end.error.is_some() || end.status == 429 || end.status >= 500
}

/// An item's error does not tell whether a POST was sent, since it may be that of a redirect. Only
/// the device's journal does.
fn is_safe_to_repeat(record: &Record, job: &Job, at: usize) -> bool {
    let missing = record.outcome.as_ref().and_then(|it| it.missing.as_ref());
    let is_unsent = missing.is_some_and(|missing| missing.unsent_posts.contains(&at));
    match job {
        Job::Http(batch) => batch.requests[at].method == http::Method::Get || is_unsent,
        Job::Browser(batch) => batch.pages[at].steps.is_empty(),
        Job::Exec(_) | Job::Crawl(_) => false,
    }
}

/// The file's text with only the `kept` items of the list at `key`.
fn narrow(file: &JobFile, key: &str, kept: &[usize]) -> serde_json::Result<String> {
    let written = OrderedObject::parse(&file.text)?;
    let mut input = OrderedObject::parse(written.json("input"))?;
    let listed: Vec<Box<RawValue>> = serde_json::from_str(input.json(key))?;
    let items: Vec<_> = kept.iter().filter_map(|&at| listed.get(at)).collect();
    input.set(key, &items)?;
    let mut narrowed = written.clone();
    narrowed.set("input", &input)?;
    // The rows were expected of all the items together. A minimum of 0 is a permission, and stays.
    let min_rows = file.expect.as_ref().and_then(|expect| expect.min_rows);
    if min_rows.is_some_and(|rows| rows > 0) {
        let mut expect = OrderedObject::parse(written.json("expect"))?;
        expect.remove("minRows");
        narrowed.set("expect", &expect)?;
    }
    narrowed.to_pretty()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fleet::queue::Outcome;
    use serde_json::{Value, json};

    /// The plan for a job of this file that had these results.
    fn plan_for(file: &Value, outcome: Outcome, results: Value) -> Plan {
        let file = file.to_string();
        let mut record = Record::sample("a", &file);
        record.state = outcome.state;
        record.outcome = Some(Outcome {
            results: Some(1),
            ..outcome
        });
        let open = || -> Result<Box<dyn Read>, JobError> {
            Ok(Box::new(std::io::Cursor::new(results.to_string())))
        };
        plan(&record, file.as_bytes(), false, open).unwrap()
    }

    #[test]
    fn a_batch_leaves_its_pages_with_steps_and_its_min_rows_behind() {
        let page = |id, steps| json!({"id": id, "url": "https://a.test/", "steps": steps});
        let pages = [
            page("a", json!([{"press": "Tab"}])),
            page("b", json!([])),
            page("c", json!([])),
        ];
        let expect = json!({"minRows": 5, "maxErrors": 1});
        let file = json!({"type": "browser.batch", "input": {"pages": pages}, "expect": expect});
        let results = json!([{"status": 500}, {"status": 429}, {"status": 403}]);
        let plan = plan_for(&file, Outcome::new(State::Done), results);
        let (narrowed, retry_of) = plan.job.unwrap();
        let narrowed: Value = serde_json::from_str(&narrowed.text).unwrap();
        assert_eq!(narrowed["input"]["pages"], json!([pages[1]]));
        assert_eq!(narrowed["expect"], json!({"maxErrors": 1}));
        assert!(retry_of.is_partial);
        assert_eq!(plan.warnings.len(), 1);
    }

    #[cfg(feature = "crawl")]
    #[test]
    fn a_crawl_without_gaps_is_queued_only_if_its_device_could_not_report_them() {
        let file = json!({"type": "crawl", "input": {"start": "https://a.test/"}});
        for (state, is_judged, http_errors, is_queued, warnings) in [
            (State::Done, true, 1, false, 0),
            (State::Failed, true, 1, false, 1),
            (State::Done, false, 0, false, 1),
            (State::Done, false, 1, true, 0),
        ] {
            let outcome = Outcome {
                http_errors,
                missing: is_judged.then(Box::default),
                ..Outcome::new(state)
            };
            let plan = plan_for(&file, outcome, Value::Null);
            let found = (plan.job.is_some(), plan.warnings.len());
            assert_eq!(found, (is_queued, warnings), "{state} {is_judged}");
        }
    }
}
