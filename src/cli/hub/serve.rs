//! `serve` and `enroll`.

use super::store::{self, DATABASE};
use crate::base::cancel::{Cancel, Stop};
use crate::cli::{Args, Command, Device, Exit, Flag, Interruption, Result, print};
use crate::fleet::client::{Api, Enrollment};
use crate::fleet::hub::account;
use crate::fleet::hub::server::{self, Certificate, Hub, Seats};
use crate::sys;
use std::io::{self, BufRead, IsTerminal, Read};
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

pub const ENROLL: Command = Command {
    name: "enroll",
    operands: "URL",
    count: 1..=1,
    summary: "Make the queue commands work on a hub",
    about: "Takes the token from SI_AGENT_TOKEN or standard input, tries it, and saves it with the URL \
            as hub.json in SI_AGENT_HOME. A join token is first traded for a new device. Deleting \
            that file leaves the hub.",
    flags: &[Flag {
        name: "name",
        value: "NAME",
        help: "With a join token, the device's name (default: the machine's)",
    }],
    examples: &[
        "si-agent enroll https://hub.example:8470 < token.txt",
        "si-agent enroll https://hub.example:8470 --name till-7 < join.token",
    ],
    run: enroll,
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
    let seats = Seats::within(sys::raise_file_limit());
    let hub = Hub::new(
        |on_notice| location.serve(on_notice),
        lease,
        certificate,
        seats,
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
    // Whatever is under way may be cut off: nothing is answered before it is stored, and clients
    // repeat their calls.
    Ok(server::tend(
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

fn enroll(args: &Args) -> Result {
    let name = args.parsed("name", account::name)?;
    let device = Device::open()?;
    let connect =
        |enrollment: &Enrollment| Api::new(enrollment, &device.settings, Cancel::default());
    let mut enrollment = Enrollment::new(&args.operand(0), &read_token()?)?;
    if enrollment.has_join_token() {
        let name = name.map_or_else(name_of_machine, Ok)?;
        enrollment = connect(&enrollment).join(name)?;
        // At once, since this token cannot be had again.
        enrollment.save(&device.home)?;
        if std::env::var_os("SI_AGENT_TOKEN").is_some() {
            log::warn!("unset SI_AGENT_TOKEN now, or it is used instead of the device's own token");
        }
    } else if name.is_some() {
        return Err(Exit::Usage(
            "--name goes with a join token from `si-agent device invite`; this token has its name"
                .into(),
        ));
    }
    let api = connect(&enrollment);
    let identity = api.whoami()?;
    enrollment.save(&device.home)?;
    log::info!(
        "enrolled at {} as the {} {}",
        api.url(),
        identity.role,
        identity.name
    );
    Ok(())
}

fn read_token() -> Result<String> {
    let given = std::env::var("SI_AGENT_TOKEN").unwrap_or_default();
    if !given.trim().is_empty() {
        return Ok(given);
    }
    if io::stdin().is_terminal() {
        print::status("paste the token, then press Enter");
    }
    let mut line = Vec::new();
    io::stdin().lock().take(4096).read_until(b'\n', &mut line)?;
    let (text, ..) = encoding_rs::UTF_8.decode(&line);
    // In UTF-16, the line was cut in the middle of its line end.
    Ok(text.trim_end_matches('\u{fffd}').to_owned())
}

fn name_of_machine() -> Result<String> {
    let name = sys::host_name().and_then(|name| account::name(&name).ok());
    name.ok_or_else(|| Exit::Failed("this machine has no usable name; give --name".into()))
}
