//! `doctor URL`: fetches the URL once as an HTTP job and once as a browser job, and reports how
//! each went.

use serde::Deserialize;
use serde_json::json;

use super::report::Finding;
use crate::base::Halt;
use crate::cli::{Exit, Result};
use crate::job::{Job, JobFile, Kind};
use crate::results::export::Export;
use crate::results::journal::Shape;
use crate::rules::policy::Host;
use crate::run::{self, Context, Output, Results};

pub struct UrlChecks {
    pub fetch: Job,
    pub load: Job,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct CheckedItem {
    status: u16,
    error: Option<String>,
    #[serde(default)]
    error_detail: String,
}

impl UrlChecks {
    pub fn of(url: &str) -> Result<UrlChecks> {
        if url.parse().ok().and_then(|url| Host::of(&url)).is_none() {
            let rule = "URL: give a whole http or https URL, such as https://example.com/";
            return Err(Exit::Usage(rule.into()));
        }
        let job = |kind: Kind, input| {
            let text = json!({"type": kind, "input": input}).to_string();
            JobFile::parse(text.as_bytes()).map(|file| file.job)
        };
        let request = json!({"id": "doctor", "url": url});
        let page = json!({"id": "doctor", "url": url, "extract": []});
        Ok(UrlChecks {
            fetch: job(Kind::Http, json!({"requests": [request], "delayMs": 0}))?,
            load: job(Kind::Browser, json!({"pages": [page], "delayMs": 0}))?,
        })
    }
}

pub fn run(job: &Job, context: &Context) -> Finding {
    let mut finding = match only_item(job, context) {
        Ok(item) => match item.error {
            Some(name) => Finding::bad(format!("{name}: {}", item.error_detail)),
            None => Finding::good(format!("status {}", item.status)),
        },
        Err(halt) => Finding::bad(halt),
    };
    let capability = job.kind().capability();
    if !context.settings.capabilities.contains(&capability) {
        finding.downgrade("That capability is off.");
    }
    finding
}

fn only_item(job: &Job, context: &Context) -> std::result::Result<CheckedItem, Halt> {
    let mut document = Vec::new();
    let export = Export::json(&mut document, Shape::of(job.kind()));
    let mut output = Output::new(export, context.home.clone())?;
    let results = Results::new(&mut output, job, &context.warnings, &|_| {})?;
    run::run(job, context, &results)?;
    drop(results);
    output.finish()?;
    let [item] = serde_json::from_slice(&document).map_err(std::io::Error::from)?;
    Ok(item)
}
