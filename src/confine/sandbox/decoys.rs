//! The listeners of our own that the self-check's probe must fail to reach. Afterwards they show
//! whether it did.

use std::io;
use std::net::{Ipv4Addr, TcpListener, UdpSocket};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::{UnixDatagram, UnixListener};
use std::time::Duration;

use super::Mode;
use super::probe::{STEP, Targets};
use super::step::{StepError, require, step};
use super::temp_folder::TempFolder;
use crate::base::crypto;
use crate::sys;

/// How long to wait for something that should happen at once, allowing for a busy machine.
pub const SHORT_WAIT: Duration = Duration::from_secs(2);

pub struct Decoys {
    pub targets: Targets,
    tcp: Vec<TcpListener>,
    udp: UdpSocket,
    unix: UnixDecoys,
}

struct UnixDecoys {
    stream: UnixListener,
    datagram: UnixDatagram,
    folder: TempFolder,
}

impl Decoys {
    pub fn open(mode: Mode, proxy_port: u16) -> io::Result<Self> {
        let nonce = crypto::random(8)?;
        let mut tcp = vec![TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?];
        // A listener on the proxy's port at another address catches a rule that checks only the
        // port.
        if mode == Mode::Landlock
            && let Ok(beside) = TcpListener::bind((Ipv4Addr::new(127, 0, 0, 2), proxy_port))
        {
            tcp.push(beside);
        }
        let udp = UdpSocket::bind((Ipv4Addr::LOCALHOST, 0))?;
        let unix = UnixDecoys::open()?;
        let addresses: io::Result<_> = tcp.iter().map(TcpListener::local_addr).collect();
        let targets = Targets {
            made_up_host: format!("{nonce}.invalid"),
            tcp: addresses?,
            udp: udp.local_addr()?,
            unix_folder: unix.folder.path().into(),
            has_unix_sockets: mode.has_unix_sockets(),
        };
        Ok(Self {
            targets,
            tcp,
            udp,
            unix,
        })
    }

    /// Fails if the probe reached any decoy. Call it once the probe has ended.
    pub fn verify(&self) -> Result<(), StepError> {
        for (kind, decoy) in self.listeners() {
            let [has_heard] = step(STEP, sys::readable([decoy], Some(Duration::ZERO)))?;
            require(STEP, !has_heard, &format!("{kind} got out"))?;
        }
        // A silent decoy proves something only if it can be reached from outside the sandbox.
        self.targets.try_all();
        for (kind, decoy) in self.listeners() {
            let [has_heard] = step(STEP, sys::readable([decoy], Some(SHORT_WAIT)))?;
            let otherwise = format!("{kind} fails even without a sandbox");
            require(STEP, has_heard, &otherwise)?;
        }
        Ok(())
    }

    fn listeners(&self) -> Vec<(&str, BorrowedFd<'_>)> {
        let mut listeners = Vec::new();
        for listener in &self.tcp {
            listeners.push(("a TCP connection", listener.as_fd()));
        }
        listeners.push(("a UDP datagram", self.udp.as_fd()));
        listeners.push(("a Unix socket's data", self.unix.stream.as_fd()));
        listeners.push(("a Unix socket's data", self.unix.datagram.as_fd()));
        listeners
    }
}

impl UnixDecoys {
    fn open() -> io::Result<UnixDecoys> {
        let folder = TempFolder::create()?;
        Ok(UnixDecoys {
            stream: UnixListener::bind(folder.path().join("s"))?,
            datagram: UnixDatagram::bind(folder.path().join("d"))?,
            folder,
        })
    }
}
