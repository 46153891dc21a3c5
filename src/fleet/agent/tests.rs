//! The agent's loop on a real folder, with jobs that need no network.

use super::*;
use crate::fleet::queue::{LocalQueue, LocalScheduler, State};
use crate::job::JobFile;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// Neither item is a URL, so each ends at once.
const BATCH: &str = r#"{"type": "http.batch",
    "input": {"requests": [{"id": "a", "url": "-"}, {"id": "b", "url": "-"}]}}"#;

struct Bench {
    _folder: tempfile::TempDir,
    queue: LocalQueue,
}

impl Bench {
    fn new() -> Bench {
        let folder = tempfile::tempdir().unwrap();
        let home = Home::open(folder.path().into()).unwrap();
        std::fs::write(folder.path().join("config.json"), r#"{"concurrency": 1}"#).unwrap();
        Bench {
            _folder: folder,
            queue: LocalQueue::new(&home),
        }
    }

    fn submit(&self) -> String {
        let file = JobFile::parse(BATCH.as_bytes()).unwrap();
        self.queue.submit(&file, None).unwrap()
    }

    fn run(
        &self,
        until: Until,
        is_asked_to_drain: &(dyn Fn() -> bool + Sync),
        on_progress: &(dyn Fn(&str, Option<Progress>) + Sync),
    ) {
        let agent = Agent {
            home: &self.queue.home,
            queue: Arc::new(LocalScheduler::new(LocalQueue::new(&self.queue.home))),
            until,
            shutdown: &Cancel::default(),
            is_asked_to_drain,
            on_progress,
        };
        agent.run().unwrap();
    }

    fn state(&self, id: &str) -> State {
        self.queue.job(id).unwrap().state
    }
}

#[test]
fn a_panic_costs_one_job() {
    let bench = Bench::new();
    let [buggy, sound] = [(); 2].map(|()| bench.submit());
    bench.run(Until::Idle, &|| false, &|id, progress| {
        if id == buggy && progress.is_some() {
            panic!("a bug");
        }
    });
    assert_eq!(
        [bench.state(&buggy), bench.state(&sound)],
        [State::Failed, State::Done]
    );
    let error = bench.queue.job(&buggy).unwrap().error.unwrap();
    assert!(error.contains("a bug of its own"), "{error}");
}

#[test]
fn a_draining_agent_finishes_its_job_and_claims_no_other() {
    let bench = Bench::new();
    let [first, second] = [(); 2].map(|()| bench.submit());
    let has_begun = AtomicBool::new(false);
    bench.run(Until::Stopped, &|| has_begun.load(Relaxed), &|_, _| {
        has_begun.store(true, Relaxed)
    });
    assert_eq!(
        [bench.state(&first), bench.state(&second)],
        [State::Done, State::Queued]
    );
}
