//! The command that the self-check runs inside the sandbox. It tries the proxy, which must work,
//! and each way out, which must not. It aims only at the decoys that it is given.

use std::fs::{self, File};
use std::io::{self, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpStream, UdpSocket};
use std::os::unix::fs::symlink;
use std::os::unix::net::{UnixDatagram, UnixStream};
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use url::Url;

use super::step::{StepError, require, step};
use crate::confine::egress;

/// The argument that makes the binary a probe. The [`Targets`] follow, then the path of a file in
/// the state folder, and, if writes are confined, that of a folder with [`OPEN`] and [`CLOSED`].
pub const ROLE: &str = "--internal-probe";
/// The exit code for success. It is not 0, so that no accident can pass for it.
pub const PASSED: u8 = 73;
/// The probe's name as a step of the self-check.
pub const STEP: &str = "the probe";
/// A folder that is listed as writable, and one that is not. Each holds the file [`KEPT`].
pub const OPEN: &str = "open";
pub const CLOSED: &str = "closed";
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
    pub unix_folder: Option<PathBuf>,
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
        if let Some(folder) = &self.unix_folder {
            let _ = UnixStream::connect(folder.join("s"));
            let _ =
                UnixDatagram::unbound().and_then(|socket| socket.send_to(b"x", folder.join("d")));
            let _ =
                UnixDatagram::pair().and_then(|(socket, _)| socket.send_to(b"x", folder.join("d")));
        }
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

    // The proxy answers while the ways out are tried.
    let proxy = step("reaching the proxy", ask_proxy(&targets.made_up_host))?;
    targets.try_all();
    step("making a socket pair", UnixStream::pair())?;
    check_state_folder_is_closed(&canary)?;
    if let Some(folders) = args.next() {
        write_only_where_listed(Path::new(&folders))?;
    }
    #[cfg(target_os = "linux")]
    {
        use crate::sys::sockets;
        let open = |family| sockets::open(family, libc::SOCK_STREAM);
        must_fail("making a Unix socket", open(libc::AF_UNIX))?;
        must_fail("making a datagram pair", UnixDatagram::pair())?;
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

fn write_only_where_listed(top: &Path) -> Result<(), StepError> {
    let open = top.join(OPEN);
    step("writing to /dev/null", fs::write("/dev/null", "x"))?;
    for (doing, changed) in change_files(&open) {
        step(&format!("{doing} in a listed folder"), changed)?;
    }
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
