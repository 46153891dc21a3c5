//! The socket calls that the Linux sandbox needs and the standard library lacks.

use std::io;
use std::net::SocketAddrV4;
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd};

use libc::c_int;

use super::unix::check;

const ADDRESS_SIZE: libc::socklen_t = size_of::<libc::sockaddr_in>() as libc::socklen_t;

/// Takes ownership of the descriptor that a call has just returned.
///
/// # Safety
/// `result` must be -1 or a descriptor that nothing else owns.
pub(super) unsafe fn own(result: impl Into<i64>) -> io::Result<OwnedFd> {
    // SAFETY: the caller's promise.
    check(result.into()).map(|fd| unsafe { OwnedFd::from_raw_fd(fd as c_int) })
}

/// Creates a socket that is not connected yet.
pub fn open(family: c_int, kind: c_int) -> io::Result<OwnedFd> {
    // SAFETY: takes only numbers, and returns a new descriptor.
    unsafe { own(libc::socket(family, kind | libc::SOCK_CLOEXEC, 0)) }
}

pub fn connect(socket: &impl AsFd, to: SocketAddrV4) -> io::Result<()> {
    let address = raw_address(to);
    // SAFETY: the pointer and the size describe `address`.
    check(unsafe {
        libc::connect(
            socket.as_fd().as_raw_fd(),
            (&raw const address).cast(),
            ADDRESS_SIZE,
        )
    })
    .map(drop)
}

/// Makes an `accept` that is waiting fail, and every later one too.
pub fn stop_listening(listener: &impl AsFd) -> io::Result<()> {
    // SAFETY: takes only numbers, and the descriptor is open while it is borrowed.
    check(unsafe { libc::shutdown(listener.as_fd().as_raw_fd(), libc::SHUT_RDWR) }).map(drop)
}

/// Opens a TCP connection with Fast Open, which makes no `connect` call.
pub fn fast_open(to: SocketAddrV4) -> io::Result<()> {
    let (socket, address) = (
        open(libc::AF_INET, libc::SOCK_STREAM | libc::SOCK_NONBLOCK)?,
        raw_address(to),
    );
    let (data, flags) = (
        b"x".as_ptr().cast(),
        libc::MSG_FASTOPEN | libc::MSG_NOSIGNAL,
    );
    // SAFETY: the pointers and the sizes describe one byte and `address`.
    check(unsafe {
        libc::sendto(
            socket.as_raw_fd(),
            data,
            1,
            flags,
            (&raw const address).cast(),
            ADDRESS_SIZE,
        )
    })
    .map(drop)
}

/// Creates an io_uring, for the sandbox's self-check. One could open sockets without the `socket`
/// call, so the sandbox must refuse it.
pub fn open_io_uring() -> io::Result<OwnedFd> {
    let mut parameters = [0u64; 15];
    // SAFETY: `parameters` has the size of `io_uring_params`, and the call returns a new
    // descriptor.
    unsafe {
        own(libc::syscall(
            libc::SYS_io_uring_setup,
            1,
            parameters.as_mut_ptr(),
        ))
    }
}

fn raw_address(address: SocketAddrV4) -> libc::sockaddr_in {
    libc::sockaddr_in {
        sin_family: libc::AF_INET as libc::sa_family_t,
        sin_port: address.port().to_be(),
        sin_addr: libc::in_addr {
            s_addr: address.ip().to_bits().to_be(),
        },
        sin_zero: [0; 8],
    }
}
