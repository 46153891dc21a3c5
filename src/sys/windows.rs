//! Facts about the process and the machine, and Ctrl-C, for Windows. `unix.rs` has the same
//! functions for Linux and macOS.

use std::io;
use std::os::windows::ffi::OsStrExt;
use std::os::windows::io::{AsHandle, AsRawHandle};
use std::path::Path;
use std::ptr::null_mut;
use std::sync::Mutex;
use std::time::Duration;

use windows_sys::Win32::Foundation::{FILETIME, HANDLE_FLAG_INHERIT, SetHandleInformation};
use windows_sys::Win32::Storage::FileSystem::GetDiskFreeSpaceExW;
use windows_sys::Win32::System::Console::{
    CONSOLE_SCREEN_BUFFER_INFO, CTRL_BREAK_EVENT, CTRL_C_EVENT, GetConsoleScreenBufferInfo,
    SetConsoleCtrlHandler,
};
use windows_sys::Win32::System::Performance::{QueryPerformanceCounter, QueryPerformanceFrequency};
use windows_sys::Win32::System::Pipes::PeekNamedPipe;
use windows_sys::Win32::System::Threading::{GetCurrentThread, GetThreadTimes};
use windows_sys::core::BOOL;

use super::Signal;
use crate::base::cancel::lock;

type Reaction = Box<dyn Fn(Signal) + Send>;
static REACTION: Mutex<Option<Reaction>> = Mutex::new(None);

/// Turns Windows' FALSE into the error that `GetLastError` names.
pub(super) fn check(result: BOOL) -> io::Result<()> {
    if result == 0 {
        Err(io::Error::last_os_error())
    } else {
        Ok(())
    }
}

/// Must run first in `main`. Keeps our standard streams from commands, whose background processes
/// would hold them open.
pub fn prepare_process() {
    for stream in [
        io::stdin().as_raw_handle(),
        io::stdout().as_raw_handle(),
        io::stderr().as_raw_handle(),
    ] {
        // SAFETY: changes only a flag, and refuses a handle that is not open.
        unsafe { SetHandleInformation(stream, HANDLE_FLAG_INHERIT, 0) };
    }
}

/// Lets the programs that start from now on inherit `handle`, and gives its number there.
pub fn make_inheritable(handle: &impl AsHandle) -> io::Result<usize> {
    let handle = handle.as_handle().as_raw_handle();
    // SAFETY: the handle is open, and the call changes only a flag.
    check(unsafe { SetHandleInformation(handle, HANDLE_FLAG_INHERIT, HANDLE_FLAG_INHERIT) })?;
    Ok(handle as usize)
}

/// Whether the error means that this machine has run out of something, and may do better later.
pub fn is_shortage(error: &io::Error) -> bool {
    use io::ErrorKind::{OutOfMemory, QuotaExceeded, StorageFull};
    // Too many open files, no system resources, too many sockets, and no buffer space.
    matches!(error.raw_os_error(), Some(4 | 1450 | 10024 | 10055))
        || matches!(error.kind(), OutOfMemory | QuotaExceeded | StorageFull)
}

pub fn host_name() -> Option<String> {
    std::env::var("COMPUTERNAME").ok()
}

/// Windows has no small limit on sockets.
pub fn raise_file_limit() -> u64 {
    u64::MAX
}

/// Windows keeps the backlog that a socket began to listen with.
pub fn widen_backlog(_: &std::net::TcpListener) -> io::Result<()> {
    Ok(())
}

pub fn thread_limit() -> usize {
    usize::MAX
}

/// An administrator is not root: browsers keep their sandbox.
pub fn is_root() -> bool {
    false
}

/// Calls `react` on a thread of its own for each request to end the process. A later call replaces
/// an earlier one.
pub fn on_termination(react: impl Fn(Signal) + Send + 'static) -> io::Result<()> {
    extern "system" fn handle(event: u32) -> BOOL {
        let typed = matches!(event, CTRL_C_EVENT | CTRL_BREAK_EVENT);
        if let Some(react) = &*lock(&REACTION) {
            react(if typed {
                Signal::Interrupt
            } else {
                Signal::Terminate
            });
        }
        if !typed {
            // Windows ends the process when this returns, or after five seconds.
            std::thread::sleep(Duration::from_secs(5));
        }
        1
    }
    *lock(&REACTION) = Some(Box::new(react));
    // SAFETY: the handler is a plain function, which Windows calls on a new thread.
    check(unsafe { SetConsoleCtrlHandler(Some(handle), 1) })
}

/// A monotonic clock that all processes of this machine share. It starts again at each boot.
pub fn uptime() -> Duration {
    let (mut ticks, mut per_second) = (0, 1);
    // SAFETY: each call writes one integer, and neither can fail.
    unsafe {
        QueryPerformanceCounter(&mut ticks);
        QueryPerformanceFrequency(&mut per_second);
    }
    Duration::from_nanos((ticks as u128 * 1_000_000_000 / per_second as u128) as u64)
}

/// The processor time that the calling thread has used.
pub fn thread_cpu_time() -> Duration {
    let [mut created, mut exited, mut kernel, mut user] = [FILETIME::default(); 4];
    // SAFETY: the handle stands for this thread, and the call writes only to the four times.
    unsafe {
        GetThreadTimes(
            GetCurrentThread(),
            &mut created,
            &mut exited,
            &mut kernel,
            &mut user,
        )
    };
    duration_of(kernel) + duration_of(user)
}

/// A `FILETIME` counts in steps of 100 ns.
fn duration_of(time: FILETIME) -> Duration {
    let steps = u64::from(time.dwHighDateTime) << 32 | u64::from(time.dwLowDateTime);
    Duration::from_nanos(steps * 100)
}

/// The columns of the console on standard error, if there is one.
pub fn terminal_width() -> Option<usize> {
    let mut info = CONSOLE_SCREEN_BUFFER_INFO::default();
    // SAFETY: the call writes only to `info`, and refuses a handle that is not a console.
    check(unsafe { GetConsoleScreenBufferInfo(io::stderr().as_raw_handle(), &mut info) }).ok()?;
    usize::try_from(info.srWindow.Right - info.srWindow.Left + 1).ok()
}

/// The bytes that this user may still write to the volume of the folder `path`.
pub fn free_space(path: &Path) -> io::Result<u64> {
    let path: Vec<u16> = path.as_os_str().encode_wide().chain([0]).collect();
    let mut free = 0;
    // SAFETY: `path` ends in a zero, and the call writes only to `free`.
    check(unsafe { GetDiskFreeSpaceExW(path.as_ptr(), &mut free, null_mut(), null_mut()) })?;
    Ok(free)
}

/// The bytes that wait in a pipe. It is an error once the pipe is empty and has no writer.
pub fn unread_bytes(pipe: &impl AsHandle) -> io::Result<usize> {
    let (pipe, mut count) = (pipe.as_handle().as_raw_handle(), 0);
    // SAFETY: the handle is open, and the call writes only to `count`.
    check(unsafe { PeekNamedPipe(pipe, null_mut(), 0, null_mut(), &mut count, null_mut()) })?;
    Ok(count as usize)
}
