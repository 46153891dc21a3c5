//! Runs a `browser.batch` job.

use super::{Context, Halt, Results};
use crate::home::Settings;
use crate::job::Failure;
use crate::job::browser::Batch;

pub fn obstacle(_: &Settings) -> Option<String> {
    Some("this build cannot run browser jobs yet".into())
}

/// Puts each of `results.pending()`. On a stop it returns `Halt::Stopped` without putting the page under way.
pub fn run(_: &Batch, context: &Context, _: &Results) -> Result<(), Halt> {
    Err(Halt::Failed(obstacle(&context.settings).unwrap_or_default()))
}

/// Puts the result of a page that is not loaded.
pub fn abandon(batch: &Batch, index: usize, failure: &Failure, results: &Results) -> std::io::Result<()> {
    let page = &batch.pages[index];
    let item = serde_json::json!({"id": page.id, "url": page.requested, "finalUrl": page.requested, "status": 0,
        "captures": [], "error": failure.name, "errorDetail": failure.detail});
    results.put(index, &item, true)
}
