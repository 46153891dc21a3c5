//! What devices and the hub say to each other. `docs/openapi.json` describes the routes.

use crate::job::Kind;
use crate::policy::{Allowlist, Capability, Host};
use crate::queue::Summary;
use crate::queue::waiting::Blocked;
use serde::{Deserialize, Serialize};

/// The longest that the hub holds a poll. It bounds how stale either side's view of the other can be.
pub const MAX_WAIT_MS: u64 = 4000;

/// What a machine says of itself.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Report {
    pub version: String,
    pub platform: String,
    pub capabilities: Vec<Capability>,
    pub browser: bool,
    pub sandbox: bool,
    /// Whether its own settings have an allowlist.
    pub restricted: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Poll {
    /// Chosen by the device. A poll that is repeated with the same key gets the same job.
    pub claim: String,
    pub report: Report,
    #[serde(default)]
    pub browser_is_busy: bool,
    #[serde(default)]
    pub wait_ms: u64,
}

#[derive(Serialize, Deserialize)]
pub struct PollAnswer {
    pub job: Option<Lease>,
    /// Without a job: those that are meant for this device alone, and that it may not run.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub blocked: Vec<Blocked>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Lease {
    pub id: String,
    #[serde(rename = "type")]
    pub kind: Kind,
    pub claim: String,
    pub lease_seconds: u64,
    pub allowlist: Option<Allowlist>,
}

#[derive(Serialize, Deserialize)]
pub struct Heartbeat {
    pub claim: String,
    /// Set after a restart of the agent, which may not take a lapsed claim up again.
    #[serde(default)]
    pub resuming: bool,
}

#[derive(Serialize, Deserialize)]
pub struct HeartbeatAnswer {
    pub standing: Standing,
    /// As it is now, for a job that resumes.
    pub allowlist: Option<Allowlist>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Standing {
    /// The lease is renewed.
    Held,
    /// Stop, and upload what there is.
    Canceled,
    /// The job failed when its lease ran out, but a late result is welcome.
    Lapsed,
    /// Drop it: the job is queued again, someone else's, or gone.
    Lost,
}

#[derive(Serialize, Deserialize)]
pub struct Refusals {
    pub claim: String,
    pub hosts: Vec<Refused>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Refused {
    pub host: Host,
    pub ports: Vec<u16>,
    pub count: u64,
    /// The machine's own allowlist refuses it, which no hub can change.
    pub by_machine: bool,
}

#[derive(Serialize, Deserialize)]
pub struct JobPage {
    pub jobs: Vec<Summary>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next: Option<String>,
}
