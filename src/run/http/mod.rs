//! Runs an `http.batch` job. A plain batch is one lane; with `parallelSites`, each site has its own.

mod item;

use super::web::{HopPolicy, LaneWork, Lanes, PoliteClient, Step, Visit, VisitResult};
use super::{Context, Halt, Results};
use crate::base::panics::Panic;
use crate::base::{ErrorName, Failure};
use crate::job::http::{Batch, Method};
use crate::net::fetch::Hop;
use crate::rules::policy::{Allowlist, Host};
use item::{Item, Received};
use std::io;
use url::Url;

struct BatchRunner<'a, 'r> {
    batch: &'a Batch,
    client: PoliteClient<'a>,
    results: &'a Results<'r>,
}

/// Notes a POST in the journal before it leaves.
struct PostRecorder<'a, 'r> {
    results: &'a Results<'r>,
    index: usize,
}

pub fn run(batch: &Batch, context: &Context, results: &Results) -> Result<(), Halt> {
    for index in results.pending() {
        if results.was_sent_before(index) {
            abandon(batch, index, &interrupted(), results)?;
        }
    }
    let threads = batch.politeness.parallel_sites;
    let urls = batch.requests.iter().flat_map(|it| Url::parse(&it.url));
    let client = PoliteClient::new(context, batch.politeness, Allowlist::of_urls(urls))?;
    let lanes = Lanes::new(context, threads);
    let pending = results.pending().into_iter();
    lanes.add(pending.map(|index| (lane_of(batch, index), index)));
    lanes.run(&BatchRunner {
        batch,
        client,
        results,
    })
}

/// Without `parallelSites`, all requests share one lane, and so keep their order.
fn lane_of(batch: &Batch, index: usize) -> Option<Host> {
    if batch.politeness.parallel_sites == 1 {
        return None;
    }
    let url = Url::parse(&batch.requests[index].url).ok()?;
    Host::of(&url).map(|(site, _)| site)
}

/// Puts the result of a request that is not made.
pub fn abandon(
    batch: &Batch,
    index: usize,
    failure: &Failure,
    results: &Results,
) -> io::Result<()> {
    let failure = if results.was_sent_before(index) {
        interrupted()
    } else {
        failure.clone()
    };
    let item = Item::unsent(batch, index, failure);
    results.put(index, &item.facts(), &item)
}

fn interrupted() -> Failure {
    let detail = "The agent stopped while this POST was under way. It may have arrived, so it was not sent again.";
    Failure::new(ErrorName::Interrupted, detail)
}

impl LaneWork for BatchRunner<'_, '_> {
    type Task = Visit;

    fn advance(&self, index: usize, task: &mut Option<Visit>) -> Result<Step, Halt> {
        let request = &self.batch.requests[index];
        let secrets = &self.client.context.secrets;
        let visit = match task {
            Some(visit) => visit,
            None => match Hop::of(request, secrets) {
                Ok(hop) => task.insert(Visit::new(hop, None)),
                Err(why) => {
                    abandon(self.batch, index, &why.into(), self.results)?;
                    return Ok(Step::Done(()));
                }
            },
        };
        let mut received = Received::default();
        let read = |answer| received.read(answer, self.batch, request, secrets.mask());
        let mut policy = PostRecorder {
            results: self.results,
            index,
        };
        match visit.advance(&self.client, &mut policy, read)? {
            Step::Wait(wait) => return Ok(Step::Wait(wait)),
            Step::Done(result) => self.put(index, result, received)?,
        }
        Ok(Step::Done(()))
    }

    fn crashed(&self, index: usize, _: Option<Visit>, panic: Panic) -> Result<(), Halt> {
        Ok(abandon(self.batch, index, &panic.into(), self.results)?)
    }
}

impl BatchRunner<'_, '_> {
    fn put(&self, index: usize, result: VisitResult, received: Received) -> io::Result<()> {
        if let Some(warning) = received.warning(&self.batch.requests[index]) {
            self.client.context.warnings.add("lost bytes", warning);
        }
        let mask = self.client.context.secrets.mask();
        let item = Item::new(self.batch, index, result, &received, mask);
        self.results.put(index, &item.facts(), &item)
    }
}

impl HopPolicy for PostRecorder<'_, '_> {
    fn sending(&mut self, hop: &Hop) -> io::Result<()> {
        if hop.is_first() && hop.method == Method::Post {
            self.results.sending(self.index)?;
        }
        Ok(())
    }
}
