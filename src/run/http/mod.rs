//! Runs an `http.batch` job. A plain batch is one lane; with `parallelSites`, each site has its own.

mod item;

use super::web::{Advance, Ending, Escort, Lanes, RequestWork, Step, Visit, Web};
use super::{Context, Halt, Results};
use crate::base::panics::Panic;
use crate::base::{ErrorName, Failure};
use crate::job::http::{Batch, Method};
use crate::net::fetch::Hop;
use crate::rules::policy::Host;
use item::{Item, Received};
use std::io;
use url::Url;

struct Requests<'a, 'r> {
    batch: &'a Batch,
    web: Web<'a>,
    results: &'a Results<'r>,
}

/// Notes a POST in the journal before it leaves.
struct Noting<'a, 'r> {
    results: &'a Results<'r>,
    index: usize,
}

pub fn run(batch: &Batch, context: &Context, results: &Results) -> Result<(), Halt> {
    for index in results.pending() {
        if results.was_sent_before(index) {
            abandon(batch, index, &interrupted(), results)?;
        }
    }
    let threads = batch.manners.parallel_sites;
    let site = |index: usize| {
        let url = Url::parse(&batch.requests[index].url).ok()?;
        Host::of(&url).map(|(site, _)| site)
    };
    let lane = |index| if threads > 1 { site(index) } else { None };
    let web = Web::new(context, batch.manners)?;
    let lanes = Lanes::new(context, threads);
    lanes.add(
        results
            .pending()
            .into_iter()
            .map(|index| (lane(index), index)),
    );
    lanes.run(&Requests {
        batch,
        web,
        results,
    })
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
    let item = Item::unsent(batch, index, &failure);
    results.put(index, &item.facts(), &item)
}

fn interrupted() -> Failure {
    let detail = "The agent stopped while this POST was under way. It may have arrived, so it was not sent again.";
    Failure::new(ErrorName::Interrupted, detail)
}

impl RequestWork for Requests<'_, '_> {
    type Task = Visit;

    fn advance(&self, index: usize, task: &mut Option<Visit>) -> Result<Step, Halt> {
        let request = &self.batch.requests[index];
        let secrets = &self.web.context.secrets;
        let visit = match task {
            Some(visit) => visit,
            None => match Hop::of(request, secrets) {
                Ok(hop) => task.insert(Visit::new(hop, None)),
                Err(why) => {
                    abandon(self.batch, index, &why.into(), self.results)?;
                    return Ok(Step::Done);
                }
            },
        };
        let mut received = Received::default();
        let read = |answer| received.read(answer, self.batch, request, secrets.mask());
        match visit.advance(
            &self.web,
            &mut Noting {
                results: self.results,
                index,
            },
            read,
        )? {
            Advance::Wait(wait) => return Ok(Step::Wait(wait)),
            Advance::Ended(ending) => self.put(index, ending, received)?,
        }
        Ok(Step::Done)
    }

    fn crashed(&self, index: usize, _: Option<Visit>, panic: Panic) -> Result<(), Halt> {
        Ok(abandon(self.batch, index, &panic.into(), self.results)?)
    }
}

impl Requests<'_, '_> {
    fn put(&self, index: usize, ending: Ending, received: Received) -> io::Result<()> {
        if let Some(warning) = received.warning(&self.batch.requests[index]) {
            self.web.context.warnings.add(warning);
        }
        let item = Item::new(self.batch, index, &ending, &received);
        self.results.put(index, &item.facts(), &item)
    }
}

impl Escort for Noting<'_, '_> {
    fn sending(&mut self, hop: &Hop) -> io::Result<()> {
        if hop.is_first() && hop.method == Method::Post {
            self.results.sending(self.index)?;
        }
        Ok(())
    }
}
