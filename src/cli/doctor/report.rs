//! What `doctor` found, as text and as JSON.

use std::fmt::Display;

use serde::{Serialize, Serializer};
use serde_json::json;

use crate::base::text::printable;

#[derive(Default)]
pub struct Findings(Vec<(&'static str, Finding)>);

pub struct Finding {
    pub is_ok: bool,
    /// Whether the device's jobs depend on it.
    is_needed: bool,
    /// What was found, and then what to do or to know.
    lines: Vec<String>,
}

impl Finding {
    pub fn good(found: impl Display) -> Finding {
        Finding {
            is_ok: true,
            is_needed: true,
            lines: vec![found.to_string()],
        }
    }

    pub fn bad(found: impl Display) -> Finding {
        Finding {
            is_ok: false,
            ..Finding::good(found)
        }
    }

    pub fn note(&mut self, note: impl Display) {
        self.lines.push(note.to_string());
    }

    /// Adds a fault to what was found.
    pub fn fail(&mut self, fault: impl Display) {
        self.is_ok = false;
        self.note(fault);
    }

    /// Turns a failure into a warning, and adds `reason` to it.
    pub fn downgrade(&mut self, reason: &str) {
        self.is_needed = false;
        if !self.is_ok {
            self.note(reason);
        }
    }
}

impl Findings {
    pub fn add(&mut self, name: &'static str, finding: Finding) {
        self.0.push((name, finding));
    }

    pub fn has_failure(&self) -> bool {
        let mut findings = self.0.iter();
        findings.any(|(_, finding)| finding.is_needed && !finding.is_ok)
    }

    pub fn to_text(&self) -> String {
        let next_line = format!("\n{:19}", "");
        let mut text = String::new();
        for (name, finding) in &self.0 {
            let state = match (finding.is_ok, finding.is_needed) {
                (true, _) => "ok",
                (false, true) => "FAIL",
                (false, false) => "warn",
            };
            let lines: Vec<_> = finding.lines.iter().map(|line| printable(line)).collect();
            text += &format!("{state:4}  {name:11}  {}\n", lines.join(&next_line));
        }
        text
    }
}

impl Serialize for Findings {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(name, finding)| {
            let detail = finding.lines.join("\n");
            (name, json!({"ok": finding.is_ok, "detail": detail}))
        }))
    }
}
