//! Landlock's three system calls. The constants and layouts are from `linux/landlock.h`. Which
//! paths get which rights is decided in `confine::sandbox`.

use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::ptr::null;

use super::sockets::own;
use super::unix::check;

pub const EXECUTE: u64 = 1 << 0;
const WRITE_FILE: u64 = 1 << 1;
pub const READ_FILE: u64 = 1 << 2;
pub const READ_DIR: u64 = 1 << 3;
/// Moving or linking a file to another folder. Every ruleset denies it unless it is granted.
pub const REFER: u64 = 1 << 13;
const TRUNCATE: u64 = 1 << 14;
/// Reaching a Unix socket by its path, if a process outside has made it. It needs version 9.
pub const RESOLVE_UNIX: u64 = 1 << 16;
/// The rights that can be given on a file.
pub const FILE_RIGHTS: u64 = EXECUTE | WRITE_FILE | READ_FILE | TRUNCATE;
/// Every right of version 3.
pub const ALL_RIGHTS: u64 = (1 << 15) - 1;
const SCOPE_SIGNAL: u64 = 1 << 1;

/// The version of Landlock that the kernel offers.
pub fn version() -> io::Result<u32> {
    // SAFETY: with this flag the call reads nothing.
    check(unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, null::<u8>(), 0usize, 1) })
        .map(|abi| abi as u32)
}

/// Denies some rights wherever they were not granted.
pub struct Ruleset(OwnedFd);

impl Ruleset {
    /// `own_signals_only`, which needs version 6, also denies signals to processes outside.
    pub fn new(rights: u64, own_signals_only: bool) -> io::Result<Self> {
        // Files, network, scopes. An older kernel accepts fields that it does not know while they
        // are zero.
        let handled = [rights, 0, if own_signals_only { SCOPE_SIGNAL } else { 0 }];
        // SAFETY: the pointer and the size describe `handled`, and the call returns a new
        // descriptor.
        unsafe {
            own(libc::syscall(
                libc::SYS_landlock_create_ruleset,
                handled.as_ptr(),
                size_of_val(&handled),
                0,
            ))
        }
        .map(Self)
    }

    /// Grants `rights` on a file, or on a folder and all below it.
    pub fn grant(&self, beneath: &impl AsFd, rights: u64) -> io::Result<()> {
        #[repr(C, packed)]
        struct PathBeneath(u64, i32);
        let rule = PathBeneath(rights, beneath.as_fd().as_raw_fd());
        // SAFETY: rule type 1 reads one `PathBeneath`.
        check(unsafe {
            libc::syscall(
                libc::SYS_landlock_add_rule,
                self.0.as_raw_fd(),
                1,
                &raw const rule,
                0,
            )
        })
        .map(drop)
    }

    /// Restricts this thread, and every process that it starts, for good.
    pub fn enforce(&self) -> io::Result<()> {
        // SAFETY: takes only numbers.
        check(unsafe { libc::syscall(libc::SYS_landlock_restrict_self, self.0.as_raw_fd(), 0) })
            .map(drop)
    }
}
