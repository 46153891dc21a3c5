//! The events that we listen to, with the fields that we use. A field is an `Option` only where the
//! protocol may leave it out.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Session;

/// Each entry is `"Domain.event" => Variant(Parameters)`.
macro_rules! events {
    ($($method:literal => $name:ident($params:ty),)*) => {
        pub enum Event {
            $($name($params),)*
        }

        impl Event {
            /// `None` for an event that is not listed.
            pub fn parse(method: &str, params: &str) -> serde_json::Result<Option<Event>> {
                let event = match method {
                    $($method => Event::$name(serde_json::from_str(params)?),)*
                    _ => return Ok(None),
                };
                Ok(Some(event))
            }
        }
    };
}

events! {
    "Target.attachedToTarget" => Attached(Attached),
    "Target.detachedFromTarget" => Detached(Detached),
    "Inspector.targetCrashed" => Crashed(NoParams),

    "Fetch.requestPaused" => Paused(Box<Paused>),
    "Fetch.authRequired" => AuthRequired(AuthRequired),

    "Network.requestWillBeSent" => RequestWillBeSent(RequestWillBeSent),
    "Network.responseReceived" => ResponseReceived(ResponseReceived),
    "Network.dataReceived" => DataReceived(DataReceived),
    "Network.loadingFinished" => RequestFinished(RequestFinished),
    "Network.loadingFailed" => RequestFailed(RequestFailed),
    "Network.webSocketCreated" => SocketOpened(SplitUrl),

    "Page.frameRequestedNavigation" => NavigationRequested(NavigationRequested),
    "Page.frameScheduledNavigation" => NavigationScheduled(NavigationScheduled),
    "Page.frameNavigated" => Committed(Committed),
    "Page.navigatedWithinDocument" => MovedWithinDocument(MovedWithinDocument),
    "Page.domContentEventFired" => Parsed(NoParams),
    "Page.loadEventFired" => Loaded(NoParams),
    "Page.frameStoppedLoading" => StoppedLoading(StoppedLoading),
    "Page.javascriptDialogOpening" => DialogOpened(DialogOpened),
}

/// A tab, a frame or a worker. A tab's main frame has the id of the tab.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TargetId(String);

/// A request, as the `Network` domain knows it. That of a navigation is its loader's id too.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct RequestId(String);

/// A request that the `Fetch` domain holds for us.
#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct PauseId(String);

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TargetKind {
    Page,
    Iframe,
    Worker,
    SharedWorker,
    ServiceWorker,
    #[serde(other)]
    Unlisted,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum ResourceType {
    Document,
    EventSource,
    Font,
    Image,
    Media,
    Ping,
    /// The protocol's own name for what fits none of its types.
    Other,
    #[serde(other)]
    Unlisted,
}

/// The parameters of an event that says all by its name.
#[derive(Deserialize)]
pub struct NoParams {}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Attached {
    pub session_id: Session,
    pub target_info: TargetInfo,
    pub waiting_for_debugger: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TargetInfo {
    pub target_id: TargetId,
    #[serde(rename = "type")]
    pub kind: TargetKind,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Detached {
    pub session_id: Session,
}

/// A request before it leaves, or a response before the page gets it.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Paused {
    #[serde(rename = "requestId")]
    pub id: PauseId,
    pub network_id: Option<RequestId>,
    /// The request whose redirect has led to this one.
    pub redirected_request_id: Option<PauseId>,
    pub frame_id: Option<TargetId>,
    pub resource_type: ResourceType,
    pub request: PausedRequest,
    pub response_status_code: Option<u16>,
    pub response_error_reason: Option<String>,
    #[serde(default)]
    pub response_headers: Vec<Header>,
}

#[derive(Deserialize)]
pub struct PausedRequest {
    pub url: String,
    pub method: String,
    pub headers: BTreeMap<String, String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Header {
    pub name: String,
    pub value: String,
}

impl Paused {
    pub fn is_response(&self) -> bool {
        self.response_status_code.is_some() || self.response_error_reason.is_some()
    }

    /// The last one of that name.
    pub fn response_header(&self, name: &str) -> Option<&str> {
        let mut headers = self.response_headers.iter();
        let found = headers.rfind(|header| header.name.eq_ignore_ascii_case(name))?;
        Some(&found.value)
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AuthRequired {
    pub request_id: PauseId,
    pub auth_challenge: Challenge,
}

#[derive(Deserialize)]
pub struct Challenge {
    pub source: Option<AuthSource>,
    pub origin: String,
}

#[derive(PartialEq, Eq, Deserialize)]
pub enum AuthSource {
    Server,
    Proxy,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RequestWillBeSent {
    pub request_id: RequestId,
    pub frame_id: Option<TargetId>,
    #[serde(rename = "type")]
    pub resource_type: Option<ResourceType>,
    pub request: SplitUrl,
    /// The response that has led to this request.
    pub redirect_response: Option<Status>,
}

/// The browser gives a URL and its fragment apart.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SplitUrl {
    pub url: String,
    url_fragment: Option<String>,
}

impl SplitUrl {
    pub fn whole(&self) -> String {
        let fragment = self.url_fragment.as_deref().unwrap_or_default();
        format!("{}{fragment}", self.url)
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ResponseReceived {
    pub request_id: RequestId,
    pub response: Status,
}

#[derive(Deserialize)]
pub struct Status {
    pub status: u16,
    /// That of the proxy, if there is one. An IPv6 address may be in brackets.
    #[serde(rename = "remoteIPAddress")]
    pub remote_address: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct DataReceived {
    pub request_id: RequestId,
    pub data_length: u64,
    /// Only for a body that we stream.
    #[serde(rename = "data")]
    pub base64: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RequestFinished {
    pub request_id: RequestId,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RequestFailed {
    pub request_id: RequestId,
    pub error_text: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct NavigationRequested {
    pub frame_id: TargetId,
    pub url: String,
    pub disposition: Disposition,
}

#[derive(PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Disposition {
    CurrentTab,
    #[serde(other)]
    Elsewhere,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct NavigationScheduled {
    pub frame_id: TargetId,
    pub url: String,
    /// In seconds.
    pub delay: f64,
}

#[derive(Deserialize)]
pub struct Committed {
    pub frame: Frame,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Frame {
    pub id: TargetId,
    pub loader_id: RequestId,
    #[serde(flatten)]
    pub address: SplitUrl,
    /// What was asked for, if the frame shows the browser's error page instead.
    pub unreachable_url: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct MovedWithinDocument {
    pub frame_id: TargetId,
    pub url: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct StoppedLoading {
    pub frame_id: TargetId,
}

#[derive(Deserialize)]
pub struct DialogOpened {
    #[serde(rename = "type")]
    pub kind: DialogKind,
}

#[derive(PartialEq, Eq, Deserialize)]
pub enum DialogKind {
    #[serde(rename = "beforeunload")]
    BeforeUnload,
    #[serde(other)]
    Unlisted,
}
