//! A job's browser and its gate: starting the browser, and replacing it when it dies.

use super::PageResult;
use crate::base::ItemError;
use std::sync::Arc;

use crate::base::Halt;
use crate::base::panics;
use crate::base::{ErrorName, Failure};
use crate::browser::{
    self, AllowlistProxy, Browser, Pacer, PageContext, Policies, StartingBrowser,
};
use crate::home::BrowserNetwork;
use crate::job::Kind;
use crate::job::browser::{Css, Page};
use crate::polite::Admission;
use crate::rules::policy::{AddressSpace, Allowlist, Host};
use crate::run::Context;

pub struct Loader<'a> {
    context: &'a Context,
    for_pages: PageContext<'a>,
    browser: Option<Browser>,
}

impl<'a> Loader<'a> {
    /// `names` has the hosts of all the job's pages.
    pub fn start(
        context: &'a Context,
        first: &Page,
        names: Allowlist,
        selectors: &[Css],
    ) -> Result<Loader<'a>, Halt> {
        let starting = launch(context)?;
        // Behind the allowlist's proxy the address of a name is judged too, as in an `http.batch` job.
        let kind = if is_filtered(context) {
            Kind::Http
        } else {
            Kind::Browser
        };
        let gate = Arc::new(context.gate(kind, names));
        // The first robots.txt is read while the browser starts. A refused host is left to be filed
        // once, later.
        if Host::of(&first.url).is_some_and(|(host, port)| context.access.allows(&host, port)) {
            let _ = gate.admit(&first.url);
        }
        warn_if_proxy_is_overridden(context);
        let mut browser = starting.finish(&context.cancel)?;
        browser.check_css(selectors)?;
        let for_pages = PageContext {
            gate,
            secrets: context.secrets.clone(),
            pacer: None,
            cancel: context.cancel.clone(),
            initiator: AddressSpace::Private,
            crawl: None,
        };
        Ok(Loader {
            context,
            for_pages,
            browser: Some(browser),
        })
    }

    pub fn admit(&self, page: &Page) -> Result<Admission, ItemError> {
        self.context.cancel.check()?;
        self.for_pages.gate.admit(&page.url)
    }

    /// Loads a page that has been admitted, and reads it.
    pub fn load(&mut self, page: &Page, pacer: Option<Pacer>) -> Result<PageResult, Halt> {
        let for_page = PageContext {
            pacer,
            ..self.for_pages.clone()
        };
        let result = match self.take_browser() {
            Ok(mut browser) => catching_panic(page, || {
                let loaded = browser.load(page, &for_page);
                // Not after a panic, which may have left the browser in any state.
                self.browser = Some(browser);
                PageResult::read(page, loaded?, self.context)
            })?,
            Err(browser::Error::Halt(halt)) => return Err(halt),
            Err(why) => {
                let detail = format!("The browser died, and then {why}.");
                PageResult::failed(page, Failure::new(ErrorName::Crashed, detail))
            }
        };
        // A stop that first shows as the gate's refusal must not be stored as the page's result.
        if result.failure.is_some() {
            self.context.cancel.check()?;
        }
        Ok(result)
    }

    /// For a job of several pages, so that a login lasts.
    pub fn keep_session_cookies(&mut self) -> Result<(), browser::Error> {
        let browser = self.browser.as_mut();
        browser.map_or(Ok(()), Browser::keep_session_cookies)
    }

    fn take_browser(&mut self) -> Result<Browser, browser::Error> {
        if let Some(mut browser) = self.browser.take()
            && browser.is_ready()
        {
            return Ok(browser);
        }
        let context = self.context;
        context.cancel.check().map_err(Halt::Stopped)?;
        let mut browser = launch(context)?.finish(&context.cancel)?;
        browser.keep_session_cookies()?;
        Ok(browser)
    }
}

pub fn launch(context: &Context) -> Result<StartingBrowser, browser::Error> {
    let mut proxy = None;
    if is_filtered(context) {
        let started = AllowlistProxy::start(context.dialer(), context.on_refusal_without_secrets());
        proxy = Some(started.map_err(Halt::Machine)?);
    }
    StartingBrowser::new(&context.settings, &context.home, proxy)
}

fn is_filtered(context: &Context) -> bool {
    context.settings.browser_network == BrowserNetwork::Allowlist && !context.access.is_full()
}

/// A bug that one page brings out costs that page alone.
fn catching_panic(
    page: &Page,
    load: impl FnOnce() -> Result<PageResult, Halt>,
) -> Result<PageResult, Halt> {
    match panics::catch(load) {
        Ok(loaded) => loaded,
        Err(panic) => Ok(PageResult::failed(page, panic.into())),
    }
}

pub fn warn_if_proxy_is_overridden(context: &Context) {
    let proxies = &context.settings.proxies;
    if (proxies.http.is_some() || proxies.https.is_some())
        && let Ok(executable) = browser::find(&context.settings)
        && let Some(policy) = Policies::of(&executable).proxy_override()
    {
        context.warnings.add("proxy policy", policy.to_string());
    }
}

impl From<browser::Error> for Halt {
    fn from(error: browser::Error) -> Halt {
        match error {
            browser::Error::Halt(halt) => halt,
            other => Halt::Failed(other.into()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::read::data::output::Output;
    use std::io;

    #[test]
    fn a_panic_on_a_page_or_on_its_decoders_thread_is_that_pages_failure() {
        let page = Page::plain("http://shop.example/").unwrap();
        let on_the_page = catching_panic(&page, || panic!("a bug"));
        let in_a_decoder = catching_panic(&page, || {
            let _ = Output::decode(|_| panic!("a bug"));
            Err(Halt::Machine(io::Error::other("not reached")))
        });
        for result in [on_the_page, in_a_decoder] {
            let failure = result.unwrap().failure.unwrap();
            assert_eq!(failure.name, ErrorName::Crashed);
            assert!(failure.detail.contains("a bug of its own"));
        }
    }
}
