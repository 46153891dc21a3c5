//! The namespace mode. The command gets a network with nothing in it but the proxy's listener,
//! process ids that end with the job, and a view of the files in which the hidden paths are covered.
//!
//! ```text
//! agent ── init process ──(new namespaces)── init process, as process 1 and supervisor ── command
//! ```

use std::collections::BTreeSet;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::{env, fs};

use super::mounts::Mounts;
use super::{filter, landlock};
use crate::confine::sandbox::file_rules::FileRules;
use crate::confine::sandbox::step::{StepError, step};
use crate::sys::namespaces::{self as ns, fork_into};
use crate::sys::{self, children, privileges, seccomp};

/// Forks into new namespaces and confines the child. It returns only in the child, or with the step
/// that failed. The parent waits for the child to end, runs `afterwards`, and exits.
pub fn enter(
    rules: &FileRules,
    binary: Option<&Path>,
    afterwards: impl FnOnce(),
) -> Result<(), StepError> {
    become_process_1(afterwards)?;
    children::start_session();
    arrange_files(rules, binary)?;
    step("bringing up loopback", ns::bring_loopback_up())?;
    step("refusing tracers", privileges::refuse_tracing())?;
    step("dropping privileges", privileges::drop_permanently())?;
    // A network namespace keeps only abstract sockets apart, not those with a path.
    let has_unix_sockets = landlock::guards_unix_sockets();
    if has_unix_sockets {
        step(
            "closing others' Unix sockets",
            landlock::close_others_unix_sockets(),
        )?;
    }
    let network = filter::Network::Own { has_unix_sockets };
    let filter = step("making the seccomp filter", filter::build(network))?;
    step("loading the seccomp filter", seccomp::load(&filter))
}

fn become_process_1(afterwards: impl FnOnce()) -> Result<(), StepError> {
    // The child waits on this pipe until the parent has mapped its user ids.
    let (mut mapped, mut announce) = step("making a pipe", io::pipe())?;
    let others = libc::CLONE_NEWNET | libc::CLONE_NEWNS | libc::CLONE_NEWPID;
    let mut forked = fork_into(others | libc::CLONE_NEWUSER);
    let has_own_users = forked.is_ok();
    // Root can do without a user namespace.
    if !has_own_users && sys::is_root() {
        forked = fork_into(others);
    }
    let Some(child) = step("creating namespaces", forked)? else {
        drop(announce);
        // If the byte does not come, the parent has failed and reports why.
        if mapped.read_exact(&mut [0]).is_err() {
            std::process::exit(1);
        }
        return Ok(());
    };
    if has_own_users {
        step("mapping user ids", map_ids(child))?;
    }
    step("releasing process 1", announce.write_all(&[0]))?;
    step("letting go of the output", children::discard_output())?;
    // The child can be collected only when everything in its namespace is gone, so our exit tells
    // the agent that.
    children::reap(true);
    afterwards();
    std::process::exit(0)
}

/// Gives ids the same meaning inside as outside: all of them for root, and an ordinary user's own.
fn map_ids(child: i32) -> io::Result<()> {
    let (user, group) = ns::own_ids();
    if user != 0 {
        fs::write(format!("/proc/{child}/setgroups"), "deny")?;
    }
    for (file, id) in [("uid_map", user), ("gid_map", group)] {
        let map = match user {
            0 => identity_map(&fs::read_to_string(format!("/proc/self/{file}"))?),
            _ => format!("{id} {id} 1"),
        };
        fs::write(format!("/proc/{child}/{file}"), map)?;
    }
    Ok(())
}

/// In a container, root has only the ranges of its own map, whose lines are `first outside count`.
fn identity_map(own: &str) -> String {
    let mut map = String::new();
    for line in own.lines() {
        if let [first, _, count] = line.split_whitespace().collect::<Vec<_>>()[..] {
            map += &format!("{first} {first} {count}\n");
        }
    }
    map
}

/// Sets up the mounts: covers what is hidden, protects the binary, and applies `writable`.
fn arrange_files(rules: &FileRules, binary: Option<&Path>) -> Result<(), StepError> {
    let cwd = env::current_dir();
    step("making mounts private", ns::stop_mount_propagation())?;
    // First, so that what is covered below is covered in the writable folders too.
    if let Some(writable) = &rules.writable {
        step("making the files read-only", open_only(writable))?;
        step(
            "making a private /dev/shm",
            replace_shared_memory(rules, binary),
        )?;
    }
    let mounts = step("reading the mount table", Mounts::read())?;
    let hidden = mounts.paths_to(&rules.hidden);
    let binary = binary.filter(|binary| !hidden.iter().any(|path| binary.starts_with(path)));

    step(
        "pinning the hidden paths' parents",
        pin_parents(rules, binary),
    )?;
    for path in &hidden {
        let covered = if path.is_dir() {
            ns::cover(path)
        } else {
            ns::cover_file(path)
        };
        step(&format!("covering {}", path.display()), covered)?;
    }
    if let Some(binary) = binary {
        step("protecting the agent's binary", bind_read_only(binary))?;
    }
    // A container that masks parts of its own /proc refuses this. The old /proc then stays, which
    // is safe too, but shows the process ids from outside.
    let _ = ns::mount_proc();
    if sys::is_root() {
        step("protecting the kernel's settings", protect_kernel(&mounts))?;
    }

    // A working folder that we came in with would still see what was there before the mounts.
    match cwd {
        Ok(cwd) if !hidden.iter().any(|path| cwd.starts_with(path)) => {
            // A folder that this user cannot reach by its path may still be worked in.
            let _ = env::set_current_dir(cwd);
            Ok(())
        }
        _ => step("leaving a hidden folder", env::set_current_dir("/")),
    }
}

/// Makes every mount read-only, and then puts a copy of each folder, as it was before, over it.
fn open_only(folders: &[PathBuf]) -> io::Result<()> {
    if folders.iter().any(|folder| folder == Path::new("/")) {
        return Ok(());
    }
    let copies: io::Result<Vec<_>> = folders.iter().map(|path| ns::copy_mounts(path)).collect();
    let copies = copies?;
    ns::make_all_read_only()?;
    for (copy, folder) in copies.iter().zip(folders) {
        ns::attach_mounts(copy, folder)?;
    }
    Ok(())
}

/// Gives the command a private, writable /dev/shm, which Python's multiprocessing and others need.
/// It is skipped if that would hide a path that the command needs.
fn replace_shared_memory(rules: &FileRules, binary: Option<&Path>) -> io::Result<()> {
    let Ok(shared) = Path::new("/dev/shm").canonicalize() else {
        return Ok(());
    };
    let folders = rules.writable.iter().flatten().chain(&rules.hidden);
    let mut needed = folders.map(PathBuf::as_path).chain(binary);
    if needed.any(|path| path.starts_with(&shared) || shared.starts_with(path)) {
        return Ok(());
    }
    ns::mount_memory(&shared)
}

/// Renaming a parent of a hidden path would show it to the next job, and make room for a forged one.
/// But a mount point cannot be renamed. Mounts on the parents themselves would break renames across
/// them, so they go on a copy of the whole tree, which is put on the state folder for a cover to hide.
fn pin_parents(rules: &FileRules, binary: Option<&Path>) -> io::Result<()> {
    let home = &rules.home;
    let parents = rules
        .hidden
        .iter()
        .map(PathBuf::as_path)
        .chain(binary)
        .flat_map(|path| path.ancestors().skip(1));
    let in_copy: BTreeSet<PathBuf> = parents
        .filter_map(|parent| Some(home.join(parent.strip_prefix("/").ok()?)))
        .filter(|path| path != home)
        .collect();
    ns::bind(Path::new("/"), home)?;
    in_copy
        .iter()
        .rev()
        .try_for_each(|parent| ns::cover(parent))
}

/// Makes the kernel's settings read-only. Root needs no capability to write to them, and could use
/// them to have the kernel run a program outside the sandbox.
fn protect_kernel(mounts: &Mounts) -> io::Result<()> {
    for path in ["/proc/sys", "/proc/sysrq-trigger"]
        .map(Path::new)
        .into_iter()
        .filter(|path| path.exists())
    {
        bind_read_only(path)?;
    }
    for point in mounts
        .points()
        .filter(|point| point.starts_with("/sys") || point.starts_with("/proc/sys"))
    {
        match ns::make_read_only(point) {
            // A later mount hides this one.
            Err(error) if matches!(error.raw_os_error(), Some(libc::ENOENT | libc::EINVAL)) => {}
            other => other?,
        }
    }
    Ok(())
}

fn bind_read_only(path: &Path) -> io::Result<()> {
    ns::bind(path, path)?;
    ns::make_read_only(path)
}

#[cfg(test)]
mod tests {
    #[test]
    fn root_in_a_container_maps_only_the_ids_that_it_has() {
        assert_eq!(
            super::identity_map("   0   1000   1\n   1 100000  65536\n"),
            "0 0 1\n1 1 65536\n"
        );
    }
}
