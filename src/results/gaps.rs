//! Adds up a job's findings, and decides at its end which of them are gaps. Pure. Seeing the findings
//! is left to `read` and `run`, and telling the gaps to `service` and `fleet`.

use super::tally::{Facts, Group};
use crate::base::gaps::{Finding, Gap, GapKind, Search};
use crate::base::text::excerpt;
use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

/// Strays are a gap once more than one item in so many is one.
const ITEMS_PER_STRAY: usize = 10;

#[derive(Clone, Debug, Default)]
pub struct Findings {
    gaps: BTreeMap<GapKind, Gap>,
    /// By status, which is `None` for an error, because `expect` may allow some statuses.
    failed_pages: BTreeMap<Option<u16>, Group>,
    strays: BTreeMap<Option<u16>, Group>,
    unrendered_strays: Group,
    /// Whether each search has matched on any page.
    searches: BTreeMap<Search, bool>,
    /// How many cells were no number or no date, and the first of them.
    unconverted: Option<(usize, String)>,
    /// Some pages were read by a release that recorded no searches, and any may have matched there.
    has_unrecorded_searches: bool,
}

/// What a job's `expect` says is no gap. The default allows nothing.
#[derive(Default)]
pub struct Allowed<'a> {
    pub statuses: &'a [usize],
    /// Its bad items are within `maxErrors`.
    pub failed_pages: bool,
    /// It has no rows, and says `"minRows": 0`.
    pub no_rows: bool,
}

impl Findings {
    /// Adds those of the item at `index`.
    pub fn add_item(&mut self, index: usize, facts: &Facts) {
        let status = facts.error.is_none().then_some(facts.status);
        for finding in &facts.findings {
            match finding {
                Finding::FailedPage(detail) => {
                    let group = self.failed_pages.entry(status).or_default();
                    group.add(index, || detail.clone());
                }
                Finding::Stray(detail) => {
                    let group = self.strays.entry(status).or_default();
                    group.add(index, || detail.clone());
                }
                Finding::Unconverted(count, first) => {
                    self.unconverted.get_or_insert_with(|| (0, first.clone())).0 += count;
                }
                Finding::UnrenderedStray(detail) => {
                    self.unrendered_strays.add(index, || detail.clone())
                }
                Finding::Gap(gap) => self.add_gap(gap.clone()),
                Finding::Missed(search) => _ = self.searches.entry(search.clone()).or_insert(false),
                Finding::Matched(search) => _ = self.searches.insert(search.clone(), true),
            }
        }
    }

    pub fn add_gap(&mut self, gap: Gap) {
        add_to(&mut self.gaps, gap);
    }

    /// For an item of a home of format 2, which has no findings.
    pub fn note_unrecorded_item(&mut self, facts: &Facts) {
        self.has_unrecorded_searches |= facts.error.is_none() && facts.status < 400;
    }

    /// Whether a finding would change anything. Most pages only repeat what is known of the searches.
    pub fn is_news(&self, finding: &Finding) -> bool {
        match finding {
            Finding::Missed(search) => !self.searches.contains_key(search),
            Finding::Matched(search) => self.searches.get(search) != Some(&true),
            Finding::Gap(_)
            | Finding::FailedPage(_)
            | Finding::Stray(_)
            | Finding::UnrenderedStray(_)
            | Finding::Unconverted(..) => true,
        }
    }

    /// The gaps of a job that has run to its end with so many `items`, one for each kind.
    pub fn gaps(&self, items: usize, allowed: &Allowed) -> Vec<Gap> {
        let mut gaps = self.gaps_of_pages(items, allowed);
        for search in self.unmatched() {
            let is_of_rows = !matches!(search, Search::Main(_));
            if let Some(detail) = no_match_detail(search)
                && !(is_of_rows && allowed.no_rows)
            {
                add_to(&mut gaps, Gap::new(GapKind::NoMatch, detail));
            }
        }
        gaps.into_values().collect()
    }

    /// The gaps of a job that did not reach its end, for this reason. A selector that has not matched
    /// yet is none of them.
    pub fn gaps_when_stopped(&self, items: usize, allowed: &Allowed, why: &str) -> Vec<Gap> {
        let mut gaps = self.gaps_of_pages(items, allowed);
        add_to(&mut gaps, stopped(why));
        gaps.into_values().collect()
    }

    /// The warning about the cells that filters have left empty, if there are any.
    pub fn unconverted_warning(&self) -> Option<String> {
        let (count, first) = self.unconverted.as_ref()?;
        Some(format!(
            "cells that a filter has made null: {count}. The first is on {first}"
        ))
    }

    /// The strays, if there are any and they are too few to be a gap.
    pub fn tolerated_strays(&self, items: usize) -> Option<Group> {
        let strays = Group::sum(self.strays.values().chain([&self.unrendered_strays]));
        let are_few = strays.count * ITEMS_PER_STRAY <= items;
        (strays.count > 0 && are_few).then_some(strays)
    }

    /// The searches that were made and never matched.
    pub fn unmatched(&self) -> impl Iterator<Item = &Search> {
        let searches = self.searches.iter();
        let missed =
            searches.filter(|(_, has_matched)| !**has_matched && !self.has_unrecorded_searches);
        missed.map(|(search, _)| search)
    }

    fn gaps_of_pages(&self, items: usize, allowed: &Allowed) -> BTreeMap<GapKind, Gap> {
        let mut groups: Vec<_> = self.failed_pages.iter().collect();
        if self.tolerated_strays(items).is_none() {
            groups.extend(&self.strays);
        }
        groups.retain(|(status, _)| !allowed.allows_page(**status));
        let failed = Group::sum(groups.into_iter().map(|(_, group)| group));
        let mut gaps = BTreeMap::new();
        if let Some((_, detail)) = failed.first {
            let mut gap = Gap::new(GapKind::PageFailed, detail);
            gap.count = failed.count;
            add_to(&mut gaps, gap);
        }
        for gap in self.gaps.values() {
            add_to(&mut gaps, gap.clone());
        }
        if let Some((_, detail)) = &self.unrendered_strays.first
            && self.tolerated_strays(items).is_none()
        {
            let mut gap = Gap::new(GapKind::NeedsBrowser, detail);
            gap.count = self.unrendered_strays.count;
            add_to(&mut gaps, gap);
        }
        gaps
    }
}

impl Allowed<'_> {
    fn allows_page(&self, status: Option<u16>) -> bool {
        self.failed_pages || status.is_some_and(|status| self.statuses.contains(&status.into()))
    }
}

/// The gap of a job that did not reach its end. `why` completes "The job …".
pub fn stopped(why: &str) -> Gap {
    let why = why.trim_end_matches('.');
    let detail = format!("The job {why}, so pages may be missing. Run it again to get them all.");
    Gap::new(GapKind::Stopped, detail)
}

/// Whether a page with this status was withheld or failed, wherever its URL came from. Any other status
/// from 400 up says that there is no such page.
pub fn is_failure_status(status: u16) -> bool {
    matches!(status, 401 | 403 | 408 | 429 | 500..)
}

/// The detail of a failed page, which is named by `page`. `error` is its `errorDetail`, if it has one.
pub fn failed_page_detail(page: &str, status: u16, error: Option<&str>) -> String {
    let cause = match error {
        Some(detail) => format!("{page} failed: {detail}"),
        None => format!("{page} answered {status}."),
    };
    let cure = match (error, status) {
        (None, 401 | 403) => "Check the job's login or headers, or leave the page out.",
        (None, 404 | 410) => "Check the URL.",
        (None, 429) => "Raise delayMs, and run the job again.",
        _ => {
            "Run the job again when that is mended, or allow it with a job file's expect.maxErrors."
        }
    };
    format!("{cause} {cure}")
}

/// The first gap of a kind keeps its detail.
fn add_to(gaps: &mut BTreeMap<GapKind, Gap>, gap: Gap) {
    match gaps.entry(gap.kind) {
        Entry::Vacant(place) => _ = place.insert(gap),
        Entry::Occupied(first) => first.into_mut().count += gap.count,
    }
}

/// `None` for a search that may be meant to find nothing.
fn no_match_detail(search: &Search) -> Option<String> {
    Some(match search {
        Search::On => {
            "rows.on names no page of the job. It is held against a URL's path and query."
                .to_owned()
        }
        Search::Each(each) => format!(
            "rows.each ({}) matched on no page. Check it against a page, or set render to true (--render) \
             if scripts draw the rows. A job file allows no rows with \"expect\": {{\"minRows\": 0}}.",
            excerpt(each)
        ),
        Search::Table(tables) => format!(
            "rows.table ({}) matched no table with a row on any page. `si-agent inspect URL` shows a page's tables.",
            excerpt(tables)
        ),
        Search::From(data) => format!(
            "No page has any {data} for rows.from. `si-agent inspect URL` shows a page's data."
        ),
        Search::Main(main) => format!(
            "main ({}) matched on no page. Check it against a page, or leave it out.",
            excerpt(main)
        ),
        Search::Field(name) => format!(
            "The field {} is empty in every row. Check it against a page, or give it \
             \"optional\": true.",
            excerpt(name)
        ),
        Search::Follow(_) | Search::FollowJson(_) | Search::Cursor(_) => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn findings(items: &[(u16, &[Finding])]) -> Findings {
        let mut findings = Findings::default();
        for (index, (status, of_item)) in items.iter().enumerate() {
            let facts = Facts {
                findings: of_item.to_vec(),
                ..Facts::of_response("", *status, None)
            };
            findings.add_item(index, &facts);
        }
        findings
    }

    fn shown(gaps: Vec<Gap>) -> Vec<String> {
        let first_words = |gap: &Gap| gap.to_string().chars().take(24).collect();
        gaps.iter().map(first_words).collect()
    }

    #[test]
    fn strays_are_a_gap_only_above_a_tenth_of_the_items() {
        let found = findings(&[
            (403, &[Finding::Stray("a".into())]),
            (500, &[Finding::FailedPage("b".into())]),
        ]);
        assert_eq!(
            shown(found.gaps(10, &Allowed::default())),
            ["page_failed (1): b"]
        );
        assert_eq!(
            shown(found.gaps(9, &Allowed::default())),
            ["page_failed (2): a"]
        );
        let allowed = Allowed {
            statuses: &[200, 500],
            ..Allowed::default()
        };
        assert_eq!(shown(found.gaps(9, &allowed)), ["page_failed (1): a"]);
        assert_eq!(found.gaps(10, &allowed), []);
    }

    #[test]
    fn pages_that_lack_a_browser_count_among_the_strays() {
        let found = findings(&[
            (403, &[Finding::Stray("a".into())]),
            (200, &[Finding::UnrenderedStray("b".into())]),
        ]);
        assert_eq!(found.gaps(20, &Allowed::default()), []);
        assert_eq!(
            shown(found.gaps(19, &Allowed::default())),
            ["page_failed (1): a", "needs_browser (1): b"]
        );
    }

    #[test]
    fn a_search_is_a_gap_only_if_it_matched_nowhere_by_the_end() {
        let (each, field) = (Search::Each("li".into()), Search::Field("price".into()));
        let follow = Search::Follow("a.next".into());
        let found = findings(&[
            (
                200,
                &[Finding::Matched(each.clone()), Finding::Missed(field)],
            ),
            (200, &[Finding::Missed(each), Finding::Missed(follow)]),
        ]);
        assert_eq!(
            shown(found.gaps(2, &Allowed::default())),
            ["no_match (1): The field "]
        );
        let stopped = found.gaps_when_stopped(2, &Allowed::default(), "was canceled");
        assert_eq!(shown(stopped), ["stopped (1): The job was"]);
    }
}
