//! Finds out whether a failure was one page's or its whole site's, and waits for a site that is out.
//! Like a visit, a probe never sleeps, so other sites go on meanwhile. How long to wait is left to
//! `site_health`.
//!
//! A site is out if its robots.txt fails as the page did. A server in front of the site may still
//! serve that file, so after three failed pages in a row the last good page is asked for too.

use super::Crawler;
use super::hops::HeadersOnly;
use crate::base::cancel::lock;
use crate::base::{ErrorName, Halt};
use crate::net::fetch::FinalResponse;
use crate::rules::policy::{AddressSpace, Host};
use crate::run::web::{FetchError, HopPolicy, Step, Visit, VisitResult, Wait};
use std::collections::VecDeque;
use std::io::{self, IsTerminal};
use std::time::{Duration, Instant};
use url::Url;

const PATIENCE: Duration = Duration::from_secs(600);
/// Someone is waiting for the results.
const PATIENCE_ON_A_TERMINAL: Duration = Duration::from_secs(60);

pub struct Probe {
    /// The URL that failed.
    pub url: Url,
    /// A probe may go where the visit that failed could.
    initiator: AddressSpace,
    /// The URLs that must still answer for the site to be up.
    targets: VecDeque<Url>,
    visit: Option<Visit>,
    /// Whether the last thing that the site did was to fail.
    is_down: bool,
    /// How often it has waited.
    pauses: u32,
    /// When the request for the first target began.
    began: Option<Instant>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Health {
    /// The site was up all along, so the failure was the page's own.
    Up,
    /// It was out, and answers again.
    Back,
    /// It is out, and has been waited for long enough.
    Down,
}

/// robots.txt is asked without the job's headers.
struct NoHeaders;

impl HopPolicy for NoHeaders {}

/// How long a crawl with so many `retries` waits for a site in all.
pub fn patience(retries: usize) -> Duration {
    match retries {
        0 => Duration::ZERO,
        _ if io::stderr().is_terminal() => PATIENCE_ON_A_TERMINAL,
        _ => PATIENCE,
    }
}

impl Probe {
    /// One or two failed pages are no reason to fetch a good page a second time.
    pub fn ask_only_for_robots(&mut self) {
        self.targets.truncate(1);
    }
}

impl Crawler<'_, '_> {
    /// Whether a request for `url` failed in a way that a whole site fails.
    pub(super) fn may_be_outage(&self, url: &Url, error: &FetchError) -> bool {
        match error {
            FetchError::Status(status) => matches!(status, 429 | 500..),
            FetchError::TooLarge => false,
            FetchError::Failed(failure) => match failure.name {
                ErrorName::RequestTimeout | ErrorName::RequestFailed => true,
                ErrorName::RobotsUnavailable | ErrorName::CrawlDelayTooLong => {
                    self.is_known_down(url)
                }
                _ => false,
            },
        }
    }

    pub(super) fn visit_may_be_outage(&self, result: &VisitResult) -> bool {
        FetchError::of(result).is_some_and(|error| self.may_be_outage(&result.final_url, &error))
    }

    /// A probe of `url`'s site, which asks for its robots.txt and its last good page. `None` if the site
    /// is not waited for.
    pub(super) fn probe(&self, url: &Url, initiator: AddressSpace) -> Option<Probe> {
        let last_good = lock(&self.health).last_good(url)?.clone();
        let targets = VecDeque::from([url.join("/robots.txt").ok()?, last_good]);
        Some(Probe {
            url: url.clone(),
            initiator,
            targets,
            visit: None,
            is_down: self.is_known_down(url),
            pauses: 0,
            began: None,
        })
    }

    pub(super) fn advance_probe(&self, probe: &mut Probe) -> Result<Step<Health>, Halt> {
        while !probe.is_down {
            if probe.pauses > 0 {
                self.client.gate.forget_outage(&probe.url);
            }
            let Some(target) = probe.targets.front() else {
                let health = if probe.pauses > 0 {
                    Health::Back
                } else {
                    Health::Up
                };
                return Ok(Step::Done(health));
            };
            probe.began.get_or_insert_with(Instant::now);
            let visit = probe
                .visit
                .get_or_insert_with(|| self.visit(target, probe.initiator).without_retries());
            let step = match target.path() {
                "/robots.txt" => visit.advance(&self.client, &mut NoHeaders, discard)?,
                _ => visit.advance(&self.client, &mut HeadersOnly(self), discard)?,
            };
            let result = match step {
                Step::Wait(wait) => return Ok(Step::Wait(wait)),
                Step::Done(result) => result,
            };
            probe.visit = None;
            probe.is_down = self.visit_may_be_outage(&result);
            if !probe.is_down {
                probe.targets.pop_front();
            }
        }
        Ok(self.pause(probe))
    }

    /// Leaves the site alone before the next try, or gives it up.
    fn pause(&self, probe: &mut Probe) -> Step<Health> {
        let Some((host, _)) = Host::of(&probe.url) else {
            return Step::Done(Health::Down);
        };
        let spent = probe
            .began
            .take()
            .map_or(Duration::ZERO, |began| began.elapsed());
        let asked = self.client.gate.time_skipped(&host);
        let mut health = lock(&self.health);
        let Some(pause) = health.next_pause(&probe.url, spent, probe.pauses, asked) else {
            return Step::Done(Health::Down);
        };
        if probe.pauses == 0 {
            let site = probe.url.origin().ascii_serialization();
            let seconds = health.patience.as_secs();
            let warning =
                format!("{site} is out; the crawl waits for it, for up to {seconds} s in all");
            self.context.warn("outage", warning);
        }
        probe.pauses += 1;
        probe.is_down = false;
        Step::Wait(Wait::Pace(host, pause))
    }

    /// Whether the site has asked to be left alone, or its robots.txt has just failed like a site that
    /// is out. Then there is no need to ask.
    fn is_known_down(&self, url: &Url) -> bool {
        let gate = &self.client.gate;
        let is_skipped = Host::of(url).is_some_and(|(host, _)| !gate.time_skipped(&host).is_zero());
        is_skipped || gate.has_robots_outage(url)
    }
}

/// A probe wants only the status.
fn discard(last: FinalResponse) -> Result<(), crate::net::Error> {
    last.response.discard();
    Ok(())
}
