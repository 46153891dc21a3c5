//! Takes the place of `html` in the core build, which has no HTML parser. That build refuses a job
//! that needs one when the job is read, so nothing here is reached.

use super::reading::Markup;
use super::{Document, Recipe};
use crate::base::ItemError;
use crate::base::cancel::Cancel;

/// There is no value of this type, so no recipe of the core build holds a selector.
#[derive(Clone, Debug)]
pub enum Selector {}

impl Selector {
    pub fn parse(_: &str) -> Result<Selector, &'static str> {
        Err("needs the full build")
    }

    pub fn as_str(&self) -> &str {
        match *self {}
    }
}

pub fn read_markup(_: &Recipe, _: &Document, _: &Cancel) -> Result<Markup, ItemError> {
    Ok(Markup::default())
}
