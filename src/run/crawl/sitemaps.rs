//! Fetches a crawl's sitemaps. They are gated and paced like pages, but are no items. Their syntax is
//! left to `read::sitemap`.

use super::checkpoint::Checkpoint;
use super::discovery::Candidate;
use super::hops::FrontierPolicy;
use super::{Claim, Crawler, Task};
use crate::base::ItemError;
use crate::base::cancel::lock;
use crate::base::{Halt, MB};
use crate::net::fetch::{FinalResponse, Headers, Hop};
use crate::net::text::Text;
use crate::net::{self, compression};
use crate::polite::GateDecision;
use crate::read::{Purpose, Source, sitemap};
use crate::rules::robots::Rules;
use crate::run::web::{FetchError, Step, Wait};
use std::fmt::Display;
use std::io::Read;
use url::Url;

const MAX_BYTES: usize = 50 * MB;
/// How deep indexes of indexes may nest. A generator could otherwise go on without end.
const MAX_DEPTH: u32 = 10;
/// So many entries join the frontier at a time, which keeps a cancel quick and memory small.
const ENTRIES_AT_ONCE: usize = 10_000;

impl Crawler<'_, '_> {
    /// Finds a start site's sitemaps: those that its robots.txt names, or else the usual one.
    pub(super) fn advance_site(&self, task: &mut Task) -> Result<Step, Halt> {
        let site = &task.claim.url;
        let mut hop = Hop::get(site.clone(), Headers::default());
        // The headers are only for a robots.txt that wants them. If they may not be sent, the
        // site's pages say so.
        let _ = self.set_headers(&mut hop);
        match self.client.gate.admit_request(site, &hop.headers) {
            Ok(GateDecision::RetryAfter(host, time)) => {
                return Ok(Step::Wait(Wait::Pace(host, time)));
            }
            Ok(GateDecision::Admitted(_)) | Err(ItemError::Failed(_)) => {}
            Err(ItemError::Halt(halt)) => return Err(halt),
        }
        let gate = &self.client.gate;
        let (source, written) =
            match gate.with_known_rules(site, |rules: Rules| rules.sitemaps())? {
                Some(named) if !named.is_empty() => (Source::Listed, named),
                _ => (Source::Guess, vec!["/sitemap.xml".to_owned()]),
            };
        let urls = written.iter().filter_map(|url| site.join(url).ok());
        let found = urls.map(|url| Candidate::new(Purpose::Sitemap, source, 0, url));
        lock(&self.state).frontier.take(task.claim.number);
        self.end_sitemap(&task.claim, found.collect(), None)?;
        Ok(Step::Done(()))
    }

    pub(super) fn advance_sitemap(&self, task: &mut Task) -> Result<Step, Halt> {
        let Task { visit, claim } = task;
        let mut text = None;
        let mut policy = FrontierPolicy {
            crawler: self,
            claim,
        };
        let result = match visit.advance(&self.client, &mut policy, |it| receive(it, &mut text))? {
            Step::Wait(wait) => return Ok(Step::Wait(wait)),
            Step::Done(result) => result,
        };
        if !claim.is_taken && !lock(&self.state).frontier.take(claim.number) {
            return Ok(Step::Done(()));
        }
        match (FetchError::of(&result), text) {
            (Some(why), _) => self.end_sitemap(claim, Vec::new(), Some(&why))?,
            (None, None) => {
                self.end_sitemap(claim, Vec::new(), Some(&"it is larger than 50 MB"))?
            }
            (None, Some(text)) => self.take_entries(claim, &text, &result.final_url)?,
        }
        Ok(Step::Done(()))
    }

    fn take_entries(&self, claim: &Claim, text: &str, base: &Url) -> Result<(), Halt> {
        let mut found = Vec::new();
        let mut stored = Ok(());
        let mut is_too_deep = false;
        let read = sitemap::read(text, &mut |purpose, written| {
            let depth = match purpose {
                Purpose::Sitemap => claim.request.depth + 1,
                Purpose::Page | Purpose::Site => 0,
            };
            is_too_deep = depth > MAX_DEPTH;
            if !is_too_deep
                && !written.is_empty()
                && let Ok(url) = base.join(written)
            {
                found.push(Candidate::new(purpose, Source::Listed, depth, url));
            }
            if found.len() == ENTRIES_AT_ONCE {
                stored = self.store_entries(claim, std::mem::take(&mut found), false);
            }
            stored.is_ok() && !is_too_deep
        });
        stored?;
        match read {
            Err(why) => self.end_sitemap(claim, found, Some(&why)),
            Ok(()) if is_too_deep => {
                self.end_sitemap(claim, found, Some(&"its indexes nest more than 10 deep"))
            }
            Ok(()) => self.end_sitemap(claim, found, None),
        }
    }

    /// Stores the last entries of a sitemap. With an `error`, those are all that could be read.
    pub(super) fn end_sitemap(
        &self,
        claim: &Claim,
        found: Vec<Candidate>,
        error: Option<&dyn Display>,
    ) -> Result<(), Halt> {
        if let Some(why) = error {
            let url = self.context.shown(&claim.request.url);
            self.context
                .warn(format!("the sitemap {url} cannot be read: {why}"));
        }
        self.store_entries(claim, found, true)
    }

    fn store_entries(
        &self,
        claim: &Claim,
        found: Vec<Candidate>,
        is_last: bool,
    ) -> Result<(), Halt> {
        self.context.cancel.check()?;
        let mut checkpoint = Checkpoint::new(&claim.request, &claim.redirects);
        checkpoint.is_partial = !is_last;
        let mut state = lock(&self.state);
        self.discover(&mut state, found.into_iter(), &mut checkpoint);
        let note = checkpoint.to_note(self.mask())?;
        Ok(self.results.note(&note, state.frontier.ahead())?)
    }
}

/// Leaves `text` empty if the sitemap is too large.
fn receive(last: FinalResponse, text: &mut Option<String>) -> Result<(), net::Error> {
    if !(200..300).contains(&last.response.status) {
        last.response.discard();
        return Ok(());
    }
    // Whatever a compressed file is labelled, its own XML declaration counts.
    let content_type = last.content_type();
    let declares_charset = content_type.to_ascii_lowercase().contains("charset");
    let mut decoded =
        Text::of_response(if declares_charset { &content_type } else { "" }, MAX_BYTES);
    let limit = last.limit.clone();
    let mut body = compression::unzipped(last.bytes()?, &limit)?.take(MAX_BYTES as u64 + 1);
    decoded.read_from(&mut body)?;
    *text = (body.limit() > 0).then(|| decoded.finish().0);
    Ok(())
}
