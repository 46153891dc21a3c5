//! A gap is something that a job was asked to get and did not. A reader, a loader or the frontier
//! reports what it sees as a [`Finding`]. Which findings add up to gaps is left to `results::gaps`,
//! since that can depend on the whole job.

use serde::{Deserialize, Serialize};
use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum GapKind {
    /// A page has an error, or a status that says that it was withheld.
    PageFailed,
    /// A page was read only up to its limit.
    PageCut,
    /// A response is not the data that the job reads.
    NotUnderstood,
    /// One of the job's selectors found nothing on any page.
    NoMatch,
    /// Scripts draw a page, and no browser could be used.
    NeedsBrowser,
    SitemapFailed,
    /// The site ended the session, and logging in again did not help.
    LoggedOut,
    /// A limit that the job did not choose ended it while there was more.
    LeftOver,
    /// The job was canceled, or failed, before its end.
    Stopped,
    /// A kind that a later release has added, as a newer hub may report.
    #[serde(other)]
    Other,
}

/// All of a job's gaps of one kind, as its summary shows them.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Gap {
    pub kind: GapKind,
    pub count: usize,
    /// The first case, and what to do about it.
    pub detail: String,
}

/// What was seen of one item, or of the job. The journal stores an item's findings with it, so its
/// texts are masked by then.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Finding {
    Gap(Gap),
    /// The item is a failed page, with this detail. That is a gap unless `expect` allows it.
    FailedPage(String),
    /// The item is a page behind an ordinary link that is closed to the public, with this detail. A few
    /// of these are no gap.
    Stray(String),
    /// The same, for such a page that scripts draw, where no browser could be used.
    UnrenderedStray(String),
    /// The page was searched for this in vain.
    Missed(Search),
    Matched(Search),
    /// So many of its cells were no number or no date. The text describes the first.
    Unconverted(usize, String),
}

/// Something that the job looks for on its pages. Each has its selector or path, or the field's name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Search {
    /// A page that `rows.on` names.
    On,
    Each(String),
    Table(String),
    /// The data of `rows.from`, where that alone says what the rows are.
    From(String),
    Main(String),
    Field(String),
    Follow(String),
    FollowJson(String),
    /// A path of `paging`.
    Cursor(String),
}

impl Gap {
    /// A single case.
    pub fn new(kind: GapKind, detail: impl Into<String>) -> Gap {
        Gap {
            kind,
            count: 1,
            detail: detail.into(),
        }
    }
}

impl Finding {
    pub fn of_search(search: Search, has_matched: bool) -> Finding {
        match has_matched {
            true => Finding::Matched(search),
            false => Finding::Missed(search),
        }
    }
}

/// As summaries spell it.
impl fmt::Display for GapKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// As a message names it.
impl fmt::Display for Gap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({}): {}", self.kind, self.count, self.detail)
    }
}
