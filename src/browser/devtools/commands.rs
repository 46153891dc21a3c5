//! The DevTools commands that we send, and their replies. Each has only the fields that we use. The
//! protocol's own documentation describes them under the method names given here.

use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::Session;
use super::events::{Header, PauseId, RequestId, ResourceType, TargetId, TargetKind};

pub trait Command: Serialize {
    const METHOD: &'static str;
    type Reply: DeserializeOwned;
}

/// The reply of a command that only succeeds or fails.
pub type Done = IgnoredAny;

/// Each entry is `Name = "Domain.method" -> Reply { fields }`.
macro_rules! commands {
    ($($name:ident $(<$life:lifetime>)? = $method:literal -> $reply:ty { $($fields:tt)* })*) => {$(
        #[derive(Clone, Serialize)]
        #[serde(rename_all = "camelCase")]
        pub struct $name $(<$life>)? { $($fields)* }

        impl $(<$life>)? Command for $name $(<$life>)? {
            const METHOD: &'static str = $method;
            type Reply = $reply;
        }
    )*};
}

commands! {
    GetVersion = "Browser.getVersion" -> Version {}
    SetDownloadBehavior = "Browser.setDownloadBehavior" -> Done { pub behavior: &'static str }
    GetCookies = "Storage.getCookies" -> Cookies {}
    SetCookies = "Storage.setCookies" -> Done { pub cookies: [Cookie; 1] }

    CreateTarget = "Target.createTarget" -> Created { pub url: &'static str, pub background: bool }
    AttachToTarget<'a> = "Target.attachToTarget" -> Attachment {
        pub target_id: &'a TargetId,
        pub flatten: bool,
    }
    CloseTarget<'a> = "Target.closeTarget" -> Done { pub target_id: &'a TargetId }
    SetAutoAttach = "Target.setAutoAttach" -> Done {
        auto_attach: bool,
        wait_for_debugger_on_start: bool,
        flatten: bool,
        #[serde(skip_serializing_if = "Vec::is_empty")]
        filter: Vec<TargetFilter>,
    }

    SetDeviceMetrics = "Emulation.setDeviceMetricsOverride" -> Done {
        pub width: u32,
        pub height: u32,
        pub screen_width: u32,
        pub screen_height: u32,
        pub device_scale_factor: u32,
        pub mobile: bool,
    }
    DisableScripts = "Emulation.setScriptExecutionDisabled" -> Done { pub value: bool }

    EnablePage = "Page.enable" -> Done {}
    Navigate<'a> = "Page.navigate" -> Navigated { pub url: &'a str }
    StopLoading = "Page.stopLoading" -> Done {}
    HandleDialog = "Page.handleJavaScriptDialog" -> Done { pub accept: bool }
    CreateIsolatedWorld<'a> = "Page.createIsolatedWorld" -> World { pub frame_id: &'a TargetId }
    AddScript = "Page.addScriptToEvaluateOnNewDocument" -> Done {
        pub source: String,
        pub world_name: &'static str,
    }
    CaptureScreenshot = "Page.captureScreenshot" -> Screenshot { pub format: &'static str }

    DispatchMouse = "Input.dispatchMouseEvent" -> Done {
        #[serde(rename = "type")]
        pub kind: &'static str,
        pub x: f64,
        pub y: f64,
        pub button: &'static str,
        pub click_count: u32,
    }
    DispatchKey = "Input.dispatchKeyEvent" -> Done {
        #[serde(rename = "type")]
        pub kind: &'static str,
        pub key: &'static str,
        pub code: &'static str,
        pub text: &'static str,
        pub windows_virtual_key_code: u32,
    }

    EnableNetwork = "Network.enable" -> Done {
        #[serde(flatten)]
        pub buffers: Buffers,
    }
    KeepBodies = "Network.configureDurableMessages" -> Done {
        #[serde(flatten)]
        pub buffers: Buffers,
    }
    BypassServiceWorker = "Network.setBypassServiceWorker" -> Done { pub bypass: bool }
    SetUserAgent = "Network.setUserAgentOverride" -> Done {
        pub user_agent: String,
        pub user_agent_metadata: ClientHints,
    }
    StreamBody<'a> = "Network.streamResourceContent" -> Streaming { pub request_id: &'a RequestId }
    GetBody<'a> = "Network.getResponseBody" -> WholeBody { pub request_id: &'a RequestId }

    Intercept = "Fetch.enable" -> Done {
        pub handle_auth_requests: bool,
        pub patterns: Vec<RequestPattern>,
    }
    ContinueRequest<'a> = "Fetch.continueRequest" -> Done {
        pub request_id: &'a PauseId,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub headers: Option<Vec<Header>>,
    }
    FailRequest<'a> = "Fetch.failRequest" -> Done {
        pub request_id: &'a PauseId,
        pub error_reason: &'static str,
    }
    AnswerChallenge<'a> = "Fetch.continueWithAuth" -> Done {
        pub request_id: &'a PauseId,
        pub auth_challenge_response: ChallengeAnswer,
    }

    EnableWebAuthn = "WebAuthn.enable" -> Done {
        #[serde(rename = "enableUI")]
        pub enable_ui: bool,
    }

    Evaluate = "Runtime.evaluate" -> Evaluated {
        pub expression: String,
        pub return_by_value: bool,
        pub await_promise: bool,
        pub silent: bool,
        #[serde(skip_serializing_if = "Option::is_none")]
        pub context_id: Option<WorldId>,
        #[serde(rename = "timeout", skip_serializing_if = "Option::is_none")]
        pub timeout_ms: Option<u32>,
    }
    Resume = "Runtime.runIfWaitingForDebugger" -> Done {}
    TerminateScript = "Runtime.terminateExecution" -> Done {}
}

impl SetAutoAttach {
    /// Has each new target of these `kinds` wait until we [`Resume`] it. With none named, that is
    /// every child of the session.
    pub fn holding(kinds: &[TargetKind]) -> SetAutoAttach {
        SetAutoAttach {
            auto_attach: true,
            wait_for_debugger_on_start: true,
            flatten: true,
            filter: kinds.iter().map(|&kind| TargetFilter { kind }).collect(),
        }
    }
}

impl Intercept {
    pub fn every_request() -> Intercept {
        Intercept {
            handle_auth_requests: true,
            patterns: vec![RequestPattern {
                resource_type: None,
                request_stage: RequestStage::Request,
            }],
        }
    }
}

impl ContinueRequest<'_> {
    pub fn unchanged(request_id: &PauseId) -> ContinueRequest<'_> {
        ContinueRequest {
            request_id,
            headers: None,
        }
    }
}

#[derive(Clone, Serialize)]
struct TargetFilter {
    #[serde(rename = "type")]
    kind: TargetKind,
}

/// How many bytes of bodies the browser keeps for [`GetBody`].
#[derive(Clone, Copy, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Buffers {
    pub max_total_buffer_size: u32,
    pub max_resource_buffer_size: u32,
}

#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ClientHints {
    pub platform: &'static str,
    pub platform_version: &'static str,
    pub architecture: &'static str,
    pub model: &'static str,
    pub mobile: bool,
}

/// Which requests the browser pauses for us.
#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct RequestPattern {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resource_type: Option<ResourceType>,
    pub request_stage: RequestStage,
}

#[derive(Clone, Serialize)]
pub enum RequestStage {
    Request,
    Response,
}

#[derive(Clone, Serialize)]
#[serde(tag = "response")]
pub enum ChallengeAnswer {
    ProvideCredentials { username: String, password: String },
    CancelAuth,
}

impl ChallengeAnswer {
    pub fn with(login: &(String, String)) -> ChallengeAnswer {
        let (username, password) = login.clone();
        ChallengeAnswer::ProvideCredentials { username, password }
    }
}

/// It has no `Debug`, as it may hold a session.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Cookie {
    pub name: String,
    pub value: String,
    /// It starts with a dot if the cookie goes to subdomains too.
    pub domain: String,
    pub path: String,
    pub secure: bool,
    pub http_only: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub same_site: Option<String>,
    /// In seconds since 1970, or -1 for a cookie that lasts as long as the browser.
    pub expires: f64,
}

#[derive(Deserialize)]
pub struct Cookies {
    pub cookies: Vec<Cookie>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Version {
    pub product: String,
    pub user_agent: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Created {
    pub target_id: TargetId,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Attachment {
    pub session_id: Session,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Navigated {
    pub error_text: Option<String>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct WorldId(i64);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct World {
    pub execution_context_id: WorldId,
}

#[derive(Deserialize)]
pub struct Screenshot {
    #[serde(rename = "data")]
    pub base64: String,
}

#[derive(Deserialize)]
pub struct Streaming {
    /// What had come before the stream began.
    #[serde(rename = "bufferedData")]
    pub base64: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct WholeBody {
    pub body: String,
    pub base64_encoded: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Evaluated {
    pub result: ScriptValue,
    pub exception_details: Option<Exception>,
}

#[derive(Deserialize)]
pub struct ScriptValue {
    /// Absent for `null`, `undefined` and an object that was thrown.
    pub value: Option<Box<RawValue>>,
    pub description: Option<String>,
}

#[derive(Deserialize)]
pub struct Exception {
    pub exception: Option<ScriptValue>,
}
