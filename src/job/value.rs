//! Text in a job file that may stand for a secret.

use super::needs;
use super::notes::Notes;
use crate::base::json_input::{Invalid, Node};
use crate::rules::secret::Value;

pub const SECRET_NAME_RULE: &str = "a secret's name has 1 to 64 letters, digits, or any of . _ -";

pub(super) fn parse(node: &Node, notes: &mut Notes) -> Result<Value, Invalid> {
    if !node.is_object() {
        return node.string().map(Value::Text);
    }
    let reference = notes.object(node, &["secret", "prefix"])?;
    let written = reference.require("secret")?;
    let name = written.string()?.trim().to_owned();
    if !is_secret_name(&name) {
        return Err(written.invalid(SECRET_NAME_RULE));
    }
    notes.needs(needs::SECRETS);
    notes.needs_secret(&name);
    let prefix = reference.get("prefix", Node::string)?.unwrap_or_default();
    Ok(Value::Secret { name, prefix })
}

/// The members of an object, such as headers, in the order written.
pub(super) fn parse_all(node: &Node, notes: &mut Notes) -> Result<Vec<(String, Value)>, Invalid> {
    let mut values = Vec::new();
    for (name, node) in node.entries()? {
        values.push((name, parse(&node, notes)?));
    }
    Ok(values)
}

pub fn is_secret_name(name: &str) -> bool {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
    (1..=64).contains(&name.len()) && name.bytes().all(is_plain)
}
