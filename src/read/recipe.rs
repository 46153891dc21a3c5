//! What a job wants of each page. A crawl has one recipe, and so has each page of a browser batch.
//! Reading it from a job file is left to `job`.

use super::Filters;
use super::html::Selector;
use crate::rules::path_patterns::PathPatterns;
use std::sync::Arc;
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
    pub cursor: Option<Cursor>,
    /// For a crawl with a session: how to tell that a page asks for a login.
    pub session: Option<SessionSigns>,
}

/// The paths of `paging` into a response.
#[derive(Clone, Debug)]
pub struct Cursor {
    pub next: String,
    /// There is a next page only while the value here is `true`.
    pub while_true: Option<String>,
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
    /// What `inspect` says of the page. No job file can ask for it.
    Inspection,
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
    /// The job's fields. With `open`, a last one follows them, which is the link.
    pub columns: Vec<Column>,
    pub source: RowSource,
    /// Whether each row starts with all the columns of its table, or all the keys of its object.
    pub takes_all: bool,
    /// The names that are added to each row later: those of the inputs, and of the opened page.
    pub reserved: Vec<String>,
    /// The one row to take from the page that each row links to.
    pub open: Option<Box<Rows>>,
}

#[derive(Clone, Debug)]
pub struct Column {
    pub name: Arc<str>,
    pub filters: Filters,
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
    Tables {
        tables: Selector,
        fields: Vec<TableField>,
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
    /// Whether it gives the link that the match is or holds, in place of its text.
    pub is_link: bool,
}

#[derive(Clone, Debug)]
pub struct TableField {
    pub header: String,
    /// Without it, the cell's text.
    pub attribute: Option<String>,
    /// For the link of `open`, where no column has that header.
    pub selector: Option<Selector>,
}

impl Recipe {
    pub fn has(&self, extract: Extract) -> bool {
        self.extract.contains(&extract)
    }

    /// Whether an extract, the rows, `followJson` or `paging` read this data.
    pub fn uses(&self, dataset: Dataset) -> bool {
        self.has(Extract::Data(dataset))
            || self.has(Extract::Inspection)
            || self.rows.as_ref().and_then(Rows::dataset) == Some(dataset)
            || (dataset == Dataset::Json && !self.follow_json.is_empty())
            || (self.cursor.is_some() && dataset == self.dataset_of_cursor())
    }

    /// The cursor stands in the data that the rows are made of.
    pub fn dataset_of_cursor(&self) -> Dataset {
        self.rows
            .as_ref()
            .and_then(Rows::dataset)
            .unwrap_or(Dataset::Json)
    }

    /// Whether any of its selectors would be held against a feed, or other XML.
    pub fn reads_xml(&self) -> bool {
        self.has(Extract::Inspection)
            || self.chooses_links()
            || self.rows.iter().any(|rows| rows.dataset().is_none())
    }

    /// What to take from the pages that its rows open, if they do.
    pub fn for_opened_pages(&self) -> Option<Recipe> {
        Some(Recipe {
            rows: Some(*self.rows.as_ref()?.open.clone()?),
            follow: Follow::Nothing,
            follow_json: Vec::new(),
            cursor: None,
            ..self.clone()
        })
    }

    pub fn datasets(&self) -> impl Iterator<Item = Dataset> {
        Dataset::ALL.into_iter().filter(|&it| self.uses(it))
    }

    /// Whether rows, Markdown, metadata or links are made of the page's elements.
    pub fn uses_elements(&self) -> bool {
        self.has(Extract::Markdown)
            || self.has(Extract::Metadata)
            || self.has(Extract::Inspection)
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
    pub fn without_fields(source: RowSource) -> Rows {
        Rows {
            on: None,
            columns: Vec::new(),
            source,
            takes_all: false,
            reserved: Vec::new(),
            open: None,
        }
    }

    /// The data that they are made of, unless they are made of elements.
    pub fn dataset(&self) -> Option<Dataset> {
        match self.source {
            RowSource::Elements { .. } | RowSource::Tables { .. } => None,
            RowSource::Data { from, .. } => Some(from),
        }
    }

    /// `each` as the job wrote it.
    pub fn each(&self) -> Option<&str> {
        match &self.source {
            RowSource::Elements { each, .. } => each.as_ref().map(Selector::as_str),
            RowSource::Data { each, .. } => each.as_deref(),
            RowSource::Tables { .. } => None,
        }
    }

    /// Those of the job's fields, and then those of the opened page's.
    pub fn names(&self) -> Vec<String> {
        let own = &self.columns[..self.columns.len() - usize::from(self.open.is_some())];
        let opened = self.open.iter().flat_map(|rows| &rows.columns);
        own.iter()
            .chain(opened)
            .map(|it| it.name.to_string())
            .collect()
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
            Self::Inspection => "inspection",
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
