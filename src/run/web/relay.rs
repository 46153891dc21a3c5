//! Lets a large body keep two cores busy: one thread reads and decodes it, and a second escapes it.

use crate::base::cancel::lock;
use crate::net::budget;
use std::mem;
use std::sync::Mutex;
use std::sync::mpsc::{Receiver, SyncSender, channel, sync_channel};
use std::thread::{self, Scope};

/// A body with no more pieces than this is not worth a thread.
const PIECES_ALONE: usize = 3;

/// `take` gets each piece that `work` gives, in order, and has had them all when this returns. A
/// piece that is given is left empty.
pub fn relay<T>(
    take: impl FnMut(&str) + Send,
    work: impl FnOnce(&mut dyn FnMut(&mut String)) -> T,
) -> T {
    let take = Mutex::new(take);
    thread::scope(|scope| {
        let mut helper = None;
        let mut given = 0;
        work(&mut |piece| {
            given += 1;
            if helper.is_none() && given > PIECES_ALONE {
                helper = Helper::start(scope, &take);
            }
            match &helper {
                Some(helper) => helper.hand_over(piece),
                None => lock(&take)(piece),
            }
            piece.clear();
        })
    })
}

/// The second thread, which ends when this is dropped.
struct Helper {
    pieces: SyncSender<String>,
    /// Their memory serves again.
    used_pieces: Receiver<String>,
}

impl Helper {
    /// Gives `None` if no core or no thread is to spare.
    fn start<'s>(
        scope: &'s Scope<'s, '_>,
        take: &'s Mutex<impl FnMut(&str) + Send>,
    ) -> Option<Helper> {
        let permit = budget::SECOND_THREADS.take()?;
        let (pieces, received) = sync_channel::<String>(1);
        let (give_back, used_pieces) = channel();
        let take_all = move || {
            for piece in received {
                lock(take)(&piece);
                let _ = give_back.send(piece);
            }
            drop(permit);
        };
        thread::Builder::new().spawn_scoped(scope, take_all).ok()?;
        Some(Helper {
            pieces,
            used_pieces,
        })
    }

    fn hand_over(&self, piece: &mut String) {
        let used = self.used_pieces.try_recv().unwrap_or_default();
        // This fails only after a panic of the thread, which the scope passes on.
        let _ = self.pieces.send(mem::replace(piece, used));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_pieces_arrive_whole_and_in_order_with_or_without_a_second_thread() {
        let numbers = |count| (0..count).map(|number| format!("{number},"));
        let relayed = |count| {
            let (mut piece, mut taken) = (String::new(), String::new());
            let give_all = |give: &mut dyn FnMut(&mut String)| {
                for number in numbers(count) {
                    piece.push_str(&number);
                    give(&mut piece);
                }
            };
            relay(|piece| taken.push_str(piece), give_all);
            assert_eq!(taken, numbers(count).collect::<String>());
        };
        (0..50).for_each(relayed);
        let _every_core: Vec<_> = std::iter::from_fn(|| budget::SECOND_THREADS.take()).collect();
        (0..50).for_each(relayed);
    }

    #[test]
    fn a_panic_on_either_thread_reaches_the_caller() {
        let give_many = |give: &mut dyn FnMut(&mut String)| {
            (0..9).for_each(|number| give(&mut number.to_string()));
        };
        let fail_late = |piece: &str| assert_ne!(piece, "5", "a bug");
        assert!(crate::base::panics::catch(|| relay(fail_late, give_many)).is_err());

        let give_and_fail = |give: &mut dyn FnMut(&mut String)| {
            give_many(give);
            panic!("a bug")
        };
        assert!(crate::base::panics::catch(|| relay(|_| {}, give_and_fail)).is_err());
    }
}
