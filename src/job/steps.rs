//! What a page in the browser does before it is read: clicks, typing and waits.

use super::{Notes, needs, value};
use crate::base::json_input::{Invalid, Node};
use crate::rules::secret::Value;

const MAX_STEPS: usize = 20;
const ACTIONS: [&str; 4] = ["click", "fill", "press", "waitFor"];

#[derive(Clone, Debug)]
pub enum PageStep {
    Click(Click),
    Fill { css: String, value: Value },
    Press(PressedKey),
    WaitFor { css: String },
}

#[derive(Clone, Debug)]
pub struct Click {
    pub css: String,
    pub is_optional: bool,
    /// How many clicks at most, if it goes on until the element is gone.
    pub repeat: Option<usize>,
}

#[derive(Clone, Copy, Debug)]
pub enum PressedKey {
    Enter,
    Tab,
    Escape,
}

impl PressedKey {
    const ALL: [PressedKey; 3] = [Self::Enter, Self::Tab, Self::Escape];

    pub fn name(self) -> &'static str {
        match self {
            Self::Enter => "Enter",
            Self::Tab => "Tab",
            Self::Escape => "Escape",
        }
    }
}

impl PageStep {
    /// Its field in a job file.
    pub fn action(&self) -> &'static str {
        match self {
            Self::Click(_) => "click",
            Self::Fill { .. } => "fill",
            Self::Press(_) => "press",
            Self::WaitFor { .. } => "waitFor",
        }
    }

    pub fn css(&self) -> Option<&str> {
        match self {
            Self::Click(Click { css, .. }) | Self::Fill { css, .. } | Self::WaitFor { css } => {
                Some(css)
            }
            Self::Press(_) => None,
        }
    }

    fn parse(node: &Node, max_repeats: u32, notes: &mut Notes) -> Result<PageStep, Invalid> {
        notes.needs(needs::STEPS);
        match action_of(node)? {
            "click" => {
                let step = notes.object(node, &["click", "optional", "repeat"])?;
                Ok(PageStep::Click(Click {
                    css: step.require("click")?.string()?,
                    is_optional: step.get("optional", Node::boolean)?.unwrap_or(false),
                    repeat: step.get("repeat", |node| node.whole_number_in(1..=max_repeats))?,
                }))
            }
            "fill" => {
                let step = notes.object(node, &["fill", "value"])?;
                Ok(PageStep::Fill {
                    css: step.require("fill")?.string()?,
                    value: value::parse(step.require("value")?, notes)?,
                })
            }
            "press" => {
                let step = notes.object(node, &["press"])?;
                let key = step
                    .require("press")?
                    .choice(&PressedKey::ALL, PressedKey::name)?;
                Ok(PageStep::Press(key))
            }
            _ => {
                let step = notes.object(node, &["waitFor"])?;
                let css = step.require("waitFor")?.string()?;
                Ok(PageStep::WaitFor { css })
            }
        }
    }
}

pub(super) fn parse_all(
    node: &Node,
    max_repeats: u32,
    notes: &mut Notes,
) -> Result<Vec<PageStep>, Invalid> {
    node.list(MAX_STEPS, |node| PageStep::parse(node, max_repeats, notes))
}

fn action_of(node: &Node) -> Result<&'static str, Invalid> {
    let step = node.object(&ACTIONS)?;
    let is_given = |action: &&str| step.given(action).is_some();
    let given: Vec<_> = ACTIONS.into_iter().filter(is_given).collect();
    if let [action] = given[..] {
        return Ok(action);
    }
    let rule = format!("must have exactly one of {}", ACTIONS.join(", "));
    Err(node.invalid(rule))
}
