//! Takes the place of `watch` in the core build, which has neither crawls nor rows.

use super::Result;
use super::destination::News;
use crate::base::gaps::Gap;
use crate::base::json_input::Invalid;
use crate::home::Home;
use crate::job::{Job, NOT_IN_CORE_BUILD};
use std::fs::File;
use std::path::Path;

/// There is no value of this type.
pub enum Watch {}

impl Watch {
    pub fn open(_: &Path, _: Vec<String>, _: &Job, _: &Home) -> Result<Watch> {
        Err(Invalid(format!("--changes: {NOT_IN_CORE_BUILD}")).into())
    }

    pub(super) fn items(&mut self) -> &mut File {
        match *self {}
    }

    pub(super) fn compare(
        self,
        _: &[Gap],
        _: bool,
        _: &[String],
        _: Option<&Path>,
    ) -> Result<News> {
        match self {}
    }
}
