//! A setting of glibc's allocator that can only be made as a program starts.

use super::unix::c_path;
use std::ffi::{CString, OsString};
use std::os::unix::ffi::OsStringExt;
use std::{env, io, ptr};

const TUNABLES: &str = "GLIBC_TUNABLES";

/// glibc keeps some 20 KB of freed memory aside for each thread. To turn that off, this process
/// becomes itself again, with the same id and arguments. Returns if that is done already, if the
/// operator has tunables of their own, or if it cannot be done.
pub fn restart_without_thread_caches() {
    // SAFETY: the call takes only a number.
    let is_privileged = unsafe { libc::getauxval(libc::AT_SECURE) } != 0;
    // A binary with capabilities ignores the variable and may never see it.
    if is_privileged || env::var_os(TUNABLES).is_some() {
        return;
    }
    let mut variables = vec![format!("{TUNABLES}=glibc.malloc.tcache_count=0").into()];
    for (mut variable, value) in env::vars_os() {
        variable.push("=");
        variable.push(value);
        variables.push(variable);
    }
    if let Err(error) = become_self(variables) {
        log::debug!("each thread keeps its cache of memory: {error}");
    }
}

/// Not by `Command::exec`, which under an emulator would hand the binary to `sh` as a script.
fn become_self(variables: Vec<OsString>) -> io::Result<()> {
    let binary = c_path(&env::current_exe()?)?;
    let arguments = c_strings(env::args_os().collect())?;
    let variables = c_strings(variables)?;
    let (argv, envp) = (pointers_to(&arguments), pointers_to(&variables));
    // SAFETY: both lists end in a null pointer, and their strings outlive the call.
    unsafe { libc::execve(binary.as_ptr(), argv.as_ptr(), envp.as_ptr()) };
    Err(io::Error::last_os_error())
}

fn c_strings(texts: Vec<OsString>) -> io::Result<Vec<CString>> {
    let convert = |text: OsString| Ok(CString::new(text.into_vec())?);
    texts.into_iter().map(convert).collect()
}

fn pointers_to(strings: &[CString]) -> Vec<*const libc::c_char> {
    let pointers = strings.iter().map(|string| string.as_ptr());
    pointers.chain([ptr::null()]).collect()
}
