//! `serve`: checks its flags, opens the store, and runs the server of `fleet::hub` until a signal.

use super::store::{self, DATABASE};
use crate::base::cancel::Stop;
use crate::cli::{Args, Command, Device, Exit, Flag, Interruption, Result, print};
use crate::fleet::hub::server::{self, Certificate, ConnectionLimits, Hub};
use crate::sys;
use std::net::{SocketAddr, TcpListener, ToSocketAddrs};
use std::time::Duration;

pub const SERVE: Command = Command {
    name: "serve",
    operands: "",
    count: 0..=0,
    summary: "Run a hub: one queue for many devices",
    about: "It stores in SI_AGENT_HOME unless it is given a database, and has a page for people at /. To listen on \
            anything but loopback it needs TLS, since requests carry tokens.",
    flags: &[
        Flag {
            name: "listen",
            value: "ADDRESS:PORT",
            help: "Where to listen (default 127.0.0.1:8470)",
        },
        Flag {
            name: "tls-cert",
            value: "FILE",
            help: "The certificate chain, as PEM",
        },
        Flag {
            name: "tls-key",
            value: "FILE",
            help: "Its private key, as PEM",
        },
        Flag {
            name: "lease-seconds",
            value: "N",
            help: "How long a claim lasts without a heartbeat (default 60)",
        },
        DATABASE,
    ],
    examples: &["si-agent serve --listen 0.0.0.0:8470 --tls-cert hub.pem --tls-key hub.key"],
    run: serve,
};

fn serve(args: &Args) -> Result {
    let address = args.parsed("listen", |text| {
        let found = text.to_socket_addrs().ok().and_then(|mut all| all.next());
        found.ok_or("give an address and a port")
    })?;
    let address = address.unwrap_or(SocketAddr::from(([127, 0, 0, 1], 8470)));
    let lease_seconds = args.parsed("lease-seconds", |text| {
        let seconds = text.trim().parse().ok();
        seconds
            .filter(|n| (1..=86_400).contains(n))
            .ok_or("from 1 to 86400")
    })?;
    let lease = Duration::from_secs(lease_seconds.unwrap_or(60));
    let certificate = certificate(args, address)?;
    let scheme = if certificate.is_some() {
        "https"
    } else {
        "http"
    };

    let device = Device::open()?;
    let location = store::named(&device, args)?;
    let limits = ConnectionLimits::within(sys::raise_file_limit());
    let hub = Hub::new(
        |on_notice| location.serve(on_notice),
        lease,
        certificate,
        limits,
    )?;
    let listener = TcpListener::bind(address)
        .map_err(|error| Exit::Failed(format!("cannot listen on {address}: {error}")))?;
    // After a restart, the whole fleet connects at once.
    sys::widen_backlog(&listener)?;
    store::remember(&device.home, &location)?;
    let interruption = Interruption::watch(Stop::Shutdown)?;
    print::status(&format!(
        "the hub is at {scheme}://{}",
        listener.local_addr()?
    ));
    let accepting = hub.clone();
    std::thread::Builder::new().spawn(move || server::accept(&accepting, &listener))?;
    // At a signal, requests under way are simply cut off. That is safe: nothing is answered before
    // it is stored, and clients repeat their calls.
    Ok(server::run_background_tasks(
        &hub,
        device.settings.keep,
        &interruption.cancel,
    )?)
}

fn certificate(args: &Args, address: SocketAddr) -> Result<Option<Certificate>> {
    let refusal = match (args.path("tls-cert"), args.path("tls-key")) {
        (Some(chain), Some(key)) => match Certificate::load(chain, key) {
            Ok(certificate) => return Ok(Some(certificate)),
            Err(why) => why.to_string(),
        },
        (None, None) if address.ip().is_loopback() => return Ok(None),
        (None, None) => "beyond loopback, tokens need TLS: give --tls-cert and --tls-key".into(),
        _ => "--tls-cert and --tls-key go together".into(),
    };
    Err(Exit::Usage(refusal))
}
