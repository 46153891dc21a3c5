//! The content of a site's pace file, and the decision whose turn it is. Pure; files and locks are
//! left to the parent module. All times are the machine's uptime.

use std::fmt;
use std::time::Duration;

/// A visit older than this no longer matters, since no visit and no wait lasts longer.
const FORGOTTEN_AFTER: Duration = Duration::from_secs(180);
/// How soon to ask again while it is another job's turn.
pub const BUSY_POLL: Duration = Duration::from_millis(20);
/// A job in the queue asks again at least this often.
const RENEW_POSITION_EVERY: Duration = Duration::from_secs(1);
/// A job that has not asked for so long is dropped from the queue.
const POSITION_EXPIRES_AFTER: Duration = Duration::from_millis(2500);
const MAX_QUEUE: usize = 64;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Record {
    pub last: Option<LastVisit>,
    /// The waiting jobs in order of arrival, each as its ticket and the time when it last asked.
    /// Without a queue, a job with a long delay would never get a turn beside one with a short
    /// delay.
    queue: Vec<(u64, Duration)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LastVisit {
    /// A visit began at this time, and has not ended.
    Began(Duration),
    /// When the visit ended, and how long the site then asked to be left alone.
    Ended(Duration, Duration),
    /// The file has been unlinked.
    Swept,
}

impl Record {
    pub fn of(last: LastVisit) -> Record {
        Record {
            last: Some(last),
            queue: Vec::new(),
        }
    }

    /// Begins a visit, or fails with the time to wait. Only a caller with a `ticket` joins the
    /// queue.
    pub fn try_begin(
        &mut self,
        ticket: Option<u64>,
        delay: Duration,
        now: Duration,
    ) -> Result<(), Duration> {
        if matches!(self.last, Some(LastVisit::Began(_))) && self.is_recent(now) {
            // The lock was free, so that process died during its visit. We cannot know when, and
            // count the wait from now.
            self.last = Some(LastVisit::Ended(now, Duration::ZERO));
        }
        self.queue.retain(|&(holder, asked)| {
            Some(holder) == ticket || since(asked, now) < POSITION_EXPIRES_AFTER
        });
        let wait = match self.last {
            Some(LastVisit::Swept) => return Err(BUSY_POLL),
            Some(LastVisit::Ended(at, hold)) => delay
                .max(hold.min(FORGOTTEN_AFTER))
                .saturating_sub(since(at, now)),
            Some(LastVisit::Began(_)) | None => Duration::ZERO,
        };
        let is_first = self
            .queue
            .first()
            .is_none_or(|&(holder, _)| Some(holder) == ticket);
        if is_first && wait.is_zero() {
            self.queue.retain(|&(holder, _)| Some(holder) != ticket);
            self.last = Some(LastVisit::Began(now));
            return Ok(());
        }
        let wait = if is_first { wait } else { wait.max(BUSY_POLL) };
        let Some(ticket) = ticket else {
            return Err(wait);
        };
        match self.queue.iter().position(|&(holder, _)| holder == ticket) {
            Some(at) => self.queue[at].1 = now,
            None if self.queue.len() < MAX_QUEUE => self.queue.push((ticket, now)),
            None => {}
        }
        Err(wait.min(RENEW_POSITION_EVERY))
    }

    /// Ends the visit. The queued jobs could not renew their positions while the file was locked,
    /// so that time does not count against them.
    pub fn end(&mut self, hold: Duration, now: Duration) {
        if let Some(LastVisit::Began(began)) = self.last {
            for (_, asked) in &mut self.queue {
                *asked = now.min(*asked + since(began, now));
            }
        }
        self.last = Some(LastVisit::Ended(now, hold));
    }

    pub fn is_recent(&self, now: Duration) -> bool {
        matches!(self.last, Some(LastVisit::Began(at) | LastVisit::Ended(at, _)) if since(at, now) < FORGOTTEN_AFTER)
    }

    /// Reads the line that `Display` writes. A damaged file counts as no visit: these files are not
    /// synced, so a power cut may leave one.
    pub fn parse(text: &str) -> Record {
        let mut words = text.lines().next().unwrap_or_default().split_whitespace();
        let kind = words.next();
        let mut numbers = words.map_while(|word| word.parse::<u64>().ok());
        let last = LastVisit::parse(kind, &mut numbers);
        let mut queue = Vec::new();
        while let (Some(ticket), Some(asked)) = (numbers.next(), numbers.next()) {
            queue.push((ticket, Duration::from_micros(asked)));
        }
        Record { last, queue }
    }
}

impl LastVisit {
    /// Takes as many of `numbers` as this `kind` of visit has.
    fn parse(kind: Option<&str>, numbers: impl Iterator<Item = u64>) -> Option<LastVisit> {
        let mut times = numbers.map(Duration::from_micros);
        match kind? {
            "began" => Some(LastVisit::Began(times.next()?)),
            "ended" => Some(LastVisit::Ended(times.next()?, times.next()?)),
            "swept" => Some(LastVisit::Swept),
            _ => None,
        }
    }
}

impl fmt::Display for Record {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.last {
            Some(LastVisit::Began(at)) => write!(f, "began {}", at.as_micros())?,
            Some(LastVisit::Ended(at, hold)) => {
                write!(f, "ended {} {}", at.as_micros(), hold.as_micros())?
            }
            Some(LastVisit::Swept) => f.write_str("swept")?,
            None => f.write_str("none")?,
        }
        for (ticket, asked) in &self.queue {
            write!(f, " {ticket} {}", asked.as_micros())?;
        }
        writeln!(f)
    }
}

/// A time in the future is from before a reboot, so at least the whole uptime has passed.
fn since(at: Duration, now: Duration) -> Duration {
    now.checked_sub(at).unwrap_or(now)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_wait_runs_from_the_end_and_a_reboot_never_lengthens_it() {
        let s = Duration::from_secs;
        let wait = |ended, hold, now| {
            Record::of(LastVisit::Ended(s(ended), s(hold))).try_begin(None, s(8), s(now))
        };
        assert_eq!(wait(100, 0, 103), Err(s(5)));
        assert_eq!(wait(100, 20, 103), Err(s(17)));
        assert_eq!(wait(100, 0, 200), Ok(()));
        assert_eq!(wait(9000, 0, 3), Err(s(5)));
    }

    #[test]
    fn a_job_that_left_the_line_holds_nobody_up_for_long() {
        let s = Duration::from_secs;
        let mut record = Record::of(LastVisit::Ended(s(100), s(0)));
        assert!(record.try_begin(Some(1), s(30), s(101)).is_err());
        assert_eq!(record.try_begin(None, s(0), s(102)), Err(BUSY_POLL));
        assert_eq!(record.try_begin(None, s(0), s(104)), Ok(()));
    }

    /// Jobs with random delays ask whenever they are told to, in made-up time.
    #[test]
    fn every_job_gets_its_turns_and_keeps_its_pace() {
        let mut random = fastrand::Rng::with_seed(250);
        for _ in 0..30 {
            let ms = Duration::from_millis;
            let delays: Vec<_> = (0..random.usize(2..6))
                .map(|_| ms(random.u64(250..5000)))
                .collect();
            let mut due = vec![ms(10_000); delays.len()];
            let mut has_asked = vec![false; delays.len()];
            let mut turns = vec![0; delays.len()];
            let (mut text, mut last_end) = (String::new(), ms(0));
            while last_end < ms(600_000) {
                let job = (0..due.len()).min_by_key(|&job| due[job]).unwrap();
                let now = due[job].max(last_end);
                let mut record = Record::parse(&text);
                match record.try_begin(has_asked[job].then_some(job as u64), delays[job], now) {
                    Ok(()) => {
                        assert!(now - last_end >= delays[job]);
                        last_end = now + ms(random.u64(1..4000));
                        record.end(ms(0), last_end);
                        (due[job], has_asked[job]) = (last_end, false);
                        turns[job] += 1;
                    }
                    Err(wait) => (due[job], has_asked[job]) = (now + wait, true),
                }
                text = record.to_string();
            }
            assert!(
                turns.iter().all(|&turns| turns >= 10),
                "{turns:?} with {delays:?}"
            );
        }
    }
}
