//! Polls that wait for a job. A new job wakes one poll that could take it, not all of them.

use crate::base::cancel::lock;
use crate::fleet::hub::claims::PollingDevice;
use crate::fleet::hub::store::ClaimableJob;
use crate::fleet::queue::Record;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::mpsc::{self, Receiver, SyncSender};
use std::sync::{Arc, Mutex};
use std::time::Instant;

#[derive(Default)]
pub struct Waiters(Mutex<WaitList>);

#[derive(Default)]
struct WaitList {
    last_ticket: u64,
    by_ticket: BTreeMap<u64, Waiting>,
    /// Each device's name with its tickets, for the jobs that are meant for one.
    by_device: BTreeSet<(String, u64)>,
}

struct Waiting {
    poller: Arc<PollingDevice>,
    sender: SyncSender<ClaimableJob>,
}

pub struct Waiter<'a> {
    waiters: &'a Waiters,
    ticket: u64,
    notices: Receiver<ClaimableJob>,
}

/// The notice that woke a poll. If it is dropped without being settled, it goes to the next poll
/// that waits.
pub struct Wakeup<'a> {
    waiters: &'a Waiters,
    notice: Option<ClaimableJob>,
}

impl WaitList {
    fn longest_waiting_for(&self, notice: &ClaimableJob) -> Option<u64> {
        let fits = |ticket: &u64| self.by_ticket[ticket].poller.can_run(&notice.demand);
        let Some(target) = &notice.target else {
            let mut fitting = self.by_ticket.keys().copied().filter(fits).peekable();
            let first = fitting.peek().copied();
            // A device that is refused all of the job's hosts would leave it to one that is not.
            let may_start =
                |ticket: &u64| self.by_ticket[ticket].poller.may_start_at(&notice.starts);
            return fitting.find(may_start).or(first);
        };
        let of_target = self
            .by_device
            .range((target.clone(), 0)..=(target.clone(), u64::MAX));
        of_target.map(|(_, ticket)| *ticket).find(fits)
    }

    fn remove(&mut self, ticket: u64) -> Option<Waiting> {
        let waiting = self.by_ticket.remove(&ticket)?;
        self.by_device
            .remove(&(waiting.poller.device.name.clone(), ticket));
        Some(waiting)
    }
}

impl Waiters {
    pub fn join(&self, poller: Arc<PollingDevice>) -> Waiter<'_> {
        let (sender, notices) = mpsc::sync_channel(1);
        let mut list = lock(&self.0);
        list.last_ticket += 1;
        let ticket = list.last_ticket;
        list.by_device.insert((poller.device.name.clone(), ticket));
        list.by_ticket.insert(ticket, Waiting { poller, sender });
        Waiter {
            waiters: self,
            ticket,
            notices,
        }
    }

    pub fn announce(&self, notice: ClaimableJob) {
        let mut list = lock(&self.0);
        let ticket = list.longest_waiting_for(&notice);
        if let Some(waiting) = ticket.and_then(|ticket| list.remove(ticket)) {
            // The poll is off the list now, so this is its only notice.
            let _ = waiting.sender.try_send(notice);
        }
    }
}

impl<'a> Waiter<'a> {
    pub fn wait(self, deadline: Instant) -> Option<Wakeup<'a>> {
        let time = deadline.checked_duration_since(Instant::now())?;
        Some(Wakeup {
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

impl Wakeup<'_> {
    /// Is called after the poll has tried to claim. The notice is passed on if the poll took some
    /// other job, or may no longer take this one.
    pub fn settle(mut self, poller: &PollingDevice, claimed: Option<&Record>) {
        self.notice.take_if(|notice| match claimed {
            Some(record) => record.id == notice.id,
            // It may have been paused while it waited.
            None => poller.can_run(&notice.demand),
        });
    }
}

impl Drop for Wakeup<'_> {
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
    use crate::fleet::queue::Requirements;
    use crate::job::Kind;
    use crate::rules::policy::Capability::{self, Exec, Http};

    fn poller(name: &str, capability: Capability) -> Arc<PollingDevice> {
        let (device, _) = Account::new(name, Role::Device(Grant::default()), 0).unwrap();
        let mut poll = Poll::default();
        poll.report.capabilities.push(capability);
        Arc::new(PollingDevice::new(&device, &poll))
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
            polls.map(|(name, capability)| waiters.join(poller(name, capability)));
        waiters.announce(ClaimableJob {
            id: "1".into(),
            demand: Requirements::plain(Kind::Http),
            target: Some("a".into()),
            starts: Vec::new(),
        });
        drop(leaving);
        let stayed = [&other_kind, &other_device, &next, &last];
        let woken = stayed.map(|waiter| waiter.notices.try_recv().is_ok());
        assert_eq!(woken, [false, false, true, false]);
    }
}
