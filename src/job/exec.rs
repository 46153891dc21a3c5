//! The input of an `exec` job.

use super::{Notes, clamped_ms, needs, value};
use crate::base::json_input::{Invalid, Node};
use crate::rules::secret::Value;
use std::path::PathBuf;
use std::time::Duration;

#[derive(Clone, Debug)]
pub struct Exec {
    pub command: String,
    pub cwd: Option<PathBuf>,
    pub timeout: Duration,
    pub env: Vec<(String, Value)>,
    /// The result also has the end of an output that was cut. No job file can ask for that.
    pub keeps_ends: bool,
}

impl Exec {
    pub(super) fn parse(node: &Node, notes: &mut Notes) -> Result<Exec, Invalid> {
        let input = notes.object(node, &["command", "cwd", "timeoutMs", "env"])?;
        let env = input.get("env", |node| variables(node, notes))?;
        Ok(Exec {
            command: argument(input.require("command")?)?,
            cwd: input
                .get("cwd", argument)?
                .filter(|cwd| !cwd.is_empty())
                .map(PathBuf::from),
            timeout: clamped_ms(&input, "timeoutMs", 300_000, 1..=1_800_000, notes)?,
            env: env.unwrap_or_default(),
            keeps_ends: false,
        })
    }
}

fn variables(node: &Node, notes: &mut Notes) -> Result<Vec<(String, Value)>, Invalid> {
    let mut variables = Vec::new();
    for (name, node) in node.entries()? {
        if name.is_empty() || name.contains(['=', '\0']) {
            return Err(node.invalid("a variable's name cannot be empty, or hold = or NUL"));
        }
        let value = value::parse(&node, notes)?;
        let (Value::Text(text) | Value::Secret { prefix: text, .. }) = &value;
        refuse_nul(text, &node)?;
        notes.needs(needs::ENV);
        variables.push((name, value));
    }
    Ok(variables)
}

fn argument(node: &Node) -> Result<String, Invalid> {
    let text = node.string()?;
    refuse_nul(&text, node)?;
    Ok(text)
}

fn refuse_nul(text: &str, node: &Node) -> Result<(), Invalid> {
    if text.contains('\0') {
        return Err(node.invalid("cannot hold a NUL character"));
    }
    Ok(())
}
