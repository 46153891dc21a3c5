//! Finds the scripts in which a served page embeds its data, as `gather.js` finds them in a browser.
//! Decoding them is left to `data`.

use super::page::{Error, Page, attribute};
use crate::read::{Dataset, Payload, Payloads};
use dom_query::{NodeRef, local_name};

impl Page {
    pub(super) fn payloads(
        &self,
        wanted: impl Iterator<Item = Dataset>,
    ) -> Result<Payloads, Error> {
        let mut payloads = Payloads::default();
        for dataset in wanted {
            let payload = match dataset {
                Dataset::Json => continue,
                Dataset::JsonLd => Payload::Scripts(self.json_ld_scripts().collect()),
                Dataset::NextData => self.scripts_where(|it| has_id(it, "__NEXT_DATA__")),
                Dataset::NextFlight => self.scripts_where(|it| source(it).contains("__next_f")),
                Dataset::NuxtData => self.nuxt_payload(&mut payloads)?,
            };
            payloads.by_dataset.insert(dataset, payload);
        }
        Ok(payloads)
    }

    pub(super) fn json_ld_scripts(&self) -> impl Iterator<Item = String> {
        self.scripts()
            .filter(is_json_ld)
            .map(|script| source(&script))
    }

    /// Also notes in `payloads` the file that has the rest, if the script names one.
    fn nuxt_payload(&self, payloads: &mut Payloads) -> Result<Payload, Error> {
        let by_id = self.scripts().find(|it| has_id(it, "__NUXT_DATA__"));
        let found = by_id.or_else(|| self.scripts().find(|it| it.has_attr("data-nuxt-data")));
        let Some(script) = found else {
            let mut sources = self.scripts().map(|script| source(&script));
            if sources.any(|source| source.contains("window.__NUXT__")) {
                let why =
                    "Nuxt 2's payload is a program, which needs a browser; set render (--render)";
                return Ok(Payload::Unavailable(why.to_owned()));
            }
            return Ok(Payload::Scripts(Vec::new()));
        };
        if let Some(written) = attribute(&script, "data-src").filter(|it| !it.is_empty()) {
            payloads.nuxt_file = self.resolve(&written)?;
        }
        Ok(Payload::Scripts(vec![source(&script)]))
    }

    fn scripts_where(&self, is_wanted: impl Fn(&NodeRef) -> bool) -> Payload {
        let wanted = self.scripts().filter(is_wanted);
        Payload::Scripts(wanted.map(|script| source(&script)).collect())
    }

    fn scripts(&self) -> impl Iterator<Item = NodeRef<'_>> {
        self.elements(local_name!("script"))
    }
}

fn is_json_ld(script: &NodeRef) -> bool {
    let Some(kind) = attribute(script, "type") else {
        return false;
    };
    let essence = kind.split_once(';').map_or(&*kind, |(essence, _)| essence);
    essence.trim().eq_ignore_ascii_case("application/ld+json")
}

fn has_id(script: &NodeRef, id: &str) -> bool {
    attribute(script, "id").is_some_and(|found| &*found == id)
}

fn source(script: &NodeRef) -> String {
    script.immediate_text().into()
}
