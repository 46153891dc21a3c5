//! The system calls for Linux namespaces: entering new ones, and setting up their mounts and
//! loopback interface. What is mounted where is decided in `confine::sandbox`.

use std::ffi::CStr;
use std::io;
use std::mem::zeroed;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::Path;
use std::ptr::null;

use libc::{c_int, c_ulong};

use super::sockets;
use super::unix::{c_path, check};

/// Forks into the new namespaces that the `CLONE_NEW*` flags name. Gives the parent the child's id,
/// and the child `None`. The child dies with the parent. Refused once the process has a second
/// thread.
pub fn fork_into(namespaces: c_int) -> io::Result<Option<i32>> {
    if std::fs::read_dir("/proc/self/task")?.count() != 1 {
        return Err(io::Error::other("the process has several threads"));
    }
    // SAFETY: without a stack of its own `clone` is a fork, and with one thread the child may do
    // anything.
    let pid = check(unsafe {
        libc::syscall(
            libc::SYS_clone,
            (namespaces | libc::SIGCHLD) as c_ulong,
            0usize,
            0usize,
            0usize,
            0usize,
        )
    })?;
    if pid == 0 {
        // SAFETY: takes only numbers.
        unsafe { libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL as c_ulong) };
    }
    Ok((pid != 0).then_some(pid as i32))
}

/// The effective user and group.
pub fn own_ids() -> (u32, u32) {
    // SAFETY: neither takes arguments or can fail.
    unsafe { (libc::geteuid(), libc::getegid()) }
}

/// Keeps our mounts from reaching the rest of the machine, while its mounts still reach us.
pub fn stop_mount_propagation() -> io::Result<()> {
    mount(
        c"none",
        Path::new("/"),
        c"",
        libc::MS_REC | libc::MS_SLAVE,
        None,
    )
}

/// Mounts a new `/proc`, which shows only the processes of our PID namespace.
pub fn mount_proc() -> io::Result<()> {
    mount(
        c"proc",
        Path::new("/proc"),
        c"proc",
        libc::MS_NOSUID | libc::MS_NODEV | libc::MS_NOEXEC,
        None,
    )
}

/// Puts an empty folder that nobody may enter or change over `folder`.
pub fn cover(folder: &Path) -> io::Result<()> {
    mount(c"tmpfs", folder, c"tmpfs", libc::MS_RDONLY, Some(c"mode=0"))
}

/// Puts a file that nobody can open over `file`: a device, on a mount that allows none.
pub fn cover_file(file: &Path) -> io::Result<()> {
    bind(Path::new("/dev/null"), file)?;
    remount(file, libc::MS_RDONLY | libc::MS_NODEV)
}

/// Puts an empty folder in memory, in which anyone may write, over `folder`.
pub fn mount_memory(folder: &Path) -> io::Result<()> {
    let flags = libc::MS_NOSUID | libc::MS_NODEV;
    mount(c"tmpfs", folder, c"tmpfs", flags, Some(c"mode=1777"))
}

/// A copy of what shows at `path` and below it, which is not mounted anywhere yet. The constants
/// here and in the next two functions are from `linux/mount.h`.
pub fn copy_mounts(path: &Path) -> io::Result<OwnedFd> {
    const OPEN_TREE_CLONE: c_int = 1;
    let path = c_path(path)?;
    let flags = OPEN_TREE_CLONE | libc::O_CLOEXEC | libc::AT_RECURSIVE;
    // SAFETY: the call only reads the C string, and returns a new descriptor.
    unsafe {
        sockets::own(libc::syscall(
            libc::SYS_open_tree,
            libc::AT_FDCWD,
            path.as_ptr(),
            flags,
        ))
    }
}

/// Mounts a copy from [`copy_mounts`] at `target`.
pub fn attach_mounts(copy: &OwnedFd, target: &Path) -> io::Result<()> {
    const MOVE_MOUNT_F_EMPTY_PATH: c_int = 4;
    let target = c_path(target)?;
    // SAFETY: the descriptor is open, and the call only reads the two C strings.
    let attached = unsafe {
        libc::syscall(
            libc::SYS_move_mount,
            copy.as_raw_fd(),
            c"".as_ptr(),
            libc::AT_FDCWD,
            target.as_ptr(),
            MOVE_MOUNT_F_EMPTY_PATH,
        )
    };
    check(attached).map(drop)
}

/// Makes every mount read-only at once, and keeps out those that the machine makes later. It needs
/// Linux 5.12.
pub fn make_all_read_only() -> io::Result<()> {
    #[repr(C)]
    struct MountAttr {
        set: u64,
        clear: u64,
        propagation: u64,
        user_namespace: u64,
    }
    const MOUNT_ATTR_RDONLY: u64 = 1;
    const MS_PRIVATE: u64 = 1 << 18;
    let change = MountAttr {
        set: MOUNT_ATTR_RDONLY,
        clear: 0,
        propagation: MS_PRIVATE,
        user_namespace: 0,
    };
    // SAFETY: the call only reads the C string and `change`, whose size it is given.
    let changed = unsafe {
        libc::syscall(
            libc::SYS_mount_setattr,
            libc::AT_FDCWD,
            c"/".as_ptr(),
            libc::AT_RECURSIVE,
            &raw const change,
            size_of::<MountAttr>(),
        )
    };
    check(changed).map(drop)
}

/// Shows `source`, and the mounts below it, at `target`.
pub fn bind(source: &Path, target: &Path) -> io::Result<()> {
    mount(
        &c_path(source)?,
        target,
        c"",
        libc::MS_BIND | libc::MS_REC,
        None,
    )
}

/// Remounts one mount read-only. The mounts below it stay as they are.
pub fn make_read_only(mount_point: &Path) -> io::Result<()> {
    remount(mount_point, libc::MS_RDONLY)
}

fn remount(mount_point: &Path, restrictions: c_ulong) -> io::Result<()> {
    let path = c_path(mount_point)?;
    // SAFETY: zeros are a valid `statvfs`; the call reads the C string and writes only to it.
    let present = unsafe {
        let mut facts: libc::statvfs = zeroed();
        check(libc::statvfs(path.as_ptr(), &mut facts))?;
        facts.f_flag
    };
    // A user namespace may not drop these. Their ST_ and MS_ values are the same.
    let kept = present & (libc::MS_NOSUID | libc::MS_NODEV | libc::MS_NOEXEC);
    mount(
        c"none",
        mount_point,
        c"",
        libc::MS_REMOUNT | libc::MS_BIND | restrictions | kept,
        None,
    )
}

fn mount(
    source: &CStr,
    target: &Path,
    kind: &CStr,
    flags: c_ulong,
    options: Option<&CStr>,
) -> io::Result<()> {
    let (target, options) = (c_path(target)?, options.map_or(null(), CStr::as_ptr));
    // SAFETY: every pointer is a C string that outlives the call, or null where that is allowed.
    check(unsafe {
        libc::mount(
            source.as_ptr(),
            target.as_ptr(),
            kind.as_ptr(),
            flags,
            options.cast(),
        )
    })
    .map(drop)
}

/// A new network namespace starts with its loopback interface down.
pub fn bring_loopback_up() -> io::Result<()> {
    let socket = sockets::open(libc::AF_INET, libc::SOCK_DGRAM)?;
    // SAFETY: zeros are a valid `ifreq`, and the call only reads it.
    unsafe {
        let mut request: libc::ifreq = zeroed();
        request.ifr_name[..2].copy_from_slice(&b"lo".map(|letter| letter as libc::c_char));
        request.ifr_ifru.ifru_flags =
            (libc::IFF_UP | libc::IFF_LOOPBACK | libc::IFF_RUNNING) as libc::c_short;
        check(libc::ioctl(
            socket.as_raw_fd(),
            libc::SIOCSIFFLAGS as _,
            &request,
        ))
        .map(drop)
    }
}
