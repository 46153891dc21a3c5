//! Fetches a crawl's sitemaps. They are gated and paced like pages, but are no items. Their syntax is
//! left to `read::sitemap`.

use super::checkpoint::Checkpoint;
use super::discovery::Candidate;
use super::hops::FrontierPolicy;
use super::task::Stage;
use super::{Claim, Crawler};
use crate::base::ItemError;
use crate::base::cancel::lock;
use crate::base::gaps::{Gap, GapKind};
use crate::base::warnings::NO_SITEMAP;
use crate::base::{Halt, MB};
use crate::net::fetch::{FinalResponse, Headers, Hop};
use crate::net::text::Text;
use crate::net::{self, compression};
use crate::polite::GateDecision;
use crate::read::{Purpose, Source, sitemap};
use crate::rules::robots::Rules;
use crate::run::web::{FetchError, Step, Visit, Wait};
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
    pub(super) fn advance_site(&self, claim: &mut Claim) -> Result<Step<Vec<Stage>>, Halt> {
        let site = &claim.url;
        let mut hop = Hop::get(site.clone(), Headers::default(), claim.request.initiator);
        // The headers are only for a robots.txt that wants them. If they may not be sent, the
        // site's pages say so.
        let _ = self.set_headers(&mut hop);
        match self.client.gate.admit_request(&hop) {
            Ok(GateDecision::RetryAfter(host, time)) => {
                return Ok(Step::Wait(Wait::Pace(host, time)));
            }
            Ok(GateDecision::Admitted(_)) | Err(ItemError::Failed(_)) => {}
            Err(ItemError::Halt(halt)) => return Err(halt),
        }
        let gate = &self.client.gate;
        let known = gate.with_known_rules(site, |rules: Rules, space| (rules.sitemaps(), space))?;
        let (source, written) = match known {
            Some((named, space)) if !named.is_empty() => {
                claim.space = space;
                (Source::Listed, named)
            }
            _ => (Source::Guess, vec!["/sitemap.xml".to_owned()]),
        };
        let urls = written.iter().filter_map(|url| site.join(url).ok());
        let found = urls.map(|url| Candidate::new(Purpose::Sitemap, source, 0, url));
        lock(&self.state).frontier.take(claim.number);
        self.end_sitemap(claim, found.collect(), None)?;
        Ok(Step::Done(Vec::new()))
    }

    pub(super) fn advance_sitemap(
        &self,
        claim: &mut Claim,
        visit: &mut Visit,
    ) -> Result<Step<Vec<Stage>>, Halt> {
        let mut text = None;
        let mut policy = FrontierPolicy {
            crawler: self,
            claim,
        };
        let result = match visit.advance(&self.client, &mut policy, |it| receive(it, &mut text))? {
            Step::Wait(wait) => return Ok(Step::Wait(wait)),
            Step::Done(result) => result,
        };
        claim.space = result.space;
        claim.is_taken = claim.is_taken || lock(&self.state).frontier.take(claim.number);
        if !claim.is_taken {
            return Ok(Step::Done(Vec::new()));
        }
        match (FetchError::of(&result), text) {
            (Some(why), _) if self.may_be_outage(&result.final_url, &why) => match self
                .probe(&result.final_url, claim.space)
            {
                Some(probe) => {
                    let stage =
                        Stage::ProbingForSitemap(Box::new(probe), claim.clone(), why.to_string());
                    return Ok(Step::Done(vec![stage]));
                }
                None => self.end_sitemap(claim, Vec::new(), Some(&why))?,
            },
            (Some(FetchError::Status(400..500)), _) if claim.request.source == Source::Guess => {
                self.end_wrong_guess(claim)?
            }
            (Some(why), _) => self.end_sitemap(claim, Vec::new(), Some(&why))?,
            (None, None) => {
                self.end_sitemap(claim, Vec::new(), Some(&"it is larger than 50 MB"))?
            }
            (None, Some(text)) => self.take_entries(claim, &text, &result.final_url)?,
        }
        Ok(Step::Done(Vec::new()))
    }

    fn take_entries(&self, claim: &Claim, text: &str, base: &Url) -> Result<(), Halt> {
        let mut found = Vec::new();
        let mut stored = Ok(());
        let mut is_too_deep = false;
        let mut add = |purpose, written: &str| {
            let depth = match purpose {
                Purpose::Sitemap => claim.request.depth + 1,
                Purpose::Page | Purpose::Opened | Purpose::Site => 0,
            };
            is_too_deep = depth > MAX_DEPTH;
            if !is_too_deep
                && !written.is_empty()
                && let Ok(url) = base.join(written)
            {
                found.push(Candidate::new(purpose, Source::Listed, depth, url));
            }
            if found.len() == ENTRIES_AT_ONCE {
                stored = self.store_entries(claim, std::mem::take(&mut found), false, None);
            }
            stored.is_ok() && !is_too_deep
        };
        let mut note_lastmod = |written: &str, lastmod: &str| {
            if let Some(cache) = &self.cache
                && let Ok(url) = base.join(written)
            {
                cache.note_lastmod(&url, lastmod);
            }
        };
        let read = sitemap::read(text, &mut add, &mut note_lastmod);
        stored?;
        match read {
            Err(sitemap::Error::NotASitemap) if claim.request.source == Source::Guess => {
                self.end_wrong_guess(claim)
            }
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
        let gap = error.map(|why| {
            let url = self.context.shown(&claim.request.url);
            let detail = format!(
                "The sitemap {url} cannot be read: {why}. Run the job again when that is mended, or \
                 list the other sitemaps in sitemaps."
            );
            self.context.gap(GapKind::SitemapFailed, detail)
        });
        self.store_entries(claim, found, true, gap)
    }

    /// Nothing has said that the site has a sitemap, so its absence is no gap.
    fn end_wrong_guess(&self, claim: &Claim) -> Result<(), Halt> {
        let url = self.context.shown(&claim.request.url);
        let warning =
            format!("{NO_SITEMAP}, and {url} is none; set follow to find pages by their links");
        self.context.warn("no sitemap", warning);
        self.store_entries(claim, Vec::new(), true, None)
    }

    fn store_entries(
        &self,
        claim: &Claim,
        found: Vec<Candidate>,
        is_last: bool,
        gap: Option<Gap>,
    ) -> Result<(), Halt> {
        self.context.cancel.check()?;
        let mut checkpoint = Checkpoint::new(&claim.request, &claim.redirects, claim.space);
        checkpoint.is_partial = !is_last;
        let mut state = lock(&self.state);
        self.discover(&mut state, found.into_iter(), &mut checkpoint);
        let note = checkpoint.to_note(self.mask())?;
        Ok(self.results.note(&note, gap, state.ahead())?)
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
