//! Jobs that wait, run and end. A [`Record`] is a job's state, in a device's own folder and on a
//! hub alike, and [`Queue`] is what an agent sees of either. This module also has the device's own
//! queue. Claiming and running are left to `agent`.

mod error;
mod filter;
pub mod folder;
mod gaps;
mod items;
mod local;
mod outcome;
mod record;
mod requirements;
pub mod retry;
mod scheduler;
mod summary;
pub mod waiting;

pub use error::{Error, JobError};
pub use filter::Filter;
pub use local::LocalQueue;
pub use outcome::{Missing, Outcome, Snapshot, State};
pub use record::{DeviceRef, Event, Record, RetryOf};
pub use requirements::Requirements;
pub use scheduler::LocalScheduler;
pub use summary::{MAX_WARNINGS, Summary, add_warnings};

use crate::base::cancel::Stop;
use crate::home::Settings;
use crate::job::Kind;
use crate::rules::policy::{Allowlist, AllowlistEntry, Capability, Host};
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

pub trait Queue: Send + Sync + 'static {
    type Error;

    /// Learns the settings as they are now. It is called often, and when nothing is claimed too.
    fn refresh(&self, _settings: &Arc<Settings>) {}
    /// Claims the oldest job that the agent can run. Jobs that an earlier run left unfinished come
    /// first.
    fn claim(&self, request: &ClaimRequest) -> Result<Option<Claim>, Self::Error>;
    /// Says how far the running jobs are, and learns which of them must stop.
    fn heartbeat(&self, running: &[(String, Snapshot)]) -> Vec<(String, Stop)>;
    /// Notes a host that a job was refused, besides the device's own record of it.
    fn refused(&self, _job: &str, _host: &Host, _port: u16, _by_machine: bool) {}
    /// Hands a job back with its outcome. Without one, the job stays unfinished and can be resumed.
    fn finish(&self, claim: &Claim, outcome: Option<Outcome>) -> Result<(), Self::Error>;
    /// How many jobs are postponed, because they can be neither resumed nor handed back now.
    fn postponed_jobs(&self) -> usize {
        0
    }
    /// How often to ask for work, and to send heartbeats.
    fn interval(&self) -> Duration;
}

/// What an agent tells its queue when it asks for a job.
pub struct ClaimRequest<'a> {
    pub settings: &'a Settings,
    /// Why the device cannot run such a job. It may be costly, so a queue asks only what it must know.
    pub why_not_runnable: &'a dyn Fn(&Requirements) -> Option<String>,
    /// Makes the machine's report for a hub, which is costly too.
    pub report: &'a dyn Fn() -> DeviceReport,
    pub browser_is_busy: bool,
    /// Whether the agent has nothing else to do, so that a queue may hold the call until a job arrives.
    pub can_wait: bool,
    /// Whether the agent keeps running when it has nothing to do.
    pub stays: bool,
    /// A draining agent takes nothing but results that wait to be handed back.
    pub is_draining: bool,
}

/// What a machine tells a hub about itself with each poll.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct DeviceReport {
    pub version: String,
    pub platform: String,
    pub capabilities: Vec<Capability>,
    pub browser: bool,
    pub sandbox: bool,
    /// Whether its own settings let commands run only in the sandbox.
    pub restricted: bool,
    /// Its own allowlist, if it has one that is short enough to send with each poll.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub allowlist: Option<Vec<AllowlistEntry>>,
    /// The optional job types and job fields that it supports, as `job::needs` names them.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub features: BTreeSet<String>,
    /// The names of its secrets.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub secrets: BTreeSet<String>,
    /// The largest job file that it can store; absent when it can store any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub room: Option<u64>,
}

pub struct Claim {
    pub id: String,
    pub kind: Kind,
    /// The job file, which the agent checks again.
    pub input: PathBuf,
    pub journal: PathBuf,
    pub history: History,
    /// A hub's list for this device, which binds beside the machine's own.
    pub allowlist: Option<Allowlist>,
    /// False if a hub has not given this device the browser capability.
    pub is_browser_granted: bool,
    pub retry_of: Option<String>,
}

/// What happened to a job before this claim.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum History {
    Fresh,
    /// An earlier run was cut short.
    Resumed,
    /// As `Resumed`, and the job was canceled meanwhile.
    Canceled,
    /// As `Resumed`, and the hub has given up on it: no further request may leave.
    Lapsed,
    /// It has run, and only waits to be handed back.
    Ended(Outcome),
}
