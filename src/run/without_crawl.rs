//! Takes the place of `crawl` in the core build. That build refuses a crawl when its file is read, so
//! nothing here is reached.

use super::{Context, Results};
use crate::base::Halt;
use crate::job::NOT_IN_CORE_BUILD;
use crate::job::crawl::Crawl;

pub fn run(_: &Crawl, _: &Context, _: &Results) -> Result<(), Halt> {
    Err(Halt::Failed(NOT_IN_CORE_BUILD.into()))
}
