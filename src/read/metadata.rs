//! What a page says of itself. Finding it is left to `html::metadata`.

use serde::Serialize;

/// Dates are ISO 8601, and several authors are joined by a comma.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Metadata {
    /// The headline, without the site's name.
    pub title: Option<String>,
    pub author: Option<String>,
    pub published: Option<String>,
    pub modified: Option<String>,
    pub description: Option<String>,
    pub language: Option<String>,
    pub site_name: Option<String>,
    pub canonical: Option<String>,
    pub image: Option<String>,
}
