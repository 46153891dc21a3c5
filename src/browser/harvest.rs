//! Takes the raw material of the extracts from a tab. [`super::decode`] turns it into the extracts
//! once the tab is closed.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use url::Url;

use super::PageContext;
use super::clock::PageTime;
use super::devtools::CallError;
use super::devtools::commands::CaptureScreenshot;
use super::script::{GATHER, NUXT2};
use super::tab::Tab;
use crate::base::MB;
use crate::base::panics::Panic;
use crate::job::MAX_BODY_CHARS;
use crate::job::browser::{Extract, Page};
use crate::net;
use crate::read::data::{self, MAX_BYTES, MAX_DEPTH};
use crate::rules::secret::Mask;

const MAX_HTML_CHARS: usize = 2 * MB;
/// Far more than a real Nuxt 2 page holds, and few enough to be counted in a second or two.
const MAX_NUXT2_VALUES: usize = 5_000_000;

/// The default is that of a page with nothing.
#[derive(Default)]
pub struct Harvest {
    pub gathered: Gathered,
    pub nuxt2: Option<Result<String, Loss>>,
    pub nuxt_file: Option<Result<String, Loss>>,
    pub screenshot: Option<Result<String, Loss>>,
}

/// What `gather` in `gather.js` returns.
#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Gathered {
    /// The texts of each extract's scripts; `None` if they are too large.
    pub scripts: HashMap<String, Option<Vec<String>>>,
    pub fields: Vec<Vec<Option<Excerpt>>>,
    pub html: Option<Excerpt>,
    /// Like `html`, but up to the limit of a crawl's page.
    #[cfg(feature = "crawl")]
    pub document: Option<Excerpt>,
    pub truncated: bool,
    base_url: String,
    /// The `_payload.json` that the document names.
    nuxt_file: Option<String>,
}

/// A text, or as much of it as its limit allows. It is cut in the page, which must never be told a
/// secret that is not meant for it.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Excerpt {
    text: String,
    is_cut: bool,
}

impl Excerpt {
    pub fn masked(self, mask: &Mask) -> String {
        if self.is_cut {
            mask.cut_text(self.text)
        } else {
            mask.text(self.text)
        }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Limits {
    payload_bytes: usize,
    html_chars: usize,
    document_chars: usize,
    field_chars: usize,
}

/// Why one extract, or a part of one, is missing.
#[derive(Debug)]
pub enum Loss {
    Browser(CallError),
    Fetch(net::Error),
    Data(data::Error),
    Panic(Panic),
}

impl Harvest {
    pub fn gather(tab: &mut Tab, page: &Page, end: PageTime) -> Result<Harvest, CallError> {
        let wanted = page.materials();
        let fields = page.fields.as_deref().unwrap_or_default();
        let limits = Limits {
            payload_bytes: MAX_BYTES,
            html_chars: MAX_HTML_CHARS,
            document_chars: MAX_BODY_CHARS,
            field_chars: MAX_BODY_CHARS,
        };
        let mut harvest = Harvest {
            gathered: tab.run(&GATHER.call("gather", (wanted, fields, limits)), end)?,
            ..Harvest::default()
        };
        let nuxt_scripts = harvest.gathered.scripts.get(Extract::NuxtData.name());
        if matches!(nuxt_scripts, Some(Some(scripts)) if scripts.is_empty()) {
            harvest.nuxt2 = match nuxt2(tab, end) {
                Ok(text) => text.map(Ok),
                Err(error) if error.is_refusal() => Some(Err(Loss::Browser(error))),
                Err(error) => return Err(error),
            };
        }
        Ok(harvest)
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
        if page.extract.contains(&Extract::Screenshot) {
            let shot = tab.call(CaptureScreenshot { format: "png" }, end);
            let shot = shot.map(|shot| shot.base64).map_err(Loss::Browser);
            self.screenshot = Some(unless_job_ends(shot)?);
        }
        if page.materials().contains(&Extract::NuxtData.name())
            && let Some(source) = &self.gathered.nuxt_file
            && let Ok(base) = Url::parse(&self.gathered.base_url)
            && let Ok(url) = base.join(source)
        {
            let file = fetch_file(tab, context, url, end);
            self.nuxt_file = Some(unless_job_ends(file)?);
        }
        Ok(())
    }
}

/// Runs in the page's own world, which alone can see the payload.
fn nuxt2(tab: &mut Tab, end: PageTime) -> Result<Option<String>, CallError> {
    let script = NUXT2.call("nuxt2", [MAX_BYTES, MAX_DEPTH, MAX_NUXT2_VALUES]);
    let evaluated = tab.call(script.command(), end)?;
    script.returned(evaluated)
}

fn fetch_file(
    tab: &mut Tab,
    context: &PageContext,
    url: Url,
    end: PageTime,
) -> Result<String, Loss> {
    let gate = Arc::clone(&context.gate);
    let time = end.saturating_sub(tab.clock.now());
    let task = tab.spawn(move || gate.fetch_file(&url, MAX_BYTES, time));
    match tab.join(&task, end).map_err(Loss::Browser)? {
        Ok(Ok((text, false))) => Ok(text),
        Ok(Ok((_, true))) => Err(data::Error::TooLarge.into()),
        Ok(Err(net::Error::Halt(halt))) => Err(Loss::Browser(halt.into())),
        Ok(Err(error)) => Err(Loss::Fetch(error)),
        Err(panic) => Err(Loss::Panic(panic)),
    }
}

fn unless_job_ends(part: Result<String, Loss>) -> Result<Result<String, Loss>, CallError> {
    match part {
        Err(Loss::Browser(error)) if error.ends_the_job() => Err(error),
        other => Ok(other),
    }
}

impl From<data::Error> for Loss {
    fn from(error: data::Error) -> Loss {
        Loss::Data(error)
    }
}

impl fmt::Display for Loss {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Loss::Browser(CallError::Timeout) => f.write_str("it did not come in time"),
            Loss::Browser(error) => error.fmt(f),
            Loss::Fetch(error) => error.fmt(f),
            Loss::Data(error) => error.fmt(f),
            Loss::Panic(panic) => panic.fmt(f),
        }
    }
}
