//! Makes a socket's reads and writes give up after a short time, so that the caller can check for a
//! cancel and try again. The loop that does so is in `net::socket`.
//!
//! Unix has timeouts for this. On Windows a socket is in an undefined state once a timeout has
//! passed, so there the socket does not block, and the waiting is done beside it.

use std::io;
use std::net::TcpStream;
use std::time::Duration;

#[derive(Clone, Copy)]
pub enum Direction {
    Read,
    Write,
}

/// From now on a call that cannot finish gives `WouldBlock`, within `time`.
pub fn begin(stream: &TcpStream, time: Duration) -> io::Result<()> {
    if cfg!(windows) {
        return stream.set_nonblocking(true);
    }
    stream.set_read_timeout(Some(time))?;
    stream.set_write_timeout(Some(time))
}

/// Lets calls block again.
pub fn end(stream: &TcpStream) -> io::Result<()> {
    if cfg!(windows) {
        return stream.set_nonblocking(false);
    }
    stream.set_read_timeout(None)?;
    stream.set_write_timeout(None)
}

/// Looks at the next byte without waiting at all.
#[cfg(unix)]
pub fn peek_now(stream: &TcpStream) -> io::Result<usize> {
    use std::os::fd::AsRawFd;
    let mut byte = 0_u8;
    let flags = libc::MSG_PEEK | libc::MSG_DONTWAIT;
    // SAFETY: the socket is open, and the pointer and the length describe `byte`.
    let peeked = unsafe { libc::recv(stream.as_raw_fd(), (&raw mut byte).cast(), 1, flags) };
    usize::try_from(peeked).map_err(|_| io::Error::last_os_error())
}

/// Looks at the next byte without waiting at all.
#[cfg(windows)]
pub fn peek_now(stream: &TcpStream) -> io::Result<usize> {
    stream.peek(&mut [0])
}

/// Call after `WouldBlock`. On Unix there is nothing to do, because the failed call has waited.
#[cfg(unix)]
pub fn before_retry(_: &TcpStream, _: Direction, _: Duration) -> io::Result<()> {
    Ok(())
}

/// Call after `WouldBlock`. Waits for up to `time` until another try may succeed.
#[cfg(windows)]
pub fn before_retry(stream: &TcpStream, direction: Direction, time: Duration) -> io::Result<()> {
    use std::os::windows::io::AsRawSocket;
    use windows_sys::Win32::Networking::WinSock::{
        POLLRDNORM, POLLWRNORM, SOCKET_ERROR, WSAPOLLFD, WSAPoll,
    };
    let mut polled = WSAPOLLFD {
        fd: stream.as_raw_socket() as _,
        events: match direction {
            Direction::Read => POLLRDNORM,
            Direction::Write => POLLWRNORM,
        },
        revents: 0,
    };
    let millis = time.as_millis().try_into().unwrap_or(i32::MAX);
    // SAFETY: the socket is open, and the pointer and the count describe `polled`.
    match unsafe { WSAPoll(&mut polled, 1, millis) } {
        SOCKET_ERROR => Err(io::Error::last_os_error()),
        _ => Ok(()),
    }
}
