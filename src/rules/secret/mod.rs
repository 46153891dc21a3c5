//! Secrets: values that live on the device, go only where their owner said, and are masked where
//! they come back. Pure; `home::secrets` stores them.

mod mask;
mod scanner;
mod sealed;
mod search;

pub use mask::{MASKED, Mask};
pub use sealed::SealedUrl;

use crate::base::{ErrorName, Failure};
use crate::rules::policy::{Allowlist, Host};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use url::Url;

/// Text that may hold a secret. It has no `Display`, `Debug` or `Serialize`, so every use of it is
/// a call to [`Hidden::reveal`], which an audit can search for.
#[derive(Clone)]
pub struct Hidden(String);

/// Text in a job file, which may stand for a secret.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Value {
    Text(String),
    /// The device's secret of this name, after the prefix.
    Secret {
        name: String,
        prefix: String,
    },
}

pub struct Secret {
    pub value: Hidden,
    pub reach: Reach,
}

/// Where a secret may go.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Reach {
    pub hosts: Allowlist,
    /// It may cross the network unencrypted.
    pub plain_http: bool,
    /// Commands may have it.
    pub exec: bool,
}

/// The secrets that one job names.
#[derive(Clone, Default)]
pub struct Secrets {
    by_name: Arc<BTreeMap<String, Secret>>,
    mask: Mask,
}

/// A secret was asked for where it may not go.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Denied {
    name: String,
    why: DenialReason,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum DenialReason {
    Absent,
    NotOnTheWeb,
    OtherHost(Host, u16),
    PlainHttp(Host),
    NotForCommands,
}

impl Hidden {
    pub fn new(text: String) -> Hidden {
        Hidden(text)
    }

    pub fn reveal(&self) -> &str {
        &self.0
    }
}

impl Secrets {
    pub fn new(by_name: BTreeMap<String, Secret>) -> Secrets {
        Secrets {
            mask: Mask::of(by_name.iter().map(|(name, it)| (&**name, &it.value))),
            by_name: Arc::new(by_name),
        }
    }

    pub fn mask(&self) -> &Mask {
        &self.mask
    }

    /// The text of `value`, if it may be sent to `url`.
    pub fn for_url(&self, value: &Value, url: &Url) -> Result<Hidden, Denied> {
        self.resolve(value, |reach| {
            let (host, port) = Host::of(url).ok_or(DenialReason::NotOnTheWeb)?;
            if !reach.hosts.allows(&host, port) {
                return Err(DenialReason::OtherHost(host, port));
            }
            if url.scheme() == "http" && !reach.plain_http && !host.is_loopback() {
                return Err(DenialReason::PlainHttp(host));
            }
            Ok(())
        })
    }

    /// The text of `value`, if a command may have it.
    pub fn for_command(&self, value: &Value) -> Result<Hidden, Denied> {
        self.resolve(value, |reach| {
            if reach.exec {
                Ok(())
            } else {
                Err(DenialReason::NotForCommands)
            }
        })
    }

    fn resolve(
        &self,
        value: &Value,
        judge: impl FnOnce(&Reach) -> Result<(), DenialReason>,
    ) -> Result<Hidden, Denied> {
        let (name, prefix) = match value {
            Value::Text(text) => return Ok(Hidden(text.clone())),
            Value::Secret { name, prefix } => (name, prefix),
        };
        let denied = |why| Denied {
            name: name.clone(),
            why,
        };
        let secret = self
            .by_name
            .get(name)
            .ok_or_else(|| denied(DenialReason::Absent))?;
        judge(&secret.reach).map_err(denied)?;
        Ok(Hidden(format!("{prefix}{}", secret.value.reveal())))
    }
}

impl fmt::Display for Denied {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the secret {} ", self.name)?;
        match &self.why {
            DenialReason::Absent => {
                f.write_str("is not on this device; `si-agent secret set` stores it")
            }
            DenialReason::NotOnTheWeb => f.write_str("goes only to http and https URLs"),
            DenialReason::OtherHost(host, port) => {
                write!(
                    f,
                    "may not go to {host}:{port}; set it again with that --host to allow it"
                )
            }
            DenialReason::PlainHttp(host) => {
                write!(
                    f,
                    "may not go to {host} unencrypted; use https, or set it again with --http"
                )
            }
            DenialReason::NotForCommands => {
                f.write_str("is not for commands; set it again with --exec to allow it")
            }
        }
    }
}

impl std::error::Error for Denied {}

impl From<Denied> for Failure {
    fn from(denied: Denied) -> Failure {
        Failure::new(
            ErrorName::SecretDenied,
            format!("Nothing was sent: {denied}."),
        )
    }
}

#[cfg(test)]
impl Secrets {
    /// One secret named `key`, for these hosts.
    pub fn example(value: &str, hosts: &[&str]) -> Secrets {
        let hosts = hosts
            .iter()
            .map(|host| crate::rules::policy::AllowlistEntry::parse(host).unwrap());
        let secret = Secret {
            value: Hidden::new(value.into()),
            reach: Reach {
                hosts: hosts.collect(),
                ..Reach::default()
            },
        };
        Secrets::new([("key".to_owned(), secret)].into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_goes_to_its_hosts_and_in_the_clear_only_to_loopback() {
        let secrets = Secrets::example("t0ken", &["*.shop.example", "localhost:81"]);
        let value = Value::Secret {
            name: "key".into(),
            prefix: "Bearer ".into(),
        };
        let sent = |url: &str| secrets.for_url(&value, &url.parse().unwrap());
        for url in ["https://api.shop.example:8/", "http://localhost:81/"] {
            assert_eq!(sent(url).ok().unwrap().reveal(), "Bearer t0ken");
        }
        for url in [
            "http://api.shop.example/",
            "https://shop.example/",
            "http://localhost/",
            "about:blank",
        ] {
            let why = sent(url).err().unwrap().to_string();
            assert!(
                why.starts_with("the secret key") && !why.contains("t0ken"),
                "{why}"
            );
        }
        assert!(secrets.for_command(&value).is_err());
    }
}
