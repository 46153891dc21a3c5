//! Writes a page that has been read to the journal: its item, and what it changed in the frontier, as
//! one record. An item whose rows are not whole yet goes to `held_items`, and is written later.

use super::checkpoint::{self, Checkpoint};
use super::discovery::Candidate;
use super::findings::Unfollowed;
use super::held_items::{HeldItem, Opened, Released};
use super::item::Item;
use super::page::CrawledPage;
use super::paging::{self, Continuation};
use super::{Claim, Crawler, State};
use crate::base::Halt;
use crate::base::cancel::lock;
use crate::base::gaps::{Finding, GapKind};
use crate::base::json::OrderedObject;
use crate::read::{Purpose, Reading, Request, Series, Source, normalized};
use crate::results::tally::Facts;
use crate::rules::secret::Mask;
use serde_json::value::{RawValue, to_raw_value};
use std::mem;
use url::Url;

impl Crawler<'_, '_> {
    pub(super) fn store_page(&self, claim: &Claim, mut page: CrawledPage) -> Result<(), Halt> {
        let request = &claim.request;
        let next_page = self.end_or_continue_paging(request, &mut page);
        let mut findings = self.findings_of(claim, &mut page);
        let unfollowed = self.why_unfollowed(&page.reading);
        let mut checkpoint = Checkpoint::new(request, &claim.redirects, claim.space);
        checkpoint.has_failed = !page.visit.is_success() || page.logged_out.is_some();
        checkpoint.rows.has_rows = request.input.is_some() && page.reading.row_count() > 0;
        if request.purpose == Purpose::Opened {
            checkpoint.rows.opened = Some(self.take_opened_fields(&mut page)?);
        }
        let row_links = mem::take(&mut page.reading.row_links);
        let links = links_of(claim, &mut page.reading);
        if let (Some(input), Some(table)) = (
            self.crawl.queries.input(request.input),
            &mut page.reading.rows,
        ) {
            table.start_rows_with(input);
        }
        let has_retries = self.crawl.politeness.retries > 0;
        let item = Item::new(request, page, has_retries, self.mask());
        let (mut facts, mut json) = (item.facts(), to_raw_value(&item)?);
        drop(item);

        let state = &mut *lock(&self.state);
        let next_page = next_page
            .and_then(|series| self.request_next_page(state, request, series, &mut findings));
        let row_links = self.openable_links(state, row_links, &mut findings);
        let opened = row_links.iter().flatten();
        let opened = opened.map(|url| {
            Candidate::new(
                Purpose::Opened,
                Source::Row,
                request.depth.saturating_add(1),
                url.clone(),
            )
        });
        let gap = self.discover(state, opened.chain(next_page).chain(links), &mut checkpoint);
        findings.extend(gap.map(Finding::Gap));
        state.unfollowed = state.unfollowed.take().or(unfollowed);
        state.frontier.finish();

        let lacks_rows = self.input_lacks_rows(state, claim) && !checkpoint.rows.has_rows;
        let may_get_rows = !checkpoint.found.is_empty() || !self.crawl.queries.has_one_start();
        if !row_links.is_empty() || (lacks_rows && may_get_rows) {
            let links = row_links
                .iter()
                .map(|link| Some(self.mask().seal(&normalized(link.as_ref()?))))
                .collect();
            checkpoint.rows.held = Some(HeldItem {
                json,
                findings,
                links,
            });
            self.results
                .note(&checkpoint.to_note(self.mask())?, None, state.ahead() + 1)?;
        } else {
            if lacks_rows {
                json = self.with_row_of_input(json.get(), request.input)?;
                facts.rows = 1;
            }
            facts.findings = findings;
            self.results.push(
                &facts,
                json.get().as_bytes(),
                &checkpoint.to_note(self.mask())?,
                state.ahead(),
            )?;
        }
        state.add_to_held_items(&mut checkpoint, self.mask())?;
        self.write_released_items(state)
    }

    /// Writes the held items that wait no more.
    pub(super) fn write_released_items(&self, state: &mut State) -> Result<(), Halt> {
        while let Some(released) = state.held.release()? {
            let Released {
                number,
                mut json,
                mut findings,
                input_without_rows,
                unopened,
            } = released;
            if input_without_rows.is_some() {
                let item =
                    self.with_row_of_input(&String::from_utf8_lossy(&json), input_without_rows)?;
                json = item.get().into();
            }
            let mut facts = Facts::of(&json)?;
            // What `maxPages` leaves over is told at the crawl's end.
            if unopened > 0 && !state.frontier.is_full() {
                let name = self.context.shown(&facts.name);
                let detail = format!(
                    "{name} has rows whose pages were never reached, so their fields are empty. Check its links."
                );
                findings.push(Finding::Gap(self.context.gap(GapKind::PageFailed, detail)));
            }
            facts.findings = findings;
            self.results.push(
                &facts,
                &json,
                &checkpoint::release_note(number)?,
                state.ahead(),
            )?;
        }
        Ok(())
    }

    /// Gives the next page's place, if `paging` has one.
    fn end_or_continue_paging(&self, request: &Request, page: &mut CrawledPage) -> Option<Series> {
        match paging::continuation(&self.crawl.queries, request, page) {
            Continuation::Next(series) => return Some(series),
            Continuation::None => {}
            Continuation::PastEnd => {
                page.is_past_end = true;
                page.reading.row_links.clear();
                page.reading.unconverted = None;
                page.reading
                    .rows
                    .iter_mut()
                    .for_each(|table| table.rows.clear());
            }
        }
        None
    }

    fn request_next_page(
        &self,
        state: &State,
        request: &Request,
        series: Series,
        findings: &mut Vec<Finding>,
    ) -> Option<Candidate> {
        let is_known = |next: &Request| state.frontier.knows(next);
        let next = paging::next_page(&self.crawl.queries, request, series, is_known);
        next.inspect_err(|why| {
            let page = self.context.shown(&request.url);
            let detail = format!(
                "The cursor of {page} makes no URL: the start URL {why}. Check paging.next."
            );
            findings.push(Finding::Gap(
                self.context.gap(GapKind::NotUnderstood, detail),
            ));
        })
        .ok()
    }

    /// A row whose page is out of scope is kept, as one without a link is.
    fn openable_links(
        &self,
        state: &State,
        mut links: Vec<Option<Url>>,
        findings: &mut Vec<Finding>,
    ) -> Vec<Option<Url>> {
        for link in &mut links {
            if let Some(url) = link.take_if(|url| !state.scope.has_host_of(url)) {
                let page = self.context.shown(url.as_str());
                let detail = format!(
                    "A row's page, {page}, is on another host, and was not opened. Add that to hosts."
                );
                findings.push(Finding::Gap(self.context.gap(GapKind::PageFailed, detail)));
            }
        }
        links
    }

    /// The one row of an opened page belongs to the rows that opened it.
    fn take_opened_fields(&self, page: &mut CrawledPage) -> serde_json::Result<Opened> {
        let visit = &page.visit;
        let row = page
            .reading
            .rows
            .as_mut()
            .and_then(|table| table.rows.pop());
        let is_shared =
            visit.is_unfollowed_redirect() && visit.failure.is_none() && page.logged_out.is_none();
        Ok(match row {
            Some(row) if page.logged_out.is_none() => {
                Opened::Fields(to_raw_value(&row.masked(self.mask()))?)
            }
            _ if is_shared && lock(&self.state).scope.has_host_of(&visit.final_url) => {
                Opened::SameAs(self.mask().seal(&normalized(&visit.final_url)))
            }
            _ => Opened::Nothing,
        })
    }

    /// Whether this is the start page of an input that has no row so far.
    fn input_lacks_rows(&self, state: &State, claim: &Claim) -> bool {
        let request = &claim.request;
        let is_first_page = self.crawl.recipe.rows.is_some() && request.source == Source::Start;
        is_first_page
            && request
                .input
                .is_some_and(|input| !state.held.has_rows_for(input))
    }

    /// The item with one row, which has only the input's values.
    fn with_row_of_input(
        &self,
        json: &str,
        input: Option<u32>,
    ) -> serde_json::Result<Box<RawValue>> {
        let row = self.crawl.queries.input(input).cloned();
        let mut item = OrderedObject::parse(json)?;
        item.set(
            "rows",
            &Vec::from_iter(row.map(|row| row.masked(self.mask()))),
        )?;
        to_raw_value(&item)
    }

    fn why_unfollowed(&self, reading: &Reading) -> Option<Unfollowed> {
        match reading.has_links {
            true if reading.is_nofollow => Some(Unfollowed::NoFollow),
            true if self.crawl.is_follow_off_by_default => Some(Unfollowed::OffByDefault),
            _ => None,
        }
    }
}

impl State<'_> {
    /// For a checkpoint that the journal has, of this run or of an earlier one.
    pub(super) fn add_to_held_items(
        &mut self,
        checkpoint: &mut Checkpoint,
        mask: &Mask,
    ) -> Result<(), Halt> {
        let note = mem::take(&mut checkpoint.rows);
        let own_urls = checkpoint.redirects.iter().chain([&checkpoint.url]);
        let own_keys = own_urls.map(|url| self.frontier.key_of_opened(url));
        let key_of = |url| Some(self.frontier.key_of_opened(&mask.unseal(url)?));
        Ok(self.held.add(note, checkpoint.input, own_keys, key_of)?)
    }

    /// How many more items are in sight.
    pub(super) fn ahead(&self) -> usize {
        self.frontier.ahead() + self.held.len()
    }
}

/// The pages that a page leads to. They belong to its input.
fn links_of(claim: &Claim, reading: &mut Reading) -> impl Iterator<Item = Candidate> + use<> {
    let stands_for_start = claim.is_start_page() && reading.row_count() == 0;
    let refresh = reading
        .only_refreshes_to
        .take()
        .filter(|_| stands_for_start);
    let links = refresh
        .map(|url| (Source::Refresh, url))
        .into_iter()
        .chain(mem::take(&mut reading.links));
    let (depth, input) = (claim.request.depth.saturating_add(1), claim.request.input);
    links.map(move |(source, url)| {
        let mut link = Candidate::new(Purpose::Page, source, depth, url);
        link.request.input = input;
        link
    })
}
