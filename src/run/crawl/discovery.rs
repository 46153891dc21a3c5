//! Decides which of the URLs that a page or a sitemap names become requests.

use super::checkpoint::Checkpoint;
use super::findings::Unfollowed;
use super::frontier::Offer;
use super::{Crawler, State, with_sites};
use crate::base::gaps::{Gap, GapKind};
use crate::read::{Purpose, Request, Source};
use crate::rules::policy::Host;
use url::Url;

/// What servers commonly accept. Longer links are mostly data, or traps that grow at each step.
const MAX_LINK_BYTES: usize = 8 * 1024;

/// A URL that a page or a sitemap names, and the request that it would become.
pub struct Candidate {
    pub url: Url,
    pub request: Request,
}

impl Crawler<'_, '_> {
    /// Adds those that are in scope to the frontier and the lanes, and records them in `checkpoint`.
    /// An API's next page that cannot be asked for is a gap.
    pub(super) fn discover(
        &self,
        state: &mut State,
        candidates: impl Iterator<Item = Candidate>,
        checkpoint: &mut Checkpoint,
    ) -> Option<Gap> {
        let found_on = checkpoint.final_url();
        let mut gap = None;
        let mut due = Vec::new();
        let mut opened = Vec::new();
        for Candidate { url, mut request } in candidates {
            if !self.is_wanted(state, &url, &request) {
                gap = gap.or(self.report_other_host(state, &url, &request));
                continue;
            }
            if request.url.len() > MAX_LINK_BYTES {
                let page = self.context.shown(&found_on);
                let message = format!("{page} has a link of over 8 KB, which is not followed");
                match request.source {
                    Source::NextPage => {
                        gap = Some(self.context.gap(
                            GapKind::LeftOver,
                            message + ". Ask for it in a job of its own.",
                        ))
                    }
                    _ => self.context.warn("long link", message),
                }
                continue;
            }
            request.found_on = Some(found_on.clone());
            request.initiator = checkpoint.space;
            match state.frontier.offer(&request) {
                Offer::Known => continue,
                Offer::NoRoom => {
                    checkpoint.has_left_out = true;
                    continue;
                }
                Offer::New(number) if request.purpose == Purpose::Opened => opened.push(number),
                Offer::New(number) if self.round_of(&request) <= state.round => due.push(number),
                Offer::New(number) => state.deferred.push(number),
                Offer::Nearer => {}
            }
            checkpoint.found.push(request);
        }
        self.schedule(&state.frontier, due);
        // A list is held until its pages have been opened, so they go before any further list.
        self.lanes.add_first(with_sites(&state.frontier, opened));
        gap
    }

    fn is_wanted(&self, state: &State, url: &Url, request: &Request) -> bool {
        match request.purpose {
            _ if is_named_by_job(request) => state.scope.has_host_of(url),
            Purpose::Page | Purpose::Opened => {
                self.is_within_depth(request) && state.scope.has_page(url)
            }
            Purpose::Sitemap | Purpose::Site => Host::of(url).is_some(),
        }
    }

    fn is_within_depth(&self, request: &Request) -> bool {
        self.crawl
            .max_depth
            .is_none_or(|most| request.depth <= most)
    }

    /// `only`, `except` and `maxDepth` are the job's own choice, but it may not know of the other host.
    fn report_other_host(&self, state: &mut State, url: &Url, request: &Request) -> Option<Gap> {
        let (host, _) = Host::of(url)?;
        if state.scope.has_host_of(url)
            || !(self.is_within_depth(request) || is_named_by_job(request))
        {
            return None;
        }
        match request.source {
            Source::Refresh => {
                let target = self.context.shown(url.as_str());
                let detail = format!(
                    "A start page only leads on to {target}, on another host. Start there."
                );
                return Some(self.context.gap(GapKind::LeftOver, detail));
            }
            // An API that moves to another host in the middle of its pages cannot be meant to end there.
            Source::NextPage if request.depth > 1 || request.series.is_some() => {
                let detail =
                    format!("The next page is on {host}, and was not fetched. Add that to hosts.");
                return Some(self.context.gap(GapKind::LeftOver, detail));
            }
            Source::NextPage | Source::Listed => {
                let warning = format!(
                    "pages on {host} are named by a sitemap or as the next, and are not fetched; start there, or add it to hosts"
                );
                self.context.warn("other host", warning);
            }
            _ if state.unfollowed.is_none() => {
                state.unfollowed = Some(Unfollowed::OtherHost(host.to_string()))
            }
            _ => {}
        }
        None
    }
}

/// Whether the job asks for this very page, so that `only`, `except` and `maxDepth` do not bind it.
fn is_named_by_job(request: &Request) -> bool {
    matches!(request.source, Source::Refresh | Source::Row) || request.series.is_some()
}

impl Candidate {
    pub fn new(purpose: Purpose, source: Source, depth: u32, url: Url) -> Candidate {
        let request = Request {
            depth,
            ..Request::new(purpose, source, &url)
        };
        Candidate { url, request }
    }
}
