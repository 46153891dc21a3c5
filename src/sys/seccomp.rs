//! Loads a seccomp filter, and answers the system calls that the filter holds for a supervising
//! process. The filter and the answers come from `confine::sandbox`.

use std::io;
use std::mem::zeroed;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};

use libc::{c_int, c_long, c_ulong, sock_filter};

use super::landlock::Ruleset;
use super::sockets::own;
use super::unix::{check, retry};
use super::{fd_passing, privileges};

/// Filters this thread, and the threads and processes that it starts from now on.
pub fn load(filter: &[sock_filter]) -> io::Result<()> {
    check(set_filter(filter, 0)).map(drop)
}

fn set_filter(filter: &[sock_filter], flags: c_ulong) -> c_long {
    let program = libc::sock_fprog {
        len: filter.len() as u16,
        filter: filter.as_ptr().cast_mut(),
    };
    // SAFETY: `program` describes `filter`, which the kernel only copies.
    unsafe {
        libc::syscall(
            libc::SYS_seccomp,
            libc::SECCOMP_SET_MODE_FILTER,
            flags,
            &raw const program,
        )
    }
}

/// Starts `command` without privileges, under `files` and `filter`. This process stays free, to
/// supervise it.
pub fn spawn_supervised(
    mut command: Command,
    files: Ruleset,
    filter: Vec<sock_filter>,
) -> io::Result<(Child, SystemCalls)> {
    let (ours, theirs) = UnixStream::pair()?;
    let confine = move || {
        privileges::drop_permanently()?;
        files.enforce()?;
        // With the second flag a signal cannot restart a call that the connect broker is already
        // carrying out.
        let flags =
            libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;
        // SAFETY: with the first flag the call returns a new descriptor.
        fd_passing::send(&theirs, unsafe { own(set_filter(&filter, flags)) }?.as_fd())
    };
    // SAFETY: `confine` only makes system calls; it neither allocates nor locks.
    let child = unsafe { command.pre_exec(confine) }.spawn()?;
    drop(command);
    Ok((
        child,
        SystemCalls(fd_passing::receive(&ours)?.ok_or(io::ErrorKind::UnexpectedEof)?),
    ))
}

/// The source of held system calls. Once it is dropped they fail with ENOSYS.
pub struct SystemCalls(OwnedFd);

/// A system call whose thread waits for [`SystemCall::answer`].
pub struct SystemCall<'a> {
    source: &'a SystemCalls,
    id: u64,
    pub thread: i32,
    pub args: [u64; 6],
}

impl SystemCalls {
    /// Waits for the next call. `None` when no filtered process is left.
    pub fn next(&self) -> Option<SystemCall<'_>> {
        loop {
            let mut polled = libc::pollfd {
                fd: self.0.as_raw_fd(),
                events: libc::POLLIN,
                revents: 0,
            };
            // SAFETY: the pointer and the count describe `polled`.
            retry(|| unsafe { libc::poll(&mut polled, 1, -1) })
                .ok()
                .filter(|_| polled.revents & libc::POLLIN != 0)?;
            // SAFETY: zeros are a valid `seccomp_notif`, which is what the request writes.
            let received = unsafe {
                let mut held: libc::seccomp_notif = zeroed();
                self.request(libc::SECCOMP_IOCTL_NOTIF_RECV, &mut held)
                    .map(|()| held)
            };
            match received {
                Ok(held) => {
                    return Some(SystemCall {
                        source: self,
                        id: held.id,
                        thread: held.pid as i32,
                        args: held.data.args,
                    });
                }
                // The caller was interrupted in the meantime.
                Err(error) if error.raw_os_error() == Some(libc::ENOENT) => {}
                Err(_) => return None,
            }
        }
    }

    /// # Safety
    /// `T` must be the type that `request` reads or writes.
    unsafe fn request<T>(&self, request: libc::Ioctl, argument: &mut T) -> io::Result<()> {
        // SAFETY: the caller's promise.
        retry(|| unsafe { libc::ioctl(self.0.as_raw_fd(), request, &raw mut *argument) }).map(drop)
    }
}

impl SystemCall<'_> {
    /// Copies bytes from the caller's memory, which its other threads may change at any time.
    pub fn read<const N: usize>(&self, address: u64) -> io::Result<[u8; N]> {
        let mut bytes = [0; N];
        let ours = libc::iovec {
            iov_base: bytes.as_mut_ptr().cast(),
            iov_len: N,
        };
        let theirs = libc::iovec {
            iov_base: address as *mut _,
            iov_len: N,
        };
        // SAFETY: only `bytes` is written; the kernel checks the other address.
        check(unsafe { libc::process_vm_readv(self.thread, &ours, 1, &theirs, 1, 0) })?;
        Ok(bytes)
    }

    /// A copy of the descriptor `fd` of `process`, which the calling thread belongs to.
    pub fn copy_descriptor(&self, process: i32, fd: c_int) -> io::Result<OwnedFd> {
        // SAFETY: both calls take numbers and return a new descriptor, and the request reads one
        // `u64`.
        unsafe {
            let process = own(libc::syscall(libc::SYS_pidfd_open, process, 0))?;
            // While the call is still held, the id cannot have passed to another process.
            self.source
                .request(libc::SECCOMP_IOCTL_NOTIF_ID_VALID, &mut { self.id })?;
            own(libc::syscall(
                libc::SYS_pidfd_getfd,
                process.as_raw_fd(),
                fd,
                0,
            ))
        }
    }

    /// Puts `ours` in the place of the caller's descriptor `fd`.
    pub fn replace_descriptor(
        &self,
        fd: c_int,
        ours: &impl AsFd,
        close_on_exec: bool,
    ) -> io::Result<()> {
        let mut order = libc::seccomp_notif_addfd {
            id: self.id,
            flags: libc::SECCOMP_ADDFD_FLAG_SETFD as u32,
            srcfd: ours.as_fd().as_raw_fd() as u32,
            newfd: fd as u32,
            newfd_flags: if close_on_exec {
                libc::O_CLOEXEC as u32
            } else {
                0
            },
        };
        // SAFETY: the request reads one `seccomp_notif_addfd`.
        unsafe {
            self.source
                .request(libc::SECCOMP_IOCTL_NOTIF_ADDFD, &mut order)
        }
    }

    /// Makes the call return 0 or fail. The kernel is never told to carry it out, since its
    /// arguments can change.
    pub fn answer(self, outcome: io::Result<()>) {
        let error = outcome.map_or_else(|error| -error.raw_os_error().unwrap_or(libc::EIO), |()| 0);
        let mut answer = libc::seccomp_notif_resp {
            id: self.id,
            val: 0,
            error,
            flags: 0,
        };
        // SAFETY: the request reads one `seccomp_notif_resp`. It fails only if the caller has died.
        let _ = unsafe {
            self.source
                .request(libc::SECCOMP_IOCTL_NOTIF_SEND, &mut answer)
        };
    }
}
