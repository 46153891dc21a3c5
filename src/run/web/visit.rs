//! One request through the gate, the pace, its redirects and its retries. It never sleeps: it says
//! how long to wait.

use super::Web;
use crate::base::Failure;
use crate::base::Halt;
use crate::job::http::Method;
use crate::net;
use crate::net::fetch::{Cookies, FinalResponse, Hop, RedirectChain};
use crate::polite::retry::{RetryDecision, TransientFailure};
use crate::polite::{
    Admission, GateDecision, GateError, QueuePosition, Retries, Turn, TurnAttempt,
};
use crate::rules::policy::Host;
use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::time::{Duration, Instant};

const TIME_LIMIT: Duration = Duration::from_secs(30);
const MAX_REDIRECTS: usize = 20;
/// Other requests give back what they hold within their time limit.
const MAX_SHORTAGE: Duration = Duration::from_secs(45);

pub struct Visit {
    first: Hop,
    chain: RedirectChain,
    /// The attempts that have sent a request.
    attempts: usize,
    is_counted: bool,
    /// The gate's leave for the hop that waits, so that robots.txt is matched once.
    admission: Option<Admission>,
    place: QueuePosition,
    short_since: Option<Instant>,
}

/// What a type of job adds to each hop.
pub trait Escort {
    /// Before the gate sees the hop.
    fn prepare(&mut self, _hop: &mut Hop) -> Result<(), Turnback> {
        Ok(())
    }

    /// Once the gate has admitted it.
    fn claim(&mut self, _hop: &Hop) -> Result<(), Turnback> {
        Ok(())
    }

    /// Just before it leaves.
    fn sending(&mut self, _hop: &Hop) -> io::Result<()> {
        Ok(())
    }
}

/// An escort's reason not to make a hop.
#[cfg_attr(not(feature = "crawl"), expect(dead_code))]
pub enum Turnback {
    /// That is no error. The visit ends with the redirect that led there, if one did.
    NotWanted,
    Failed(Failure),
}

pub enum Advance {
    Wait(Wait),
    Ended(Ending),
}

pub enum Wait {
    Pace(Host, Duration),
    /// The machine has no descriptor or thread to spare.
    Shortage,
}

impl Wait {
    pub fn time(&self) -> Duration {
        match self {
            Wait::Pace(_, time) => *time,
            Wait::Shortage => Duration::from_millis(200),
        }
    }
}

pub struct Ending {
    /// Of the last hop, whether or not it left. Secrets are masked here and in `failure`.
    pub final_url: String,
    /// 0 without a response.
    pub status: u16,
    pub attempts: usize,
    pub failure: Option<Failure>,
}

/// Why a trip got no answer this time.
enum NoAnswer {
    Wait(Wait),
    Turnback(Turnback),
    GateError(GateError),
    Exchange(net::Error),
    Halt(Halt),
}

/// The turn at a site. It lasts through the hops that stay there.
struct HeldTurn {
    site: Host,
    pace: Duration,
    turn: Turn,
}

impl Visit {
    pub fn new(first: Hop, cookies: Option<Arc<dyn Cookies>>) -> Visit {
        let mut chain = RedirectChain::new(first.clone(), TIME_LIMIT, MAX_REDIRECTS);
        chain.cookies = cookies;
        Visit {
            first,
            chain,
            attempts: 0,
            is_counted: false,
            admission: None,
            place: QueuePosition::default(),
            short_since: None,
        }
    }

    /// Goes on until the visit ends or must wait. `read` takes the body while the turn is held;
    /// what it read counts only if the visit then ends.
    pub fn advance(
        &mut self,
        web: &Web,
        escort: &mut impl Escort,
        read: impl FnOnce(FinalResponse) -> Result<(), net::Error>,
    ) -> Result<Advance, Halt> {
        let mut held = None;
        let mut status = 0;
        let mut transient = None;
        let ended = self.travel(web, escort, &mut held).and_then(|answer| {
            status = answer.response.status;
            transient = TransientFailure::of_response(&answer.response);
            read(answer).map_err(NoAnswer::Exchange)
        });
        let denial = match ended {
            Ok(()) => None,
            Err(NoAnswer::Wait(wait)) => return Ok(Advance::Wait(wait)),
            Err(NoAnswer::Halt(halt)) => return Err(halt),
            Err(NoAnswer::Turnback(Turnback::NotWanted)) => {
                status = self.chain.hop.redirect_status;
                None
            }
            Err(NoAnswer::Turnback(Turnback::Failed(failure))) => Some(GateError::Refused(failure)),
            Err(NoAnswer::GateError(denial)) => Some(denial),
            Err(NoAnswer::Exchange(error)) => {
                transient = transient.or(TransientFailure::of_error(&error));
                Some(web.gate.classify_error(&self.chain.hop.url, error))
            }
        };
        let mask = web.context.secrets.mask();
        let failure = match denial {
            None => None,
            Some(GateError::Refused(Failure { name, detail })) => {
                Some(Failure::new(name, mask.text(detail)))
            }
            Some(GateError::Halt(Halt::Machine(error))) => return self.wait_out(error),
            Some(GateError::Halt(halt)) => return Err(halt),
        };
        if let (Some(transient), Some(mut held)) = (transient, held)
            && self.tries_again(web, transient, &mut held)
        {
            *self = Visit {
                attempts: self.attempts,
                ..Visit::new(self.first.clone(), self.chain.cookies.take())
            };
            return Ok(Advance::Wait(Wait::Pace(held.site, Duration::ZERO)));
        }
        let final_url = mask.text(self.chain.hop.url.to_string());
        Ok(Advance::Ended(Ending {
            final_url,
            status,
            attempts: self.attempts,
            failure,
        }))
    }

    fn travel(
        &mut self,
        web: &Web,
        escort: &mut impl Escort,
        held: &mut Option<HeldTurn>,
    ) -> Result<FinalResponse, NoAnswer> {
        web.gate.fetcher.follow(&mut self.chain, |hop| {
            let site = Host::of(&hop.url).map(|(site, _)| site);
            held.take_if(|held| site.as_ref() != Some(&held.site));
            renew(held)?;
            let admission = match self.admission.take() {
                Some(admission) => admission,
                None => admit(web, escort, hop)?,
            };
            // Reading the robots.txt of another port may have taken a while.
            renew(held)?;
            if held.is_none() {
                self.admission = Some(admission.clone());
                *held = Some(take_turn(web, admission, &mut self.place)?);
                self.admission = None;
            }
            web.context.cancel.check().map_err(GateError::from)?;
            escort
                .sending(hop)
                .map_err(|error| NoAnswer::Halt(error.into()))?;
            self.attempts += usize::from(!self.is_counted);
            self.is_counted = true;
            web.context.idleness.end();
            Ok(())
        })
    }

    /// Also makes the whole site wait as it asked.
    fn tries_again(&self, web: &Web, transient: TransientFailure, held: &mut HeldTurn) -> bool {
        let retries = Retries {
            most: web.manners.retries,
            pace: held.pace,
        };
        // A POST's first attempt is its last.
        let tries = if self.first.method == Method::Get {
            self.attempts
        } else {
            retries.most + 1
        };
        let next = retries.after(transient, tries);
        match next {
            Some(RetryDecision::TryAgain(time) | RetryDecision::GiveUp(time)) => {
                held.turn.hold(time)
            }
            Some(RetryDecision::SkipSite(time)) => web.gate.skip_site(&held.site, time),
            None => {}
        }
        matches!(next, Some(RetryDecision::TryAgain(_)))
    }

    /// This machine's trouble is never an item's error: the job slows down, or else stops.
    fn wait_out(&mut self, error: io::Error) -> Result<Advance, Halt> {
        use ErrorKind::{
            FileTooLarge, PermissionDenied, QuotaExceeded, ReadOnlyFilesystem, StorageFull,
        };
        let is_lasting = matches!(
            error.kind(),
            StorageFull | QuotaExceeded | FileTooLarge | PermissionDenied | ReadOnlyFilesystem
        );
        let since = *self.short_since.get_or_insert_with(Instant::now);
        if is_lasting || since.elapsed() > MAX_SHORTAGE {
            return Err(Halt::Machine(error));
        }
        log::debug!("slowing down: {error}");
        Ok(Advance::Wait(Wait::Shortage))
    }
}

fn admit(web: &Web, escort: &mut impl Escort, hop: &mut Hop) -> Result<Admission, NoAnswer> {
    escort.prepare(hop).map_err(NoAnswer::Turnback)?;
    let admission = match web.gate.admit_request(&hop.url, &hop.headers)? {
        GateDecision::Admitted(admission) => admission,
        GateDecision::RetryAfter(site, time) => return Err(NoAnswer::Wait(Wait::Pace(site, time))),
    };
    escort.claim(hop).map_err(NoAnswer::Turnback)?;
    Ok(admission)
}

fn take_turn(
    web: &Web,
    admission: Admission,
    place: &mut QueuePosition,
) -> Result<HeldTurn, NoAnswer> {
    let Admission { site, crawl_delay } = admission;
    let pace = web.manners.delay.max(crawl_delay);
    match web
        .pace
        .try_turn(&site, pace, place)
        .map_err(GateError::from)?
    {
        TurnAttempt::Granted(turn) => Ok(HeldTurn { site, pace, turn }),
        TurnAttempt::Wait(time) => Err(NoAnswer::Wait(Wait::Pace(site, time))),
    }
}

fn renew(held: &mut Option<HeldTurn>) -> Result<(), GateError> {
    Ok(held.as_mut().map_or(Ok(()), |held| held.turn.renew())?)
}

impl From<net::Error> for NoAnswer {
    fn from(error: net::Error) -> NoAnswer {
        NoAnswer::Exchange(error)
    }
}

impl From<GateError> for NoAnswer {
    fn from(denial: GateError) -> NoAnswer {
        NoAnswer::GateError(denial)
    }
}
