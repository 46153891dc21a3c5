//! `expect`: what a job must achieve to count as done. Judging a job by it is left to `results`.

use super::notes::Notes;
use crate::base::json_input::{Invalid, Node};

const MAX_LISTED: usize = 1000;

/// The default is what `--fail` asks for.
#[derive(Clone, Debug, Default)]
pub struct Expect {
    /// `None` is 200 to 399.
    pub statuses: Option<Vec<usize>>,
    pub max_errors: usize,
    /// Only a 0 that is written out allows a job without rows.
    pub min_rows: Option<usize>,
    /// `None` is 0 alone.
    pub codes: Option<Vec<i64>>,
}

impl Expect {
    pub(super) fn parse(node: &Node, notes: &mut Notes) -> Result<Expect, Invalid> {
        notes.needs(super::needs::EXPECT);
        let expect = notes.object(node, &["statuses", "maxErrors", "minRows", "codes"])?;
        let status = |node: &Node| node.whole_number_in(100..=999);
        let count = |node: &Node| node.whole_number_in(0..=u32::MAX);
        Ok(Expect {
            statuses: expect.get("statuses", |node| node.list(MAX_LISTED, status))?,
            max_errors: expect.get("maxErrors", count)?.unwrap_or(0),
            min_rows: expect.get("minRows", count)?,
            codes: expect.get("codes", |node| node.list(MAX_LISTED, exit_code))?,
        })
    }
}

/// Windows has negative ones.
fn exit_code(node: &Node) -> Result<i64, Invalid> {
    let code = node.number()?;
    if code.fract() != 0.0 {
        return Err(node.invalid("must be a whole number"));
    }
    Ok(code as i64)
}
