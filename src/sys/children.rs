//! The system calls that a parent process needs: sessions, signals, exit codes and inherited
//! descriptors. `confine::process` builds its supervisor from them.

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitStatus};

use super::unix::{check, retry};

/// What [`reap`] found.
pub enum Reaped {
    /// The child with this process id has ended.
    Child(i32, ExitStatus),
    AllRunning,
    NoChildren,
}

/// Collects the exit status of any one child that has ended. With `wait`, blocks until there is
/// one.
pub fn reap(wait: bool) -> Reaped {
    let mut status = 0;
    // SAFETY: the call writes only to `status`.
    match retry(|| unsafe { libc::waitpid(-1, &mut status, if wait { 0 } else { libc::WNOHANG }) })
    {
        Ok(0) => Reaped::AllRunning,
        Ok(pid) => Reaped::Child(pid, ExitStatus::from_raw(status)),
        Err(_) => Reaped::NoChildren,
    }
}

/// Signals one process.
pub fn signal(pid: i32, signal: i32) -> io::Result<()> {
    kill(pid, pid, signal)
}

/// Signals every process of a process group.
pub fn signal_group(group: i32, signal: i32) -> io::Result<()> {
    kill(group, group.wrapping_neg(), signal)
}

/// Signals every other process of the PID namespace whose process 1 this is. Any other process would
/// reach all that its user runs, so for that it does nothing.
pub fn signal_own_namespace(signal: i32) {
    if std::process::id() == 1 {
        // SAFETY: takes only numbers.
        unsafe { libc::kill(-1, signal) };
    }
}

fn kill(id: i32, target: i32, signal: i32) -> io::Result<()> {
    // To `kill`, 0 is our own group and -1 is everyone.
    if id <= 1 {
        return Err(io::ErrorKind::InvalidInput.into());
    }
    // SAFETY: takes only numbers.
    check(unsafe { libc::kill(target, signal) }).map(drop)
}

/// Leaves the terminal, and the process group that Ctrl-C reaches. Does nothing for a session's
/// leader.
pub fn start_session() {
    // SAFETY: takes no arguments.
    unsafe { libc::setsid() };
}

/// Makes this process the parent of every descendant that loses its own. macOS has no such thing.
pub fn adopt_orphans() {
    #[cfg(target_os = "linux")]
    // SAFETY: takes only numbers.
    unsafe {
        libc::prctl(libc::PR_SET_CHILD_SUBREAPER, 1 as libc::c_ulong);
    }
}

/// Has Linux kill the program when the thread that starts it ends. macOS has no such thing.
#[cfg_attr(not(target_os = "linux"), allow(unused_variables))]
pub fn die_with_this_thread(command: &mut Command) {
    #[cfg(target_os = "linux")]
    // SAFETY: the closure makes one system call, which takes only numbers.
    unsafe {
        std::os::unix::process::CommandExt::pre_exec(command, || {
            check(libc::prctl(
                libc::PR_SET_PDEATHSIG,
                libc::SIGKILL as libc::c_ulong,
            ))
            .map(drop)
        });
    }
}

/// Gives the program `socket` as its descriptors 3 and 4. The caller must have both numbers open
/// for other things, so that neither `socket` nor the pipe on which `spawn` reports has one.
pub fn pass_as_3_and_4(command: &mut Command, socket: OwnedFd) {
    // SAFETY: the closure makes only system calls that take numbers, and owns `socket`.
    unsafe {
        std::os::unix::process::CommandExt::pre_exec(command, move || {
            check(libc::dup2(socket.as_raw_fd(), 3))?;
            check(libc::dup2(socket.as_raw_fd(), 4)).map(drop)
        });
    }
}

/// Keeps every descriptor above standard error from the programs that this process starts.
pub fn close_descriptors_on_exec() -> io::Result<()> {
    for entry in std::fs::read_dir(if cfg!(target_os = "linux") {
        "/proc/self/fd"
    } else {
        "/dev/fd"
    })? {
        if let Some(fd @ 3..) = entry?
            .file_name()
            .to_str()
            .and_then(|name| name.parse::<i32>().ok())
        {
            // SAFETY: sets a flag that only `exec` looks at.
            unsafe { libc::fcntl(fd, libc::F_SETFD, libc::FD_CLOEXEC) };
        }
    }
    Ok(())
}

/// Points standard output and error at nothing, so that their readers see the end when the children
/// are done.
pub fn discard_output() -> io::Result<()> {
    let nothing = File::options().write(true).open("/dev/null")?;
    for fd in [libc::STDOUT_FILENO, libc::STDERR_FILENO] {
        // SAFETY: both descriptors stay open, and nothing owns the standard ones.
        check(unsafe { libc::dup2(nothing.as_raw_fd(), fd) })?;
    }
    Ok(())
}

/// Forks a process that leaves our process group, keeps our descriptors open and exits after
/// `seconds`. The sandbox's self-check uses it to see that such a process is killed.
#[cfg(target_os = "linux")]
pub fn fork_detached_sleeper(seconds: u32) -> io::Result<()> {
    // SAFETY: the child calls only functions that are allowed after a fork, and never returns.
    unsafe {
        let child = check(libc::fork())?;
        if child == 0 {
            libc::sleep(seconds);
            libc::_exit(0);
        }
        check(libc::setpgid(child, child)).map(drop)
    }
}
