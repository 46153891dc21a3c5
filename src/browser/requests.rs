//! Keeps track of the requests that a tab has under way. Pure: events in, state out. A step waits for
//! those that it set off, and settling for those that may bring content.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use super::devtools::events::{Event, RequestId, RequestWillBeSent, ResourceType, TargetId};

/// A request that has been open for so long is taken for one that is meant to stay open.
const LONG_REQUEST: Duration = Duration::from_secs(5);
/// A URL that has been asked for so often is being polled.
const POLL_REPEATS: u32 = 3;
/// The error of a request that the page itself has called off.
const ABORTED: &str = "net::ERR_ABORTED";

#[derive(Default)]
pub struct Requests {
    main_frame: TargetId,
    open: HashMap<RequestId, OpenRequest>,
    /// How often each URL, without its query, has been asked for.
    repeats: HashMap<String, u32>,
    is_watching: bool,
    /// When a request that may bring content last ended, and when one that was no poll did.
    last_end: Option<Instant>,
    last_end_without_polls: Option<Instant>,
    /// The URLs, without their queries, of the requests that were already open when watching began.
    long_polls: HashSet<String>,
    /// The origins that have served a request. One that never has may be a tracker that is blocked.
    serving: HashSet<String>,
    /// The URLs of the requests for content that have failed and not been served since, and whether
    /// each was watched.
    failed: HashMap<String, bool>,
    /// The last 429 or 5xx that a request for content got, watched or not.
    pub failed_status: Option<u16>,
}

struct OpenRequest {
    url: String,
    began: Instant,
    is_watched: bool,
    may_bring_content: bool,
    is_poll: bool,
}

impl Requests {
    pub fn new(main_frame: TargetId) -> Requests {
        Requests {
            main_frame,
            ..Requests::default()
        }
    }

    pub fn event(&mut self, event: &Event, now: Instant) {
        match event {
            Event::RequestWillBeSent(began) if !is_stream(began.resource_type) => {
                self.begin(began, now);
            }
            Event::ResponseReceived(received) => {
                self.answer(&received.request_id, Some(received.response.status));
            }
            Event::RequestFinished(finished) => self.end(&finished.request_id, now),
            Event::RequestFailed(failed) => {
                if failed.error_text != ABORTED {
                    self.answer(&failed.request_id, None);
                }
                self.end(&failed.request_id, now);
            }
            _ => {}
        }
    }

    /// The requests of a document that has been replaced need not be reported as ended.
    pub fn forget_open(&mut self) {
        self.open.clear();
    }

    /// Watches the requests that begin from now on, and no earlier ones.
    pub fn watch(&mut self) {
        self.is_watching = true;
        self.long_polls.clear();
        for request in self.open.values_mut() {
            request.is_watched = false;
            self.long_polls
                .insert(without_query(&request.url).to_owned());
        }
    }

    pub fn forget_failures(&mut self) {
        self.failed.clear();
    }

    /// Whether a request for content has failed, and the page has not got it at another try.
    pub fn has_failed(&self) -> bool {
        !self.failed.is_empty()
    }

    pub fn has_watched_failed(&self) -> bool {
        self.failed.values().any(|&is_watched| is_watched)
    }

    /// Whether a watched request for content is open, other than the next round of a long poll.
    pub fn has_watched_loading(&self) -> bool {
        self.open.values().any(|request| {
            request.is_watched
                && request.may_bring_content
                && !self.long_polls.contains(without_query(&request.url))
        })
    }

    pub fn has_watched_open(&self) -> bool {
        self.open.values().any(|request| request.is_watched)
    }

    /// Whether a request that may bring content is open, for however long.
    pub fn is_loading(&self) -> bool {
        self.open.values().any(|request| request.may_bring_content)
    }

    /// The last moment, up to `now`, at which content may have been on its way.
    pub fn last_busy(&self, now: Instant, counts_polls: bool) -> Option<Instant> {
        let is_busy = self.open.values().any(|request| {
            request.may_bring_content
                && (counts_polls || !request.is_poll)
                && now.duration_since(request.began) < LONG_REQUEST
        });
        match (is_busy, counts_polls) {
            (true, _) => Some(now),
            (false, true) => self.last_end,
            (false, false) => self.last_end_without_polls,
        }
    }

    fn begin(&mut self, began: &RequestWillBeSent, now: Instant) {
        use ResourceType::{Font, Image, Ping};
        // A worker's request has no frame.
        let is_own = began.frame_id.iter().all(|it| *it == self.main_frame);
        let may_bring_content = is_own && !matches!(began.resource_type, Some(Font | Image | Ping));
        let mut is_poll = false;
        if may_bring_content {
            let url = without_query(&began.request.url);
            let repeats = self.repeats.entry(url.to_owned()).or_default();
            *repeats += 1;
            is_poll = *repeats > POLL_REPEATS;
        }
        let request = OpenRequest {
            url: began.request.url.clone(),
            began: now,
            is_watched: self.is_watching,
            may_bring_content,
            is_poll,
        };
        self.open.insert(began.request_id.clone(), request);
    }

    /// Without a `status`, the connection has failed.
    fn answer(&mut self, id: &RequestId, status: Option<u16>) {
        let Some(request) = self.open.get(id).filter(|it| it.may_bring_content) else {
            return;
        };
        let origin = origin_of(&request.url);
        let has_failed = match status {
            Some(..=399) => {
                self.serving.insert(origin.to_owned());
                self.failed.remove(&request.url);
                false
            }
            Some(429 | 500..) => {
                self.failed_status = status;
                true
            }
            Some(401 | 403) | None => self.serving.contains(origin),
            Some(_) => false,
        };
        if has_failed {
            self.failed.insert(request.url.clone(), request.is_watched);
        }
    }

    fn end(&mut self, id: &RequestId, now: Instant) {
        let Some(request) = self.open.remove(id).filter(|it| it.may_bring_content) else {
            return;
        };
        self.last_end = Some(now);
        if !request.is_poll {
            self.last_end_without_polls = Some(now);
        }
    }
}

fn without_query(url: &str) -> &str {
    url.split_once('?').map_or(url, |(start, _)| start)
}

/// The browser writes a URL in full, so its path begins at the third slash.
fn origin_of(url: &str) -> &str {
    let path = url.match_indices('/').nth(2);
    path.map_or(url, |(at, _)| &url[..at])
}

/// Whether a request of this type is meant to stay open.
fn is_stream(kind: Option<ResourceType>) -> bool {
    matches!(kind, Some(ResourceType::EventSource | ResourceType::Media))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn begin(requests: &mut Requests, url: &str, kind: &str, at: Instant) {
        let params = json!({"requestId": url, "type": kind, "request": {"url": url}});
        let event = Event::parse("Network.requestWillBeSent", &params.to_string());
        requests.event(&event.unwrap().unwrap(), at);
    }

    fn end(requests: &mut Requests, url: &str, at: Instant) {
        let params = json!({"requestId": url});
        let event = Event::parse("Network.loadingFinished", &params.to_string());
        requests.event(&event.unwrap().unwrap(), at);
    }

    #[test]
    fn a_picture_and_a_request_that_stays_open_do_not_keep_a_page_busy() {
        let (mut requests, start) = (Requests::default(), Instant::now());
        begin(&mut requests, "/picture", "Image", start);
        assert_eq!(requests.last_busy(start, true), None);
        begin(&mut requests, "/data", "Fetch", start);
        let soon = start + LONG_REQUEST / 2;
        assert_eq!(requests.last_busy(soon, true), Some(soon));
        assert_eq!(requests.last_busy(start + LONG_REQUEST, true), None);
    }

    #[test]
    fn a_failure_counts_until_its_url_is_served_unless_its_origin_never_served() {
        let mut requests = Requests::default();
        let mut has_failed_after = |url: &str, status| {
            begin(&mut requests, url, "Fetch", Instant::now());
            let id = serde_json::from_value(json!(url)).unwrap();
            requests.answer(&id, status);
            requests.has_failed()
        };
        assert!(!has_failed_after("http://a/?page=1", Some(200)));
        assert!(!has_failed_after("http://tracker/", None));
        assert!(!has_failed_after("http://a/?page=9", Some(404)));
        for failure in [None, Some(403), Some(503)] {
            assert!(has_failed_after("http://a/?page=2", failure));
            assert!(has_failed_after("http://a/?page=3", Some(200)));
            assert!(!has_failed_after("http://a/?page=2", Some(200)));
        }
    }

    #[test]
    fn the_next_round_of_a_long_poll_is_not_awaited() {
        let (mut requests, now) = (Requests::default(), Instant::now());
        begin(&mut requests, "/chat?round=1", "XHR", now);
        requests.watch();
        begin(&mut requests, "/chat?round=2", "XHR", now);
        assert!(!requests.has_watched_loading());
        begin(&mut requests, "/rows", "XHR", now);
        assert!(requests.has_watched_loading());
    }

    #[test]
    fn a_url_that_is_asked_for_again_and_again_is_a_poll() {
        let (mut requests, start) = (Requests::default(), Instant::now());
        let at = |seconds: u32| start + Duration::from_secs(seconds.into());
        for round in 1..=9 {
            let url = format!("/news?after={round}");
            begin(&mut requests, &url, "XHR", at(round));
            end(&mut requests, &url, at(round));
        }
        assert_eq!(requests.last_busy(at(10), true), Some(at(9)));
        assert_eq!(requests.last_busy(at(10), false), Some(at(POLL_REPEATS)));
    }
}
