//! Takes one request through the gate, the pace, its redirects and its retries. It never sleeps: it
//! says how long to wait, and leaves the waiting to `lanes` or `blocking`.

use super::PoliteClient;
use crate::base::ErrorName;
use crate::base::ItemError;
use crate::base::{Failure, Halt};
use crate::job::http::Method;
use crate::net;
use crate::net::fetch::{Cookies, FinalResponse, Hop, RedirectChain};
use crate::polite::retry::{RetryDecision, TransientFailure};
use crate::polite::{Admission, GateDecision, QueuePosition, Retries, Turn, TurnAttempt};
use crate::rules::policy::{AddressSpace, Host};
use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::time::{Duration, Instant};
use url::Url;

const TIME_LIMIT: Duration = Duration::from_secs(30);
const MAX_REDIRECTS: usize = 20;
/// How long a shortage of descriptors or threads is waited out. Other requests give back what they
/// hold within their own time limit.
const MAX_SHORTAGE: Duration = Duration::from_secs(45);

pub struct Visit {
    first: Hop,
    chain: RedirectChain,
    /// The attempts that have sent a request.
    attempts: usize,
    /// Whether the current attempt is among them.
    is_counted: bool,
    /// The gate's answer for the hop that waits, kept so that robots.txt is matched only once.
    admission: Option<Admission>,
    position: QueuePosition,
    shortage_since: Option<Instant>,
    may_retry: bool,
}

/// What a type of job does at each hop, which is the first request or a redirect.
pub trait HopPolicy {
    /// Before the gate sees the hop. This is where headers are set.
    fn prepare(&mut self, _hop: &mut Hop) -> Result<(), HopRefusal> {
        Ok(())
    }

    /// Once the gate has admitted it. A header that is set here does not go with a request for robots.txt.
    fn admitted(&mut self, _hop: &mut Hop) -> Result<(), HopRefusal> {
        Ok(())
    }

    /// Just before it is sent.
    fn sending(&mut self, _hop: &Hop) -> io::Result<()> {
        Ok(())
    }
}

/// Why a policy does not let a hop be sent.
pub enum HopRefusal {
    /// It is not needed, which is no error. The visit ends with the redirect that led there, if one did.
    NotWanted,
    Failed(Failure),
}

/// How far work got that must not block its thread.
pub enum Step<T = ()> {
    Wait(Wait),
    Done(T),
}

pub enum Wait {
    /// The site must be left alone for so long.
    Pace(Host, Duration),
    /// The machine has no descriptor or thread to spare.
    Shortage,
}

/// How a visit ended. Nothing in it is masked yet.
pub struct VisitResult {
    /// The URL of the last hop, whether or not that was sent.
    pub final_url: Url,
    /// 0 without a response.
    pub status: u16,
    pub attempts: usize,
    pub failure: Option<Failure>,
    /// Whether a redirect led to the last hop.
    pub is_redirected: bool,
    /// Whether a script led to `final_url`, which was not read. The status is that of the script's page.
    pub has_left: bool,
    /// Where the last response of the chain came from, or else the page that led to the visit. It is the
    /// initiator of whatever the visit leads to.
    pub space: AddressSpace,
}

/// Why an attempt has no whole response.
enum NoResponse {
    Wait(Wait),
    Policy(HopRefusal),
    Gate(ItemError),
    Exchange(net::Error),
    /// The policy could not record that it is sending.
    Journal(io::Error),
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
            // A POST's first attempt is its last.
            may_retry: first.method == Method::Get,
            first,
            chain,
            attempts: 0,
            is_counted: false,
            admission: None,
            position: QueuePosition::default(),
            shortage_since: None,
        }
    }

    /// For a POST that only asks, and so may be sent again.
    pub fn with_retries(mut self) -> Visit {
        self.may_retry = true;
        self
    }

    /// For a caller that decides by itself when to try again.
    pub fn without_retries(mut self) -> Visit {
        self.may_retry = false;
        self
    }

    /// Goes on until the visit ends or must wait. `read_body` is called while the site's turn is
    /// held, and what it read counts only if the visit then ends.
    pub fn advance(
        &mut self,
        client: &PoliteClient,
        policy: &mut impl HopPolicy,
        read_body: impl FnOnce(FinalResponse) -> Result<(), net::Error>,
    ) -> Result<Step<VisitResult>, Halt> {
        let mut held = None;
        let mut status = 0;
        let mut transient = None;
        let mut space = None;
        let attempt = self.send(client, policy, &mut held).and_then(|last| {
            status = last.response.status;
            space = Some(last.response.space);
            transient = TransientFailure::of_response(&last.response);
            read_body(last).map_err(NoResponse::Exchange)
        });
        let error = match attempt {
            Ok(()) => None,
            Err(NoResponse::Wait(wait)) => return Ok(Step::Wait(wait)),
            Err(NoResponse::Journal(error)) => return Err(error.into()),
            Err(NoResponse::Policy(HopRefusal::NotWanted)) => {
                status = self.chain.hop.redirect_status;
                None
            }
            Err(NoResponse::Policy(HopRefusal::Failed(failure))) => {
                Some(ItemError::Failed(failure))
            }
            Err(NoResponse::Gate(error)) => Some(error),
            Err(NoResponse::Exchange(error)) => {
                transient = transient.or(TransientFailure::of_error(&error));
                Some(client.gate.classify_error(&self.chain.hop.url, error))
            }
        };
        let failure = match error {
            None => None,
            Some(ItemError::Failed(failure)) => Some(failure),
            Some(ItemError::Halt(Halt::Machine(error))) => return self.wait_out(error),
            Some(ItemError::Halt(halt)) => return Err(halt),
        };
        if let (Some(transient), Some(mut held)) = (transient, held)
            && self.tries_again(client, transient, &mut held)
        {
            *self = Visit {
                attempts: self.attempts,
                may_retry: self.may_retry,
                ..Visit::new(self.first.clone(), self.chain.cookies.take())
            };
            return Ok(Step::Wait(Wait::Pace(held.site, Duration::ZERO)));
        }
        Ok(Step::Done(VisitResult {
            final_url: self.chain.hop.url.clone(),
            status,
            attempts: self.attempts,
            failure,
            has_left: false,
            is_redirected: !self.chain.hop.is_first(),
            space: space.unwrap_or(self.chain.hop.initiator),
        }))
    }

    /// Sends the hops that are left, up to the head of the last response.
    fn send(
        &mut self,
        client: &PoliteClient,
        policy: &mut impl HopPolicy,
        held: &mut Option<HeldTurn>,
    ) -> Result<FinalResponse, NoResponse> {
        client.gate.fetcher.follow(&mut self.chain, |hop| {
            let site = Host::of(&hop.url).map(|(host, _)| host.site());
            held.take_if(|held| site != Some(held.site.site()));
            renew(held)?;
            let admission = match self.admission.take() {
                Some(admission) => admission,
                None => admit(client, policy, hop)?,
            };
            // Reading the robots.txt of another port may have taken a while.
            renew(held)?;
            if held.is_none() {
                self.admission = Some(admission.clone());
                *held = Some(take_turn(client, admission, &mut self.position)?);
                self.admission = None;
            }
            client.context.cancel.check().map_err(ItemError::from)?;
            policy.sending(hop).map_err(NoResponse::Journal)?;
            self.attempts += usize::from(!self.is_counted);
            self.is_counted = true;
            client.context.idleness.end();
            Ok(())
        })
    }

    /// Decides on another attempt, and makes the whole site wait as long as it asked.
    fn tries_again(
        &self,
        client: &PoliteClient,
        transient: TransientFailure,
        held: &mut HeldTurn,
    ) -> bool {
        let retries = Retries {
            most: client.politeness.retries,
            pace: held.pace,
        };
        let tries = if self.may_retry {
            self.attempts
        } else {
            retries.most + 1
        };
        let next = retries.after(transient, tries);
        match next {
            Some(RetryDecision::TryAgain(time) | RetryDecision::GiveUp(time)) => {
                held.turn.hold(time)
            }
            Some(RetryDecision::SkipSite(time)) => client.gate.skip_site(&held.site, time),
            None => {}
        }
        matches!(next, Some(RetryDecision::TryAgain(_)))
    }

    /// This machine's trouble is never an item's error: the job slows down, or else stops.
    fn wait_out(&mut self, error: io::Error) -> Result<Step<VisitResult>, Halt> {
        use ErrorKind::{
            FileTooLarge, PermissionDenied, QuotaExceeded, ReadOnlyFilesystem, StorageFull,
        };
        let is_lasting = matches!(
            error.kind(),
            StorageFull | QuotaExceeded | FileTooLarge | PermissionDenied | ReadOnlyFilesystem
        );
        let since = *self.shortage_since.get_or_insert_with(Instant::now);
        if is_lasting || since.elapsed() > MAX_SHORTAGE {
            return Err(Halt::Machine(error));
        }
        log::debug!("slowing down: {error}");
        Ok(Step::Wait(Wait::Shortage))
    }
}

fn admit(
    client: &PoliteClient,
    policy: &mut impl HopPolicy,
    hop: &mut Hop,
) -> Result<Admission, NoResponse> {
    policy.prepare(hop).map_err(NoResponse::Policy)?;
    let admission = match client.gate.admit_request(hop)? {
        GateDecision::Admitted(admission) => admission,
        GateDecision::RetryAfter(site, time) => {
            return Err(NoResponse::Wait(Wait::Pace(site, time)));
        }
    };
    policy.admitted(hop).map_err(NoResponse::Policy)?;
    Ok(admission)
}

fn take_turn(
    client: &PoliteClient,
    admission: Admission,
    position: &mut QueuePosition,
) -> Result<HeldTurn, NoResponse> {
    let Admission { site, crawl_delay } = admission;
    let pace = client.politeness.delay.max(crawl_delay);
    let attempt = client.pace.try_turn(&site, pace, position);
    match attempt.map_err(ItemError::from)? {
        TurnAttempt::Granted(turn) => Ok(HeldTurn { site, pace, turn }),
        TurnAttempt::Wait(time) => Err(NoResponse::Wait(Wait::Pace(site, time))),
    }
}

/// Keeps the turn from lapsing while the visit goes on.
fn renew(held: &mut Option<HeldTurn>) -> Result<(), ItemError> {
    if let Some(held) = held {
        held.turn.renew()?;
    }
    Ok(())
}

impl Wait {
    pub fn time(&self) -> Duration {
        match self {
            Wait::Pace(_, time) => *time,
            Wait::Shortage => Duration::from_millis(200),
        }
    }
}

impl VisitResult {
    /// Whether it ended at a redirect whose target was not asked for, or that the gate refused.
    pub fn is_unfollowed_redirect(&self) -> bool {
        let is_refused = self.failure.as_ref().is_some_and(|it| {
            matches!(
                it.name,
                ErrorName::RobotsDisallowed | ErrorName::NetworkDenied
            )
        });
        self.is_redirected && (is_refused || self.has_left || (300..400).contains(&self.status))
    }

    /// Whether it ended with a whole response of status 2xx.
    pub fn is_success(&self) -> bool {
        self.failure.is_none() && !self.has_left && (200..300).contains(&self.status)
    }
}

impl From<net::Error> for NoResponse {
    fn from(error: net::Error) -> NoResponse {
        NoResponse::Exchange(error)
    }
}

impl From<ItemError> for NoResponse {
    fn from(error: ItemError) -> NoResponse {
        NoResponse::Gate(error)
    }
}
