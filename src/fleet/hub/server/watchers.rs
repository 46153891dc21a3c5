//! Calls that wait for a job to end. Its end wakes those that wait for it, and no others.

use crate::base::cancel::lock;
use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::time::Duration;

/// A job's id, and a number that tells the calls for it apart.
type Key = (String, u64);

#[derive(Default)]
pub struct Watchers {
    last_number: AtomicU64,
    senders: Mutex<BTreeMap<Key, SyncSender<()>>>,
}

pub struct Watcher<'a> {
    watchers: &'a Watchers,
    key: Key,
    ends: Receiver<()>,
}

impl Watchers {
    pub fn watch(&self, id: &str) -> Watcher<'_> {
        let (sender, ends) = mpsc::sync_channel(1);
        let key = (id.to_owned(), self.last_number.fetch_add(1, Relaxed));
        lock(&self.senders).insert(key.clone(), sender);
        Watcher {
            watchers: self,
            key,
            ends,
        }
    }

    pub fn announce_end(&self, id: String) {
        for (_, sender) in lock(&self.senders).range((id.clone(), 0)..=(id, u64::MAX)) {
            // If it is full, the call is being woken already.
            let _ = sender.try_send(());
        }
    }
}

impl Watcher<'_> {
    /// Returns when the job's end is announced, or else after `time`.
    pub fn wait(&self, time: Duration) {
        let _ = self.ends.recv_timeout(time);
    }
}

impl Drop for Watcher<'_> {
    fn drop(&mut self) {
        lock(&self.watchers.senders).remove(&self.key);
    }
}
