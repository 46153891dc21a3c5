//! Decides whether a device's commands need the sandbox, and says why.

use std::fmt;

use crate::home::{Home, Settings, secrets};
use crate::rules::policy::Access;

/// What a command outside the sandbox could get around. It prints as the start of a sentence.
pub enum SandboxNeed {
    Allowlist,
    /// The command is a model's.
    Model,
    /// The setting of this name.
    Setting(&'static str),
    /// The secret of this name is not for commands, which could read it in the home.
    Secret(String),
    /// The file of secrets cannot be read, and may hold such a one.
    UnknownSecrets(secrets::Error),
}

impl SandboxNeed {
    /// `None` if commands run outside the sandbox.
    pub fn of(home: &Home, settings: &Settings, access: &Access) -> Option<SandboxNeed> {
        if access.is_for_model() {
            return Some(SandboxNeed::Model);
        }
        if !access.is_full() {
            return Some(SandboxNeed::Allowlist);
        }
        if settings.writable.is_some() {
            return Some(SandboxNeed::Setting("writable"));
        }
        if settings
            .hidden
            .as_ref()
            .is_some_and(|list| !list.is_empty())
        {
            return Some(SandboxNeed::Setting("hidden"));
        }
        match secrets::first_not_for_commands(home) {
            Ok(name) => name.map(SandboxNeed::Secret),
            Err(error) => Some(SandboxNeed::UnknownSecrets(error)),
        }
    }
}

impl fmt::Display for SandboxNeed {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("commands run only in a sandbox ")?;
        match self {
            SandboxNeed::Allowlist => f.write_str("on an allowlist"),
            SandboxNeed::Model => f.write_str("when a model asks for them"),
            SandboxNeed::Setting(name) => write!(f, "with \"{name}\" in the settings"),
            SandboxNeed::Secret(name) => write!(
                f,
                "while the secret {name} is not for them (setting it again with --exec lifts that)"
            ),
            SandboxNeed::UnknownSecrets(why) => {
                write!(f, "while the secrets cannot be read ({why})")
            }
        }
    }
}
