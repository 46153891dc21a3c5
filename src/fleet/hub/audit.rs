//! The entries of the audit log, which say who did what. Each is committed together with the change
//! that it describes. Storing them is left to the store.

use crate::base::clock;
use crate::fleet::client::{self, Api};
use crate::job::Kind;
use crate::net::http::Method;
use serde::{Deserialize, Serialize};
use std::net::IpAddr;

/// The most of a command's text that an entry holds.
const MAX_DETAIL_CHARS: usize = 64 * 1024;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct AuditEntry {
    pub at: String,
    pub who: String,
    /// It is not an enum, since a later release may have written it.
    pub action: String,
    pub subject: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub detail: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub address: Option<IpAddr>,
}

/// Who is doing something, from where and when. Decisions take their time from here, so that a test
/// can set it.
#[derive(Clone, Debug)]
pub struct Actor {
    pub name: String,
    pub address: Option<IpAddr>,
    pub now: u64,
}

impl Actor {
    /// The hub by itself, as when a lease lapses.
    pub fn hub(now: u64) -> Actor {
        Actor {
            name: "(hub)".into(),
            address: None,
            now,
        }
    }

    /// Whoever runs a command in the hub's home.
    pub fn local() -> Actor {
        let variable = |name| std::env::var(name).ok().filter(|user| !user.is_empty());
        let user = ["USER", "LOGNAME", "USERNAME"]
            .into_iter()
            .find_map(variable);
        // A container often has none of these variables.
        #[cfg(unix)]
        let user = user.or_else(|| Some(crate::sys::own_user().to_string()));
        Actor {
            name: format!("local:{}", user.as_deref().unwrap_or("unknown")),
            address: None,
            now: clock::now(),
        }
    }

    pub fn did(&self, action: &str, subject: impl ToString) -> AuditEntry {
        AuditEntry {
            at: clock::iso(self.now),
            who: self.name.clone(),
            action: action.into(),
            subject: subject.to_string(),
            detail: None,
            address: self.address,
        }
    }
}

impl AuditEntry {
    /// A submission's detail is the job's type, or else a command's text. This leaves only the type.
    pub fn hide_command(&mut self) {
        let is_type = |kind: &Kind| self.detail.as_deref() == Some(kind.name());
        if self.action == "job.submit" && !Kind::ALL.iter().any(is_type) {
            self.detail = Some(Kind::Exec.name().into());
        }
    }

    pub fn with(mut self, detail: impl ToString) -> AuditEntry {
        let mut detail = detail.to_string();
        if let Some((cut, _)) = detail.char_indices().nth(MAX_DETAIL_CHARS) {
            let rest = detail.len() - cut;
            detail.truncate(cut);
            detail += &format!("… and {rest} more bytes");
        }
        self.detail = Some(detail);
        self
    }
}

/// The answer of `GET /v1/audit`.
#[derive(Serialize, Deserialize)]
pub struct AuditPage {
    pub entries: Vec<AuditEntry>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next: Option<String>,
}

impl Api {
    /// Fetches the page of the hub's log that begins at `after`, which an earlier page gave as `next`.
    pub fn audit(&self, after: Option<String>) -> Result<AuditPage, client::Error> {
        self.call(Method::GET, "audit")
            .with_any("after", after)
            .fetch()
    }
}
