//! A page's `rows`, `markdown` and `links`: the rendered document, read by the code that reads a
//! crawl's pages.

use crate::base::Halt;
use serde_json::json;
use url::Url;

use super::decode::PageDecoder;
use super::devtools::CallError;
use super::harvest::Loss;
use super::result::PageResult;
use crate::base::json::quote;
use crate::job::browser::Extract;
use crate::job::rows::{Dataset, Source};
use crate::read::html::rows::{ByPath, Table};
use crate::read::html::{self, Page as Document};

#[derive(Default)]
struct Read {
    rows: Table,
    links: Vec<Url>,
    markdown: Option<String>,
}

impl PageDecoder<'_> {
    pub(super) fn add_reading(&mut self, result: &mut PageResult) -> Result<(), CallError> {
        let page = self.page;
        let url = Url::parse(&result.final_url).unwrap_or_else(|_| page.url.clone());
        let rows = page.reading.rows.as_ref().filter(|rows| rows.are_on(&url));
        let source = rows.map(|rows| &rows.source);
        let mut read = match self.read_document(&url, source) {
            Ok(read) => read,
            Err(limit) => {
                let failure = limit.into_failure().map_err(Halt::Stopped)?;
                result.failure.get_or_insert(failure);
                return Ok(());
            }
        };
        if let Some(Source::Data(data, by_path)) = source {
            let table = self.rows_from(*data, by_path);
            read.rows = self.or_warn("rows", table)?.unwrap_or_default();
        }

        result.row_count = read.rows.count();
        let mask = self.context.secrets.mask();
        let mut add = |name, json: Option<String>| result.add(name, json.map(|it| mask.json(it)));
        if page.reading.rows.is_some() {
            add("rows", Some(read.rows.to_json()));
        }
        if page.extract.contains(&Extract::Links) {
            let links: Vec<_> = read.links.iter().map(Url::as_str).collect();
            add(Extract::Links.name(), Some(json!(links).to_string()));
        }
        if page.extract.contains(&Extract::Markdown) {
            add(
                Extract::Markdown.name(),
                read.markdown.as_deref().map(quote),
            );
        }
        Ok(())
    }

    fn read_document(&mut self, url: &Url, rows: Option<&Source>) -> Result<Read, html::Error> {
        let mut read = Read::default();
        let Some(text) = self.harvest.gathered.document.take() else {
            return Ok(read);
        };
        // Masked first too, because Markdown's escapes would disguise a secret.
        let text = text.masked(self.context.secrets.mask());
        let document = Document::parse(&text, url, &self.context.cancel)?;
        if let Some(Source::Document(by_css)) = rows {
            read.rows = by_css.of(&document)?;
        }
        if self.page.extract.contains(&Extract::Links) {
            read.links = document.links()?;
        }
        if self.page.extract.contains(&Extract::Markdown) {
            read.markdown = document.into_markdown(self.page.reading.main.as_ref())?;
        }
        Ok(read)
    }

    fn rows_from(&mut self, data: Dataset, by_path: &ByPath) -> Result<Option<Table>, Loss> {
        let Some(json) = self.data(data.name())? else {
            return Ok(None);
        };
        let table = by_path.of(&json);
        self.decoded.insert(data.name(), json);
        Ok(Some(table?))
    }
}
