//! Stores a device's network requests: the hosts that its jobs were refused, and what the owner
//! decided about each. Refusing is left to `polite` and `confine`, and a hub has requests of its
//! own.

use super::files::{self, Lock};
use super::{Home, Settings};
use crate::base::{clock, crypto};
use crate::rules::policy::{AllowlistEntry, Host};
use serde::{Deserialize, Serialize};
use std::io;
use std::path::PathBuf;

const MAX_PORTS: usize = 100;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Decision {
    Pending,
    Approved,
    Denied,
}

impl Decision {
    pub fn name(self) -> &'static str {
        match self {
            Self::Pending => "pending",
            Self::Approved => "approved",
            Self::Denied => "denied",
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct NetworkRequest {
    pub host: Host,
    pub ports: Vec<u16>,
    pub state: Decision,
    pub count: u64,
    /// `None` for a job that was run without a queue.
    pub last_job: Option<String>,
    pub last_asked_at: Option<String>,
}

impl NetworkRequest {
    pub fn new(host: Host) -> NetworkRequest {
        NetworkRequest {
            host,
            ports: Vec::new(),
            state: Decision::Pending,
            count: 0,
            last_job: None,
            last_asked_at: None,
        }
    }

    /// Counts more refusals. If the host was approved, perhaps for another port, it needs a new
    /// decision. A denial stands.
    pub fn refused(&mut self, ports: &[u16], times: u64, job: Option<&str>) {
        for &port in ports {
            if self.ports.len() < MAX_PORTS
                && let Err(at) = self.ports.binary_search(&port)
            {
                self.ports.insert(at, port);
            }
        }
        if self.state == Decision::Approved {
            self.state = Decision::Pending;
        }
        self.count = self.count.saturating_add(times);
        self.last_job = job.map(str::to_owned);
        self.last_asked_at = Some(clock::iso(clock::now()));
    }
}

/// Records that a job was refused a host. The file is not synced, as a count lost in a power cut
/// does no harm.
pub fn file(home: &Home, host: &Host, port: u16, job: Option<&str>) -> io::Result<()> {
    let _lock = lock_requests(home)?;
    let mut request = find_or_new(home, host)?;
    request.refused(&[port], 1, job);
    files::write_json_unsynced(&path_of(home, host), &request)
}

/// Records a decision, and adds an approved entry to the allowlist. `settings` must have one.
pub fn decide(
    home: &Home,
    settings: &Settings,
    entry: &AllowlistEntry,
    decision: Decision,
) -> io::Result<()> {
    let _lock = lock_requests(home)?;
    let is_listed = settings.allowlist.iter().any(|list| list.contains(entry));
    if decision == Decision::Approved && !is_listed {
        Settings::allow(home, entry)?;
    }
    let mut decided = match entry.subdomains {
        true => list(home)?,
        false => vec![find_or_new(home, &entry.host)?],
    };
    decided.retain(|request| entry.covers(&request.host));
    for mut request in decided {
        request.state = decision;
        files::write_json(&path_of(home, &request.host), &request)?;
    }
    Ok(())
}

pub fn list(home: &Home) -> io::Result<Vec<NetworkRequest>> {
    let folder = home.path().join("requests");
    let mut requests = Vec::new();
    for name in files::names(&folder)?
        .iter()
        .filter(|name| name.ends_with(".json"))
    {
        requests.extend(read(folder.join(name))?);
    }
    requests.sort_by(|a, b| a.host.cmp(&b.host));
    Ok(requests)
}

fn lock_requests(home: &Home) -> io::Result<Lock> {
    Lock::wait(&home.folder("requests")?.join("lock"))
}

fn find_or_new(home: &Home, host: &Host) -> io::Result<NetworkRequest> {
    let found = read(path_of(home, host))?;
    Ok(found.unwrap_or_else(|| NetworkRequest::new(host.clone())))
}

/// A request's file is named by a digest, since a host may be too long for a file name or hold
/// characters that one cannot.
fn path_of(home: &Home, host: &Host) -> PathBuf {
    let digest = crypto::sha256(host.to_string().as_bytes());
    home.path().join(format!("requests/{digest:.32}.json"))
}

fn read(path: PathBuf) -> io::Result<Option<NetworkRequest>> {
    match files::read_json(&path) {
        Err(error) if files::is_damage(&error) => {
            log::warn!("{error}; its count starts again");
            Ok(None)
        }
        other => other,
    }
}
