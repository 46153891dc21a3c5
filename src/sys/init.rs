//! Acts as a minimal init when the agent is process 1 of a container. That process inherits every
//! orphan, and gets no signal that it has not asked for.

use std::mem::zeroed;
use std::ptr::null_mut;

use super::children::{Reaped, reap, signal};

/// As process 1, forks: the child returns and becomes the agent, and the parent collects orphans
/// and passes signals on until the agent exits. That way no collector can take an exit code that
/// the agent is waiting for.
///
/// Must run before any thread starts.
pub fn serve_if_process_1() {
    if std::process::id() != 1 {
        return;
    }
    // SAFETY: zeros are empty signal sets, and with one thread the child of a fork may do anything.
    let (awaited, agent) = unsafe {
        let (mut awaited, mut before) = (zeroed(), zeroed());
        for number in [
            libc::SIGCHLD,
            libc::SIGINT,
            libc::SIGTERM,
            libc::SIGHUP,
            libc::SIGQUIT,
        ] {
            libc::sigaddset(&mut awaited, number);
        }
        libc::sigprocmask(libc::SIG_BLOCK, &awaited, &mut before);
        let agent = libc::fork();
        if agent <= 0 {
            libc::sigprocmask(libc::SIG_SETMASK, &before, null_mut());
            return;
        }
        (awaited, agent)
    };
    loop {
        // SAFETY: zeros are a valid `siginfo_t`, and the call writes only to it.
        let (number, sender) = unsafe {
            let mut info: libc::siginfo_t = zeroed();
            (libc::sigwaitinfo(&awaited, &mut info), info.si_code)
        };
        // The terminal sends Ctrl-C to the agent as well, which would take a copy for a second
        // press.
        let typed = number == libc::SIGINT && sender == libc::SI_KERNEL;
        if number > 0 && number != libc::SIGCHLD && !typed {
            let _ = signal(agent, number);
        }
        while let Reaped::Child(pid, status) = reap(false) {
            if pid == agent {
                let killer = std::os::unix::process::ExitStatusExt::signal(&status);
                std::process::exit(status.code().unwrap_or(128 + killer.unwrap_or(0)));
            }
        }
    }
}
