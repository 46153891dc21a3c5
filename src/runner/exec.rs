//! Runs an `exec` job.

use super::{Context, Halt, Results};
use crate::home::Home;
use crate::job::exec::Exec;
use crate::policy::Access;

pub fn obstacle(_: &Home, _: &Access) -> Option<String> {
    Some("this build cannot run commands yet".into())
}

/// Puts the result as item 0. A canceled command puts what it has, then returns `Halt::Stopped`; at a shutdown it
/// puts nothing.
pub fn run(_: &Exec, context: &Context, _: &Results) -> Result<(), Halt> {
    Err(Halt::Failed(obstacle(&context.home, &context.access).unwrap_or_default()))
}
