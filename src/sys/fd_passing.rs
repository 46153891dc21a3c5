//! Sends an open descriptor to another process over a Unix socket (`SCM_RIGHTS`). Each message
//! carries one descriptor and one byte, which means nothing.

use std::io;
use std::mem::zeroed;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;

use super::unix::retry;

/// Allocates nothing, so it may run between `fork` and `exec`.
///
/// On macOS, keep a socket open until it has been received. The kernel's collector takes one that
/// only a message holds for garbage, and shuts it.
pub fn send(socket: &UnixStream, fd: BorrowedFd) -> io::Result<()> {
    with_message(|message| {
        // SAFETY: the message has room for one header and one descriptor, and its buffers outlive
        // the call.
        unsafe {
            let header = libc::CMSG_FIRSTHDR(message);
            (*header).cmsg_level = libc::SOL_SOCKET;
            (*header).cmsg_type = libc::SCM_RIGHTS;
            (*header).cmsg_len = libc::CMSG_LEN(size_of::<RawFd>() as u32) as _;
            libc::CMSG_DATA(header)
                .cast::<RawFd>()
                .write_unaligned(fd.as_raw_fd());
            retry(|| libc::sendmsg(socket.as_raw_fd(), message, 0)).map(drop)
        }
    })
}

/// `None` when the other end has closed. An error when there was a message but no room for its
/// descriptor.
pub fn receive(socket: &UnixStream) -> io::Result<Option<OwnedFd>> {
    #[cfg(target_os = "linux")]
    let flags = libc::MSG_CMSG_CLOEXEC;
    #[cfg(not(target_os = "linux"))]
    let flags = 0;
    with_message(|message| {
        // SAFETY: the kernel writes only within the message's buffers, and a descriptor that it
        // puts there is new.
        unsafe {
            if retry(|| libc::recvmsg(socket.as_raw_fd(), message, flags))? == 0 {
                return Ok(None);
            }
            let header = libc::CMSG_FIRSTHDR(message);
            if header.is_null() || (*header).cmsg_type != libc::SCM_RIGHTS {
                return Err(io::Error::from_raw_os_error(libc::EMFILE));
            }
            let fd = libc::CMSG_DATA(header).cast::<RawFd>().read_unaligned();
            #[cfg(not(target_os = "linux"))]
            libc::fcntl(fd, libc::F_SETFD, libc::FD_CLOEXEC);
            Ok(Some(OwnedFd::from_raw_fd(fd)))
        }
    })
}

/// Calls `action` with a message of one byte that has room for one descriptor.
fn with_message<T>(action: impl FnOnce(&mut libc::msghdr) -> T) -> T {
    let (mut byte, mut control) = ([0u8], [0u64; 4]);
    let mut data = libc::iovec {
        iov_base: byte.as_mut_ptr().cast(),
        iov_len: 1,
    };
    // SAFETY: zeros are a valid `msghdr`, and CMSG_SPACE is arithmetic.
    let (mut message, space) = unsafe {
        (
            zeroed::<libc::msghdr>(),
            libc::CMSG_SPACE(size_of::<RawFd>() as u32),
        )
    };
    message.msg_iov = &mut data;
    message.msg_iovlen = 1;
    message.msg_control = control.as_mut_ptr().cast();
    message.msg_controllen = space as _;
    action(&mut message)
}
