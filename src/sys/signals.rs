//! Turns signals into bytes on a socket, so that ordinary code can wait for them. How to react is
//! left to the callers.
//!
//! Nothing here blocks or ignores a signal: children would inherit that, whereas `exec` undoes a
//! handler.

use std::io::{self, Read};
use std::mem::zeroed;
use std::os::fd::IntoRawFd;
use std::os::unix::net::UnixStream;
use std::ptr::{null, null_mut};
use std::sync::atomic::{AtomicI32, Ordering};

#[cfg(target_os = "linux")]
use libc::__errno_location as errno;
#[cfg(target_os = "macos")]
use libc::__error as errno;
use libc::c_int;

use super::Signal;

/// The socket to which the signal handler writes. It is never closed.
static ANNOUNCEMENTS: AtomicI32 = AtomicI32::new(-1);

/// Calls `react` on a thread of its own for each request to end the process. A later call replaces
/// an earlier one.
pub fn on_termination(react: impl Fn(Signal) + Send + 'static) -> io::Result<()> {
    // `nohup` asks for a hang-up to be ignored.
    let hang_up = (!is_ignored(libc::SIGHUP)).then_some(libc::SIGHUP);
    let mut caught = catch([libc::SIGINT, libc::SIGTERM].into_iter().chain(hang_up))?;
    std::thread::Builder::new()
        .name("signals".into())
        .spawn(move || {
            let mut number = [0];
            while caught.read_exact(&mut number).is_ok() {
                react(if c_int::from(number[0]) == libc::SIGINT {
                    Signal::Interrupt
                } else {
                    Signal::Terminate
                });
            }
        })?;
    Ok(())
}

/// From now on each of `signals` arrives as its number on the returned socket.
pub fn catch(signals: impl IntoIterator<Item = c_int>) -> io::Result<UnixStream> {
    let (reader, writer) = UnixStream::pair()?;
    writer.set_nonblocking(true)?;
    ANNOUNCEMENTS.store(writer.into_raw_fd(), Ordering::SeqCst);
    for signal in signals {
        set_action(signal, announce as *const () as libc::sighandler_t);
    }
    // A mask inherited from whoever started us would hold the signals back.
    // SAFETY: zeros are an empty signal set.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &zeroed(), null_mut()) };
    Ok(reader)
}

/// Makes `signal` harmless to this process, but not to the programs that it starts.
pub fn catch_and_ignore(signal: c_int) {
    extern "C" fn nothing(_: c_int) {}
    set_action(signal, nothing as *const () as libc::sighandler_t);
}

/// Gives `signal` its default action again.
pub fn restore(signal: c_int) {
    set_action(signal, libc::SIG_DFL);
}

/// The signal handler. It writes the signal's number as one byte, and leaves `errno` as it was.
extern "C" fn announce(signal: c_int) {
    // SAFETY: `write` is allowed in a handler and reads one byte of ours; `errno` is this thread's
    // own.
    unsafe {
        let interrupted = *errno();
        libc::write(
            ANNOUNCEMENTS.load(Ordering::SeqCst),
            [signal as u8].as_ptr().cast(),
            1,
        );
        *errno() = interrupted;
    }
}

fn set_action(signal: c_int, handler: libc::sighandler_t) {
    // SAFETY: zeros are a valid `sigaction`, and this file's handlers do only what a handler may.
    unsafe {
        let mut action: libc::sigaction = zeroed();
        action.sa_sigaction = handler;
        action.sa_flags = libc::SA_RESTART;
        libc::sigaction(signal, &action, null_mut());
    }
}

fn is_ignored(signal: c_int) -> bool {
    // SAFETY: zeros are a valid `sigaction`, and the call writes only to it.
    unsafe {
        let mut action: libc::sigaction = zeroed();
        libc::sigaction(signal, null(), &mut action) == 0 && action.sa_sigaction == libc::SIG_IGN
    }
}
