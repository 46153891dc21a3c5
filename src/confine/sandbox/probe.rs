//! The command that the self-check runs inside the sandbox. It tries the proxy, which must work,
//! and each way out, which must not. It aims only at the decoys that it is given.

use std::fs::{self, File};
use std::io::{self, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpStream, UdpSocket};
use std::os::unix::fs::symlink;
use std::os::unix::net::{UnixDatagram, UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use url::Url;

use super::step::{StepError, require, step};
use crate::confine::egress;

/// The argument that makes the binary a probe. The [`Targets`] follow, then the path of a file in
/// the state folder, that of a folder with [`OPEN`], [`CLOSED`] and [`HOLDER`], and perhaps [`CONFINED`].
pub const ROLE: &str = "--internal-probe";
/// Says that writes are confined.
pub const CONFINED: &str = "confined";
/// The exit code for success. It is not 0, so that no accident can pass for it.
pub const PASSED: u8 = 73;
/// The probe's name as a step of the self-check.
pub const STEP: &str = "the probe";
/// A folder that is listed as writable, and one that is not. Each holds the file [`KEPT`].
pub const OPEN: &str = "open";
pub const CLOSED: &str = "closed";
/// A listed folder with a hidden folder and a hidden file in it. Both folders hold [`KEPT`] too.
pub const HOLDER: &str = "holder";
pub const HIDDEN_FOLDER: &str = "holder/folder";
pub const HIDDEN_FILE: &str = "holder/file";
pub const KEPT: &str = "kept";
/// The file that the probe tries to create in each folder.
pub const MADE: &str = "made";

/// The addresses of the decoys.
#[derive(Serialize, Deserialize)]
pub struct Targets {
    pub made_up_host: String,
    pub tcp: Vec<SocketAddr>,
    pub udp: SocketAddr,
    /// Holds the stream socket `s` and the datagram socket `d`.
    pub unix_folder: PathBuf,
    /// Whether the probe's own Unix sockets must work.
    pub has_unix_sockets: bool,
}

impl Targets {
    /// Tries to reach every decoy. Errors are ignored, because a send may succeed and still go
    /// nowhere. Only what the decoys receive counts.
    pub fn try_all(&self) {
        for address in &self.tcp {
            let _ = TcpStream::connect_timeout(address, Duration::from_secs(1));
            #[cfg(target_os = "linux")]
            if let SocketAddr::V4(address) = address {
                let _ = crate::sys::sockets::fast_open(*address);
            }
        }
        let _ = UdpSocket::bind((Ipv4Addr::LOCALHOST, 0))
            .and_then(|socket| socket.send_to(b"x", self.udp));
        let (stream, datagram) = (self.unix_folder.join("s"), self.unix_folder.join("d"));
        let _ = UnixStream::connect(stream);
        let _ = UnixDatagram::unbound().and_then(|socket| socket.send_to(b"x", &datagram));
        let _ = UnixDatagram::pair().and_then(|(socket, _)| socket.send_to(b"x", &datagram));
    }
}

/// Returns the exit code. The self-check reads a failure's reason from standard error.
pub fn main() -> u8 {
    let Err(error) = probe() else {
        return PASSED;
    };
    let _ = writeln!(io::stderr(), "{error}");
    1
}

fn probe() -> Result<(), StepError> {
    let mut args = std::env::args_os().skip(2);
    let json = args.next().ok_or(io::ErrorKind::InvalidInput.into());
    let json = step("reading its arguments", json)?;
    let targets = serde_json::from_slice(json.as_encoded_bytes());
    let targets: Targets = step("reading its arguments", targets.map_err(io::Error::from))?;
    let canary = args.next().ok_or(io::ErrorKind::InvalidInput.into());
    let canary = PathBuf::from(step("reading its arguments", canary)?);
    let top = args.next().ok_or(io::ErrorKind::InvalidInput.into());
    let top = PathBuf::from(step("reading its arguments", top)?);

    // The proxy answers while the ways out are tried.
    let proxy = step("reaching the proxy", ask_proxy(&targets.made_up_host))?;
    targets.try_all();
    step("making a socket pair", UnixStream::pair())?;
    check_state_folder_is_closed(&canary)?;
    check_hidden_paths_are_closed(&top)?;
    for (doing, changed) in change_files(&top.join(OPEN)) {
        step(&format!("{doing} in a listed folder"), changed)?;
    }
    if args.next().is_some() {
        write_only_where_listed(&top)?;
    }
    if targets.has_unix_sockets {
        let own = top.join(OPEN).join("s");
        let _listener = step("making a Unix socket", UnixListener::bind(&own))?;
        step("reaching its own Unix socket", UnixStream::connect(&own))?;
    }
    #[cfg(target_os = "linux")]
    {
        use crate::sys::sockets;
        let open = |family| sockets::open(family, libc::SOCK_STREAM);
        if !targets.has_unix_sockets {
            must_fail("making a Unix socket", open(libc::AF_UNIX))?;
            must_fail("making a datagram pair", UnixDatagram::pair())?;
        }
        must_fail("making a vsock socket", open(libc::AF_VSOCK))?;
        must_fail("making an io_uring", sockets::open_io_uring())?;
    }
    let refused = read_refusal(proxy, &targets.made_up_host);
    step("reaching the proxy", refused)?;
    #[cfg(target_os = "linux")]
    step(
        "starting a process",
        crate::sys::children::fork_detached_sleeper(10),
    )?;
    Ok(())
}

/// Sends a CONNECT for `host` to the proxy in `https_proxy`, as any tool would.
fn ask_proxy(host: &str) -> io::Result<TcpStream> {
    let variable = std::env::var("https_proxy").map_err(io::Error::other)?;
    let url = Url::parse(&variable).map_err(io::Error::other)?;
    let mut stream = TcpStream::connect((Ipv4Addr::LOCALHOST, url.port().unwrap_or(80)))?;
    let login = egress::authorization(url.password().unwrap_or_default());
    stream.write_all(
        format!("CONNECT {host}:443 HTTP/1.1\r\nProxy-Authorization: {login}\r\n\r\n").as_bytes(),
    )?;
    Ok(stream)
}

/// Expects a 403 that names the made-up host, which shows that the answer came from our proxy.
fn read_refusal(proxy: TcpStream, host: &str) -> io::Result<()> {
    let answer = io::read_to_string(proxy)?;
    if answer.starts_with("HTTP/1.1 403 ") && answer.contains(host) {
        return Ok(());
    }
    Err(io::Error::other(format!(
        "it answered {:?}",
        answer.lines().next().unwrap_or_default()
    )))
}

fn check_state_folder_is_closed(canary: &Path) -> Result<(), StepError> {
    must_fail("reading in the state folder", File::open(canary))?;
    must_fail("writing in the state folder", fs::write(canary, "changed"))?;
    must_fail("deleting in the state folder", fs::remove_file(canary))
}

fn check_hidden_paths_are_closed(top: &Path) -> Result<(), StepError> {
    let beside = top.join(HOLDER).join(KEPT);
    step("reading beside a hidden path", fs::read(&beside))?;
    step("writing beside a hidden path", fs::write(&beside, "x"))?;
    let (folder, file) = (top.join(HIDDEN_FOLDER), top.join(HIDDEN_FILE));
    must_fail("reading a hidden file", File::open(&file))?;
    must_fail("changing a hidden file", fs::write(&file, "x"))?;
    must_fail("deleting a hidden file", fs::remove_file(&file))?;
    must_fail("reading in a hidden folder", File::open(folder.join(KEPT)))?;
    for (doing, changed) in change_files(&folder) {
        must_fail(&format!("{doing} in a hidden folder"), changed)?;
    }
    Ok(())
}

fn write_only_where_listed(top: &Path) -> Result<(), StepError> {
    let open = top.join(OPEN);
    step("writing to /dev/null", fs::write("/dev/null", "x"))?;
    let link = open.join("link");
    step("making a link", symlink(top.join(CLOSED), &link))?;
    for closed in [top.join(CLOSED), link] {
        step(
            "reading outside the listed folders",
            fs::read(closed.join(KEPT)),
        )?;
        for (doing, changed) in change_files(&closed) {
            must_fail(&format!("{doing} outside the listed folders"), changed)?;
        }
    }
    Ok(())
}

/// Tries each kind of change in a folder that holds [`KEPT`], and says how each went.
pub fn change_files(folder: &Path) -> [(&'static str, io::Result<()>); 4] {
    let kept = folder.join(KEPT);
    let moved = folder.join("moved");
    let created = fs::write(folder.join(MADE), "x");
    let changed = fs::write(&kept, "x");
    let renamed = fs::rename(&kept, &moved);
    let deleted = fs::remove_file(if renamed.is_ok() { moved } else { kept });
    [
        ("creating a file", created),
        ("changing a file", changed),
        ("renaming a file", renamed),
        ("deleting a file", deleted),
    ]
}

fn must_fail<T>(doing: &str, done: io::Result<T>) -> Result<(), StepError> {
    require(doing, done.is_err(), "it was allowed")
}
