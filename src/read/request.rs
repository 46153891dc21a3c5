//! What a crawl asks for next.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Purpose {
    #[default]
    Page,
    Sitemap,
    /// A start site, whose robots.txt may name sitemaps.
    Site,
}
