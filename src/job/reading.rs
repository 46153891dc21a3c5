//! A browser page's `rows` and `main`. They, and the extracts `markdown` and `links`, read the
//! rendered document as a crawl reads a served one, and so need the Cargo feature `crawl`.

use super::Notes;
use super::browser::Extract;
use crate::base::json_input::{Invalid, Node, Object};

#[cfg(feature = "crawl")]
pub use full::Reading;
#[cfg(not(feature = "crawl"))]
pub use refused::Reading;

/// The first field of `page` that needs the feature, if any does.
fn asked_for<'a>(page: &'a Object, extracts: &[Extract]) -> Option<&'a Node<'a>> {
    let given = |name| page.written(name).filter(|node| !node.is_null());
    let has_extract = extracts.iter().any(|extract| extract.reads_document());
    let extract = given("extract").filter(|_| has_extract);
    given("rows").or(given("main")).or(extract)
}

#[cfg(feature = "crawl")]
mod full {
    use super::*;
    use crate::job::needs;
    use crate::job::rows::{self, Rows, Source};
    use crate::read::html::Selector;

    #[derive(Clone, Debug, Default)]
    pub struct Reading {
        pub rows: Option<Rows>,
        pub main: Option<Selector>,
    }

    impl Reading {
        pub(in crate::job) fn parse(
            page: &Object,
            extracts: &[Extract],
            notes: &mut Notes,
        ) -> Result<Reading, Invalid> {
            if asked_for(page, extracts).is_some() {
                notes.needs(needs::CRAWL);
            }
            let main = page.get("main", |node| {
                if !extracts.contains(&Extract::Markdown) {
                    notes.warn(
                        node.invalid("has no effect, because extract does not ask for markdown"),
                    );
                }
                rows::selector(node)
            })?;
            let rows = page.get("rows", |node| Rows::parse(node, notes))?;
            Ok(Reading { rows, main })
        }

        /// The name of what the rows are made of: `document`, or that of some data.
        pub fn material(&self) -> Option<&'static str> {
            match &self.rows.as_ref()?.source {
                Source::Document(_) => Some("document"),
                Source::Data(data, _) => Some(data.name()),
            }
        }
    }
}

#[cfg(not(feature = "crawl"))]
mod refused {
    use super::*;

    #[derive(Clone, Debug, Default)]
    pub struct Reading {}

    impl Reading {
        pub(in crate::job) fn parse(
            page: &Object,
            extracts: &[Extract],
            _: &mut Notes,
        ) -> Result<Reading, Invalid> {
            match asked_for(page, extracts) {
                Some(node) => Err(node.invalid(crate::job::NOT_IN_CORE_BUILD)),
                None => Ok(Reading {}),
            }
        }

        pub fn material(&self) -> Option<&'static str> {
            None
        }
    }
}
