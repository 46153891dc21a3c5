//! Keeps a crawl logged in: when a page shows that the session has ended, it logs in again and has the
//! page fetched again. Judging the page is left to `logout`, and the login itself to `login`.

use super::frontier::Kind;
use super::logout::{LogoutDetector, Suspicion, Symptom};
use super::page::CrawledPage;
use super::{Claim, Crawler};
use crate::base::Halt;
use crate::base::cancel::lock;
use crate::job::crawl::Login;
use crate::read::normalized;
use std::sync::MutexGuard;

const DID_NOT_HELP: &str = "logging in again did not help. Check that the account may see that page, \
                            and that nothing else logs it out";

#[derive(Default)]
pub struct Session {
    detector: LogoutDetector,
    /// How often the crawl has tried to log in again.
    renewals: u32,
    /// Why the crawl logs in no more. It completes "The site ended the session, and …".
    failure: Option<String>,
}

/// What follows from a page, as far as the session goes.
pub enum SessionState {
    Valid,
    /// The page must be fetched again, since the crawl has a new session.
    Renewed,
    /// The page was withheld, for good. The text completes "The site ended the session, and …".
    Lost(String),
}

impl Crawler<'_, '_> {
    /// Logs in before the first page, or fails the job.
    pub(super) fn open_session(&self, login: &Login) -> Result<(), Halt> {
        let form = loop {
            match self.log_in(login) {
                Ok(form) => break form,
                Err(error) if self.waits_out(login, &error)? => {}
                Err(error) => return Err(Halt::Failed(self.explain(error)?.into())),
            }
        };
        lock(&self.session).detector.form = Some(form);
        Ok(())
    }

    /// Waits while another thread logs in.
    pub(super) fn renewals(&self) -> u32 {
        lock(&self.session).renewals
    }

    pub(super) fn check_session(
        &self,
        claim: &mut Claim,
        page: &CrawledPage,
    ) -> Result<SessionState, Halt> {
        if self.crawl.recipe.session.is_none() {
            return Ok(SessionState::Valid);
        }
        let mut session = lock(&self.session);
        let Some(login) = &self.crawl.login else {
            return Ok(self.check_headers(&mut session, claim, page));
        };
        let is_target_fetched = lock(&self.state)
            .frontier
            .is_taken(claim.kind(), &normalized(&page.visit.final_url));
        let suspicion = session
            .detector
            .judge(self.crawl, &claim.request, page, is_target_fetched);
        // A page that was under way during another thread's login has not seen the new session.
        let is_stale = claim.renewals_seen < session.renewals;
        match suspicion {
            Suspicion::None => return Ok(SessionState::Valid),
            // The job has its gap already, and a mere suspicion is no reason to drop a page's content.
            Suspicion::Weak(_) if session.failure.is_some() && !is_stale => {
                return Ok(SessionState::Valid);
            }
            Suspicion::Weak(symptoms)
                if claim.has_renewed && !is_stale && !still_asks(&symptoms) =>
            {
                session.detector.dismiss(symptoms);
                return Ok(SessionState::Valid);
            }
            Suspicion::Weak(_) | Suspicion::Certain => {}
        }
        self.release_redirects(claim);
        if is_stale {
            return Ok(SessionState::Renewed);
        }
        if claim.has_renewed {
            session.failure.get_or_insert(DID_NOT_HELP.to_owned());
        }
        match &session.failure {
            Some(why) => Ok(SessionState::Lost(why.clone())),
            None => self.renew(session, login, claim),
        }
    }

    /// A site shows its form only to a visitor without a session, so the old cookies are set aside. They
    /// come back if the login fails, since other pages may still accept them.
    fn renew(
        &self,
        mut session: MutexGuard<Session>,
        login: &Login,
        claim: &mut Claim,
    ) -> Result<SessionState, Halt> {
        let old_cookies = self.cookies.take();
        let attempt = self.log_in(login);
        session.renewals += 1;
        let error = match attempt {
            Ok(form) => {
                session.detector.form = Some(form);
                claim.has_renewed = true;
                return Ok(SessionState::Renewed);
            }
            Err(error) => error,
        };
        self.cookies.restore(old_cookies);
        // Other sites go on while this one is waited for. The page then shows the need to log in anew.
        drop(session);
        if self.waits_out(login, &error)? {
            return Ok(SessionState::Renewed);
        }
        let why = self.explain(error)?;
        lock(&self.session).failure = Some(why.clone());
        Ok(SessionState::Lost(why))
    }

    /// Where a withheld page was sent is not that page. The next redirect must be free to go there, and
    /// if that URL was waiting for its own turn, it still needs it.
    fn release_redirects(&self, claim: &mut Claim) {
        let state = &mut *lock(&self.state);
        for url in claim.redirects.drain(..) {
            state.frontier.forget(Kind::of(&claim.request), &url);
        }
        for request in claim.displaced.drain(..) {
            state.deferred.push(state.frontier.add(request));
        }
    }

    /// A session in the job's own headers cannot be renewed, but its end can be told.
    fn check_headers(
        &self,
        session: &mut Session,
        claim: &Claim,
        page: &CrawledPage,
    ) -> SessionState {
        let is_in_scope = lock(&self.state).scope.has_host_of(&page.visit.final_url);
        if !session
            .detector
            .has_ended_in_headers(self.crawl, &claim.request, page, is_in_scope)
        {
            return SessionState::Valid;
        }
        let why = "asked for a login. Renew what the job's headers hold, or give it a login";
        SessionState::Lost(why.to_owned())
    }
}

/// A page with no rows and a link to the login asks for one, even just after the crawl has logged in.
fn still_asks(symptoms: &[Symptom]) -> bool {
    symptoms.contains(&Symptom::LinksToLogin) && symptoms.contains(&Symptom::GivesNothing)
}
