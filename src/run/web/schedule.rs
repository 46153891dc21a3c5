//! Which lane of requests a free thread takes next. Pure: times are durations since the job began.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap, VecDeque};
use std::hash::Hash;
use std::time::Duration;

/// A lane keeps its order, and is worked by one thread at a time. Requests with equal keys share
/// one.
#[derive(Default)]
pub struct Schedule<K> {
    by_key: HashMap<K, usize>,
    lanes: Vec<VecDeque<usize>>,
    /// The longest lane first: its waits are what the job ends up waiting for.
    ready: BinaryHeap<(usize, Reverse<usize>)>,
    parked: BinaryHeap<Reverse<(Duration, usize)>>,
    lanes_in_use: usize,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Next {
    /// The lane is the caller's until it calls `finish` or `park`.
    Take {
        lane: usize,
        number: usize,
    },
    Wait(Duration),
}

impl<K: Hash + Eq> Schedule<K> {
    pub fn add(&mut self, requests: impl Iterator<Item = (K, usize)>) {
        self.add_with(requests, VecDeque::push_back);
    }

    /// These go before all that wait in their lanes. A lane's first request may have begun, and stays first.
    pub fn add_first(&mut self, requests: impl DoubleEndedIterator<Item = (K, usize)>) {
        self.add_with(requests.rev(), |lane, number| {
            lane.insert(lane.len().min(1), number)
        });
    }

    fn add_with(
        &mut self,
        requests: impl Iterator<Item = (K, usize)>,
        put: fn(&mut VecDeque<usize>, usize),
    ) {
        let mut were_empty = Vec::new();
        for (key, number) in requests {
            let lane = *self.by_key.entry(key).or_insert(self.lanes.len());
            if lane == self.lanes.len() {
                self.lanes.push(VecDeque::new());
            }
            if self.lanes[lane].is_empty() {
                were_empty.push(lane);
            }
            put(&mut self.lanes[lane], number);
        }
        self.lanes_in_use += were_empty.len();
        for lane in were_empty {
            self.offer(lane);
        }
    }

    /// The lanes that have a request.
    pub fn lanes_in_use(&self) -> usize {
        self.lanes_in_use
    }

    pub fn is_finished(&self) -> bool {
        self.lanes_in_use == 0
    }

    pub fn next(&mut self, now: Duration) -> Next {
        let mut wait = Duration::MAX;
        while let Some(&Reverse((until, lane))) = self.parked.peek() {
            if until > now {
                wait = until - now;
                break;
            }
            self.parked.pop();
            self.offer(lane);
        }
        match self.ready.pop() {
            Some((_, Reverse(lane))) => Next::Take {
                lane,
                number: self.lanes[lane][0],
            },
            None => Next::Wait(wait),
        }
    }

    /// The lane's first request has its result.
    pub fn finish(&mut self, lane: usize) {
        self.lanes[lane].pop_front();
        if self.lanes[lane].is_empty() {
            self.lanes_in_use -= 1;
        } else {
            self.offer(lane);
        }
    }

    /// The lane's first request cannot go on before `until`.
    pub fn park(&mut self, lane: usize, until: Duration) {
        self.parked.push(Reverse((until, lane)));
    }

    fn offer(&mut self, lane: usize) {
        self.ready.push((self.lanes[lane].len(), Reverse(lane)));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Plays a batch in made-up milliseconds, checking order, pace and idleness at every step. Gives its length.
    fn play(sites: &[usize], threads: usize, pace: u64, mut latency: impl FnMut() -> u64) -> u64 {
        let mut schedule = Schedule::default();
        schedule.add(sites.iter().copied().zip(0..));
        let (mut in_flight, mut free_at) = (Vec::<(u64, usize, usize)>::new(), HashMap::new());
        let (mut now, mut started) = (0, vec![false; sites.len()]);
        loop {
            let mut wake = u64::MAX;
            while in_flight.len() < threads {
                let is_free = |site| free_at.get(&site).is_none_or(|&at| at <= now);
                match schedule.next(Duration::from_millis(now)) {
                    Next::Take {
                        lane,
                        number: index,
                    } if is_free(sites[index]) => {
                        assert!(
                            !started[index]
                                && (0..index).all(|i| started[i] || sites[i] != sites[index]),
                            "order"
                        );
                        started[index] = true;
                        free_at.insert(sites[index], u64::MAX);
                        in_flight.push((now + latency(), lane, sites[index]));
                    }
                    Next::Take {
                        lane,
                        number: index,
                    } => schedule.park(lane, Duration::from_millis(free_at[&sites[index]])),
                    Next::Wait(_) if schedule.is_finished() => {
                        assert!(in_flight.is_empty() && !started.contains(&false));
                        return now;
                    }
                    Next::Wait(time) => {
                        assert!(
                            (0..sites.len()).all(|i| started[i] || !is_free(sites[i])),
                            "idle while a site is ready"
                        );
                        wake = now.saturating_add(time.as_millis().try_into().unwrap_or(u64::MAX));
                        break;
                    }
                }
            }
            now = in_flight.iter().map(|flight| flight.0).fold(wake, u64::min);
            for (_, lane, site) in in_flight.extract_if(.., |flight| flight.0 == now) {
                free_at.insert(site, now + pace);
                schedule.finish(lane);
            }
        }
    }

    #[test]
    fn every_request_runs_once_in_its_sites_order_and_no_thread_idles() {
        let mut random = fastrand::Rng::with_seed(32);
        for _ in 0..300 {
            let sites: Vec<_> = (0..random.usize(0..40))
                .map(|_| random.usize(..6))
                .collect();
            play(&sites, random.usize(1..5), random.u64(1..50), || {
                random.u64(1..30)
            });
        }
    }

    #[test]
    fn requests_grouped_by_site_take_no_longer_than_they_must() {
        let sites: Vec<_> = (0..400).map(|index| index / 10).collect();
        assert_eq!(play(&sites, 8, 250, || 100), 400 * 100 / 8);
    }
}
