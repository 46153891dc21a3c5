//! Tracks the main frame of one tab: which document it shows, how far that has loaded, and whether
//! another is on its way. Pure: events in, state out. Waiting for a state is left to the tab.
//!
//! ```text
//!                        the page moves on: another document is committed
//!                         ┌───────────────────────────┬───────────────┐
//!                         ▼                           │               │
//! Requested ─commit─▶ Arriving ─DOMContentLoaded─▶ Parsed ──load──▶ Loaded
//!
//! At any stage the page can come to an End:
//!   Empty    a response with nothing to show
//!   Left     a navigation out of a crawl's scope
//!   Failed   the browser's error page, a download, or a navigation that the gate refused
//! ```
//!
//! From the moment that another document is asked for until it is committed or given up, the frame
//! is [`PendingNavigation`], and its stage is not to be relied on.

use super::devtools::events::{Disposition, Event, Frame, RequestId, ResourceType, TargetId};
use crate::base::{ErrorName, Failure};

#[derive(Debug, Default)]
pub struct LoadTracker {
    frame: TargetId,
    /// The URL of the document, or where the navigation stands while there is none.
    pub url: String,
    pub status: u16,
    pub stage: LoadStage,
    /// How many documents have been committed. A change shows that an earlier script or element is
    /// stale.
    pub documents: u32,
    /// Set when there is nothing to wait for or to extract.
    pub end: Option<PageEnd>,
    pub pending_navigation: PendingNavigation,
    /// The latest navigation. Events before the first belong to the blank tab and are ignored.
    navigation: Option<Navigation>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum LoadStage {
    /// No document has been committed yet.
    #[default]
    Requested,
    /// A document has been committed, and is being parsed.
    Arriving,
    Parsed,
    Loaded,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PageEnd {
    /// A response with nothing to show, such as a 204 or an empty 404.
    Empty,
    /// It set out for a URL that its crawl does not follow.
    Left,
    Failed(Failure),
}

/// How far the frame is on its way to another document.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum PendingNavigation {
    #[default]
    No,
    /// The page has asked to. If a script of its own then prevents that, the browser never says so.
    Announced,
    /// The request has begun.
    UnderWay,
}

#[derive(Debug)]
struct Navigation {
    request: RequestId,
    status: u16,
    error: Option<String>,
}

impl LoadTracker {
    pub fn new(frame: TargetId, url: &str) -> LoadTracker {
        LoadTracker {
            frame,
            url: url.to_owned(),
            ..LoadTracker::default()
        }
    }

    /// Whether the document has come so far, and is not about to be replaced.
    pub fn has_reached(&self, stage: LoadStage) -> bool {
        self.stage >= stage && self.pending_navigation == PendingNavigation::No
    }

    pub fn has_ended(&self) -> bool {
        self.end.is_some()
    }

    /// Updates the state from one event of the tab.
    pub fn event(&mut self, event: &Event) {
        let has_document = self.stage > LoadStage::Requested;
        if let Event::RequestWillBeSent(began) = event
            && began.frame_id.as_ref() == Some(&self.frame)
            && began.resource_type == Some(ResourceType::Document)
        {
            self.navigation = Some(Navigation {
                request: began.request_id.clone(),
                status: 0,
                error: None,
            });
            self.pending_navigation = PendingNavigation::UnderWay;
            if !has_document {
                self.url = began.request.whole();
            }
        }
        let Some(navigation) = &mut self.navigation else {
            return;
        };
        match event {
            Event::ResponseReceived(received) if received.request_id == navigation.request => {
                navigation.status = received.response.status;
            }
            Event::RequestFailed(failed) if failed.request_id == navigation.request => {
                navigation.error = Some(failed.error_text.clone());
            }
            Event::NavigationRequested(asked)
                if asked.frame_id == self.frame && asked.disposition == Disposition::CurrentTab =>
            {
                self.announce(&asked.url);
            }
            Event::NavigationScheduled(planned)
                if planned.frame_id == self.frame && planned.delay == 0.0 =>
            {
                self.announce(&planned.url);
            }
            Event::Committed(committed) if committed.frame.id == self.frame => {
                self.commit(&committed.frame);
            }
            Event::MovedWithinDocument(moved) if has_document && moved.frame_id == self.frame => {
                self.url = moved.url.clone();
                self.pending_navigation = PendingNavigation::No;
            }
            Event::Parsed(_) if has_document => self.stage = self.stage.max(LoadStage::Parsed),
            Event::Loaded(_) if has_document => self.stage = LoadStage::Loaded,
            // The only sign of a document whose parsing was cut short, or of a navigation that came
            // to nothing.
            Event::StoppedLoading(stopped) if has_document && stopped.frame_id == self.frame => {
                self.stage = LoadStage::Loaded;
                self.pending_navigation = PendingNavigation::No;
            }
            _ => {}
        }
    }

    /// Takes the reply to `Page.navigate`. Only an aborted navigation needs handling here, since
    /// every other failure commits an error page.
    pub fn answered(&mut self, error: Option<&str>) {
        if error != Some("net::ERR_ABORTED") || self.has_ended() {
            return;
        }
        self.status = self.navigation.as_ref().map_or(0, |last| last.status);
        match self.status {
            204 | 205 => self.end = Some(PageEnd::Empty),
            0 => self.fail(
                "The browser gave up the navigation, as it does for a scheme that it cannot show.",
            ),
            _ => self.fail(
                "The URL is a download, and downloads are blocked; fetch it with http.batch.",
            ),
        }
    }

    /// Ends the page because it was stopped on its way to `url`.
    pub fn block(&mut self, url: &str, failure: Failure) {
        self.url = url.to_owned();
        self.status = 0;
        self.end = Some(PageEnd::Failed(failure));
    }

    /// Ends the page on its way to `url`. It keeps the status of the document that led there.
    pub fn leave(&mut self, url: &str) {
        self.url = url.to_owned();
        self.end = Some(PageEnd::Left);
    }

    fn announce(&mut self, url: &str) {
        // Such a link only runs its script.
        if !url.starts_with("javascript:") {
            self.pending_navigation = self.pending_navigation.max(PendingNavigation::Announced);
        }
    }

    /// Notes that the frame now shows another document, which may be the browser's error page.
    fn commit(&mut self, frame: &Frame) {
        let is_blank = frame.address.url.starts_with("about:");
        if is_blank && self.stage == LoadStage::Requested {
            return;
        }
        let navigation = self.navigation.as_ref();
        let navigation = navigation.filter(|last| last.request == frame.loader_id);
        let error = navigation.and_then(|last| last.error.clone());
        self.status = navigation.map_or(0, |last| last.status);
        self.url = match &frame.unreachable_url {
            Some(url) => url.clone(),
            None => frame.address.whole(),
        };
        self.stage = LoadStage::Arriving;
        self.pending_navigation = PendingNavigation::No;
        self.documents += 1;

        let has_no_body = error.as_deref() == Some("net::ERR_HTTP_RESPONSE_CODE_FAILURE");
        if self.status == 407 {
            self.fail("The proxy wants a login, or refused the one in its URL.");
        } else if has_no_body && self.status != 0 {
            self.end = Some(PageEnd::Empty);
        } else if frame.unreachable_url.is_some() {
            self.fail(&explain(error.as_deref()));
        } else if is_blank {
            self.fail("The page left for a blank page.");
        }
    }

    fn fail(&mut self, detail: &str) {
        let failure = Failure::new(ErrorName::NavigationFailed, detail);
        self.end = Some(PageEnd::Failed(failure));
    }
}

fn explain(error: Option<&str>) -> String {
    let Some(error) = error else {
        return "The browser could not open the page.".to_owned();
    };
    let cure = match error {
        "net::ERR_CERT_AUTHORITY_INVALID" => {
            " The browser has its own trust store; `si-agent doctor` says how to add to it."
        }
        "net::ERR_UNSAFE_PORT" => " Browsers refuse this port; http.batch does not.",
        _ if error.contains("PROXY") || error.contains("TUNNEL") => {
            " Check the proxy's address and login."
        }
        _ => "",
    };
    format!("The browser could not open the page: {error}.{cure}")
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    impl LoadTracker {
        fn on(mut self, method: &str, params: Value) -> LoadTracker {
            let event = Event::parse(method, &params.to_string());
            self.event(&event.unwrap().unwrap());
            self
        }

        fn requests(self, url: &str) -> LoadTracker {
            let params = json!({"frameId": "main", "type": "Document", "requestId": url, "request": {"url": url}});
            self.on("Network.requestWillBeSent", params)
        }

        fn gets(self, url: &str, status: u16) -> LoadTracker {
            self.requests(url).on(
                "Network.responseReceived",
                json!({"requestId": url, "response": {"status": status}}),
            )
        }

        fn shows(self, url: &str) -> LoadTracker {
            self.on(
                "Page.frameNavigated",
                json!({"frame": {"id": "main", "loaderId": url, "url": url}}),
            )
        }

        fn shows_error(self, url: &str, error: &str) -> LoadTracker {
            let frame = json!({"id": "main", "loaderId": url, "url": "chrome-error://x", "unreachableUrl": url});
            self.on(
                "Network.loadingFailed",
                json!({"requestId": url, "errorText": error}),
            )
            .on("Page.frameNavigated", json!({"frame": frame}))
        }

        fn main(self, method: &str) -> LoadTracker {
            self.on(method, json!({"frameId": "main"}))
        }

        fn failure(&self) -> &str {
            match &self.end {
                Some(PageEnd::Failed(failure)) => &failure.detail,
                other => panic!("{other:?}"),
            }
        }
    }

    fn tab() -> LoadTracker {
        LoadTracker::new(serde_json::from_value(json!("main")).unwrap(), "/a")
    }

    #[test]
    fn the_blank_tab_and_iframes_do_not_count() {
        let load = tab()
            .shows("about:blank")
            .main("Page.loadEventFired")
            .requests("/a")
            .shows("about:blank");
        let load = load.main("Page.frameStoppedLoading").on(
            "Page.frameNavigated",
            json!({"frame": {"id": "inner", "loaderId": "/a", "url": "/i"}}),
        );
        assert_eq!(
            (load.stage, load.url.as_str(), load.end),
            (LoadStage::Requested, "/a", None)
        );
    }

    #[test]
    fn a_page_that_is_leaving_has_not_loaded() {
        let load = tab()
            .gets("/a", 200)
            .shows("/a")
            .gets("/b", 404)
            .main("Page.loadEventFired");
        assert!(!load.has_reached(LoadStage::Loaded));
        let load = load.shows("/b").main("Page.domContentEventFired");
        assert!(load.has_reached(LoadStage::Parsed) && !load.has_reached(LoadStage::Loaded));
        assert_eq!(
            (load.url.as_str(), load.status, load.documents),
            ("/b", 404, 2)
        );
    }

    #[test]
    fn a_navigation_that_shows_nothing_leaves_the_document_in_place() {
        let load = tab()
            .gets("/a", 200)
            .shows("/a")
            .gets("/ping", 204)
            .main("Page.frameStoppedLoading");
        assert!(load.has_reached(LoadStage::Loaded));
        let load = load.on(
            "Page.navigatedWithinDocument",
            json!({"frameId": "main", "url": "/a#2"}),
        );
        assert_eq!(
            (load.url.as_str(), load.status, load.end),
            ("/a#2", 200, None)
        );
    }

    #[test]
    fn an_empty_response_is_no_failure_but_a_download_is() {
        let aborted = |status| {
            let mut load = tab().gets("/a", status);
            load.answered(Some("net::ERR_ABORTED"));
            load
        };
        assert_eq!(
            (aborted(204).status, aborted(204).end),
            (204, Some(PageEnd::Empty))
        );
        assert!(aborted(200).failure().contains("download"));
        let missing = tab()
            .gets("/a", 404)
            .shows_error("/a", "net::ERR_HTTP_RESPONSE_CODE_FAILURE");
        assert_eq!((missing.status, missing.end), (404, Some(PageEnd::Empty)));
    }

    #[test]
    fn an_error_page_fails_with_its_cause_and_its_url() {
        let load = tab()
            .gets("/a", 200)
            .shows("/a")
            .requests("/b")
            .shows_error("/b", "net::ERR_CONNECTION_REFUSED");
        assert!(load.failure().contains("ERR_CONNECTION_REFUSED"));
        assert_eq!((load.url.as_str(), load.status), ("/b", 0));
    }
}
