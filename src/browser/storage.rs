//! What a browser remembers from page to page, where a crawl must take part: the cookies, which it
//! shares with the HTTP client, and the session storage, which a browser keeps only for one tab.

use serde::{Deserialize, Serialize};

use super::clock::PageTime;
use super::devtools::BROWSER;
use super::devtools::commands::{AddScript, Cookie, GetCookies, SetCookies};
use super::script::PAGE;
use super::tab::Tab;
use super::{Browser, reply_deadline};

/// It has no `Debug`, as it may hold a token.
#[derive(Clone, Serialize, Deserialize)]
pub struct SessionStorage {
    origin: String,
    items: Vec<(String, String)>,
}

impl Browser {
    /// `None` if the browser does not answer.
    pub fn cookies(&mut self) -> Option<Vec<Cookie>> {
        let reply = self.devtools.call(BROWSER, GetCookies {}, reply_deadline());
        Some(reply.ok()?.cookies)
    }

    /// One that has expired is removed. Each is sent by itself, since one that the browser refuses would
    /// keep out the others.
    pub fn set_cookies(&mut self, cookies: Vec<Cookie>) {
        for cookie in cookies {
            let command = SetCookies { cookies: [cookie] };
            let reply = self.devtools.call(BROWSER, command, reply_deadline());
            // The next page finds out what has become of the browser.
            if reply.is_err_and(|error| !error.is_refusal()) {
                return;
            }
        }
    }
}

impl SessionStorage {
    /// That of the tab's document. `None` if it is empty, or the page may not have one.
    pub fn take(tab: &mut Tab, end: PageTime) -> Option<SessionStorage> {
        let script = PAGE.call::<SessionStorage>("sessionItems", ());
        let storage = tab.run(&script, end).ok()?;
        (!storage.items.is_empty()).then_some(storage)
    }

    pub fn has_origin_of(&self, other: &SessionStorage) -> bool {
        self.origin == other.origin
    }

    /// The command that gives it to a new tab, before any script of the page runs.
    pub fn restoring(&self) -> AddScript {
        let script = PAGE.call::<()>("restoreSessionItems", [self]);
        AddScript {
            source: script.command().expression,
            world_name: "si-agent",
        }
    }
}
