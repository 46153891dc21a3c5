//! The scripts in which a page embeds its data, found as `gather` finds them in a browser.

use super::page::{Error, Page, attribute};
use dom_query::{NodeRef, local_name};
use url::Url;

/// What a Nuxt page carries.
pub enum Nuxt {
    None,
    /// Nuxt 2's payload is a program, which only a browser can run.
    Program,
    /// The inline payload, and the file that has the rest.
    Payload(String, Option<Url>),
}

impl Page {
    pub fn next_data_script(&self) -> Option<String> {
        self.scripts()
            .find(|script| has_id(script, "__NEXT_DATA__"))
            .as_ref()
            .map(source)
    }

    pub fn next_flight_scripts(&self) -> Vec<String> {
        let sources = self.scripts().map(|script| source(&script));
        sources
            .filter(|source| source.contains("__next_f"))
            .collect()
    }

    pub fn json_ld_scripts(&self) -> Vec<String> {
        let is_json_ld = |script: &NodeRef| {
            let kind = attribute(script, "type").unwrap_or_default();
            let essence = kind.split(';').next().unwrap_or_default();
            essence.trim().eq_ignore_ascii_case("application/ld+json")
        };
        self.scripts()
            .filter(is_json_ld)
            .map(|script| source(&script))
            .collect()
    }

    pub fn nuxt(&self) -> Result<Nuxt, Error> {
        let by_id = self
            .scripts()
            .find(|script| has_id(script, "__NUXT_DATA__"));
        let payload = by_id.or_else(|| {
            self.scripts()
                .find(|script| script.has_attr("data-nuxt-data"))
        });
        let Some(payload) = payload else {
            let is_program = self
                .scripts()
                .any(|script| source(&script).contains("window.__NUXT__"));
            return Ok(if is_program {
                Nuxt::Program
            } else {
                Nuxt::None
            });
        };
        let file = match attribute(&payload, "data-src") {
            Some(written) if !written.is_empty() => self.resolve(&written)?,
            _ => None,
        };
        Ok(Nuxt::Payload(source(&payload), file))
    }

    fn scripts(&self) -> impl Iterator<Item = NodeRef<'_>> {
        self.elements(local_name!("script"))
    }
}

fn has_id(script: &NodeRef, id: &str) -> bool {
    attribute(script, "id").is_some_and(|found| &*found == id)
}

fn source(script: &NodeRef) -> String {
    script.immediate_text().into()
}
