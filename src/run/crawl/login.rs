//! Logs a crawl in through a site's form. What it gains is in the crawl's cookies.

use super::Crawler;
use super::escort::OffRoute;
use crate::base::Halt;
use crate::base::crypto;
use crate::base::text::excerpt;
use crate::job::MAX_BODY_CHARS;
use crate::job::crawl::Login;
use crate::job::http::Method;
use crate::net::fetch::{Headers, Hop};
use crate::net::http::header::{CONTENT_TYPE, HeaderName, ORIGIN, REFERER};
use crate::read::html::{self, Form, Page, Submission};
use crate::rules::policy::Host;
use crate::rules::secret::Denied;
use crate::run::web::{Escort, Turnback, Unfetched};
use std::fmt;
use url::Url;

const MAX_NAMES_SHOWN: usize = 20;

#[derive(Debug)]
enum Error {
    NoPage(Unfetched),
    Unreadable(html::Error),
    NoPasswordForm,
    NoSuchForm,
    NoAction,
    NoSuchInput { name: String, known: Vec<String> },
    Secret(Denied),
    NotAccepted(Unfetched),
    NoMatch { url: String },
    AsksAgain { url: String },
}

/// For the request that submits the form.
struct Submitting<'c, 'a, 'r> {
    crawler: &'c Crawler<'a, 'r>,
    login: &'c Login,
    /// The page that has the form.
    from: &'c Url,
    content_type: Option<String>,
}

impl Crawler<'_, '_> {
    pub(super) fn log_in(&self, login: &Login) -> Result<(), Halt> {
        let first = Hop::get(login.url.clone(), Headers::default());
        let (page, from) = self
            .load(first, &mut OffRoute(self))?
            .map_err(Error::NoPage)?;
        let missing = if login.form.is_some() {
            Error::NoSuchForm
        } else {
            Error::NoPasswordForm
        };
        let mut form = page.form(login.form.as_ref())?.ok_or(missing)?;
        let action = form
            .action
            .clone()
            .filter(|url| Host::of(url).is_some())
            .ok_or(Error::NoAction)?;
        self.fill(&mut form, login, &action)?;

        let (hop, content_type) = match form.submission(&action, &crypto::random(16)?) {
            Submission::Get(url) => (Hop::get(url, Headers::default()), None),
            Submission::Post { content_type, body } => {
                let get = Hop::get(action, Headers::default());
                (
                    Hop {
                        method: Method::Post,
                        body,
                        ..get
                    },
                    Some(content_type),
                )
            }
        };
        let mut escort = Submitting {
            crawler: self,
            login,
            from: &from,
            content_type,
        };
        let (answer, at) = self.load(hop, &mut escort)?.map_err(Error::NotAccepted)?;
        // Without its query, which is where a form of method GET puts the password.
        let url = excerpt(&at[..url::Position::AfterPath]);
        match &login.success {
            Some(success) if !answer.has(success)? => Err(Error::NoMatch { url }.into()),
            None if answer.has_password_input() => Err(Error::AsksAgain { url }.into()),
            _ => Ok(()),
        }
    }

    fn load(
        &self,
        hop: Hop,
        escort: &mut impl Escort,
    ) -> Result<Result<(Page, Url), Unfetched>, Halt> {
        let fetched = match self
            .web
            .fetch_text(self.visit(hop), escort, MAX_BODY_CHARS)?
        {
            Ok(fetched) => fetched,
            Err(why) => return Ok(Err(why)),
        };
        let page = Page::parse(&fetched.text, &fetched.url, &self.web.context.cancel)?;
        Ok(Ok((page.decoded_from(fetched.encoding), fetched.url)))
    }

    fn fill(&self, form: &mut Form, login: &Login, action: &Url) -> Result<(), Error> {
        let secrets = &self.web.context.secrets;
        for (name, value) in &login.values {
            let text = secrets.for_url(value, action).map_err(Error::Secret)?;
            if !form.fill(name, &text) {
                let known = form
                    .names()
                    .into_iter()
                    .take(MAX_NAMES_SHOWN)
                    .map(excerpt)
                    .collect();
                return Err(Error::NoSuchInput {
                    name: excerpt(name),
                    known,
                });
            }
        }
        Ok(())
    }
}

impl Escort for Submitting<'_, '_, '_> {
    fn prepare(&mut self, hop: &mut Hop) -> Result<(), Turnback> {
        self.crawler.set_headers(hop)?;
        let origin = self.from.origin();
        let mut add = |name: HeaderName, text: &str| hop.headers.add_default(name, text);
        // As browsers do, other sites learn only the origin, and plain http learns nothing of https.
        if origin == hop.url.origin() {
            add(REFERER, self.from.as_str());
        } else if hop.url.scheme() == "https" || self.from.scheme() == "http" {
            add(REFERER, &format!("{}/", origin.ascii_serialization()));
        }
        let Some(content_type) = self
            .content_type
            .as_ref()
            .filter(|_| hop.method == Method::Post)
        else {
            return Ok(());
        };
        add(ORIGIN, &origin.ascii_serialization());
        add(CONTENT_TYPE, content_type);
        // A 307 or a 308 sends the body on, and with it the secrets.
        for (_, value) in &self.login.values {
            let allowed = self.crawler.web.context.secrets.for_url(value, &hop.url);
            allowed.map_err(|denied| Turnback::Failed(denied.into()))?;
        }
        Ok(())
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the login failed: ")?;
        match self {
            Error::NoPage(why) => write!(f, "login.url cannot be loaded: {why}"),
            Error::Unreadable(why) => write!(f, "a page of it cannot be read, as {why}"),
            Error::NoPasswordForm => f.write_str(
                "the page has no form with a password input; name one in login.form, or use a \
                 browser job's steps if a script draws it",
            ),
            Error::NoSuchForm => f.write_str("login.form matches no form on the page"),
            Error::NoAction => f.write_str(
                "the form is not sent to an http or https URL; use a browser job's steps",
            ),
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

impl std::error::Error for Error {}

impl From<Error> for Halt {
    fn from(error: Error) -> Halt {
        Halt::Failed(error.into())
    }
}

/// Only a login fails its job for a page that cannot be read.
impl From<html::Error> for Halt {
    fn from(error: html::Error) -> Halt {
        match error {
            html::Error::Stopped(stop) => stop.into(),
            limit => Error::Unreadable(limit).into(),
        }
    }
}
