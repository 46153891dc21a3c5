//! A crawl's sitemaps. They are gated and paced like pages, and are no items.

use super::escort::OnRoute;
use super::{Crawler, Route, Task};
use crate::base::Halt;
use crate::base::MB;
use crate::base::cancel::lock;
use crate::base::text::excerpt;
use crate::net::fetch::{FinalResponse, Headers, Hop};
use crate::net::text::Text;
use crate::net::{self, compression};
use crate::polite::{GateDecision, GateError};
use crate::read::request::Purpose;
use crate::read::sitemap;
use crate::rules::robots::Rules;
use crate::run::web::{Advance, Step, Unfetched, Wait};
use std::fmt::Display;
use std::io::Read;
use url::Url;

const MAX_BYTES: usize = 50 * MB;
/// Indexes of indexes; a generator could otherwise go on without end.
const MAX_DEPTH: u32 = 10;
/// So many entries join the frontier at a time, which keeps a cancel quick and memory small.
const ENTRIES_AT_ONCE: usize = 10_000;

type Found = Vec<(Purpose, u32, Url)>;

impl Crawler<'_, '_> {
    /// Finds a start site's sitemaps: those that its robots.txt names, or else the usual one.
    pub(super) fn advance_site(&self, task: &mut Task) -> Result<Step, Halt> {
        let site = &task.route.url;
        let mut hop = Hop::get(site.clone(), Headers::default());
        // Only for a robots.txt that wants them. If they cannot be had, the pages say so.
        let _ = self.set_headers(&mut hop);
        match self.web.gate.admit_request(site, &hop.headers) {
            Ok(GateDecision::RetryAfter(host, time)) => {
                return Ok(Step::Wait(Wait::Pace(host, time)));
            }
            Ok(GateDecision::Admitted(_)) | Err(GateError::Refused(_)) => {}
            Err(GateError::Halt(halt)) => return Err(halt),
        }
        let mut named = self
            .web
            .gate
            .with_known_rules(site, |rules: Rules| rules.sitemaps())?
            .unwrap_or_default();
        if named.is_empty() {
            named.push("/sitemap.xml".to_owned());
        }
        let urls = named.iter().filter_map(|written| site.join(written).ok());
        lock(&self.known).frontier.take(task.route.number);
        self.end_sitemap(
            &task.route,
            urls.map(|url| (Purpose::Sitemap, 0, url)).collect(),
            None,
        )?;
        Ok(Step::Done)
    }

    pub(super) fn advance_sitemap(&self, task: &mut Task) -> Result<Step, Halt> {
        let Task { visit, route } = task;
        let mut text = None;
        let read = |answer| read_text(answer, &mut text);
        let ending = match visit.advance(
            &self.web,
            &mut OnRoute {
                crawler: self,
                route,
            },
            read,
        )? {
            Advance::Wait(wait) => return Ok(Step::Wait(wait)),
            Advance::Ended(ending) => ending,
        };
        if !route.is_taken && !lock(&self.known).frontier.take(route.number) {
            return Ok(Step::Done);
        }
        let base = Url::parse(&ending.final_url).unwrap_or_else(|_| route.url.clone());
        match (Unfetched::of(ending), text) {
            (Some(why), _) => self.end_sitemap(route, Vec::new(), Some(&why))?,
            (None, None) => {
                self.end_sitemap(route, Vec::new(), Some(&"it is larger than 50 MB"))?
            }
            (None, Some(text)) => self.take_entries(route, &text, &base)?,
        }
        Ok(Step::Done)
    }

    fn take_entries(&self, route: &Route, text: &str, base: &Url) -> Result<(), Halt> {
        let mut found = Found::new();
        let mut stored = Ok(());
        let mut is_too_deep = false;
        let read = sitemap::read(text, &mut |purpose, written| {
            let depth = if purpose == Purpose::Sitemap {
                route.depth + 1
            } else {
                0
            };
            is_too_deep = depth > MAX_DEPTH;
            if !is_too_deep && !written.is_empty() {
                found.extend(base.join(written).ok().map(|url| (purpose, depth, url)));
            }
            if found.len() == ENTRIES_AT_ONCE {
                stored = self.store(route, std::mem::take(&mut found), false);
            }
            stored.is_ok() && !is_too_deep
        });
        stored?;
        match read {
            Err(why) => self.end_sitemap(route, found, Some(&why)),
            Ok(()) if is_too_deep => {
                self.end_sitemap(route, found, Some(&"its indexes nest more than 10 deep"))
            }
            Ok(()) => self.end_sitemap(route, found, None),
        }
    }

    pub(super) fn end_sitemap(
        &self,
        route: &Route,
        found: Found,
        trouble: Option<&dyn Display>,
    ) -> Result<(), Halt> {
        if let Some(why) = trouble {
            let url = excerpt(route.url.as_str());
            self.web
                .context
                .warnings
                .add(format!("the sitemap {url} cannot be read: {why}"));
        }
        self.store(route, found, true)
    }

    fn store(&self, route: &Route, found: Found, is_last: bool) -> Result<(), Halt> {
        self.web.context.cancel.check()?;
        let mut note = route.note();
        note.is_partial = !is_last;
        let mut known = lock(&self.known);
        self.discover(&mut known, found.into_iter(), &mut note);
        let note = serde_json::to_vec(&note).map_err(std::io::Error::from)?;
        Ok(self.results.note(&note, known.frontier.ahead())?)
    }
}

/// Leaves `text` empty if the sitemap is too large.
fn read_text(answer: FinalResponse, text: &mut Option<String>) -> Result<(), net::Error> {
    if !(200..300).contains(&answer.response.status) {
        answer.response.discard();
        return Ok(());
    }
    // Whatever a compressed file is labelled, its own XML declaration counts.
    let content_type = answer.content_type();
    let declares_charset = content_type.to_ascii_lowercase().contains("charset");
    let mut decoded =
        Text::of_response(if declares_charset { &content_type } else { "" }, MAX_BYTES);
    let limit = answer.limit.clone();
    let mut body = compression::unzipped(answer.bytes()?, &limit)?.take(MAX_BYTES as u64 + 1);
    decoded.read_from(&mut body)?;
    *text = (body.limit() > 0).then(|| decoded.finish().0);
    Ok(())
}
