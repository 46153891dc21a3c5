//! Every `unsafe` block of the agent, behind safe functions. Each wraps one system call or a few.
//! When to make them is decided by the callers, mostly in `confine`.
#![allow(unsafe_code)]

#[cfg(unix)]
pub mod children;
#[cfg(unix)]
pub mod fd_passing;
#[cfg(target_os = "linux")]
pub mod init;
#[cfg(windows)]
pub mod job_object;
#[cfg(target_os = "linux")]
pub mod landlock;
#[cfg(target_os = "linux")]
pub mod namespaces;
#[cfg(target_os = "linux")]
pub mod privileges;
#[cfg(target_os = "linux")]
pub mod seccomp;
#[cfg(unix)]
pub mod signals;
pub mod socket_timeouts;
#[cfg(target_os = "linux")]
pub mod sockets;
#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

#[cfg(windows)]
pub use windows::*;
#[cfg(unix)]
pub use {signals::on_termination, unix::*};

/// A request from outside to end the process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Signal {
    /// SIGINT, or Ctrl-C.
    Interrupt,
    /// SIGTERM or SIGHUP; on Windows, the console closing or the system shutting down.
    Terminate,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn uptime_advances_in_steps_finer_than_a_millisecond() {
        let step = || {
            let first = uptime();
            std::iter::repeat_with(uptime)
                .find(|now| *now != first)
                .unwrap()
                - first
        };
        assert!((0..100).any(|_| step().as_micros() < 1000));
    }

    #[test]
    fn free_space_needs_a_folder_that_exists() {
        let folder = tempfile::tempdir().unwrap();
        assert!(free_space(folder.path()).unwrap() > 0);
        assert!(free_space(&folder.path().join("missing")).is_err());
    }
}
