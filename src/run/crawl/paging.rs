//! Decides whether a page of `paging` is the last, and makes the request for the next. Pure.

use super::discovery::Candidate;
use super::page::CrawledPage;
use crate::job::queries::{Paging, Queries};
use crate::read::{Purpose, Request, Series, Source, Table};

/// What follows a page.
pub enum Continuation {
    /// Nothing: it is the last page, has failed, or is no page of `paging`.
    None,
    /// It came after the last page, so its status is no gap and its rows are none.
    PastEnd,
    Next(Series),
}

pub fn continuation(queries: &Queries, request: &Request, page: &CrawledPage) -> Continuation {
    let Some(series) = request.series.as_deref() else {
        return Continuation::None;
    };
    let with_page = |page, rows_before| {
        let page = Some(page);
        Continuation::Next(Series {
            page,
            rows_before,
            ..series.clone()
        })
    };
    let step = match (queries.paging, &page.reading.cursor) {
        (Some(Paging::Numbered { step, .. }), _) => step,
        (Some(Paging::Cursor), Some(cursor)) => return with_page(cursor.clone(), None),
        _ => return Continuation::None,
    };
    let rows = page
        .reading
        .rows
        .as_ref()
        .filter(|table| !table.rows.is_empty());
    match (rows.map(Table::digest), series.rows_before) {
        // Past the end, some sites give their last page again, and some their first.
        (Some(rows), Some(before)) if before.contains(&rows) => Continuation::PastEnd,
        (Some(rows), before) => match series.number() {
            Some(number) => with_page(
                number.saturating_add(step).to_string(),
                Some([before.map_or(rows, |it| it[0]), rows]),
            ),
            None => Continuation::None,
        },
        (None, Some(_)) if says_no_such_page(page) => Continuation::PastEnd,
        (None, _) => Continuation::None,
    }
}

/// A redirect that is not followed leads back to a page that has been fetched, or away from the site.
fn says_no_such_page(page: &CrawledPage) -> bool {
    let is_answer = page.visit.failure.is_none() && page.logged_out.is_none();
    is_answer && matches!(page.visit.status, 300..=400 | 404 | 410)
}

/// The request for the next page. A number is passed over where `is_known` says that a link has led to
/// its page, since that page gives its rows but does not lead on. A cursor that is known has come round.
pub fn next_page(
    queries: &Queries,
    request: &Request,
    mut series: Series,
    is_known: impl Fn(&Request) -> bool,
) -> Result<Candidate, &'static str> {
    const MAX_PASSED_OVER: usize = 1000;
    let mut passed_over = 0;
    loop {
        let url = queries.url(request.input, &series)?;
        let mut next = Candidate::new(Purpose::Page, Source::NextPage, request.depth, url);
        next.request.input = request.input;
        next.request.series = Some(Box::new(series.clone()));
        match (queries.paging, series.number()) {
            (Some(Paging::Numbered { step, .. }), Some(number))
                if passed_over < MAX_PASSED_OVER && is_known(&next.request) =>
            {
                series.page = Some(number.saturating_add(step).to_string());
                passed_over += 1;
            }
            _ => return Ok(next),
        }
    }
}
