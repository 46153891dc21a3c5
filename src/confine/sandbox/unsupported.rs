//! Stands in for the sandbox on Windows, which has none. The self-check always fails, so a command
//! that needs a sandbox never runs there.

use std::path::Path;

use super::{SandboxScope, SelfCheck};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {}

impl Mode {
    pub fn name(self) -> &'static str {
        match self {}
    }

    pub fn cure(self) -> &'static str {
        match self {}
    }

    pub fn limits(self, _home: &Path) -> Vec<String> {
        match self {}
    }
}

pub fn check(_home: &Path, scope: SandboxScope) -> SelfCheck {
    SelfCheck {
        scope,
        mode: None,
        failures: Vec::new(),
    }
}
