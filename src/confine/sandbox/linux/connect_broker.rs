//! Confines the network in the Landlock mode. Seccomp suspends each `connect` of the command, and
//! the broker either refuses it or makes the connection itself. The broker connects only to the
//! proxy, and never to an address read from the command's memory, which could change after the
//! check.

use std::collections::HashSet;
use std::io;
use std::net::{SocketAddr, SocketAddrV4, TcpStream};
use std::os::fd::OwnedFd;
use std::process::{Child, Command};
use std::sync::{Arc, Mutex};

use super::filter::{self, Network};
use crate::base::cancel::lock;
use crate::sys::landlock::Ruleset;
use crate::sys::seccomp::{self, SystemCall};
use crate::sys::sockets;

#[derive(Clone)]
pub struct ConnectBroker {
    proxy: SocketAddrV4,
    /// The local addresses of the connections that the broker has made, until they are accepted.
    made: Arc<Mutex<HashSet<SocketAddr>>>,
}

impl ConnectBroker {
    pub fn new(proxy: SocketAddrV4) -> Self {
        Self {
            proxy,
            made: Arc::default(),
        }
    }

    /// Starts the command under `files` and the filter, and a thread that answers its calls.
    pub fn spawn(self, command: Command, files: Ruleset) -> io::Result<Child> {
        let (child, calls) =
            seccomp::spawn_supervised(command, files, filter::build(Network::Shared)?)?;
        std::thread::Builder::new().spawn(move || {
            while let Some(call) = calls.next() {
                let connected = self.connect(&call);
                call.answer(connected);
            }
        })?;
        Ok(child)
    }

    /// Whether the broker made the connection from `peer`. The proxy's listener is on the machine's
    /// own loopback, where any local user can reach it, so other connections must be refused.
    pub fn made_connection_from(&self, peer: SocketAddr) -> bool {
        lock(&self.made).remove(&peer)
    }

    /// Carries out one suspended `connect(fd, address, ..)` on a copy of the command's socket.
    fn connect(&self, call: &SystemCall) -> io::Result<()> {
        if !names(call.read(call.args[1])?, self.proxy) {
            return Err(io::Error::from_raw_os_error(libc::ENETUNREACH));
        }
        let fd = call.args[0] as i32;
        let process = proc_field(&format!("/proc/{}/status", call.thread), "Tgid:", 10)?;
        let socket = match call.copy_descriptor(process, fd) {
            Ok(socket) => socket,
            Err(_) => swap_in_new_socket(call, fd)?,
        };
        let socket = TcpStream::from(socket);
        // Locked first, since the connection may be accepted before `connect` returns.
        let mut made = lock(&self.made);
        let connected = sockets::connect(&socket, self.proxy);
        let has_failed =
            matches!(&connected, Err(error) if error.raw_os_error() != Some(libc::EINPROGRESS));
        if !has_failed {
            made.insert(socket.local_addr()?);
        }
        connected
    }
}

/// Replaces the command's socket by a new one of ours. Docker forbids copying another process's
/// descriptor, but not replacing it. Options set on the old socket are lost.
fn swap_in_new_socket(call: &SystemCall, fd: i32) -> io::Result<OwnedFd> {
    let flags = proc_field(&format!("/proc/{}/fdinfo/{fd}", call.thread), "flags:", 8)?;
    let kind = libc::SOCK_STREAM | (flags & libc::O_NONBLOCK);
    let socket = sockets::open(libc::AF_INET, kind)?;
    call.replace_descriptor(fd, &socket, flags & libc::O_CLOEXEC != 0)?;
    Ok(socket)
}

/// Whether a `sockaddr` that starts with these bytes is `address`.
fn names([f0, f1, p0, p1, ip @ ..]: [u8; 8], address: SocketAddrV4) -> bool {
    i32::from(u16::from_ne_bytes([f0, f1])) == libc::AF_INET
        && SocketAddrV4::new(ip.into(), u16::from_be_bytes([p0, p1])) == address
}

/// Reads the number after `name` in a file under `/proc`.
fn proc_field(file: &str, name: &str, radix: u32) -> io::Result<i32> {
    let text = std::fs::read(file)?;

    String::from_utf8_lossy(&text)
        .lines()
        .find_map(|line| i32::from_str_radix(line.strip_prefix(name)?.trim(), radix).ok())
        .ok_or(io::ErrorKind::InvalidData.into())
}
