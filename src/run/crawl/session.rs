//! Notices that a site has ended the crawl's session, and logs in again. The login itself is left to
//! `login`.

use super::page::CrawledPage;
use super::{Claim, Crawler};
use crate::base::Halt;
use crate::base::cancel::lock;
use crate::job::crawl::Login;
use crate::read::{FormOutline, normalized};
use url::Url;

#[derive(Default)]
pub struct Session {
    /// How often the crawl has logged in again.
    renewals: u32,
    /// The form of the last login, and the URL of the page that had it.
    form: Option<(FormOutline, Url)>,
    /// Why the crawl logs in no more. It completes "The site ended the session, and …".
    failure: Option<String>,
}

/// What follows from a page, as far as the session goes.
pub enum SessionState {
    Valid,
    /// The page was refused, and the crawl has a new session. It must be fetched again.
    Renewed,
    /// The page was refused, for good. The text completes "The site ended the session, and …".
    Lost(String),
}

impl Crawler<'_, '_> {
    /// Logs in before the first page, or fails the job.
    pub(super) fn open_session(&self, login: &Login) -> Result<(), Halt> {
        lock(&self.session).form = Some(self.log_in(login)?);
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
        let Some(login) = &self.crawl.login else {
            return Ok(self.check_headers(page));
        };
        let mut session = lock(&self.session);
        if !self.is_logged_out(&session, login, claim, page) {
            return Ok(SessionState::Valid);
        }
        // The login's page is no page of the crawl, and the next redirect must be free to go there.
        for url in claim.redirects.drain(..) {
            lock(&self.state).frontier.release(&url);
        }
        if claim.renewals_seen < session.renewals {
            return Ok(SessionState::Renewed);
        }
        if claim.has_renewed && session.failure.is_none() {
            let why = "logging in again did not help. Check that the account may see that page, and that nothing else logs it out";
            session.failure = Some(why.to_owned());
        }
        if session.failure.is_none() {
            claim.has_renewed = true;
            self.renew(&mut session, login)?;
        }
        Ok(match &session.failure {
            Some(why) => SessionState::Lost(why.clone()),
            None => SessionState::Renewed,
        })
    }

    /// A site shows its form only to a visitor without a session, so the old cookies are set aside. They
    /// come back if the login fails, since other pages may still accept them.
    fn renew(&self, session: &mut Session, login: &Login) -> Result<(), Halt> {
        let old_cookies = self.cookies.take();
        match self.log_in(login) {
            Ok(form) => session.form = Some(form),
            Err(Halt::Failed(why)) => {
                self.cookies.restore(old_cookies);
                session.failure = Some(why.to_string());
            }
            Err(halt) => return Err(halt),
        }
        // Pages that were under way meanwhile went without cookies, and are fetched again.
        session.renewals += 1;
        Ok(())
    }

    fn is_logged_out(
        &self,
        session: &Session,
        login: &Login,
        claim: &Claim,
        page: &CrawledPage,
    ) -> bool {
        let Some((form, form_url)) = &session.form else {
            return false;
        };
        let login_urls = [&login.url, form_url];
        if login_urls
            .iter()
            .any(|url| *normalized(url) == *claim.request.url)
        {
            return false;
        }
        let visit = &page.visit;
        if visit.status == 401
            || page
                .reading
                .login_forms
                .iter()
                .any(|it| is_same_form(it, form, login))
        {
            return true;
        }
        // A redirect that was not followed shows only where it leads.
        if !visit.is_redirected || !matches!(visit.status, 0 | 300..400) {
            return false;
        }
        let target = normalized(&visit.final_url);
        // A page that was fetched before and is not the login's own has been seen to have no such form.
        if lock(&self.state).frontier.is_taken(&target) {
            return login_urls.iter().any(|url| normalized(url) == target);
        }
        login_urls.iter().any(|url| leads_to(&visit.final_url, url))
    }

    /// A session in the job's own headers cannot be renewed, but its end can be told.
    fn check_headers(&self, page: &CrawledPage) -> SessionState {
        let asks_for_password =
            !page.reading.login_forms.is_empty() && page.reading.row_count() == 0;
        if page.visit.is_redirected && asks_for_password {
            let why = "asked for a password. Renew what the job's headers hold, or give it a login";
            return SessionState::Lost(why.to_owned());
        }
        SessionState::Valid
    }
}

/// A form to change the password has such an input too, but other fields and another action.
fn is_same_form(shown: &FormOutline, known: &FormOutline, login: &Login) -> bool {
    let takes_values = login
        .values
        .iter()
        .all(|(name, _)| shown.names.contains(name));
    let has_same_action = match (&shown.action, &known.action) {
        (Some(shown), Some(known)) => leads_to(shown, known),
        _ => false,
    };
    takes_values && (has_same_action || shown.typed_names == known.typed_names)
}

/// Whether `url` is `place`, perhaps with more parameters, such as one for the way back.
pub fn leads_to(url: &Url, place: &Url) -> bool {
    let parameters: Vec<_> = url.query_pairs().collect();
    url.origin() == place.origin()
        && url.path() == place.path()
        && place.query_pairs().all(|pair| parameters.contains(&pair))
}
