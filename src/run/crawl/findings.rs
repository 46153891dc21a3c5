//! Decides what a crawled page's outcome means for the whole job, and says at the end what the crawl
//! left undone. Adding the findings up is left to `results::gaps`.

use super::logout::is_chosen;
use super::page::CrawledPage;
use super::{Claim, Crawler, parse_stored};
use crate::base::cancel::lock;
use crate::base::gaps::{Finding, Gap, GapKind, Search};
use crate::base::text::excerpt;
use crate::base::warnings::LEFT_OVER;
use crate::base::{ErrorName, Halt};
use crate::job::crawl::Crawl;
use crate::read::{Request, Source};
use crate::results::gaps::is_failure_status;
use crate::rules::robots::Rules;
use crate::rules::route;
use crate::run::web::VisitResult;
use url::Position;

/// So many pages in a row that redirect to one place give a warning.
const SUSPICIOUS_REDIRECTS: usize = 3;

/// What an item's error or status means.
#[derive(Debug, PartialEq, Eq)]
enum Outcome {
    Fine,
    /// It says that there is no such page, and only an ordinary link said that there was.
    DeadLink,
    Stray,
    Failed,
}

/// Why a page's links were not followed. It explains a crawl that ends after one page.
#[derive(Clone)]
pub enum Unfollowed {
    OffByDefault,
    NoFollow,
    OtherHost(String),
}

/// Most sites link to an `/admin` or a small application. But a job that logs in or picks its links wants
/// each page.
fn may_stray(crawl: &Crawl, source: Source) -> bool {
    source == Source::Link
        && !crawl.has_login()
        && crawl.headers.is_empty()
        && !crawl.recipe.chooses_links()
}

fn outcome(crawl: &Crawl, source: Source, visit: &VisitResult) -> Outcome {
    let may_stray = may_stray(crawl, source);
    let is_asked_for = source.is_start() || matches!(source, Source::NextPage | Source::Row);
    match (visit.failure.as_ref().map(|it| it.name), visit.status) {
        (Some(ErrorName::RobotsDisallowed), _) if may_stray => Outcome::Fine,
        (Some(_), _) => Outcome::Failed,
        (None, 401 | 403) if may_stray => Outcome::Stray,
        (None, status) if is_failure_status(status) => Outcome::Failed,
        (None, 400..) if is_asked_for => Outcome::Failed,
        (None, 400..) => Outcome::DeadLink,
        (None, _) => Outcome::Fine,
    }
}

impl Crawler<'_, '_> {
    /// Also tells the page's warnings.
    pub(super) fn findings_of(&self, claim: &Claim, page: &mut CrawledPage) -> Vec<Finding> {
        let (context, request) = (self.context, &claim.request);
        let name = context.shown(&request.url);
        if let Some(why) = &page.logged_out {
            let detail = format!("The site ended the session at {name}, and {why}.");
            return vec![Finding::Gap(context.gap(GapKind::LoggedOut, detail))];
        }
        if page.is_past_end {
            return Vec::new();
        }
        if let Some(what) = self.unexpected_answer(request, page) {
            let cause = format!(
                "{what}, and may be an error or a block page. To see it, crawl that URL alone with \
                 \"extract\": \"body\" (--extract body)."
            );
            page.reading.gaps.insert(GapKind::NotUnderstood, cause);
        }
        if let Some(cause) = self.lost_to_refresh(request, page) {
            page.reading.gaps.insert(GapKind::NotUnderstood, cause);
        }
        self.warn_of_redirect(request, &page.visit);
        self.warn_of_empty_detail(request, page);
        let mut findings = context.take_findings(&name, &mut page.reading);
        if let Some(why) = &page.lacks_browser {
            let detail = format!(
                "Scripts draw {name}, and no browser could be used: {}. To take such pages as they are, \
                 set render to false (--no-render).",
                why.trim_end_matches('.')
            );
            let gap = context.gap(GapKind::NeedsBrowser, detail);
            findings.push(match may_stray(self.crawl, request.source) {
                true => Finding::UnrenderedStray(gap.detail),
                false => Finding::Gap(gap),
            });
        }
        let visit = &page.visit;
        match outcome(self.crawl, request.source, visit) {
            Outcome::Fine if self.is_empty_end(request, page) => {
                let warning = format!(
                    "{name} has no row and no link to follow; if it is an error page, rows are missing"
                );
                context.warn("empty page", warning);
            }
            Outcome::Fine => {}
            Outcome::Failed => findings.push(Finding::FailedPage(self.detail_of(request, visit))),
            Outcome::Stray => findings.push(Finding::Stray(self.detail_of(request, visit))),
            Outcome::DeadLink if self.crawl.recipe.chooses_links() => {
                let warning = format!("follow leads to {name}, which answered {}", visit.status);
                context.warn("dead link", warning);
            }
            Outcome::DeadLink => {}
        }
        findings
    }

    /// Whether a list's chosen links have led to a page that gives nothing. That may be the list's proper
    /// end, or a block page with status 200, and nothing in the page says which.
    fn is_empty_end(&self, request: &Request, page: &CrawledPage) -> bool {
        let recipe = &self.crawl.recipe;
        let is_chosen = request.source == Source::Link && is_chosen(self.crawl, request);
        let has_rows = recipe.rows_on(&page.visit.final_url).is_some();
        let gave_nothing =
            page.reading.row_count() == 0 && page.reading.links.is_empty() && page.file.is_none();
        is_chosen && has_rows && gave_nothing
    }

    /// Neither an opened page nor `paging` goes on behind a refresh. A later page of `paging` may show so
    /// that the list has ended.
    fn lost_to_refresh(&self, request: &Request, page: &CrawledPage) -> Option<String> {
        let target = page.reading.only_refreshes_to.as_ref()?;
        let loss = match request.source {
            _ if page.reading.row_count() > 0 => return None,
            Source::Row => "so the fields of its row are empty. Look for a link that leads there",
            Source::Start if self.crawl.queries.paging.is_some() && request.series.is_some() => {
                "so paging cannot go on. Start there"
            }
            _ => return None,
        };
        let target = self.context.shown(target.as_str());
        Some(format!("only refreshes to {target}, {loss}."))
    }

    /// An opened page may rightly lack all its fields, but so does a block page with status 200.
    fn warn_of_empty_detail(&self, request: &Request, page: &CrawledPage) {
        let reading = &page.reading;
        let needs_field = |(search, _): &(Search, bool)| matches!(search, Search::Field(_));
        let is_empty = reading.row_count() == 0 && reading.searches.iter().any(needs_field);
        if request.source == Source::Row && is_empty && reading.gaps.is_empty() {
            let name = self.context.shown(&request.url);
            let warning = format!(
                "{name} was opened and has none of the fields; if it is an error page, values are missing"
            );
            self.context.warn("empty opened page", warning);
        }
    }

    /// A redirect that is not followed is usually a second name of a page. But so a site also turns a
    /// crawl away, to a check for robots or to another host, and nothing in the answer says which.
    fn warn_of_redirect(&self, request: &Request, visit: &VisitResult) {
        let mut state = lock(&self.state);
        // Many rows may share one page.
        if !visit.is_unfollowed_redirect() || request.source == Source::Row {
            state.last_redirects = None;
            return;
        }
        let target =
            &(visit.final_url[..Position::AfterPath].to_owned() + &route::suffix(&visit.final_url));
        let in_a_row = match &state.last_redirects {
            Some((last, count)) if last == target => count + 1,
            _ => 1,
        };
        state.last_redirects = Some((target.to_owned(), in_a_row));
        let (page, shown) = (self.context.shown(&request.url), self.context.shown(target));
        if in_a_row == SUSPICIOUS_REDIRECTS {
            let warning = format!(
                "{page} and the pages before it only redirect to {shown}; if that turns crawls away, they are missing"
            );
            self.context.warn("same redirect", warning);
        } else if is_chosen(self.crawl, request) && !state.scope.has_host_of(&visit.final_url) {
            let warning = format!(
                "{page} redirects to {shown}, which is not fetched; add that host to hosts"
            );
            self.context.warn("redirect elsewhere", warning);
        }
    }

    /// Only a page that the job names, or that an API names as the next, must be its JSON.
    fn unexpected_answer(&self, request: &Request, page: &mut CrawledPage) -> Option<String> {
        let is_redirect = page.visit.failure.is_none() && (300..400).contains(&page.visit.status);
        match request.source {
            // The redirect leads out of scope, or back to a page that has been fetched.
            Source::Row
                if is_redirect && lock(&self.state).scope.has_host_of(&page.visit.final_url) =>
            {
                None
            }
            Source::NextPage | Source::Row if is_redirect => {
                let target = self.context.shown(page.visit.final_url.as_str());
                Some(format!("only redirects to {target}"))
            }
            _ if page.reading.only_refreshes_to.is_some() => None,
            Source::Start | Source::Refresh | Source::NextPage | Source::Row => {
                page.reading.unexpected.take()
            }
            Source::Link | Source::Listed | Source::Guess => None,
        }
    }

    fn detail_of(&self, request: &Request, visit: &VisitResult) -> String {
        let mut name = self.context.shown(&request.url);
        if let Some(found_on) = &request.found_on {
            name += &format!(" (found on {})", self.context.shown(found_on));
        }
        let failure = visit.failure.as_ref();
        self.context.failed_page(&name, visit.status, failure)
    }

    /// A link that robots.txt forbids gets no item. But if the job chose that very link, it is told.
    pub(super) fn report_forbidden(&self, request: &Request) {
        let chooses_links = self.crawl.recipe.chooses_links();
        if request.source == Source::NextPage {
            let url = self.context.shown(&request.url);
            let detail = format!(
                "The next page, {url}, is forbidden by robots.txt. Set maxPages to end before it."
            );
            self.results
                .report(self.context.gap(GapKind::PageFailed, detail));
        } else if request.source == Source::Link && chooses_links {
            let url = self.context.shown(&request.url);
            let warning = format!("follow leads to {url}, which robots.txt forbids");
            self.context.warn("forbidden link", warning);
        }
    }

    /// Tells what can be known only when the last page has been stored.
    pub(super) fn report_end(&self) -> Result<(), Halt> {
        self.report_left_over()?;
        let (context, tally) = (self.context, self.results.tally());
        if let Some(strays) = tally.findings.tolerated_strays(tally.items)
            && let Some((_, first)) = strays.first
        {
            let count = strays.count;
            let warning = format!("linked pages that are closed to the crawl: {count}. {first}");
            context.warn("strays", warning);
        }
        for search in tally.findings.unmatched() {
            let (option, written) = match search {
                Search::Follow(selector) => ("follow", excerpt(selector)),
                Search::FollowJson(path) => ("followJson", excerpt(path)),
                Search::Cursor(path) => ("paging", excerpt(path)),
                // The others are gaps.
                _ => continue,
            };
            let warning = format!(
                "{option} ({written}) matched on no page; check it if there are more pages"
            );
            context.warn("unmatched follow", warning);
        }
        let wants_more = self.crawl.max_pages > 1 && self.crawl.max_depth != Some(0);
        let unfollowed = lock(&self.state).unfollowed.clone();
        if let Some(why) = unfollowed.filter(|_| tally.items == 1 && wants_more) {
            let warning = format!(
                "the crawl found no second page, because {}",
                why.explained()
            );
            context.warn("one page", warning);
        }
        Ok(())
    }

    fn report_left_over(&self) -> Result<(), Halt> {
        let Some(count) = self.count_left_over()? else {
            return Ok(());
        };
        let most = self.crawl.max_pages;
        let detail = if !lock(&self.state).frontier.is_full() {
            "The crawl found more links than it can keep in memory, and dropped some. Narrow it with \
             only or except, or raise maxPages."
                .to_owned()
        } else if self.crawl.is_max_pages_default {
            format!(
                "The crawl stopped at the default of {most} pages, and there are more. Set maxPages \
                 (--max-pages) higher to get them, or to {most} if that is enough."
            )
        } else {
            let warning = format!("{LEFT_OVER}, because maxPages is {most}; raise it to get them");
            self.context.warn("left over", warning);
            return Ok(());
        };
        let mut gap = Gap::new(GapKind::LeftOver, detail);
        gap.count = count;
        self.results.report(gap);
        Ok(())
    }

    /// `None` if there are none. Pages that robots.txt is known to forbid do not count.
    fn count_left_over(&self) -> Result<Option<usize>, Halt> {
        let frontier = &lock(&self.state).frontier;
        let mut count = usize::from(frontier.has_left_out());
        for request in frontier.waiting_requests() {
            let url = parse_stored(&request.url)?;
            let path = &url[Position::BeforePath..Position::AfterQuery];
            let ask = |rules: Rules, _| rules.allows(path, &self.context.cancel);
            let is_allowed = self.client.gate.with_known_rules(&url, ask)?.transpose()?;
            count += usize::from(is_allowed != Some(false));
        }
        Ok((count > 0).then_some(count))
    }
}

impl Unfollowed {
    fn explained(&self) -> String {
        match self {
            Unfollowed::OffByDefault => "follow is off by default beside login, a Cookie header, sitemaps or followJson; set follow to say which links to take".to_owned(),
            Unfollowed::NoFollow => "the page says nofollow; a selector in follow takes its links all the same".to_owned(),
            Unfollowed::OtherHost(host) => format!("its links lead to other hosts, such as {host}; start there, or add it to hosts"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::Failure;
    use crate::job::{Job, JobFile};

    #[test]
    fn what_a_status_means_depends_on_what_led_to_the_page() {
        use Outcome::*;
        for (options, source, status, error, expected) in [
            ("", Source::Link, 404, None, DeadLink),
            ("", Source::Listed, 410, None, DeadLink),
            ("", Source::Start, 404, None, Failed),
            ("", Source::NextPage, 400, None, Failed),
            ("", Source::Link, 429, None, Failed),
            ("", Source::Link, 403, None, Stray),
            ("", Source::Listed, 403, None, Failed),
            (r#", "follow": "a""#, Source::Link, 403, None, Failed),
            (
                r#", "headers": {"A": "b"}"#,
                Source::Link,
                401,
                None,
                Failed,
            ),
            ("", Source::Link, 0, Some(ErrorName::RobotsDisallowed), Fine),
            (
                "",
                Source::Start,
                0,
                Some(ErrorName::RobotsDisallowed),
                Failed,
            ),
            ("", Source::Link, 200, Some(ErrorName::TooLarge), Failed),
            ("", Source::Link, 301, None, Fine),
        ] {
            let file =
                format!(r#"{{"type": "crawl", "input": {{"start": "http://a/"{options}}}}}"#);
            let Job::Crawl(crawl) = JobFile::parse(file.as_bytes()).unwrap().job else {
                panic!()
            };
            let visit = VisitResult {
                final_url: crawl.start[0].clone(),
                status,
                attempts: 1,
                failure: error.map(|name| Failure::new(name, "")),
                is_redirected: false,
                has_left: false,
                space: Default::default(),
            };
            assert_eq!(
                outcome(&crawl, source, &visit),
                expected,
                "{source:?} {status}{options}"
            );
        }
    }
}
