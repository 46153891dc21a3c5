//! Decides which of the URLs that a page or a sitemap names become requests.

use super::checkpoint::Checkpoint;
use super::findings::Unfollowed;
use super::frontier::Offer;
use super::{Crawler, State};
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
        for Candidate { url, mut request } in candidates {
            if !self.is_wanted(state, &url, &request) {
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
            match state.frontier.offer(&request) {
                Offer::Known => continue,
                Offer::NoRoom => {
                    checkpoint.has_left_out = true;
                    continue;
                }
                Offer::New(number) if self.round_of(&request) <= state.round => due.push(number),
                Offer::New(number) => state.deferred.push(number),
                Offer::Nearer => {}
            }
            checkpoint.found.push(request);
        }
        self.schedule(&state.frontier, due);
        gap
    }

    fn is_wanted(&self, state: &mut State, url: &Url, request: &Request) -> bool {
        let Some((host, _)) = Host::of(url) else {
            return false;
        };
        if request.purpose != Purpose::Page {
            return true;
        }
        if self
            .crawl
            .max_depth
            .is_some_and(|most| request.depth > most)
        {
            return false;
        }
        if state.scope.has_page(url) {
            return true;
        }
        if !state.scope.has_host_of(url) {
            if request.source == Source::NextPage {
                let warning =
                    format!("the next page is on {host}, and is not fetched; add that to hosts");
                self.context.warn("next page elsewhere", warning);
            } else if state.unfollowed.is_none() {
                state.unfollowed = Some(Unfollowed::OtherHost(host.to_string()));
            }
        }
        false
    }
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
