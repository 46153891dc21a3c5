//! Looks at one page, for `read` and `inspect`. That is a crawl which follows no link, and whose one item is kept in
//! memory.

use super::{Destination, Device, Presentation, Result, Run, Verdict};
use crate::base::cancel::{Cancel, lock};
use crate::base::json::OrderedObject;
use crate::job::{Job, JobFile};
use crate::read::Extract;
use crate::results::export::{Format, markdown_file};
use serde_json::json;
use std::io::{self, Write};
use std::sync::{Arc, Mutex};

/// A page that only refreshes leads on to another, and that one perhaps too.
const MAX_PAGES: usize = 5;

pub struct OnePage {
    pub verdict: Verdict,
    /// As JSON. `None` if the run was stopped before it had one.
    pub item: Option<String>,
}

/// The results of a run, which both its destination and its caller hold.
#[derive(Clone, Default)]
struct Memory(Arc<Mutex<Vec<u8>>>);

impl OnePage {
    /// The job that gives a page's Markdown and metadata. `render` is the crawl's option, if it is given.
    pub fn reading_job(url: &str, main: Option<&str>, render: Option<bool>) -> Result<JobFile> {
        job_of(url, &["markdown", "metadata"], main, render)
    }

    /// The job that says how to get a page's data. It runs here only, since no file can spell it.
    pub fn inspection_job(url: &str, render: Option<bool>) -> Result<JobFile> {
        let mut file = job_of(url, &["metadata"], None, render)?;
        if let Job::Crawl(crawl) = &mut file.job {
            Arc::make_mut(&mut crawl.recipe).extract = vec![Extract::Inspection];
        }
        Ok(file)
    }

    pub fn load(device: Device, file: JobFile, cancel: Cancel) -> Result<OnePage> {
        let memory = Memory::default();
        let presentation = Presentation {
            format: Format::Ndjson,
            files: None,
            has_bom: false,
        };
        let destination = Destination::stream(Box::new(memory.clone()), false, presentation);
        let verdict = Run::prepare(device, file, cancel)?.execute(destination, &|_| {})?;
        let results = lock(&memory.0);
        let item = String::from_utf8_lossy(&results)
            .lines()
            .last()
            .map(str::to_owned);
        Ok(OnePage { verdict, item })
    }

    /// With its front matter. `None` if the page failed, or is of a kind that has no text.
    pub fn markdown(&self) -> Option<String> {
        markdown_file(&OrderedObject::parse(self.item.as_ref()?).ok()?)
    }

    /// The URL, its status and what was found there. `None` if the page failed.
    pub fn inspection(&self) -> Option<OrderedObject<'static>> {
        let item = OrderedObject::parse(self.item.as_ref()?).ok()?;
        let found = OrderedObject::parse(item.get(Extract::Inspection.name())?.get()).ok()?;
        let mut inspection = OrderedObject::default();
        inspection.set("url", &item.get("url")?).ok()?;
        inspection.set("status", &item.get("status")?).ok()?;
        inspection
            .set("rendered", &(item.json("rendered") == "true"))
            .ok()?;
        for (name, value) in found.iter() {
            inspection.set(name, &value).ok()?;
        }
        Some(inspection)
    }

    /// Its media type, in words that complete "The page is …".
    pub fn kind(&self) -> String {
        self.content_type().unwrap_or("of an unknown type".into())
    }

    fn content_type(&self) -> Option<String> {
        OrderedObject::parse(self.item.as_ref()?)
            .ok()?
            .text("contentType")
    }
}

fn job_of(
    url: &str,
    extract: &[&str],
    main: Option<&str>,
    render: Option<bool>,
) -> Result<JobFile> {
    let input = json!({
        "start": url, "follow": false, "maxPages": MAX_PAGES,
        "extract": extract, "main": main, "render": render,
    });
    let file = json!({"type": "crawl", "input": input});
    Ok(JobFile::parse(file.to_string().as_bytes())?)
}

impl Write for Memory {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        lock(&self.0).write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
