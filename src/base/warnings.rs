//! What a running job has to say that may be meant, and so is no gap.

use crate::base::cancel::lock;
use std::fmt::Display;
use std::sync::{Arc, Mutex};

/// A crawl can have the same trouble on a million pages. After so many warnings, only the first of each
/// further kind is told.
const MAX_OF_ANY_KIND: usize = 20;
const MAX_CHARS: usize = 500;

/// How the warning begins that a job's own `maxPages` has left pages over. A stored job has no other
/// record of that, so these words never change.
pub const LEFT_OVER: &str = "pages are left over";
/// How the warning begins that a site has no sitemap where one was looked for. These never change either.
pub const NO_SITEMAP: &str = "robots.txt names no sitemap";

/// The warnings of this process that wait until `--changes` knows which of them are new.
static HELD: Mutex<Option<Vec<String>>> = Mutex::new(None);

/// A few words that all the warnings with one cause share. They are never shown.
pub type WarningKind = &'static str;

/// The warnings of one job, shared by its threads.
#[derive(Clone, Debug, Default)]
pub struct Warnings(Arc<Mutex<Kept>>);

#[derive(Debug, Default)]
struct Kept {
    texts: Vec<String>,
    kinds: Vec<WarningKind>,
}

impl Warnings {
    /// Logs a warning and keeps it for the job's summary. One that is past the limit shows only at the
    /// debug level.
    pub fn add(&self, kind: WarningKind, warning: impl AsRef<str>) {
        let warning: String = warning.as_ref().chars().take(MAX_CHARS).collect();
        let mut kept = lock(&self.0);
        let is_new_kind = !kept.kinds.contains(&kind);
        if is_new_kind {
            kept.kinds.push(kind);
        }
        let has_room = is_new_kind || kept.texts.len() < MAX_OF_ANY_KIND;
        if !has_room || kept.texts.contains(&warning) {
            log::debug!("{warning}");
            return;
        }
        log::warn!("{warning}");
        kept.texts.push(warning);
    }

    /// Takes up a warning that an earlier run of the job has logged already.
    pub fn restore(&self, warning: String) {
        lock(&self.0).texts.push(warning);
    }

    pub fn kept(&self) -> Vec<String> {
        self.kept_after(0)
    }

    /// Those that came after the first `known`.
    pub fn kept_after(&self, known: usize) -> Vec<String> {
        lock(&self.0).texts.iter().skip(known).cloned().collect()
    }
}

pub fn has_left_over(warnings: &[String]) -> bool {
    warnings
        .iter()
        .any(|warning| warning.starts_with(LEFT_OVER))
}

/// From now until [`release`], the log gives its warnings to [`hold`].
pub fn begin_holding() {
    *lock(&HELD) = Some(Vec::new());
}

/// Says whether the warning is held, and so must not be shown now.
pub fn hold(warning: &dyn Display) -> bool {
    let mut held = lock(&HELD);
    held.as_mut()
        .map(|held| held.push(warning.to_string()))
        .is_some()
}

/// Logs those of the held warnings that are wanted, and returns them all.
pub fn release(is_wanted: impl Fn(&str) -> bool) -> Vec<String> {
    let held = lock(&HELD).take().unwrap_or_default();
    for warning in held.iter().filter(|warning| is_wanted(warning)) {
        log::warn!("{warning}");
    }
    held
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_of_one_kind_crowds_out_no_other() {
        let warnings = Warnings::default();
        for number in 0..100 {
            warnings.add("common", number.to_string());
        }
        warnings.add("rare", "first");
        warnings.add("rare", "second");
        assert_eq!(warnings.kept_after(MAX_OF_ANY_KIND - 1), ["19", "first"]);
    }
}
