//! Builds calls of the functions in the `.js` files beside this one, and reads their results.
//! Arguments travel as JSON, so a job's text can never become code. Sending a call is left to the
//! tab.

use std::marker::PhantomData;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use super::devtools::CallError;
use super::devtools::commands::{Evaluate, Evaluated, Exception};
use crate::base::text;

/// The text of a `.js` file.
#[derive(Clone, Copy)]
pub struct ScriptFile(&'static str);

/// The text of a file that calls the functions of `query.js`.
macro_rules! with_queries {
    ($file:literal) => {
        ScriptFile(concat!(include_str!("query.js"), include_str!($file)))
    };
}

pub const PAGE: ScriptFile = with_queries!("page.js");
pub const STEPS: ScriptFile = with_queries!("steps.js");
pub const SHOWN: ScriptFile = with_queries!("shown.js");
pub const GATHER: ScriptFile = ScriptFile(include_str!("gather.js"));
pub const NUXT2: ScriptFile = ScriptFile(include_str!("nuxt2.js"));

/// A call of a function that returns an `R`.
pub struct Script<R> {
    expression: String,
    returns: PhantomData<R>,
}

impl ScriptFile {
    /// Builds a call of `function`. `arguments` must be a tuple or an array.
    pub fn call<R>(self, function: &str, arguments: impl Serialize) -> Script<R> {
        let ScriptFile(source) = self;
        // A plain call passes through nothing that a page could replace, as `apply` would.
        let call = match argument_list(arguments) {
            Some(arguments) => format!("return {function}({arguments});"),
            None => format!("throw new Error('si-agent cannot pass its arguments to {function}');"),
        };
        Script {
            expression: format!("(() => {{\n{source}\n{call}\n}})()"),
            returns: PhantomData,
        }
    }
}

/// The items of a JSON array, without its brackets. `None` if `arguments` is not an array.
fn argument_list(arguments: impl Serialize) -> Option<String> {
    let array = serde_json::to_string(&arguments).ok()?;
    // The empty tuple is written as `null`.
    if array == "null" {
        return Some(String::new());
    }
    Some(array.strip_prefix('[')?.strip_suffix(']')?.to_owned())
}

impl<R: DeserializeOwned> Script<R> {
    /// The command that evaluates the call. It runs in the page's own world unless `context_id` is
    /// set.
    pub fn command(&self) -> Evaluate {
        Evaluate {
            expression: self.expression.clone(),
            return_by_value: true,
            await_promise: true,
            silent: true,
            context_id: None,
            timeout_ms: None,
        }
    }

    /// What the function returned, or what it threw.
    pub fn returned(&self, evaluated: Evaluated) -> Result<R, CallError> {
        returned(evaluated)
    }
}

/// For a caller that no longer has the [`Script`].
pub fn returned<R: DeserializeOwned>(evaluated: Evaluated) -> Result<R, CallError> {
    if let Some(exception) = evaluated.exception_details {
        let text = thrown_text(exception).unwrap_or("a script failed".into());
        let first_line = text.lines().next().unwrap_or_default();
        return Err(CallError::Thrown(text::excerpt(first_line)));
    }
    let value = evaluated.result.value;
    let json = value.as_deref().map_or("null", RawValue::get);
    serde_json::from_str(json).map_err(|_| CallError::Malformed)
}

fn thrown_text(exception: Exception) -> Option<String> {
    let thrown = exception.exception?;
    let text = thrown
        .value
        .and_then(|json| serde_json::from_str(json.get()).ok());
    text.or(thrown.description)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tuple_of_any_length_becomes_the_arguments() {
        assert_eq!(argument_list(()).unwrap(), "");
        assert_eq!(argument_list(("a\"", [1])).unwrap(), r#""a\"",[1]"#);
        assert_eq!(argument_list("not a list"), None);
    }
}
