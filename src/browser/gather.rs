//! Takes from a tab what its page's recipe needs, and makes a `Document` of it. `gather.js` does the
//! part inside the page. Decoding and parsing are left to `read`, once the tab is closed.

use std::collections::HashMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use url::Url;

use super::PageContext;
use super::clock::PageTime;
use super::devtools::CallError;
use super::devtools::commands::CaptureScreenshot;
use super::loaded::{Excerpt, PageContent};
use super::script::{GATHER, NUXT2};
use super::shown::Shown;
use super::tab::Tab;
use crate::base::MB;
use crate::base::warnings::WarningKind;
use crate::job::MAX_BODY_CHARS;
use crate::job::browser::Page;
use crate::net;
use crate::read::data::{self, MAX_BYTES, MAX_DEPTH};
use crate::read::{Dataset, Document, Extract, Payload, Payloads, Recipe};

const MAX_HTML_CHARS: usize = 2 * MB;
/// Far more than a real Nuxt 2 page holds, and few enough to be counted in a second or two.
const MAX_NUXT2_VALUES: usize = 5_000_000;

/// The default is that of a page with nothing. Each error says why that part is missing.
#[derive(Default)]
pub struct Gathered {
    from_script: ScriptResult,
    shown: Option<Shown>,
    nuxt2: Option<Payload>,
    nuxt_file: Option<Result<String, String>>,
    screenshot: Option<Result<String, String>>,
}

/// What `gather` in `gather.js` returns.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct ScriptResult {
    /// The texts of each dataset's scripts, or `None` if they are too large.
    scripts: HashMap<String, Option<Vec<String>>>,
    fields: Vec<Vec<Option<Excerpt>>>,
    html: Option<Excerpt>,
    /// Like `html`, but up to the limit of a crawl's page.
    body: Option<Excerpt>,
    truncated: bool,
    base_url: String,
    /// The `_payload.json` that the document names.
    nuxt_file: Option<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Limits {
    payload_bytes: usize,
    html_chars: usize,
    body_chars: usize,
    field_chars: usize,
}

impl Gathered {
    /// Takes all that the document itself holds.
    pub fn take(tab: &mut Tab, page: &Page, end: PageTime) -> Result<Gathered, CallError> {
        let fields = page.fields.as_deref().unwrap_or(&[]);
        let limits = Limits {
            payload_bytes: MAX_BYTES,
            html_chars: MAX_HTML_CHARS,
            body_chars: MAX_BODY_CHARS,
            field_chars: MAX_BODY_CHARS,
        };
        let script = GATHER.call("gather", (wanted_parts(&page.recipe), fields, limits));
        let mut gathered = Gathered {
            from_script: tab.run(&script, end)?,
            ..Gathered::default()
        };
        if page.recipe.uses_elements() {
            gathered.shown = Some(Shown::take(tab, end)?);
        }
        let nuxt_scripts = gathered.from_script.scripts.get(Dataset::NuxtData.name());
        if matches!(nuxt_scripts, Some(Some(scripts)) if scripts.is_empty()) {
            gathered.nuxt2 = match nuxt2(tab, end) {
                Ok(text) => text.map(Payload::Json),
                Err(error) if error.is_refusal() => Some(Payload::Unavailable(error.to_string())),
                Err(error) => return Err(error),
            };
        }
        Ok(gathered)
    }

    /// Adds the screenshot and Nuxt's payload file. Either one costs only its own extract if it
    /// does not come, so an error here ends the job.
    pub fn complete(
        &mut self,
        tab: &mut Tab,
        page: &Page,
        context: &PageContext,
        end: PageTime,
    ) -> Result<(), CallError> {
        if page.recipe.has(Extract::Screenshot) {
            self.screenshot = Some(match tab.call(CaptureScreenshot { format: "png" }, end) {
                Ok(shot) => Ok(shot.base64),
                Err(error) => Err(why_missing(error)?),
            });
        }
        if page.recipe.uses(Dataset::NuxtData)
            && let Some(source) = &self.from_script.nuxt_file
            && let Ok(base) = Url::parse(&self.from_script.base_url)
            && let Ok(url) = base.join(source)
        {
            self.fetch_nuxt_file(tab, context, url, end)?;
        }
        Ok(())
    }

    fn fetch_nuxt_file(
        &mut self,
        tab: &mut Tab,
        context: &PageContext,
        url: Url,
        end: PageTime,
    ) -> Result<(), CallError> {
        let gate = Arc::clone(&context.gate);
        let time = end.saturating_sub(tab.clock.now());
        let initiator = tab.navigation_guard.document_space();
        let task = tab.spawn(move || gate.fetch_file(&url, initiator, MAX_BYTES, time));
        self.nuxt_file = Some(match tab.join(&task, end) {
            Ok(Ok((text, false))) => Ok(text),
            Ok(Ok((_, true))) => Err(data::Error::TooLarge.to_string()),
            Ok(Err(net::Error::Halt(halt))) => return Err(halt.into()),
            Ok(Err(error)) => Err(error.to_string()),

            Err(error) => Err(why_missing(error)?),
        });
        Ok(())
    }

    /// A screenshot that is missing adds to `warnings`.
    pub fn into_content(
        self,
        url: Url,
        status: u16,
        warnings: &mut Vec<(WarningKind, String)>,
    ) -> PageContent {
        let mut from_script = self.from_script;
        let mut payloads = Payloads::default();
        for dataset in Dataset::ALL {
            let payload = match from_script.scripts.remove(dataset.name()) {
                Some(Some(scripts)) => Payload::Scripts(scripts),
                Some(None) => Payload::Unavailable(data::Error::TooLarge.to_string()),
                None => Payload::Scripts(Vec::new()),
            };
            payloads.by_dataset.insert(dataset, payload);
        }
        if let Some(payload) = self.nuxt2 {
            payloads.by_dataset.insert(Dataset::NuxtData, payload);
        }
        let mut document = Document::empty(url, status);
        document.payloads = Some(payloads);
        document.nuxt_file = self.nuxt_file;
        if let Some(body) = from_script.body {
            document.text = body.text;
            document.is_truncated = body.is_cut;
        }
        if let Some(shown) = self.shown {
            from_script.truncated |= shown.is_cut;
            shown.add_to(&mut document);
        }
        if let Some(Err(why)) = &self.screenshot {
            warnings.push(("screenshot", format!("screenshot is left empty: {why}")));
        }
        PageContent {
            document,
            html: from_script.html,
            screenshot: self.screenshot.and_then(Result::ok),
            fields: from_script.fields,
            is_truncated: from_script.truncated,
        }
    }
}

/// The names under which `gather.js` knows what a recipe needs.
fn wanted_parts(recipe: &Recipe) -> Vec<&'static str> {
    let mut names: Vec<_> = recipe.datasets().map(Dataset::name).collect();
    if recipe.has(Extract::Html) {
        names.push("html");
    }
    if recipe.has(Extract::Body) {
        names.push("body");
    }
    names
}

/// Runs in the page's own world, which alone can see the payload.
fn nuxt2(tab: &mut Tab, end: PageTime) -> Result<Option<String>, CallError> {
    let script = NUXT2.call("nuxt2", [MAX_BYTES, MAX_DEPTH, MAX_NUXT2_VALUES]);
    let evaluated = tab.call(script.command(), end)?;
    script.returned(evaluated)
}

/// The reason for a warning, unless the error ends the job.
fn why_missing(error: CallError) -> Result<String, CallError> {
    match error {
        error if error.ends_the_job() => Err(error),
        CallError::Timeout => Ok("it did not come in time".to_owned()),
        error => Ok(error.to_string()),
    }
}
