//! What reading a job file learns besides the job: its harmless slips, and what it needs.

use super::NOT_IN_CORE_BUILD;
use super::needs::{self, Feature, Needs};
use crate::base::json_input::{Invalid, Node, Object};
use crate::read::HAS_HTML_PARSER;

/// One slip that is repeated in 2,000 items must not fill a screen.
const MAX_SHOWN: usize = 20;

#[derive(Default)]
pub struct Notes {
    shown: Vec<String>,
    not_shown: usize,
    needs: Needs,
}

impl Notes {
    pub fn warn(&mut self, Invalid(warning): Invalid) {
        let is_repeat = self.shown.iter().any(|shown| rule(shown) == rule(&warning));
        if is_repeat || self.shown.len() >= MAX_SHOWN {
            self.not_shown += 1;
        } else {
            self.shown.push(warning);
        }
    }

    /// For a warning that a job can have only once, and that no others may crowd out.
    pub fn warn_always(&mut self, Invalid(warning): Invalid) {
        self.shown.push(warning);
    }

    pub fn needs(&mut self, feature: Feature) {
        self.needs.features.insert(feature.to_owned());
    }

    /// Refuses `node` in the core build, which cannot run what it asks for.
    pub fn needs_html_parser(&mut self, node: &Node) -> Result<(), Invalid> {
        self.needs(needs::CRAWL);
        match HAS_HTML_PARSER {
            true => Ok(()),
            false => Err(node.invalid(NOT_IN_CORE_BUILD)),
        }
    }

    pub fn needs_secret(&mut self, name: &str) {
        self.needs.secrets.insert(name.to_owned());
    }

    /// Reads an object, and warns of its unknown fields.
    pub fn object<'a>(
        &mut self,
        node: &Node<'a>,
        known: &'static [&'static str],
    ) -> Result<Object<'a>, Invalid> {
        let object = node.object(known)?;
        for warning in object.unknown("unknown field, ignored") {
            self.warn(warning);
        }
        Ok(object)
    }

    pub fn finish(mut self) -> (Needs, Vec<String>) {
        if self.not_shown > 0 {
            self.shown
                .push(format!("and {} more such warnings", self.not_shown));
        }
        (self.needs, self.shown)
    }
}

/// A warning without the list indexes at the start of its path.
fn rule(warning: &str) -> &str {
    warning.rsplit(']').next().unwrap_or_default()
}
