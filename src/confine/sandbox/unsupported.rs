//! Stands in for the sandbox on Windows, which has none. The self-check always fails, so a command
//! that needs a sandbox never runs there.

use std::path::Path;

use super::{SandboxScope, SelfCheck};
use crate::home::Settings;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {}

impl Mode {
    pub fn name(self) -> &'static str {
        match self {}
    }

    pub fn cure(self) -> &'static str {
        match self {}
    }
}

pub fn describe(mode: Mode, _home: &Path, _settings: &Settings) -> Vec<String> {
    match mode {}
}

pub fn check(_home: &Path, _scope: SandboxScope) -> SelfCheck {
    SelfCheck {
        mode: None,
        works_with_free_writes: false,
        failures: Vec::new(),
    }
}
