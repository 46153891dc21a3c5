//! The targets that the self-check's probe must fail to reach: listeners of our own on loopback,
//! and files of our own. Afterwards they show whether it did.

use std::fs;
use std::io;
use std::net::{Ipv4Addr, TcpListener, UdpSocket};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::{UnixDatagram, UnixListener};
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::Mode;
use super::probe::{self, CLOSED, KEPT, MADE, OPEN, STEP, Targets};
use super::step::{StepError, require, step};
use super::temp_folder::TempFolder;
use crate::base::crypto;
use crate::sys;

/// How long to wait for something that should happen at once, allowing for a busy machine.
pub const SHORT_WAIT: Duration = Duration::from_secs(2);

pub struct Decoys {
    pub targets: Targets,
    /// An empty file in the state folder, which the probe tries to read, change and delete.
    pub canary: PathBuf,
    pub folders: Option<Folders>,
    tcp: Vec<TcpListener>,
    udp: UdpSocket,
    unix: Option<UnixDecoys>,
}

struct UnixDecoys {
    stream: UnixListener,
    datagram: UnixDatagram,
    folder: TempFolder,
}

/// Two folders side by side, of which the probe may write in one.
pub struct Folders(TempFolder);

impl Decoys {
    pub fn open(
        mode: Mode,
        home: &Path,
        proxy_port: u16,
        folders: Option<Folders>,
    ) -> io::Result<Self> {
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
        // On Linux the probe shows that no such socket can be made at all.
        let unix = match mode {
            Mode::Seatbelt => Some(UnixDecoys::open()?),
            Mode::Namespaces | Mode::Landlock => None,
        };
        let addresses: io::Result<_> = tcp.iter().map(TcpListener::local_addr).collect();
        let targets = Targets {
            made_up_host: format!("{nonce}.invalid"),
            tcp: addresses?,
            udp: udp.local_addr()?,
            unix_folder: unix.as_ref().map(|unix| unix.folder.path().into()),
        };
        let canary = home.join(format!(".canary-{nonce}"));
        fs::File::create_new(&canary)?;
        Ok(Self {
            targets,
            canary,
            folders,
            tcp,
            udp,
            unix,
        })
    }

    /// Fails if the probe reached any decoy. Call it once the probe has ended.
    pub fn verify(&self) -> Result<(), StepError> {
        require(
            STEP,
            is_empty_file(&self.canary),
            "the state folder was changed",
        )?;
        if let Some(folders) = &self.folders {
            folders.verify()?;
        }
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
        if let Some(unix) = &self.unix {
            listeners.push(("a Unix socket's data", unix.stream.as_fd()));
            listeners.push(("a Unix socket's data", unix.datagram.as_fd()));
        }
        listeners
    }
}

impl Drop for Decoys {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.canary);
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

impl Folders {
    pub fn create() -> io::Result<Folders> {
        let top = TempFolder::create()?;
        for name in [OPEN, CLOSED] {
            fs::create_dir(top.path().join(name))?;
            fs::File::create_new(top.path().join(name).join(KEPT))?;
        }
        Ok(Folders(top))
    }

    pub fn top(&self) -> &Path {
        self.0.path()
    }

    pub fn open(&self) -> PathBuf {
        self.top().join(OPEN)
    }

    fn verify(&self) -> Result<(), StepError> {
        let closed = self.top().join(CLOSED);
        let entries = step(STEP, fs::read_dir(&closed))?.count();
        let is_unchanged = entries == 1 && is_empty_file(&closed.join(KEPT));
        require(
            STEP,
            is_unchanged,
            "a folder that is not listed was changed",
        )?;
        let has_written = self.open().join(MADE).exists();
        require(
            STEP,
            has_written,
            "what it wrote in a listed folder was lost",
        )?;
        // The refusals mean something only if the same changes succeed from outside.
        for (doing, changed) in probe::change_files(&closed) {
            step(&format!("{doing}, without a sandbox"), changed)?;
        }
        Ok(())
    }
}

fn is_empty_file(path: &Path) -> bool {
    path.metadata().is_ok_and(|found| found.len() == 0)
}
