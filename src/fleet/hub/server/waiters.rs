//! Polls that wait for a job. A new job wakes one poll that could take it, not all of them.

use crate::base::cancel::lock;
use crate::fleet::hub::claims::Seeker;
use crate::fleet::hub::store::Notice;
use crate::fleet::queue::Record;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::sync::{Arc, Mutex};
use std::time::Instant;

#[derive(Default)]
pub struct Waiters(Mutex<Room>);

#[derive(Default)]
struct Room {
    last_ticket: u64,
    by_ticket: BTreeMap<u64, Waiting>,
    /// Each device's name with its tickets, for the jobs that are meant for one.
    by_device: BTreeSet<(String, u64)>,
}

struct Waiting {
    seeker: Arc<Seeker>,
    sender: SyncSender<Notice>,
}

pub struct Waiter<'a> {
    waiters: &'a Waiters,
    ticket: u64,
    notices: Receiver<Notice>,
}

/// The notice that woke a poll. If it is dropped without being settled, it goes to the next poll
/// that waits.
pub struct Wake<'a> {
    waiters: &'a Waiters,
    notice: Option<Notice>,
}

impl Room {
    fn longest_waiting_for(&self, notice: &Notice) -> Option<u64> {
        let fits = |ticket: &u64| self.by_ticket[ticket].seeker.can_run(&notice.demand);
        let Some(target) = &notice.target else {
            return self.by_ticket.keys().copied().find(fits);
        };
        let of_target = self
            .by_device
            .range((target.clone(), 0)..=(target.clone(), u64::MAX));
        of_target.map(|(_, ticket)| *ticket).find(fits)
    }

    fn remove(&mut self, ticket: u64) -> Option<Waiting> {
        let waiting = self.by_ticket.remove(&ticket)?;
        self.by_device
            .remove(&(waiting.seeker.device.name.clone(), ticket));
        Some(waiting)
    }
}

impl Waiters {
    pub fn join(&self, seeker: Arc<Seeker>) -> Waiter<'_> {
        let (sender, notices) = mpsc::sync_channel(1);
        let mut room = lock(&self.0);
        room.last_ticket += 1;
        let ticket = room.last_ticket;
        room.by_device.insert((seeker.device.name.clone(), ticket));
        room.by_ticket.insert(ticket, Waiting { seeker, sender });
        Waiter {
            waiters: self,
            ticket,
            notices,
        }
    }

    pub fn announce(&self, notice: Notice) {
        let mut room = lock(&self.0);
        let ticket = room.longest_waiting_for(&notice);
        if let Some(waiting) = ticket.and_then(|ticket| room.remove(ticket)) {
            // The poll is off the list now, so this is its only notice.
            let _ = waiting.sender.try_send(notice);
        }
    }
}

impl<'a> Waiter<'a> {
    pub fn wait(self, deadline: Instant) -> Option<Wake<'a>> {
        let time = deadline.checked_duration_since(Instant::now())?;
        Some(Wake {
            waiters: self.waiters,
            notice: Some(self.notices.recv_timeout(time).ok()?),
        })
    }
}

impl Drop for Waiter<'_> {
    fn drop(&mut self) {
        lock(&self.waiters.0).remove(self.ticket);
        if let Ok(unseen) = self.notices.try_recv() {
            self.waiters.announce(unseen);
        }
    }
}

impl Wake<'_> {
    /// Is called after the poll has tried to claim. The notice is passed on if the poll took some
    /// other job, or may no longer take this one.
    pub fn settle(mut self, seeker: &Seeker, claimed: Option<&Record>) {
        self.notice.take_if(|notice| match claimed {
            Some(record) => record.id == notice.id,
            // It may have been paused while it waited.
            None => seeker.can_run(&notice.demand),
        });
    }
}

impl Drop for Wake<'_> {
    fn drop(&mut self) {
        if let Some(notice) = self.notice.take() {
            self.waiters.announce(notice);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fleet::hub::account::{Account, Grant, Role};
    use crate::fleet::protocol::Poll;
    use crate::fleet::queue::Demand;
    use crate::job::Kind;
    use crate::rules::policy::Capability::{self, Exec, Http};

    fn seeker(name: &str, capability: Capability) -> Arc<Seeker> {
        let (device, _) = Account::new(name, Role::Device(Grant::default()), 0).unwrap();
        let mut poll = Poll::default();
        poll.report.capabilities.push(capability);
        Arc::new(Seeker::new(&device, &poll))
    }

    #[test]
    fn a_notice_goes_to_one_fitting_poll_and_on_if_that_one_leaves() {
        let waiters = Waiters::default();
        let polls = [
            ("a", Exec),
            ("b", Http),
            ("a", Http),
            ("a", Http),
            ("a", Http),
        ];
        let [other_kind, other_device, leaving, next, last] =
            polls.map(|(name, capability)| waiters.join(seeker(name, capability)));
        waiters.announce(Notice {
            id: "1".into(),
            demand: Demand::plain(Kind::Http),
            target: Some("a".into()),
        });
        drop(leaving);
        let stayed = [&other_kind, &other_device, &next, &last];
        let woken = stayed.map(|waiter| waiter.notices.try_recv().is_ok());
        assert_eq!(woken, [false, false, true, false]);
    }
}
