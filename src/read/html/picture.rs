//! A picture's real address. One that loads lazily has a stand-in as its `src`, or none, and a
//! script copies the real address there from another attribute.

use super::page::{Error, Page, attribute};
use dom_query::NodeRef;
use url::Url;

/// In the order of trust. Where a lazy loader's attribute stands, the `src` beside it is a stand-in.
const ADDRESSES: [&str; 5] = [
    "data-src",
    "data-lazy-src",
    "data-original",
    "data-lazy",
    "src",
];
/// These list several addresses, each with its width.
const SETS: [&str; 3] = ["data-srcset", "data-lazy-srcset", "srcset"];

impl Page {
    /// `None` if it has no http or https address.
    pub(super) fn picture_url(&self, image: &NodeRef) -> Result<Option<Url>, Error> {
        for name in ADDRESSES.into_iter().chain(SETS) {
            let Some(value) = attribute(image, name) else {
                continue;
            };
            let written = match SETS.contains(&name) {
                true => value
                    .split_whitespace()
                    .next()
                    .map(|it| it.trim_end_matches(',')),
                false => Some(value.trim()),
            };
            // Some loaders use these attributes as switches, and a stand-in can be very long.
            let Some(written) =
                written.filter(|it| !matches!(*it, "" | "true") && !it.starts_with("data:"))
            else {
                continue;
            };
            if let Some(url) = self.resolve(written)?
                && matches!(url.scheme(), "http" | "https")
            {
                return Ok(Some(url));
            }
        }
        Ok(None)
    }
}
