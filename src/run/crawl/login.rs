//! Logs a crawl in through a site's form. What it gains is in the crawl's cookies.

use super::Crawler;
use super::hops::HeadersOnly;
use super::logout::LoginForm;
use super::outage::Health;
use crate::base::cancel::lock;
use crate::base::text::excerpt;
use crate::base::{ErrorName, Failure, Halt, crypto};
use crate::job::MAX_BODY_CHARS;
use crate::job::crawl::Login;
use crate::job::http::Method;
use crate::net::fetch::{Headers, Hop};
use crate::net::http::header::{CONTENT_TYPE, ORIGIN, REFERER};
use crate::read::html::{self, Form, Page, Submission};
use crate::read::leads_to;
use crate::rules::policy::{AddressSpace, Host};
use crate::rules::secret::Denied;
use crate::run::web::{FetchError, Fetched, HopPolicy, HopRefusal, Visit, VisitResult};
use std::fmt;
use url::{Position, Url};

const MAX_NAMES_SHOWN: usize = 20;

#[derive(Debug)]
pub enum Error {
    Halt(Halt),
    NoPage(FetchError),
    Unreadable(html::Error),
    NoBrowser(String),
    /// The page or one of its steps failed in the browser.
    Steps(Failure),
    NoPasswordForm,
    NoSuchForm,
    NoAction,
    NoSuchInput {
        name: String,
        known: Vec<String>,
    },
    Secret(Denied),
    NotAccepted(FetchError),
    NoMatch {
        url: String,
    },
    AsksAgain {
        url: String,
    },
}

/// For the request that submits the form.
struct SubmitPolicy<'c, 'a, 'r> {
    crawler: &'c Crawler<'a, 'r>,
    login: &'c Login,
    /// The page that has the form.
    from: &'c Url,
    content_type: Option<String>,
}

impl Crawler<'_, '_> {
    /// What a failed login tells the user, unless it only passes on a halt of the job.
    pub(super) fn explain(&self, error: Error) -> Result<String, Halt> {
        match error {
            Error::Halt(halt) => Err(halt),
            error => Ok(self.mask().message(&error.to_string())),
        }
    }

    /// Whether the login failed because its site was out, and that is back now. Only a crawl that has
    /// had a page waits.
    pub(super) fn waits_out(&self, login: &Login, error: &Error) -> Result<bool, Halt> {
        let (Error::NoPage(why) | Error::NotAccepted(why)) = error else {
            return Ok(false);
        };
        lock(&self.health).vouch_for_login(&login.url);
        let probe = self.probe(&login.url, AddressSpace::Private);
        let Some(mut probe) = probe.filter(|_| self.may_be_outage(&login.url, why)) else {
            return Ok(false);
        };
        let health = self.client.run_to_end(|| self.advance_probe(&mut probe))?;
        Ok(health == Health::Back)
    }

    pub(super) fn log_in(&self, login: &Login) -> Result<LoginForm, Error> {
        if !login.steps.is_empty() {
            return self.log_in_by_steps(login);
        }
        let visit = self.visit(&login.url, AddressSpace::Private);
        let fetched = self
            .client
            .fetch_text(visit, &mut HeadersOnly(self), MAX_BODY_CHARS)?;
        let space = fetched.result.space;
        let document = fetched.into_document().map_err(Error::NoPage)?;
        let page = Page::of(&document, &self.context.cancel)?;
        let form = match (page.form(login.form.as_ref())?, &login.form) {
            (Some(form), _) => form,
            (None, Some(_)) => return Err(Error::NoSuchForm),
            (None, None) => return Err(Error::NoPasswordForm),
        };
        let outline = form.outline();
        let answer = self.submit(form, login, &document.url, space)?;
        self.check_answer(answer, login, &document.url)?;
        Ok(LoginForm {
            outline: Some(outline),
            url: document.url,
        })
    }

    /// Fills in the form of the page at `from`, whose address lies in `space`, and sends it.
    fn submit(
        &self,
        mut form: Form,
        login: &Login,
        from: &Url,
        space: AddressSpace,
    ) -> Result<Fetched, Error> {
        let action = form.action.clone().filter(|url| Host::of(url).is_some());
        let action = action.ok_or(Error::NoAction)?;
        self.fill(&mut form, login, &action)?;
        let mut policy = SubmitPolicy {
            crawler: self,
            login,
            from,
            content_type: None,
        };
        let boundary = crypto::random(16).map_err(Halt::from)?;
        let visit = match form.submission(&action, &boundary) {
            Submission::Get(url) => self.visit(&url, space),
            Submission::Post { content_type, body } => {
                policy.content_type = Some(content_type);
                let mut hop = Hop::get(action, Headers::default(), space);
                hop.method = Method::Post;
                hop.body = body;
                Visit::new(hop, Some(self.cookies.clone()))
            }
        };
        Ok(self.client.fetch_text(visit, &mut policy, MAX_BODY_CHARS)?)
    }

    fn fill(&self, form: &mut Form, login: &Login, action: &Url) -> Result<(), Error> {
        for (name, value) in &login.values {
            let text = self.context.secrets.for_url(value, action);
            if !form.fill(name, &text.map_err(Error::Secret)?) {
                let known = form.names().into_iter().take(MAX_NAMES_SHOWN);
                return Err(Error::NoSuchInput {
                    name: excerpt(name),
                    known: known.map(excerpt).collect(),
                });
            }
        }
        Ok(())
    }

    fn check_answer(&self, answer: Fetched, login: &Login, form_url: &Url) -> Result<(), Error> {
        let VisitResult {
            final_url,
            failure,
            is_redirected,
            ..
        } = &answer.result;
        // Without its query, which is where a form of method GET puts the password.
        let url = self.context.shown(&final_url[..Position::AfterPath]);
        // Sites often forbid robots the account's page. The cookie came with the redirect to it.
        if *is_redirected
            && failure
                .as_ref()
                .is_some_and(|it| it.name == ErrorName::RobotsDisallowed)
        {
            return match leads_to(final_url, &login.url) || leads_to(final_url, form_url) {
                true => Err(Error::AsksAgain { url }),
                false => Ok(()),
            };
        }
        let document = answer.into_document().map_err(Error::NotAccepted)?;
        let page = Page::of(&document, &self.context.cancel)?;
        match &login.success {
            Some(success) if !page.has(success)? => Err(Error::NoMatch { url }),
            None if page.has_password_input() => Err(Error::AsksAgain { url }),
            _ => Ok(()),
        }
    }
}

impl HopPolicy for SubmitPolicy<'_, '_, '_> {
    fn prepare(&mut self, hop: &mut Hop) -> Result<(), HopRefusal> {
        self.crawler.set_headers(hop)?;
        let origin = self.from.origin().ascii_serialization();
        // As browsers do, other sites learn only the origin, and plain http learns nothing of https.
        if self.from.origin() == hop.url.origin() {
            hop.headers.add_default(REFERER, self.from.as_str());
        } else if hop.url.scheme() == "https" || self.from.scheme() == "http" {
            hop.headers.add_default(REFERER, &format!("{origin}/"));
        }
        let (Method::Post, Some(content_type)) = (hop.method, &self.content_type) else {
            return Ok(());
        };
        hop.headers.add_default(ORIGIN, &origin);
        hop.headers.add_default(CONTENT_TYPE, content_type);
        // A 307 or a 308 sends the body on, and with it the secrets.
        for (_, value) in &self.login.values {
            let allowed = self.crawler.context.secrets.for_url(value, &hop.url);
            allowed.map_err(|denied| HopRefusal::Failed(denied.into()))?;
        }
        Ok(())
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the login failed: ")?;
        match self {
            Error::Halt(halt) => halt.fmt(f),
            Error::NoPage(why) => write!(f, "login.url cannot be loaded: {why}"),
            Error::Unreadable(why) => write!(f, "a page of it cannot be read, as {why}"),
            Error::NoBrowser(why) => f.write_str(why),
            Error::Steps(failure) => {
                write!(f, "{} Check login.steps and login.success", failure.detail)
            }
            Error::NoPasswordForm => f.write_str(
                "the page has no form with a password input; name one in login.form, or use \
                 login.steps if a script draws it",
            ),
            Error::NoSuchForm => f.write_str("login.form matches no form on the page"),
            Error::NoAction => {
                f.write_str("the form is not sent to an http or https URL; use login.steps")
            }
            Error::NoSuchInput { name, known } => {
                write!(
                    f,
                    "the form has no input named {name:?}; it has {}",
                    known.join(", ")
                )
            }
            Error::Secret(denied) => denied.fmt(f),
            Error::NotAccepted(why) => write!(f, "the form was not accepted: {why}"),
            Error::NoMatch { url } => write!(
                f,
                "login.success has no match in the answer, {url}; check login.values"
            ),
            Error::AsksAgain { url } => write!(
                f,
                "the answer, {url}, still asks for a password; check login.values, or say in \
                 login.success how to tell"
            ),
        }
    }
}

impl From<Halt> for Error {
    fn from(halt: Halt) -> Error {
        Error::Halt(halt)
    }
}

impl From<html::Error> for Error {
    fn from(error: html::Error) -> Error {
        match error {
            html::Error::Halt(halt) => Error::Halt(halt),
            limit => Error::Unreadable(limit),
        }
    }
}
