//! When a crawl loads a page in the browser, and what it does there.

use super::browser::Css;
use super::needs;
use super::notes::Notes;
use super::steps::{self, PageStep};
use crate::base::json_input::{Invalid, Node, Object};

/// A click that adds rows renews its page's time, so a crawl can use far more than a batch.
pub const MAX_REPEATS: u32 = 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RenderMode {
    /// The pages that show next to nothing without their scripts.
    Auto,
    /// Every HTML page.
    Always,
    Never,
}

#[derive(Clone, Debug)]
pub struct Rendering {
    pub mode: RenderMode,
    pub wait_for_selector: Option<String>,
    pub steps: Vec<PageStep>,
    pub scroll: bool,
}

impl Rendering {
    pub(super) fn parse(input: &Object, notes: &mut Notes) -> Result<Rendering, Invalid> {
        let wait_for_selector = input.get("waitForSelector", Node::string)?;
        let steps = input.get("steps", |node| steps::parse_all(node, MAX_REPEATS, notes))?;
        let steps = steps.unwrap_or_default();
        let scroll = input.get("scroll", Node::boolean)?.unwrap_or(false);
        let acts = wait_for_selector.is_some() || !steps.is_empty() || scroll;
        let mode = match input.get("render", mode)? {
            Some(RenderMode::Never) if acts => {
                let rule = "cannot be false beside waitForSelector, steps or scroll, which need the browser";
                return Err(input.require("render")?.invalid(rule));
            }
            _ if acts => RenderMode::Always,
            written => written.unwrap_or(RenderMode::Auto),
        };
        if mode == RenderMode::Always {
            notes.needs(needs::RENDER);
        }
        Ok(Rendering {
            mode,
            wait_for_selector,
            steps,
            scroll,
        })
    }

    pub fn selectors(&self) -> Vec<Css<'_>> {
        let awaited = self.wait_for_selector.iter();
        let awaited = awaited.map(|css| Css::at("input.waitForSelector", css));
        awaited.chain(Css::of_steps("input", &self.steps)).collect()
    }
}

fn mode(node: &Node) -> Result<RenderMode, Invalid> {
    match (node.boolean(), node.string()) {
        (Ok(true), _) => Ok(RenderMode::Always),
        (Ok(false), _) => Ok(RenderMode::Never),
        (_, Ok(text)) if text.trim().eq_ignore_ascii_case("auto") => Ok(RenderMode::Auto),
        _ => Err(node.invalid("must be true, false or \"auto\"")),
    }
}
