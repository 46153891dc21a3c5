//! A fair semaphore that lets only a few polls use the store at once, so that thousands of them do
//! not crowd out users and uploads.

use super::reply::{Answer, Rejection};
use crate::base::cancel::lock;
use std::collections::VecDeque;
use std::sync::Mutex;
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::time::Duration;

/// This is fewer than the pool's connections to a database, so some stay free for others.
const AT_ONCE: usize = 5;
const TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Semaphore(Mutex<WaitQueue>);

/// A permit that is released goes straight to the poll that has waited longest. If newcomers could
/// take it, some polls would starve on a busy hub.
#[derive(Default)]
struct WaitQueue {
    taken: usize,
    waiting: VecDeque<SyncSender<()>>,
}

/// It is released when it is dropped. Its holder must not wait for a client.
pub struct Permit<'a>(&'a Semaphore);

impl Semaphore {
    pub fn take(&self) -> Answer<Permit<'_>> {
        let message = "the hub's store is too busy for more polls; try again shortly";
        self.wait(self.join(), TIMEOUT)
            .ok_or_else(|| Rejection::new(503, message))
    }

    /// Joins the queue. The receiver gets a message when a permit is free.
    fn join(&self) -> Receiver<()> {
        let (sender, place) = mpsc::sync_channel(1);
        let mut line = lock(&self.0);
        line.waiting.push_back(sender);
        line.advance();
        place
    }

    fn wait(&self, place: Receiver<()>, timeout: Duration) -> Option<Permit<'_>> {
        if place.recv_timeout(timeout).is_ok() {
            return Some(Permit(self));
        }
        // Under the lock, no permit can arrive between the last check and leaving the queue.
        let line = lock(&self.0);
        let has_come = place.try_recv().is_ok();
        drop(place);
        drop(line);
        has_come.then(|| Permit(self))
    }
}

impl WaitQueue {
    fn advance(&mut self) {
        while self.taken < AT_ONCE
            && let Some(next) = self.waiting.pop_front()
        {
            if next.try_send(()).is_ok() {
                self.taken += 1;
            }
        }
    }
}

impl Drop for Permit<'_> {
    fn drop(&mut self) {
        let mut line = lock(&self.0.0);
        line.taken -= 1;
        line.advance();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_turn_goes_to_the_poll_that_has_waited_longest_and_is_still_there() {
        let semaphore = Semaphore::default();
        let look = |place| semaphore.wait(place, Duration::ZERO);
        let mut held: Vec<_> = std::iter::from_fn(|| look(semaphore.join())).collect();
        assert_eq!(held.len(), AT_ONCE);
        let [leaving, first, second] = [(); 3].map(|()| semaphore.join());
        assert!(look(leaving).is_none());
        held.pop();
        assert!(look(semaphore.join()).is_none());
        assert!(look(second).is_none());
        assert!(look(first).is_some());
    }
}
