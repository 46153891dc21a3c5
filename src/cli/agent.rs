//! `once`, `start` and `drain`. They take the home's lock, choose the queue and watch for signals.
//! Claiming and running jobs is left to `fleet::agent`.

use super::{Command, Device, Exit, Interruption, Result, progress};
use crate::base::cancel::{Cancel, Stop};
use crate::browser;
use crate::fleet::agent::{Agent, AgentError, Until};
use crate::fleet::client::{Enrollment, HubQueue};
use crate::fleet::queue::{LocalQueue, LocalScheduler, Queue};
use crate::home::Home;
use crate::home::agent_lock::{self, AgentLock};
use std::sync::Arc;
use std::time::Duration;

pub const ONCE: Command = Command {
    name: "once",
    operands: "",
    count: 0..=0,
    summary: "Run the queued jobs, then exit",
    about: "Made for cron: away from a terminal it prints nothing when all is well, and it exits at once if another \
            agent is at work. Batches that a crash cut short go on after their last finished item.",
    flags: &[],
    examples: &[
        "si-agent once",
        "* * * * * /usr/local/bin/si-agent once   # in a crontab",
    ],
    run: |_| work(Until::Idle),
};

pub const START: Command = Command {
    name: "start",
    operands: "",
    count: 0..=0,
    summary: "Run jobs as they arrive, until stopped",
    about: "The settings are read anew for each job. Ctrl-C or SIGTERM stops the agent, and leaves its batches to go on \
            at the next run.",
    flags: &[],
    examples: &["SI_AGENT_LOG=info si-agent start"],
    run: |_| work(Until::Stopped),
};

pub const DRAIN: Command = Command {
    name: "drain",
    operands: "",
    count: 0..=0,
    summary: "Let the running agent finish its jobs and exit",
    about: "The agent claims nothing more. This returns once it has ended, or at once if none runs, \
            and does not affect the next run.",
    flags: &[],
    examples: &["si-agent drain && install si-agent /usr/local/bin/"],
    run: |_| Ok(agent_lock::drain(&Home::open(Home::locate()?)?)?),
};

fn work(until: Until) -> Result {
    let Device { home, settings } = Device::open()?;
    // `start` waits longer for the lock: cron runs `once` again anyway, while a service that fails
    // to start may stay down.
    let timeout = match until {
        Until::Idle => Duration::from_millis(250),
        Until::Stopped => Duration::from_secs(2),
    };
    let Some(lock) = AgentLock::take(&home, timeout)? else {
        let message = format!("another agent is at work in {}", home.path().display());
        if until == Until::Stopped {
            return Err(Exit::Failed(message));
        }
        log::info!("{message}");
        return Ok(());
    };
    home.migrate_as_agent(&lock)?;
    browser::sweep(&home);
    let interruption = Interruption::watch(Stop::Shutdown)?;
    let shutdown = &interruption.cancel;
    match Enrollment::find(&home)? {
        Some(enrollment) => {
            let queue = HubQueue::new(&home, enrollment, settings, shutdown)?;
            run(&home, queue, until, shutdown, &lock)?;
        }
        None => {
            drop(settings);
            run(
                &home,
                LocalScheduler::new(LocalQueue::new(&home)),
                until,
                shutdown,
                &lock,
            )?;
        }
    }
    match interruption.check() {
        // For a service, SIGTERM is the normal way to end, so it exits with 0.
        Err(Exit::Status(143)) if until == Until::Stopped => Ok(()),
        other => other,
    }
}

fn run<Q: Queue>(home: &Home, queue: Q, until: Until, shutdown: &Cancel, lock: &AgentLock) -> Result
where
    AgentError: From<Q::Error>,
{
    if until == Until::Stopped {
        log::info!("waiting for jobs");
    }
    let agent = Agent {
        home,
        queue: Arc::new(queue),
        until,
        shutdown,
        is_asked_to_drain: &|| lock.is_asked_to_drain(),
        on_progress: &progress::show,
    };
    agent.run().map_err(|fault| match fault {
        AgentError::Settings(why) => why.into(),
        fault => Exit::Failed(fault.to_string()),
    })
}
