//! Keeps a crawl's browser the only one on its device. A queue starts one browser batch at a time, but
//! cannot know which crawls will need a browser. So a crawl holds this lock alone for as long as its
//! browser lives, and batches share it.

use std::io;

use crate::base::Halt;
use crate::base::cancel::POLL;
use crate::home::files::Lock;
use crate::run::Context;

const FILE: &str = "browser.lock";
pub const WAITING: &str = "waiting for another job on this device to be done with the browser";

/// `None` while another job has a browser.
pub fn try_for_crawl(context: &Context) -> io::Result<Option<Lock>> {
    Lock::attempt(&context.home.path().join(FILE))
}

pub fn wait_for_batch(context: &Context) -> Result<Lock, Halt> {
    let mut has_told = false;
    loop {
        if let Some(lock) = try_for_batch(context)? {
            return Ok(lock);
        }
        if !has_told {
            log::info!("{WAITING}");
            has_told = true;
        }
        context.cancel.sleep(POLL)?;
    }
}

fn try_for_batch(context: &Context) -> io::Result<Option<Lock>> {
    Lock::attempt_shared(&context.home.path().join(FILE))
}
