//! Starts the browser's process and connects to its DevTools, or works out why it did not start.
//! Which executable to run is left to `find`.

use std::ffi::OsString;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};
use std::{fs, io};

use super::devtools::commands::{GetVersion, Version};
use super::devtools::transport::Transport;
use super::devtools::{BROWSER, CallError, DevTools, Incoming};
use super::error::{Error, StartError};
use super::policies::Policies;
use super::profile::{self, Profile};
use super::stderr::Stderr;
use crate::base::Halt;
use crate::base::cancel::{Cancel, POLL};
use crate::confine::process::{self, Duplex, PipedOutputs, ProcessTree};
use crate::home::{Channel, Home, Settings};
use crate::sys;

const START_TIME: Duration = Duration::from_secs(30);

/// These make the browser headless, and turn off its own network traffic and the start-up work that
/// a job does not need.
const FLAGS: &[&str] = &[
    "--headless",
    "--window-size=1280,900",
    "--no-startup-window",
    "--no-first-run",
    "--no-default-browser-check",
    "--disable-gpu",
    "--disable-quic",
    "--disable-back-forward-cache",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-component-extensions-with-background-pages",
    "--disable-default-apps",
    "--disable-extensions",
    "--disable-sync",
    "--mute-audio",
    "--password-store=basic",
    "--use-mock-keychain",
    "--component-updater=url-source=about:blank",
    "--gaia-url=https://gaia.invalid",
    // On Windows, Chrome in an elevated shell and Edge under a compatibility layer would start a
    // second process and exit.
    "--do-not-de-elevate",
    "--edge-skip-compat-layer-relaunch",
];

const DISABLED_FEATURES: &[&str] = &[
    "HttpsUpgrades",
    "HttpsFirstBalancedModeAutoEnable",
    "NetworkTimeServiceQuerying",
    "AimEnabled",
    "PreconnectToSearch",
    "OptimizationHints",
    "MediaRouter",
    "Translate",
    "AutofillServerCommunication",
    "WebUIOmniboxPopup",
    "WebUIOmniboxAimPopup",
    "WebUIOmniboxFullPopup",
    // On macOS, Chrome copies its bundle at the start and removes the copy only on a clean exit.
    "MacAppCodeSignClone",
];

/// A started browser. Dropping it kills its processes, then removes its profile.
pub struct Process {
    tree: ProcessTree,
    profile: Profile,
    executable: PathBuf,
    stderr: Stderr,
    /// Until it is connected, for [`Channel::Pipe`].
    pipe: Option<Duplex>,
}

impl Process {
    /// Returns at once, so that the caller can do other work while the browser starts.
    pub fn start(
        executable: &Path,
        home: &Home,
        settings: &Settings,
        network_flags: &[String],
    ) -> Result<Process, Error> {
        profile::sweep(home);
        let profile = Profile::create(home, settings, executable)?;
        let mut command = command(executable, &profile);
        command.args(network_flags);
        let spawned = match settings.devtools {
            Channel::WebSocket => {
                command.arg("--remote-debugging-port=0");
                ProcessTree::spawn(command, PipedOutputs::Stderr).map(|tree| (tree, None))
            }
            Channel::Pipe => {
                command.arg("--remote-debugging-pipe");
                let spawned =
                    ProcessTree::spawn_with_duplex(command, "--remote-debugging-io-pipes=");
                spawned.map(|(tree, pipe)| (tree, Some(pipe)))
            }
        };
        let (mut tree, pipe) = spawned.map_err(|error| not_run(executable, error))?;
        let stderr = tree.stderr.take().ok_or(io::ErrorKind::BrokenPipe.into());
        let stderr = stderr.and_then(Stderr::follow).map_err(Halt::Machine)?;
        Ok(Process {
            tree,
            profile,
            executable: executable.to_owned(),
            stderr,
            pipe,
        })
    }

    /// Waits for the browser's first answer.
    pub fn connect(&mut self, cancel: &Cancel) -> Result<(DevTools, Version), Error> {
        let deadline = Instant::now() + START_TIME;
        let has_pipe = self.pipe.is_some();
        let connected = self.transport(deadline, cancel).and_then(|transport| {
            let mut devtools = DevTools::open(transport, deadline, cancel.clone())?;
            let version = self.get_version(&mut devtools, deadline)?;
            Ok((devtools, version))
        });
        let connected = match connected {
            Ok(connected) => connected,
            // The pipe closed. If the browser is still running a while later, it never had the
            // pipe.
            Err(CallError::Gone) if has_pipe && self.tree.wait(POLL * 20).is_none() => {
                return Err(self.not_started(StartError::NoPipe));
            }
            Err(error) => return Err(self.failure(error)),
        };
        // A browser that ignores our folder has not read the preferences in it either.
        if !self.profile.is_in_use() {
            return Err(self.not_started(StartError::OtherProfile));
        }
        Ok(connected)
    }

    /// Discards standard error from now on. Call it once the browser is ready for a page.
    pub fn stop_listening(&mut self) {
        self.stderr.ignore();
    }

    /// Explains an error during start-up, from the browser's standard error and its managed
    /// policies.
    pub fn failure(&mut self, error: CallError) -> Error {
        if let CallError::Halt(halt) = error {
            return halt.into();
        }
        self.stderr.catch_up(POLL);
        match self.stderr.known_cause() {
            Some(cause @ StartError::Shortage(_)) => {
                return Error::Halt(Halt::Machine(io::Error::other(cause.to_string())));
            }
            Some(cause) => return self.not_started(cause),
            None => {}
        }
        let output = self.stderr.output();
        let all_words = format!("{error} {}", output.join(" "));
        let policy = Policies::of(&self.executable).find_cause(&all_words);
        self.not_started(match (policy, error) {
            (Some(policy), _) => StartError::Policy(policy),
            (None, CallError::Gone) => StartError::Exited { output },
            (None, CallError::Timeout) => StartError::Silent { output },
            (None, error) => StartError::Call(error),
        })
    }

    pub fn not_started(&self, cause: StartError) -> Error {
        Error::NotStarted {
            executable: self.executable.clone(),
            cause,
        }
    }

    fn transport(&mut self, deadline: Instant, cancel: &Cancel) -> Result<Transport, CallError> {
        if let Some(Duplex { reader, writer }) = self.pipe.take() {
            return Ok(Transport::pipe(reader, writer).map_err(Halt::Machine)?);
        }
        let Endpoint { port, path } = self.await_endpoint(deadline, cancel)?;
        let address = SocketAddr::from((Ipv4Addr::LOCALHOST, port));
        Transport::websocket(address, &path).map_err(|error| {
            if sys::is_shortage(&error) {
                CallError::Halt(Halt::Machine(error))
            } else {
                CallError::Gone
            }
        })
    }

    /// Waits until the browser says on which port its WebSocket listens.
    fn await_endpoint(
        &mut self,
        deadline: Instant,
        cancel: &Cancel,
    ) -> Result<Endpoint, CallError> {
        loop {
            cancel.check().map_err(Halt::Stopped)?;
            let line = self.stderr.next(POLL);
            let announced = line.as_deref().and_then(Endpoint::announced);
            // The file serves where standard error does not reach us, as behind some launchers.
            if let Some(endpoint) = announced.or_else(|| Endpoint::written(&self.profile)) {
                return Ok(endpoint);
            }
            if self.stderr.has_ended() {
                self.tree.wait(POLL);
            }
            self.check_progress(deadline)?;
        }
    }

    /// Sends the first command, and watches for signs of a failed start while it waits for the
    /// reply.
    fn get_version(
        &mut self,
        devtools: &mut DevTools,
        deadline: Instant,
    ) -> Result<Version, CallError> {
        let call = devtools.send(BROWSER, GetVersion {});
        loop {
            match devtools.next(Instant::now() + POLL) {
                Ok(Incoming::Reply(_, reply)) => return call.read(reply),
                Ok(_) | Err(CallError::Timeout) => {}
                Err(error) => return Err(error),
            }
            self.stderr.catch_up(POLL / 100);
            self.check_progress(deadline)?;
        }
    }

    /// Fails if the browser has exited, has named a policy that stops it, or has run out of time.
    fn check_progress(&mut self, deadline: Instant) -> Result<(), CallError> {
        if self.tree.wait(Duration::ZERO).is_some() {
            return Err(CallError::Gone);
        }
        if self.stderr.names_a_policy() || Instant::now() > deadline {
            return Err(CallError::Timeout);
        }
        Ok(())
    }
}

fn command(executable: &Path, profile: &Profile) -> Command {
    let mut data_flag = OsString::from("--user-data-dir=");
    data_flag.push(profile.data());
    let mut command = Command::new(executable);
    command.args(FLAGS).arg(data_flag);
    command.arg(format!(
        "--disable-features={}",
        DISABLED_FEATURES.join(",")
    ));
    // Chrome refuses to start as root with its sandbox on.
    if sys::is_root() {
        command.arg("--no-sandbox");
    }
    // Whatever else the browser writes then goes into the profile, and is removed with it.
    command.env("TMPDIR", &profile.folder);
    for name in ["XDG_CONFIG_HOME", "XDG_CACHE_HOME"] {
        command.env(name, &profile.private);
    }
    for name in process::WITHHELD {
        command.env_remove(name);
    }
    command
}

fn not_run(executable: &Path, error: io::Error) -> Error {
    if sys::is_shortage(&error) {
        return Error::Halt(Halt::Machine(error));
    }
    Error::NotStarted {
        executable: executable.to_owned(),
        cause: StartError::NotRun(error),
    }
}

/// Where the WebSocket is, on loopback.
struct Endpoint {
    port: u16,
    path: String,
}

impl Endpoint {
    /// From the line that the browser prints on standard error.
    fn announced(line: &str) -> Option<Endpoint> {
        let url = url::Url::parse(line.strip_prefix("DevTools listening on ")?).ok()?;
        Some(Endpoint {
            port: url.port()?,
            path: url.path().to_owned(),
        })
    }

    /// From the file that the browser writes into its profile.
    fn written(profile: &Profile) -> Option<Endpoint> {
        let text = fs::read_to_string(profile.data().join("DevToolsActivePort")).ok()?;
        let (port, path) = text.split_once('\n')?;
        Some(Endpoint {
            port: port.parse().ok()?,
            path: path.trim().to_owned(),
        })
    }
}
