//! Builds the seccomp filter of each Linux mode. It closes the ways to the network that a namespace
//! or the connect broker leaves open, and allows every other system call. Loading it is left to
//! `sys`.

use std::io;

use libc::{c_int, c_long, sock_filter};

/// `AUDIT_ARCH_*` from `linux/audit.h`. Both are little-endian and take `clone`'s flags first.
const ARCHITECTURE: Option<u32> = if cfg!(target_arch = "x86_64") {
    Some(0xC000_003E)
} else if cfg!(all(target_arch = "aarch64", target_endian = "little")) {
    Some(0xC000_00B7)
} else {
    None
};
/// Calls of the x32 ABI pass the architecture test, with this bit set in their number.
const X32: u32 = 0x4000_0000;
/// A socket's type without SOCK_NONBLOCK and SOCK_CLOEXEC.
const SOCKET_TYPE: u32 = 0xF;
const ALLOW: u32 = libc::SECCOMP_RET_ALLOW;

/// Holds when the low half of argument `.0`, masked with `.1`, equals `.2`. The kernel reads only
/// that half of the arguments in question.
#[derive(Clone, Copy)]
struct ArgumentTest(u32, u32, u32);

/// A system call's number, tests of its arguments, and the action to take when they all hold. The
/// first rule that fits decides.
struct Rule(c_long, Vec<ArgumentTest>, u32);

/// The network that the command is in.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Network {
    /// A namespace. Unix sockets are safe in it only if Landlock keeps those of others closed.
    Own { has_unix_sockets: bool },
    /// The machine's, by way of the connect broker.
    Shared,
}

/// Compiles the rules into a BPF program.
pub fn build(network: Network) -> io::Result<Vec<sock_filter>> {
    let architecture =
        ARCHITECTURE.ok_or_else(|| io::Error::other("there is no filter for this processor"))?;
    // System call numbers differ between architectures, so calls of any other are stopped first.
    let mut program = vec![
        load(4),
        jump(libc::BPF_JEQ, architecture, 1, 0),
        return_action(libc::SECCOMP_RET_KILL_PROCESS),
        load(0),
        jump(libc::BPF_JGE, X32, 0, 1),
        return_action(fail(libc::ENOSYS)),
    ];
    for Rule(call, tests, action) in rules(network) {
        program.extend([
            load(0),
            jump(libc::BPF_JEQ, call as u32, 0, to_next_rule(tests.len())),
        ]);
        for (done, ArgumentTest(argument, mask, value)) in tests.iter().copied().enumerate() {
            program.extend([
                load(16 + 8 * argument),
                instruction(libc::BPF_ALU | libc::BPF_AND | libc::BPF_K, mask),
                jump(
                    libc::BPF_JEQ,
                    value,
                    0,
                    to_next_rule(tests.len() - done - 1),
                ),
            ]);
        }
        program.push(return_action(action));
    }
    program.push(return_action(ALLOW));
    Ok(program)
}

fn rules(network: Network) -> Vec<Rule> {
    use libc::*;
    let mut rules = if network != Network::Shared {
        vec![
            Rule(SYS_socket, vec![is(0, AF_INET)], ALLOW),
            Rule(SYS_socket, vec![is(0, AF_INET6)], ALLOW),
        ]
    } else {
        // This is the machine's own network: only plain TCP, and only by way of the connect broker.
        vec![
            Rule(
                SYS_socket,
                vec![is(0, AF_INET), of_type(SOCK_STREAM), is(2, 0)],
                ALLOW,
            ),
            Rule(
                SYS_socket,
                vec![is(0, AF_INET), of_type(SOCK_STREAM), is(2, IPPROTO_TCP)],
                ALLOW,
            ),
            Rule(SYS_connect, vec![], SECCOMP_RET_USER_NOTIF),
            Rule(SYS_listen, vec![], fail(EPERM)),
            // TCP Fast Open connects without a call of `connect`.
            Rule(SYS_sendto, vec![has(3, MSG_FASTOPEN)], fail(EOPNOTSUPP)),
            Rule(SYS_sendmsg, vec![has(2, MSG_FASTOPEN)], fail(EOPNOTSUPP)),
            Rule(SYS_sendmmsg, vec![has(3, MSG_FASTOPEN)], fail(EOPNOTSUPP)),
            // If the connect broker died, a listener of the command's own could approve its
            // connections.
            Rule(
                SYS_seccomp,
                vec![has(1, SECCOMP_FILTER_FLAG_NEW_LISTENER as c_int)],
                fail(EPERM),
            ),
        ]
    };
    if let Network::Own {
        has_unix_sockets: true,
    } = network
    {
        rules.push(Rule(SYS_socket, vec![is(0, AF_UNIX)], ALLOW));
        rules.push(Rule(SYS_socketpair, vec![is(0, AF_UNIX)], ALLOW));
    }
    rules.extend([
        // Listing the interfaces needs this.
        Rule(
            SYS_socket,
            vec![is(0, AF_NETLINK), is(2, NETLINK_ROUTE)],
            ALLOW,
        ),
        Rule(SYS_socket, vec![], fail(EAFNOSUPPORT)),
        // A datagram pair could be aimed at any socket in the file system; these two cannot.
        Rule(
            SYS_socketpair,
            vec![is(0, AF_UNIX), of_type(SOCK_STREAM)],
            ALLOW,
        ),
        Rule(
            SYS_socketpair,
            vec![is(0, AF_UNIX), of_type(SOCK_SEQPACKET)],
            ALLOW,
        ),
        Rule(SYS_socketpair, vec![], fail(EAFNOSUPPORT)),
        Rule(SYS_io_uring_setup, vec![], fail(ENOSYS)),
        Rule(SYS_io_uring_enter, vec![], fail(ENOSYS)),
        Rule(SYS_io_uring_register, vec![], fail(ENOSYS)),
        // A user namespace would give back the capabilities. `clone3` hides its flags, and libc
        // does without it.
        Rule(SYS_clone, vec![has(0, CLONE_NEWUSER)], fail(EPERM)),
        Rule(SYS_unshare, vec![has(0, CLONE_NEWUSER)], fail(EPERM)),
        Rule(SYS_clone3, vec![], fail(ENOSYS)),
        // These type into a terminal.
        Rule(SYS_ioctl, vec![is(1, TIOCSTI as c_int)], fail(EPERM)),
        Rule(SYS_ioctl, vec![is(1, TIOCLINUX as c_int)], fail(EPERM)),
    ]);
    rules
}

/// Tests that an argument has exactly this value.
fn is(argument: u32, value: c_int) -> ArgumentTest {
    ArgumentTest(argument, u32::MAX, value as u32)
}

/// Tests that an argument has this flag set.
fn has(argument: u32, flag: c_int) -> ArgumentTest {
    ArgumentTest(argument, flag as u32, flag as u32)
}

/// Tests the type argument of `socket` or `socketpair`.
fn of_type(kind: c_int) -> ArgumentTest {
    ArgumentTest(1, SOCKET_TYPE, kind as u32)
}

/// How many instructions to skip when a rule does not fit: three for each test that is left, and
/// one for the rule's action.
fn to_next_rule(tests_left: usize) -> u8 {
    3 * tests_left as u8 + 1
}

/// The action that makes the system call fail with `errno`.
fn fail(errno: c_int) -> u32 {
    libc::SECCOMP_RET_ERRNO | errno as u32
}

/// Loads a word of `seccomp_data`: the number at 0, the architecture at 4, the arguments from 16.
fn load(offset: u32) -> sock_filter {
    instruction(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, offset)
}

fn jump(comparison: u32, value: u32, if_true: u8, if_false: u8) -> sock_filter {
    sock_filter {
        jt: if_true,
        jf: if_false,
        ..instruction(libc::BPF_JMP | comparison | libc::BPF_K, value)
    }
}

fn return_action(action: u32) -> sock_filter {
    instruction(libc::BPF_RET | libc::BPF_K, action)
}

fn instruction(code: u32, k: u32) -> sock_filter {
    sock_filter {
        code: code as u16,
        jt: 0,
        jf: 0,
        k,
    }
}

#[cfg(test)]
mod tests {
    use libc::*;

    use super::{ALLOW, ARCHITECTURE, Network, X32, build, fail};

    const MODES: [Network; 2] = [
        Network::Own {
            has_unix_sockets: false,
        },
        Network::Shared,
    ];

    /// Runs the filter as the kernel would.
    fn run(mode: Network, architecture: u32, call: c_long, args: &[c_int]) -> u32 {
        let mut data = vec![call as u32, architecture, 0, 0];
        data.extend((0..6).flat_map(|n| [args.get(n).copied().unwrap_or(0) as u32, 0xdead]));
        let (program, mut next, mut word) = (build(mode).unwrap(), 0, 0);
        loop {
            let instruction = program[next];
            next += 1;
            match instruction.code {
                0x20 => word = data[instruction.k as usize / 4],
                0x54 => word &= instruction.k,
                0x15 => {
                    next += usize::from(if word == instruction.k {
                        instruction.jt
                    } else {
                        instruction.jf
                    })
                }
                0x35 => {
                    next += usize::from(if word >= instruction.k {
                        instruction.jt
                    } else {
                        instruction.jf
                    })
                }
                0x06 => return instruction.k,
                other => panic!("unknown instruction {other:#x}"),
            }
        }
    }

    #[test]
    fn each_mode_closes_its_ways_out_and_nothing_else() {
        let (no_family, refused, missing) = (fail(EAFNOSUPPORT), fail(EPERM), fail(ENOSYS));
        let cases: &[(c_long, &[c_int], [u32; 2])] = &[
            (SYS_read, &[], [ALLOW; 2]),
            (
                SYS_socket,
                &[AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK],
                [ALLOW; 2],
            ),
            (SYS_socket, &[AF_INET, SOCK_STREAM, IPPROTO_TCP], [ALLOW; 2]),
            (
                SYS_socket,
                &[AF_INET, SOCK_STREAM, IPPROTO_MPTCP],
                [ALLOW, no_family],
            ),
            (SYS_socket, &[AF_INET, SOCK_DGRAM], [ALLOW, no_family]),
            (SYS_socket, &[AF_INET6, SOCK_STREAM], [ALLOW, no_family]),
            (SYS_socket, &[AF_UNIX, SOCK_STREAM], [no_family; 2]),
            (SYS_socket, &[AF_VSOCK, SOCK_STREAM], [no_family; 2]),
            (
                SYS_socket,
                &[AF_NETLINK, SOCK_RAW, NETLINK_ROUTE],
                [ALLOW; 2],
            ),
            (
                SYS_socket,
                &[AF_NETLINK, SOCK_RAW, NETLINK_USERSOCK],
                [no_family; 2],
            ),
            (
                SYS_socketpair,
                &[AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC],
                [ALLOW; 2],
            ),
            (SYS_socketpair, &[AF_UNIX, SOCK_DGRAM], [no_family; 2]),
            (SYS_socketpair, &[AF_UNIX, SOCK_RAW], [no_family; 2]),
            (SYS_connect, &[], [ALLOW, SECCOMP_RET_USER_NOTIF]),
            (SYS_listen, &[], [ALLOW, refused]),
            (SYS_sendto, &[3, 0, 1, MSG_NOSIGNAL], [ALLOW; 2]),
            (
                SYS_sendto,
                &[3, 0, 1, MSG_NOSIGNAL | MSG_FASTOPEN],
                [ALLOW, fail(EOPNOTSUPP)],
            ),
            (
                SYS_sendmsg,
                &[3, 0, MSG_FASTOPEN],
                [ALLOW, fail(EOPNOTSUPP)],
            ),
            (
                SYS_sendmmsg,
                &[3, 0, 1, MSG_FASTOPEN],
                [ALLOW, fail(EOPNOTSUPP)],
            ),
            (SYS_seccomp, &[1, 0], [ALLOW; 2]),
            (
                SYS_seccomp,
                &[1, SECCOMP_FILTER_FLAG_NEW_LISTENER as c_int],
                [ALLOW, refused],
            ),
            (SYS_io_uring_setup, &[], [missing; 2]),
            (SYS_clone, &[SIGCHLD], [ALLOW; 2]),
            (SYS_clone, &[SIGCHLD | CLONE_NEWUSER], [refused; 2]),
            (SYS_unshare, &[CLONE_NEWUSER | CLONE_NEWNS], [refused; 2]),
            (SYS_clone3, &[], [missing; 2]),
            (SYS_ioctl, &[0, FIONREAD as c_int], [ALLOW; 2]),
            (SYS_ioctl, &[0, TIOCSTI as c_int], [refused; 2]),
            (SYS_socket | X32 as c_long, &[AF_UNIX], [missing; 2]),
        ];
        for (call, args, expected) in cases {
            let verdicts = MODES.map(|mode| run(mode, ARCHITECTURE.unwrap(), *call, args));
            assert_eq!(verdicts, *expected, "call {call} with {args:?}");
        }
    }

    #[test]
    fn a_32_bit_call_kills_the_process() {
        for (mode, architecture) in MODES
            .into_iter()
            .flat_map(|mode| [(mode, 0x4000_0003), (mode, 0x4000_0028)])
        {
            assert_eq!(
                run(mode, architecture, SYS_read, &[]),
                SECCOMP_RET_KILL_PROCESS
            );
        }
    }

    #[test]
    fn the_architecture_is_the_one_this_binary_was_built_for() {
        let elf = std::fs::read(std::env::current_exe().unwrap()).unwrap();
        assert_eq!(
            ARCHITECTURE,
            Some(0xC000_0000 | u32::from(u16::from_le_bytes([elf[18], elf[19]])))
        );
    }
}
