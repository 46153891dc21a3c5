//! What the hub and its clients say to each other. `docs/openapi.json` describes the routes.
//!
//! The hub is upgraded first, and its routes only grow: a later release adds optional fields, and
//! neither removes a field nor changes its meaning. So the clients of the release before go on
//! working, while a client refuses a hub that is older than itself.

use crate::fleet::queue::waiting::BlockedJob;
use crate::fleet::queue::{DeviceReport, Missing, Snapshot, Summary};
use crate::home::requests::NetworkRequest;
use crate::job::Kind;
use crate::rules::policy::{Allowlist, Host};
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::fmt;
use std::ops::Not;

/// The longest that the hub holds a poll while it waits for a job. A device is never silent for
/// much longer, and never learns of a change much later.
pub const MAX_WAIT_MS: u64 = 4000;
/// A join token starts with this, and no other token does.
pub const JOIN_TOKEN_PREFIX: &str = "sij_";
const MAX_NAME_CHARS: usize = 64;

/// The answer of `GET /v1/whoami`.
#[derive(Serialize, Deserialize)]
pub struct Identity {
    pub name: String,
    pub role: String,
    pub scopes: Vec<String>,
    /// The hub's version. Hubs before 0.3.0 do not give it.
    pub version: Option<String>,
    /// The names of the options and job fields that the hub supports.
    #[serde(default)]
    pub features: BTreeSet<String>,
}

/// Whether a hub of this version is older than this program, by its major and minor number.
pub fn is_older_hub(version: Option<&str>) -> bool {
    version.and_then(major_and_minor) < major_and_minor(env!("CARGO_PKG_VERSION"))
}

fn major_and_minor(version: &str) -> Option<(u32, u32)> {
    let mut numbers = version.split('.');
    Some((numbers.next()?.parse().ok()?, numbers.next()?.parse().ok()?))
}

/// A device's request for a job.
#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Poll {
    /// The key of the claim, which the device chooses. A poll that is repeated with the same key
    /// gets the same job.
    pub claim: String,
    pub report: DeviceReport,
    #[serde(default)]
    pub browser_is_busy: bool,
    #[serde(default)]
    pub wait_ms: u64,
    /// The same in all the polls of one run of the agent.
    pub run: String,
    /// Whether that run goes on when it has nothing to do.
    #[serde(default)]
    pub stays: bool,
    /// The jobs of which the device still has a journal or results. It goes on with those under
    /// their old claims, so the hub must not hand them to it afresh.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub holding: Vec<String>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct PollAnswer {
    pub job: Option<Lease>,
    /// When there is no job: the jobs that are meant for this device alone, and that it may not
    /// run.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub blocked: Vec<BlockedJob>,
}

/// A job that the hub has handed to a device, which keeps it for as long as it sends heartbeats.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Lease {
    pub id: String,
    #[serde(rename = "type")]
    pub kind: Kind,
    pub claim: String,
    pub lease_seconds: u64,
    pub allowlist: Option<Allowlist>,
    /// Whether the hub has given the device the browser capability, which a crawl may come to need.
    #[serde(default)]
    pub browser: bool,
    /// When the job was submitted, in milliseconds. An idempotency key can give a later job the
    /// same id. Only a lease that 0.1.0 stored lacks it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub submitted: Option<u64>,
    /// The job that this one tries again, whose pages may be in the device's cache.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retry_of: Option<String>,
}

/// Renews a lease, and tells the hub how far the job is.
#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Heartbeat {
    pub claim: String,
    /// Asks for the last of these to become the claim's key. The claim may be under any of the
    /// others by now, since the answers to earlier such requests may have been lost.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub new_keys: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub progress: Option<Snapshot>,
}

#[derive(Serialize, Deserialize)]
pub struct HeartbeatAnswer {
    pub standing: LeaseStatus,
    /// The hub's allowlist for the device as it is now, for a job that resumes.
    pub allowlist: Option<Allowlist>,
    /// The same of the browser capability.
    #[serde(default)]
    pub browser: bool,
    /// Whether the last of `newKeys` is now the key.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub rekeyed: bool,
}

/// What has become of a claim, as the answer to a heartbeat tells it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum LeaseStatus {
    /// The lease is renewed.
    Held,
    /// The job was canceled. The device must stop, and upload what it has.
    Canceled,
    /// The job failed when its lease ran out, but a late result is welcome.
    Lapsed,
    /// The job was claimed again, has its results, or is gone. The device must drop it.
    Lost,
}

#[derive(Serialize, Deserialize)]
pub struct RefusedHosts {
    pub claim: String,
    pub hosts: Vec<RefusedHost>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RefusedHost {
    pub host: Host,
    pub ports: Vec<u16>,
    pub count: u64,
    /// The machine's own allowlist refuses it, which no hub can change.
    pub by_machine: bool,
}

#[derive(Serialize, Deserialize)]
pub struct JobWarnings {
    pub claim: String,
    pub warnings: Vec<String>,
}

/// Sent just ahead of the results that it is about, whose own call has no room for it.
#[derive(Serialize, Deserialize)]
pub struct JobMissing {
    pub claim: String,
    #[serde(flatten)]
    pub missing: Missing,
}

/// What a submission or a retry has queued.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Queued {
    /// The first job, unless there is none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ids: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub group: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

#[derive(Serialize, Deserialize)]
pub struct JobPage {
    pub jobs: Vec<Summary>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Joining {
    pub name: String,
}

#[derive(Serialize, Deserialize)]
pub struct Joined {
    pub name: String,
    pub token: String,
}

/// A network request as it is listed. Only a hub fills in the optional fields.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ListedRequest {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub device: Option<String>,
    #[serde(flatten)]
    pub request: NetworkRequest,
    /// Those of the ports that the device's jobs reach now.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub allowed_ports: Vec<u16>,
    #[serde(default, skip_serializing_if = "Not::not")]
    pub allows_every_port: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub decided_by: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub decided_at: Option<String>,
    /// A sentence that is present when only the machine's owner can grant the request.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
}

impl From<NetworkRequest> for ListedRequest {
    fn from(request: NetworkRequest) -> ListedRequest {
        ListedRequest {
            id: None,
            device: None,
            request,
            allowed_ports: Vec::new(),
            allows_every_port: false,
            decided_by: None,
            decided_at: None,
            note: None,
        }
    }
}

/// The name of a user or a device, without the spaces around it.
pub fn account_name(text: &str) -> Result<String, BadName> {
    let name = text.trim();
    let fits = (1..=MAX_NAME_CHARS).contains(&name.chars().count());
    if !fits || name.contains(char::is_control) {
        return Err(BadName);
    }
    Ok(name.into())
}

/// A name that breaks the rule for names.
#[derive(Debug)]
pub struct BadName;

impl fmt::Display for BadName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "a name has 1 to {MAX_NAME_CHARS} printable characters")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hub_is_older_by_its_major_and_minor_number_only() {
        let (major, minor) = major_and_minor(env!("CARGO_PKG_VERSION")).unwrap();
        for older in [None, Some("0.2.99"), Some("nonsense")] {
            assert!(is_older_hub(older), "{older:?}");
        }
        for usable in [
            format!("{major}.{minor}.0-rc1"),
            format!("{major}.{}.0", minor + 10),
            format!("{}.0.0", major + 1),
        ] {
            assert!(!is_older_hub(Some(&usable)), "{usable}");
        }
    }
}
