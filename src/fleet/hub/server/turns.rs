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
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Turns(Mutex<Line>);

/// A permit that is released goes straight to the poll that has waited longest. If newcomers could
/// take it, some polls would starve on a busy hub.
#[derive(Default)]
struct Line {
    taken: usize,
    waiting: VecDeque<SyncSender<()>>,
}

/// It is released when it is dropped. Its holder must not wait for a client.
pub struct Turn<'a>(&'a Turns);

impl Turns {
    pub fn take(&self) -> Answer<Turn<'_>> {
        let message = "the hub's store is too busy for more polls; try again shortly";
        self.wait(self.join(), PATIENCE)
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

    fn wait(&self, place: Receiver<()>, patience: Duration) -> Option<Turn<'_>> {
        if place.recv_timeout(patience).is_ok() {
            return Some(Turn(self));
        }
        // Under the lock, no permit can arrive between the last check and leaving the queue.
        let line = lock(&self.0);
        let has_come = place.try_recv().is_ok();
        drop(place);
        drop(line);
        has_come.then(|| Turn(self))
    }
}

impl Line {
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

impl Drop for Turn<'_> {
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
        let turns = Turns::default();
        let look = |place| turns.wait(place, Duration::ZERO);
        let mut held: Vec<_> = std::iter::from_fn(|| look(turns.join())).collect();
        assert_eq!(held.len(), AT_ONCE);
        let [leaving, first, second] = [(); 3].map(|()| turns.join());
        assert!(look(leaving).is_none());
        held.pop();
        assert!(look(turns.join()).is_none());
        assert!(look(second).is_none());
        assert!(look(first).is_some());
    }
}
