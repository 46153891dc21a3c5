//! Logs a crawl in with the browser, for a form that scripts draw. What it gains is in the crawl's
//! cookies, and in the browser's storage.

use super::Crawler;
use super::browser_loader::BrowserVisit;
use super::login::Error;
use super::logout::LoginForm;
use crate::base::ErrorName;
use crate::job::browser::Page;
use crate::job::crawl::Login;
use crate::job::steps::PageStep;
use crate::read::leads_to;
use crate::rules::policy::AddressSpace;
use crate::run::web::FetchError;
use url::Url;

impl Crawler<'_, '_> {
    pub(super) fn log_in_by_steps(&self, login: &Login) -> Result<LoginForm, Error> {
        // An application shows its form only to a visitor who has no token.
        self.browser.forget_storage();
        let mut visit = BrowserVisit::new(page_of(login), AddressSpace::Private, true);
        let loaded = self
            .client
            .run_to_end(|| self.advance_in_browser(&mut visit))?;
        let Some(loaded) = loaded else {
            let why = self
                .why_no_browser()
                .map_or("no browser starts", String::as_str);
            return Err(Error::NoBrowser(why.to_owned()));
        };
        let has_moved_on = Url::parse(&loaded.final_url).is_ok_and(|it| !leads_to(&it, &login.url));
        let has_acted = loaded.url_before_steps.is_some();
        match loaded.failure {
            None => {}
            // Sites often forbid robots the account's page. The session came with the way there.
            Some(it) if it.name == ErrorName::RobotsDisallowed && has_acted && has_moved_on => {}
            Some(_) if loaded.status >= 400 && !has_acted => {
                return Err(Error::NoPage(FetchError::Status(loaded.status)));
            }
            Some(failure) => return Err(Error::Steps(failure)),
        }
        Ok(LoginForm {
            outline: None,
            url: login.url.clone(),
        })
    }
}

fn page_of(login: &Login) -> Page {
    let mut page = Page::at(login.url.clone());
    page.steps = login.steps.clone();
    // An application may take longer to start than a step waits for its element.
    page.wait_for_selector = match login.steps.first() {
        Some(PageStep::Click(click)) if click.is_optional => None,
        first => first.and_then(PageStep::css).map(str::to_owned),
    };
    if let Some(success) = &login.success {
        let css = success.as_str().to_owned();
        page.steps.push(PageStep::WaitFor { css });
    }
    page
}
