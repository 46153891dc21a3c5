//! Giving up Linux capabilities. The numbers are from `linux/capability.h`.

use std::io;

use libc::c_ulong;

use super::unix::{check, is_root};

/// What root needs to be root over files and its own processes: CHOWN, DAC_OVERRIDE, FOWNER,
/// FSETID, KILL, SETGID, SETUID and NET_BIND_SERVICE.
const KEPT_BY_ROOT: u32 = 1 << 0 | 1 << 1 | 1 << 3 | 1 << 4 | 1 << 5 | 1 << 6 | 1 << 7 | 1 << 10;
const VERSION_3: u32 = 0x2008_0522;

/// Drops this thread's other capabilities for good: no program that it starts gains any,
/// set-user-id or not. Allocates nothing, so it may run between `fork` and `exec`.
pub fn drop_permanently() -> io::Result<()> {
    let kept = if is_root() { KEPT_BY_ROOT } else { 0 };
    // Effective, permitted and inheritable, for capabilities 0 to 31 and then 32 to 63.
    let (mut header, mut sets) = ([VERSION_3, 0], [0u32; 6]);
    // SAFETY: `prctl` takes only numbers here, and the two arrays have the layout of version 3.
    unsafe {
        check(libc::prctl(
            libc::PR_SET_NO_NEW_PRIVS,
            1 as c_ulong,
            0 as c_ulong,
            0 as c_ulong,
            0 as c_ulong,
        ))?;
        for capability in (0..64).filter(|number| u64::from(kept) >> number & 1 == 0) {
            // It fails past the last capability, or if we may not; no-new-privs holds the line
            // without it.
            if libc::prctl(libc::PR_CAPBSET_DROP, capability as c_ulong) != 0 {
                break;
            }
        }
        check(libc::syscall(
            libc::SYS_capget,
            header.as_mut_ptr(),
            sets.as_mut_ptr(),
        ))?;
        sets = [sets[0] & kept, sets[1] & kept, 0, 0, 0, 0];
        check(libc::syscall(
            libc::SYS_capset,
            header.as_mut_ptr(),
            sets.as_ptr(),
        ))
        .map(drop)
    }
}

/// Keeps the user's other processes from tracing this one or taking its descriptors.
pub fn refuse_tracing() -> io::Result<()> {
    // SAFETY: takes only numbers.
    check(unsafe { libc::prctl(libc::PR_SET_DUMPABLE, 0 as c_ulong) }).map(drop)
}
