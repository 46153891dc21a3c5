//! What a job wants of each page. A crawl has one recipe, and so has each page of a browser batch.
//! Reading it from a job file is left to `job`.

use super::html::Selector;
use crate::rules::path_patterns::PathPatterns;
use url::Url;

/// The default asks for nothing but the title.
#[derive(Clone, Debug, Default)]
pub struct Recipe {
    pub extract: Vec<Extract>,
    /// The paths to keep of an extract, in place of all of it.
    pub select: Vec<(Dataset, Vec<String>)>,
    /// The element to make Markdown of.
    pub main: Option<Selector>,
    pub rows: Option<Rows>,
    pub follow: Follow,
    /// Paths to the links in a JSON response.
    pub follow_json: Vec<String>,
    /// For a crawl with a session: how to tell that a page asks for a login.
    pub session: Option<SessionSigns>,
}

#[derive(Clone, Debug, Default)]
pub struct SessionSigns {
    /// The login's page, if the job has one.
    pub url: Option<Url>,
    /// The login's form, if the job names it. A form with a password input counts in any case.
    pub form: Option<Selector>,
    /// What only someone who is logged in is shown.
    pub success: Option<Selector>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Extract {
    Markdown,
    Metadata,
    Links,
    /// The response as text.
    Body,
    Data(Dataset),
    /// The rendered document, which the browser makes.
    Html,
    /// A picture of the window, which the browser makes.
    Screenshot,
}

/// The JSON that a response is, or that a page embeds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Dataset {
    Json,
    NextData,
    NuxtData,
    JsonLd,
    NextFlight,
}

#[derive(Clone, Debug, Default)]
pub enum Follow {
    #[default]
    Nothing,
    /// Every link that is not marked `nofollow`.
    Everything,
    /// The `href`, or else the `src`, of each match, and every link inside one.
    Matches(Vec<Selector>),
}

#[derive(Clone, Debug)]
pub struct Rows {
    /// The pages to take rows from. Without it, all.
    pub on: Option<PathPatterns>,
    pub columns: Vec<Column>,
    pub source: RowSource,
}

#[derive(Clone, Debug)]
pub struct Column {
    pub name: String,
    /// Whether it may be empty in every row without a gap.
    pub is_optional: bool,
}

/// Where the rows are found. There is one field for each column, in the same order.
#[derive(Clone, Debug)]
pub enum RowSource {
    Elements {
        /// Without it, the page is one row.
        each: Option<Selector>,
        fields: Vec<CssField>,
    },
    /// An empty path stands for the value itself.
    Data {
        from: Dataset,
        each: Option<String>,
        fields: Vec<String>,
    },
}

#[derive(Clone, Debug)]
pub struct CssField {
    /// Without it, the row's own element.
    pub selector: Option<Selector>,
    /// Without it, the text.
    pub attribute: Option<String>,
    /// Whether it gives a list of all matches, or the first.
    pub all: bool,
}

impl Recipe {
    pub fn has(&self, extract: Extract) -> bool {
        self.extract.contains(&extract)
    }

    /// Whether an extract, the rows or `followJson` read this data.
    pub fn uses(&self, dataset: Dataset) -> bool {
        self.has(Extract::Data(dataset))
            || self.rows.as_ref().and_then(Rows::dataset) == Some(dataset)
            || (dataset == Dataset::Json && !self.follow_json.is_empty())
    }

    pub fn datasets(&self) -> impl Iterator<Item = Dataset> {
        Dataset::ALL.into_iter().filter(|&it| self.uses(it))
    }

    /// Whether rows, Markdown, metadata or links are made of the page's elements.
    pub fn uses_elements(&self) -> bool {
        self.has(Extract::Markdown)
            || self.has(Extract::Metadata)
            || self.has(Extract::Links)
            || self.rows.iter().any(|rows| rows.dataset().is_none())
            || !matches!(self.follow, Follow::Nothing)
    }

    /// Whether the job picks its links with selectors.
    pub fn chooses_links(&self) -> bool {
        matches!(self.follow, Follow::Matches(_))
    }

    /// The rows to take from the page at `url`.
    pub fn rows_on(&self, url: &Url) -> Option<&Rows> {
        let rows = self.rows.as_ref()?;
        let is_named = rows.on.as_ref().is_none_or(|on| on.matches(url));
        is_named.then_some(rows)
    }

    /// The paths of `select` for this data, if it has any.
    pub fn paths_into(&self, dataset: Dataset) -> Option<&[String]> {
        let (_, paths) = self.select.iter().find(|(it, _)| *it == dataset)?;
        Some(paths)
    }
}

impl Rows {
    /// The data that they are made of, unless they are made of elements.
    pub fn dataset(&self) -> Option<Dataset> {
        match self.source {
            RowSource::Elements { .. } => None,
            RowSource::Data { from, .. } => Some(from),
        }
    }

    /// `each` as the job wrote it.
    pub fn each(&self) -> Option<&str> {
        match &self.source {
            RowSource::Elements { each, .. } => each.as_ref().map(Selector::as_str),
            RowSource::Data { each, .. } => each.as_deref(),
        }
    }

    pub fn names(&self) -> Vec<String> {
        self.columns.iter().map(|it| it.name.clone()).collect()
    }
}

impl Extract {
    /// As job files and results spell it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Markdown => "markdown",
            Self::Metadata => "metadata",
            Self::Links => "links",
            Self::Body => "body",
            Self::Data(dataset) => dataset.name(),
            Self::Html => "html",
            Self::Screenshot => "screenshot",
        }
    }
}

impl Dataset {
    pub const ALL: [Dataset; 5] = [
        Self::Json,
        Self::NextData,
        Self::NuxtData,
        Self::JsonLd,
        Self::NextFlight,
    ];
    /// Those that stand in an HTML page.
    pub const EMBEDDED: [Dataset; 4] = [
        Self::NextData,
        Self::NuxtData,
        Self::JsonLd,
        Self::NextFlight,
    ];

    /// As job files and results spell it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Json => "json",
            Self::NextData => "nextData",
            Self::NuxtData => "nuxtData",
            Self::JsonLd => "jsonLd",
            Self::NextFlight => "nextFlight",
        }
    }
}
