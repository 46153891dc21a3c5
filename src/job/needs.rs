//! What a job needs of a device besides its type: optional features of the job file, and secrets. A
//! device ignores a field that it does not know, so a hub must not give it a job that has one. The
//! hub compares these names with those that each device reports.

use crate::read::HAS_HTML_PARSER;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;

/// The name under which a device says that it understands a part of a job file. A name never
/// changes its meaning. To add one, list it below and call `Notes::needs` where its
/// field is read.
pub type Feature = &'static str;

pub const SECRETS: Feature = "secrets";
pub const BASE64: Feature = "base64";
/// A `parallelSites` over 32.
pub const MANY_SITES: Feature = "manySites";
pub const STEPS: Feature = "steps";
pub const ENV: Feature = "env";
/// The job type, and `rows`, `main`, `markdown` and `links` on a browser page.
pub const CRAWL: Feature = "crawl";
pub const EXPECT: Feature = "expect";
/// A field of `rows` that has `optional`, or that is an object beside `from`.
pub const OPTIONAL: Feature = "optional";
/// The extract of that name.
pub const METADATA: Feature = "metadata";
/// `match` and `as` in a field, or any filter after a ` | `.
pub const FILTERS: Feature = "filters";
pub const TABLE: Feature = "table";
/// `rows` without `fields`.
pub const ALL_COLUMNS: Feature = "allColumns";
pub const OPEN: Feature = "open";
pub const PAGING: Feature = "paging";
pub const POST: Feature = "post";
pub const INPUTS: Feature = "inputs";
pub const CACHE: Feature = "cache";
/// A crawl that must use the browser, for its pages or for its login. It needs that capability too.
pub const RENDER: Feature = "render";

const OF_EVERY_BUILD: &[Feature] = &[BASE64, MANY_SITES, SECRETS, STEPS, ENV, EXPECT];
/// The features that the core build lacks.
const FULL_BUILD_ONLY: &[Feature] = &[
    CRAWL,
    OPTIONAL,
    METADATA,
    FILTERS,
    TABLE,
    ALL_COLUMNS,
    RENDER,
    OPEN,
    PAGING,
    POST,
    INPUTS,
    CACHE,
];

/// The features of this build.
pub fn supported() -> impl Iterator<Item = Feature> {
    let full = FULL_BUILD_ONLY.iter().filter(|_| HAS_HTML_PARSER);
    OF_EVERY_BUILD.iter().chain(full).copied()
}

/// The names are text, because a later release may have stored or sent them.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Needs {
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub features: BTreeSet<String>,
    /// The names of the secrets that the device must have.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub secrets: BTreeSet<String>,
}
