//! The supervisor: a second process of this binary that is the parent of one program. It reports
//! the program's exit, collects orphans, and kills whatever is left when the agent closes the
//! control socket. As a separate process, it can still do that after the agent was killed.

use std::collections::{BTreeSet, HashMap};
use std::io::{self, Read};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use super::control::{self, Instruction, Program, Started};
use crate::base::cancel::POLL;
use crate::sys::children::{self, Reaped};
use crate::sys::{self, fd_passing, signals};

/// The argument that makes the binary a supervisor.
pub const ROLE: &str = "--internal-supervisor";

pub fn main() -> io::Result<()> {
    supervise(&detach()?, |mut command| command.spawn())
}

/// Detaches this process from the agent's terminal, signals and descriptors. Returns the control
/// socket, which is its standard input.
pub fn detach() -> io::Result<UnixStream> {
    children::start_session();
    // A service manager signals all of a service at once; the supervisor must stay until the agent
    // has gone.
    for signal in [libc::SIGHUP, libc::SIGINT, libc::SIGQUIT, libc::SIGTERM] {
        signals::catch_and_ignore(signal);
    }
    children::close_descriptors_on_exec()?;
    Ok(io::stdin().as_fd().try_clone_to_owned()?.into())
}

/// Receives the program from the agent, starts it with `spawn`, and watches it to the end.
pub fn supervise(
    agent: &UnixStream,
    spawn: impl FnOnce(Command) -> io::Result<Child>,
) -> io::Result<()> {
    children::adopt_orphans();
    let sigchld = signals::catch([libc::SIGCHLD])?;
    let program: Program = control::receive(agent)?;
    sys::set_file_limit(program.file_limit);
    let has_duplex = program.has_duplex;
    let mut command = bind_to_self(program.into());
    if has_duplex {
        let socket = fd_passing::receive(agent)?.ok_or(io::ErrorKind::UnexpectedEof)?;
        children::pass_as_3_and_4(&mut command, socket);
    }
    let program = match spawn(command) {
        Ok(child) => child.id() as i32,
        Err(error) => {
            let errno = error.raw_os_error().unwrap_or(libc::EINVAL);
            return control::send(agent, &Started::Err(errno));
        }
    };
    let released = watch(agent, &sigchld, program);
    // Any error, above all a closed control socket, means that the agent is done or dead.
    if released.is_err() {
        kill_tree(program);
    }
    Ok(())
}

/// Gives a program empty input and a process group of its own, and has it killed if the supervisor
/// dies.
pub fn bind_to_self(mut command: Command) -> Command {
    command.stdin(Stdio::null()).process_group(0);
    // In a PID namespace the kernel does that already.
    if !is_process_1() {
        children::die_with_this_thread(&mut command);
    }
    command
}

/// When process 1 of a PID namespace exits, the kernel kills the rest.
fn is_process_1() -> bool {
    std::process::id() == 1
}

/// Reports the program's start and exit, and follows the agent's instructions. Returns `Ok` only if
/// there is nothing left to kill, or the agent has released the tree.
fn watch(agent: &UnixStream, mut sigchld: &UnixStream, program: i32) -> io::Result<()> {
    // An id from inside a PID namespace would name some other process to the agent.
    let group = if is_process_1() { 0 } else { program };
    control::send(agent, &Started::Ok(group))?;
    children::discard_output()?;
    let mut is_terminating = false;
    loop {
        // On macOS the program's orphans are not our children, so no signal tells of their end.
        let limit = is_terminating.then_some(POLL);
        let [has_instruction, child_exited] =
            sys::readable([agent.as_fd(), sigchld.as_fd()], limit)?;
        if child_exited {
            let _ = sigchld.read(&mut [0; 256])?;
        }
        let has_children = collect_children(agent, program)?;
        // Nothing in a PID namespace can outlive us, so there no release could follow.
        if (is_terminating || is_process_1())
            && !has_children
            && children::signal_group(program, 0).is_err()
        {
            return Ok(());
        }
        if has_instruction {
            match control::receive(agent)? {
                Instruction::Terminate => {
                    terminate_tree(program);
                    is_terminating = true;
                }
                Instruction::Release => return Ok(()),
            }
        }
    }
}

/// Collects the children that have ended, and reports the program's exit. Says whether any is left.
fn collect_children(agent: &UnixStream, program: i32) -> io::Result<bool> {
    loop {
        match children::reap(false) {
            Reaped::Child(pid, status) if pid == program => control::send(agent, &status.code())?,
            Reaped::Child(..) => {}
            Reaped::AllRunning => return Ok(true),
            Reaped::NoChildren => return Ok(false),
        }
    }
}

/// Sends SIGTERM once to each process. Some have a group of their own, such as those under `timeout`.
fn terminate_tree(program: i32) {
    if is_process_1() {
        return children::signal_own_namespace(libc::SIGTERM);
    }
    let mut groups = BTreeSet::from([program]);
    let mut children_of: HashMap<i32, Vec<Process>> = HashMap::new();
    for process in processes() {
        children_of.entry(process.parent).or_default().push(process);
    }
    let mut parents = vec![std::process::id() as i32];
    while let Some(parent) = parents.pop() {
        for child in children_of.remove(&parent).into_iter().flatten() {
            groups.insert(child.group);
            parents.push(child.id);
        }
    }
    for group in groups {
        let _ = children::signal_group(group, libc::SIGTERM);
    }
}

/// Kills the program and all its descendants, and collects them.
fn kill_tree(program: i32) {
    // The kernel does it when we exit.
    if is_process_1() {
        return;
    }
    let _ = children::signal_group(program, libc::SIGKILL);
    // When a process dies we adopt its children, whatever group or session they have moved to. So
    // this repeats until no child is left.
    loop {
        match children::reap(false) {
            Reaped::Child(..) => {}
            Reaped::AllRunning if kill_children(program) => drop(children::reap(true)),
            // Either all are gone, or the rest run as another user.
            Reaped::AllRunning | Reaped::NoChildren => return,
        }
    }
}

/// Kills each direct child of this process, and says whether any could be killed.
fn kill_children(program: i32) -> bool {
    // macOS lets us adopt no orphans, so the program is our only child.
    if !cfg!(target_os = "linux") {
        return children::signal(program, libc::SIGKILL).is_ok();
    }
    let own = std::process::id() as i32;
    let mut killed = false;
    for child in processes().filter(|process| process.parent == own) {
        // The whole group at once, so that a process cannot stay ahead of us by forking.
        if child.group != own {
            let _ = children::signal_group(child.group, libc::SIGKILL);
        }
        killed |= children::signal(child.id, libc::SIGKILL).is_ok();
    }
    killed
}

struct Process {
    id: i32,
    parent: i32,
    group: i32,
}

/// The machine's processes, or none on macOS, which has no `/proc`.
fn processes() -> impl Iterator<Item = Process> {
    let entries = std::fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| {
        let id = entry.file_name().to_str()?.parse().ok()?;
        // The process may have ended since the folder was listed.
        let stat = std::fs::read(entry.path().join("stat")).ok()?;
        let (parent, group) = parent_and_group(&stat)?;
        Some(Process { id, parent, group })
    })
}

/// Reads `pid (name) state parent group ...`, where the name may hold any bytes.
fn parent_and_group(stat: &[u8]) -> Option<(i32, i32)> {
    let after_name = str::from_utf8(stat.rsplit(|byte| *byte == b')').next()?).ok()?;
    let mut fields = after_name.split_whitespace().skip(1).map(str::parse);
    Some((fields.next()?.ok()?, fields.next()?.ok()?))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_process_cannot_hide_behind_its_name() {
        assert_eq!(
            super::parent_and_group(b"9 (a) S 1 1 \xff) S 7 8 9 0"),
            Some((7, 8))
        );
        assert_eq!(super::parent_and_group(b""), None);
    }
}
