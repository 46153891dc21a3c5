//! Makes sure that only one agent works in a home at a time. Other processes can find out whether
//! there is one, and ask it to drain: to finish its jobs and exit.

use super::Home;
use super::files::{self, Lock};
use crate::base::cancel::POLL;
use std::path::PathBuf;
use std::time::{Duration, Instant};
use std::{fs, io, thread};

/// Makes this process the home's agent for as long as it is kept.
pub struct AgentLock {
    // Fields are dropped in this order. So once `_alive` shows that the agent is gone, the next one
    // can take `_only`.
    _only: Lock,
    _alive: Lock,
    drain: PathBuf,
}

impl AgentLock {
    /// Gives `None` if there is another agent. The lock of an agent that was just killed lives on
    /// in any child that it was starting, until that child runs its program, so this tries for up
    /// to `timeout`.
    pub fn take(home: &Home, timeout: Duration) -> io::Result<Option<AgentLock>> {
        let began = Instant::now();
        let only = loop {
            match Lock::attempt(&home.path().join("agent.lock"))? {
                Some(lock) => break lock,
                None if began.elapsed() >= timeout => return Ok(None),
                None => thread::sleep(Duration::from_millis(10)),
            }
        };
        // A request that is there already was meant for an earlier agent.
        let drain = drain_request(home);
        files::remove(&drain)?;
        Ok(Some(AgentLock {
            _only: only,
            _alive: Lock::wait(&home.path().join("alive.lock"))?,
            drain,
        }))
    }

    pub fn is_asked_to_drain(&self) -> bool {
        self.drain.exists()
    }
}

/// Whether an agent is running in this home. It probes a second lock, because probing the first
/// could make an agent that is just starting give up.
pub fn has_agent(home: &Home) -> io::Result<bool> {
    let file = files::if_present(fs::File::open(home.path().join("alive.lock")))?;
    // The probe is a shared lock, so that two probes do not mistake each other for an agent.
    match file.map(|file| file.try_lock_shared()) {
        None | Some(Ok(())) => Ok(false),
        Some(Err(fs::TryLockError::WouldBlock)) => Ok(true),
        Some(Err(fs::TryLockError::Error(error))) => Err(error),
    }
}

/// Asks the home's agent, if there is one, to claim nothing more, and waits until it has ended.
pub fn drain(home: &Home) -> io::Result<()> {
    if !has_agent(home)? {
        return Ok(());
    }
    let request = drain_request(home);
    fs::write(&request, "").map_err(files::about(&request))?;
    log::info!("waiting for the agent to finish its jobs");
    // The request is gone once the next agent has started.
    while request.exists() && has_agent(home)? {
        thread::sleep(POLL);
    }
    Ok(())
}

fn drain_request(home: &Home) -> PathBuf {
    home.path().join("drain")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lock_that_outlives_its_agent_for_a_moment_is_waited_out() {
        let folder = tempfile::tempdir().unwrap();
        let home = Home::open(folder.path().into()).unwrap();
        let lingering = Lock::attempt(&folder.path().join("agent.lock")).unwrap();
        assert!(AgentLock::take(&home, Duration::ZERO).unwrap().is_none());
        thread::spawn(move || {
            thread::sleep(Duration::from_millis(50));
            drop(lingering);
        });
        let taken = AgentLock::take(&home, Duration::from_secs(60)).unwrap();
        assert!(taken.is_some() && has_agent(&home).unwrap());
    }
}
