//! Keeps the latest answers in memory, so that a call can go on at an offset without a new request.

use super::answer::Answer;
use crate::base::MB;
use crate::base::cancel::lock;
use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

const MAX_ANSWERS: usize = 64;
/// The newest answer is kept whatever its size.
const MAX_BYTES: usize = 32 * MB;

/// Each under a digest of its call, with the one used last at the back.
#[derive(Default)]
pub struct KeptAnswers(Mutex<VecDeque<(String, Arc<Answer>)>>);

impl KeptAnswers {
    pub fn get(&self, key: &str) -> Option<Arc<Answer>> {
        let mut kept = lock(&self.0);
        let at = kept.iter().position(|(its_key, _)| its_key == key)?;
        let entry = kept.remove(at)?;
        let answer = entry.1.clone();
        kept.push_back(entry);
        Some(answer)
    }

    pub fn keep(&self, key: String, answer: Arc<Answer>) {
        let mut kept = lock(&self.0);
        kept.retain(|(its_key, _)| *its_key != key);
        kept.push_back((key, answer));
        let mut bytes: usize = kept.iter().map(|(_, answer)| answer.content.len()).sum();
        while (kept.len() > MAX_ANSWERS || (bytes > MAX_BYTES && kept.len() > 1))
            && let Some((_, oldest)) = kept.pop_front()
        {
            bytes -= oldest.content.len();
        }
    }
}
