//! Takes one request of the frontier to its end: through its visit and, if that fails, through a probe
//! of its site and another visit. What a response means is left to `page` and `sitemaps`.

use super::outage::{Health, Probe};
use super::rendered::WaitingPage;
use super::{Crawler, parse_stored};
use crate::base::Halt;
use crate::base::cancel::lock;
use crate::base::panics::Panic;
use crate::job::http::Method;
use crate::net::fetch::{Headers, Hop};
use crate::read::{Purpose, Request};
use crate::rules::policy::AddressSpace;
use crate::rules::secret::Hidden;
use crate::run::web::{LaneWork, Step, Visit};
use std::collections::VecDeque;
use url::Url;

/// The work of a request that has begun. It has one stage, but several after an outage: one for each
/// page that is tried again, in their first order.
pub struct Task(VecDeque<Stage>);

pub enum Stage {
    Fetching(Claim, Box<Visit>),
    /// The page has been fetched, and is to be loaded in the browser. That takes it out of here.
    Rendering(Claim, Option<Box<WaitingPage>>),
    /// Pages of a site have failed, and `SiteHealth` holds them.
    ProbingForPages {
        probe: Box<Probe>,
        is_last_chance: bool,
    },
    /// A sitemap has failed, for this reason.
    ProbingForSitemap(Box<Probe>, Claim, String),
}

/// A task's request, and what it has taken from the frontier.
#[derive(Clone)]
pub struct Claim {
    /// The request's number in the frontier.
    pub number: usize,
    pub request: Request,
    /// The request's URL, parsed.
    pub url: Url,
    /// Whether the frontier has given the request to this task.
    pub is_taken: bool,
    /// Where its response came from. Until one has, it counts as public.
    pub space: AddressSpace,
    /// The URLs that its redirects have taken.
    pub redirects: Vec<String>,
    /// The requests that were waiting for those URLs.
    pub displaced: Vec<Request>,
    /// How often the crawl had logged in again when its visit began.
    pub renewals_seen: u32,
    /// Whether it has made the crawl log in again.
    pub has_renewed: bool,
    /// The site has confirmed a copy that was no longer in the cache, so it is asked without a condition.
    pub has_lost_copy: bool,
}

impl LaneWork for Crawler<'_, '_> {
    type Task = Task;

    fn advance(&self, number: usize, task: &mut Option<Task>) -> Result<Step, Halt> {
        if task.is_none() {
            let moved_here = lock(&self.for_browser).remove(&number);
            let first = match moved_here {
                Some(stage) => Some(stage),
                None => self.claim(number)?.map(|claim| self.fetching(claim)),
            };
            *task = first.map(|stage| Task([stage].into()));
        }
        while let Some(Task(stages)) = task
            && let Some(stage) = stages.front_mut()
        {
            let next = match self.advance_stage(stage)? {
                Step::Wait(wait) => return Ok(Step::Wait(wait)),
                Step::Done(next) => next,
            };
            stages.pop_front();
            for stage in next.into_iter().rev() {
                stages.push_front(stage);
            }
        }
        Ok(Step::Done(()))
    }

    fn crashed(&self, _: usize, task: Option<Task>, panic: Panic) -> Result<(), Halt> {
        let Some(Task(stages)) = task else {
            return Err(panic.into());
        };
        let why = panic.to_string();
        let failure = panic.into();
        for stage in stages {
            match stage {
                Stage::Fetching(claim, _) if claim.request.purpose.is_item() => {
                    self.end_crashed_page(claim, &failure)?
                }
                Stage::Rendering(claim, _) => self.end_crashed_page(claim, &failure)?,
                Stage::Fetching(claim, _) | Stage::ProbingForSitemap(_, claim, _) => {
                    self.end_sitemap(&claim, Vec::new(), Some(&why))?
                }
                // The pages that are held get their items at the end of the crawl.
                Stage::ProbingForPages { .. } => {}
            }
        }
        Ok(())
    }
}

impl Crawler<'_, '_> {
    /// The stage that begins a visit for a request, for the first time or again.
    pub(super) fn fetching(&self, mut claim: Claim) -> Stage {
        claim.renewals_seen = self.renewals();
        let visit = self.visit_for(&claim);
        Stage::Fetching(claim, Box::new(visit))
    }

    /// A crawl's POST is a query, so it may be repeated as a GET is.
    fn visit_for(&self, claim: &Claim) -> Visit {
        let Request {
            input,
            series,
            initiator,
            ..
        } = &claim.request;
        let Some(body) = series
            .as_ref()
            .and_then(|series| self.crawl.queries.body(*input, series))
        else {
            return self.visit(&claim.url, *initiator);
        };
        let hop = Hop {
            method: Method::Post,
            body: Hidden::new(body),
            ..Hop::get(claim.url.clone(), Headers::default(), *initiator)
        };
        Visit::new(hop, Some(self.cookies.clone())).with_retries()
    }

    /// `None` if the request is no longer needed.
    fn claim(&self, number: usize) -> Result<Option<Claim>, Halt> {
        let frontier = &lock(&self.state).frontier;
        let Some(request) = frontier.get(number) else {
            return Ok(None);
        };
        if frontier.is_full() || (!request.purpose.is_item() && frontier.has_enough()) {
            return Ok(None);
        }
        Ok(Some(Claim {
            number,
            request: request.clone(),
            url: parse_stored(&request.url)?,
            is_taken: false,
            space: AddressSpace::Public,
            redirects: Vec::new(),
            displaced: Vec::new(),
            renewals_seen: 0,
            has_renewed: false,
            has_lost_copy: false,
        }))
    }

    /// A stage that is done returns those that follow it.
    fn advance_stage(&self, stage: &mut Stage) -> Result<Step<Vec<Stage>>, Halt> {
        // A login by steps may live in the browser's storage, which closing would lose.
        if !matches!(stage, Stage::Rendering(..)) && !self.crawl.logs_in_by_steps() {
            self.browser.close_if_idle();
        }
        match stage {
            Stage::Fetching(claim, visit) => match claim.request.purpose {
                Purpose::Page | Purpose::Opened => self.advance_page(claim, visit),
                Purpose::Sitemap => self.advance_sitemap(claim, visit),
                Purpose::Site => self.advance_site(claim),
            },
            Stage::Rendering(claim, waiting) => self.advance_rendering(claim, waiting),
            Stage::ProbingForPages {
                probe,
                is_last_chance,
            } => match self.advance_probe(probe)? {
                Step::Wait(wait) => Ok(Step::Wait(wait)),
                Step::Done(Health::Back) => {
                    let failed = lock(&self.health).take_failed(&probe.url).into_iter();
                    Ok(Step::Done(
                        failed.map(|(claim, _)| self.fetching(claim)).collect(),
                    ))
                }
                // The pages stay held, since the next ones may still show that the site is out.
                Step::Done(Health::Up) if !*is_last_chance => Ok(Step::Done(Vec::new())),
                Step::Done(Health::Up | Health::Down) => {
                    self.store_failed_pages_of(&probe.url)?;
                    Ok(Step::Done(Vec::new()))
                }
            },
            Stage::ProbingForSitemap(probe, claim, why) => match self.advance_probe(probe)? {
                Step::Wait(wait) => Ok(Step::Wait(wait)),
                Step::Done(Health::Back) => Ok(Step::Done(vec![self.fetching(claim.clone())])),
                Step::Done(Health::Up | Health::Down) => {
                    self.end_sitemap(claim, Vec::new(), Some(why))?;
                    Ok(Step::Done(Vec::new()))
                }
            },
        }
    }
}
