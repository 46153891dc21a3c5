//! Judges whether a page shows that the crawl's session has ended. Pure. Logging in again is left to
//! `session`.
//!
//! Some answers leave no doubt: a 401, the login's form, or a redirect to it. But many sites answer
//! 200 with a notice, or redirect to their front page. Such a page only differs from the pages before
//! it, and the one way to know more is to log in and ask again.

use super::page::CrawledPage;
use crate::job::crawl::{Crawl, Login};
use crate::read::{FormOutline, Request, Source, leads_to, normalized};
use std::collections::BTreeSet;
use url::Url;

/// A way in which pages often differ once a session has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Symptom {
    LinksToLogin,
    /// `login.success` has no match in it.
    LacksSuccess,
    /// It should have rows, and has neither a row nor a link to follow.
    GivesNothing,
    /// It redirects out of scope, or to a page that has been fetched.
    TurnsAway,
    AsksForPassword,
}

pub enum Suspicion {
    None,
    /// It has these symptoms, which an earlier page did not have.
    Weak(Vec<Symptom>),
    Certain,
}

/// The form that the crawl filled in, and the URL of the page that had it.
pub struct LoginForm {
    /// `None` after a login by steps.
    pub outline: Option<FormOutline>,
    pub url: Url,
}

/// What the crawl's pages have looked like so far.
#[derive(Default)]
pub struct LogoutDetector {
    pub form: Option<LoginForm>,
    /// The symptoms that some page has been free of.
    seen_absent: BTreeSet<Symptom>,
    /// Those that a page kept after a new login, and that so mean nothing on this site.
    harmless: BTreeSet<Symptom>,
    /// Whether the login's own page was crawled, and showed its form.
    is_form_page_crawled: bool,
}

impl LogoutDetector {
    /// For a crawl with a `login`. `is_target_fetched` says that the page's last URL belongs to another
    /// item.
    pub fn judge(
        &mut self,
        crawl: &Crawl,
        request: &Request,
        page: &CrawledPage,
        is_target_fetched: bool,
    ) -> Suspicion {
        let (Some(login), Some(form)) = (&crawl.login, &self.form) else {
            return Suspicion::None;
        };
        let login_urls = [&login.url, &form.url];
        let clues = &page.reading.session;
        let shows_form = match &form.outline {
            Some(known) => clues
                .forms
                .iter()
                .any(|shown| is_same_form(shown, known, login)),
            None => clues.asks_for_password && leads_to(&page.visit.final_url, &login.url),
        };
        if login_urls
            .iter()
            .any(|url| *normalized(url) == *request.url)
        {
            self.is_form_page_crawled |= shows_form;
            return Suspicion::None;
        }
        // A redirect that is not followed shows only where it leads. If that page has been read, then
        // it is known whether it has the form: a front page may have one only for strangers.
        let visit = &page.visit;
        let is_sent_to_login = visit.is_unfollowed_redirect()
            && login_urls.iter().any(|url| leads_to(&visit.final_url, url))
            && (!is_target_fetched || self.is_form_page_crawled);
        if visit.status == 401 || shows_form || is_sent_to_login {
            return Suspicion::Certain;
        }
        match self.new_symptoms(crawl, request, page) {
            none if none.is_empty() => Suspicion::None,
            symptoms => Suspicion::Weak(symptoms),
        }
    }

    /// For a crawl whose session is in its `headers`. It cannot log in to make sure, so only a page that
    /// gives no rows counts, and only if it asks for a password or sends the crawl to another host.
    pub fn has_ended_in_headers(
        &mut self,
        crawl: &Crawl,
        request: &Request,
        page: &CrawledPage,
        is_target_in_scope: bool,
    ) -> bool {
        let is_new = self
            .new_symptoms(crawl, request, page)
            .contains(&Symptom::AsksForPassword);
        let visit = &page.visit;
        if page.reading.row_count() > 0 {
            return false;
        }
        if visit.is_unfollowed_redirect() {
            return is_chosen(crawl, request) && !is_target_in_scope;
        }
        let asks_for_password = !page.reading.session.forms.is_empty();
        let is_sent_elsewhere =
            visit.is_redirected && !has_same_path(&request.url, &visit.final_url);
        (asks_for_password && is_sent_elsewhere) || (is_new && is_chosen(crawl, request))
    }

    /// A page has kept these symptoms after a new login.
    pub fn dismiss(&mut self, symptoms: Vec<Symptom>) {
        self.harmless.extend(symptoms);
    }

    fn new_symptoms(
        &mut self,
        crawl: &Crawl,
        request: &Request,
        page: &CrawledPage,
    ) -> Vec<Symptom> {
        let (visit, reading) = (&page.visit, &page.reading);
        let mut observed = Vec::new();
        if visit.is_success() || visit.is_unfollowed_redirect() {
            observed.push((Symptom::TurnsAway, visit.is_unfollowed_redirect()));
        }
        if visit.is_success() && reading.session.is_html {
            observed.push((Symptom::LinksToLogin, reading.session.links_to_login));
            observed.push((Symptom::LacksSuccess, !reading.session.has_success));
            let asks_for_password = match crawl.logs_in_by_steps() {
                true => reading.session.asks_for_password,
                false => !reading.session.forms.is_empty(),
            };
            observed.push((Symptom::AsksForPassword, asks_for_password));
        }
        if visit.is_success()
            && crawl
                .recipe_for(request.purpose)
                .rows_on(&visit.final_url)
                .is_some()
            && is_chosen(crawl, request)
        {
            let gives_nothing = reading.row_count() == 0 && reading.links.is_empty();
            observed.push((Symptom::GivesNothing, gives_nothing));
        }
        let mut symptoms = Vec::new();
        for (symptom, is_present) in observed {
            if !is_present {
                self.seen_absent.insert(symptom);
            } else if self.seen_absent.contains(&symptom) && !self.harmless.contains(&symptom) {
                symptoms.push(symptom);
            }
        }
        // Where the login's form is known, any other with a password says nothing.
        let knows_form = self.form.iter().any(|form| form.outline.is_some());
        symptoms.retain(|it| *it != Symptom::AsksForPassword || !knows_form);
        symptoms
    }
}

/// Whether the job asked for this very page, as opposed to whatever the site links to.
pub fn is_chosen(crawl: &Crawl, request: &Request) -> bool {
    match request.source {
        Source::Start | Source::Refresh | Source::NextPage | Source::Row => true,
        Source::Link => crawl.recipe.chooses_links(),
        Source::Listed | Source::Guess => false,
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

/// A redirect that only adds a slash, or changes the scheme or the host, leads to the same page.
fn has_same_path(asked: &str, reached: &Url) -> bool {
    let reached = reached.path().trim_end_matches('/');
    Url::parse(asked).is_ok_and(|asked| asked.path().trim_end_matches('/') == reached)
}
