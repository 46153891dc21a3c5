//! Facts about the process and the machine, resource limits, and waiting on descriptors, for Linux
//! and macOS. `windows.rs` has the same functions for Windows.

use std::ffi::{CStr, CString};
use std::io;
use std::mem::zeroed;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::OnceLock;
use std::time::Duration;

/// Turns C's -1 into the error that `errno` names.
pub(super) fn check<T: PartialEq + From<i8>>(result: T) -> io::Result<T> {
    if result == T::from(-1) {
        Err(io::Error::last_os_error())
    } else {
        Ok(result)
    }
}

/// Like [`check`], but makes the call again when a signal interrupts it.
pub(super) fn retry<T: PartialEq + From<i8>>(mut call: impl FnMut() -> T) -> io::Result<T> {
    loop {
        match check(call()) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            result => return result,
        }
    }
}

pub(super) fn c_path(path: &Path) -> io::Result<CString> {
    Ok(CString::new(path.as_os_str().as_bytes())?)
}

/// Must run first in `main`, before any thread or name look-up.
pub fn prepare_process() {
    #[cfg(all(target_env = "gnu", target_feature = "crt-static"))]
    keep_name_services_built_in();
    // A file size limit then fails the write, as a full disk does.
    super::signals::catch_and_ignore(libc::SIGXFSZ);
    // If this came to us ignored, the kernel would discard our children's exit codes.
    super::signals::restore(libc::SIGCHLD);
}

/// A static glibc would load the modules that `/etc/nsswitch.conf` names. They were built for
/// another glibc, and crash it. `files` and `dns` need no module.
#[cfg(all(target_env = "gnu", target_feature = "crt-static"))]
fn keep_name_services_built_in() {
    unsafe extern "C" {
        fn __nss_configure_lookup(
            database: *const libc::c_char,
            services: *const libc::c_char,
        ) -> libc::c_int;
    }
    // Every database that glibc has, so that no later use of one can bring the crash back.
    let databases = [
        c"aliases",
        c"ethers",
        c"group",
        c"gshadow",
        c"hosts",
        c"initgroups",
        c"netgroup",
        c"networks",
        c"passwd",
        c"protocols",
        c"publickey",
        c"rpc",
        c"services",
        c"shadow",
    ];
    for database in databases {
        let services = if database == c"hosts" {
            c"files dns"
        } else {
            c"files"
        };
        // SAFETY: both arguments are static C strings.
        unsafe { __nss_configure_lookup(database.as_ptr(), services.as_ptr()) };
    }
}

/// A monotonic clock that all processes of this machine share. It starts again at each boot.
pub fn uptime() -> Duration {
    // Both count the time that the machine spends asleep.
    #[cfg(target_os = "linux")]
    let clock = libc::CLOCK_BOOTTIME;
    #[cfg(not(target_os = "linux"))]
    let clock = libc::CLOCK_MONOTONIC;
    read_clock(clock)
}

/// The processor time that the calling thread has used.
pub fn thread_cpu_time() -> Duration {
    read_clock(libc::CLOCK_THREAD_CPUTIME_ID)
}

fn read_clock(clock: libc::clockid_t) -> Duration {
    // SAFETY: zeros are a valid `timespec`, and the call writes only to it.
    let now = unsafe {
        let mut now: libc::timespec = zeroed();
        libc::clock_gettime(clock, &mut now);
        now
    };
    Duration::new(now.tv_sec as u64, now.tv_nsec as u32)
}

/// Raises the soft limit on open files as far as the system allows, and returns the new limit.
pub fn raise_file_limit() -> u64 {
    // macOS calls its hard limit infinite, but refuses more than OPEN_MAX.
    let most = if cfg!(target_os = "macos") {
        10_240
    } else {
        1 << 20
    };
    set_file_limit(first_file_limit().max(most));
    file_limits().rlim_cur as _
}

/// Lets as many connections wait to be accepted as the system allows. The standard library asks for
/// 128.
pub fn widen_backlog(listener: &std::net::TcpListener) -> io::Result<()> {
    // SAFETY: the call takes only numbers, and the descriptor is open while it is borrowed.
    check(unsafe { libc::listen(listener.as_raw_fd(), libc::c_int::MAX) }).map(drop)
}

/// How many processes and threads this user may have in all.
pub fn thread_limit() -> usize {
    let mut limits = libc::rlimit {
        rlim_cur: libc::RLIM_INFINITY,
        rlim_max: libc::RLIM_INFINITY,
    };
    // SAFETY: the call writes only to its argument.
    unsafe { libc::getrlimit(libc::RLIMIT_NPROC, &mut limits) };
    usize::try_from(limits.rlim_cur).unwrap_or(usize::MAX)
}

/// The limit on open files before it was raised. Other programs expect it: `select` breaks past
/// 1,024.
pub fn first_file_limit() -> libc::rlim_t {
    static FIRST: OnceLock<libc::rlim_t> = OnceLock::new();
    *FIRST.get_or_init(|| file_limits().rlim_cur)
}

/// Sets the soft limit on open files, but no higher than the hard limit.
pub fn set_file_limit(wanted: libc::rlim_t) {
    let limits = file_limits();
    // SAFETY: the call only reads its argument.
    unsafe {
        libc::setrlimit(
            libc::RLIMIT_NOFILE,
            &libc::rlimit {
                rlim_cur: wanted.min(limits.rlim_max),
                ..limits
            },
        )
    };
}

fn file_limits() -> libc::rlimit {
    let mut limits = libc::rlimit {
        rlim_cur: 0,
        rlim_max: 0,
    };
    // SAFETY: the call writes only to `limits`, and cannot fail for this resource.
    unsafe { libc::getrlimit(libc::RLIMIT_NOFILE, &mut limits) };
    limits
}

/// The columns of the terminal on standard error, if there is one and it knows its size.
pub fn terminal_width() -> Option<usize> {
    let mut size = libc::winsize {
        ws_row: 0,
        ws_col: 0,
        ws_xpixel: 0,
        ws_ypixel: 0,
    };
    // SAFETY: TIOCGWINSZ writes one `winsize`.
    check(unsafe { libc::ioctl(libc::STDERR_FILENO, libc::TIOCGWINSZ, &mut size) }).ok()?;
    (size.ws_col > 0).then_some(size.ws_col.into())
}

/// The effective user id.
pub fn own_user() -> u32 {
    // SAFETY: takes no arguments and cannot fail.
    unsafe { libc::geteuid() }
}

pub fn is_root() -> bool {
    own_user() == 0
}

pub fn host_name() -> Option<String> {
    let mut name = [0u8; 256];
    // SAFETY: the pointer and the length describe `name`.
    check(unsafe { libc::gethostname(name.as_mut_ptr().cast(), name.len()) }).ok()?;
    let name = CStr::from_bytes_until_nul(&name).ok()?;
    Some(name.to_string_lossy().into_owned())
}

/// Whether the error means that this machine has run out of something, and may do better later.
pub fn is_shortage(error: &io::Error) -> bool {
    use io::ErrorKind::{OutOfMemory, QuotaExceeded, StorageFull};
    // EAGAIN is what a thread or a process that cannot be started gives.
    let errnos = [libc::EMFILE, libc::ENFILE, libc::EAGAIN, libc::ENOBUFS];
    error
        .raw_os_error()
        .is_some_and(|errno| errnos.contains(&errno))
        || matches!(error.kind(), OutOfMemory | QuotaExceeded | StorageFull)
}

/// The bytes that an ordinary user may still write to the file system of `path`.
pub fn free_space(path: &Path) -> io::Result<u64> {
    let path = c_path(path)?;
    // SAFETY: zeros are a valid `statvfs`; the call reads the C string and writes only to it.
    let facts = unsafe {
        let mut facts: libc::statvfs = zeroed();
        check(libc::statvfs(path.as_ptr(), &mut facts))?;
        facts
    };
    #[allow(
        clippy::unnecessary_cast,
        reason = "the fields' types differ between systems"
    )]
    Ok((facts.f_bavail as u64).saturating_mul(facts.f_frsize as u64))
}

/// Waits until one of `sources` can be read or is closed, and says which. `None` waits without a
/// limit.
pub fn readable<const N: usize>(
    sources: [BorrowedFd; N],
    limit: Option<Duration>,
) -> io::Result<[bool; N]> {
    let mut polled = sources.map(|fd| libc::pollfd {
        fd: fd.as_raw_fd(),
        events: libc::POLLIN,
        revents: 0,
    });
    let millis = limit.map_or(-1, |limit| {
        limit
            .as_micros()
            .div_ceil(1000)
            .try_into()
            .unwrap_or(i32::MAX)
    });
    // SAFETY: the pointer and the count describe `polled`.
    retry(|| unsafe { libc::poll(polled.as_mut_ptr(), N as libc::nfds_t, millis) })?;
    Ok(polled.map(|entry| entry.revents != 0))
}

/// The bytes that wait in a pipe.
pub fn unread_bytes(pipe: &impl AsFd) -> io::Result<usize> {
    let mut count: libc::c_int = 0;
    // SAFETY: FIONREAD writes one `c_int`.
    check(unsafe { libc::ioctl(pipe.as_fd().as_raw_fd(), libc::FIONREAD, &mut count) })?;
    Ok(count as usize)
}
