//! Decides which of the URLs that a page or a sitemap names become requests.

use super::checkpoint::Checkpoint;
use super::frontier::Offer;
use super::{Crawler, Round, State};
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
    pub(super) fn discover(
        &self,
        state: &mut State,
        candidates: impl Iterator<Item = Candidate>,
        checkpoint: &mut Checkpoint,
    ) {
        let found_on = checkpoint.final_url();
        let mut due = Vec::new();
        for Candidate { url, mut request } in candidates {
            let is_wanted = match request.purpose {
                Purpose::Page => {
                    request.depth <= self.crawl.max_depth && state.scope.has_page(&url)
                }
                Purpose::Sitemap | Purpose::Site => Host::of(&url).is_some(),
            };
            if !is_wanted {
                continue;
            }
            if request.url.len() > MAX_LINK_BYTES {
                let page = self.context.shown(&found_on);
                self.context
                    .warn(format!("{page}: a link of over 8 KB is not followed"));
                continue;
            }
            request.found_on = Some(found_on.clone());
            match state.frontier.offer(&request) {
                Offer::Known => continue,
                Offer::NoRoom => {
                    checkpoint.has_left_out = true;
                    continue;
                }
                Offer::New(number) if Round::of(&request) <= state.round => due.push(number),
                Offer::New(_) | Offer::Nearer => {}
            }
            checkpoint.found.push(request);
        }
        self.schedule(&state.frontier, due);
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
