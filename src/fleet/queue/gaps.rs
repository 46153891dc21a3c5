//! The gaps of a stored job: those that its device reported, and `stopped` wherever the job ended
//! without its device having judged it. They are worked out from the record, so they hold however
//! the job ended, and for what earlier releases stored. Pure.

use super::outcome::State;
use super::record::Record;
use crate::base::gaps::{Gap, GapKind};
use crate::job::Kind;
use crate::results::gaps::stopped;

impl Record {
    /// One for each kind, and none while the job is open.
    pub fn gaps(&self) -> Vec<Gap> {
        let mut gaps = Vec::new();
        if let Some(outcome) = &self.outcome {
            gaps.extend_from_slice(outcome.gaps());
        }
        let says_stopped = gaps.iter().any(|gap| gap.kind == GapKind::Stopped);
        if !says_stopped && let Some(why) = self.why_stopped() {
            gaps.push(stopped(why));
        }
        gaps
    }

    /// Whether its device has looked for gaps in the results that it has.
    pub fn was_judged(&self) -> bool {
        let outcome = self.outcome.as_ref();
        outcome.is_some_and(|outcome| outcome.missing.is_some() && outcome.results.is_some())
    }

    /// Completes "The job …" for one that is not known to have reached its end.
    fn why_stopped(&self) -> Option<&'static str> {
        let can_have_gaps = self.can_have_gaps || self.demand.kind == Kind::Crawl;
        if !can_have_gaps || self.was_judged() {
            return None;
        }
        match self.state {
            State::Canceled if self.has_expired => Some("expired"),
            State::Canceled => Some("was canceled"),
            State::Failed => Some("failed"),
            // After a crash, a device of 0.2.0 hands in what it has of such a job as done.
            State::Done if self.was_late => Some("outlasted its last lease"),
            State::Done | State::Queued | State::Running => None,
        }
    }
}

#[cfg(all(test, feature = "crawl"))]
mod tests {
    use super::*;
    use crate::fleet::queue::{Event, Missing, Outcome};

    const CRAWL: &str =
        r#"{"type": "crawl", "input": {"start": "https://a.test/"}, "expiresInMs": 5}"#;
    const CLAIM: Event = Event::Claim {
        device: None,
        claim: None,
    };

    fn outcome(state: State, is_judged: bool) -> Outcome {
        Outcome {
            results: Some(1),
            missing: is_judged.then(Box::<Missing>::default),
            ..Outcome::new(state)
        }
    }

    fn is_stopped(file: &str, events: &[Event], outcome: Option<Outcome>) -> bool {
        let mut record = Record::sample("a", file);
        for &event in events {
            let is_expiry = matches!(event, Event::Expire);
            record.apply(event, if is_expiry { 5 } else { 1 }).unwrap();
        }
        if let Some(outcome) = &outcome {
            let claim = None;
            record.apply(Event::Finish { claim, outcome }, 1).unwrap();
        }
        let is_stopped = record.gaps().iter().any(|gap| gap.kind == GapKind::Stopped);
        assert!(!is_stopped || record.has_trouble());
        is_stopped
    }

    #[test]
    fn a_crawl_that_ends_without_its_device_is_stopped_and_a_plain_batch_is_not() {
        let batch = r#"{"type": "http.batch", "input": {"requests": []}, "expiresInMs": 5}"#;
        for events in [
            &[Event::Cancel][..],
            &[Event::Expire],
            &[Event::Withdraw],
            &[CLAIM, Event::Restore],
            &[CLAIM, Event::Cancel, Event::Lapse],
            &[CLAIM, Event::Lapse].repeat(3),
        ] {
            assert!(is_stopped(CRAWL, events, None), "{events:?}");
            assert!(!is_stopped(batch, events, None), "{events:?}");
        }
        assert!(!is_stopped(CRAWL, &[CLAIM, Event::Lapse], None));
    }

    #[test]
    fn a_device_that_reports_no_gaps_is_believed_only_if_it_was_done_in_time() {
        let late = [CLAIM, Event::Lapse].repeat(3);
        for (events, state, is_judged, expected) in [
            (&[CLAIM][..], State::Done, false, false),
            (&[CLAIM], State::Canceled, false, true),
            (&[CLAIM], State::Failed, false, true),
            (&[CLAIM], State::Failed, true, false),
            (&late, State::Done, false, true),
            (&late, State::Done, true, false),
        ] {
            let found = is_stopped(CRAWL, events, Some(outcome(state, is_judged)));
            assert_eq!(found, expected, "{events:?} {state} {is_judged}");
        }
    }
}
