//! Users, devices and invites, and the making and checking of their tokens. Only a token's hash is
//! kept. Storing them is left to `admin`.

use crate::base::{clock, crypto};
use crate::fleet::protocol::JOIN_TOKEN_PREFIX;
use crate::fleet::queue::DeviceRef;
use crate::job::options::Labels;
use crate::rules::policy::{Allowlist, AllowlistEntry, Capability};
use serde::{Deserialize, Serialize};
use std::time::Duration;
use std::{fmt, io};

const ACCOUNT_PREFIX: &str = "sia_";
const KEY_CHARS: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Scope {
    #[serde(rename = "jobs:read")]
    ReadJobs,
    #[serde(rename = "jobs:write")]
    WriteJobs,
    #[serde(rename = "agents:write")]
    WriteAgents,
}

impl Scope {
    pub const ALL: [Scope; 3] = [Self::ReadJobs, Self::WriteJobs, Self::WriteAgents];

    pub fn name(self) -> &'static str {
        match self {
            Self::ReadJobs => "jobs:read",
            Self::WriteJobs => "jobs:write",
            Self::WriteAgents => "agents:write",
        }
    }
}

/// What the hub lets a device do. The machine's own settings may allow less.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Grant {
    pub capabilities: Vec<Capability>,
    pub allowlist: Option<Allowlist>,
    #[serde(default)]
    pub labels: Labels,
    /// It finishes its jobs, and gets no more.
    #[serde(default)]
    pub paused: bool,
}

impl Default for Grant {
    fn default() -> Grant {
        Grant {
            capabilities: Capability::DEFAULT.into(),
            allowlist: None,
            labels: Labels::new(),
            paused: false,
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "role", rename_all = "lowercase")]
pub enum Role {
    User { scopes: Vec<Scope> },
    Device(Grant),
}

/// Whether an account is a user's or a device's. A user and a device may have the same name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AccountKind {
    User,
    Device,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Account {
    pub name: String,
    /// A random id that tells it from earlier accounts of its name; empty for one that was made
    /// under 0.1.0.
    #[serde(default)]
    pub serial: String,
    #[serde(flatten)]
    pub role: Role,
    pub created_at: String,
    token_hash: String,
    /// Tokens that were replaced, and still work for a while.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    retiring: Vec<RetiringToken>,
    /// The entries of a device's allowlist that approvals added. The others are an administrator's.
    /// Releases before 0.3.0 did not keep them apart.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub approved_entries: Option<Vec<AllowlistEntry>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct RetiringToken {
    hash: String,
    until: u64,
}

/// Lets some machines add themselves as devices.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Invite {
    pub id: String,
    pub grant: Grant,
    pub uses_left: u32,
    pub expires_at: u64,
    token_hash: String,
}

impl AccountKind {
    /// Where an account is stored. Its token starts with this, so that one read finds it by either.
    pub fn key(self, name: &str) -> String {
        crypto::sha256(format!("{}:{name}", self.noun()).as_bytes())[..KEY_CHARS].to_owned()
    }

    /// The word for this kind of account. It is also the command that manages them, and the start
    /// of their actions in the audit log.
    pub fn noun(self) -> &'static str {
        match self {
            Self::User => "token",
            Self::Device => "device",
        }
    }
}

impl Account {
    /// Makes an account, and gives its token too, which cannot be had again.
    pub fn new(name: &str, role: Role, now: u64) -> io::Result<(Account, String)> {
        let mut account = Account {
            name: name.into(),
            serial: crypto::random(8)?,
            created_at: clock::iso(now),
            token_hash: String::new(),
            retiring: Vec::new(),
            approved_entries: matches!(role, Role::Device(_)).then(Vec::new),
            role,
        };
        let secret = new_secret(ACCOUNT_PREFIX, &account.key())?;
        account.token_hash = crypto::sha256(secret.as_bytes());
        Ok((account, secret))
    }

    /// Gives a new token. No earlier one works for longer than `overlap` from now.
    pub fn rotate(&mut self, overlap: Duration, now: u64) -> io::Result<String> {
        let secret = new_secret(ACCOUNT_PREFIX, &self.key())?;
        let until = now + overlap.as_millis() as u64;
        let hash = std::mem::replace(&mut self.token_hash, crypto::sha256(secret.as_bytes()));
        self.retiring.push(RetiringToken { hash, until });
        for earlier in &mut self.retiring {
            earlier.until = earlier.until.min(until);
        }
        self.retiring.retain(|earlier| earlier.until > now);
        Ok(secret)
    }

    /// Where the account of a token would be stored.
    pub fn key_in(secret: &str) -> Option<&str> {
        key_after(ACCOUNT_PREFIX, secret)
    }

    /// Whether the token is valid for this account. Hashes are compared, so the time that takes
    /// tells nothing about a token.
    pub fn accepts(&self, secret: &str, now: u64) -> bool {
        let hash = crypto::sha256(secret.as_bytes());
        let is_retiring = |earlier: &RetiringToken| earlier.hash == hash && now < earlier.until;
        hash == self.token_hash || self.retiring.iter().any(is_retiring)
    }

    pub fn kind(&self) -> AccountKind {
        match self.role {
            Role::User { .. } => AccountKind::User,
            Role::Device(_) => AccountKind::Device,
        }
    }

    pub fn key(&self) -> String {
        self.kind().key(&self.name)
    }

    pub fn grant(&self) -> Option<&Grant> {
        match &self.role {
            Role::User { .. } => None,
            Role::Device(grant) => Some(grant),
        }
    }

    /// What it may do as a device. For a user that is nothing, where the default would be full access.
    pub fn device_grant(&self) -> Grant {
        match &self.role {
            Role::Device(grant) => grant.clone(),
            Role::User { .. } => Grant {
                capabilities: Vec::new(),
                ..Grant::default()
            },
        }
    }

    pub fn grant_mut(&mut self) -> Option<&mut Grant> {
        match &mut self.role {
            Role::User { .. } => None,
            Role::Device(grant) => Some(grant),
        }
    }

    pub fn device_ref(&self) -> DeviceRef {
        DeviceRef {
            name: self.name.clone(),
            serial: self.serial.clone(),
        }
    }

    pub fn scopes(&self) -> &[Scope] {
        match &self.role {
            Role::User { scopes } => scopes,
            Role::Device(_) => &[],
        }
    }

    /// A device's key for a claim as it is stored. It is bound to the device, so that knowing
    /// another's key is of no use.
    pub fn stored_claim(&self, claim: &str) -> String {
        let text = format!("{}{} {claim}", self.key(), self.serial);
        crypto::sha256(text.as_bytes())[..32].to_owned()
    }
}

impl Invite {
    /// Makes an invite, and gives its join token too.
    pub fn new(grant: Grant, uses: u32, expires_at: u64) -> io::Result<(Invite, String)> {
        let id = crypto::random(KEY_CHARS / 2)?;
        let secret = new_secret(JOIN_TOKEN_PREFIX, &id)?;
        let invite = Invite {
            id,
            grant,
            uses_left: uses,
            expires_at,
            token_hash: crypto::sha256(secret.as_bytes()),
        };
        Ok((invite, secret))
    }

    /// The id of the invite that a join token stands for; `None` for any other token.
    pub fn id_in(secret: &str) -> Option<&str> {
        key_after(JOIN_TOKEN_PREFIX, secret)
    }

    pub fn accepts(&self, secret: &str, now: u64) -> bool {
        self.is_usable(now) && self.token_hash == crypto::sha256(secret.as_bytes())
    }

    pub fn is_usable(&self, now: u64) -> bool {
        self.uses_left > 0 && now < self.expires_at
    }
}

fn new_secret(prefix: &str, key: &str) -> io::Result<String> {
    Ok(format!("{prefix}{key}{}", crypto::random(24)?))
}

fn key_after<'a>(prefix: &str, secret: &'a str) -> Option<&'a str> {
    let key = secret.strip_prefix(prefix)?.get(..KEY_CHARS)?;
    crypto::is_hex(key).then_some(key)
}

impl Grant {
    pub fn capabilities_text(&self) -> String {
        let names: Vec<_> = self.capabilities.iter().map(|it| it.name()).collect();
        names.join(",")
    }

    pub fn labels_text(&self) -> String {
        Vec::from_iter(self.labels.iter().cloned()).join(",")
    }

    pub fn allowlist_text(&self) -> String {
        let Some(allowlist) = &self.allowlist else {
            return "(full access)".into();
        };
        let entries: Vec<_> = allowlist.iter().map(AllowlistEntry::to_string).collect();
        match entries.is_empty() {
            true => "(nothing)".into(),
            false => entries.join(","),
        }
    }
}

impl fmt::Display for Grant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "capabilities {}; ", self.capabilities_text())?;
        if !self.labels.is_empty() {
            write!(f, "labels {}; ", self.labels_text())?;
        }
        write!(f, "allowlist {}", self.allowlist_text())
    }
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Role::Device(grant) => grant.fmt(f),
            Role::User { scopes } => {
                let names: Vec<_> = scopes.iter().map(|scope| scope.name()).collect();
                f.write_str(&names.join(","))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rotation_bounds_the_life_of_every_earlier_token() {
        let (mut account, first) = Account::new("a", Role::Device(Grant::default()), 0).unwrap();
        let second = account.rotate(Duration::from_secs(10), 0).unwrap();
        assert!(account.accepts(&first, 9_999) && !account.accepts(&first, 10_000));
        let third = account.rotate(Duration::ZERO, 5).unwrap();
        let accepted = [&first, &second, &third].map(|secret| account.accepts(secret, 5));
        assert_eq!(accepted, [false, false, true]);
    }
}
